"""xarray objects as arrays."""

import itertools
import math
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from omicwb.errors import InputError, UsageError
from omicwb.lake.arrow import frames
from omicwb.polystore.arrays import blocks, model
from omicwb.polystore.arrays.blocks import Block, Region, Values
from omicwb.polystore.arrays.convert import numpy_columns
from omicwb.polystore.arrays.model import Array, Attribute, Chunked, Dimension, Held
from omicwb.polystore.arrays.plans import Plan


def _converted(name: str, values: Values, kind: pa.DataType, nulls: Any) -> pa.Array:
    if pa.types.is_date(kind) and (values > values.astype("M8[D]")).any():
        raise InputError(
            f"{name} is noted as dates, and has times of day; delete its {numpy_columns.TYPE}"
        )
    try:
        return numpy_columns.from_numpy(
            values.ravel(), kind, None if nulls is None else np.ravel(nulls)
        )
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"{name} does not hold {kind} throughout: {error}") from None


def _block(types: Mapping[str, pa.DataType], empty: Any, shape: Any, *parts: Any) -> Block:
    """`parts` has the values and the nulls of each attribute."""
    columns = {
        name: _converted(name, np.asarray(values), kind, nulls)
        for (name, kind), values, nulls in zip(types.items(), parts[::2], parts[1::2], strict=True)
    }
    return _emptied(shape, columns, empty)


def _emptied(shape: Any, columns: dict[str, pa.Array], empty: Any) -> Block:
    """A cell that has been given a value since, as by `fillna`, is no longer empty."""
    if empty is None:
        return Block(shape, columns)
    present = ~np.ravel(empty)
    for column in columns.values():
        present |= True if (valid := blocks.validity(column)) is None else valid
    return Block(shape, columns, present)


class _Lazy(Chunked):
    """`parts` has Dask arrays: values by name, and masks by the name and None."""

    def __init__(
        self, dims: Sequence[Dimension], types: Mapping[str, Attribute], parts: Mapping[Any, Any]
    ) -> None:
        first = next(iter(parts.values()))
        edges = tuple([0, *itertools.accumulate(x)] for x in first.chunks)
        super().__init__(dims, types, edges=edges, sparse=(numpy_columns.CELLS, None) in parts)
        self._parts, self.work = parts, math.inf

    def load(self, plan: Plan, chunk: Region, names: Sequence[str]) -> Any:
        keys = [(numpy_columns.CELLS, None), *(y for x in names for y in (x, (x, None)))]
        index = self.index(chunk)
        empty, *parts = (
            plan.adopt(self._parts[x], index) if x in self._parts else None for x in keys
        )
        return plan.add(_block, self.types(names), empty, tuple(map(len, chunk)), *parts)


def _type(name: str, variable: xr.Variable) -> pa.DataType:
    noted = numpy_columns.parse_type(str(variable.attrs.get(numpy_columns.TYPE)))
    if noted is not None and numpy_columns.dtype_of(noted).kind == variable.dtype.kind:
        if variable.dtype.kind != "M" or numpy_columns.dtype_of(noted) == variable.dtype:
            return noted
        if pa.types.is_timestamp(noted):
            return pa.timestamp(np.datetime_data(variable.dtype)[0], noted.tz)
    try:
        return numpy_columns.type_of(variable.dtype)
    except pa.ArrowException:
        raise InputError(
            f"{name} holds {variable.dtype}, which an array cannot; convert it"
        ) from None


def _column(name: str, variable: xr.Variable, nulls: xr.Variable | None) -> pa.Array:
    mask = None if nulls is None else nulls.values.ravel()
    is_objects = (
        variable.dtype == object
        and numpy_columns.parse_type(str(variable.attrs.get(numpy_columns.TYPE))) is None
    )
    if isinstance(variable.dtype, np.dtype) and not is_objects:
        return _converted(name, variable.values, _type(name, variable), mask)
    # Python's objects and pandas's own types say what they are.
    values = variable.to_index() if variable.ndim == 1 else variable.values.ravel()
    first = next((x for x in values if x is not None and x == x), None)
    if frames.is_from(first, "cftime"):
        values = [x.isoformat(" ") if frames.is_from(x, "cftime") else None for x in values]
    try:
        found = pa.array(values, mask=mask, from_pandas=True)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"{name} cannot be an attribute: {error}") from None
    return found.cast(frames.stored_schema(pa.schema([("x", found.type)])).types[0])


