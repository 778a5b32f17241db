"""Choose the type of each column of a table, from the readings that fit all of its values."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.lake.arrow import frames
from omicwb.lake.readers.tabular import headers, margins, values
from omicwb.lake.readers.tabular.cells import Cells
from omicwb.lake.readers.tabular.headers import JSON, Layout
from omicwb.lake.readers.tabular.options import EVERY_COLUMN, TableOptions
from omicwb.lake.readers.tabular.values import CLUES, DATE_ORDERS, UNSWAPPED

log = logging.getLogger("omicwb")

# Besides "." and ",", what a table's columns may show of its decimal mark.
NO_MARK, BOTH_MARKS, UNPROVED_COMMA = "", ".,", ",?"

_OF_NUMBERS = {*values.NUMBERS, *CLUES}
_WITH_DECIMAL_COMMA = {"integer,", "number,"}
_WITH_EITHER_MARK = {"number.", "number,"}
_MOSTLY_NUMBERS = 0.6  # the share above which a column's words are likely to be slips


@dataclass
class Survey:
    """What the pieces of a table have shown of its columns so far."""

    options: TableOptions
    known_texts: Sequence[str] = ()
    """Columns to keep as text, which unlike those of `options` need not be there."""
    found: dict[str, set[str]] = field(default_factory=dict)
    """The readings that fit every value. A column with neither a name nor a value is not here."""
    order: dict[str, None] = field(default_factory=dict)
    """The names of the columns, as they first came."""

    def add(self, name: str, layout: Layout, piece: Cells) -> None:
        """Narrow the readings of each column by a piece of the file `name`."""
        layout = replace(layout, strings=layout.strings | piece.strings)
        table = piece.columns
        self.order |= dict.fromkeys(table.column_names)
        columns = margins.used_columns(table)
        unchanged = self._still_numbers(layout, columns)
        for heading, column in columns.items():
            if heading in unchanged:
                continue
            among = candidates(layout, heading)
            among &= self.found.get(heading, among)
            column = frames.whole(column)
            self.found[heading] = values.readings(column, among)
            expects_texts = self.options.text or self.known_texts
            if "number." in among and not self.found[heading] and not expects_texts:
                _warn_of_stray(name, heading, column, piece.lines)

    def _still_numbers(self, layout: Layout, columns: dict[str, pa.ChunkedArray]) -> set[str]:
        """Find the columns of numbers that keep their readings, by trying like ones as one.

        A wide table has few rows in a piece, so that a call for each column would cost the most.
        """
        alike: dict[frozenset[str], list[str]] = defaultdict(list)
        for heading in columns:
            found = self.found.get(heading)
            if found and found <= _OF_NUMBERS & candidates(layout, heading):
                alike[frozenset(found)].append(heading)
        unchanged: set[str] = set()
        for found_so_far, headings in alike.items():
            cells = pa.concat_arrays([frames.whole(columns[heading]) for heading in headings])
            if values.readings(cells, found_so_far) == found_so_far:
                unchanged.update(headings)
        return unchanged

    def decide(self, name: str, layout: Layout) -> dict[str, str]:
        """Choose each column's reading, and warn of those that a doubt keeps as text."""
        found = {heading: self.found[heading] for heading in self.order if heading in self.found}
        text_columns(self.options, list(found))  # refuses a name that is not there
        options = replace(self.options, text=[*self.options.text, *self.known_texts])
        return choose_all(found, layout.separator, options, warn_as=name)


def candidates(layout: Layout, name: str) -> set[str]:
    """List the readings that a column may have.

    Only JSON has lists, and its strings are never numbers. A number of a workbook or of JSON has
    a decimal point, whatever the texts beside it have.
    """
    readings = set(values.READINGS)
    if layout.separator != JSON:
        readings -= set(values.LISTS)
        return readings - _WITH_DECIMAL_COMMA if name in layout.pointed else readings
    if name in layout.strings:
        return {x for x in readings if x.startswith("%") or x.endswith("time")}
    return readings - _WITH_DECIMAL_COMMA


def text_columns(options: TableOptions, names: Sequence[str]) -> list[str]:
    """Find the columns that the user wants kept as text."""
    if EVERY_COLUMN in options.text:
        return list(names)
    return [headers.column_named(name, names) for name in options.text]


def decimal_mark(columns: Mapping[str, set[str]], separator: str) -> str:
    """Find the decimal mark that a table's columns show.

    Among tabs, `1,2` is often a list. Only a number that no list is, such as `1,05`, proves a mark.
    """
    if separator == ",":
        return "."
    marked = [found & _WITH_EITHER_MARK for found in columns.values()]
    has_point, has_comma = {"number."} in marked, {"number,"} in marked
    if has_point:
        return BOTH_MARKS if has_comma else "."
    if not has_comma:
        return NO_MARK
    is_proved = any(
        "number," in found and not found & {"number.", "wholes"} for found in columns.values()
    )
    return "," if is_proved or separator == ";" else UNPROVED_COMMA


