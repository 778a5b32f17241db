"""Rows by key: choose the sort order and the groups that can match, read them, and filter."""

import contextlib
import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.clusters.ahead import map_ahead
from omicwb.errors import UsageError
from omicwb.lake import files, frames, ranges
from omicwb.lake.groups import read_groups
from omicwb.lake.table import PartFile

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

HOT_BYTES = 512 << 20
PIECE_ROWS = 1 << 20
BLOCK_ROWS = 1 << 18
MANY_KEYS = 2000

Where = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


@dataclass(frozen=True)
class Stems:
    """Ids to find alone or before a hyphen, in any case: P31946 also finds its isoform P31946-2."""

    keys: Any


@dataclass(frozen=True)
class AnyCase:
    """Ids to find in any case, even in a column that is not one of the layout's `ids`."""

    keys: Any


def may_hold(texts: Any, signs: bytes) -> bool:
    """A search of a text column's bytes, which is far faster than a test of each value."""
    chunks = texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]
    for chunk in filter(len, chunks):
        _, offsets, data = chunk.buffers()
        ends = np.frombuffer(offsets, np.int32)[[chunk.offset, chunk.offset + len(chunk)]]
        letters = data[ends[0] : ends[1]].to_pybytes() if data else b""
        if any(sign in letters for sign in signs):
            return True
    return False


class Test:
    """That a column has one of some values, or lies in a slice whose ends are included."""

    def __init__(self, table: "LakeTable", column: str, values: Any, fold: bool = False) -> None:
        self.column, self.kind = column, table.select([column]).field(0).type
        self._folded = column in table.layout.ids and self.kind == pa.string()
        self._fold = fold and self._folded and not isinstance(values, slice)
        self._stems = isinstance(values, Stems)
        if isinstance(values, Stems | AnyCase):
            self._fold, values = self.kind == pa.string(), values.keys
        try:
            self.values = values if isinstance(values, slice) else self._array(values)
            if isinstance(values, slice):
                self._ends = [
                    x if x is None else self._array(x)[0] for x in (values.start, values.stop)
                ]
        except (pa.ArrowException, OverflowError) as error:
            raise UsageError(f"the column {column} holds {self.kind}: {error}") from None

    def _array(self, values: Any) -> pa.Array:
        if isinstance(values, pa.Array | pa.ChunkedArray):
            values = values.cast(self.kind)
            values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        else:
            several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
            values = frames.array(list(values) if several else [values], self.kind)
        values = values.drop_null()
        return pc.ascii_upper(values) if self._fold else values

    @functools.cached_property
    def bounds(self) -> Any:
        """What to compare with ranges, or None if they cannot tell."""
        if not ranges.has_ranges(self.kind) or self._fold > self._folded:
            return None
        if isinstance(self.values, slice):
            return None if self._folded else self.values
        keys = pc.ascii_upper(self.values) if self._folded else self.values
        return ranges.Keys(keys, self._stems)

    def __call__(self, rows: pa.Table, keys: pa.Array | None = None) -> Any:
        """True or false, and never null, for each row. `keys` are the values that can occur."""
        column, keys = rows[self.column], self.values if keys is None else keys
        if not isinstance(self.values, slice):
            column = pc.ascii_upper(column) if self._fold else column
            passed = pc.is_in(column, keys)
            if self._stems and may_hold(column, b"-"):
                stems = pc.replace_substring_regex(column, "-.*", "", max_replacements=1)
                passed = pc.or_(passed, pc.is_in(stems, keys))
            return passed
        passed = column.is_valid()
        for compare, end in zip((pc.greater_equal, pc.less_equal), self._ends, strict=True):
            passed = passed if end is None else pc.and_kleene(passed, compare(column, end))
        return passed

    def in_groups(self, rows: pa.Table, piece: "Piece") -> Any:
        """As a call, for all of a piece's rows. A table of only the nearby keys fits the cache."""
        each = piece.file.part.properties.get("groups", {}).get("ranges", {}).get(self.column)
        keys = self.bounds
        if not each or isinstance(self.values, slice) or len(self.values) < MANY_KEYS:
            return self(rows)
        if keys is None or self._fold != self._folded:
            return self(rows)
        sizes, found = ranges.group_rows(piece.file.part), []
        for at in range(0, len(piece.groups), 4):
            groups = piece.groups[at : at + 4]
            count = sum(sizes[x] for x in groups)
            nearby = keys.between(*ranges.span([(each[0][x], each[1][x]) for x in groups]))
            found += self(rows[:count], nearby).chunks
            rows = rows[count:]
        return pa.chunked_array(found, pa.bool_())

    def passes(self, value: Any) -> bool:
        if not self._fold and not isinstance(self.values, slice) and len(self.values) == 1:
            return bool(self.values[0].as_py() == value)
        row = pa.Table.from_arrays([frames.array([value], self.kind)], [self.column])
        return bool(self(row)[0].as_py())


@dataclass(frozen=True)
class Piece:
    """Some groups of a part. Its rows must pass all `tests`, and no set of the `earlier` ones."""

    file: PartFile
    groups: list[int]
    tests: Sequence[Test] = ()
    earlier: Sequence[Sequence[Test]] = ()

    @property
    def rows(self) -> int:
        sizes = ranges.group_rows(self.file.part)
        return sum(sizes[at] for at in self.groups)


def tests_of(table: "LakeTable", where: Where, fold: bool = False) -> list[list[Test]]:
    choices = [where or {}] if where is None or isinstance(where, Mapping) else where
    return [[Test(table, *item, fold) for item in choice.items()] for choice in choices]


