"""A user's table in memory."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.lake.sequences.sources import Source
from omicwb.lake.tabular import cells, headers, text, values
from omicwb.lake.tabular.cells import Cells
from omicwb.lake.tabular.headers import Layout

log = logging.getLogger("omicwb")


@dataclass(frozen=True)
class Rows:
    """`columns` holds trimmed text, null where a cell is empty. `lines` has each row's line."""

    name: str
    columns: pa.Table
    lines: NDArray[np.int64]
    layout: Layout

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        return list(self.columns.column_names)

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.name}, line {self.lines[row]:,}: {cause}")

    def find(self, *aliases: str) -> str | None:
        """The first column with one of these names, whatever its case, spaces and punctuation."""
        return headers.find(self.names, aliases)

    def _need(self, *aliases: str) -> str:
        if found := self.find(*aliases):
            return found
        raise InputError(f"{self.name} has no column {aliases[0]}; it has {', '.join(self.names)}")

    def _text(self, name: str) -> pa.Array:
        return self.columns[name].combine_chunks()

    def column(self, *aliases: str) -> list[str | None]:
        return list(self.columns[self._need(*aliases)].to_pylist())

    def numbers(self, *aliases: str) -> pa.Array:
        """A column as int64 or float64. Anything but a number or a missing value is an error."""
        name, separator = self._need(*aliases), self.layout.separator
        found = {x: values.readings(self._text(x), values.NUMBERS) for x in self.names}
        column = self._text(name)
        reading = values.choose(found[name], values.decimal_mark(found, separator), separator)
        if reading in values.NUMBERS or values.present(column).null_count == len(column):
            return values.convert(column, reading if reading in values.NUMBERS else "integer")
        row = pc.index(values.fits(values.present(column), "number."), False).as_py()
        cause = "is not a number; correct it"
        if reading is None and found[name]:
            row = pc.index(pc.match_substring_regex(column, r"\d[,.]"), True).as_py()
            cause = "could have a decimal or a thousands mark; write the file's numbers as 1234.5"
        raise self.error(row, f"{column[row].as_py()!r} in column {name} {cause}")

    def typed(self) -> pa.Table:
        """With numbers, truth values and dates wherever a whole column can only be that."""
        found = {x: values.readings(self._text(x), candidates(self.layout, x)) for x in self.names}
        mark = values.decimal_mark(found, self.layout.separator)
        chosen = {x: values.choose(found[x], mark, self.layout.separator) for x in found}
        return pa.table({x: values.convert(self._text(x), chosen[x] or "text") for x in chosen})


def candidates(layout: Layout, name: str) -> set[str]:
    """The readings that a column may have. JSON has lists, and its strings are never numbers."""
    if layout.separator != cells.JSON:
        return set(values.READINGS) - set(values.LISTS)
    if name in layout.strings:
        return {x for x in values.READINGS if x.startswith("%") or x.endswith("time")}
    return set(values.READINGS)


def _is_units(table: pa.Table) -> bool:
    """Whether the first row has only words or dashes, all above numbers, after an empty cell."""
    row = [column[0].as_py() for column in table.columns]
    if row[0] is not None or set(row) <= {None, *headers.MISSING} - {"-"}:
        return False
    return all(
        cell is None or (not headers.is_number(cell.lstrip("<>=")) and _sum(column[1:]) is not None)
        for cell, column in zip(row, table.columns, strict=True)
    )


def _sum(column: pa.ChunkedArray) -> float | None:
    column = column.combine_chunks()
    found = values.readings(column, ("number.", "number,"))
    return pc.sum(values.convert(column, max(found))).as_py() if found else None


def _is_total(table: pa.Table) -> bool:
    last = [column[-1].as_py() for column in table.columns]
    label = next(filter(None, last), "")
    return bool(headers.TOTAL.fullmatch(label)) and any(
        math.isclose(_sum(column[:-1]) or math.inf, _sum(column[-1:]) or 0, rel_tol=1e-4)
        for column in table.columns
    )


def tidy(name: str, whole: Cells, layout: Layout, warn: bool = True) -> Cells:
    """Without a row of units or of totals, or columns that have neither a name nor a value."""
    table, lines = whole.columns, whole.lines
    for is_extra, what, row in (_is_units, "units", 0), (_is_total, "totals", -1):
        if len(lines) > 2 and layout.header and is_extra(table):
            if warn:
                log.warning("%s, line %d: left out a row of %s", name, lines[row], what)
            rest = slice(-1) if row else slice(1, None)
            table, lines = table[rest], lines[rest]
    unnamed = [x for i, x in enumerate(table.column_names, 1) if x == f"column{i}"]
    empty = [x for x in unnamed if table[x].null_count == len(table)]
    return Cells(table.drop_columns(empty), lines, whole.faults)


def read(source: Source, header: bool | None, expect: Sequence[str], sheet: str | None) -> Rows:
    layout, pieces = cells.open_table(source, header, expect, sheet)
    whole = cells.join([cells.cut(piece, layout) for piece in pieces])
    text.refuse(source.name, whole.faults)
    if not layout.names:
        raise InputError(f"{source.name} is empty; save or export it again")
    whole = tidy(source.name, whole, layout)
    return Rows(source.name, whole.columns, whole.lines, layout)
