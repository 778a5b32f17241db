"""Helpers for the Arrow arrays that a look-up by key gives.

Deciding what a thousand ids are takes less time than planning one query, so it uses these.
They also spare a small command the import of pandas, with which Arrow converts any other value.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.lake.arrow import frames
from omicwb.lake.arrow.frames import whole as whole

Index = NDArray[np.int64]
Mask = NDArray[np.bool_]

BLANK = frames.array([""], pa.string())[0]
_FALSE = frames.from_numpy(np.array([False]))[0]


def as_arrow(values: Any) -> Any:
    """Convert NumPy's numbers or booleans, and give anything else as it is."""
    is_numbers = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    return frames.from_numpy(values) if is_numbers else values


def taken(values: Any, places: Index) -> Any:
    """Take the values at some places, with no copy if that is all of them in order."""
    takes_all = len(places) == len(values) and (np.diff(places) == 1).all()
    return values if takes_all else values.take(as_arrow(places))


def kept(values: Any, keep: Mask) -> Any:
    """Keep some values, with no copy if that is all of them."""
    return values if keep.all() else values.filter(as_arrow(keep))


def texts(values: Iterable[str | None]) -> pa.Array:
    """Make an array of text."""
    return frames.array(list(values), pa.string())


def repeated(text: str | None, size: int) -> pa.Array:
    """Make an array that has one text throughout."""
    return pa.repeat(texts([text])[0], size)


def concat(arrays: Iterable[Any]) -> pa.Array:
    """Join any number of arrays of text."""
    return pa.concat_arrays([texts([]), *map(whole, arrays)])


def mask(flags: Any) -> Mask:
    """Convert booleans to NumPy. A missing value is false."""
    flags = whole(flags)
    return np.array(numbers(flags.fill_null(_FALSE) if flags.null_count else flags))


def numbers(values: Any) -> NDArray[Any]:
    """Convert numbers to NumPy."""
    return frames.to_numpy(whole(values))


def among(values: Any, allowed: Any) -> Mask:
    """Tell whether each value is one of `allowed`."""
    return mask(pc.is_in(values, whole(allowed)))


def in_any_case(values: Any, names: Any) -> pa.Array:
    """List the distinct `values` that are among `names`, whatever their letter case."""
    values = values.unique()
    return values.filter(among(pc.ascii_upper(values), pc.ascii_upper(names)))


def codes(values: Any) -> tuple[Index, pa.Array]:
    """Return each value's place among the distinct ones, and those."""
    coded = pc.dictionary_encode(whole(values), null_encoding="encode")
    return numbers(coded.indices).astype(np.int64), coded.dictionary


def sorted_codes(values: pa.Array) -> tuple[Index, pa.Array]:
    """Do as `codes`, with the distinct values in order. None may be missing."""
    order = pc.sort_indices(values)
    values = values.take(order)
    is_first = starts(pa.table([values], ["value"]), ["value"])
    code = np.zeros(len(values), np.int64)
    code[numbers(order).view(np.int64)] = np.cumsum(is_first) - 1
    return code, kept(values, is_first)


def pairs(left: Any, right: Any) -> tuple[Index, Index]:
    """Find the places of equal values, in the order of `left`."""
    # One pass over both is twice as fast as `index_in`.
    code, values = codes(pa.concat_arrays([whole(left), whole(right)]))
    missing = len(values)
    left_code = np.where(mask(left.is_valid()), code[: len(left)], missing)
    return number_pairs(left_code, code[len(left) :], missing + 1)


def number_pairs(left: Index, right: Index, size: int) -> tuple[Index, Index]:
    """Do as `pairs`, for whole numbers below `size`."""
    counts = np.bincount(right, minlength=size)
    repeats = counts[left]
    first_in_right = (np.cumsum(counts) - counts)[left]
    first_in_result = np.cumsum(repeats) - repeats
    places = np.repeat(first_in_right - first_in_result, repeats) + np.arange(repeats.sum())
    if (right[1:] < right[:-1]).any():
        # Without equal values, the faster sort is as good as a stable one.
        places = np.argsort(right, kind="stable" if counts.max() > 1 else None)[places]
    return np.repeat(np.arange(len(left)), repeats), places


def starts(rows: pa.Table, keys: Sequence[str]) -> Mask:
    """Tell where each run of equal keys begins."""
    is_first: Mask = np.arange(len(rows)) == 0
    if len(rows) < 2:
        return is_first
    for key in keys:
        column = whole(rows[key])
        current, previous = column[1:], column[:-1]
        is_first[1:] |= mask(pc.not_equal(current, previous))
        if column.null_count:
            is_first[1:] |= mask(pc.xor(current.is_null(), previous.is_null()))
    return is_first


def ordered(rows: pa.Table, *keys: str) -> pa.Table:
    """Sort rows by some columns. Missing values come last."""
    return rows.sort_by([(key, "ascending") for key in keys])


def distinct(rows: pa.Table, *keys: str, then: Sequence[str] = ()) -> pa.Table:
    """Sort rows by `keys`, and keep one for each: the first in the order of `then`."""
    rows = ordered(rows, *keys, *then)
    return kept(rows, starts(rows, keys))


def flattened(lists: Any) -> tuple[Index, pa.Array]:
    """Return the row of every item of every list, and the items."""
    lists = whole(lists)
    return numbers(pc.list_parent_indices(lists)), pc.list_flatten(lists)


def replaced(rows: pa.Table, /, **columns: Any) -> pa.Table:
    """Replace or add columns."""
    columns = {name: as_arrow(values) for name, values in columns.items()}
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)


def join(left: pa.Table, key: str, right: pa.Table, other: str) -> pa.Table:
    """Join rows whose `key` equals `other`, in the order of `left`. The right's columns win."""
    left_row, right_row = pairs(left[key], right[other])
    added = {name: right[name].take(right_row) for name in right.column_names if name != other}
    return replaced(left.take(left_row), **added)
