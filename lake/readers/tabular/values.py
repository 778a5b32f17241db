"""Turn columns of text into numbers, truth values and dates, where that loses nothing."""

import contextlib
import json
import logging
import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.arrow import frames
from omicwb.lake.readers.tabular import headers
from omicwb.lake.readers.tabular.evidence import MISSING
from omicwb.lake.readers.tabular.options import EVERY_COLUMN, TableOptions
from omicwb.lake.readers.tabular.swaps import look_swapped

log = logging.getLogger("omicwb")


def _number(mark: str, thousands: str, fraction: bool = True) -> str:
    # A leading zero, or more digits than a number can hold, is the sign of an id.
    digits = 15 if fraction else 18
    whole = rf"(0|[1-9]\d{{0,{digits - 1}}}|[1-9]\d{{0,2}}([{thousands}' \pZ]\d{{3}}){{1,4}})"
    if not fraction:
        return rf"[-+\x{{2212}}]?{whole}"
    body = rf"({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    return rf"[-+\x{{2212}}]?({body}|(?i:inf|infinity))"


_DAY, _MONTH, _TIME = (
    r"(0?[1-9]|[12]\d|3[01])",
    r"(0?[1-9]|1[012])",
    r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?",
)
_CLOCK = r" ([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?"
# The ways to read a column, by the text that each takes. The first that fits is chosen.
READINGS = {
    "integer": r"-?(0|[1-9]\d{0,17})",
    "integer.": _number(".", ",", fraction=False),
    "integer,": _number(",", ".", fraction=False),
    "number.": _number(".", ","),
    "number,": _number(",", "."),
    "truth": "(?i:true|false)",
    "%Y-%m-%d": rf"\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}",
    "%d-%b-%Y": rf"{_DAY}[- ][A-Za-z]{{3,9}}[- ]\d{{4}}",
    "time": rf"\d{{4}}-\d\d-\d\d({_TIME})?",
    "zoned time": rf"\d{{4}}-\d\d-\d\d{_TIME}(Z|[-+]\d\d(:?\d\d)?)",
}
NUMBERS = tuple(READINGS)[:5]
LISTS = {
    "integers": (r"-?\d{1,18}", pa.int64()),
    "numbers": (r"-?(\d{1,15}|\d+\.\d+)(e[-+]\d+)?", pa.float64()),
    "texts": (r'"([^"\\]|\\.)*"', pa.string()),
}
READINGS |= {name: rf"\[(({x}|null)(, ({x}|null))*)?\]" for name, (x, _) in LISTS.items()}
READINGS |= {
    f"{order}-{year}{' time' * timed}": rf"{start}\d{{{digits}}}" + f"({_CLOCK})?" * timed
    for year, digits in (("%Y", 4), ("%y", 2))
    for timed in (False, True)
    for order, start in (
        ("%d-%m", f"{_DAY}[-/.]{_MONTH}[-/.]"),
        ("%m-%d", f"{_MONTH}[-/]{_DAY}[-/]"),
    )
}
# Never chosen: it shows that numbers with a comma could be lists of whole numbers.
READINGS["wholes"] = r"(0|[1-9]\d*)(,(0|[1-9]\d*))*"
# Never chosen: it shows that numbers could be codes, such as the well 1E3 or the clone 2310009E13.
# Programs write an exponent with a sign or after a fraction.
READINGS["codes"] = r"\d+([eE]\d+)?"
_SIGNS = "wholes", "codes"
# Never chosen: dates in digits, in whichever order. `readings` drops it if some look swapped.
_UNSWAPPED = "%either"
READINGS[_UNSWAPPED] = (
    rf"({_DAY}[-/.]{_DAY}[-/.](\d\d|\d{{4}})|\d{{4}}[-/.]{_DAY}[-/.]{_DAY})({_CLOCK})?"
)
# Made without `pa.array` and `pa.scalar`, which import pandas.
_MISSING, _NULL = frames.array(list(MISSING), pa.string()), pa.nulls(1, pa.string())[0]
_FRACTION = re.compile(r"-?[0-9]+\.([0-9][0-9]?|[0-9]{4,})")  # which no other reading takes
_WORDED = re.compile(r"(?i)(?!true|false|inf)[a-z]", re.ASCII)
_ORDERS = {"dmy": "%d-%m", "mdy": "%m-%d"}


def _has_no_words(column: pa.Array) -> bool:
    """Every missing value ends in no digit, and last letters are quicker to see than to hash."""
    _, offsets, letters = column.buffers()
    if len(column) < 1024 or not letters:
        return False
    ends = np.frombuffer(offsets, np.int32)[column.offset + 1 :][: len(column)]
    return bool((np.frombuffer(letters, np.uint8).take(ends - 1) - ord("0")).max() < 10)


