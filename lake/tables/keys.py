"""Test which rows have the values that a look-up asks for."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.layout import Layout
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.table import PartFile
from omicwb.lake.tables import key_ranges

MANY_KEYS = 20_000  # beyond which a hash table of them outgrows the CPU's cache
GROUPS_IN_A_RUN = 4  # that share one smaller hash table
PLACE = "_place"


class KeyedTable(Protocol):
    """What a look-up needs of a table. `LakeTable` has it."""

    @property
    def layout(self) -> Layout:
        """How its rows are sorted."""

    def parts(self, order: int = 0) -> list[PartFile]:
        """List the parts of one sort order."""

    def select(self, columns: Sequence[str] | None) -> pa.Schema:
        """Give the schema of some columns."""


@dataclass(frozen=True)
class AnyCase:
    """Ids to find in any case, even in a column that is not one of the layout's `ids`."""

    keys: Any
    placed: bool = False
    """Whether rows gain the column `PLACE`: which of the keys, all distinct, each one has."""


class Stems(AnyCase):
    """Ids to find alone or before a hyphen: P31946 also finds its isoform P31946-2."""


def holding(texts: pa.Array, signs: bytes) -> Any:
    """Find the places of the texts that hold one of `signs`, by one search of all their bytes."""
    _, offsets, data = texts.buffers()
    if not len(texts) or not data:
        return np.zeros(0, np.int64)
    edges = np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts) + 1]
    letters = data[edges[0] : edges[-1]].to_pybytes()
    masks = [np.frombuffer(letters, np.uint8) == sign for sign in signs if sign in letters]
    if not masks:
        return np.zeros(0, np.int64)
    positions = edges[0] + np.flatnonzero(functools.reduce(np.logical_or, masks))
    rows = np.searchsorted(edges, positions, "right") - 1
    return rows[np.diff(rows, prepend=-1) > 0]


def _as_array(values: Any, column: pa.Field) -> pa.Array:
    """Convert one value or several to the type of a column, leaving out missing ones."""
    try:
        if isinstance(values, pa.Array | pa.ChunkedArray):
            array = frames.whole(values.cast(column.type))
        elif isinstance(values, Iterable) and not isinstance(values, str | bytes):
            array = frames.array(list(values), column.type)
        else:
            array = frames.array([values], column.type)
    except (pa.ArrowException, OverflowError) as error:
        raise UsageError(f"the column {column.name} holds {column.type}: {error}") from None
    return array.drop_null() if array.null_count else array


class Test:
    """A test of one column."""

    placed = False
    """Whether rows that pass gain the column `PLACE`."""
    is_light = True
    """Whether it costs less to test rows that no range has chosen than to read them again."""

    def __init__(self, field: pa.Field, is_id: bool) -> None:
        self.column: str = field.name
        self._kind = field.type
        self._ranges_are_folded = is_id

    @property
    def bounds(self) -> key_ranges.Keys | slice | None:
        """What to compare with the ranges of groups, or None if they cannot tell."""
        raise NotImplementedError

    def __call__(self, rows: pa.Table) -> Any:
        """Give true or false, and never null, for each row."""
        raise NotImplementedError

    def passed(self, rows: pa.Table, part: Part, groups: Sequence[int] = ()) -> pa.Table:
        """Keep the rows that pass. If `groups` are given, the rows are all of theirs."""
        return rows.filter(self(rows))

    def passes(self, value: Any) -> bool:
        """Tell whether a row with this value would pass."""
        row = pa.Table.from_arrays([frames.array([value], self._kind)], [self.column])
        return bool(self(row)[0].as_py())


class _Between(Test):
    """That a column lies in a slice whose ends are both included."""

    def __init__(self, field: pa.Field, is_id: bool, ends: slice) -> None:
        super().__init__(field, is_id)
        self._ends = ends
        self._comparisons = [
            (compare, _as_array(end, field)[0])
            for compare, end in ((pc.greater_equal, ends.start), (pc.less_equal, ends.stop))
            if end is not None
        ]

    @property
    def bounds(self) -> slice | None:
        can_tell = key_ranges.has_ranges(self._kind) and not self._ranges_are_folded
        return self._ends if can_tell else None

    def __call__(self, rows: pa.Table) -> Any:
        column = rows[self.column]
        passed = column.is_valid()
        for compare, end in self._comparisons:
            passed = pc.and_kleene(passed, compare(column, end))
        return passed


