"""Fit what a cast's consumer asks for to the source, whose columns are known only when it runs.

The consumer always tests the rows again, so a condition need only keep all that it would keep.
"""

import contextlib
import datetime
from collections.abc import Collection, Iterable
from decimal import Decimal
from difflib import get_close_matches

import pyarrow as pa

from omicwb.polystore.planning import constants
from omicwb.polystore.planning.constants import UnsureError
from omicwb.polystore.tree import Cast, Condition


def fitted(cast: Cast, schema: pa.Schema) -> tuple[list[str] | None, list[Condition]]:
    """The columns to move, or None for all, and the conditions that are safe on `schema`."""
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
    wanted = meant(cast.columns, fields) | {x.column.lower() for x in where}
    return [x.name for word, x in fields.items() if word in wanted] or schema.names[:1], where


def meant(words: Iterable[str], columns: Collection[str]) -> set[str]:
    """The columns among `words`, and those that an error would offer for a misspelled word."""
    return {
        found
        for word in map(str.lower, words)
        for found in ([word] if word in columns else get_close_matches(word, columns, 1, 0.75))
    }


def _typed(condition: Condition, kind: pa.DataType) -> list[Condition]:
    column, op, value = condition
    kind = pa.string() if kind in (pa.large_string(), pa.string_view()) else kind
    values = [constants.fit(x, kind) for x in (value if op == "in" else [value])]
    if pa.types.is_timestamp(kind):
        # An engine may round a time to its own unit before it compares.
        slack = datetime.timedelta(seconds=1)
        low = [Condition(column, ">=", min(values) - slack)] * ("<" not in op)
        return low + [Condition(column, "<=", max(values) + slack)] * (">" not in op)
    if pa.types.is_integer(kind):
        signed = pa.types.is_signed_integer(kind)
        top = 1 << kind.bit_width - signed
        if any(isinstance(x, Decimal) or not -top * signed <= x < top for x in values):
            raise UnsureError
    elif kind not in (pa.float64(), pa.string(), pa.date32()):
        raise UnsureError  # engines differ on whether a constant is first rounded to a float32
    return [Condition(column, op, tuple(values) if op == "in" else values[0])]
