"""Read users' tables and lists of ids, as people and spreadsheets really save them."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from omicwb.errors import InputError, UsageError
from omicwb.lake import files
from omicwb.lake.sequences.sources import Source, find_sources

if TYPE_CHECKING:
    from omicwb.lake.tabular.rows import Rows


def split_sheet(path: files.PathLike) -> tuple[str, str | None]:
    """`book.xlsx#Results` names a sheet."""
    name = os.fspath(path)
    book, _, sheet = name.partition("#")
    is_book = sheet and book.lower().endswith((".xlsx", ".xlsm", ".xls", ".ods"))
    return (book, sheet) if is_book and not os.path.exists(name) else (name, None)


def _source(path: files.PathLike) -> tuple[Source, str | None]:
    name, sheet = split_sheet(path)
    source, *others = find_sources(name)
    if others:
        raise UsageError(f"{files.redact(name)} matches several files; name one")
    return source, sheet


def read_table(
    path: files.PathLike,
    *,
    header: bool | None = True,
    sheet: str | None = None,
    expect: Sequence[str] = (),
) -> "Rows":
    """Read CSV, TSV, a workbook or JSON Lines whole, compressed or not, from a path, URL or `-`.

    Titles, comments and empty rows are left out. `expect` has names that the header may hold.
    With `header=None` the first row is a header if it has one of them, or names numbers.
    """
    from omicwb.lake.tabular import rows

    source, named = _source(path)
    return rows.read(source, header, expect, sheet or named)


def read_ids(path: files.PathLike, column: str | None = None) -> list[str]:
    """The ids of a list or of a table's column, in order and with their repeats."""
    from omicwb.lake.tabular import ids

    if column is None:
        found = ids.read(*_source(path))
    else:
        found = list(filter(None, read_table(path, header=None, expect=[column]).column(column)))
    if not found:
        raise InputError(f"{files.redact(os.fspath(path))} holds no ids; write one to a line")
    return found
