"""The CF conventions, where xarray's decoding would take a missing value for a measurement."""

import codecs
import contextlib
import logging
import re
import warnings
from typing import Any

import numpy as np
import xarray as xr

from omicwb.errors import UsageError
from omicwb.polystore.arrays import model
from omicwb.polystore.arrays.convert import numpy_columns

log = logging.getLogger("omicwb")

UNWRITTEN = {
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
}
"""What NetCDF puts in cells that nobody wrote, unless a variable has a `_FillValue`."""
_RANGES: dict[str, list[np.ufunc]] = {
    "valid_min": [np.less],
    "valid_max": [np.greater],
    "valid_range": [np.less, np.greater],
}
_SINCE = re.compile(r"\ssince\s", re.I)
_DATE = re.compile(r"\d{4}|\d-\d+-\d")
_CLIMATOLOGY = re.compile(r"\s*(month|year)s? since |.* since 0+-", re.I)
"""Climatologies count in months, which have no one length, or from a year 0."""


def _meant_type(variable: xr.Variable) -> np.dtype[Any]:
    """NetCDF 3 has only signed integers, and notes which of them are meant as unsigned."""
    kind = {"true": "u", "false": "i"}.get(str(variable.attrs.get("_Unsigned")).lower())
    stored: np.dtype[Any] = variable.dtype
    if kind and stored.kind in "iu":
        return np.dtype(f"{kind}{stored.itemsize}")
    return stored


def _as_stored(value: float, variable: xr.Variable) -> Any:
    """Give a number in the variable's type, whether it is written with a sign or as it is meant."""
    with contextlib.suppress(OverflowError):
        return variable.dtype.type(value)
    return _meant_type(variable).type(value).astype(variable.dtype)


def _fills(variable: xr.Variable, is_netcdf: bool) -> Any:
    """In the variable's own type, as writers give them in others, and even as text."""
    notes, dtype = variable.attrs, variable.dtype
    given = [y for x in ("_FillValue", "missing_value") for y in np.ravel(notes.get(x, []))]
    if is_netcdf and not {"_FillValue", "_Unsigned"} & {*notes} and dtype.str[1:] in UNWRITTEN:
        given.append(UNWRITTEN[dtype.str[1:]])
    variable.attrs = {x: y for x, y in notes.items() if x not in ("_FillValue", "missing_value")}
    fills = []
    for value in (x.item() if isinstance(x, np.generic) else x for x in given):
        with contextlib.suppress(ValueError, OverflowError):
            value = float(value) if isinstance(value, str | bytes) else value
            if value == value and (dtype.kind == "f" or value == int(value)):
                fills.append(_as_stored(value, variable))
    return np.array(fills, dtype)


def _limits(variable: xr.Variable) -> list[tuple[np.ufunc, int]]:
    """Whole numbers outside their valid range are flags. A range of floats is not theirs."""
    notes = variable.attrs
    found: list[tuple[np.ufunc, int]] = []
    for name, tests in _RANGES.items():
        given = np.ravel(notes.get(name, []))
        if len(given) == len(tests) and given.dtype.kind in "iu":
            if given.dtype.str[1:] == variable.dtype.str[1:]:
                given = given.astype(_meant_type(variable))
            found += zip(tests, given.tolist(), strict=True)
            del notes[name]
    return found


def _has_dates(variable: xr.Variable) -> bool:
    """Whether its units count from a date, and not from an event such as an inoculation."""
    units = str(variable.attrs.get("units"))
    if not _SINCE.search(units) or not _DATE.search(units) or _CLIMATOLOGY.match(units):
        return False
    notes = {x: y for x, y in variable.attrs.items() if x in ("units", "calendar")}
    try:
        xr.decode_cf(xr.Dataset({"origin": ((), 0, notes)}))
    except ValueError:
        return False
    return True


