"""Turn columns of text into numbers, truth values and dates, where that loses nothing."""

import contextlib
import json
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.tabular.headers import MISSING


def _number(mark: str, thousands: str, fraction: bool = True) -> str:
    # A leading zero, or more digits than a number can hold, is the sign of an id.
    digits = 15 if fraction else 18
    whole = rf"(0|[1-9]\d{{0,{digits - 1}}}|[1-9]\d{{0,2}}([{thousands}' \pZ]\d{{3}}){{1,4}})"
    if not fraction:
        return rf"[-+\x{{2212}}]?{whole}"
    body = rf"({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?[012]?\d{{1,2}}|[eE]-\d+)?"
    return rf"[-+\x{{2212}}]?({body}|(?i:inf|infinity))"


_DAY, _MONTH, _TIME = (
    r"(0?[1-9]|[12]\d|3[01])",
    r"(0?[1-9]|1[012])",
    r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?",
)
# The ways to read a column, by the text that each takes. The first that fits is chosen.
READINGS = {
    "integer": r"-?(0|[1-9]\d{0,17})",
    "integer.": _number(".", ",", fraction=False),
    "integer,": _number(",", ".", fraction=False),
    "number.": _number(".", ","),
    "number,": _number(",", "."),
    "truth": "(?i:true|false)",
    "%Y-%m-%d": rf"\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}",
    "%d-%m-%Y": rf"{_DAY}[-/.]{_MONTH}[-/.]\d{{4}}",
    "%m-%d-%Y": rf"{_MONTH}[-/]{_DAY}[-/]\d{{4}}",
    "%d-%b-%Y": rf"{_DAY}[- ][A-Za-z]{{3,9}}[- ]\d{{4}}",
    "time": rf"\d{{4}}-\d\d-\d\d({_TIME})?",
    "zoned time": rf"\d{{4}}-\d\d-\d\d{_TIME}(Z|[-+]\d\d(:?\d\d)?)",
}
NUMBERS = tuple(READINGS)[:5]
LISTS = {
    "integers": (r"-?\d{1,18}", pa.int64()),
    "numbers": (r"-?\d[-+.\de]*", pa.float64()),
    "texts": (r'"([^"\\]|\\.)*"', pa.string()),
}
READINGS |= {name: rf"\[(({item}|null)(, )?)*\]" for name, (item, _) in LISTS.items()}


def present(column: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(column, pa.array(MISSING)), None, column)


def fits(column: pa.Array, reading: str) -> pa.Array:
    return pc.match_substring_regex(column, f"^({READINGS[reading]})$")


def readings(column: pa.Array, among: Collection[str] = READINGS) -> set[str]:
    """The readings that take every value. An empty column has all."""
    head = present(column[:64])
    found = {x for x in among if pc.all(fits(head, x), min_count=0).as_py()}
    values = present(pc.unique(column)) if found else head
    found = {x for x in found if pc.all(fits(values, x), min_count=0).as_py()}
    for reading in found - {*NUMBERS, *LISTS}:
        try:
            convert(values, reading)
        except pa.ArrowInvalid:
            found.remove(reading)
    return found


def _is_either(found: set[str], thousands: str) -> bool:
    """Whether a column is like 1,234 or 1.234: whole numbers only if that marks thousands."""
    other = "." if thousands == "," else ","
    wholes = found & {"integer.", "integer,"}
    return {"number.", "number,"} <= found and wholes == {f"integer{other}"}


def decimal_mark(columns: Mapping[str, set[str]], separator: str) -> str:
    """The marks that some column shows, with `?` if a comma is too little to go by.

    Among tabs, `1,2` is often a list, and so does not prove that `1.234` beside it is 1234.
    """
    if separator == ",":
        return "."
    marks = "".join(
        x for x, y in (".,", ",.")
        if any(f"number{x}" in found and f"number{y}" not in found for found in columns.values())
    )  # fmt: skip
    return ",?" if marks == "," and separator != ";" else marks


def choose(found: set[str], mark: str, separator: str) -> str | None:
    """A column's reading, "text", or None where it could be two things, as 1,234 can."""
    if mark == "." or (separator == "json" and mark != ","):
        found = found - {"integer,", "number,"}
    if not found or {"time", "%d-%b-%Y"} <= found:  # only a column with no value fits both
        return "text"
    if mark == ".," and "number," in found and "number." not in found:
        return None
    if "integer" not in found and {"number.", "number,"} <= found:
        if (_is_either(found, ",") and mark in ("", ".,")) or (
            _is_either(found, ".") and "?" in mark
        ):
            return None
        found = {x for x in found if x.endswith(mark[:1] or ".")}
    if {"%d-%m-%Y", "%m-%d-%Y"} <= found:
        return None
    return next(x for x in READINGS if x in found)


def convert(column: pa.Array, reading: str) -> pa.Array:
    if reading == "text":
        return column
    column = present(column)
    if reading in NUMBERS:
        kind = pa.int64() if reading.startswith("integer") else pa.float64()
        if reading in ("integer", "number."):
            with contextlib.suppress(pa.ArrowInvalid):
                return column.cast(kind)
        other = "." if reading[-1] == "," else ","
        column = pc.replace_substring_regex(column, rf"[{other}' \pZ]|^\+", "")
        return pc.replace_substring(pc.replace_substring(column, ",", "."), "\u2212", "-").cast(
            kind
        )
    if reading in LISTS:
        lists = [cell and json.loads(cell) for cell in column.to_pylist()]
        return pa.array(lists, pa.list_(LISTS[reading][1]))
    if reading == "truth":
        return pc.equal(pc.ascii_lower(column), "true")
    if reading.endswith("time"):
        return column.cast(pa.timestamp("us", "UTC" if reading == "zoned time" else None))
    column = pc.replace_substring_regex(column, "[/. ]", "-")
    dates = pc.strptime(column, reading, "s")
    day = pc.list_element(pc.split_pattern(column, "-"), reading.split("-").index("%d"))
    if pc.any(pc.not_equal(pc.day(dates), day.cast(pa.int64()))).as_py():
        raise pa.ArrowInvalid("strptime took 30 February as a day in March")
    return dates.cast(pa.date32())
