"""Turn columns of text into numbers, truth values and dates, where that loses nothing."""

import contextlib
import json
import math
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.arrow import frames
from omicwb.lake.readers.tabular.evidence import MISSING
from omicwb.lake.readers.tabular.swaps import look_swapped

CELLS_TRIED = 64  # at the top of a column, before a reading is tried on all of it
_LONG_NUMBER = frames.array([200], pa.int32())[0]  # letters
DOUBLE_DIGITS, INTEGER_DIGITS = 15, 18  # that each type always holds exactly
_FEW_CELLS = 256

_SIGN = r"[-+\x{2212}]?"
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_MONTH = r"(0?[1-9]|1[012])"
_TIME = r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
_CLOCK = r" ([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?"


def _whole(thousands: str, digits: int) -> str:
    """Write the pattern of a whole number. A leading zero, or too many digits, shows an id."""
    return rf"(0|[1-9]\d{{0,{digits - 1}}}|[1-9]\d{{0,2}}([{thousands}' \pZ]\d{{3}}){{1,4}})"


def _number(mark: str, thousands: str) -> str:
    """Write the pattern of a number with this decimal mark."""
    finite = rf"({_whole(thousands, DOUBLE_DIGITS)}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    return rf"{_SIGN}({finite}|(?i:inf|infinity))"


def _dates_in_digits() -> dict[str, str]:
    """Write the patterns of dates such as 3/4/10, in either order, with or without a time."""
    starts = {"%d-%m": f"{_DAY}[-/.]{_MONTH}[-/.]", "%m-%d": f"{_MONTH}[-/]{_DAY}[-/]"}
    patterns = {}
    for year, digits in ("%Y", r"\d{4}"), ("%y", r"\d{2}"):
        for suffix, clock in ("", ""), (" time", f"({_CLOCK})?"):
            for order, start in starts.items():
                patterns[f"{order}-{year}{suffix}"] = start + digits + clock
    return patterns


# A number's reading is named after its decimal mark, and a date's after its format for `strptime`.
_INTEGERS = {
    "integer": r"-?(0|[1-9]\d{0,17})",
    "integer.": _SIGN + _whole(",", INTEGER_DIGITS),
    "integer,": _SIGN + _whole(".", INTEGER_DIGITS),
}
NUMBERS = _INTEGERS | {"number.": _number(".", ","), "number,": _number(",", ".")}
LISTS = {
    "integers": (r"-?\d{1,18}", pa.int64()),
    "numbers": (r"-?(\d{1,15}|\d+\.\d+)(e[-+]\d+)?", pa.float64()),
    "texts": (r'"([^"\\]|\\.)*"', pa.string()),
}
# The ways to read a column, by the text that each takes. The first that fits is chosen.
READINGS = {
    **NUMBERS,
    "truth": "(?i:true|false)",
    "%Y-%m-%d": rf"\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}",
    "%d-%b-%Y": rf"{_DAY}[- ][A-Za-z]{{3,9}}[- ]\d{{4}}",
    "time": rf"\d{{4}}-\d\d-\d\d({_TIME})?",
    "zoned time": rf"\d{{4}}-\d\d-\d\d{_TIME}(Z|[-+]\d\d(:?\d\d)?)",
    **{name: rf"\[(({item}|null)(, ({item}|null))*)?\]" for name, (item, _) in LISTS.items()},
    **_dates_in_digits(),
}
# Never chosen: it shows that numbers with a comma could be lists of whole numbers.
READINGS["wholes"] = r"(0|[1-9]\d*)(,(0|[1-9]\d*))*"
# Never chosen: it shows that numbers could be codes, such as the well 1E3 or the clone 2310009E13.
# Programs write an exponent with a sign or after a fraction.
READINGS["codes"] = r"\d+([eE]\d+)?"
CLUES = "wholes", "codes"
# Never chosen: dates in digits, in whichever order. `readings` drops it if some look swapped.
UNSWAPPED = "%either"
READINGS[UNSWAPPED] = (
    rf"({_DAY}[-/.]{_DAY}[-/.](\d\d|\d{{4}})|\d{{4}}[-/.]{_DAY}[-/.]{_DAY})({_CLOCK})?"
)
# Made without `pa.array` and `pa.scalar`, which import pandas.
_MISSING, _NULL = frames.array(list(MISSING), pa.string()), pa.nulls(1, pa.string())[0]
_LINE_FEED = frames.array(["\n"], pa.string())[0]
_FRACTION = re.compile(r"-?[0-9]+\.([0-9][0-9]?|[0-9]{4,})")  # which no other reading takes
_WORDED = re.compile(r"(?i)(?!true|false|inf)[a-z]", re.ASCII)
DATE_ORDERS = {"dmy": "%d-%m", "mdy": "%m-%d"}


