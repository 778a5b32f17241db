"""The operators that look at one cell at a time: project, filter, apply and between."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import UsageError
from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block, Column, Pick, Region
from omicwb.polystore.arrays.model import Array, Dimension, gather
from omicwb.polystore.arrays.operators.expressions import Expression
from omicwb.polystore.arrays.operators.functions import alike, literal
from omicwb.polystore.arrays.plans import Means, Plan


def project(array: Array, names: Sequence[str]) -> Array:
    """Dimensions and coordinates stay, whether they are named or not."""
    return array.changed(
        attributes={x: array.attributes[x] for x in names if x in array.attributes}
    )


def _truth(column: Column) -> Any:
    return blocks.both(blocks.raw(column), blocks.validity(column))


def _filter(block: Block, test: Expression, names: Sequence[str]) -> Block:
    present = blocks.both(block.present, _truth(test.over(block)))
    return Block(block.shape, {x: block.columns[x] for x in names}, present)


class Filtered(Array):
    def __init__(self, source: Array, test: Expression) -> None:
        if not pa.types.is_boolean(kind := test.result(source).type):
            raise UsageError(f"a condition must be true or false, and this one is {kind}")
        super().__init__(source.dims, source.attributes, source, edges=source.edges, sparse=True)
        self._source, self._test = source, test

    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        cells = self._source.cells(plan, region, [*names, *self._test.reads])
        return plan.add(_filter, cells, self._test, names)


def _apply(block: Block, formulas: Mapping[str, Expression], names: Sequence[str]) -> Block:
    block = Block(block.shape, dict(block.columns), block.present)
    for name, formula in formulas.items():
        block.columns[name] = formula.over(block)
    return Block(block.shape, {x: block.columns[x] for x in names}, block.present)


class Applied(Array):
    """Formulas in a row share one step, and each may use those before it."""

    def __init__(self, array: Array, name: str, formula: Expression) -> None:
        if name in array.names:
            raise UsageError(f"the array has {name} already; choose another name")
        attributes = array.attributes | {name: formula.result(array)}
        super().__init__(array.dims, attributes, array, edges=array.edges, sparse=array.sparse)
        self._source: Array = array
        self._formulas: dict[str, Expression] = {name: formula}
        if isinstance(array, Applied) and name not in (*array._formulas, *array._source.names):
            self._source, self._formulas = array._source, array._formulas | self._formulas

    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        needed = dict.fromkeys(names)
        for name, formula in reversed(self._formulas.items()):
            needed |= dict.fromkeys(formula.reads if name in needed else ())
        formulas = {x: y for x, y in self._formulas.items() if x in needed}
        cells = self._source.cells(plan, region, (x for x in needed if x not in formulas))
        return plan.add(_apply, cells, formulas, names)


def _edges(edges: list[int], pick: Pick) -> list[int]:
    if isinstance(pick, range):
        return [0, *(x - pick.start for x in edges if pick.start < x < pick.stop), len(pick)]
    return [0, *range(step := max(np.diff(edges).max(), 1), len(pick), step), len(pick)]


class Picked(Array):
    """For each position along `dims`, a position of the source, or -1 for empty cells."""

    def __init__(self, source: Array, dims: Sequence[Dimension], picks: Sequence[Pick]) -> None:
        gaps = any(not isinstance(x, range) and x.min(initial=0) < 0 for x in picks)
        edges = tuple(map(_edges, source.edges, picks))
        super().__init__(dims, source.attributes, source, edges=edges, sparse=source.sparse or gaps)
        self._source, self._picks = source, picks
        for name, coordinate in source.coords.items():
            axes = [source.axes.index(x) for x in coordinate.axes]
            self.coords[name] = Picked(coordinate, *([x[y] for y in axes] for x in (dims, picks)))  # type: ignore[arg-type]

    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        picks = [x[y.start : y.stop] for x, y in zip(self._picks, region, strict=True)]
        if all(isinstance(x, range) for x in picks):
            return self._source.block(plan, tuple(picks), names)  # type: ignore[arg-type]
        return gather(plan, self._source, self._source.block, picks, names)


def _within(block: Block, low: Any, high: Any, name: str, start: int) -> Any:
    [column], inside = block.columns.values(), np.ones(block.size, bool)
    for test, bound in (pc.greater_equal, low), (pc.less_equal, high):
        try:
            if bound is not None:
                inside &= _truth(test(*alike(column, literal(bound))))
        except pa.ArrowException:
            raise UsageError(f"{name} holds {column.type}, and {bound!r} is not one") from None
    return np.flatnonzero(inside) + start


def _labels_within(labels: Array, low: Any, high: Any, means: Means) -> Pick:
    def search(plan: Plan, region: Region) -> Any:
        block = labels.block(plan, region, list(labels.attributes))
        return plan.add(_within, block, low, high, labels.axes[0], region[0].start)

    found = np.concatenate([*means.each(search, labels.regions(), labels.work, labels.needs)])
    first = int(found[0]) if len(found) else 0
    is_run = not len(found) or found[-1] - first + 1 == len(found)
    return range(first, first + len(found)) if is_run else found


def _numbers_within(dim: Dimension, low: Any, high: Any) -> range:
    for bound in low, high:
        if not isinstance(bound, int | float | None) or bound != bound:
            raise UsageError(f"{dim.name} is numbered, and {bound!r} is not a number")
    last = dim.low + dim.size - 1
    start = 0 if low is None else -int(-min(max(low, dim.low), last + 1) // 1) - dim.low
    stop = dim.size if high is None else int(max(min(high, last), dim.low - 1) // 1) + 1 - dim.low
    return range(start, max(start, stop))


def between(array: Array, bounds: Mapping[int, tuple[Any, Any]], means: Means) -> Array:
    """The cells whose numbers or labels lie within both bounds, by axis. They keep their places."""
    dims, picks = list(array.dims), list[Pick](map(range, array.shape))
    for axis, (low, high) in bounds.items():
        dim = dims[axis]
        if low is None and high is None:
            continue
        if dim.name in array.coords:
            picks[axis] = _labels_within(array.coords[dim.name], low, high, means)
            dims[axis] = Dimension(dim.name, len(picks[axis]))
        else:
            span = picks[axis] = _numbers_within(dim, low, high)
            dims[axis] = Dimension(dim.name, len(span), dim.low + span.start)
    return Picked(array, dims, picks)
