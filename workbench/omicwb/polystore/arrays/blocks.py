"""Hold a box of cells in memory: one flat Arrow column for each attribute, in row-major order.

Arrow holds every type and its nulls, so a cast copies nothing, and NumPy views the same bytes.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omicwb.lake.arrow.frames import whole

Column = Any  # an Arrow array, chunked or not
Values = NDArray[Any]
Mask = NDArray[np.bool_] | None  # None is true everywhere
Region = tuple[range, ...]
Pick = range | NDArray[np.int64]  # positions along one axis

_VALIDITY_BUFFER, _VALUES_BUFFER = 0, 1


@dataclass
class Block:
    """A box of cells. `present` is false for empty cells, whose values mean nothing."""

    shape: tuple[int, ...]
    columns: dict[str, Column]
    present: Mask = None

    @property
    def size(self) -> int:
        """The number of cells, empty or not."""
        return math.prod(self.shape)

    @property
    def count(self) -> int:
        """The number of cells that are not empty."""
        return self.size if self.present is None else int(np.count_nonzero(self.present))

    def select(self, names: Sequence[str]) -> "Block":
        """Keep only these attributes."""
        return Block(self.shape, {name: self.columns[name] for name in names}, self.present)

    def __reduce__(self) -> tuple[Any, ...]:
        # A slice would be pickled with all that it was cut from.
        copies = {name: pa.concat_arrays([whole(column)]) for name, column in self.columns.items()}
        return Block, (self.shape, copies, self.present)


def shape_of(picks: Sequence[Pick]) -> tuple[int, ...]:
    """Count the cells along each axis of a region."""
    return tuple(map(len, picks))


def concatenate(columns: Sequence[Column], kind: pa.DataType) -> pa.ChunkedArray:
    """Put columns end to end, without copying them."""
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    return pa.chunked_array(chunks, kind)


def both(first: Mask, second: Mask) -> Mask:
    """Mark the cells that both masks mark."""
    if first is None:
        return second
    return first if second is None else first & second


@functools.cache
def raw_type(kind: pa.DataType) -> np.dtype[Any]:
    """Give NumPy's view of a type: times are their ticks, and what has no fixed size an object."""
    types = pa.types
    if types.is_boolean(kind):
        return np.dtype(bool)
    if types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}")
    if types.is_unsigned_integer(kind):
        return np.dtype(f"u{kind.byte_width}")
    if types.is_integer(kind) or (types.is_temporal(kind) and not types.is_interval(kind)):
        return np.dtype(f"i{kind.byte_width}")
    return np.dtype(object)


def _unpack_bits(column: pa.Array, buffer: int) -> NDArray[np.bool_]:
    first_byte, skip = divmod(column.offset, 8)
    packed = np.frombuffer(column.buffers()[buffer], np.uint8)[first_byte:]
    bits = np.unpackbits(packed, count=skip + len(column), bitorder="little")
    return bits[skip:].view(bool)


def _pack_bits(bits: Values) -> pa.Buffer:
    return pa.py_buffer(np.packbits(bits, bitorder="little"))


def validity(column: Column) -> Mask:
    """Mark the values that are not null."""
    return _unpack_bits(whole(column), _VALIDITY_BUFFER) if column.null_count else None


def raw(column: Column) -> Values:
    """View a column's values, which must not be changed. Those under nulls mean nothing."""
    column = whole(column)
    dtype = raw_type(column.type)
    if not len(column):
        return np.empty(0, dtype)
    if dtype.kind == "b":
        return _unpack_bits(column, _VALUES_BUFFER)
    if dtype.kind != "O":
        buffer = column.buffers()[_VALUES_BUFFER]
        return np.frombuffer(buffer, dtype, len(column), column.offset * dtype.itemsize)
    if pa.types.is_nested(column.type):
        return np.fromiter(column.to_pylist(), object, len(column))
    values: Values = column.to_numpy(zero_copy_only=False)
    return values


def arrow(values: Values, kind: pa.DataType | None = None, valid: Mask = None) -> pa.Array:
    """Make a column of raw values, with NaN as null. `pa.array` would import pandas."""
    if kind is None:
        kind = pa.from_numpy_dtype(values.dtype)
    dtype = raw_type(kind)
    values = np.ravel(values).astype(dtype, copy=False)
    if valid is not None:
        valid = np.ravel(valid)
    if dtype.kind == "O":
        if valid is not None:
            values = np.where(valid, values, None)  # type: ignore[call-overload]
        return pa.array(values, kind, from_pandas=True)
    if dtype.kind == "f" and (missing := np.isnan(values)).any():
        valid = both(valid, ~missing)
    data = _pack_bits(values) if dtype.kind == "b" else pa.py_buffer(values)
    bitmap = None if valid is None or valid.all() else _pack_bits(valid)
    return pa.Array.from_buffers(kind, len(values), [bitmap, data])


