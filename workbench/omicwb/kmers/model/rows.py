"""Hold the rows of a k-mer table in memory, and store them as row groups."""

import contextlib
import functools
import json
import os
import struct
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32
from numpy.typing import DTypeLike, NDArray

from omicwb.kernels.layout import PADDING
from omicwb.kmers.model import pages
from omicwb.kmers.model.parquet import PAGES_KEY, KmerParquet
from omicwb.kmers.model.spec import Spec
from omicwb.lake.fs import files
from omicwb.lake.store import verified_file
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination, Sink, part_name, write_file
from omicwb.lake.store.table import PartFile

WORTH_VERIFYING = 0.25  # the share of a part's groups whose orders repay reading all of it
MOST_ORDER_BITS = 32
FOOTER_KEY = "omicwb.row_groups"
ORDER_KEY = "omicwb.row_order"
MOST_GROUPS_READ = 8  # at once, since their bytes are held beside their rows

Metadata = dict[bytes, bytes]


def pooled(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """Allocate an array from Arrow's pool. `np.empty` would map and fault it in each time."""
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)


def _column(kind: pa.DataType, size: int, *buffers: NDArray[Any]) -> pa.Array:
    return pa.Array.from_buffers(kind, size, [None, *map(pa.py_buffer, buffers)])


def spelled(spec: Spec, kmers: NDArray[Any]) -> pa.Array:
    """Spell packed k-mers as an Arrow column."""
    offsets = np.arange(len(kmers) + 1, dtype=np.int64) * spec.k
    return _column(pa.large_string(), len(kmers), offsets, spec.spell(kmers).ravel())


