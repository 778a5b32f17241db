"""Filter Arrow batches by comparisons with constants, as SQL would."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.arrow import frames

Test = tuple[str, str, Any]
"""A column, an operator, and a value that the column can hold; for `in`, a tuple of them."""

_FUNCTIONS = {
    "=": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}


def filtered(batches: Iterable[pa.RecordBatch], where: Sequence[Test]) -> Iterator[Any]:
    """Drop the rows that fail any of `where`."""
    for batch in batches:
        yield batch.filter(passing(batch, where)) if where and len(batch) else batch


def _passing_one(column: Any, operator: str, value: Any) -> Any:
    if column.type == pa.string_view():
        column = column.cast(pa.string())
    is_float = pa.types.is_floating(column.type)
    if operator == "in":
        values = frames.array(value, column.type)
        if is_float and 0 in value:  # a set tells -0.0 from 0.0
            values = pa.concat_arrays([values, pc.negate(values)])
        return pc.is_in(column, values)
    passes = pc.call_function(_FUNCTIONS[operator], [column, frames.array([value], column.type)[0]])
    if is_float and operator in (">", ">="):  # in SQL, NaN is the greatest number
        return pc.or_(passes, pc.is_nan(column))
    return passes


def passing(batch: pa.RecordBatch | pa.Table, where: Sequence[Test]) -> Any:
    """Mark the rows that pass all of `where`."""
    masks = (_passing_one(batch[name], operator, value) for name, operator, value in where)
    return functools.reduce(pc.and_, masks)
