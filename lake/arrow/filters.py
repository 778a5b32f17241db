"""Filter Arrow batches by comparisons with constants, as SQL would."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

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
    """Without the rows that fail any of `where`."""
    for batch in batches:
        yield batch.filter(passing(batch, where)) if where and len(batch) else batch


def passing(batch: pa.RecordBatch | pa.Table, where: Sequence[Test]) -> Any:
    import pyarrow.compute as pc

    def test(name: str, op: str, value: Any) -> Any:
        column = batch[name]
        column = column.cast(pa.string()) if column.type == pa.string_view() else column
        values = frames.array(value if op == "in" else [value], column.type)
        if op != "in":
            passes = pc.call_function(_FUNCTIONS[op], [column, values[0]])
            nan_passes = ">" in op and pa.types.is_floating(column.type)  # in SQL, NaN is greatest
            return pc.or_(passes, pc.is_nan(column)) if nan_passes else passes
        if pa.types.is_floating(column.type) and 0 in value:
            values = pa.concat_arrays([values, pc.negate(values)])  # a set tells -0.0 from 0.0
        return pc.is_in(column, values)

    return functools.reduce(pc.and_, (test(*x) for x in where))
