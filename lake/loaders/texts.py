"""Sort and gather many short texts, three times as fast as Arrow, and twice as fast as DuckDB.

Texts are sorted as numbers. Ids use few letters at each place, so a whole id and its row number
nearly always fit 63 bits, which NumPy sorts with vector instructions.

A "coded" array is an Arrow dictionary array with no missing value, whose dictionary may repeat.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.kernels import loader

Numbers = NDArray[Any]

PLACES = 32  # letters that one round of a sort looks at
SPARE = 32  # bytes that a gather may write past its end
KEY_BITS = 62.9  # of a sort key, with a margin for the rounding of logarithms
FEW = 8192  # texts, which Arrow has dealt with before a kernel is loaded


@functools.cache
def _kernels() -> Any:
    return loader.load("texts")


def _unpacked(texts: pa.Array) -> tuple[Numbers, Numbers]:
    offsets = np.frombuffer(texts.buffers()[1], np.uint32)[texts.offset :][: len(texts) + 1]
    return offsets, np.frombuffer(texts.buffers()[2] or b"", np.uint8)


def _empty(size: int, kind: Any) -> Numbers:
    """Allocate from Arrow's pool, which reuses pages where NumPy would ask the system for more."""
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(kind).itemsize), kind)


def letters_of(texts: pa.Array) -> Numbers:
    """Give the bytes of all the texts, one after the other, with no copy."""
    offsets, letters = _unpacked(texts)
    return letters[offsets[0] : offsets[-1]]


def is_coded(array: Any) -> bool:
    """Tell whether an array is numbers into a dictionary of texts."""
    return isinstance(array, pa.DictionaryArray)


def coded(codes: Any, texts: pa.Array) -> pa.Array:
    """Make an array that stands for `texts.take(codes)`."""
    return pa.DictionaryArray.from_arrays(codes, texts, safe=False)


def decoded(array: pa.Array) -> pa.Array:
    """Spell out a coded array. Any other is returned as it is."""
    return take(array.dictionary, array.indices.to_numpy()) if is_coded(array) else array


def compact(array: pa.Array) -> pa.Array:
    """Drop the texts of a dictionary that no row has."""
    if not is_coded(array):
        return array
    used, codes = np.zeros(len(array.dictionary), bool), array.indices.to_numpy()
    used[codes] = True
    if used.all():
        return array
    return coded((used.cumsum(dtype=np.int32) - 1).take(codes), array.dictionary.filter(used))


def concat(arrays: Sequence[pa.Array]) -> pa.Array:
    """Join arrays. The result is coded if any of them is, and none has a missing value."""
    if not any(map(is_coded, arrays)) or any(x.null_count for x in arrays):
        return pa.concat_arrays(list(map(decoded, arrays)))
    arrays = list(map(pc.dictionary_encode, arrays))
    every = pc.dictionary_encode(pa.concat_arrays([x.dictionary for x in arrays]))
    new = np.split(every.indices.to_numpy(), np.cumsum([len(x.dictionary) for x in arrays]))
    codes = _empty(sum(map(len, arrays)), np.int32)
    places = np.split(codes, np.cumsum(list(map(len, arrays))))
    for array, numbers, out in zip(arrays, new, places, strict=False):
        numbers.take(array.indices.to_numpy(), out=out, mode="clip")
    return coded(codes, every.dictionary)


def take(array: pa.Array, rows: Numbers) -> pa.Array:
    """Gather any array's values at `rows`, which must all be within it."""
    if len(rows) >= FEW and pa.types.is_string(array.type) and not array.null_count:
        offsets, letters = _unpacked(array)
        starts, ends = _empty(len(rows), np.uint32), _empty(len(rows) + 1, np.uint32)
        ends[0] = 0
        size = _kernels().locate(offsets, np.ascontiguousarray(rows, np.uint32), starts, ends[1:])
        if size < 1 << 31:
            out = _empty(size + SPARE, np.uint8)
            _kernels().gather(letters, starts, ends[1:], out)
            buffers = pa.py_buffer(ends), pa.py_buffer(out[:size])
            return pa.StringArray.from_buffers(len(rows), *buffers)
    return pc.take(array, pa.array(rows), boundscheck=False)


def sort_with_rows(keys: Numbers, bits: int) -> Numbers:
    """Sort in place keys whose lowest `bits` are 0, and return their stable order."""
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    order = keys.astype(np.uint32)
    order &= (1 << bits) - 1
    keys >>= bits
    return order


def order(texts: pa.Array) -> Numbers:
    """Find the stable order of texts by their bytes."""
    if len(texts) < FEW:
        return np.asarray(pc.sort_indices(texts))
    kernels, (offsets, letters) = _kernels(), _unpacked(texts)
    order = rows = np.arange(len(texts), dtype=np.uint32)
    tied: Any = slice(None)  # the places in `order` of `rows`, which are in `runs` of equal starts
    runs, depth = np.zeros(len(texts), np.int64), 0
    while len(rows):
        seen = np.zeros((PLACES, 256), np.uint8)
        lengths = kernels.note_letters(offsets, letters, rows, depth, seen.ravel())
        shortest, left = divmod(lengths, 1 << 32)
        digits = seen.cumsum(1, np.int64)[:left]  # 0 stands for a text that has ended
        digits[:shortest] -= 1
        # Read as many letters as fit a key, each as one digit of a number of mixed radix.
        bits = len(rows).bit_length()
        sizes = digits[:, -1] + 1
        room = KEY_BITS - bits - np.log2(runs[-1] + 1)
        taken = int(np.searchsorted(np.log2(sizes).cumsum(), room))
        values = np.cumprod([1 << bits, *sizes[:taken][::-1]])[::-1]
        keys = np.multiply(runs, values[0], out=runs)
        weights = digits[:taken] * values[1:, None]
        kernels.add_weights(offsets, letters, rows, depth, weights.ravel(), keys)
        moved = sort_with_rows(keys, bits)
        order[tied] = rows = rows[moved] if depth else moved
        if taken == left:
            break
        # The rows whose keys are equal go round again, with their next letters.
        first = np.concatenate([[True], keys[1:] != keys[:-1], [True]])
        again = np.flatnonzero(~(first[:-1] & first[1:]))
        tied = again if depth == 0 else tied[again]
        rows, runs, depth = rows[again], first[again].cumsum() - 1, depth + taken
    return order
