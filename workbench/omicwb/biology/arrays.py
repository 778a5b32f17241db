"""Joins and groups on Arrow arrays. A query engine would take longer to start than these to run."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.lake.arrow.frames import whole as whole

Index = NDArray[np.int64]
Mask = NDArray[np.bool_]


def taken(values: Any, places: Index) -> Any:
    """As `take`, with no copy if that would take all in order, as it mostly does."""
    every = len(places) == len(values) and (np.diff(places) == 1).all()
    return values if every else values.take(places)


def texts(values: Iterable[str | None]) -> pa.Array:
    return pa.array(values, pa.string())


def same(text: str | None, size: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.string()), size)


def concat(arrays: Iterable[Any]) -> pa.Array:
    return pa.concat_arrays([texts([]), *map(whole, arrays)])


def mask(flags: Any) -> Mask:
    """A missing value is false."""
    flags = whole(flags)
    return np.array(numbers(flags.fill_null(False) if flags.null_count else flags))


def numbers(values: Any) -> NDArray[Any]:
    return np.asarray(whole(values).to_numpy(zero_copy_only=False))


def among(values: Any, allowed: Any) -> Mask:
    return mask(pc.is_in(values, whole(allowed)))


def in_any_case(values: Any, names: Any) -> pa.Array:
    """Give the distinct `values` that are among `names`, whatever their letter case."""
    values = values.unique()
    return values.filter(among(pc.ascii_upper(values), pc.ascii_upper(names)))


def codes(values: Any) -> tuple[Index, pa.Array]:
    """Each value's place among the distinct ones, and those."""
    coded = pc.dictionary_encode(whole(values), null_encoding="encode")
    return numbers(coded.indices).astype(np.int64), coded.dictionary


def ranks(values: pa.Array) -> tuple[Index, pa.Array]:
    """As `codes`, with the distinct values in order. None may be missing."""
    order = pc.sort_indices(values)
    values, rank = values.take(order), np.zeros(len(values), np.int64)
    first = starts(pa.table([values], ["value"]), ["value"])
    rank[numbers(order).view(np.int64)] = np.cumsum(first) - 1
    return rank, values if first.all() else values.filter(first)


def pairs(left: Any, right: Any) -> tuple[Index, Index]:
    """The places of equal values, in the order of `left`."""
    # One pass over both is twice as fast as `index_in`.
    code, distinct = codes(pa.concat_arrays([whole(left), whole(right)]))
    ours = np.where(mask(left.is_valid()), code[: len(left)], len(distinct))
    return spread(ours, code[len(left) :], len(distinct) + 1)


def spread(left: Index, right: Index, size: int) -> tuple[Index, Index]:
    """As `pairs`, for whole numbers below `size`."""
    counts = np.bincount(right, minlength=size)
    repeats = counts[left]
    shift = (np.cumsum(counts) - counts)[left] - (np.cumsum(repeats) - repeats)
    places = np.repeat(shift, repeats) + np.arange(repeats.sum())
    if (right[1:] < right[:-1]).any():
        # Without equal values, the faster sort is as good as a stable one.
        places = np.argsort(right, kind="stable" if counts.max() > 1 else None)[places]
    return np.repeat(np.arange(len(left)), repeats), places


def starts(rows: pa.Table, keys: Sequence[str]) -> Mask:
    """Where each run of equal keys begins."""
    first: Mask = np.arange(len(rows)) == 0
    for column in (whole(rows[key]) for key in keys if len(rows) > 1):
        this, last = column[1:], column[:-1]
        first[1:] |= mask(pc.not_equal(this, last))
        if column.null_count:
            first[1:] |= mask(pc.xor(this.is_null(), last.is_null()))
    return first


def ordered(rows: pa.Table, *keys: str) -> pa.Table:
    """Sorted by `keys`; `-score` is descending. Missing values come last."""
    return rows.sort_by(
        [(x.lstrip("-"), "descending" if x[0] == "-" else "ascending") for x in keys]
    )


def distinct(rows: pa.Table, *keys: str, then: Sequence[str] = ()) -> pa.Table:
    """Sorted by `keys`, with one row for each: the first in the order of `then`."""
    rows = ordered(rows, *keys, *then)
    first = starts(rows, keys)
    return rows if first.all() else rows.filter(first)


def gathered(group: Index, values: Any, size: int) -> pa.Array:
    """For each of `size` groups, a sorted list of its distinct values."""
    rows = distinct(pa.table({"group": group, "value": values}).drop_null(), "group", "value")
    offsets = np.searchsorted(numbers(rows["group"]), np.arange(size + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, whole(rows["value"]))


def flattened(lists: Any) -> tuple[Index, pa.Array]:
    """Every item of every list, after the number of its row."""
    lists = whole(lists)
    return numbers(pc.list_parent_indices(lists)), pc.list_flatten(lists)


def replaced(rows: pa.Table, /, **columns: Any) -> pa.Table:
    return pa.table(columns_of(rows) | columns)


def columns_of(rows: pa.Table) -> dict[str, Any]:
    return dict(zip(rows.column_names, rows.columns, strict=True))


def join(left: pa.Table, key: str, right: pa.Table, other: str, outer: bool = False) -> pa.Table:
    """In the order of `left`. With `outer`, its rows that match nothing stay."""
    ours, theirs = pairs(left[key], right[other])
    if outer:
        alone = np.flatnonzero(np.bincount(ours, minlength=len(left)) == 0)
        order = np.argsort(ours := np.concatenate([ours, alone]), kind="stable")
        ours, theirs = ours[order], np.concatenate([theirs, np.full(len(alone), -1)])[order]
    places = pa.array(theirs, mask=theirs < 0)
    return replaced(left.take(ours), **columns_of(right.drop_columns(other).take(places)))