def present(column: pa.Array) -> pa.Array:
    if column.type == pa.string() and _has_no_words(frames.whole(column)):
        return column
    return pc.if_else(pc.is_in(column, _MISSING), _NULL, column)


def fits(column: pa.Array, reading: str) -> pa.Array:
    return pc.match_substring_regex(column, f"^({READINGS[reading]})$")


def is_out_of_range(written: str) -> bool:
    """Tell whether a number would become 0 or infinite as a double, as 3.2e-412 would."""
    digits = re.sub(r"[^\d.eE+-]", "", written.replace(",", "."))
    try:
        value = abs(float(digits))
    except ValueError:
        return False
    is_zero = not re.search("[1-9]", digits.lower().partition("e")[0])
    return value == math.inf or (value == 0 and not is_zero)


def out_of_range(column: pa.Array) -> int | None:
    """Find the first of a column's numbers that a double cannot hold."""
    letters = bytes(column.buffers()[2] or b"")
    if b"e" not in letters and b"E" not in letters and b"0" * 300 not in letters:
        return None
    extreme = pc.match_substring_regex(column, r"[eE][-+]?0*([2-9]|1\d)\d\d|0000000000000000000")
    rows = pc.indices_nonzero(extreme)
    pairs = zip(rows.to_pylist(), column.take(rows).to_pylist(), strict=True)
    return next((row for row, cell in pairs if is_out_of_range(cell)), None)


def _orders(found: set[str]) -> set[str]:
    return {x[:5] for x in found} & {*_ORDERS.values()}


def readings(column: pa.Array, among: Collection[str] = READINGS) -> set[str]:
    """Find the readings that take every value, and lose none. An empty column has all."""
    found = _fitting(column, among)
    is_fraction = "integer" not in found and found & {"number.", "number,"}
    return set() if is_fraction and out_of_range(column) is not None else found


def _fitting(column: pa.Array, among: Collection[str]) -> set[str]:
    head = present(column[:64])
    # Compiling a pattern costs as much as trying it on a thousand cells, and these are usual.
    first = head.drop_null()[:8].to_pylist()
    if any(map(_WORDED.match, first)):
        return set()
    if any(map(_FRACTION.fullmatch, first)):
        is_number = "number." in among and pc.all(fits(present(column), "number.")).as_py()
        return {"number."} if is_number else set()
    if first and all(x.isdigit() for x in first):
        counts = present(column)
        if pc.all(pc.match_substring_regex(counts, r"^(0|[1-9]\d{0,17})$")).as_py():
            is_exact = pc.max(pc.binary_length(counts)).as_py() <= 15  # as a fraction too
            return {x for x in (*NUMBERS[: 5 if is_exact else 3], *_SIGNS) if x in among}
    if pc.any(fits(head, "number.")).as_py():  # a wide table cannot afford to try every reading
        among = [x for x in (*NUMBERS, *_SIGNS) if x in among]
    found = {x for x in among if pc.all(fits(head, x), min_count=0).as_py()}
    # Finding the distinct values costs more than one test of them all.
    values = present(pc.unique(column) if found - {"number."} else column) if found else head
    found = {x for x in found if pc.all(fits(values, x), min_count=0).as_py()}
    for reading in found - {*NUMBERS, *LISTS, *_SIGNS, _UNSWAPPED}:
        try:
            convert(values, reading)
        except pa.ArrowInvalid:
            found.remove(reading)
    if _UNSWAPPED in found and _orders(found) and look_swapped(values):
        found.remove(_UNSWAPPED)
    return found


def _is_either(found: set[str], thousands: str) -> bool:
    """Whether a column is like 1,234 or 1.234: whole numbers only if that marks thousands."""
    other = "." if thousands == "," else ","
    wholes = found & {"integer.", "integer,"}
    return {"number.", "number,"} <= found and wholes == {f"integer{other}"}


def decimal_mark(columns: Mapping[str, set[str]], separator: str) -> str:
    """The marks that some column shows, with `?` if a comma is too little to go by.

    Among tabs, `1,2` is often a list. Only a number that no list is, such as `1,05`, proves a mark.
    """
    if separator == ",":
        return "."
    marks = "".join(
        x for x, y in (".,", ",.")
        if any(f"number{x}" in found and f"number{y}" not in found for found in columns.values())
    )  # fmt: skip
    is_proved = any("number," in x and not x & {"number.", "wholes"} for x in columns.values())
    return ",?" if marks == "," and separator != ";" and not is_proved else marks


