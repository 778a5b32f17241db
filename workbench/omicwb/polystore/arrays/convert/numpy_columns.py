"""Convert columns to and from NumPy, with masks where a type has no null."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Column, Mask, Values

TYPE = "arrow_type"
"""The note on a variable whose dtype does not tell its type, as with a time zone."""
MASK = "mask_of"
"""The note on a mask: the name of the variable whose nulls it marks, or CELLS."""
CELLS = "(cells)"
SOURCE = "arrow_source"
"""In the encoding of whole numbers or booleans that were made floats: their type and, if they are
lazy, the name of the floats' Dask array and the variables of the exact values and their nulls."""

SECONDS_A_DAY = 86400


def parse_type(name: str) -> pa.DataType | None:
    """Read a type as `str` spells it, or give None."""
    if found := re.fullmatch(r"timestamp\[(s|[mun]s), tz=(.+)\]", name):
        return pa.timestamp(*found.groups())
    if found := re.fullmatch(r"(decimal(?:32|64|128|256))\((\d+), (-?\d+)\)", name):
        return getattr(pa, found[1])(int(found[2]), int(found[3]))
    if found := re.fullmatch(r"list<\w+: (.+)>", name):
        return None if (item := parse_type(found[1])) is None else pa.list_(item)
    try:
        return pa.type_for_alias(name)
    except ValueError:
        return None


def dtype_of(kind: pa.DataType) -> np.dtype[Any]:
    """Give the dtype in which xarray and Zarr hold an Arrow type."""
    if types.is_date(kind):
        return np.dtype("M8[s]" if types.is_date32(kind) else "M8[ms]")
    if types.is_timestamp(kind) or types.is_duration(kind) or types.is_time(kind):
        return np.dtype(f"{'M' if types.is_timestamp(kind) else 'm'}8[{kind.unit}]")
    return blocks.raw_type(kind)


def type_of(dtype: np.dtype[Any]) -> pa.DataType:
    """Give the Arrow type that a dtype usually stands for."""
    return pa.string() if dtype.kind in "OSTU" else pa.from_numpy_dtype(dtype)


def type_note(kind: pa.DataType) -> dict[str, str]:
    """Make the note that gives a variable's type, if its dtype does not."""
    return {} if type_of(dtype_of(kind)) == kind else {TYPE: str(kind)}


def has_own_null(kind: pa.DataType) -> bool:
    """Tell whether NumPy has a missing value of this type, NaN or NaT, so it needs no mask."""
    return dtype_of(kind).kind in "fmM"


def to_numpy(column: Column, present: Mask = None, fill: int = 0) -> Values:
    """Convert a column. What is missing is NaN, NaT or None; in whole numbers, `fill`."""
    values, dtype = blocks.raw(column), dtype_of(column.type)
    if dtype.kind in "mM":
        values = values.astype(np.int64, copy=False)
        values = (values * SECONDS_A_DAY if types.is_date32(column.type) else values).view(dtype)
    if (valid := blocks.both(blocks.validity(column), present)) is None:
        return values
    filler = {"f": np.nan, "m": "NaT", "M": "NaT", "O": None}.get(dtype.kind, fill)
    return np.where(valid, values, np.array(filler, dtype))


def from_numpy(values: Values, kind: pa.DataType, nulls: Mask = None) -> pa.Array:
    """Convert values to a column, in which NaN, NaT and those that `nulls` marks are null."""
    valid = None if nulls is None else ~nulls
    if values.dtype.kind in "mM":
        valid = blocks.both(valid, ~np.isnat(values))
        values = values.astype(dtype_of(kind), copy=False).view(np.int64)
        values = values // SECONDS_A_DAY if types.is_date32(kind) else values
    return blocks.arrow(values, kind, valid)
