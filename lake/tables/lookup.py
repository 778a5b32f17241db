"""Rows by key: choose the sort order and the groups that can match, read them, and filter."""

import contextlib
import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, count, groupby
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.clusters.prefetch import map_ahead
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.store.table import PartFile
from omicwb.lake.tables import key_ranges
from omicwb.lake.tables.keys import PLACE, Test
from omicwb.lake.tables.row_groups import read_groups

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

HOT_BYTES = 512 << 20
PIECE_ROWS = 1 << 20
BLOCK_ROWS = 1 << 16

Where = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


@dataclass(frozen=True)
class Piece:
    """Some groups of a part. Its rows must pass all `tests`, and no set of the `earlier` ones.

    If there are sets in `either`, they must also pass one of those.
    """

    file: PartFile
    groups: list[int]
    tests: Sequence[Test] = ()
    earlier: Sequence[Sequence[Test]] = ()
    either: Sequence[Sequence[Test]] = ()

    @property
    def rows(self) -> int:
        sizes = key_ranges.group_rows(self.file.part)
        return sum(sizes[at] for at in self.groups)


def choices_of(where: Where) -> Sequence[Mapping[str, Any]]:
    """List the alternatives in a `where`. An empty one matches every row."""
    return [where or {}] if where is None or isinstance(where, Mapping) else where


def tests_of(table: "LakeTable", where: Where, fold: bool = False) -> list[list[Test]]:
    return [[Test(table, *item, fold) for item in choice.items()] for choice in choices_of(where)]


def in_order(table: "LakeTable", choices: list[list[Test]], order: int = 0) -> list[Piece]:
    """The groups of one order that can hold a row that passes any of `choices`; not filtered."""
    wanted = [[(x.column, x.bounds) for x in tests if x.bounds is not None] for tests in choices]
    found = [
        (x, {at for y in wanted for at in key_ranges.matching(x.part, y)})
        for x in table.parts(order)
    ]
    return [Piece(file, sorted(groups)) for file, groups in found if groups]


def size(pieces: Iterable[Piece]) -> int:
    return sum(piece.rows for piece in pieces)


def plan(table: "LakeTable", choices: list[list[Test]]) -> list[Piece]:
    """Each choice is read from the order where it touches the fewest rows, or all in one pass."""

    def best(some: list[list[Test]]) -> list[Piece]:
        return min((in_order(table, some, x) for x in range(len(table.layout.orders))), key=size)

    pieces = [
        Piece(piece.file, piece.groups, tests, choices[:at])
        for at, tests in enumerate(choices)
        for piece in best([tests])
    ]
    if len(choices) > 1 and all(x and all(test.is_light for test in x) for x in choices):
        together = [Piece(x.file, x.groups, either=choices) for x in best(choices)]
        return min(pieces, together, key=size)
    return pieces


class _Hot:
    """Columns of the blocks that look-ups have mostly read twice, the least recently used first."""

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


@functools.lru_cache(1 << 14)
def _visits(*block: Any) -> Iterator[int]:
    return count()


def _block_groups(file: PartFile) -> int:
    return max(BLOCK_ROWS // max(key_ranges.group_rows(file.part)), 1)


def _blocks(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Cut at fixed places, so that threads share a part, and look-ups share its blocks.

    A few scattered groups stay together, as each piece has a cost of its own.
    """
    for piece in pieces:
        step = _block_groups(piece.file)
        blocks = [list(groups) for _, groups in groupby(piece.groups, step.__rfloordiv__)]
        if 3 * len(piece.groups) <= step * len(blocks):
            yield from split([piece], BLOCK_ROWS // 2)
        else:
            yield from (replace(piece, groups=x) for x in blocks)


def _load(piece: Piece, schema: pa.Schema, format: str, keep: bool) -> pa.Table:
    file = piece.file
    step = _block_groups(file) if keep else 0
    if not keep or piece.groups[-1] >= (first := piece.groups[0] // step * step) + step:
        return read_groups(file, piece.groups, schema, format)
    sizes = key_ranges.group_rows(file.part)[first : first + step]
    keys = [(file.url, file.part.crc32, first, field.name) for field in schema]
    columns = list(map(_hot.get, keys))
    if any(column is None for column in columns):
        # Most processes read a block once, and fresh memory to keep it in costs as much again.
        mostly = 2 * len(piece.groups) > len(sizes) and sum(sizes) <= PIECE_ROWS
        if not mostly or not next(_visits(*keys[0])):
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


def _passing(rows: pa.Table, tests: Sequence[Test]) -> Any:
    return functools.reduce(pc.and_, (test(rows) for test in tests))


def read_piece(piece: Piece, table: "LakeTable", schema: pa.Schema, keep: bool = False) -> pa.Table:
    constants = piece.file.part.properties.get("constants", {})
    # A part with one value in a column passes that column's test as a whole, or not at all.
    if not all(x.passes(constants[x.column]) for x in piece.tests if x.column in constants):
        return frames.empty(schema)
    tests = [test for test in piece.tests if test.placed or test.column not in constants]
    tested = [test.column for some in (tests, *piece.earlier, *piece.either) for test in some]
    late = [x for x in schema if tested and x.name in constants and x.name not in tested]
    early = [x.name for x in schema if not tested or x.name not in constants or x.name in tested]
    needed = table.select(list(dict.fromkeys([*early, *tested])))
    rows = _load(piece, needed, table.layout.format, keep)
    for at, test in enumerate(sorted(tests, key=lambda x: x.column in table.layout.partition)):
        if len(rows):
            rows = test.passed(rows, piece.file.part, () if at else piece.groups)
    for some in piece.earlier:
        if len(rows):
            rows = rows.filter(pc.invert(_passing(rows, some))) if some else rows[:0]
    if piece.either:
        rows = rows.filter(functools.reduce(pc.or_, (_passing(rows, x) for x in piece.either)))
    for field in late:
        rows = rows.append_column(
            field, frames.repeated(constants[field.name], field.type, len(rows))
        )
    placed = PLACE in rows.schema.names and PLACE not in needed.names
    return rows.select(schema.names + [PLACE] * placed)


def split(pieces: Iterable[Piece], most: int = PIECE_ROWS) -> Iterator[Piece]:
    """Pieces of about `most` rows or fewer."""
    for piece in pieces:
        step = max(len(piece.groups) * most // max(piece.rows, 1), 1)
        for at in range(0, len(piece.groups), step):
            yield replace(piece, groups=piece.groups[at : at + step])


def read(
    table: "LakeTable", pieces: list[Piece], schema: pa.Schema, keep: bool = False
) -> Iterator[pa.Table]:
    """The rows of each piece. With `keep`, blocks that are read again stay in memory."""
    read_one = functools.partial(read_piece, table=table, schema=schema, keep=keep)
    threads = min(len(os.sched_getaffinity(0)), 8)
    small = size(pieces) * len(schema) < PIECE_ROWS // 8
    if (small or keep) and pieces and files.is_remote(pieces[0].file.url):
        threads = 16  # which mostly wait
    elif small:
        threads = 1
    pieces = list(_blocks(pieces) if keep else split(pieces))
    if threads == 1 or len(pieces) < 2:
        return map(read_one, pieces)
    return map_ahead(read_one, pieces, threads, threads * (4 if keep else 1))