def _has_no_words(column: pa.Array) -> bool:
    """Tell whether all cells end in a digit, as no missing value does. Hashing is slower."""
    _, offsets, letters = column.buffers()
    if len(column) < _FEW_CELLS or not letters:
        return False
    ends = np.frombuffer(offsets, np.int32)[column.offset + 1 :][: len(column)]
    return bool((np.frombuffer(letters, np.uint8).take(ends - 1) - ord("0")).max() < 10)


def present(column: pa.Array) -> pa.Array:
    """Turn missing values, such as `NA`, into nulls."""
    if column.type == pa.string() and _has_no_words(frames.whole(column)):
        return column
    return pc.if_else(pc.is_in(column, _MISSING), _NULL, column)


def fits(column: pa.Array, reading: str) -> pa.Array:
    """Mark the cells that a reading takes."""
    return pc.match_substring_regex(column, f"^({READINGS[reading]})$")


def all_match(column: pa.Array, pattern: str) -> bool:
    """Tell whether a pattern, which must take no line feed, takes every cell that has a value.

    The cells are matched as one text, since beginning a match costs more than reading a number.
    """
    cells = frames.whole(column).drop_null()
    if not len(cells):
        return True
    ends = frames.from_numpy(np.array([0, len(cells)], np.int32))
    lines = pc.binary_join(pa.ListArray.from_arrays(ends, cells), _LINE_FEED)
    letters = np.frombuffer(lines[0].as_buffer(), np.uint8)
    has_cell_of_two_lines = np.count_nonzero(letters == ord("\n")) >= len(cells)
    every_line = rf"^(?:{pattern})(?:\n(?:{pattern}))*$"
    return not has_cell_of_two_lines and pc.match_substring_regex(lines, every_line)[0].as_py()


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
    # Only a number with a three-digit exponent, or with hundreds of digits, can be so extreme.
    extreme = pc.greater(pc.binary_length(column), _LONG_NUMBER)
    letters = bytes(column.buffers()[2] or b"")
    if b"e" in letters or b"E" in letters:
        extreme = pc.or_(extreme, pc.match_substring_regex(column, r"[eE][-+]?0*[1-9]\d\d"))
    rows = pc.indices_nonzero(extreme)
    pairs = zip(rows.to_pylist(), column.take(rows).to_pylist(), strict=True)
    return next((row for row, cell in pairs if is_out_of_range(cell)), None)


def date_orders(found: set[str]) -> set[str]:
    """Find the orders of day and month that some readings have."""
    return {order for order in DATE_ORDERS.values() if any(x.startswith(order) for x in found)}


def readings(column: pa.Array, among: Collection[str] = READINGS) -> set[str]:
    """Find the readings that take every value, and lose none. An empty column has all."""
    fitting = _fitting(column, among)
    is_fraction = "integer" not in fitting and fitting & {"number.", "number,"}
    return set() if is_fraction and out_of_range(column) is not None else fitting


def _all_fit(column: pa.Array, reading: str) -> bool:
    if reading in LISTS:  # whose texts may have line feeds
        return bool(pc.all(fits(column, reading), min_count=0).as_py())
    return all_match(column, READINGS[reading])


