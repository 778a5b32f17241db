"""Run the array island as an engine of the polystore. A value is an `Array` or a user's Dataset."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from omicwb.lake.stored import LakeTable
from omicwb.polystore.arrays import sources, syntax
from omicwb.polystore.arrays.convert import from_rows, to_rows
from omicwb.polystore.arrays.model import Array
from omicwb.polystore.arrays.operators import afl, cellwise
from omicwb.polystore.arrays.plans import Execution
from omicwb.polystore.islands import Context, Inputs, Rows
from omicwb.polystore.tree import Condition, Scope, Text

if TYPE_CHECKING:
    import xarray as xr

KINDS = sources.KINDS


def _execution(context: Context, mode: str | None = None) -> Execution:
    return Execution(context.threads, context.memory, context.scratch, mode, stack=context)


def open(stored: LakeTable, context: Context | None = None) -> Array:
    """Open an array or a k-mer matrix of the lake."""
    return sources.open_stored(stored)


def cells_between(stored: LakeTable, ends: Sequence[Any]) -> int:
    """Count the cells that `between` takes of an array, given its lows and then its highs."""
    array = sources.open_stored(stored)
    return cellwise.between(array, afl.bounds_of(array, ends), Execution()).size


def names(text: Text) -> list[str]:
    """List the arrays that a query reads."""
    return list(dict.fromkeys(afl.names(text)))


def run(scope: Scope, inputs: Inputs, context: Context) -> Array:
    """Make the array that a scope's operators describe. Most of it is computed when it is read."""
    execution = _execution(context, scope.options.get("mode"))
    query = afl.Query(scope.text, lambda name, at: sources.as_array(inputs(name, at)), execution)
    return query.run().changed(execution=execution)


def _compares_alike(value: Any, kind: pa.DataType) -> bool:
    """Tell whether every engine compares such a value with such a column in the same way."""
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return type(value) is datetime and bool(value.tzinfo) == bool(kind.tz)
    if kind == pa.int64():
        return type(value) is int and abs(value) <= syntax.INT64_MAX
    if kind == pa.float64():
        return type(value) is float and not math.isnan(value)
    return kind == pa.string() and type(value) is str


def _narrowed(array: Array, where: Sequence[Condition], execution: Execution) -> Array:
    """Skip the chunks that tests of dimensions rule out."""
    for column, op, value in where:
        values = value if op == "in" else (value,)
        if column not in array.axes or op == "!=" or not values:
            continue
        if all(_compares_alike(one, array.attribute(column).type) for one in values):
            low = None if "<" in op else min(values)
            high = None if ">" in op else max(values)
            array = cellwise.between(array, {array.axes.index(column): (low, high)}, execution)
    return array


@contextlib.contextmanager
def read(
    value: Any,
    context: Context,
    columns: Sequence[str] | None = None,
    where: Sequence[Condition] = (),
) -> Iterator[Rows]:
    """Read a row for each cell that is not empty."""
    array = sources.as_array(value)
    execution = array.execution or _execution(context)
    wanted = {name.lower() for name in columns or ()}
    chosen = [name for name in array.names if name.lower() in wanted]
    has_all = chosen and wanted <= {name.lower() for name in chosen}
    yield to_rows.read(_narrowed(array, where, execution), execution, chosen if has_all else None)


def to_dataset(value: Any) -> "xr.Dataset":
    """Compute a value into memory, so that it outlives the scratch files of its query."""
    if isinstance(value, Array):
        value = sources.to_dataset(value, lazy=False if value.execution else None)
    dataset: xr.Dataset = value.compute()
    return dataset


def write(rows: pa.RecordBatchReader, schema: Text | None, context: Context) -> tuple[Array, int]:
    """Make a temporary array of rows, and count the cells that they fill."""
    spec = None if schema is None else syntax.parse_schema(schema)
    return from_rows.build(rows.schema, rows, _execution(context), spec, schema or Text(""))


def keep(value: Any, context: Context, name: str, **options: Any) -> LakeTable:
    """Save a value with its dimensions and empty cells, which its rows do not tell."""
    array = sources.as_array(value)
    execution = array.execution or _execution(context)
    return sources.store(context.lake, lambda: array, name, execution, **options)


def save(
    rows: pa.RecordBatchReader, schema: Text | None, context: Context, name: str, **options: Any
) -> LakeTable:
    """Store rows in the lake as an array."""
    array, _ = write(rows, schema, context)
    return keep(array, context, name, **options)
