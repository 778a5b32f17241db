"""Read event times and spans as whole microseconds, counted from 1970 in UTC."""

import datetime
import re
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.readers.tabular import headers

FIRST, LAST = -(1 << 62), 1 << 62
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
MICROSECOND = datetime.timedelta(microseconds=1)
MILLISECOND, SECOND = 10**3, 10**6
DAY = 86400 * SECOND
LONGEST_SPAN = 100 * 366 * DAY
_UNITS = {
    "us|microseconds?": 1,
    "ms|milliseconds?": MILLISECOND,
    "s|secs?|seconds?": SECOND,
    "m|mins?|minutes?": 60 * SECOND,
    "h|hrs?|hours?": 3600 * SECOND,
    "d|days?": DAY,
    "w|weeks?": 7 * DAY,
}

Span = str | datetime.timedelta
Moment = str | datetime.date


class ArgumentError(UsageError):
    """A fault in the argument `given`, at which a query's error can point."""

    def __init__(self, message: str, given: object = "") -> None:
        super().__init__(message)
        self.given = str(given)


def _length(given: Span) -> Fraction | None:
    if isinstance(given, datetime.timedelta):
        return Fraction(given // MICROSECOND)
    match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d{1,9})?) *([A-Za-z]*)\s*", str(given))
    if not match:
        return None
    number, word = Fraction(match[1]), match[2]
    for spellings, unit in _UNITS.items():
        if re.fullmatch(spellings, word.lower()) and word != "M":  # which may mean months
            return number * unit
    return number if number == 0 else None


def span(given: Span, least: int = 1) -> int:
    """Read a span of time such as `10min`, which must be at least `least` microseconds."""
    length = _length(given)
    if length is None or length.denominator > 1 or not least <= length <= LONGEST_SPAN:
        raise ArgumentError(
            f"{str(given)!r} is not a span of time; write it like 30s, 10min, 1.5h, 2d or 1w", given
        )
    return int(length)


def moment(given: Moment) -> int:
    """Read a time. One without a zone is in UTC."""
    try:
        time = datetime.datetime.fromisoformat(str(given).strip())
    except ValueError:
        raise ArgumentError(
            f"{str(given)!r} is not a time; write it like 2018-06-25 or 2018-06-25T20:00Z", given
        ) from None
    return (time.replace(tzinfo=time.tzinfo or datetime.UTC) - EPOCH) // MICROSECOND


def micros(column: Any) -> NDArray[np.int64]:
    """Convert timestamps with no nulls to microseconds. `to_numpy` would import pandas."""
    ticks = frames.whole(column.cast(pa.int64()))
    values = np.frombuffer(ticks.buffers()[1] or b"", np.int64)[ticks.offset :][: len(ticks)]
    if column.type.unit == "ns":
        return values // 1000
    return values * {"s": SECOND, "ms": MILLISECOND, "us": 1}[column.type.unit]


def time_column(schema: pa.Schema, name: str | None) -> str:
    """Find the column named, in any case, or else the only one that holds times."""
    if name is None:
        timed = [field.name for field in schema if pa.types.is_timestamp(field.type)]
        timed = timed or [field.name for field in schema if pa.types.is_date(field.type)]
        if len(timed) == 1:
            return str(timed[0])
        cause = f"{' and '.join(timed)} hold times" if timed else "no column holds times"
        raise UsageError(f"{cause}; name the event time's column with `time` (--time)")
    if column := headers.find(schema.names, [name]):
        return column
    raise ArgumentError(f"there is no column {name!r}; there are {', '.join(schema.names)}", name)