class _Run(NamedTuple):
    """Consecutive rows, the keys that they can have, and the places of those among all keys."""

    rows: int
    keys: pa.Array
    places: pa.Array | None = None


class _Among(Test):
    """That a column has one of some keys."""

    def __init__(self, field: pa.Field, is_id: bool, keys: Any, fold: bool) -> None:
        super().__init__(field, is_id)
        self._stems = isinstance(keys, Stems)
        self._any_case = fold and is_id
        if isinstance(keys, AnyCase):
            self._any_case = field.type == pa.string()
            self.placed = keys.placed
            keys = keys.keys
        keys = _as_array(keys, field)
        self._keys = pc.ascii_upper(keys) if self._any_case else keys
        self.is_light = not self.placed and len(keys) <= MANY_KEYS

    @functools.cached_property
    def bounds(self) -> key_ranges.Keys | None:
        if not key_ranges.has_ranges(self._kind):
            return None
        if self._any_case == self._ranges_are_folded:
            return key_ranges.Keys(self._keys, self._stems)
        if self._ranges_are_folded:
            return key_ranges.Keys(pc.ascii_upper(self._keys), self._stems)
        return None

    def __call__(self, rows: pa.Table) -> Any:
        return self._index_in(frames.whole(rows[self.column]), self._keys).is_valid()

    def _index_in(self, column: pa.Array, keys: pa.Array) -> pa.Array:
        """Find which of `keys` each row has, or null."""
        column = pc.ascii_upper(column) if self._any_case else column
        indices = pc.index_in(column, keys)
        if not self._stems or not len(hyphenated := holding(column, b"-")):
            return indices
        stems = pc.replace_substring_regex(column.take(hyphenated), "-.*", "")
        whole_or_stem = pc.coalesce(indices.take(hyphenated), pc.index_in(stems, keys))
        is_hyphenated = np.zeros(len(column), bool)
        is_hyphenated[hyphenated] = True
        return pc.replace_with_mask(indices, is_hyphenated, whole_or_stem)

    def _runs(self, part: Part, groups: Sequence[int]) -> list[_Run]:
        """Cut groups into runs, each with few enough keys to stay in the CPU's cache."""
        ranges = key_ranges.group_ranges(part).get(self.column)
        if not groups or not ranges or self._any_case != self._ranges_are_folded or not self.bounds:
            return []
        lows, highs = ranges
        sizes = key_ranges.group_rows(part)
        step = GROUPS_IN_A_RUN if len(self.bounds) > MANY_KEYS else len(groups)
        runs = []
        for start in range(0, len(groups), step):
            run = groups[start : start + step]
            span = key_ranges.span(key_ranges.Range(lows[group], highs[group]) for group in run)
            runs.append(_Run(sum(sizes[group] for group in run), *self.bounds.between(*span)))
        return runs

    def passed(self, rows: pa.Table, part: Part, groups: Sequence[int] = ()) -> pa.Table:
        rest = frames.whole(rows[self.column])
        masks, places = [], []
        for run in self._runs(part, groups) or [_Run(len(rows), self._keys)]:
            indices = self._index_in(rest[: run.rows], run.keys)
            rest = rest[run.rows :]
            masks.append(indices.is_valid())
            if self.placed:
                indices = indices.filter(masks[-1])
                places.append(indices if run.places is None else run.places.take(indices))
        rows = rows.filter(pa.concat_arrays(masks))
        return rows.append_column(PLACE, pa.chunked_array(places)) if self.placed else rows

    def passes(self, value: Any) -> bool:
        if not self._any_case and len(self._keys) == 1:
            return bool(self._keys[0].as_py() == value)
        return super().passes(value)


def column_test(table: KeyedTable, column: str, wanted: Any, fold: bool = False) -> Test:
    """Make the test for one entry of a `where`. With `fold`, ids are found in any case."""
    field = table.select([column]).field(0)
    is_id = column in table.layout.ids and field.type == pa.string()
    if isinstance(wanted, slice):
        return _Between(field, is_id, wanted)
    return _Among(field, is_id, wanted, fold)
