"""A user's table in memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.clusters.prefetch import map_ahead
from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import cells, headers, margins, text, values
from omicwb.lake.readers.tabular.headers import Layout
from omicwb.lake.readers.tabular.options import TableOptions

T = TypeVar("T")
MANY_CELLS = 1 << 18


def _on_threads(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    threads = min(len(os.sched_getaffinity(0)), 8)
    return map_ahead(function, items, threads, 2 * threads)


@dataclass(frozen=True)
class Rows:
    """`columns` holds trimmed text, null where a cell is empty. `lines` has each row's line."""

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
        return frames.whole(self.columns[name])

    def each(self, function: Callable[[str], T]) -> dict[str, T]:
        """What `function` makes of each column's name."""
        is_large = len(self) * len(self.names) > MANY_CELLS
        made = _on_threads(function, self.names) if is_large else map(function, self.names)
        return dict(zip(self.names, made, strict=True))

    def column(self, *aliases: str) -> list[str | None]:
        return list(self.columns[self._need(*aliases)].to_pylist())

    def numbers(self, *aliases: str, whole: bool = False) -> pa.Array:
        """A column as int64 or float64. Anything but a number or a missing value is an error.

        If its numbers should be `whole`, a mark parts thousands, unless all end as `7.000` does.
        """
        name, separator = self._need(*aliases), self.layout.separator
        among = {x: set(values.NUMBERS) - _ruled_out(self.layout, x) for x in self.names}
        found = {x: values.readings(self._text(x), among[x]) for x in self.names}
        column = self._text(name)
        mark = self.options.decimal or values.decimal_mark(found, separator)
        if mark == ",?" and "number." not in found[name]:
            mark = ","  # it is known to hold numbers, and so no lists
        reading = values.choose(found[name], mark, separator)
        if whole and not pc.all(pc.match_substring_regex(column, "[.,]000$")).as_py():
            reading = min(found[name] & {"integer.", "integer,"}, default=reading)
        if reading in values.NUMBERS or values.present(column).null_count == len(column):
            return values.convert(column, reading if reading in values.NUMBERS else "integer")
        if (row := values.out_of_range(column)) is not None:
            cause = "is too small or too large to be held as a number"
            raise self.error(row, f"{column[row].as_py()!r} in column {name} {cause}")
        row = pc.index(values.fits(values.present(column), "number."), False).as_py()
        cause = "is not a number; correct it"
        if reading is None and found[name]:
            row = pc.index(pc.match_substring_regex(column, r"\d[,.]"), True).as_py()
            cause = "could have a decimal or a thousands mark; write the file's numbers as 1234.5"
        raise self.error(row, f"{column[row].as_py()!r} in column {name} {cause}")

    def typed(
        self, decimal: str | None = None, dates: str | None = None, warn: bool = False
    ) -> pa.Table:
        """With numbers, truth values and dates wherever a whole column can only be that."""
        said = self.options
        options = replace(said, decimal=decimal or said.decimal, dates=dates or said.dates)
        found = self.each(lambda x: values.readings(self._text(x), candidates(self.layout, x)))
        for name in (x for x in found if warn and not found[x] and not options.text):
            values.tell_stray(self.name, name, self._text(name), self.lines)
        chosen = values.decide(self.name if warn else None, found, self.layout.separator, options)
        return pa.table(self.each(lambda x: values.convert(self._text(x), chosen[x])))


def _ruled_out(layout: Layout, name: str) -> set[str]:
    """A number of a workbook or of JSON has a decimal point, whatever the texts beside it have."""
    is_number = layout.separator == headers.JSON and name not in layout.strings
    return {"integer,", "number,"} if is_number or name in layout.pointed else set()


def candidates(layout: Layout, name: str) -> set[str]:
    """The readings that a column may have. JSON has lists, and its strings are never numbers."""
    if layout.separator != headers.JSON:
        return set(values.READINGS) - set(values.LISTS) - _ruled_out(layout, name)
    if name in layout.strings:
        return {x for x in values.READINGS if x.startswith("%") or x.endswith("time")}
    return set(values.READINGS) - _ruled_out(layout, name)


def read(source: Source, options: TableOptions, expect: Sequence[str]) -> Rows:
    layout, pieces = cells.open_table(source, options, expect)
    pieces = margins.settled(source.name, layout, pieces, options)
    cut = _on_threads(lambda piece: cells.cut(piece, layout), pieces)
    found, whole = cells.gathered(source.name, layout, cut)
    text.refuse(source.name, whole.faults)
    if not found.names:
        raise InputError(f"{source.name} is empty; save or export it again")
    aside = headers.told(source.name, [*found.aside, *whole.aside])
    columns = margins.without_empty_columns(whole).columns
    values.text_columns(options, columns.column_names)  # refuses a name that is not there
    return Rows(source.name, columns, whole.lines, found, aside, options)