def without_nan(column: Column) -> Column:
    """Replace NaN with null, as engines disagree on how NaN compares."""
    if not pa.types.is_floating(column.type):
        return column
    if isinstance(column, pa.ChunkedArray):
        return concatenate([without_nan(chunk) for chunk in column.chunks], column.type)
    values = raw(column)
    has_nan = len(values) and np.isnan(values.max())
    return arrow(values, column.type, validity(column)) if has_nan else column


def take(column: Column, index: Values, valid: Mask = None) -> Column:
    """Take the values at `index`, with nulls where `valid` is false."""
    if raw_type(column.type).kind != "O" and not column.null_count and len(column):
        return arrow(raw(column).take(index), column.type, valid)
    return column.take(arrow(index, valid=valid))


def _flat_range(shape: Sequence[int], picks: Sequence[Pick]) -> range | None:
    """Find the flat places of the picked cells, if they lie side by side."""
    start, size = 0, 1
    for length, pick in zip(shape, picks, strict=True):
        if not isinstance(pick, range) or (size > 1 and len(pick) < length):
            return None
        start = start * length + pick.start
        size *= len(pick)
    return range(start, start + size)


def _flat_places(shape: Sequence[int], picks: Sequence[Pick]) -> NDArray[np.int64]:
    index = np.zeros(1, np.int64)
    for length, pick in zip(shape, picks, strict=True):
        positions = np.arange(pick.start, pick.stop) if isinstance(pick, range) else pick
        index = (index[:, None] * length + positions).ravel()
    return index


def cut(block: Block, picks: Sequence[Pick]) -> Block:
    """Cut the picked cells out of a block, without a copy if they lie side by side."""
    index: Any
    if (span := _flat_range(block.shape, picks)) is not None:
        index = slice(span.start, span.stop)
        columns = {name: column[index] for name, column in block.columns.items()}
    else:
        index = _flat_places(block.shape, picks)
        columns = {name: take(column, index) for name, column in block.columns.items()}
    present = None if block.present is None else block.present[index]
    return Block(shape_of(picks), columns, present)


def assemble(
    shape: tuple[int, ...],
    types: Mapping[str, pa.DataType],
    places: Sequence[Sequence[Pick]],
    *pieces: Block,
) -> Block:
    """Put each piece in its place. Cells that none covers are empty."""
    columns = {
        name: concatenate([piece.columns[name] for piece in pieces], kind)
        for name, kind in types.items()
    }
    present = None
    if any(piece.present is not None for piece in pieces):
        present = np.concatenate([presence(piece) for piece in pieces])
    covered = sum(piece.size for piece in pieces)
    are_in_order = all(_flat_range(shape, place) is not None for place in places)
    if covered == math.prod(shape) and are_in_order:
        return Block(shape, columns, present)
    flat = [_flat_places(shape, place) for place in places] or [np.empty(0, np.int64)]
    return scatter(Block((covered,), columns, present), np.concatenate(flat), shape)


def presence(block: Block) -> NDArray[np.bool_]:
    """Mark the cells that are not empty, even if that is all of them."""
    return np.ones(block.size, bool) if block.present is None else block.present


def scatter(rows: Block, places: Values, shape: tuple[int, ...]) -> Block:
    """Put rows at flat places. Of rows that share one, only the last is kept."""
    index = np.full(math.prod(shape), -1)
    index[places] = np.arange(len(places))
    if rows.present is not None:
        index[places[~rows.present]] = -1
    present = None if index.min(initial=0) >= 0 else index >= 0
    columns = {name: take(column, index, present) for name, column in rows.columns.items()}
    return Block(shape, columns, present)


def _broadcast_values(values: Values, axes: Sequence[int], shape: tuple[int, ...]) -> Values:
    ordered = values.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
    upright = ordered.reshape([size if axis in axes else 1 for axis, size in enumerate(shape)])
    return np.broadcast_to(upright, shape).ravel()


def broadcast(block: Block, axes: Sequence[int], shape: tuple[int, ...]) -> Block:
    """Repeat a block that lies along `axes` over the other axes of `shape`."""
    if block.size == math.prod(shape) and list(axes) == sorted(axes):
        return Block(shape, block.columns, block.present)
    columns, index = {}, None
    for name, column in block.columns.items():
        if raw_type(column.type).kind in "iu" and not column.null_count:
            columns[name] = arrow(_broadcast_values(raw(column), axes, shape), column.type)
            continue
        if index is None:
            index = _broadcast_values(np.arange(block.size), axes, shape)
        columns[name] = take(column, index)
    present = None if block.present is None else _broadcast_values(block.present, axes, shape)
    return Block(shape, columns, present)
