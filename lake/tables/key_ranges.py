"""The least and greatest values in each group of a part, and the groups that a filter can match."""

import bisect
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.arrow import frames
from omicwb.lake.store.manifest import Part

LONGEST = 64  # letters of a text that a range keeps
LAST_LETTER = "\U0010ffff"
_BEFORE_HYPHEN = re.compile(r"([^\0-\-]*)[\0-\-]")

Range = tuple[Any, Any]
"""Both ends are included, and both are None if every value is missing."""


def has_ranges(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_string(kind))


def fold(text: str) -> str:
    """As Arrow's `ascii_upper`."""
    return text.upper() if text.isascii() else text.encode().upper().decode()


def measure(values: Any, folded: bool) -> Range:
    return _cut(*pc.min_max(pc.ascii_upper(values) if folded else values).as_py().values())


def of_sorted(values: Any, folded: bool) -> Range:
    """As `measure`, for values that go up or down, with none missing."""
    ends = values[0].as_py(), values[-1].as_py()
    return _cut(*sorted(map(fold, ends) if folded else ends))


def _cut(low: Any, high: Any) -> Range:
    if isinstance(high, str):
        return low[:LONGEST], high[:LONGEST] + LAST_LETTER * (len(high) > LONGEST)
    return low, high


def span(ranges: Iterable[Range]) -> Range:
    known = [x for x in ranges if x[0] is not None]
    return min((x[0] for x in known), default=None), max((x[1] for x in known), default=None)


def advances(ranges: Sequence[Range]) -> bool:
    """Whether most groups lie beside their neighbours rather than over them, and so can prune."""
    pairs = [(a, b) for a, b in zip(ranges, ranges[2:], strict=False) if None not in (*a, *b)]
    return 2 * sum(a[1] <= b[0] or b[1] <= a[0] for a, b in pairs) >= len(pairs)


def describe(rows: list[int], ranges: dict[str, list[Range]]) -> dict[str, Any]:
    """A part's properties. Groups' ranges are left out where the part's says as much."""
    whole = {column: list(span(each)) for column, each in ranges.items()}
    groups = {
        column: [list(ends) for ends in zip(*each, strict=True)]
        for column, each in ranges.items()
        if len(set(each)) > 1 and advances(each)
    }
    return {"ranges": whole, "groups": {"rows": rows, "ranges": groups}}


def merge(ranges: list[Range], counts: list[int]) -> list[Range]:
    """The ranges of runs of groups, each run `counts` long."""
    rest = iter(ranges)
    return [span(itertools.islice(rest, count)) for count in counts]


class Keys:
    """The values that a filter wants. With `stems`, also any that continue with a hyphen."""

    def __init__(self, values: pa.Array, stems: bool) -> None:
        self._array, self._stems = values, stems
        if pc.any(pc.less(values[1:], values[:-1])).as_py():
            self._order = pc.sort_indices(values).cast(pa.int32())
            self._array = values.take(self._order)
        else:
            self._order = frames.from_numpy(np.arange(len(values), dtype=np.int32))
        self._values = self._array.to_pylist()

    def __len__(self) -> int:
        return len(self._values)

    def _places(self, low: Any, high: Any) -> tuple[int, int]:
        # A range may begin between a key and its last continuation.
        stem = _BEFORE_HYPHEN.match(low) if self._stems else None
        start = bisect.bisect_left(self._values, low)
        if stem and self._values[(at := bisect.bisect_left(self._values, stem[1])) : at + 1] == [
            stem[1]
        ]:
            start = at
        return start, bisect.bisect_right(self._values, high, start)

    def overlaps(self, low: Any, high: Any) -> bool:
        start, stop = self._places(low, high)
        return start < stop

    def between(self, low: Any, high: Any) -> tuple[pa.Array, pa.Array]:
        """The values that a range can match, and their places among those given."""
        span = slice(0) if low is None else slice(*self._places(low, high))
        return self._array[span], self._order[span]


def overlaps(wanted: Keys | slice, low: Any, high: Any) -> bool:
    if low is None:
        return False
    if isinstance(wanted, slice):
        return (wanted.start is None or wanted.start <= high) and (
            wanted.stop is None or low <= wanted.stop
        )
    return wanted.overlaps(low, high)


def group_rows(part: Part) -> list[int]:
    return part.properties.get("groups", {}).get("rows") or [part.rows] * (part.rows > 0)


def matching(part: Part, wanted: Sequence[tuple[str, Any]]) -> list[int]:
    """The groups of a part that can hold a row with each column's wanted values."""
    whole = part.properties.get("ranges", {})
    for column, values in wanted:
        if column in whole and not overlaps(values, *whole[column]):
            return []
    groups = list(range(len(group_rows(part))))
    each = part.properties.get("groups", {}).get("ranges", {})
    for column, values in wanted:
        if column in each:
            lows, highs = each[column]
            groups = [at for at in groups if overlaps(values, lows[at], highs[at])]
    return groups
