"""Give DuckDB's results the types that pandas and Parquet can take."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.errors import InputError

# A sum of integers would reach pandas as Decimal objects, and Parquet has no type for an interval.
_USUAL = {"HUGEINT": pa.int64(), "UHUGEINT": pa.uint64(), "INTERVAL": pa.duration("us")}
# Arrow would get a time without its zone, and DuckDB's private bytes for the others.
# The largest UHUGEINTs come out negative, which shows only where they are a column of their own.
_GARBLED = re.compile(r"\b(TIME WITH TIME ZONE|BIT|BIGNUM|VARIANT|UHUGEINT(?!$))(?=[\[,)]|$)")
_QUOTED_NAME = re.compile(r"""'[^']*'|"[^"]*\"""")
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
MICROSECONDS_IN_A_DAY = 86_400_000_000
MOST_DAYS = 106_000_000  # whose microseconds fit in 64 bits, with 292 years of hours besides


def _as_duration(column: pa.Array) -> pa.Array:
    intervals = np.frombuffer(column.buffers()[1], _INTERVAL)[column.offset :][: len(column)]
    missing = np.asarray(column.is_null())
    if intervals["months"][~missing].any():
        raise InputError("an interval has months, which differ in length; cast it to VARCHAR")
    days = intervals["days"].astype(np.int64)
    if (abs(days[~missing]) > MOST_DAYS).any():
        raise InputError("an interval is over 290,000 years; cast it to VARCHAR")
    microseconds = days * MICROSECONDS_IN_A_DAY + intervals["nanoseconds"] // 1000
    return pa.array(microseconds, pa.duration("us"), mask=missing)


def _converted(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if pa.types.is_duration(kind):
        return _as_duration(column)
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        raise InputError("a whole number needs more than 64 bits; cast it to DOUBLE") from None


def as_usual(
    given: pa.Schema, types: Sequence[Any], batches: Iterator[pa.RecordBatch]
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Convert the result of a query whose columns have DuckDB's `types`, or refuse it."""
    fields = []
    for field, name in zip(given, map(str, types), strict=True):
        if garbled := _GARBLED.search(_QUOTED_NAME.sub("", name)):
            raise InputError(
                f"the {garbled[1]} in {field.name} would not keep its value outside SQL; cast it"
                " to VARCHAR"
            )
        fields.append(field.with_type(_USUAL.get(name, field.type)))
    schema = pa.schema(fields, given.metadata)

    def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = list(map(_converted, batch.columns, schema.types))
        return pa.RecordBatch.from_arrays(columns, schema=schema)

    return schema, map(converted, batches)