def choose(found: set[str], mark: str, separator: str, dates: str | None = None) -> str | None:
    """A column's reading, "text", or None where it could be two things, as 1,234 can."""
    if found == {_UNSWAPPED}:
        return None
    is_swapped, found = _UNSWAPPED not in found, found - {*_SIGNS, _UNSWAPPED}
    if mark == "." or (separator == "json" and mark != ","):
        found = found - {"integer,", "number,"}
    if not found or {"time", "%d-%b-%Y"} <= found:  # only a column with no value fits both
        return "text"
    if mark in (".,", ",?") and "number," in found and "number." not in found:
        return None
    if "integer" not in found and {"number.", "number,"} <= found:
        if (_is_either(found, ",") and mark in ("", ".,", ",?")) or (
            _is_either(found, ".") and "?" in mark
        ):
            return None
        found = {x for x in found if x.endswith(mark[:1] or ".")}
    if orders := _orders(found):
        if dates:
            found = {x for x in found if x.startswith(_ORDERS[dates])}
        elif len(orders) > 1 or is_swapped or any("%y" in x for x in found):
            return None
    return next((x for x in READINGS if x in found), None)


def text_columns(options: TableOptions, names: Sequence[str]) -> list[str]:
    """Find the columns that the user wants kept as text."""
    if EVERY_COLUMN in options.text:
        return list(names)
    return [headers.column_named(name, names) for name in options.text]


def decide(
    name: str | None, found: Mapping[str, set[str]], separator: str, options: TableOptions
) -> dict[str, str]:
    """Choose each column's reading. With the file's `name`, a doubt is told."""
    kept = set(found) if EVERY_COLUMN in options.text else set()
    kept |= {headers.find(list(found), [x]) or x for x in options.text}
    found = {x: set() if x in kept else y for x, y in found.items()}
    mark, dates = options.decimal or decimal_mark(found, separator), options.dates
    chosen = {x: choose(y, mark, separator, dates) for x, y in found.items()}
    coded = {x for x, y in found.items() if "codes" in y and "number." in y and "integer" not in y}
    chosen |= dict.fromkeys(() if options.decimal else coded)
    for column in (x for x in chosen if name and not chosen[x]):
        doubt = "the order or the century of its dates is in doubt; give --dates dmy or mdy"
        if found[column] == {_UNSWAPPED}:
            doubt = (
                "its dates are not all real days in one order and form, as when a spreadsheet has"
                " swapped day and month in some; correct them"
            )
        elif dates:
            doubt = f"its dates are not {dates}"
        elif _UNSWAPPED not in found[column]:
            doubt = (
                "day and month seem swapped in the dates where both are 12 or less; correct them,"
                " or give --dates dmy or mdy to read them as they stand"
            )
        if "number," in found[column]:
            doubt = (
                "its marks could part decimals, thousands or a list; for numbers, give --decimal"
            )
        if column in coded:
            doubt = "values such as 1E3 could be codes; for numbers, give --decimal ."
        log.warning("%s: column %s stays text, as %s", name, column, doubt)
    return {x: y or "text" for x, y in chosen.items()}


def tell_stray(name: str, heading: str, column: pa.Array, lines: Any) -> None:
    """Name the first cell that cannot be held as a number, if most can."""
    if not pc.any(fits(column[:64], "number.")).as_py():
        return
    numbers = fits(present(column), "number.")
    if (share := pc.mean(numbers).as_py()) == 1:
        row, cause = out_of_range(column), "is too small or too large for a number"
    else:
        row, cause = pc.index(numbers, False).as_py(), "is not a number"
    if share > 0.6 and row is not None:
        said = "%s, line %s: column %s stays text, as %r %s"
        log.warning(said, name, f"{lines[row]:,}", heading, column[row].as_py()[:60], cause)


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
    if reading.startswith("%") and reading.endswith("time"):
        parts = pc.extract_regex(column, r"(?P<day>\S+) ?(?P<h>\d*):?(?P<m>\d*):?(?P<s>\d*)")
        day, *clock = parts.flatten()
        time = convert(day, reading.split()[0]).cast(pa.timestamp("us"))
        for digits, seconds in zip(clock, (3600, 60, 1), strict=True):
            span = pc.multiply(pc.utf8_lpad(digits, 2, "0").cast(pa.int64()), seconds)
            time = pc.add(time, span.cast(pa.duration("s")))
        return time
    if reading.endswith("time"):
        return column.cast(pa.timestamp("us", "UTC" if reading == "zoned time" else None))
    column = pc.replace_substring_regex(column, "[/. ]", "-")
    dates = pc.strptime(column, reading, "s")
    day = pc.list_element(pc.split_pattern(column, "-"), reading.split("-").index("%d"))
    if pc.any(pc.not_equal(pc.day(dates), day.cast(pa.int64()))).as_py():
        raise pa.ArrowInvalid("strptime took 30 February as a day in March")
    return dates.cast(pa.date32())
