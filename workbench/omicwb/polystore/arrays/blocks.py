"""A box of cells in memory: one flat Arrow column for each attribute, in row-major order.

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

from omicwb.lake.arrow.frames import whole as whole

Column = Any  # an Arrow array, chunked or not
Values = NDArray[Any]
Mask = NDArray[np.bool_] | None
Region = tuple[range, ...]
Pick = range | NDArray[np.int64]


@dataclass
class Block:
    """`present` is false for empty cells, whose values mean nothing; None if there are none."""

    shape: tuple[int, ...]
    columns: dict[str, Column]
    present: Mask = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def count(self) -> int:
        return self.size if self.present is None else int(np.count_nonzero(self.present))

    def __reduce__(self) -> tuple[Any, ...]:
        # A slice would be pickled with all that it was cut from.
        columns = {x: pa.concat_arrays([whole(y)]) for x, y in self.columns.items()}
        return Block, (self.shape, columns, self.present)


def joined(columns: Sequence[Column], kind: pa.DataType) -> pa.ChunkedArray:
    return pa.chunked_array([y for x in columns for y in getattr(x, "chunks", [x])], kind)


def both(a: Mask, b: Mask) -> Mask:
    return b if a is None else a if b is None else a & b


@functools.cache
def raw_type(kind: pa.DataType) -> np.dtype[Any]:
    """How NumPy sees a type. Times are their ticks, and what has no fixed size is an object."""
    types = pa.types
    if types.is_boolean(kind):
        return np.dtype(bool)
    if types.is_floating(kind) or types.is_unsigned_integer(kind):
        return np.dtype(f"{'f' if types.is_floating(kind) else 'u'}{kind.byte_width}")
    if types.is_integer(kind) or (types.is_temporal(kind) and not types.is_interval(kind)):
        return np.dtype(f"i{kind.byte_width}")
    return np.dtype(object)


def _bits(column: pa.Array, buffer: int) -> NDArray[np.bool_]:
    skip, packed = column.offset % 8, np.frombuffer(column.buffers()[buffer], np.uint8)
    bits = np.unpackbits(packed[column.offset // 8 :], count=skip + len(column), bitorder="little")
    return bits[skip:].view(bool)


def _packed(bits: Values) -> pa.Buffer:
    return pa.py_buffer(np.packbits(bits, bitorder="little"))


def validity(column: Column) -> Mask:
    return _bits(whole(column), 0) if column.null_count else None


def raw(column: Column) -> Values:
    """The values, not to be changed. Those under nulls mean nothing."""
    column, dtype = whole(column), raw_type(column.type)
    if not len(column):
        return np.empty(0, dtype)
    if dtype.kind == "b":
        return _bits(column, 1)
    if dtype.kind != "O":
        return np.frombuffer(column.buffers()[1], dtype, column.offset + len(column))[
            column.offset :
        ]
    if pa.types.is_nested(column.type):
        return np.fromiter(column.to_pylist(), object, len(column))
    values: Values = column.to_numpy(zero_copy_only=False)
    return values


def arrow(values: Values, kind: pa.DataType | None = None, valid: Mask = None) -> pa.Array:
    """The reverse of `raw`, with NaN as null. `pa.array` would import pandas."""
    kind = pa.from_numpy_dtype(values.dtype) if kind is None else kind
    values, valid = np.ravel(values), None if valid is None else np.ravel(valid)
    if (dtype := raw_type(kind)).kind == "O":
        values = values.astype(object, copy=False)
        values = values if valid is None else np.where(valid, values, None)  # type: ignore[call-overload]
        return pa.array(values, kind, from_pandas=True)
    values = values.astype(dtype, copy=False)
    if dtype.kind == "f" and (missing := np.isnan(values)).any():
        valid = both(valid, ~missing)
    data = _packed(values) if dtype.kind == "b" else pa.py_buffer(values)
    bitmap = None if valid is None or valid.all() else _packed(valid)
    return pa.Array.from_buffers(kind, len(values), [bitmap, data])


def without_nan(column: Column) -> Column:
    """Engines disagree on how NaN compares, so an array has nulls in its place."""
    if not pa.types.is_floating(column.type):
        return column
    if isinstance(column, pa.ChunkedArray):
        return joined([without_nan(x) for x in column.chunks], column.type)
    values = raw(column)
    has_nan = len(values) and np.isnan(values.max())
    return arrow(values, column.type, validity(column)) if has_nan else column


def take(column: Column, index: Values, valid: Mask = None) -> Column:
    if raw_type(column.type).kind != "O" and not column.null_count and len(column):
        return arrow(raw(column).take(index), column.type, valid)
    return column.take(arrow(index, valid=valid))


def positions(pick: Pick) -> NDArray[np.int64]:
    return np.arange(pick.start, pick.stop) if isinstance(pick, range) else pick


def _span(shape: Sequence[int], picks: Sequence[Pick]) -> range | None:
    """Where the picked cells are, if they lie in one run."""
    start, size = 0, 1
    for length, pick in zip(shape, picks, strict=True):
        if not isinstance(pick, range) or (size > 1 and len(pick) < length):
            return None
        start, size = start * length + pick.start, size * len(pick)
    return range(start, start + size)


def _flat(shape: Sequence[int], picks: Sequence[Pick]) -> NDArray[np.int64]:
    index = np.zeros(1, np.int64)
    for length, pick in zip(shape, picks, strict=True):
        index = (index[:, None] * length + positions(pick)).ravel()
    return index


def cut(block: Block, picks: Sequence[Pick]) -> Block:
    shape, present = tuple(map(len, picks)), block.present
    if (span := _span(block.shape, picks)) is not None:
        columns = {x: y.slice(span.start, len(span)) for x, y in block.columns.items()}
        return Block(shape, columns, None if present is None else present[span.start : span.stop])
    index = _flat(block.shape, picks)
    columns = {x: take(y, index) for x, y in block.columns.items()}
    return Block(shape, columns, None if present is None else present[index])


def assemble(
    shape: tuple[int, ...],
    types: Mapping[str, pa.DataType],
    places: Sequence[Sequence[Pick]],
    *pieces: Block,
) -> Block:
    """Put each piece in its place. Cells that none covers are empty."""
    columns = {x: joined([piece.columns[x] for piece in pieces], y) for x, y in types.items()}
    present, size = None, math.prod(shape)
    if any(x.present is not None for x in pieces):
        masks = [np.ones(x.size, bool) if x.present is None else x.present for x in pieces]
        present = np.concatenate(masks)
    rows = Block((sum(x.size for x in pieces),), columns, present)
    if rows.size == size and all(_span(shape, x) is not None for x in places):
        return Block(shape, columns, present)
    flat = [_flat(shape, x) for x in places]
    return scatter(rows, np.concatenate(flat) if flat else np.empty(0, np.int64), shape)


def scatter(rows: Block, places: Values, shape: tuple[int, ...]) -> Block:
    """Put rows at flat places. Of rows that share one, only the last is kept."""
    index = np.full(math.prod(shape), -1)
    index[places] = np.arange(len(places))
    if rows.present is not None:
        index[places[~rows.present]] = -1
    present = None if index.min(initial=0) >= 0 else index >= 0
    return Block(shape, {x: take(y, index, present) for x, y in rows.columns.items()}, present)


def broadcast(values: Values, axes: Sequence[int], shape: tuple[int, ...]) -> Values:
    """Repeat flat values that lie along `axes` over the other axes of `shape`."""
    ordered = values.reshape([shape[x] for x in axes]).transpose(np.argsort(axes))
    upright = ordered.reshape([size if x in axes else 1 for x, size in enumerate(shape)])
    return np.broadcast_to(upright, shape).ravel()


def spread(block: Block, axes: Sequence[int], shape: tuple[int, ...]) -> Block:
    """A block that lies along `axes`, repeated over the other axes of `shape`."""
    if block.size == math.prod(shape) and list(axes) == sorted(axes):
        return Block(shape, block.columns, block.present)
    columns, index = {}, None
    for name, column in block.columns.items():
        if raw_type(column.type).kind in "iu" and not column.null_count:
            columns[name] = arrow(broadcast(raw(column), axes, shape), column.type)
        else:
            index = broadcast(np.arange(block.size), axes, shape) if index is None else index
            columns[name] = take(column, index)
    present = None if block.present is None else broadcast(block.present, axes, shape)
    return Block(shape, columns, present)