def _has_doubtful_mark(found: set[str], mark: str) -> bool:
    """Tell whether a column such as `1,234` or `1.234` could hold fractions or thousands."""
    wholes = found & {"integer.", "integer,"}
    if wholes == {"integer."}:  # whole if its commas part thousands
        return mark in (NO_MARK, BOTH_MARKS, UNPROVED_COMMA)
    return wholes == {"integer,"} and mark == UNPROVED_COMMA


def choose(found: set[str], mark: str, separator: str, dates: str | None = None) -> str | None:
    """Choose a column's reading, or "text". None says that it could be two things, as 1,234 can."""
    if found == {UNSWAPPED}:
        return None
    is_swapped = UNSWAPPED not in found
    found = found - {*CLUES, UNSWAPPED}
    if mark == "." or (separator == JSON and mark != ","):
        found -= _WITH_DECIMAL_COMMA
    if not found or {"time", "%d-%b-%Y"} <= found:  # only a column with no value fits both
        return "text"
    if mark in (BOTH_MARKS, UNPROVED_COMMA) and found & _WITH_EITHER_MARK == {"number,"}:
        return None
    if "integer" not in found and found >= _WITH_EITHER_MARK:
        if _has_doubtful_mark(found, mark):
            return None
        found = {reading for reading in found if reading.endswith(mark[:1] or ".")}
    if orders := values.date_orders(found):
        if dates:
            found = {reading for reading in found if reading.startswith(DATE_ORDERS[dates])}
        elif len(orders) > 1 or is_swapped or any("%y" in reading for reading in found):
            return None
    return next((reading for reading in values.READINGS if reading in found), None)


def _may_be_codes(found: set[str]) -> bool:
    return {"codes", "number."} <= found and "integer" not in found


def _doubt(found: set[str], dates: str | None) -> str:
    """Say why no reading was chosen, and what the user can do."""
    if _may_be_codes(found):
        return "values such as 1E3 could be codes; for numbers, give --decimal ."
    if "number," in found:
        return "its marks could part decimals, thousands or a list; for numbers, give --decimal"
    if found == {UNSWAPPED}:
        return (
            "its dates are not all real days in one order and form, as when a spreadsheet has"
            " swapped day and month in some; correct them"
        )
    if dates:
        return f"its dates are not {dates}"
    if UNSWAPPED not in found:
        return (
            "day and month seem swapped in the dates where both are 12 or less; correct them,"
            " or give --dates dmy or mdy to read them as they stand"
        )
    return "the order or the century of its dates is in doubt; give --dates dmy or mdy"


def choose_all(
    columns: Mapping[str, set[str]],
    separator: str,
    options: TableOptions,
    warn_as: str | None = None,
) -> dict[str, str]:
    """Choose every column's reading. Doubts are logged under the file name `warn_as`, if given."""
    if EVERY_COLUMN in options.text:
        return dict.fromkeys(columns, "text")
    as_text = {headers.find(list(columns), [name]) for name in options.text}
    columns = {name: set() if name in as_text else found for name, found in columns.items()}
    mark = options.decimal or decimal_mark(columns, separator)
    chosen = {}
    for name, found in columns.items():
        is_coded = _may_be_codes(found) and not options.decimal
        reading = None if is_coded else choose(found, mark, separator, options.dates)
        if reading is None and warn_as:
            doubt = _doubt(found, options.dates)
            log.warning("%s: column %s stays text, as %s", warn_as, name, doubt)
        chosen[name] = reading or "text"
    return chosen


def typed(table: pa.Table, chosen: Mapping[str, str]) -> pa.Table:
    """Convert columns of text by the readings chosen. One that JSON leaves out is missing."""
    given = dict(zip(table.column_names, table.columns, strict=True))
    blank = pa.nulls(len(table), pa.string())
    columns = [
        values.convert(frames.whole(given.get(name, blank)), reading)
        for name, reading in chosen.items()
    ]
    return pa.table(columns, headers.unique(list(chosen)))


def _warn_of_stray(name: str, heading: str, column: pa.Array, lines: NDArray[np.int64]) -> None:
    """Name the first cell that cannot be held as a number, if most can."""
    if not pc.any(values.fits(column[: values.CELLS_TRIED], "number.")).as_py():
        return
    is_number = values.fits(values.present(column), "number.")
    share = pc.mean(is_number).as_py()
    if share == 1:
        row, cause = values.out_of_range(column), "is too small or too large for a number"
    else:
        row, cause = pc.index(is_number, False).as_py(), "is not a number"
    if share > _MOSTLY_NUMBERS and row is not None:
        message = "%s, line %s: column %s stays text, as %r %s"
        log.warning(message, name, f"{lines[row]:,}", heading, column[row].as_py()[:60], cause)
