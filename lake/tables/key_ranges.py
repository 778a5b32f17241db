"""Record the least and greatest values in each group of a part, and find the groups that match."""

import bisect
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.arrow import frames
from omicwb.lake.store.manifest import Part

LONGEST = 64  # letters of a text that a range keeps
LAST_LETTER = "\U0010ffff"
_BEFORE_HYPHEN = re.compile(r"([^\0-\-]*)[\0-\-]")  # or before a character that sorts lower


class Range(NamedTuple):
    """The least and the greatest of some values. Both are None if every value is missing."""

    low: Any
    high: Any


def has_ranges(kind: pa.DataType) -> bool:
    """Tell whether ranges are recorded for columns of this type."""
    return bool(pa.types.is_integer(kind) or pa.types.is_string(kind))


def fold(text: str) -> str:
    """Put a text's ASCII letters in capitals, as Arrow's `ascii_upper` does."""
    return text.upper() if text.isascii() else text.encode().upper().decode()


def measure(values: Any, folded: bool) -> Range:
    """Find the range of a column, or if `folded` that of its texts in capitals."""
    ends = pc.min_max(pc.ascii_upper(values) if folded else values).as_py()
    return _shortened(ends["min"], ends["max"])


def of_sorted(values: Any, folded: bool) -> Range:
    """Find the range of a column that goes up or down, and has no missing value."""
    ends = values[0].as_py(), values[-1].as_py()
    return _shortened(*sorted(map(fold, ends) if folded else ends))


def _shortened(low: Any, high: Any) -> Range:
    if not isinstance(high, str):
        return Range(low, high)
    if len(high) > LONGEST:
        high = high[:LONGEST] + LAST_LETTER
    return Range(low[:LONGEST], high)


def span(ranges: Iterable[Range]) -> Range:
    """Find the least range that covers all of these."""
    known = [each for each in ranges if each.low is not None]
    if not known:
        return Range(None, None)
    return Range(min(each.low for each in known), max(each.high for each in known))


def advances(ranges: Sequence[Range]) -> bool:
    """Tell whether most groups lie beside their neighbours and not over them, and so can prune."""
    apart = [
        first.high <= third.low or third.high <= first.low
        for first, third in zip(ranges, ranges[2:], strict=False)
        if first.low is not None and third.low is not None
    ]
    return sum(apart) >= len(apart) / 2


def describe(rows: list[int], ranges: dict[str, list[Range]]) -> dict[str, Any]:
    """Make a part's properties. Groups' ranges are left out where the part's says as much."""
    of_part = {column: list(span(each)) for column, each in ranges.items()}
    of_groups = {
        column: [[group.low for group in each], [group.high for group in each]]
        for column, each in ranges.items()
        if len(set(each)) > 1 and advances(each)
    }
    return {"ranges": of_part, "groups": {"rows": rows, "ranges": of_groups}}


def merge(ranges: list[Range], counts: list[int]) -> list[Range]:
    """Find the ranges of consecutive runs of groups, whose lengths are `counts`."""
    rest = iter(ranges)
    return [span(itertools.islice(rest, count)) for count in counts]


def group_rows(part: Part) -> list[int]:
    """Count the rows in each group of a part. A part that records no groups is one."""
    if recorded := part.properties.get("groups", {}).get("rows"):
        return list(recorded)
    return [part.rows] if part.rows else []


def group_ranges(part: Part) -> dict[str, list[list[Any]]]:
    """Give, for each column that records them, the groups' least values and their greatest."""
    ranges: dict[str, list[list[Any]]] = part.properties.get("groups", {}).get("ranges", {})
    return ranges


def is_single_valued(part: Part, column: str) -> bool:
    """Tell whether a part's range shows that a column has at most one value."""
    ends = part.properties.get("ranges", {}).get(column)
    return ends is not None and ends[0] == ends[1]


class Keys:
    """The values that a filter wants. With `stems`, also any that continue with a hyphen."""

    def __init__(self, values: pa.Array, stems: bool) -> None:
        self._stems = stems
        if pc.any(pc.less(values[1:], values[:-1])).as_py():
            self._order = pc.sort_indices(values).cast(pa.int32())
            self._array = values.take(self._order)
        else:
            self._order = frames.from_numpy(np.arange(len(values), dtype=np.int32))
            self._array = values
        self._values = self._array.to_pylist()

    def __len__(self) -> int:
        return len(self._values)

    def _within(self, low: Any, high: Any) -> slice:
        start = bisect.bisect_left(self._values, low)
        # A range may begin between a key and its last continuation.
        if self._stems and (match := _BEFORE_HYPHEN.match(low)):
            stem = match[1]
            place = bisect.bisect_left(self._values, stem)
            if self._values[place : place + 1] == [stem]:
                start = place
        return slice(start, bisect.bisect_right(self._values, high, start))

    def overlaps(self, low: Any, high: Any) -> bool:
        """Tell whether a range can hold any of the values."""
        places = self._within(low, high)
        return bool(places.start < places.stop)

    def between(self, low: Any, high: Any) -> tuple[pa.Array, pa.Array]:
        """Give the values that a range can hold, and their places among those given."""
        places = slice(0) if low is None else self._within(low, high)
        return self._array[places], self._order[places]


def _overlaps(wanted: Keys | slice, low: Any, high: Any) -> bool:
    if low is None:
        return False
    if not isinstance(wanted, slice):
        return wanted.overlaps(low, high)
    starts_in_time = wanted.start is None or wanted.start <= high
    return starts_in_time and (wanted.stop is None or low <= wanted.stop)


def matching(part: Part, wanted: Sequence[tuple[str, Any]]) -> list[int]:
    """List the groups of a part that can hold a row with each column's wanted values."""
    of_part = part.properties.get("ranges", {})
    for column, values in wanted:
        if column in of_part and not _overlaps(values, *of_part[column]):
            return []
    groups = list(range(len(group_rows(part))))
    of_groups = group_ranges(part)
    for column, values in wanted:
        if column in of_groups:
            lows, highs = of_groups[column]
            groups = [group for group in groups if _overlaps(values, lows[group], highs[group])]
    return groups
