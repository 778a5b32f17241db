"""Compute the operators that look at one cell at a time: project, filter, apply and between."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typing_extensions import override

from omicwb.errors import UsageError
from omicwb.polystore.arrays import blocks, chunking
from omicwb.polystore.arrays.blocks import Block, Column, Pick, Region
from omicwb.polystore.arrays.model import Array, Dimension, gather
from omicwb.polystore.arrays.operators.expressions import Expression
from omicwb.polystore.arrays.operators.functions import alike, literal
from omicwb.polystore.arrays.plans import Execution, Plan


def project(array: Array, names: Sequence[str]) -> Array:
    """Keep these attributes. Dimensions and coordinates stay, whether they are named or not."""
    kept = {name: array.attributes[name] for name in names if name in array.attributes}
    return array.changed(attributes=kept)


def _is_true(column: Column) -> Any:
    return blocks.both(blocks.raw(column), blocks.validity(column))


def _filter(block: Block, test: Expression, names: Sequence[str]) -> Block:
    present = blocks.both(block.present, _is_true(test.evaluate(block)))
    return Block(block.shape, block.columns, present).select(names)


class Filtered(Array):
    """An array in which the cells that fail a test are empty."""

    def __init__(self, source: Array, test: Expression) -> None:
        kind = test.result(source).type
        if not pa.types.is_boolean(kind):
            raise UsageError(f"a condition must be true or false, and this one is {kind}")
        super().__init__(source.dims, source.attributes, source, edges=source.edges, sparse=True)
        self._source, self._test = source, test

    @override
    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        cells = self._source.cells(plan, region, [*names, *self._test.reads])
        return plan.add(_filter, cells, self._test, names)


def _apply(block: Block, formulas: Mapping[str, Expression], names: Sequence[str]) -> Block:
    block = Block(block.shape, dict(block.columns), block.present)
    for name, formula in formulas.items():
        block.columns[name] = formula.evaluate(block)
    return block.select(names)


class Applied(Array):
    """An array with one more attribute. Formulas that follow each other share one step."""

    def __init__(self, array: Array, name: str, formula: Expression) -> None:
        if name in array.names:
            raise UsageError(f"the array has {name} already; choose another name")
        attributes = array.attributes | {name: formula.result(array)}
        super().__init__(array.dims, attributes, array, edges=array.edges, sparse=array.sparse)
        self._source: Array = array
        self._formulas: dict[str, Expression] = {name: formula}
        if isinstance(array, Applied) and name not in (*array._formulas, *array._source.names):
            self._source = array._source
            self._formulas = array._formulas | self._formulas

    @override
    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        needed = dict.fromkeys(names)
        for name, formula in reversed(self._formulas.items()):
            if name in needed:
                needed |= dict.fromkeys(formula.reads)
        formulas = {name: formula for name, formula in self._formulas.items() if name in needed}
        cells = self._source.cells(plan, region, [name for name in needed if name not in formulas])
        return plan.add(_apply, cells, formulas, names)


def _picked_edges(edges: list[int], pick: Pick) -> list[int]:
    """Cut a pick into chunks: where its source is cut, or else into chunks of the same size."""
    if isinstance(pick, range):
        inner = [edge - pick.start for edge in edges if pick.start < edge < pick.stop]
        return [0, *inner, len(pick)]
    return chunking.edges_of([len(pick)], [max(chunking.longest_span(edges), 1)])[0]


class Picked(Array):
    """Cells of a source: for each position along `dims`, one of its own, or -1 for empty cells."""

    def __init__(self, source: Array, dims: Sequence[Dimension], picks: Sequence[Pick]) -> None:
        has_gaps = any(not isinstance(pick, range) and pick.min(initial=0) < 0 for pick in picks)
        edges = tuple(map(_picked_edges, source.edges, picks))
        sparse = source.sparse or has_gaps
        super().__init__(dims, source.attributes, source, edges=edges, sparse=sparse)
        self._source, self._picks = source, picks
        for name, coordinate in source.coords.items():
            axes = source.axes_of(coordinate)
            own_dims, own_picks = [dims[axis] for axis in axes], [picks[axis] for axis in axes]
            self.coords[name] = Picked(coordinate, own_dims, own_picks)

    @override
    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        sides = zip(self._picks, region, strict=True)
        picks = [pick[span.start : span.stop] for pick, span in sides]
        ranges = tuple(pick for pick in picks if isinstance(pick, range))
        if len(ranges) == len(picks):
            return self._source.block(plan, ranges, names)
        return gather(plan, self._source, self._source.block, picks, names)


def _positions_within(block: Block, low: Any, high: Any, name: str, start: int) -> Any:
    [column] = block.columns.values()
    inside = np.ones(block.size, bool)
    for test, bound in (pc.greater_equal, low), (pc.less_equal, high):
        try:
            if bound is not None:
                inside &= _is_true(test(*alike(column, literal(bound))))
        except pa.ArrowException:
            raise UsageError(f"{name} holds {column.type}, and {bound!r} is not one") from None
    return np.flatnonzero(inside) + start


def _labels_within(labels: Array, low: Any, high: Any, execution: Execution) -> Pick:
    def search(plan: Plan, region: Region) -> Any:
        block = labels.block(plan, region, list(labels.attributes))
        return plan.add(_positions_within, block, low, high, labels.axes[0], region[0].start)

    found = execution.map(search, labels.regions(), labels.work, labels.needs)
    positions = np.concatenate(list(found))
    if not len(positions):
        return range(0)
    span = range(positions[0], positions[-1] + 1)
    return span if len(span) == len(positions) else positions


def _numbers_within(dim: Dimension, low: Any, high: Any) -> range:
    for bound in low, high:
        if not isinstance(bound, int | float | None) or bound != bound:
            raise UsageError(f"{dim.name} is numbered, and {bound!r} is not a number")
    first, last = dim.low, dim.low + dim.size - 1
    # A bound may be infinite, so it is brought near the dimension before it is rounded.
    start = first if low is None else math.ceil(min(max(low, first), last + 1))
    end = last if high is None else math.floor(max(min(high, last), first - 1))
    return range(start - first, max(start, end + 1) - first)


def between(array: Array, bounds: Mapping[int, tuple[Any, Any]], execution: Execution) -> Array:
    """Keep the cells whose numbers or labels lie within both bounds, which are given by axis."""
    dims = list(array.dims)
    picks: list[Pick] = list(map(range, array.shape))
    for axis, (low, high) in bounds.items():
        dim = dims[axis]
        if low is None and high is None:
            continue
        if dim.name in array.coords:
            picks[axis] = _labels_within(array.coords[dim.name], low, high, execution)
            dims[axis] = Dimension(dim.name, len(picks[axis]))
        else:
            picks[axis] = span = _numbers_within(dim, low, high)
            dims[axis] = Dimension(dim.name, len(span), dim.low + span.start)
    return Picked(array, dims, picks)
