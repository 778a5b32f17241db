"""Which rows have the values that a look-up asks for."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.store.manifest import Part
from omicwb.lake.tables import key_ranges

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

MANY_KEYS = 20_000
PLACE = "_place"


@dataclass(frozen=True)
class AnyCase:
    """Ids to find in any case, even in a column that is not one of the layout's `ids`."""

    keys: Any
    placed: bool = False
    """Whether rows gain the column `PLACE`: which of the keys, all distinct, each one has."""


class Stems(AnyCase):
    """Ids to find alone or before a hyphen: P31946 also finds its isoform P31946-2."""


def holding(texts: pa.Array, signs: bytes) -> Any:
    """The places of the texts with one of `signs`, by one search of all their bytes."""
    _, offsets, data = texts.buffers()
    if not len(texts) or not data:
        return np.zeros(0, np.int64)
    ends = np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts) + 1]
    letters = data[ends[0] : ends[-1]].to_pybytes()
    if not (found := [np.frombuffer(letters, np.uint8) == x for x in signs if x in letters]):
        return np.zeros(0, np.int64)
    at = np.flatnonzero(functools.reduce(np.logical_or, found))
    rows = np.searchsorted(ends, at + ends[0], "right") - 1
    return rows[np.diff(rows, prepend=-1) > 0]


class Test:
    """That a column has one of some values, or lies in a slice whose ends are included."""

    def __init__(self, table: "LakeTable", column: str, values: Any, fold: bool = False) -> None:
        self.column, self.kind = column, table.select([column]).field(0).type
        self._folded = column in table.layout.ids and self.kind == pa.string()
        self._fold = fold and self._folded and not isinstance(values, slice)
        self._stems = isinstance(values, Stems)
        self.placed = isinstance(values, AnyCase) and values.placed
        if isinstance(values, AnyCase):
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
        values = values.drop_null() if values.null_count else values
        return pc.ascii_upper(values) if self._fold else values

    @property
    def is_light(self) -> bool:
        """Whether it costs less to test rows that no range has chosen than to read them again."""
        return not self.placed and (isinstance(self.values, slice) or len(self.values) <= MANY_KEYS)

    @functools.cached_property
    def bounds(self) -> Any:
        """What to compare with ranges, or None if they cannot tell."""
        if not key_ranges.has_ranges(self.kind) or self._fold > self._folded:
            return None
        if isinstance(self.values, slice):
            return None if self._folded else self.values
        keys = pc.ascii_upper(self.values) if self._folded > self._fold else self.values
        return key_ranges.Keys(keys, self._stems)

    def __call__(self, rows: pa.Table) -> Any:
        """True or false, and never null, for each row."""
        column = rows[self.column]
        if not isinstance(self.values, slice):
            return self._places(frames.whole(column), self.values).is_valid()
        passed = column.is_valid()
        for compare, end in zip((pc.greater_equal, pc.less_equal), self._ends, strict=True):
            passed = passed if end is None else pc.and_kleene(passed, compare(column, end))
        return passed

    def _places(self, column: pa.Array, keys: pa.Array) -> pa.Array:
        """For each row, which of `keys` it has, or null."""
        column = pc.ascii_upper(column) if self._fold else column
        found = pc.index_in(column, keys)
        if self._stems and len(hyphenated := holding(column, b"-")):
            stems = pc.replace_substring_regex(column.take(hyphenated), "-.*", "")
            cut = np.zeros(len(column), bool)
            cut[hyphenated] = True
            either = pc.coalesce(found.take(hyphenated), pc.index_in(stems, keys))
            return pc.replace_with_mask(found, cut, either)
        return found

    def _nearby(self, part: Part, groups: Sequence[int]) -> list[tuple[Any, ...]]:
        """Runs of groups: their rows, the values that they can have, and the places of those.

        A hash table of only these values fits the CPU's cache.
        """
        each = part.properties.get("groups", {}).get("ranges", {}).get(self.column)
        if not groups or not each or self._fold != self._folded or not self.bounds:
            return []
        step, sizes = (
            4 if len(self.bounds) > MANY_KEYS else len(groups),
            key_ranges.group_rows(part),
        )
        runs = [groups[at : at + step] for at in range(0, len(groups), step)]
        spans = [key_ranges.span([(each[0][x], each[1][x]) for x in run]) for run in runs]
        return [
            (sum(sizes[x] for x in run), *self.bounds.between(*span))
            for run, span in zip(runs, spans, strict=True)
        ]

    def passed(self, rows: pa.Table, part: Part, groups: Sequence[int] = ()) -> pa.Table:
        """The rows that pass. If `groups` are given, the rows are all of theirs."""
        if isinstance(self.values, slice):
            return rows.filter(self(rows))
        column, flags, places = rows[self.column], [], []
        column = frames.whole(column)
        for count, keys, order in self._nearby(part, groups) or [(len(rows), self.values, None)]:
            found, column = self._places(column[:count], keys), column[count:]
            flags.append(found.is_valid())
            if self.placed:
                found = found.filter(flags[-1])
                places.append(found if order is None else order.take(found))
        rows = rows.filter(pa.concat_arrays(flags))
        return rows.append_column(PLACE, pa.chunked_array(places)) if self.placed else rows

    def passes(self, value: Any) -> bool:
        if not self._fold and not isinstance(self.values, slice) and len(self.values) == 1:
            return bool(self.values[0].as_py() == value)
        row = pa.Table.from_arrays([frames.array([value], self.kind)], [self.column])
        return bool(self(row)[0].as_py())
