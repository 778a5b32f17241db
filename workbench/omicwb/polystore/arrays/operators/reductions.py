"""Define each aggregate by a state for each cell, a way to merge states, and a way to finish them.

A state is a tuple of NumPy arrays. The first counts the values in it, and the rest are measures.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from omicwb.errors import InputError, UsageError
from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block, Column, Mask, Values
from omicwb.polystore.arrays.operators.functions import real

State = tuple[Values, ...]

WRAPPED = 2.0**62  # a whole sum that is further than this from its sum in floats has overflowed
LAST_TEXT = "\U0010ffff" * 8


def _filled(values: Values, valid: Mask, filler: Any) -> Values:
    return values if valid is None else np.where(valid, values, np.array(filler, values.dtype))


def _doubles(column: Column, valid: Mask) -> Values:
    return _filled(blocks.raw(real(column)), valid, 0)


def _is_whole(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_boolean(kind))


def _add_counts(counts: Values, axes: tuple[int, ...]) -> Values:
    if any(counts.strides):
        return counts.sum(axes, np.int64, keepdims=True)  # type: ignore[no-any-return]
    # One count is broadcast to all cells, so multiplying is enough.
    shape = [1 if axis in axes else size for axis, size in enumerate(counts.shape)]
    return np.full(shape, int(counts.flat[0]) * (counts.size // math.prod(shape)))


class Reduction:
    """A count of values, which the other reductions extend with measures."""

    merges: tuple[np.ufunc, ...] = (np.add,)
    """How to merge each item of the state."""

    def type(self, given: pa.DataType) -> pa.DataType | None:
        """Give the type of the result, or None if it cannot take such values."""
        return pa.int64()

    def measures(self, column: Column, valid: Mask) -> State:
        """Measure each value alone."""
        return ()

    def merge(self, first: State, second: State) -> State:
        """Merge two states of one shape, cell by cell."""
        items = zip(self.merges, first, second, strict=False)
        return tuple(merge(ours, theirs) for merge, ours, theirs in items)

    def reduce(self, state: State, axes: tuple[int, ...]) -> State:
        """Merge the states of single cells along `axes`."""
        measures = zip(self.merges[1:], state[1:], strict=False)
        merged = (merge.reduce(values, axes, keepdims=True) for merge, values in measures)
        return _add_counts(state[0], axes), *merged

    def finish(self, state: State, kind: pa.DataType) -> Column:
        """Compute the results, in the type `kind`."""
        return blocks.arrow(state[0], kind)


class _Sum(Reduction):
    """A sum. Whole numbers wrap round silently, so a sum in floats watches over them."""

    merges = np.add, np.add, np.add

    def type(self, given: pa.DataType) -> pa.DataType | None:
        if _is_whole(given):
            return pa.uint64() if types.is_uint64(given) else pa.int64()
        return pa.float64() if types.is_floating(given) or types.is_decimal(given) else None

    def measures(self, column: Column, valid: Mask) -> State:
        if not _is_whole(column.type):
            return (_doubles(column, valid),)
        values = blocks.raw(column).astype(blocks.raw_type(self.type(column.type)), copy=False)
        values = _filled(values, valid, 0)
        return values, values.astype(float)

    def finish(self, state: State, kind: pa.DataType) -> Column:
        count, total, *in_floats = state
        if in_floats and (abs(in_floats[0] - total) > WRAPPED).any():
            raise InputError("a sum does not fit 64 bits; apply double(...) to its values first")
        return blocks.arrow(total, kind, count > 0)


class _Mean(_Sum):
    def type(self, given: pa.DataType) -> pa.DataType | None:
        return None if super().type(given) is None else pa.float64()

    def measures(self, column: Column, valid: Mask) -> State:
        return (_doubles(column, valid),)

    def finish(self, state: State, kind: pa.DataType) -> Column:
        count, total = state
        return blocks.arrow(total / count, kind)


class _Variance(_Mean):
    """A sample's variance, from the mean and the squares about it, as plain squares cancel."""

    def __init__(self, power: float) -> None:
        self._power = power

    def measures(self, column: Column, valid: Mask) -> State:
        values = _doubles(column, valid)
        return values, values - values  # which is NaN, and not 0, for an infinity

    def merge(self, first: State, second: State) -> State:
        (count, mean, squares), (other_count, other_mean, other_squares) = first, second
        total, gap = count + other_count, other_mean - mean
        share = other_count / np.maximum(total, 1)
        return total, mean + gap * share, squares + other_squares + gap * gap * count * share

    def reduce(self, state: State, axes: tuple[int, ...]) -> State:
        counts, values, _ = state
        count = _add_counts(counts, axes)
        mean = values.sum(axes, keepdims=True) / np.maximum(count, 1)
        return count, mean, (counts * (values - mean) ** 2).sum(axes, keepdims=True)

    def finish(self, state: State, kind: pa.DataType) -> Column:
        count, _, squares = state
        return blocks.arrow((squares / (count - 1)) ** self._power, kind, count > 1)


