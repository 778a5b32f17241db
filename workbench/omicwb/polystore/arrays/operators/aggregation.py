"""Compute `aggregate`, which reduces whole dimensions, and `window`, which slides along them."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from typing_extensions import override

from omicwb.errors import UsageError
from omicwb.polystore.arrays import blocks, chunking, plans
from omicwb.polystore.arrays.blocks import Block, Region
from omicwb.polystore.arrays.model import Array, Attribute, Chunked, compute
from omicwb.polystore.arrays.operators.reductions import Aggregate, State, slide
from omicwb.polystore.arrays.plans import Execution, Plan

MOST_REACHED = 1 << 26  # cells that one task of a window may need

Aggregates = Mapping[str, Aggregate]
Types = Mapping[str, pa.DataType]
_CELL_COUNT = Aggregate("count", None)


def _attributes(source: Array, wanted: Aggregates, kept: Sequence[str]) -> dict[str, Attribute]:
    """Describe the results, which stand beside the `kept` dimensions and coordinates."""
    attributes = {}
    for name, aggregate in wanted.items():
        if name in kept:
            raise UsageError(f"the array has {name} already; give the aggregate another name")
        given = source.attribute(aggregate.column) if aggregate.column else Attribute(pa.int64())
        kind = aggregate.type(given.type)
        may_lack_values = aggregate.function != "count" and (given.nullable or not kept)
        attributes[name] = Attribute(kind, may_lack_values or pa.types.is_floating(kind))
    return attributes


def _columns_read(wanted: Aggregates) -> list[str]:
    return [aggregate.column for aggregate in wanted.values() if aggregate.column is not None]


@np.errstate(all="ignore")
def _partial(block: Block, wanted: Sequence[Aggregate], axes: tuple[int, ...]) -> list[State]:
    return [aggregate.reduction.reduce(aggregate.cell_states(block), axes) for aggregate in wanted]


@np.errstate(all="ignore")
def _merge(wanted: Sequence[Aggregate], *partials: list[State]) -> list[State]:
    return [
        functools.reduce(aggregate.reduction.merge, states)
        for aggregate, *states in zip(wanted, *partials, strict=True)
    ]


@np.errstate(all="ignore")
def _finish(states: list[State], wanted: Aggregates, types: Types, kept: list[int]) -> Block:
    """Make a block along the `kept` axes. The last state is the count of cells."""
    reduced = [axis for axis in range(states[0][0].ndim) if axis not in kept]
    *states, (counts,) = [
        tuple(np.transpose(values, kept + reduced) for values in state) for state in states
    ]
    columns = {
        name: aggregate.reduction.finish(state, types[name])
        for (name, aggregate), state in zip(wanted.items(), states, strict=True)
    }
    present = counts.ravel() > 0
    is_dense = not kept or present.all()
    return Block(counts.shape[: len(kept)], columns, None if is_dense else present)


def _empty_cells(shape: tuple[int, ...], types: Types) -> Block:
    return blocks.assemble(shape, types, [])


class _Aggregated(Chunked):
    def __init__(self, source: Array, wanted: Aggregates, axes: Sequence[int]) -> None:
        dims = [source.dims[axis] for axis in axes]
        kept = {dim.name for dim in dims}
        coords = {
            name: coordinate
            for name, coordinate in source.coords.items()
            if dims and kept.issuperset(coordinate.axes)
        }
        kept.update(coords)
        super().__init__(
            dims,
            _attributes(source, wanted, list(kept)),
            source,
            edges=tuple(source.edges[axis] for axis in axes),
            sparse=bool(dims) and (source.sparse or not source.size),
        )
        self._source, self._wanted, self._axes = source, wanted, list(axes)
        self.coords = coords
        self.aliases = {alias: name for alias, name in source.aliases.items() if name in kept}

    def _source_blocks(self, plan: Plan, chunk: Region, columns: list[str]) -> Iterator[Any]:
        """Plan each block of the source that adds to this chunk."""
        source = self._source
        choices = list(map(chunking.spans, source.edges))
        for axis, span in zip(self._axes, chunk, strict=True):
            choices[axis] = [span]
        if source.size:
            return (source.cells(plan, region, columns) for region in itertools.product(*choices))
        # Empty cells stand in for none, since NumPy has no least of nothing.
        shape = tuple(max(len(spans[0]), 1) for spans in choices)
        return iter([plan.add(_empty_cells, shape, source.types(columns))])

    def load(self, plan: Plan, chunk: Region, names: Sequence[str]) -> Any:
        wanted = {name: self._wanted[name] for name in names}
        computed = [*wanted.values(), _CELL_COUNT]
        reduced = tuple(axis for axis in range(len(self._source.dims)) if axis not in self._axes)
        inputs = self._source_blocks(plan, chunk, _columns_read(wanted))
        partials = (plan.add(_partial, block, computed, reduced) for block in inputs)
        states = plan.reduce(_merge, partials, computed)
        return plan.add(_finish, states, wanted, self.types(names), self._axes)


def aggregate(
    source: Array, wanted: Aggregates, axes: Sequence[int], execution: Execution
) -> Array:
    """Reduce all dimensions but `axes`.

    A small result is computed at once, so that what joins it does not repeat the work.
    """
    if len(set(axes)) < len(axes):
        raise UsageError("a dimension is listed twice")
    result = _Aggregated(source, wanted, axes)
    return compute(result, execution) if result.size <= plans.SMALL else result


class Reach(NamedTuple):
    """How many cells before and after a cell are in its window, along one dimension."""

    before: int
    after: int

    @classmethod
    def checked(cls, before: Any, after: Any) -> "Reach":
        """Make one from a user's values."""
        if any(type(side) is not int or side < 0 for side in (before, after)):
            raise UsageError("a window reaches a whole number of cells, from 0 up")
        return cls(before, after)