def _array(dims: Sequence[Dimension], variables: Mapping[str, xr.Variable], masks: Any) -> Array:
    sizes = {x.name: x.size for x in dims}
    parts: dict[Any, xr.Variable] = dict(variables)
    parts |= {(x, None): y for x, y in masks.items() if x in variables or x == numpy_columns.CELLS}
    parts = {x: y if y.dims == tuple(sizes) else y.set_dims(sizes) for x, y in parts.items()}  # type: ignore[no-untyped-call]
    notes = {
        x: {z: w for z, w in y.attrs.items() if z != numpy_columns.TYPE}
        for x, y in variables.items()
    }
    lazy = [x for x in parts.values() if not x._in_memory]
    if not lazy or not all(sizes.values()):
        columns = {x: _column(x, parts[x], parts.get((x, None))) for x in variables}
        empty = parts.get((numpy_columns.CELLS, None))
        block = _emptied(tuple(sizes.values()), columns, None if empty is None else empty.values)
        return Held(dims, block, {x: Attribute(pa.null(), notes=y) for x, y in notes.items()})
    stored = lazy[0].encoding.get("preferred_chunks", {})
    units = [max(lazy[0].chunksizes.get(x, [stored.get(x, 1)])) for x in sizes]
    steps = model.chunk_shape(list(sizes.values()), len(variables), units)
    chunks = dict(zip(sizes, steps, strict=True))
    attributes = {
        x: Attribute(_type(x, y), (x, None) in parts or y.dtype.kind not in "biu", notes[x])
        for x, y in variables.items()
    }
    chunked = {
        x: y.to_base_variable().chunk(chunks, name=uuid.uuid4().hex).data for x, y in parts.items()
    }
    return _Lazy(dims, attributes, chunked)


def _masks(dataset: xr.Dataset) -> Iterator[tuple[Any, str, xr.Variable]]:
    for name, variable in dataset.variables.items():
        if numpy_columns.MASK in variable.attrs and variable.dtype == bool:
            yield name, variable.attrs[numpy_columns.MASK], variable


def _whole_again(variable: xr.Variable) -> tuple[xr.Variable, xr.Variable] | None:
    """The values and nulls of what was made floats for NaN's sake, unless it has changed."""
    kind, *lazy = variable.encoding[numpy_columns.SOURCE]
    if not variable._in_memory:
        if not lazy or lazy[0] != getattr(variable.data, "name", None):
            return None
        values, nulls = (x.data for x in lazy[1:])
    else:
        nulls = np.asarray(pd.isna(variable.values))
        given = np.where(nulls, 0, variable.values)
        try:
            with np.errstate(invalid="ignore"):
                values = given.astype(numpy_columns.dtype_of(numpy_columns.parse_type(kind)))
        except (OverflowError, TypeError, ValueError):
            return None
        if not np.array_equal(values, given):
            return None
    return xr.Variable(variable.dims, values, variable.attrs), xr.Variable(variable.dims, nulls)


def _as_dataset(data: xr.Dataset | xr.DataArray) -> xr.Dataset:
    if isinstance(data, xr.DataArray):
        name = "value" if data.name is None or data.name in data.coords else data.name
        data = data.to_dataset(name=name)
    stacked = [x for x in data.dims if isinstance(data.indexes.get(x), pd.MultiIndex)]
    data = data.reset_index(stacked) if stacked else data
    odd = {x: str(x) for x in (*data.variables, *data.dims) if not isinstance(x, str)}
    return data.rename(odd) if odd else data


def from_xarray(data: xr.Dataset | xr.DataArray) -> Array:
    """The variables with the most dimensions are attributes, and the rest are coordinates."""
    dataset = _as_dataset(data)
    found = list(_masks(dataset))
    masks = {of: mask for _, of, mask in found}
    variables = {str(x): y for x, y in dataset.variables.items() if x not in [z[0] for z in found]}
    for name, variable in variables.items():
        if variable.dtype.kind == "f":  # NaN says it better, and may have been filled since
            masks.pop(name, None)
        if numpy_columns.SOURCE in variable.encoding and (pair := _whole_again(variable)):
            variables[name], masks[name] = pair
    own = [x for x in variables if x in dataset.data_vars]
    widest = max((variables[x].dims for x in own), key=len, default=tuple(dataset.dims))
    if stray := [x for x in own if not {*variables[x].dims} <= {*widest}]:
        fitting = ", ".join([x for x in own if x not in stray][:10])
        raise UsageError(
            f"{', '.join(stray[:10])} and {fitting} do not lie on the same dimensions; choose"
            " the variables of one array (--variable, or dataset[[...]])"
        )
    dims = {}
    for name in map(str, widest):
        index = dataset.indexes.get(name)
        is_numbered = isinstance(index, pd.RangeIndex) and index.step == 1
        dims[name] = Dimension(name, dataset.sizes[name], index.start if is_numbered else 0)  # type: ignore[union-attr]
        if is_numbered:
            del variables[name]
    attributes = {x: variables.pop(x) for x in own if variables[x].ndim == len(dims)}
    if numpy_columns.CELLS in masks and not {*masks[numpy_columns.CELLS].dims} <= {*dims}:
        del masks[numpy_columns.CELLS]
    array = _array(list(dims.values()), attributes, masks)
    masks.pop(numpy_columns.CELLS, None)
    array.notes = dict(dataset.attrs)
    array.coords = {
        x: _array([dims[str(z)] for z in y.dims], {x: y}, masks)
        for x, y in variables.items()
        if {*y.dims} <= {*dims}
    }
    return array
