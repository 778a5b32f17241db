"""Convert xarray objects to arrays."""

import math
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from omicwb.errors import InputError, UsageError
from omicwb.lake.arrow import frames
from omicwb.polystore.arrays import blocks, chunking
from omicwb.polystore.arrays.blocks import Block, Region, Values
from omicwb.polystore.arrays.convert import numpy_columns
from omicwb.polystore.arrays.model import Array, Attribute, Chunked, Dimension, InMemory
from omicwb.polystore.arrays.plans import Plan

MOST_NAMES_SHOWN = 10


class _Masked(NamedTuple):
    """An attribute's values, and the mask of its nulls if it has one."""

    values: Any
    nulls: Any


def _converted(name: str, values: Values, kind: pa.DataType, nulls: Any) -> pa.Array:
    if pa.types.is_date(kind) and (values > values.astype("M8[D]")).any():
        raise InputError(
            f"{name} is noted as dates, and has times of day; delete its {numpy_columns.TYPE}"
        )
    mask = None if nulls is None else np.ravel(nulls)
    try:
        return numpy_columns.from_numpy(values.ravel(), kind, mask)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"{name} does not hold {kind} throughout: {error}") from None


def _block(types: Mapping[str, pa.DataType], empty: Any, shape: Any, *parts: Any) -> Block:
    """Make a block of `parts`, which are the values and then the nulls of each attribute."""
    columns = {
        name: _converted(name, np.asarray(values), kind, nulls)
        for (name, kind), values, nulls in zip(types.items(), parts[::2], parts[1::2], strict=True)
    }
    return _emptied(shape, columns, empty)


def _emptied(shape: Any, columns: dict[str, pa.Array], empty: Any) -> Block:
    """Mark the empty cells, but not one that has been given a value since, as by `fillna`."""
    if empty is None:
        return Block(shape, columns)
    present = ~np.ravel(empty)
    for column in columns.values():
        valid = blocks.validity(column)
        present |= True if valid is None else valid
    return Block(shape, columns, present)


class _Lazy(Chunked):
    """An array of Dask arrays with equal chunks. `empty` marks the empty cells."""

    def __init__(
        self,
        dims: Sequence[Dimension],
        attributes: Mapping[str, Attribute],
        steps: Sequence[int],
        columns: Mapping[str, _Masked],
        empty: Any,
    ) -> None:
        edges = chunking.edges_of([dim.size for dim in dims], steps)
        super().__init__(dims, attributes, edges=edges, sparse=empty is not None)
        self._columns, self._empty, self.work = columns, empty, math.inf

    def load(self, plan: Plan, chunk: Region, names: Sequence[str]) -> Any:
        def adopt(array: Any) -> Any:
            return None if array is None else plan.adopt(array, self.index(chunk))

        parts = [adopt(part) for name in names for part in self._columns[name]]
        shape = blocks.shape_of(chunk)
        return plan.add(_block, self.types(names), adopt(self._empty), shape, *parts)


def _noted_type(variable: xr.Variable) -> pa.DataType | None:
    return numpy_columns.parse_type(str(variable.attrs.get(numpy_columns.TYPE)))


def _type(name: str, variable: xr.Variable) -> pa.DataType:
    noted = _noted_type(variable)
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
    is_objects = variable.dtype == object and _noted_type(variable) is None
    if isinstance(variable.dtype, np.dtype) and not is_objects:
        return _converted(name, variable.values, _type(name, variable), mask)
    # Python's objects and pandas's own types say what they are.
    values = variable.to_index() if variable.ndim == 1 else variable.values.ravel()
    first = next((value for value in values if value is not None and value == value), None)
    if frames.is_from(first, "cftime"):
        values = [day.isoformat(" ") if frames.is_from(day, "cftime") else None for day in values]
    try:
        column = pa.array(values, mask=mask, from_pandas=True)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"{name} cannot be an attribute: {error}") from None
    return column.cast(frames.stored_schema(pa.schema([("column", column.type)])).types[0])


def _notes(variable: xr.Variable) -> dict[str, Any]:
    return {key: value for key, value in variable.attrs.items() if key != numpy_columns.TYPE}


