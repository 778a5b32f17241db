"""Event times and spans as whole microseconds, counted from 1970 in UTC."""

import datetime
import re
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omicwb.errors import UsageError

FIRST, LAST = -(1 << 62), 1 << 62
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
MICROSECOND = datetime.timedelta(microseconds=1)
LONGEST_SPAN = 100 * 366 * 86400 * 10**6
_UNITS = {
    "us|microseconds?": 1,
    "ms|milliseconds?": 10**3,
    "s|secs?|seconds?": 10**6,
    "m|mins?|minutes?": 60 * 10**6,
    "h|hrs?|hours?": 3600 * 10**6,
    "d|days?": 86400 * 10**6,
    "w|weeks?": 7 * 86400 * 10**6,
}

Span = str | datetime.timedelta
Moment = str | datetime.date


class ArgumentError(UsageError):
    """`given` is the argument at fault, so that a query's error can point at it."""

    def __init__(self, message: str, given: object = "") -> None:
        super().__init__(message)
        self.given = str(given)


def span(given: Span, least: int = 1) -> int:
    found = None
    if isinstance(given, datetime.timedelta):
        found = Fraction(given // MICROSECOND)
    elif match := re.fullmatch(r"\s*(\d{1,18}(?:\.\d{1,9})?) *([A-Za-z]*)\s*", str(given)):
        word = match[2].lower() if match[2] != "M" else "months"
        unit = next((y for x, y in _UNITS.items() if re.fullmatch(x, word)), None)
        found = Fraction(match[1]) * (unit or 0) if unit or not float(match[1]) else None
    if found is None or found.denominator > 1 or not least <= found <= LONGEST_SPAN:
        raise ArgumentError(
            f"{str(given)!r} is not a span of time; write it like 30s, 10min, 1.5h, 2d or 1w", given
        )
    return int(found)


def moment(given: Moment) -> int:
    """A time without a zone is in UTC."""
    try:
        time = datetime.datetime.fromisoformat(str(given).strip())
    except ValueError:
        raise ArgumentError(
            f"{str(given)!r} is not a time; write it like 2018-06-25 or 2018-06-25T20:00Z", given
        ) from None
    return (time.replace(tzinfo=time.tzinfo or datetime.UTC) - EPOCH) // MICROSECOND


def micros(column: Any) -> NDArray[np.int64]:
    """Of a column of timestamps with no nulls. `to_numpy` would import pandas."""
    ticks = column.cast(pa.int64())
    ticks = ticks.combine_chunks() if isinstance(ticks, pa.ChunkedArray) else ticks
    values = np.frombuffer(ticks.buffers()[1] or b"", np.int64, len(ticks), 8 * ticks.offset)
    unit = column.type.unit
    return values // 1000 if unit == "ns" else values * {"s": 10**6, "ms": 1000, "us": 1}[unit]


def time_column(schema: pa.Schema, name: str | None) -> str:
    """The column named, in any case, or else the only one that holds times."""
    from omicwb.lake.readers.tabular import headers

    if name is None:
        found = [x.name for x in schema if pa.types.is_timestamp(x.type)]
        found = found or [x.name for x in schema if pa.types.is_date(x.type)]
        if len(found) == 1:
            return str(found[0])
        cause = f"{' and '.join(found)} hold times" if found else "no column holds times"
        raise UsageError(f"{cause}; name the event time's column with `time` (--time)")
    if column := headers.find(schema.names, [name]):
        return column
    raise ArgumentError(f"there is no column {name!r}; there are {', '.join(schema.names)}", name)
