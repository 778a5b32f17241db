"""aggregate and window."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.polystore.arrays import blocks, plans
from omicwb.polystore.arrays.blocks import Block, Region
from omicwb.polystore.arrays.model import Array, Attribute, Chunked, hold, spans
from omicwb.polystore.arrays.operators.reductions import Aggregate, State, slide
from omicwb.polystore.arrays.plans import Means, Plan

MOST_REACHED = 1 << 26  # cells that one task of a window may need

Wanted = Mapping[str, Aggregate]
Types = Mapping[str, pa.DataType]
_CELLS = Aggregate("count", None)


def _attributes(source: Array, wanted: Wanted, kept: Sequence[str]) -> dict[str, Attribute]:
    found = {}
    for name, x in wanted.items():
        if name in kept:
            raise UsageError(f"the array has {name} already; give the aggregate another name")
        given = source.attribute(x.column) if x.column else Attribute(pa.int64())
        is_null = x.function != "count" and (given.nullable or not kept)
        found[name] = Attribute(kind := x.type(given.type), is_null or pa.types.is_floating(kind))
    return found


def _reads(wanted: Wanted) -> list[str]:
    return [x.column for x in wanted.values() if x.column is not None]


@np.errstate(all="ignore")
def _partial(block: Block, wanted: Sequence[Aggregate], axes: tuple[int, ...]) -> list[State]:
    return [x.reduction.reduce(x.lift(block), axes) for x in wanted]


@np.errstate(all="ignore")
def _merge(wanted: Sequence[Aggregate], *partials: list[State]) -> list[State]:
    return [functools.reduce(x.reduction.merge, y) for x, *y in zip(wanted, *partials, strict=True)]


@np.errstate(all="ignore")
def _finish(states: list[State], wanted: Wanted, types: Types, order: list[int]) -> Block:
    """`order` has the axes that are kept. The last state is the count of cells."""
    rest = [x for x in range(states[0][0].ndim) if x not in order]
    states = [tuple(np.transpose(x, order + rest) for x in state) for state in states]
    columns = {
        name: x.reduction.finish(state, types[name])
        for (name, x), state in zip(wanted.items(), states, strict=False)
    }
    present = states[-1][0].ravel() > 0
    shape = states[-1][0].shape[: len(order)]
    return Block(shape, columns, None if not order or present.all() else present)


def _nothing(shape: tuple[int, ...], types: Types) -> Block:
    return blocks.assemble(shape, types, [])


class _Aggregated(Chunked):
    def __init__(self, source: Array, wanted: Wanted, axes: Sequence[int]) -> None:
        dims = [source.dims[x] for x in axes]
        kept = {x.name for x in dims}
        coords = {x: y for x, y in source.coords.items() if dims and kept.issuperset(y.axes)}
        super().__init__(
            dims,
            _attributes(source, wanted, [*kept, *coords]),
            source,
            edges=tuple(source.edges[x] for x in axes),
            sparse=bool(dims) and (source.sparse or not source.size),
        )
        self.coords, self._source, self._wanted, self._axes = coords, source, wanted, list(axes)
        self.aliases = {x: y for x, y in source.aliases.items() if y in kept or y in coords}

    def load(self, plan: Plan, chunk: Region, names: Sequence[str]) -> Any:
        source, wanted = self._source, {x: self._wanted[x] for x in names}
        every = [*wanted.values(), _CELLS]
        rest = tuple(x for x in range(len(source.dims)) if x not in self._axes)
        own = dict(zip(self._axes, chunk, strict=True))
        choices = [[own[x]] if x in own else spans(y) for x, y in enumerate(source.edges)]
        if source.size:
            found = (source.cells(plan, x, _reads(wanted)) for x in itertools.product(*choices))
        else:  # empty cells stand in for none, since NumPy has no least of nothing
            shape = tuple(max(len(x[0]), 1) for x in choices)
            found = (plan.add(_nothing, x, source.types(_reads(wanted))) for x in [shape])
        partials = (plan.add(_partial, x, every, rest) for x in found)
        states = plan.reduce(_merge, partials, every)
        return plan.add(_finish, states, wanted, self.types(names), self._axes)


def aggregate(source: Array, wanted: Wanted, axes: Sequence[int], means: Means) -> Array:
    """A small result is computed at once, so that what joins it does not repeat the work."""
    if len(set(axes)) < len(axes):
        raise UsageError("a dimension is listed twice")
    result = _Aggregated(source, wanted, axes)
    return hold(result, means) if result.size <= plans.SMALL else result


@np.errstate(all="ignore")
def _window(
    block: Block, wanted: Wanted, types: Types, reach: Sequence[tuple[int, int]], inner: Region
) -> Block:
    result = blocks.cut(Block(block.shape, {}, block.present), inner)
    for name, x in wanted.items():
        counts, *measures = x.lift(block)
        state = counts.astype(np.int32), *measures
        for axis, (span, sides) in enumerate(zip(inner, reach, strict=True)):
            kept = *[slice(None)] * axis, slice(span.start, span.stop)
            state = tuple(y[kept] for y in slide(x.reduction, state, axis, *sides))
        result.columns[name] = x.reduction.finish(state, types[name])
    return result


class Windowed(Array):
    """`reach` has, for each dimension, how many cells before and after one are in its window."""

    def __init__(self, source: Array, reach: Sequence[tuple[int, int]], wanted: Wanted) -> None:
        # A chunk narrower than its margins would spend its time on them.
        edges = tuple(
            [*x[: -1 : max(sum(y) * (len(x) - 1) // max(x[-1], 1), 1)], x[-1]]
            for x, y in zip(source.edges, reach, strict=True)
        )
        widest = (
            min(max(map(len, spans(x))) + sum(y), x[-1]) for x, y in zip(edges, reach, strict=True)
        )
        if (cells := math.prod(widest)) > MOST_REACHED:
            cause = f"this window needs {cells:,} cells in memory at once"
            raise UsageError(f"{cause}; make it smaller, or use aggregate and cross_join")
        attributes = _attributes(source, wanted, [*source.axes, *source.coords])
        super().__init__(source.dims, attributes, source, edges=edges, sparse=source.sparse)
        self._source, self._reach, self._wanted = source, reach, wanted

    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        outer = tuple(
            range(max(x.start - before, 0), min(x.stop + after, size))
            for x, (before, after), size in zip(region, self._reach, self.shape, strict=True)
        )
        inner = tuple(
            range(x.start - y.start, x.stop - y.start) for x, y in zip(region, outer, strict=True)
        )
        wanted = {x: self._wanted[x] for x in names}
        cells = self._source.cells(plan, outer, _reads(wanted))
        return plan.add(_window, cells, wanted, self.types(names), self._reach, inner)