@np.errstate(all="ignore")
def _window(
    block: Block, wanted: Aggregates, types: Types, reaches: Sequence[Reach], inner: Region
) -> Block:
    """Compute the windows of the `inner` cells of a block. The others are their margins."""
    result = blocks.cut(block.select([]), inner)
    for name, aggregate in wanted.items():
        counts, *measures = aggregate.cell_states(block)
        state = counts.astype(np.int32), *measures
        for axis, (span, reach) in enumerate(zip(inner, reaches, strict=True)):
            kept = *[slice(None)] * axis, slice(span.start, span.stop)
            slid = slide(aggregate.reduction, state, axis, reach.before, reach.after)
            state = tuple(values[kept] for values in slid)
        result.columns[name] = aggregate.reduction.finish(state, types[name])
    return result


def _wider_edges(edges: list[int], reach: Reach) -> list[int]:
    """Join chunks that are narrower than their margins, on which they would spend their time."""
    *starts, size = edges
    joined = max(sum(reach) * len(starts) // max(size, 1), 1)
    return [*starts[::joined], size]


class Windowed(Array):
    """Aggregates of the window around each cell."""

    def __init__(self, source: Array, reaches: Sequence[Reach], wanted: Aggregates) -> None:
        edges = tuple(map(_wider_edges, source.edges, reaches))
        cells = math.prod(
            min(chunking.longest_span(own_edges) + sum(reach), size)
            for own_edges, reach, size in zip(edges, reaches, source.shape, strict=True)
        )
        if cells > MOST_REACHED:
            cause = f"this window needs {cells:,} cells in memory at once"
            raise UsageError(f"{cause}; make it smaller, or use aggregate and cross_join")
        attributes = _attributes(source, wanted, [*source.axes, *source.coords])
        super().__init__(source.dims, attributes, source, edges=edges, sparse=source.sparse)
        self._source, self._reaches, self._wanted = source, reaches, wanted

    @override
    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        outer, inner = [], []
        for span, reach, size in zip(region, self._reaches, self.shape, strict=True):
            start = max(span.start - reach.before, 0)
            outer.append(range(start, min(span.stop + reach.after, size)))
            inner.append(range(span.start - start, span.stop - start))
        wanted = {name: self._wanted[name] for name in names}
        cells = self._source.cells(plan, tuple(outer), _columns_read(wanted))
        return plan.add(_window, cells, wanted, self.types(names), self._reaches, tuple(inner))
