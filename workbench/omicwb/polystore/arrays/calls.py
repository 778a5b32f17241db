"""The array island as Python calls. They take and give xarray objects.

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
from omicwb.lake.facade import Lake, Taxon
from omicwb.lake.fs import files
from omicwb.lake.stored import LakeTable
from omicwb.polystore.arrays import engine, sources
from omicwb.polystore.arrays.convert import to_rows
from omicwb.polystore.arrays.model import Array, match
from omicwb.polystore.arrays.operators import afl, aggregation, cell_sort, cellwise, joins
from omicwb.polystore.arrays.operators.expressions import bind
from omicwb.polystore.arrays.operators.reductions import Aggregate
from omicwb.polystore.arrays.plans import Means
from omicwb.polystore.arrays.syntax import Node, parse
from omicwb.polystore.tree import Text

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

Paths = files.PathLike | Sequence[files.PathLike]
Names = str | Sequence[str]


@contextlib.contextmanager
def _given(data: Any, schema: str | None = None, **options: Any) -> Iterator[tuple[Array, Means]]:
    """After a success, scratch files stay for as long as a lazy result needs them."""
    means = Means(**options)
    try:
        yield sources.array_of(data, means, schema), means
    except BaseException:
        means.stack.close()
        raise


def _parsed(text: str) -> tuple[Node, Text]:
    if not isinstance(text, str):
        raise UsageError(
            f'write an expression as text, such as "depth < 50", not as {type(text).__name__}'
        )
    return parse(Text(text)), Text(text)


def _aggregates(array: Array, texts: Sequence[str]) -> dict[str, Aggregate]:
    wanted: dict[str, Aggregate] = {}
    for text in texts:
        afl.add_aggregate(wanted, array, *_parsed(text))
    if not wanted:
        raise UsageError('give an aggregate, such as "avg(salinity) as mean"')
    return wanted


def open(
    lake: Lake | files.PathLike | None, name: str, version: object = None, taxon: Taxon = None
) -> "xr.Dataset":
    """An array or a k-mer matrix of a lake, backed by Dask."""
    from omicwb.polystore.arrays.convert.to_xarray import to_xarray

    return to_xarray(engine.open(Lake(lake).table(name, version, taxon)), lazy=True)


def read(
    paths: Paths, variables: Names = (), group: str | None = None, encoding: str | None = None
) -> "xr.Dataset":
    """NetCDF files or a Zarr store, where they lie."""
    means = Means()
    found = sources.opened(sources.paths_of(paths), as_list(variables), group, {}, means, encoding)
    return sources.array_of(found, means).to_xarray()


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
    from omicwb.lake.ingest import lineage
    from omicwb.lake.readers.tabular.options import TableOptions

    known = [field.name for field in dataclasses.fields(TableOptions)]
    table_options = {x: options.pop(x) for x in known if x in options}
    if sources.is_array_query(data) and data.lake.url == Lake(lake).url:
        stored: LakeTable = data.save(name, "array", schema, **options)
        return stored
    means = Means(threads, memory, scratch, progress=progress)
    provenance = lineage(data) if hasattr(type(data), "provenance") else {}

    def make() -> Array:
        if not isinstance(data, str | os.PathLike | list | tuple):
            return sources.array_of(data, means, schema)
        paths = sources.paths_of(data)
        found = sources.opened(
            paths, as_list(variables), group, provenance, means, encoding, **table_options
        )
        return sources.array_of(found, means, schema)

    with means.stack:
        return sources.store(Lake(lake), make, name, means, provenance=provenance, **options)


def from_table(data: Any, schema: str | None = None, **options: Any) -> "xr.Dataset":
    """A cell for each row of a DataFrame, an Arrow table or a result."""
    with _given(data, schema, **options) as (array, _):
        return array.to_xarray()


def to_batches(data: Any, columns: Names | None = None, **options: Any) -> pa.RecordBatchReader:
    """Stream a row for each cell that is not empty."""
    with _given(data, **options) as (array, means):
        names = None if columns is None else [array.find(x) for x in as_list(columns)]
        return pa.RecordBatchReader.from_batches(*to_rows.read(array, means, names))


def to_pandas(data: Any, columns: Names | None = None, **options: Any) -> "pd.DataFrame":
    """A row for each cell that is not empty. Whole numbers stay whole beside nulls."""
    return frames.to_pandas(to_batches(data, columns, **options).read_all())


def exact(data: Any) -> "xr.Dataset":
    """Whole numbers and booleans in their own types, with 0 where `NAME_null` is true."""
    from omicwb.polystore.arrays.convert.to_xarray import to_xarray

    return to_xarray(sources.array_of(data, Means()), exact=True)


def scan(data: Any) -> "xr.Dataset":
    """Every cell."""
    return sources.array_of(data, Means()).to_xarray()


def project(data: Any, *attributes: str) -> "xr.Dataset":
    """These attributes, with all dimensions and coordinates."""
    array = sources.array_of(data, Means())
    return cellwise.project(array, [array.find(x) for x in attributes]).to_xarray()


def filter(data: Any, condition: str) -> "xr.Dataset":
    """Cells that fail the condition become empty, and the shape stays."""
    array, (node, text) = sources.array_of(data, Means()), _parsed(condition)
    return cellwise.Filtered(array, bind(node, array, text)).to_xarray()


def apply(data: Any, /, **formulas: str) -> "xr.Dataset":
    """Add attributes. Each formula may use those before it."""
    array = sources.array_of(data, Means())
    for name, (node, text) in zip(formulas, map(_parsed, formulas.values()), strict=True):
        array = cellwise.Applied(array, name, bind(node, array, text))
    return array.to_xarray()


def aggregate(data: Any, *aggregates: str, by: Names = (), **options: Any) -> "xr.Dataset":
    """Reduce all dimensions but those in `by`, with texts such as `avg(salinity) as mean`."""
    with _given(data, **options) as (array, means):
        axes = [array.axis(x) for x in as_list(by)]
        return aggregation.aggregate(array, _aggregates(array, aggregates), axes, means).to_xarray()


def window(data: Any, /, *aggregates: str, **reach: int | tuple[int, int]) -> "xr.Dataset":
    """Moving aggregates. For a dimension give `(before, after)`, or one number for both."""
    array = sources.array_of(data, Means())
    pairs = [(0, 0)] * len(array.dims)
    for name, sides in reach.items():
        before, after = _pair(name, sides)
        pairs[array.axis(name)] = afl.reach(before), afl.reach(after)
    return aggregation.Windowed(array, pairs, _aggregates(array, aggregates)).to_xarray()


def _pair(name: str, given: Any) -> tuple[Any, Any]:
    pair = (given.start, given.stop) if isinstance(given, slice) else given
    pair = pair if isinstance(pair, tuple | list) else (pair, pair)
    if len(pair) != 2:
        raise UsageError(f"give {name} one value or two, not {len(pair)}")
    return _simple(pair[0]), _simple(pair[1])


def _simple(value: Any) -> Any:
    value = value.values[()] if frames.is_from(value, "xarray") else value
    if isinstance(value, np.datetime64):
        return pa.scalar(value.astype("M8[s]") if value == value.astype("M8[s]") else value)
    if isinstance(value, date | time):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value


def between(data: Any, /, **bounds: Any) -> "xr.Dataset":
    """For a dimension give `(low, high)`, which are both included. None is no bound."""
    array, means = sources.array_of(data, Means()), Means()
    pairs = {array.axis(x): _pair(x, y) for x, y in bounds.items()}
    return cellwise.between(array, pairs, means).to_xarray()


def cross_join(left: Any, right: Any, on: Names | Mapping[str, str] = ()) -> "xr.Dataset":
    """The product, matched on dimensions that share a name or that `on` maps, left to right."""
    a, b = (sources.array_of(x, Means()) for x in (left, right))
    names = on if isinstance(on, Mapping) else {x: x for x in as_list(on)}
    pairs = [(a.axis(x), b.axis(y)) for x, y in names.items()]
    return joins.Joined(a, b, pairs, (None, None), Means()).to_xarray()


def redimension(data: Any, schema: str, **options: Any) -> "xr.Dataset":
    """Turn attributes into dimensions, or back. What the schema leaves out is dropped."""
    with _given(data, **options) as (array, means):
        return sources.reshaped(array, schema, means).to_xarray()


def sort(data: Any, *keys: str, **options: Any) -> "xr.Dataset":
    """The cells in order, along `n`. A key is a name, with `desc` after it to go downwards."""
    with _given(data, **options) as (array, means):
        found = [
            (x, False) if match(x, array.names) == x else afl.sort_key(array, *_parsed(x))
            for x in keys
        ]
        return cell_sort.sort(array, found, means).to_xarray()
