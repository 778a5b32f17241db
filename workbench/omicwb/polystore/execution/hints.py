"""Fit what a cast's consumer asks for to the source, whose columns are known only when it runs.

The consumer always tests the rows again, so a condition need only keep all that it would keep.
"""

import contextlib
import datetime
from collections.abc import Collection, Iterable
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import pyarrow as pa

from omicwb.polystore.execution import constants
from omicwb.polystore.execution.constants import UnsureError
from omicwb.polystore.tree import Cast, Condition

ALIKE = 0.75  # how like a column's name a word must be, for an error to offer that column
TIME_SLACK = datetime.timedelta(seconds=1)  # an engine may round a time before it compares


def fitted(cast: Cast, schema: pa.Schema) -> tuple[list[str] | None, list[Condition]]:
    """Choose the columns to move, or None for all, and the conditions that are safe on `schema`."""
    fields = {field.name.lower(): field for field in schema}
    if len(fields) < len(schema):
        return None, []
    where: list[Condition] = []
    for condition in cast.where:
        if (field := fields.get(condition.column.lower())) is not None:
            with contextlib.suppress(UnsureError):
                where += _typed(condition._replace(column=field.name), field.type)
    if cast.columns is None or not {*cast.expected} <= {*fields}:
        return None, where
    wanted = meant(cast.columns, fields) | {condition.column.lower() for condition in where}
    columns = [field.name for word, field in fields.items() if word in wanted]
    return columns or schema.names[:1], where


def meant(words: Iterable[str], columns: Collection[str]) -> set[str]:
    """Find the columns among `words`, and those that an error would offer for a misspelled word."""
    found = set()
    for word in map(str.lower, words):
        found.update([word] if word in columns else get_close_matches(word, columns, 1, ALIKE))
    return found


def _fits_integer(value: Any, kind: pa.DataType) -> bool:
    if isinstance(value, Decimal):
        return False
    if pa.types.is_signed_integer(kind):
        limit = 1 << (kind.bit_width - 1)
        return bool(-limit <= value < limit)
    return bool(0 <= value < 1 << kind.bit_width)


def _typed(condition: Condition, kind: pa.DataType) -> list[Condition]:
    """Restate a condition in a column's type, so that it keeps at least the same rows."""
    column, op = condition.column, condition.op
    kind = pa.string() if kind in (pa.large_string(), pa.string_view()) else kind
    values = [constants.fit(value, kind) for value in condition.values]
    if pa.types.is_timestamp(kind):
        bounds = []
        if "<" not in op:
            bounds.append(Condition(column, ">=", min(values) - TIME_SLACK))
        if ">" not in op:
            bounds.append(Condition(column, "<=", max(values) + TIME_SLACK))
        return bounds
    if pa.types.is_integer(kind):
        if not all(_fits_integer(value, kind) for value in values):
            raise UnsureError
    elif kind not in (pa.float64(), pa.string(), pa.date32()):
        raise UnsureError  # engines differ on whether a constant is first rounded to a float32
    return [Condition.of(column, op, values)]
