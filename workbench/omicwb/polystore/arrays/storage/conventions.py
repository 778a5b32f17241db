"""Decode the CF conventions, where xarray would take a missing value for a measurement."""

import codecs
import contextlib
import logging
import re
import warnings
from typing import Any

import numpy as np
import xarray as xr

from omicwb.errors import UsageError
from omicwb.polystore.arrays import chunking, model
from omicwb.polystore.arrays.convert import numpy_columns

log = logging.getLogger("omicwb")

STRING = "netcdf_string"
"""In the encoding of a variable of NetCDF 4's strings, which are still bytes."""
LETTERS_SHOWN = 60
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
    """Find the type that is meant: NetCDF 3 has only signed integers, and notes the others."""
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


def _take_fills(variable: xr.Variable, is_netcdf: bool) -> Any:
    """Take out the fill values, which writers give in other types, and even as text."""
    notes, dtype = variable.attrs, variable.dtype
    has_own_fill = "_FillValue" in notes or "_Unsigned" in notes
    given = [*np.ravel(notes.pop("_FillValue", [])), *np.ravel(notes.pop("missing_value", []))]
    if is_netcdf and not has_own_fill and dtype.str[1:] in UNWRITTEN:
        given.append(UNWRITTEN[dtype.str[1:]])
    fills = []
    for value in given:
        value = value.item() if isinstance(value, np.generic) else value
        with contextlib.suppress(ValueError, OverflowError):
            value = float(value) if isinstance(value, str | bytes) else value
            if value == value and (dtype.kind == "f" or value == int(value)):
                fills.append(_as_stored(value, variable))
    return np.array(fills, dtype)


def _take_limits(variable: xr.Variable) -> list[tuple[np.ufunc, int]]:
    """Take out the valid range of whole numbers, outside which they are flags."""
    notes = variable.attrs
    limits: list[tuple[np.ufunc, int]] = []
    for name, tests in _RANGES.items():
        given = np.ravel(notes.get(name, []))
        if len(given) == len(tests) and given.dtype.kind in "iu":
            if given.dtype.str[1:] == variable.dtype.str[1:]:
                given = given.astype(_meant_type(variable))
            limits += zip(tests, given.tolist(), strict=True)
            del notes[name]
    return limits


def _has_dates(variable: xr.Variable) -> bool:
    """Tell whether its units count from a date, and not from an event like an inoculation."""
    units = str(variable.attrs.get("units"))
    if not _SINCE.search(units) or not _DATE.search(units) or _CLIMATOLOGY.match(units):
        return False
    notes = {key: variable.attrs[key] for key in ("units", "calendar") if key in variable.attrs}
    try:
        xr.decode_cf(xr.Dataset({"origin": ((), 0, notes)}))
    except ValueError:
        return False
    return True


def _missing(variable: xr.Variable, is_netcdf: bool) -> tuple[xr.Variable, Any]:
    """Put a harmless value for what is missing, and give a mask of it if one is needed."""
    is_float, has_dates = variable.dtype.kind == "f", _has_dates(variable)
    limits = _take_limits(variable) if is_netcdf and not is_float else []
    fills = _take_fills(variable, is_netcdf)
    if not len(fills) and not limits and not has_dates:
        return variable, None
    variable = variable.to_base_variable()
    if not variable._in_memory:
        stored = variable.encoding.get("preferred_chunks", {})
        units = [stored.get(dim, 1) for dim in variable.dims]
        steps = chunking.chunk_shape(variable.shape, 1, units)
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
    _check_encoding(encoding)
    is_string = STRING in variable.encoding
    escaped = []

    def decode(value: Any) -> str | None:
        if not isinstance(value, bytes):
            return None
        if is_string:
            with contextlib.suppress(UnicodeDecodeError):  # NetCDF says that strings are UTF-8
                return value.decode()
        text = value.decode(encoding, "backslashreplace")
        if text.count("\\") > value.count(b"\\"):
            escaped.append(text)
        return text if is_string else text.rstrip(" ")

    values = np.vectorize(decode, [object])(variable.values)
    if escaped:
        log.warning(
            "%s is not %s, so it has escapes, as in %s; give its --encoding, such as latin-1.",
            *(name, encoding, escaped[0][:LETTERS_SHOWN]),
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
            elif STRING in variable.encoding:
                raw[name] = _texts(str(name), variable, encoding or "UTF-8")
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
        dataset[name] = _texts(str(name), dataset.variables[name], its_encoding)
    for name, unit in units.items():
        dataset.variables[name].attrs["units"] = unit
    return dataset