def _fitting(column: pa.Array, among: Collection[str]) -> set[str]:
    """Find the readings whose patterns take every value, trying the usual ones first."""
    head = present(column[:CELLS_TRIED])
    # Compiling a pattern costs as much as trying it on a thousand cells, and these are usual.
    first = head.drop_null()[:8].to_pylist()
    if any(map(_WORDED.match, first)):
        return set()
    if any(map(_FRACTION.fullmatch, first)):
        is_number = "number." in among and all_match(present(column), NUMBERS["number."])
        return {"number."} if is_number else set()
    if first and all(cell.isdigit() for cell in first):
        counts = present(column)
        if all_match(counts, r"0|[1-9]\d{0,17}"):
            is_exact = pc.max(pc.binary_length(counts)).as_py() <= DOUBLE_DIGITS
            return {*(NUMBERS if is_exact else _INTEGERS), *CLUES}.intersection(among)
    if pc.any(fits(head, "number.")).as_py():  # a wide table cannot afford to try every reading
        among = [name for name in (*NUMBERS, *CLUES) if name in among]
    fitting = {name for name in among if pc.all(fits(head, name), min_count=0).as_py()}
    # Finding the distinct values costs more than one test of them all.
    values = present(pc.unique(column) if fitting - {"number."} else column) if fitting else head
    fitting = {name for name in fitting if _all_fit(values, name)}
    for reading in fitting - {*NUMBERS, *LISTS, *CLUES, UNSWAPPED}:
        try:
            convert(values, reading)
        except pa.ArrowInvalid:
            fitting.remove(reading)
    if UNSWAPPED in fitting and date_orders(fitting) and look_swapped(values):
        fitting.remove(UNSWAPPED)
    return fitting


def convert(column: pa.Array, reading: str) -> pa.Array:
    """Convert a column of text by a reading that fits it."""
    if reading == "text":
        return column
    column = present(column)
    if reading in NUMBERS:
        return _as_numbers(column, reading)
    if reading in LISTS:
        _, item_type = LISTS[reading]
        lists = [cell and json.loads(cell) for cell in column.to_pylist()]
        return pa.array(lists, pa.list_(item_type))
    if reading == "truth":
        return pc.equal(pc.ascii_lower(column), "true")
    if reading in ("time", "zoned time"):
        return column.cast(pa.timestamp("us", "UTC" if reading == "zoned time" else None))
    if reading.endswith(" time"):
        return _as_times(column, reading.removesuffix(" time"))
    return _as_dates(column, reading)


def _as_numbers(column: pa.Array, reading: str) -> pa.Array:
    kind = pa.int64() if reading in _INTEGERS else pa.float64()
    if reading in ("integer", "number."):
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(kind)
    thousands = "." if reading.endswith(",") else ","
    column = pc.replace_substring_regex(column, rf"[{thousands}' \pZ]|^\+", "")
    column = pc.replace_substring(column, ",", ".")
    return pc.replace_substring(column, "\N{MINUS SIGN}", "-").cast(kind)


def _as_dates(column: pa.Array, format: str) -> pa.Array:
    column = pc.replace_substring_regex(column, "[/. ]", "-")
    dates = pc.strptime(column, format, "s")
    day = pc.list_element(pc.split_pattern(column, "-"), format.split("-").index("%d"))
    if pc.any(pc.not_equal(pc.day(dates), day.cast(pa.int64()))).as_py():
        raise pa.ArrowInvalid("strptime took 30 February as a day in March")
    return dates.cast(pa.date32())


def _as_times(column: pa.Array, date_format: str) -> pa.Array:
    parts = pc.extract_regex(column, r"(?P<day>\S+) ?(?P<h>\d*):?(?P<m>\d*):?(?P<s>\d*)")
    day, *clock = parts.flatten()
    time = convert(day, date_format).cast(pa.timestamp("us"))
    for digits, seconds in zip(clock, (3600, 60, 1), strict=True):
        span = pc.multiply(pc.utf8_lpad(digits, 2, "0").cast(pa.int64()), seconds)
        time = pc.add(time, span.cast(pa.duration("s")))
    return time
