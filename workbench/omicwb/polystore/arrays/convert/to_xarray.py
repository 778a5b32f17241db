"""Convert arrays to xarray Datasets."""

import itertools
import uuid
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.task_spec import Task

from omicwb.errors import InputError
from omicwb.polystore.arrays import blocks, chunking, model
from omicwb.polystore.arrays.blocks import Block, Values
from omicwb.polystore.arrays.convert import numpy_columns
from omicwb.polystore.arrays.model import Array, InMemory
from omicwb.polystore.arrays.plans import Execution, GraphPlan

MOST_INDEXED = 4_000_000  # labels; more stay lazy, as an index must be in memory
LARGEST_EXACT_DOUBLE = 1 << 53


def _values(block: Block, name: str) -> Values:
    """Give the values, copied if need be: Arrow's memory is read-only, and users assign."""
    values = numpy_columns.to_numpy(block.columns[name], block.present)
    return np.require(values.reshape(block.shape), requirements="W")


def _nulls(block: Block, name: str) -> Values:
    valid = blocks.both(blocks.validity(block.columns[name]), block.present)
    return (np.zeros(block.size, bool) if valid is None else ~valid).reshape(block.shape)


def _floats(block: Block, name: str) -> Values:
    """Give whole numbers with NaN. They are Python's own if a double would round any."""
    values = _values(block, name)
    fits = values.size == 0 or max(-int(values.min()), int(values.max())) <= LARGEST_EXACT_DOUBLE
    values = values.astype(float if fits else object)
    values[_nulls(block, name)] = np.nan
    return values


def _doubles(block: Block, name: str) -> Values:
    """Give whole numbers as doubles, since a Dask array has its dtype before its values."""
    if (values := _floats(block, name)).dtype == object:
        raise InputError(
            f"{name} has missing values, and numbers that a double would round; use"
            " arrays.exact(dataset) or arrays.to_pandas(dataset)"
        )
    return values


def _empty(block: Block, name: None) -> Values:
    return (~blocks.presence(block)).reshape(block.shape)


class _Maker:
    """Makes the variables of an array, from its block or as Dask arrays that share tasks."""

    def __init__(self, array: Array, lazy: bool, execution: Execution) -> None:
        self.array = array if lazy else model.compute(array, execution)
        self._lazy = lazy

    def variable(self, part: Any, name: str | None, dtype: Any, notes: Any) -> xr.Variable:
        array = self.array
        if isinstance(array, InMemory) and not self._lazy:
            return xr.Variable(array.axes, part(array.whole, name), notes, fastpath=True)
        return xr.Variable(array.axes, self._chunked(part, name, dtype), notes)

    def _chunked(self, part: Any, name: str | None, dtype: Any) -> Any:
        array, plan, key = self.array, GraphPlan(managed=False), f"array-{uuid.uuid4().hex}"
        grid = itertools.product(*(range(len(edges) - 1) for edges in array.edges))
        tasks = {}
        for index, region in zip(grid, array.regions(), strict=True):
            block = array.block(plan, region, [name] if name else [])
            tasks[key, *index] = Task((key, *index), part, block, name)
        chunks = tuple(tuple(map(len, chunking.spans(edges))) for edges in array.edges)
        meta = np.empty((0,) * len(chunks), dtype)
        return da.Array(plan.graph().nodes | tasks, key, chunks, meta=meta)

    def attribute(
        self, name: str, shown: str, exact: bool
    ) -> tuple[xr.Variable, xr.Variable | None]:
        """Make the variable of an attribute, and its mask if it needs one."""
        attribute = self.array.attributes[name]
        dtype = numpy_columns.dtype_of(attribute.type)
        notes = {**attribute.notes, **numpy_columns.type_note(attribute.type)}
        if dtype.kind not in "biu" or not (attribute.nullable or self.array.sparse):
            return self.variable(_values, name, dtype, notes), None

        def pair() -> tuple[xr.Variable, xr.Variable]:
            nulls = self.variable(_nulls, name, bool, {numpy_columns.MASK: shown})
            return self.variable(_values, name, dtype, notes), nulls

        if exact:
            return pair()
        floats = self.variable(_doubles if self._lazy else _floats, name, float, notes)
        lazy = (floats.data.name, *pair()) if self._lazy else ()
        floats.encoding[numpy_columns.SOURCE] = str(attribute.type), *lazy
        return floats, None


def to_xarray(array: Array, lazy: bool | None = None, exact: bool = False) -> xr.Dataset:
    """Convert an array. By default the Dataset is lazy, unless it is small or in memory."""
    execution = array.execution or Execution()

    def maker(source: Array, lazy: bool | None) -> _Maker:
        is_ready = isinstance(source, InMemory) or execution.is_local(source.work)
        return _Maker(source, not is_ready if lazy is None else lazy, execution)

    own = maker(array, lazy)
    variables: dict[str, xr.Variable] = {}
    coords: dict[Any, Any] = {}
    indexes: dict[Any, Any] = {}
    masks = {}
    for name in array.names:
        if name in array.attributes:
            variables[name], masks[f"{name}_null"] = own.attribute(name, name, exact)
        elif name in array.coords:
            coordinate = array.coords[name]
            [own_name] = coordinate.attributes
            is_index = name in array.axes and coordinate.size <= MOST_INDEXED
            labels = maker(coordinate, False if is_index else None)
            coords[name], masks[f"{name}_null"] = labels.attribute(own_name, name, exact)
            if is_index:
                indexes[name] = xr.indexes.PandasIndex(coords[name].values, name)
        else:
            _, size, low = array.dims[array.axes.index(name)]
            indexes[name] = xr.indexes.PandasIndex(pd.RangeIndex(low, low + size), name)
    for name, index in indexes.items():
        coords |= index.create_variables({name: coords[name]} if name in coords else None)
    if array.sparse:
        masks["empty"] = own.variable(_empty, None, bool, {numpy_columns.MASK: numpy_columns.CELLS})
    for name, mask in masks.items():
        if mask is not None:
            coords[model.unused(name, [*array.names, *coords])] = mask
    return xr.Dataset(variables, xr.Coordinates(coords, indexes), dict(array.notes))