def in_order(table: "LakeTable", choices: list[list[Test]], order: int = 0) -> list[Piece]:
    """The groups of one order that can hold a row that passes any of `choices`; not filtered."""
    wanted = [[(x.column, x.bounds) for x in tests if x.bounds is not None] for tests in choices]
    found = [
        (x, {at for y in wanted for at in ranges.matching(x.part, y)}) for x in table.parts(order)
    ]
    return [Piece(file, sorted(groups)) for file, groups in found if groups]


def size(pieces: Iterable[Piece]) -> int:
    return sum(piece.rows for piece in pieces)


def plan(table: "LakeTable", choices: list[list[Test]]) -> list[Piece]:
    """Each choice is read from the order in which it touches the fewest rows."""
    pieces = []
    for at, tests in enumerate(choices):
        best = min((in_order(table, [tests], x) for x in range(len(table.layout.orders))), key=size)
        pieces += [Piece(piece.file, piece.groups, tests, choices[:at]) for piece in best]
    return pieces


class _Hot:
    """Columns of the blocks that look-ups have mostly read, the least recently used first."""

    def __init__(self) -> None:
        self.columns: OrderedDict[tuple[Any, ...], pa.ChunkedArray] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, key: tuple[Any, ...]) -> Any:
        with self._lock, contextlib.suppress(KeyError):
            self.columns.move_to_end(key)
            return self.columns[key]
        return None

    def put(self, key: tuple[Any, ...], column: pa.ChunkedArray) -> None:
        with self._lock:
            self._bytes += 0 if key in self.columns else column.nbytes
            self.columns.setdefault(key, column)
            while self._bytes > HOT_BYTES:
                self._bytes -= self.columns.popitem(last=False)[1].nbytes


_hot = _Hot()


def _block_groups(file: PartFile) -> int:
    return max(BLOCK_ROWS // max(ranges.group_rows(file.part)), 1)


def _blocks(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Cut at fixed places, so that threads share a part, and look-ups share its blocks."""
    for piece in pieces:
        for _, groups in groupby(piece.groups, _block_groups(piece.file).__rfloordiv__):
            yield Piece(piece.file, list(groups), piece.tests, piece.earlier)


def _load(piece: Piece, schema: pa.Schema, format: str, keep: bool) -> pa.Table:
    """With `keep`, the piece lies in one block."""
    file = piece.file
    if not keep:
        return read_groups(file, piece.groups, schema, format)
    step = _block_groups(file)
    first = piece.groups[0] // step * step
    sizes = ranges.group_rows(file.part)[first : first + step]
    keys = [(file.url, file.part.crc32, first, field.name) for field in schema]
    columns = list(map(_hot.get, keys))
    if any(column is None for column in columns):
        if 2 * len(piece.groups) <= len(sizes) or sum(sizes) > PIECE_ROWS:
            return read_groups(file, piece.groups, schema, format)
        columns = read_groups(file, range(first, first + len(sizes)), schema, format).columns
        for key, column in zip(keys, columns, strict=True):
            _hot.put(key, column)
    rows = pa.Table.from_arrays(columns, schema=schema)
    if len(piece.groups) == len(sizes):
        return rows
    starts = [0, *accumulate(sizes)]
    return pa.concat_tables(
        [rows[starts[at - first] : starts[at - first + 1]] for at in piece.groups]
    )


def read_piece(piece: Piece, table: "LakeTable", schema: pa.Schema, keep: bool = False) -> pa.Table:
    constants = piece.file.part.properties.get("constants", {})
    # A part with one value in a column passes that column's test as a whole, or not at all.
    if not all(x.passes(constants[x.column]) for x in piece.tests if x.column in constants):
        return frames.empty(schema)
    tests = [test for test in piece.tests if test.column not in constants]
    tested = [test.column for some in (tests, *piece.earlier) for test in some]
    needed = table.select(list(dict.fromkeys([*schema.names, *tested])))
    rows = _load(piece, needed, table.layout.format, keep)
    for at, test in enumerate(sorted(tests, key=lambda x: x.column in table.layout.partition)):
        if len(rows):
            rows = rows.filter(test(rows) if at else test.in_groups(rows, piece))
    for some in piece.earlier:
        if len(rows):
            passed = [test(rows) for test in some]
            rows = rows.filter(pc.invert(functools.reduce(pc.and_, passed))) if some else rows[:0]
    return rows.select(schema.names)


def split(pieces: Iterable[Piece], most: int = PIECE_ROWS) -> Iterator[Piece]:
    """Pieces of about `most` rows or fewer."""
    for piece in pieces:
        step = max(len(piece.groups) * most // max(piece.rows, 1), 1)
        for at in range(0, len(piece.groups), step):
            yield Piece(piece.file, piece.groups[at : at + step], piece.tests, piece.earlier)


def read(
    table: "LakeTable", pieces: list[Piece], schema: pa.Schema, keep: bool = False
) -> Iterator[pa.Table]:
    """The rows of each piece. With `keep`, blocks that are mostly read stay in memory."""
    read_one = functools.partial(read_piece, table=table, schema=schema, keep=keep)
    threads = min(len(os.sched_getaffinity(0)), 8)
    if size(pieces) * len(schema) < PIECE_ROWS // 8:  # only waiting for a store is worth threads
        threads = 16 if pieces and files.is_remote(pieces[0].file.url) else 1
    pieces = list(_blocks(pieces) if keep else split(pieces))
    if threads == 1 or len(pieces) < 2:
        return map(read_one, pieces)
    return map_ahead(read_one, pieces, threads, threads)
