"""Offer the array island as Python calls, which take and give xarray objects.

A result is lazy if it is large or comes from a lazy array. `options` are `threads`, `memory`
and `scratch`.
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from omicwb.errors import UsageError, as_list
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Taxon
from omicwb.lake.catalog.lineage import lineage
from omicwb.lake.facade import Lake
from omicwb.lake.fs import files
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.stored import LakeTable
from omicwb.polystore.arrays import sources
from omicwb.polystore.arrays.convert import to_rows
from omicwb.polystore.arrays.model import Array
from omicwb.polystore.arrays.operators import afl, aggregation, cell_sort, cellwise, joins
from omicwb.polystore.arrays.operators.expressions import bind
from omicwb.polystore.arrays.operators.reductions import Aggregate
from omicwb.polystore.arrays.plans import Execution
from omicwb.polystore.arrays.sources import to_dataset
from omicwb.polystore.arrays.syntax import Node, parse
from omicwb.polystore.tree import Text

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

Paths = files.PathLike | Sequence[files.PathLike]
Names = str | Sequence[str]


def _array(data: Any) -> Array:
    return sources.array_of(data, Execution())


@contextlib.contextmanager
def _working_on(
    data: Any, schema: str | None = None, **options: Any
) -> Iterator[tuple[Array, Execution]]:
    """Open an array for work that may spill. Its scratch files stay while a result needs them."""
    execution = Execution(**options)
    try:
        yield sources.array_of(data, execution, schema), execution
    except BaseException:
        execution.stack.close()
        raise


def _parse(expression: str) -> tuple[Node, Text]:
    if not isinstance(expression, str):
        given = type(expression).__name__
        raise UsageError(f'write an expression as text, such as "depth < 50", not as {given}')
    text = Text(expression)
    return parse(text), text


def _aggregates(array: Array, texts: Sequence[str]) -> dict[str, Aggregate]:
    if not texts:
        raise UsageError('give an aggregate, such as "avg(salinity) as mean"')
    return afl.aggregates(array, map(_parse, texts))


def open(
    lake: Lake | files.PathLike | None, name: str, version: object = None, taxon: Taxon = None
) -> "xr.Dataset":
    """Open an array or a k-mer matrix of a lake, as a Dataset backed by Dask."""
    return to_dataset(sources.open_stored(Lake(lake).table(name, version, taxon)), lazy=True)


def read(
    paths: Paths, variables: Names = (), group: str | None = None, encoding: str | None = None
) -> "xr.Dataset":
    """Read NetCDF files or a Zarr store where they lie."""
    execution = Execution()
    opened = sources.open_paths(paths, as_list(variables), group, encoding, {}, execution)
    return to_dataset(sources.array_of(opened, execution))


def save(
    lake: Lake | files.PathLike | None,
    data: Any,
    name: str,
    schema: str | None = None,
    *,
    variables: Names = (),
    group: str | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> LakeTable:
    """Store an xarray object, a k-mer matrix, a table, or files, as an array.

    `encoding` is that of NetCDF's text. `options` are `force`, `version`, `taxon` and `owner`,
    and those that `Lake.save` takes for a table's file, such as `header` and `text`.
    """
    for_tables = [field.name for field in dataclasses.fields(TableOptions)]
    table_options = {key: options.pop(key) for key in for_tables if key in options}
    if sources.is_array_query(data) and data.lake.url == Lake(lake).url:
        stored: LakeTable = data.save(name, "array", schema, **options)
        return stored
    execution = Execution(threads, memory, scratch, progress=progress)
    provenance = lineage(data) if hasattr(type(data), "provenance") else {}

    def make() -> Array:
        source = data
        if isinstance(data, str | os.PathLike | list | tuple):
            source = sources.open_paths(
                data, as_list(variables), group, encoding, provenance, execution, **table_options
            )
        return sources.array_of(source, execution, schema)

    with execution.stack:
        return sources.store(Lake(lake), make, name, execution, provenance=provenance, **options)


def from_table(data: Any, schema: str | None = None, **options: Any) -> "xr.Dataset":
    """Make a cell of each row of a DataFrame, an Arrow table or a result."""
    with _working_on(data, schema, **options) as (array, _):
        return to_dataset(array)


def to_batches(data: Any, columns: Names | None = None, **options: Any) -> pa.RecordBatchReader:
    """Stream a row for each cell that is not empty."""
    with _working_on(data, **options) as (array, execution):
        names = None if columns is None else [array.find(name) for name in as_list(columns)]
        return pa.RecordBatchReader.from_batches(*to_rows.read(array, execution, names))


def to_pandas(data: Any, columns: Names | None = None, **options: Any) -> "pd.DataFrame":
    """Make a row of each cell that is not empty. Whole numbers stay whole beside nulls."""
    return frames.to_pandas(to_batches(data, columns, **options).read_all())


def exact(data: Any) -> "xr.Dataset":
    """Give whole numbers and booleans in their own types, with 0 where `NAME_null` is true."""
    return to_dataset(_array(data), exact=True)


def scan(data: Any) -> "xr.Dataset":
    """Give every cell."""
    return to_dataset(_array(data))


def project(data: Any, *attributes: str) -> "xr.Dataset":
    """Keep these attributes, with all dimensions and coordinates."""
    array = _array(data)
    return to_dataset(cellwise.project(array, [array.find(name) for name in attributes]))


def filter(data: Any, condition: str) -> "xr.Dataset":
    """Empty the cells that fail the condition. The shape stays."""
    array = _array(data)
    return to_dataset(cellwise.Filtered(array, bind(array, *_parse(condition))))


def apply(data: Any, /, **formulas: str) -> "xr.Dataset":
    """Add attributes. Each formula may use those before it."""
    array = _array(data)
    for name, formula in formulas.items():
        array = cellwise.Applied(array, name, bind(array, *_parse(formula)))
    return to_dataset(array)


def aggregate(data: Any, *aggregates: str, by: Names = (), **options: Any) -> "xr.Dataset":
    """Reduce all dimensions but those in `by`, with texts such as `avg(salinity) as mean`."""
    with _working_on(data, **options) as (array, execution):
        axes = [array.axis(name) for name in as_list(by)]
        wanted = _aggregates(array, aggregates)
        return to_dataset(aggregation.aggregate(array, wanted, axes, execution))


def window(data: Any, /, *aggregates: str, **reach: int | tuple[int, int]) -> "xr.Dataset":
    """Compute moving aggregates. For a dimension give `(before, after)`, or one number for both."""
    array = _array(data)
    reaches = [aggregation.Reach(0, 0)] * len(array.dims)
    for name, sides in reach.items():
        reaches[array.axis(name)] = aggregation.Reach.checked(*_pair(name, sides))
    return to_dataset(aggregation.Windowed(array, reaches, _aggregates(array, aggregates)))


def _pair(name: str, given: Any) -> tuple[Any, Any]:
    """Read two values, a slice, or one value that stands for both."""
    if isinstance(given, slice):
        given = given.start, given.stop
    elif not isinstance(given, tuple | list):
        given = given, given
    if len(given) != 2:
        raise UsageError(f"give {name} one value or two, not {len(given)}")
    return _as_literal(given[0]), _as_literal(given[1])


def _as_literal(value: Any) -> Any:
    """Convert a value of xarray, NumPy or `datetime` to one that a query could hold."""
    if frames.is_from(value, "xarray"):
        value = value.values[()]
    if isinstance(value, np.datetime64):
        seconds = value.astype("M8[s]")
        return pa.scalar(seconds if seconds == value else value)
    if isinstance(value, date | time):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value


def between(data: Any, /, **bounds: Any) -> "xr.Dataset":
    """Cut out a box. For a dimension give `(low, high)`, both included; None is no bound."""
    array = _array(data)
    pairs = {array.axis(name): _pair(name, given) for name, given in bounds.items()}
    return to_dataset(cellwise.between(array, pairs, Execution()))


def cross_join(left: Any, right: Any, on: Names | Mapping[str, str] = ()) -> "xr.Dataset":
    """Join two arrays on dimensions that share a name or that `on` maps, left to right."""
    first, second = _array(left), _array(right)
    names = on if isinstance(on, Mapping) else {name: name for name in as_list(on)}
    pairs = [(first.axis(ours), second.axis(theirs)) for ours, theirs in names.items()]
    return to_dataset(joins.Joined(first, second, pairs, (None, None), Execution()))


def redimension(data: Any, schema: str, **options: Any) -> "xr.Dataset":
    """Turn attributes into dimensions, or back. What the schema leaves out is dropped."""
    with _working_on(data, **options) as (array, execution):
        return to_dataset(sources.redimension(array, schema, execution))


def sort(data: Any, *keys: str, **options: Any) -> "xr.Dataset":
    """Put the cells in order along `n`. A key is a name, with `desc` after it to go downwards."""
    with _working_on(data, **options) as (array, execution):
        order = [
            cell_sort.Key(key) if key in array.names else afl.sort_key(array, *_parse(key))
            for key in keys
        ]
        return to_dataset(cell_sort.sort(array, order, execution))
