"""Read a user's table whole, into memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.readers.tabular import batches, cells, column_types, headers, margins, values
from omicwb.lake.readers.tabular.headers import Layout
from omicwb.lake.readers.tabular.options import TableOptions, locate

T = TypeVar("T")
MANY_CELLS = 1 << 18  # above which columns are worth converting on threads


@dataclass(frozen=True)
class Rows:
    """A table as trimmed text, null where a cell is empty. `lines` has each row's line."""

    name: str
    columns: pa.Table
    lines: NDArray[np.int64]
    layout: Layout
    aside: list[dict[str, Any]]
    """The lines that were not read as rows, as a table's provenance keeps them."""
    options: TableOptions = field(default_factory=TableOptions)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self.columns.column_names)

    def error(self, row: int, cause: str) -> InputError:
        """Make an error that names the file, and the line of a row."""
        return InputError(f"{self.name}, line {self.lines[row]:,}: {cause}")

    def find(self, *aliases: str) -> str | None:
        """Find the first column with one of these names, in any case and punctuation."""
        return headers.find(self.names, aliases)

    def _need(self, *aliases: str) -> str:
        if found := self.find(*aliases):
            return found
        raise InputError(f"{self.name} has no column {aliases[0]}; it has {', '.join(self.names)}")

    def _text(self, name: str) -> pa.Array:
        return frames.whole(self.columns[name])

    def each(self, function: Callable[[str], T]) -> dict[str, T]:
        """Call `function` with each column's name, on threads if the table is large."""
        is_large = len(self) * len(self.names) > MANY_CELLS
        made = batches.on_threads(function, self.names) if is_large else map(function, self.names)
        return dict(zip(self.names, made, strict=True))

    def column(self, *aliases: str) -> list[str | None]:
        """Read the cells of a column that must be there."""
        return list(self.columns[self._need(*aliases)].to_pylist())

    def numbers(self, *aliases: str, whole: bool = False) -> pa.Array:
        """Read a column as int64 or float64. Anything but a number or a missing value is an error.

        If its numbers should be `whole`, a mark parts thousands, unless all end as `7.000` does.
        """
        name, separator = self._need(*aliases), self.layout.separator
        column = self._text(name)
        found = {other: self._readings(other, values.NUMBERS) for other in self.names}
        mark = self.options.decimal or column_types.decimal_mark(found, separator)
        if mark == column_types.UNPROVED_COMMA and "number." not in found[name]:
            mark = ","  # it is known to hold numbers, and so no lists
        reading = column_types.choose(found[name], mark, separator)
        if whole and not pc.all(pc.match_substring_regex(column, "[.,]000$")).as_py():
            reading = min(found[name] & {"integer.", "integer,"}, default=reading)
        if reading in values.NUMBERS:
            return values.convert(column, reading)
        if values.present(column).null_count == len(column):
            return values.convert(column, "integer")
        if (row := values.out_of_range(column)) is not None:
            cause = "is too small or too large to be held as a number"
        elif reading is None and found[name]:
            row = pc.index(pc.match_substring_regex(column, r"\d[,.]"), True).as_py()
            cause = "could have a decimal or a thousands mark; write the file's numbers as 1234.5"
        else:
            row = pc.index(values.fits(values.present(column), "number."), False).as_py()
            cause = "is not a number; correct it"
        raise self.error(row, f"{column[row].as_py()!r} in column {name} {cause}")

    def typed(self) -> pa.Table:
        """Convert to numbers, truth values and dates wherever a whole column can only be that."""
        chosen = column_types.choose_all(
            self.each(self._readings), self.layout.separator, self.options
        )
        return pa.table(self.each(lambda name: values.convert(self._text(name), chosen[name])))

    def _readings(self, name: str, among: Iterable[str] = values.READINGS) -> set[str]:
        possible = column_types.candidates(self.layout, name).intersection(among)
        return values.readings(self._text(name), possible)


def read_table(path: files.PathLike, *, expect: Sequence[str] = (), **options: Any) -> Rows:
    """Read CSV, TSV, a workbook or JSON Lines whole, compressed or not, from a path, URL or `-`.

    `expect` has names that the caller needs the header to hold. `options` are `TableOptions`.
    """
    source, settings = locate(path, **options)
    layout, pieces = batches.read_cells(source, settings, expect, map_pieces=batches.on_threads)
    layout, whole = cells.gathered(source.name, layout, pieces)
    aside = headers.report_set_aside(source.name, [*layout.aside, *whole.aside])
    columns = margins.without_empty_columns(whole).columns
    column_types.text_columns(settings, columns.column_names)  # refuses a name that is not there
    return Rows(source.name, columns, whole.lines, layout, aside, settings)