def _values(column: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Convert an Arrow column through its buffers, because `to_numpy` imports pandas."""
    chunks = [
        np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * dtype.itemsize)
        for chunk in getattr(column, "chunks", [column])
        if len(chunk)
    ]
    return chunks[0] if len(chunks) == 1 else np.concatenate([np.empty(0, dtype), *chunks])


@dataclass(frozen=True)
class Rows:
    """Packed k-mers, of `spec.dtype`, and their counts."""

    spec: Spec
    kmers: NDArray[Any]
    counts: NDArray[np.int64]
    order: int = 0
    """The rows are sorted by this many high bits of their places, at most 32."""

    @classmethod
    def from_arrow(cls, spec: Spec, table: pa.Table | pa.RecordBatch) -> "Rows":
        """View the columns `kmer` and `count` as rows."""
        counts = _values(table["count"], np.dtype(np.int64))
        return cls(spec, _values(table["kmer"], spec.dtype), counts)

    @classmethod
    def blank(cls, spec: Spec, size: int) -> "Rows":
        """Allocate rows for a kernel to fill, and a spare one, since it may write past the last."""
        return cls(spec, pooled(size + 1, spec.dtype), pooled(size + 1, np.int64))

    @classmethod
    def join(cls, spec: Spec, *many: "Rows") -> "Rows":
        """Copy rows into one, in the order given."""
        joined = cls.blank(spec, sum(map(len, many)))[:-1]
        if many:
            np.concatenate([rows.kmers for rows in many], out=joined.kmers)
            np.concatenate([rows.counts for rows in many], out=joined.counts)
        return joined

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, selection: Any) -> "Rows":
        in_order = isinstance(selection, slice) and not selection.step
        in_order |= getattr(selection, "dtype", None) == np.bool_
        order = self.order if in_order else 0
        return Rows(self.spec, self.kmers[selection], self.counts[selection], order)

    @property
    def stored(self) -> NDArray[np.uint8]:
        """The k-mers as bytes, which is how kernels take them."""
        return self.kmers.view(np.uint8)

    def thinned(self, spec: Spec) -> "Rows":
        """Take the rows that a table of `spec` keeps, as rows of that spec."""
        rows = self if spec.scaled == self.spec.scaled else self[spec.keeps(self.kmers)]
        return Rows(spec, rows.kmers, rows.counts)

    def checksum(self) -> int:
        """Compute the CRC-32 of the k-mers and then the counts."""
        return crc32(self.counts, crc32(self.stored))

    def places(self) -> NDArray[np.uint64]:
        """Compute each k-mer's place."""
        places = np.empty(len(self), np.uint64)
        self.spec.find_places(self.stored, places)
        return places

    def to_arrow(self, packed: bool = True) -> pa.Table:
        """Make a table of `kmer`, packed or as text, and `count`."""
        schema = self.spec.schema
        if packed:
            kmers = _column(self.spec.arrow_type, len(self), self.stored)
        else:
            kmers = spelled(self.spec, self.kmers)
            schema = schema.set(0, schema.field(0).with_type(kmers.type))
        counts = _column(pa.int64(), len(self), self.counts)
        return pa.Table.from_arrays([kmers, counts], schema=schema)

    def to_text(self, fasta: bool = False) -> memoryview:
        """Write `KMER<TAB>count` lines, or FASTA with the counts as titles."""
        spec = self.spec
        digits = len(str(self.counts.max(initial=0)))
        text = pooled(len(self) * (spec.k + digits + 3) + PADDING, np.uint8)
        size = spec.kernels("stored").format_rows(
            self.stored, self.counts, spec.k, spec.glyphs, fasta, text
        )
        return text[:size].data


class Group(NamedTuple):
    """A row group: every k-mer of its table from place `first` to `last`, in no order."""

    first: int
    last: int
    rows: int
    crc32: int


class GroupWriter(contextlib.ExitStack):
    """A context that writes a part as row groups, which cover its places without gaps."""

    def __init__(self, spec: Spec, destination: Destination, number: int, first: int) -> None:
        super().__init__()
        self._spec = spec
        self._where = destination, part_name(number)
        self._first = first
        self._groups: list[Group] = []
        self._orders: list[int] = []

    @functools.cached_property
    def _sink(self) -> Sink:
        return self.enter_context(write_file(*self._where))

    @functools.cached_property
    def _parquet(self) -> KmerParquet:
        return KmerParquet(self._spec, self._sink)

    def write(self, rows: Rows, last: int) -> None:
        """Add the k-mers up to place `last`. The next group takes over an empty range."""
        if len(rows):
            checksum = self._parquet.write(rows.stored, rows.counts)
            first = self._groups[-1].last + 1 if self._groups else self._first
            self._groups.append(Group(first, last, len(rows), checksum))
            self._orders.append(rows.order)

    def finish(self, last: int) -> tuple[Part, Counter[int]]:
        """End the part at place `last`. Also tell how many of its k-mers have each count."""
        if self._groups:
            self._groups[-1] = self._groups[-1]._replace(last=last)
        listing = [[f"{g.first:016x}", f"{g.last:016x}", g.rows, g.crc32] for g in self._groups]
        self._parquet.finish({FOOTER_KEY: json.dumps(listing), ORDER_KEY: json.dumps(self._orders)})
        histogram = self._parquet.histogram
        places = {"first": f"{self._first:016x}", "last": f"{last:016x}"}
        part = self._sink.part(histogram.total(), **places, max_count=max(histogram, default=0))
        return part, histogram


def place_range(part: Part) -> tuple[int, int]:
    """Give the first and last place of a part."""
    return int(part.properties["first"], 16), int(part.properties["last"], 16)


def _groups(file: PartFile, metadata: Metadata) -> list[Group]:
    try:
        listing = json.loads(metadata[FOOTER_KEY.encode()])
        groups = [Group(int(first, 16), int(last, 16), *rest) for first, last, *rest in listing]
        first, last = place_range(file.part)
        starts = [*(group.first for group in groups), last + 1]
        is_gapless = not groups or starts == [first, *(group.last + 1 for group in groups)]
        if not is_gapless or sum(group.rows for group in groups) != file.part.rows:
            raise ValueError("it is not the file that the manifest lists")
    except (ValueError, KeyError, TypeError) as error:
        raise file.damaged(error) from None
    return groups


def _orders(file: PartFile, metadata: Metadata, count: int) -> list[int]:
    try:
        orders = json.loads(metadata.get(ORDER_KEY.encode(), "[]")) or [0] * count
        if len(orders) != count or not set(orders) <= set(range(MOST_ORDER_BITS + 1)):
            raise ValueError("its row groups have no such order")
    except (ValueError, TypeError) as error:
        raise file.damaged(error) from None
    return orders


@dataclass(frozen=True, eq=False)
class Footer:
    """The row groups of a part that lists its pages, which is all that it takes to read them."""

    file: PartFile
    groups: list[Group]
    orders: list[int]
    pages: pages.Pages

    @classmethod
    def of(cls, file: PartFile) -> "Footer | None":
        """Read a part's footer, or give None if the part needs pyarrow."""
        if not verified_file.has_spans(file.part):
            return None
        size = file.part.bytes
        try:
            with file.reading() as source:
                metadata = pages.read_metadata(source, size, [FOOTER_KEY, ORDER_KEY, PAGES_KEY])
            if not (listing := metadata.get(PAGES_KEY.encode())):
                return None
            groups = _groups(file, metadata)
            listed = pages.checked_pages(listing, [group.rows for group in groups], size)
        except (ValueError, TypeError, OverflowError, struct.error) as error:
            raise file.damaged(error) from None
        return cls(file, groups, _orders(file, metadata, len(groups)), listed)

    def within(self, first: int, last: int) -> "Footer":
        """Keep only the groups that overlap some places, since a walk holds many footers."""
        start = bisect_left(self.groups, first, key=lambda group: group.last)
        kept = slice(start, bisect_right(self.groups, last, key=lambda group: group.first))
        return Footer(self.file, self.groups[kept], self.orders[kept], self.pages[kept].copy())

    def read_into(self, first: int, stop: int, out: Rows) -> None:
        """Fill `out` with row groups `first` to `stop`, verified."""
        with self.file.reading() as source:
            for start in range(first, stop, MOST_GROUPS_READ):
                some = slice(start, min(start + MOST_GROUPS_READ, stop))
                size = sum(group.rows for group in self.groups[some])
                rows, out = out[:size], out[size:]
                try:
                    pages.read_pages(source, self.pages[some], rows.stored, rows.counts)
                except ValueError as error:
                    raise self.file.damaged(error) from None

    def read(self, spec: Spec, number: int) -> Rows:
        """Read one row group, verified."""
        rows = Rows.blank(spec, self.groups[number].rows)[:-1]
        self.read_into(number, number + 1, rows)
        return replace(rows, order=self.orders[number])


@contextlib.contextmanager
def _open(file: PartFile) -> Iterator[Any]:
    """Open a part. One whose manifest has no spans is verified by its groups' own checksums.

    That spares a look-up the reading of the whole part.
    """
    if verified_file.has_spans(file.part):
        with file.open() as parquet:
            yield parquet
        return

    import pyarrow.parquet as pq  # which a count does not need

    is_remote = files.is_remote(file.url)
    with files.explained(f"read {file.url}", verified_file.REMEDY):
        source = files.open_read(file.url) if is_remote else pa.OSFile(os.fsencode(file.url))
        try:
            with source:
                yield pq.ParquetFile(source, pre_buffer=is_remote)
        except (pa.ArrowException, UnicodeDecodeError) as error:
            raise file.damaged(error) from None


def list_groups(file: PartFile) -> list[Group]:
    """List the row groups of a part, from its footer."""
    if footer := Footer.of(file):
        return footer.groups
    with _open(file) as parquet:
        return _groups(file, parquet.metadata.metadata)


def read_groups(spec: Spec, file: PartFile, numbers: Iterable[int] | None = None) -> Iterator[Rows]:
    """Read row groups of a part, one by one, each verified."""
    if footer := Footer.of(file):
        for number in range(len(footer.groups)) if numbers is None else numbers:
            yield footer.read(spec, number)
        return
    with _open(file) as parquet:
        groups = _groups(file, parquet.metadata.metadata)
        orders = _orders(file, parquet.metadata.metadata, parquet.metadata.num_row_groups)
        if not parquet.schema_arrow.equals(spec.schema):
            raise file.damaged("its columns are not those of the manifest")
        numbers = range(len(groups)) if numbers is None else list(numbers)
        is_verified = verified_file.has_spans(file.part)
        if not is_verified and any(orders):
            # Only the whole file's checksum covers the orders, which merely save time.
            if len(numbers) >= WORTH_VERIFYING * len(groups):
                file.verify_once()
            else:
                orders = [0] * len(groups)
        for number in numbers:
            rows = Rows.from_arrow(spec, parquet.read_row_group(number, use_threads=False))
            if not is_verified and rows.checksum() != groups[number].crc32:
                raise file.damaged(f"row group {number} fails its checksum")
            yield replace(rows, order=orders[number])


def read_parts(spec: Spec, parts: Iterable[PartFile]) -> Iterator[Rows]:
    """Read every row group of some parts, in turn."""
    for file in parts:
        yield from read_groups(spec, file)


def read_places(spec: Spec, parts: Iterable[PartFile], first: int, last: int) -> Iterator[Rows]:
    """Read the rows at places `first` to `last`, from only the row groups that hold them."""
    for file in parts:
        low, high = place_range(file.part)
        if last < low or high < first:
            continue
        groups = enumerate(list_groups(file))
        wanted = {i: group for i, group in groups if group.first <= last and first <= group.last}
        for group, rows in zip(wanted.values(), read_groups(spec, file, wanted), strict=True):
            if group.first < first or last < group.last:
                places = rows.places()
                rows = rows[(first <= places) & (places <= last)]
            yield rows
