"""Find rows by key: choose the sort order and the groups that can match, read them, and filter."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.resources import Resources
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.store.table import PartFile
from omicwb.lake.tables import block_cache, key_ranges
from omicwb.lake.tables.keys import PLACE, KeyedTable, Test, column_test
from omicwb.lake.tables.row_groups import read_groups

PIECE_ROWS = 1 << 20
SMALL_READ_CELLS = 1 << 17  # which one thread has read before others have started
MOST_THREADS = 8
REMOTE_THREADS = 16  # which mostly wait
BLOCKS_AHEAD = 4  # for each thread; filtered blocks are small
SCATTERED_SHARE = 1 / 3  # of the groups in the blocks that a look-up touches

Where = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


@dataclass(frozen=True)
class Piece:
    """Some groups of a part, and how to filter their rows."""

    file: PartFile
    groups: list[int]
    tests: Sequence[Test] = ()
    """A row must pass all of these."""
    earlier: Sequence[Sequence[Test]] = ()
    """A row that passes one of these choices is left out, as another piece gives it."""
    either: Sequence[Sequence[Test]] = ()
    """If there are any of these choices, a row must pass one."""

    @property
    def rows(self) -> int:
        """How many rows the groups have, before they are filtered."""
        sizes = key_ranges.group_rows(self.file.part)
        return sum(sizes[group] for group in self.groups)


def choices_of(where: Where) -> Sequence[Mapping[str, Any]]:
    """List the alternatives in a `where`. An empty one matches every row."""
    return [where or {}] if where is None or isinstance(where, Mapping) else where


def tests_of(table: KeyedTable, where: Where, fold: bool = False) -> list[list[Test]]:
    """Make the tests of each alternative in a `where`."""
    return [
        [column_test(table, column, wanted, fold) for column, wanted in choice.items()]
        for choice in choices_of(where)
    ]


def size(pieces: Iterable[Piece]) -> int:
    """Count the rows that some pieces read."""
    return sum(piece.rows for piece in pieces)


def in_order(table: KeyedTable, choices: list[list[Test]], order: int = 0) -> list[Piece]:
    """Find the groups of one order that can hold a row of any choice. They are not filtered."""
    bounds = [
        [(test.column, test.bounds) for test in tests if test.bounds is not None]
        for tests in choices
    ]
    pieces = []
    for file in table.parts(order):
        groups = {group for wanted in bounds for group in key_ranges.matching(file.part, wanted)}
        if groups:
            pieces.append(Piece(file, sorted(groups)))
    return pieces


def in_best_order(table: KeyedTable, choices: list[list[Test]]) -> list[Piece]:
    """Find those groups in the order where they hold the fewest rows."""
    orders = range(len(table.layout.orders))
    return min((in_order(table, choices, order) for order in orders), key=size)


def plan(table: KeyedTable, choices: list[list[Test]]) -> list[Piece]:
    """Plan to read each choice from its own best order, or all in one pass if that reads less."""
    one_by_one = [
        Piece(piece.file, piece.groups, tests, earlier=choices[:number])
        for number, tests in enumerate(choices)
        for piece in in_best_order(table, [tests])
    ]
    are_light = all(test.is_light for tests in choices for test in tests)
    if len(choices) > 1 and all(choices) and are_light:
        together = [replace(piece, either=choices) for piece in in_best_order(table, choices)]
        return min(one_by_one, together, key=size)
    return one_by_one


def split(pieces: Iterable[Piece], most: int = PIECE_ROWS) -> Iterator[Piece]:
    """Cut pieces down to about `most` rows."""
    for piece in pieces:
        step = max(len(piece.groups) * most // max(piece.rows, 1), 1)
        for start in range(0, len(piece.groups), step):
            yield replace(piece, groups=piece.groups[start : start + step])


def _blocks(piece: Piece) -> Iterable[Piece]:
    """Cut a piece at fixed places, so that threads share a part, and look-ups share its blocks.

    A few scattered groups stay together, as each piece has a cost of its own.
    """
    step = block_cache.groups_in_a_block(piece.file)
    by_block = itertools.groupby(piece.groups, lambda group: group // step)
    blocks = [list(groups) for _, groups in by_block]
    if len(piece.groups) / (step * len(blocks)) <= SCATTERED_SHARE:
        return split([piece], block_cache.BLOCK_ROWS // 2)
    return [replace(piece, groups=groups) for groups in blocks]


def _passing(rows: pa.Table, tests: Sequence[Test]) -> Any:
    return functools.reduce(pc.and_, (test(rows) for test in tests))


def _filtered(rows: pa.Table, piece: Piece, tests: Sequence[Test]) -> pa.Table:
    groups = piece.groups  # whose rows are all there only for the first test
    for test in tests:
        if len(rows):
            rows = test.passed(rows, piece.file.part, groups)
        groups = []
    for choice in piece.earlier:
        if len(rows):
            rows = rows.filter(pc.invert(_passing(rows, choice))) if choice else rows[:0]
    if piece.either:
        masks = (_passing(rows, choice) for choice in piece.either)
        rows = rows.filter(functools.reduce(pc.or_, masks))
    return rows


def read_piece(piece: Piece, table: KeyedTable, schema: pa.Schema, keep: bool = False) -> pa.Table:
    """Read the rows of a piece that pass its tests."""
    constants = piece.file.part.properties.get("constants", {})
    # A part with one value in a column passes that column's test as a whole, or not at all.
    for test in piece.tests:
        if test.column in constants and not test.passes(constants[test.column]):
            return frames.empty(schema)
    tests = [test for test in piece.tests if test.placed or test.column not in constants]
    tests.sort(key=lambda test: test.column in table.layout.partition)  # keys drop the most rows
    tested = [test.column for test in itertools.chain(tests, *piece.earlier, *piece.either)]

    # Constant columns are made after the filter, for the few rows that are left.
    late = constants.keys() - tested if tested else set()
    early = [name for name in schema.names if name not in late]
    needed = table.select(list(dict.fromkeys(early + tested)))
    load = block_cache.read if keep else read_groups
    rows = _filtered(load(piece.file, piece.groups, needed, table.layout.format), piece, tests)
    for field in schema:
        if field.name in late:
            column = frames.repeated(constants[field.name], field.type, len(rows))
            rows = rows.append_column(field, column)
    has_places = PLACE in rows.schema.names and PLACE not in needed.names
    return rows.select([*schema.names, PLACE] if has_places else schema.names)


def _threads(pieces: list[Piece], schema: pa.Schema, keep: bool) -> int:
    is_small = size(pieces) * len(schema) < SMALL_READ_CELLS
    if (is_small or keep) and files.is_remote(pieces[0].file.url):
        return REMOTE_THREADS
    return 1 if is_small else min(Resources.given().threads, MOST_THREADS)


def read(
    table: KeyedTable, pieces: list[Piece], schema: pa.Schema, keep: bool = False
) -> Iterator[pa.Table]:
    """Read the rows of each piece. With `keep`, blocks that are read again stay in memory."""
    read_one = functools.partial(read_piece, table=table, schema=schema, keep=keep)
    if keep:
        pieces = [block for piece in pieces for block in _blocks(piece)]
    else:
        pieces = list(split(pieces))
    threads = _threads(pieces, schema, keep) if len(pieces) > 1 else 1
    if threads == 1:
        return map(read_one, pieces)
    return map_ahead(read_one, pieces, threads, threads * BLOCKS_AHEAD if keep else threads)