def _array(
    dims: Sequence[Dimension],
    variables: Mapping[str, xr.Variable],
    masks: Mapping[str, xr.Variable],
) -> Array:
    """Make an array of variables, which is lazy if any of them or of their masks is."""
    sizes = {dim.name: dim.size for dim in dims}

    def aligned(variable: Any) -> Any:
        is_aligned = variable is None or variable.dims == tuple(sizes)
        return variable if is_aligned else variable.set_dims(sizes)

    columns = {
        name: _Masked(aligned(variable), aligned(masks.get(name)))
        for name, variable in variables.items()
    }
    empty = aligned(masks.get(numpy_columns.CELLS))
    notes = {name: _notes(variable) for name, variable in variables.items()}
    parts = [*(column.values for column in columns.values()), empty]
    parts += [column.nulls for column in columns.values()]
    lazy = next((part for part in parts if part is not None and not part._in_memory), None)
    if lazy is None or not all(sizes.values()):
        converted = {name: _column(name, *column) for name, column in columns.items()}
        block = _emptied(tuple(sizes.values()), converted, None if empty is None else empty.values)
        return InMemory(dims, block, notes)
    stored = lazy.encoding.get("preferred_chunks", {})
    units = [max(lazy.chunksizes.get(name, [stored.get(name, 1)])) for name in sizes]
    steps = chunking.chunk_shape(list(sizes.values()), len(variables), units)

    def chunked(variable: Any) -> Any:
        if variable is None:
            return None
        chunks = dict(zip(sizes, steps, strict=True))
        return variable.to_base_variable().chunk(chunks, name=uuid.uuid4().hex).data

    attributes = {}
    for name, variable in variables.items():
        nullable = name in masks or variable.dtype.kind not in "biu"
        attributes[name] = Attribute(_type(name, variable), nullable, notes[name])
    lazy_columns = {name: _Masked(*map(chunked, column)) for name, column in columns.items()}
    return _Lazy(dims, attributes, steps, lazy_columns, chunked(empty))


def _whole_again(variable: xr.Variable) -> tuple[xr.Variable, xr.Variable] | None:
    """Recover the whole numbers and nulls of what was made floats, unless it has changed."""
    kind, *lazy = variable.encoding[numpy_columns.SOURCE]
    if not variable._in_memory:
        if not lazy or lazy[0] != getattr(variable.data, "name", None):
            return None
        values, nulls = (exact.data for exact in lazy[1:])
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
    stacked = [dim for dim in data.dims if isinstance(data.indexes.get(dim), pd.MultiIndex)]
    data = data.reset_index(stacked) if stacked else data
    texts = {name: str(name) for name in (*data.variables, *data.dims) if not isinstance(name, str)}
    return data.rename(texts) if texts else data


def _split_masks(dataset: xr.Dataset) -> tuple[dict[str, xr.Variable], dict[str, xr.Variable]]:
    """Give the variables that hold values, and the masks by the name of what they mark."""
    variables, masks = {}, {}
    for key, variable in dataset.variables.items():
        if numpy_columns.MASK in variable.attrs and variable.dtype == bool:
            masks[variable.attrs[numpy_columns.MASK]] = variable
        else:
            variables[str(key)] = variable
    for name, variable in variables.items():
        if variable.dtype.kind == "f":  # NaN says it better, and may have been filled since
            masks.pop(name, None)
        if numpy_columns.SOURCE in variable.encoding and (pair := _whole_again(variable)):
            variables[name], masks[name] = pair
    return variables, masks


def from_xarray(data: xr.Dataset | xr.DataArray) -> Array:
    """Make attributes of the variables with the most dimensions, and coordinates of the rest."""
    dataset = _as_dataset(data)
    variables, masks = _split_masks(dataset)
    measured = [name for name in variables if name in dataset.data_vars]
    axes = max((variables[name].dims for name in measured), key=len, default=tuple(dataset.dims))

    def fits(variable: xr.Variable) -> bool:
        return set(variable.dims) <= set(axes)

    if stray := [name for name in measured if not fits(variables[name])]:
        fitting = [name for name in measured if name not in stray]
        shown = " and ".join(", ".join(names[:MOST_NAMES_SHOWN]) for names in (stray, fitting))
        raise UsageError(
            f"{shown} do not lie on the same dimensions; choose the variables of one array"
            " (--variable, or dataset[[...]])"
        )
    dims = {}
    for name in map(str, axes):
        index, low = dataset.indexes.get(name), 0
        if isinstance(index, pd.RangeIndex) and index.step == 1:
            low = index.start
            del variables[name]
        dims[name] = Dimension(name, dataset.sizes[name], low)
    attributes = {
        name: variables.pop(name) for name in measured if variables[name].ndim == len(dims)
    }
    if numpy_columns.CELLS in masks and not fits(masks[numpy_columns.CELLS]):
        del masks[numpy_columns.CELLS]
    array = _array(list(dims.values()), attributes, masks)
    masks.pop(numpy_columns.CELLS, None)
    array.notes = dict(dataset.attrs)
    for name, variable in variables.items():
        if fits(variable):
            own_dims = [dims[str(dim)] for dim in variable.dims]
            array.coords[name] = _array(own_dims, {name: variable}, masks)
    return array
