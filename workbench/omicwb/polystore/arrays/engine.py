"""The array island, as `islands.Engine` asks. A value is an `Array`, or a user's Dataset."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.polystore.arrays.convert import from_rows
from omicwb.polystore.arrays.convert import to_rows as reader
from omicwb.polystore.arrays.model import Array
from omicwb.polystore.arrays.plans import Means
from omicwb.polystore.islands import Context, Inputs, Rows
from omicwb.polystore.tree import Condition, Scope, Text

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

KINDS = "array", "kmer-matrix"


def _means(context: Context, mode: str | None = None) -> Means:
    return Means(context.threads, context.memory, context.scratch, mode, stack=context)


def as_array(value: Any) -> Array:
    if isinstance(value, Array):
        return value
    from omicwb.polystore.arrays.convert.from_xarray import from_xarray

    return from_xarray(value)


def open(stored: "LakeTable", context: Context | None = None) -> Array:
    from omicwb.polystore.arrays.storage.zarr_reader import open_stored

    if stored.kind == "array":
        return open_stored(stored)
    if stored.kind not in KINDS:
        raise UsageError(f"{stored.id} is a {stored.kind}, not an array; see arrays.from_table")
    from omicwb.kmers.samples.matrices import KmerMatrix
    from omicwb.lake.store.table import Table

    array = as_array(KmerMatrix(Table(stored.url, stored.manifest)).to_xarray())
    return array.changed(needs=tuple(stored.files[:1]))


def names(text: Text) -> list[str]:
    from omicwb.polystore.arrays.operators import afl

    return list(dict.fromkeys(afl.names(text)))


def run(scope: Scope, inputs: Inputs, context: Context) -> Array:
    from omicwb.polystore.arrays.operators.afl import Query

    means = _means(context, scope.options.get("mode"))
    return (
        Query(scope.text, lambda x, at: as_array(inputs(x, at)), means).run().changed(means=means)
    )


def _is_plain(value: Any, kind: pa.DataType) -> bool:
    """Whether every engine compares such a value with such a column in the same way."""
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return type(value) is datetime and bool(value.tzinfo) == bool(kind.tz)
    if type(value) is int:
        return bool(kind == pa.int64() and abs(value) < 1 << 63)
    return type(value) is {pa.float64(): float, pa.string(): str}.get(kind) and value == value


def _narrowed(array: Array, where: Sequence[Condition], means: Means) -> Array:
    """Skip the chunks that tests of dimensions rule out."""
    for column, op, value in where:
        values = value if op == "in" else (value,)
        if column not in array.axes or op == "!=" or not values:
            continue
        if all(_is_plain(x, array.attribute(column).type) for x in values):
            from omicwb.polystore.arrays.operators.cellwise import between

            bounds = None if "<" in op else min(values), None if ">" in op else max(values)
            array = between(array, {array.axes.index(column): bounds}, means)
    return array


@contextlib.contextmanager
def read(
    value: Any,
    context: Context,
    columns: Sequence[str] | None = None,
    where: Sequence[Condition] = (),
) -> Iterator[Rows]:
    array = as_array(value)
    means, wanted = array.means or _means(context), {x.lower() for x in columns or ()}
    chosen = [x for x in array.names if x.lower() in wanted]
    is_known = chosen and wanted <= {x.lower() for x in chosen}
    yield reader.read(_narrowed(array, where, means), means, chosen if is_known else None)


def write(rows: pa.RecordBatchReader, schema: Text | None, context: Context) -> tuple[Array, int]:
    if schema is None:
        return from_rows.build(rows.schema, rows, _means(context))
    from omicwb.polystore.arrays.syntax import parse_schema

    return from_rows.build(rows.schema, rows, _means(context), parse_schema(schema), schema)


def keep(value: Any, context: Context, name: str, **options: Any) -> "LakeTable":
    """Save a value with its dimensions and empty cells, which its rows do not tell."""
    from omicwb.polystore.arrays.sources import store

    array = as_array(value)
    return store(context.lake, lambda: array, name, array.means or _means(context), **options)


def save(
    rows: pa.RecordBatchReader, schema: Text | None, context: Context, name: str, **options: Any
) -> "LakeTable":
    return keep(write(rows, schema, context)[0], context, name, **options)
