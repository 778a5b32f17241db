"""Fill a hash table range by range, and join the ranges into its file.

A range is filled with some spare cells after it. Those that it runs over into are then inserted at
the head of the next range, where a search from the range before will still reach them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.kernels.loader import load
from omicwb.kmers.taxa.database.minimizers import Scheme
from omicwb.kmers.taxa.database.routes import Routes, modulus
from omicwb.kmers.taxa.database.table import NARROW, Table
from omicwb.kmers.taxa.shuffle.ranges import Ranges
from omicwb.kmers.taxa.shuffle.sections import Sections, read_groups, read_sections, write_sections
from omicwb.kmers.taxa.shuffle.steps import Chunk, Steps, read_chunk

# At the load of 0.7, a run of this many full cells has a chance far below 1 in 10^50.
EDGE_CELLS = 1 << 12
_HEAD, _BODY, _OVERFLOW = range(3)


class Genomes(NamedTuple):
    """A chunk of sequences, and the node of each."""

    chunk: Chunk
    nodes: NDArray[np.uint32]


def _check_room(fault: int) -> None:
    if fault:
        raise InputError("the genomes' minimizers crowd one part of the table; try another -k")


def _send(prefix: str, scheme: Scheme, ranges: Ranges, genomes: Genomes) -> Sections:
    """Write a section of a chunk's hashes for each range, and then one of their nodes."""
    scan = scheme.scan(read_chunk(genomes.chunk))
    routes = ranges.route(scan.hashes)
    nodes = np.repeat(genomes.nodes, np.diff(scan.hash_edges))
    sections = [*routes.split(scan.hashes), *routes.split(nodes)]
    sent = write_sections(f"{prefix}-minimizers", sections)
    advance(1)
    return sent


def _fill(
    prefix: str,
    table: Table,
    ranges: Ranges,
    parents: NDArray[np.uint32],
    sent: list[Sections],
    number: int,
) -> tuple[Sections, int]:
    """Write a range's head, body and overflow, and count the cells that its body uses."""
    own = ranges.cells(number)
    cells = np.zeros(len(own) + EDGE_CELLS, np.uint32)
    senders = iter(sent)
    for group in read_groups([(file, number) for file in sent], ranges.read_bytes):
        same_files = islice(senders, len(group.edges) - 1)
        [their_nodes] = read_groups([(file, len(ranges) + number) for file in same_files])
        hashes, nodes = group.data.view(np.uint64), their_nodes.data.view(np.uint32)
        routes = Routes.nearby(hashes, table.capacity, own)
        fault = load("kraken_table").insert(
            routes.sort(hashes), routes.sort(nodes), parents, cells.view(np.uint8),
            own.start, *modulus(table.capacity), table.taxon_bits,
        )  # fmt: skip
        _check_room(fault)
    head, body, spare = np.split(cells, [EDGE_CELLS, len(own)])
    filled = write_sections(f"{prefix}-cells", [head, body, spare[spare != 0]])
    advance(len(own) * NARROW)
    return filled, int(np.count_nonzero(body))


@dataclass(frozen=True)
class Filled:
    """A table whose ranges are in scratch files, but for their heads."""

    table: Table
    heads: list[NDArray[np.uint8]]
    ranges: list[Sections]

    def write(self, file: BinaryIO) -> None:
        """Write `hash.k2d`."""
        file.write(self.table.header())
        for head, cells in zip(self.heads, self.ranges, strict=True):
            for piece in head, *cells.read([_BODY]):
                file.write(piece.data)
                advance(len(piece))


def fill(
    table: Table,
    scheme: Scheme,
    parents: NDArray[np.uint32],
    genomes: Sequence[Genomes],
    steps: Steps,
) -> Filled:
    """Give each minimizer the common ancestor of the genomes that have it.

    The capacity must be a multiple of `EDGE_CELLS`, so that every range has a whole head.
    """
    ranges = Ranges.fitting(table.capacity, NARROW, steps.runner)
    sent = [Sections(*file) for file in steps.run("Sorting", _send, genomes, scheme, ranges)]
    numbers = range(len(ranges))
    sizes = [len(ranges.cells(number)) * NARROW for number in numbers]
    done = steps.run("Filling", _fill, numbers, table, ranges, parents, sent, sizes=sizes)
    filled = [Sections(*file) for file, _ in done]
    heads = list(read_sections([(file, _HEAD) for file in filled]))
    overflows = read_sections([(file, _OVERFLOW) for file in filled[-1:] + filled[:-1]])
    for head, overflow in zip(heads, overflows, strict=True):
        kernels = load("kraken_table")
        _check_room(kernels.carry_over(overflow.view(np.uint32), parents, head, table.taxon_bits))
    used = sum(used for _, used in done)
    used += sum(int(np.count_nonzero(head.view(np.uint32))) for head in heads)
    return Filled(replace(table, used=used), heads, filled)
