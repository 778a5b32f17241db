"""Read `hash.k2d`, the table from minimizers to taxa, whole or a range of cells at a time."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.kernels.loader import load
from omicwb.kmers.taxa.database.routes import Routes, modulus
from omicwb.kmers.taxa.database.taxonomy import damaged
from omicwb.lake.fs import files

HEADER = struct.Struct("<4Q")
NARROW, WIDE = 4, 5  # the bytes of a cell
PADDING = 64  # bytes of empty cells, which end every search
BLOCK_CELLS = 1 << 20  # that are read and checked at once
FIRST_OVERRUN = 1 << 10  # cells that are read past a range, in search of an empty one
MOST_KEY_BITS = 32
MOST_TAXON_BITS = 31
_STRAY_TAXON, _STRAY_KEY = -1, -2


@dataclass(frozen=True)
class Table:
    """A hash table in a file, and what the database's other files say that it can hold."""

    url: str
    capacity: int
    used: int
    width: int
    taxon_bits: int
    nodes: int
    least_hash: int

    @classmethod
    def open(cls, url: str, nodes: int, least_hash: int) -> "Table":
        """Read the header, and check it against the file's size and the number of `nodes`."""
        name = files.redact(url)
        header = bytearray(HEADER.size)
        with files.explained(f"read {name}", kind=InputError):
            size = files.size(url) or 0
            if size >= HEADER.size:
                files.read_ranges([(url, 0, memoryview(header))])
        capacity, used, key_bits, taxon_bits = HEADER.unpack(header)
        width, odd_bits = divmod(key_bits + taxon_bits, 8)
        is_cell = width in (NARROW, WIDE) and not odd_bits and 0 < taxon_bits <= MOST_TAXON_BITS
        if not is_cell or not capacity or used > capacity:
            raise damaged(name, "is not a hash table of Kraken 2")
        if size != HEADER.size + capacity * width:
            raise damaged(name, f"has {size:,} bytes, and not {HEADER.size + capacity * width:,}")
        if nodes > 1 << taxon_bits:
            raise damaged(name, "is of another database than taxo.k2d, which has too many taxa")
        if key_bits > MOST_KEY_BITS:
            raise InputError(
                f"{name} has keys of {key_bits} bits, which Kraken 2's builder stores wrongly;"
                " build it again with 32-bit cells"
            )
        return cls(url, capacity, used, width, taxon_bits, nodes, least_hash)

    def header(self) -> bytes:
        """Write the header that `open` reads."""
        key_bits = 8 * self.width - self.taxon_bits
        return HEADER.pack(self.capacity, self.used, key_bits, self.taxon_bits)

    @property
    def size(self) -> int:
        """The bytes of all cells."""
        return self.capacity * self.width

    def _fill(self, data: NDArray[np.uint8], first: int, count: int) -> int:
        """Read and check `count` cells into the start of `data`, and count those in use."""
        name = files.redact(self.url)
        with files.explained(f"read {name}", kind=InputError):
            start = HEADER.size + first * self.width
            files.read_ranges([(self.url, start, data[: count * self.width].data)])
        least_key = self.least_hash >> 64 - 8 * self.width + self.taxon_bits
        least_cell = max(least_key << self.taxon_bits, 1)
        used = load("kraken_table").survey(
            data, count, self.width, self.taxon_bits, self.nodes, least_cell
        )
        if used in (_STRAY_TAXON, _STRAY_KEY):
            other = "taxo.k2d" if used == _STRAY_TAXON else "opts.k2d"
            raise damaged(name, f"is damaged, or of another database than {other}")
        return used

    def _overrun(self, first: int) -> NDArray[np.uint8]:
        """Read cells from `first`, around the table's end, until one is empty or all are read."""
        pieces: list[NDArray[np.uint8]] = []
        done = used = 0
        while used == done < self.capacity:
            start = (first + done) % self.capacity
            count = min(FIRST_OVERRUN + done, self.capacity - start)
            data = np.zeros(count * self.width + PADDING, np.uint8)
            used += self._fill(data, start, count)
            done += count
            pieces.append(data[:-PADDING])
        return np.concatenate([*pieces, np.zeros(PADDING, np.uint8)])

    def read(self, cells: range, threads: int = 1) -> "Cells":
        """Read and check the cells that any search from within a range can reach."""
        overrun = self._overrun(cells.stop)
        data = np.empty(len(cells) * self.width + len(overrun), np.uint8)
        data[-len(overrun) :] = overrun

        def fill(first: int) -> int:
            count = min(BLOCK_CELLS, cells.stop - first)
            used = self._fill(data[(first - cells.start) * self.width :], first, count)
            advance(count * self.width)
            return used

        used = sum(map_ahead(fill, cells[::BLOCK_CELLS], threads, 2 * threads))
        return Cells(self, cells, data, used)

    def check_used(self, used: int) -> None:
        """Refuse a table with more or fewer cells in use than it should have, as with a hole."""
        if used != self.used:
            cause = f"is damaged: it holds {used:,} minimizers, and not {self.used:,}"
            raise damaged(files.redact(self.url), cause)


@dataclass(frozen=True, eq=False)
class Cells:
    """A range of a table in memory. `used` counts those that are not empty."""

    table: Table
    cells: range
    data: NDArray[np.uint8]
    used: int

    def look_up(self, hashes: NDArray[np.uint64]) -> NDArray[np.uint32]:
        """Find the node of each hash whose home is in this range, or 0 if it has none."""
        table = self.table
        routes = Routes.nearby(hashes, table.capacity, self.cells)
        nodes = np.empty(len(hashes), np.uint32)
        load("kraken_table").look_up(
            routes.sort(hashes), self.data, self.cells.start, *modulus(table.capacity),
            table.width, table.taxon_bits, nodes,
        )  # fmt: skip
        return routes.restore(nodes)
