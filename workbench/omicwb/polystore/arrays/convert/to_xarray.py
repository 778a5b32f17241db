"""Arrays as xarray Datasets."""

import itertools
import uuid
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from omicwb.errors import InputError
from omicwb.polystore.arrays import blocks, model
from omicwb.polystore.arrays.blocks import Block, Values
from omicwb.polystore.arrays.convert import numpy_columns
from omicwb.polystore.arrays.model import Array, Held
from omicwb.polystore.arrays.plans import GraphPlan, Means

MOST_INDEXED = 4_000_000  # labels; more stay lazy, as an index must be in memory


def _values(block: Block, name: str) -> Values:
    """Arrow's memory is read-only, and users assign to their arrays."""
    values = numpy_columns.to_numpy(block.columns[name], block.present)
    return np.require(values.reshape(block.shape), requirements="W")


def _nulls(block: Block, name: str) -> Values:
    valid = blocks.both(blocks.validity(block.columns[name]), block.present)
    return (np.zeros(block.size, bool) if valid is None else ~valid).reshape(block.shape)


def _floats(block: Block, name: str) -> Values:
    """Whole numbers with NaN. They are Python's own if a double would round any."""
    values = _values(block, name)
    fits = values.size == 0 or max(-int(values.min()), int(values.max())) <= 1 << 53
    values = values.astype(float if fits else object)
    values[_nulls(block, name)] = np.nan
    return values


def _doubles(block: Block, name: str) -> Values:
    """A Dask array has its dtype before its values are seen."""
    if (values := _floats(block, name)).dtype == object:
        raise InputError(
            f"{name} has missing values, and numbers that a double would round; use"
            " arrays.exact(dataset) or arrays.to_pandas(dataset)"
        )
    return values


def _empty(block: Block, name: None) -> Values:
    empty = np.zeros(block.size, bool) if block.present is None else ~block.present
    return empty.reshape(block.shape)


class _Maker:
    """Makes the variables of an array, from its block or as Dask arrays that share tasks."""

    def __init__(self, array: Array, lazy: bool, means: Means) -> None:
        self.array = array if lazy else model.hold(array, means)
        self._lazy = lazy

    def variable(self, part: Any, name: str | None, dtype: Any, notes: Any) -> xr.Variable:
        array = self.array
        if isinstance(array, Held) and not self._lazy:
            return xr.Variable(array.axes, part(array.whole, name), notes, fastpath=True)
        return xr.Variable(array.axes, self._chunked(part, name, dtype), notes)

    def _chunked(self, part: Any, name: str | None, dtype: Any) -> Any:
        import dask.array as da
        from dask.task_spec import Task

        array, plan, key = self.array, GraphPlan(managed=False), f"array-{uuid.uuid4().hex}"
        grid = itertools.product(*(range(len(x) - 1) for x in array.edges))
        tasks = {
            (key, *x): Task((key, *x), part, array.block(plan, y, [name] if name else []), name)
            for x, y in zip(grid, array.regions(), strict=True)
        }
        chunks = tuple(tuple(map(len, model.spans(x))) for x in array.edges)
        meta = np.empty((0,) * len(chunks), dtype)
        return da.Array(plan.graph().nodes | tasks, key, chunks, meta=meta)

    def attribute(
        self, name: str, shown: str, exact: bool
    ) -> tuple[xr.Variable, xr.Variable | None]:
        """The values, and their mask if they need one."""
        found = self.array.attributes[name]
        dtype, notes = numpy_columns.dtype_of(found.type), dict(found.notes)
        if numpy_columns.type_of(dtype) != found.type:
            notes[numpy_columns.TYPE] = str(found.type)
        if dtype.kind not in "biu" or not (found.nullable or self.array.sparse):
            return self.variable(_values, name, dtype, notes), None

        def pair() -> tuple[xr.Variable, xr.Variable]:
            nulls = self.variable(_nulls, name, bool, {numpy_columns.MASK: shown})
            return self.variable(_values, name, dtype, notes), nulls

        if exact:
            return pair()
        floats = self.variable(_doubles if self._lazy else _floats, name, float, notes)
        lazy = (floats.data.name, *pair()) if self._lazy else ()
        floats.encoding[numpy_columns.SOURCE] = str(found.type), *lazy
        return floats, None


def to_xarray(array: Array, lazy: bool | None = None, exact: bool = False) -> xr.Dataset:
    """By default it is lazy, unless it is small or in memory."""
    means = array.means or Means()

    def maker(some: Array, lazy: bool | None) -> _Maker:
        is_ready = isinstance(some, Held) or means.is_local(some.work)
        return _Maker(some, not is_ready if lazy is None else lazy, means)

    own = maker(array, lazy)
    variables: dict[str, xr.Variable] = {}
    coords: dict[Any, Any] = {}
    indexes: dict[Any, Any] = {}
    masks = {}
    for name in array.names:
        if name in array.attributes:
            variables[name], masks[f"{name}_null"] = own.attribute(name, name, exact)
        elif name in array.coords:
            some = array.coords[name]
            is_index = name in array.axes and some.size <= MOST_INDEXED
            found = maker(some, False if is_index else None)
            coords[name], masks[f"{name}_null"] = found.attribute(
                next(iter(some.attributes)), name, exact
            )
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
