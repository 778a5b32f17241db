"""Aggregates as data: a state for each cell, a way to merge states, and a way to finish them.

A state is a tuple of NumPy arrays, the first of which counts the values in it.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from omicwb.errors import InputError, UsageError
from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block, Column, Mask, Values
from omicwb.polystore.arrays.operators.functions import real

State = tuple[Values, ...]
_is = pa.types


def _filled(values: Values, valid: Mask, filler: Any) -> Values:
    return values if valid is None else np.where(valid, values, np.array(filler, values.dtype))


def _is_whole(kind: pa.DataType) -> bool:
    return bool(_is.is_integer(kind) or _is.is_boolean(kind))


class Count:
    """Also the base of the others. `merges` has a ufunc for each item of the state."""

    merges: tuple[np.ufunc, ...] = (np.add,)

    def type(self, given: pa.DataType) -> pa.DataType | None:
        """None if it cannot take the type."""
        return pa.int64()

    def measures(self, column: Column, valid: Mask) -> State:
        return ()

    def merge(self, a: State, b: State) -> State:
        return tuple(merge(x, y) for merge, x, y in zip(self.merges, a, b, strict=False))

    def reduce(self, state: State, axes: tuple[int, ...]) -> State:
        pairs = zip(self.merges[1:], state[1:], strict=False)
        return _tally(state[0], axes), *(x.reduce(y, axes, keepdims=True) for x, y in pairs)

    def finish(self, state: State, kind: pa.DataType) -> Column:
        return blocks.arrow(state[0], kind)


def _tally(counts: Values, axes: tuple[int, ...]) -> Values:
    if any(counts.strides):
        return counts.sum(axes, np.int64, keepdims=True)  # type: ignore[no-any-return]
    shape = [1 if x in axes else size for x, size in enumerate(counts.shape)]
    return np.full(shape, int(counts.flat[0]) * (counts.size // int(np.prod(shape))))


class Sum(Count):
    """Whole numbers wrap round silently, so a sum in floats watches over them."""

    merges = np.add, np.add, np.add

    def type(self, given: pa.DataType) -> pa.DataType | None:
        if _is_whole(given):
            return pa.uint64() if _is.is_uint64(given) else pa.int64()
        return pa.float64() if _is.is_floating(given) or _is.is_decimal(given) else None

    def measures(self, column: Column, valid: Mask) -> State:
        if not _is_whole(column.type):
            return (_filled(blocks.raw(real(column)), valid, 0),)
        values = blocks.raw(column).astype(blocks.raw_type(self.type(column.type)), copy=False)
        return (values := _filled(values, valid, 0)), values.astype(float)

    def finish(self, state: State, kind: pa.DataType) -> Column:
        if len(state) > 2 and (abs(state[2] - state[1]) > 2.0**62).any():
            raise InputError("a sum does not fit 64 bits; apply double(...) to its values first")
        return blocks.arrow(state[1], kind, state[0] > 0)


class Mean(Sum):
    def type(self, given: pa.DataType) -> pa.DataType | None:
        return None if super().type(given) is None else pa.float64()

    def measures(self, column: Column, valid: Mask) -> State:
        return (_filled(blocks.raw(real(column)), valid, 0),)

    def finish(self, state: State, kind: pa.DataType) -> Column:
        return blocks.arrow(state[1] / state[0], kind)


class Variance(Mean):
    """Of a sample. It keeps the mean and the squares about it, as sums of squares would cancel."""

    def __init__(self, power: float) -> None:
        self._power = power

    def measures(self, column: Column, valid: Mask) -> State:
        [values] = super().measures(column, valid)
        return values, values - values

    def merge(self, a: State, b: State) -> State:
        count, gap = a[0] + b[0], b[1] - a[1]
        share = b[0] / np.maximum(count, 1)
        return count, a[1] + gap * share, a[2] + b[2] + gap * gap * a[0] * share

    def reduce(self, state: State, axes: tuple[int, ...]) -> State:
        count = _tally(state[0], axes)
        mean = state[1].sum(axes, keepdims=True) / np.maximum(count, 1)
        return count, mean, (state[0] * (state[1] - mean) ** 2).sum(axes, keepdims=True)

    def finish(self, state: State, kind: pa.DataType) -> Column:
        return blocks.arrow((state[2] / (state[0] - 1)) ** self._power, kind, state[0] > 1)


class Extreme(Count):
    def __init__(self, merge: np.ufunc) -> None:
        self.merges = np.add, merge

    def type(self, given: pa.DataType) -> pa.DataType | None:
        is_ordered = _is.is_string(given) or _is.is_decimal(given)
        return given if is_ordered or blocks.raw_type(given).kind != "O" else None

    def measures(self, column: Column, valid: Mask) -> State:
        values = blocks.raw(column)
        limits: tuple[Any, Any] = -np.inf, np.inf
        if values.dtype.kind in "iu":
            limits = np.iinfo(values.dtype).min, np.iinfo(values.dtype).max
        elif values.dtype.kind == "b" or _is.is_string(column.type):
            limits = (False, True) if values.dtype.kind == "b" else ("", "\U0010ffff" * 8)
        return (_filled(values, valid, limits[self.merges[1] is np.minimum]),)

    def finish(self, state: State, kind: pa.DataType) -> Column:
        return blocks.arrow(state[1], kind, state[0] > 0)


REDUCTIONS = {
    "count": Count(),
    "sum": Sum(),
    "avg": Mean(),
    "mean": Mean(),
    "min": Extreme(np.minimum),
    "max": Extreme(np.maximum),
    "var": Variance(1),
    "stdev": Variance(0.5),
    "stddev": Variance(0.5),
}


class Aggregate(NamedTuple):
    """Without a `column`, it counts cells."""

    function: str
    column: str | None

    @property
    def reduction(self) -> Count:
        return REDUCTIONS[self.function]

    def type(self, given: pa.DataType) -> pa.DataType:
        if (kind := self.reduction.type(given)) is None:
            raise UsageError(f"{self.function} cannot take {self.column}, which holds {given}")
        return kind

    def lift(self, block: Block) -> State:
        """The state of each cell alone."""
        column = None if self.column is None else block.columns[self.column]
        valid = blocks.both(block.present, None if column is None else blocks.validity(column))
        counts = np.broadcast_to(True, block.shape) if valid is None else valid.reshape(block.shape)
        return counts, *(x.reshape(block.shape) for x in self.reduction.measures(column, valid))


def slide(reduction: Count, state: State, axis: int, before: int, after: int) -> State:
    """Merge each state with its neighbours, in a number of passes that grows as the log of theirs.

    A running sum would be one pass, but one huge value would spoil all later windows.
    """
    size = state[0].shape[axis]

    def shifted(near: State, far: State, by: int) -> State:
        """`near`, with the state of `far` that is `by` places on, where there is one."""
        if abs(by) >= size:
            return near
        here, there = (
            (*[slice(None)] * axis, slice(max(x, 0), size + min(x, 0))) for x in (-by, by)
        )
        merged = reduction.merge(tuple(x[here] for x in near), tuple(x[there] for x in far))
        near = tuple(x.copy() for x in near)
        for values, new in zip(near, merged, strict=True):
            values[here] = new
        return near

    def reach(total: State, side: tuple[int, int]) -> State:
        (left, sign), span, width, done = side, state, 1, 1
        while left:
            if left & 1:
                total, done = shifted(total, span, sign * done), done + width
            if left := left >> 1:
                span, width = shifted(span, span, sign * width), width * 2
        return total

    return functools.reduce(reach, [(min(before, size), -1), (min(after, size), 1)], state)