def _limits(kind: pa.DataType) -> tuple[Any, Any]:
    """Give the least and the greatest value of a type."""
    dtype = blocks.raw_type(kind)
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    if dtype.kind == "b":
        return False, True
    return ("", LAST_TEXT) if types.is_string(kind) else (-np.inf, np.inf)


class _Extreme(Reduction):
    def __init__(self, merge: np.ufunc) -> None:
        self.merges = np.add, merge

    def type(self, given: pa.DataType) -> pa.DataType | None:
        is_ordered = types.is_string(given) or types.is_decimal(given)
        return given if is_ordered or blocks.raw_type(given).kind != "O" else None

    def measures(self, column: Column, valid: Mask) -> State:
        least, greatest = _limits(column.type)
        neutral = greatest if np.minimum in self.merges else least
        return (_filled(blocks.raw(column), valid, neutral),)

    def finish(self, state: State, kind: pa.DataType) -> Column:
        count, extreme = state
        return blocks.arrow(extreme, kind, count > 0)


REDUCTIONS = {
    "count": Reduction(),
    "sum": _Sum(),
    "avg": _Mean(),
    "mean": _Mean(),
    "min": _Extreme(np.minimum),
    "max": _Extreme(np.maximum),
    "var": _Variance(power=1),
    "stdev": _Variance(power=0.5),
    "stddev": _Variance(power=0.5),
}


class Aggregate(NamedTuple):
    """A function of one column. Without a `column`, it counts cells."""

    function: str
    column: str | None

    @property
    def reduction(self) -> Reduction:
        """How it is computed."""
        return REDUCTIONS[self.function]

    @property
    def usual_name(self) -> str:
        """The name of its result, unless the user gives one."""
        return "count" if self.column is None else f"{self.column}_{self.function}"

    def type(self, given: pa.DataType) -> pa.DataType:
        """Give the type of its result for a column of the type `given`, or refuse that."""
        if (kind := self.reduction.type(given)) is None:
            raise UsageError(f"{self.function} cannot take {self.column}, which holds {given}")
        return kind

    def cell_states(self, block: Block) -> State:
        """Make the state of each cell alone."""
        column = None if self.column is None else block.columns[self.column]
        valid = blocks.both(block.present, None if column is None else blocks.validity(column))
        counts = np.broadcast_to(True, block.shape) if valid is None else valid.reshape(block.shape)
        measures = self.reduction.measures(column, valid)
        return counts, *(values.reshape(block.shape) for values in measures)


def _merge_shifted(reduction: Reduction, near: State, far: State, axis: int, shift: int) -> State:
    """Merge into `near` the state of `far` that is `shift` places on, where there is one."""
    size = near[0].shape[axis]
    if abs(shift) >= size:
        return near
    earlier_axes = [slice(None)] * axis
    here = *earlier_axes, slice(max(-shift, 0), size - max(shift, 0))
    there = *earlier_axes, slice(max(shift, 0), size - max(-shift, 0))
    merged = reduction.merge(
        tuple(values[here] for values in near), tuple(values[there] for values in far)
    )
    result = tuple(values.copy() for values in near)
    for values, new in zip(result, merged, strict=True):
        values[here] = new
    return result


def slide(reduction: Reduction, state: State, axis: int, before: int, after: int) -> State:
    """Merge each state with its neighbours, in a number of passes that grows as the log of theirs.

    Runs of 1, 2, 4... neighbours are made by doubling, and the bits of the reach choose among them.
    A running sum would be one pass, but one huge value would spoil all later windows.
    """
    total = state
    for reach, direction in (before, -1), (after, 1):
        reach = min(reach, state[0].shape[axis])
        runs, width, covered = state, 1, 0
        while covered < reach:
            if reach & width:
                total = _merge_shifted(reduction, total, runs, axis, direction * (covered + 1))
                covered += width
            if covered < reach:
                runs = _merge_shifted(reduction, runs, runs, axis, direction * width)
                width *= 2
    return total