def _missing(variable: xr.Variable, is_netcdf: bool) -> tuple[xr.Variable, Any]:
    """The variable with a harmless value for what is missing, and where that is, or None."""
    is_float, has_dates = variable.dtype.kind == "f", _has_dates(variable)
    limits = _limits(variable) if is_netcdf and not is_float else []
    if not len(fills := _fills(variable, is_netcdf)) and not limits and not has_dates:
        return variable, None
    variable = variable.to_base_variable()
    if not variable._in_memory:
        stored = variable.encoding.get("preferred_chunks", {})
        steps = model.chunk_shape(variable.shape, 1, [stored.get(x, 1) for x in variable.dims])
        variable = variable.chunk(dict(zip(variable.dims, steps, strict=True)))
    data = variable.data
    nulls = np.isin(data, fills)
    for test, limit in limits:
        nulls = nulls | test(data.astype(_meant_type(variable)), limit)
    blank = np.nan if is_float else 0
    if has_dates:
        # Some calendars decode NaN as their origin, and that may lie too early for a timestamp.
        nulls = nulls | np.isnan(data)
        blank = 0 if nulls.all() else np.asarray(data[~nulls].max()).item()
    filled = variable.copy(data=np.where(nulls, variable.dtype.type(blank), data))
    return filled, None if is_float and not has_dates else nulls


def _iso(date: Any) -> str | None:
    return date.isoformat(" ") if hasattr(date, "isoformat") else None


def _texts(name: str, variable: xr.Variable, encoding: str) -> xr.Variable:
    """Decode characters. A byte that the encoding lacks is kept as an escape."""
    escaped = []

    def text(value: Any) -> str | None:
        if not isinstance(value, bytes):
            return None
        found = value.decode(encoding, "backslashreplace")
        if found.count("\\") > value.count(b"\\"):
            escaped.append(found)
        return found.rstrip(" ")

    values = np.vectorize(text, [object])(variable.values)
    if escaped:
        log.warning(
            "%s is not %s, so it has escapes, as in %s; give its --encoding, such as latin-1.",
            *(name, encoding, escaped[0][:60]),
        )
    return xr.Variable(variable.dims, values, variable.attrs)


def _check_encoding(encoding: str) -> None:
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise UsageError(
            f"there is no encoding {encoding}; give one like --encoding latin-1"
        ) from None


def decoded(raw: xr.Dataset, is_netcdf: bool, encoding: str | None = None) -> xr.Dataset:
    """Decode a file's variables. Whole numbers that are not packed stay whole, beside a mask."""
    units, masks, encodings = {}, {}, {}
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        for name, variable in list(raw.variables.items()):
            if _SINCE.search(str(variable.attrs.get("units"))) and not _has_dates(variable):
                units[name] = variable.attrs.pop("units")
            if variable.dtype.kind in "iuf":
                raw[name], masks[name] = _missing(variable, is_netcdf)
            elif variable.dtype.kind == "S":  # how NetCDF 3 holds text
                declared = variable.attrs.pop("_Encoding", "UTF-8")
                encodings[name] = encoding or declared
        dataset = xr.decode_cf(raw)
    for name, nulls in masks.items():
        variable = dataset.variables[name]
        if nulls is None or (name in dataset.dims and not nulls.any()):
            continue
        if variable.dtype.kind in "iu":
            mask = model.unused(f"{name}_null", map(str, dataset.variables))
            dataset.coords[mask] = variable.dims, nulls, {numpy_columns.MASK: name}
            continue
        variable = variable.to_base_variable().where(xr.Variable(variable.dims, ~nulls))  # type: ignore[no-untyped-call]
        if variable.dtype == object:  # the dates of a model's calendar
            texts = np.frompyfunc(_iso, 1, 1)
            variable = xr.apply_ufunc(
                texts, variable, dask="parallelized", output_dtypes=[object], keep_attrs=True
            )
        dataset[name] = variable
    for name, its_encoding in encodings.items():
        _check_encoding(its_encoding)
        dataset[name] = _texts(str(name), dataset.variables[name], its_encoding)
    for name, unit in units.items():
        dataset.variables[name].attrs["units"] = unit
    return dataset
