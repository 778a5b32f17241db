"""Read users' tables and lists of ids, as people and spreadsheets really save them."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from omicwb.errors import UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source, find_sources
from omicwb.lake.readers.tabular.options import TableOptions

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from omicwb.lake.readers.tabular.batches import TypedRows
    from omicwb.lake.readers.tabular.rows import Rows


def split_sheet(path: files.PathLike) -> tuple[str, str | None]:
    """`book.xlsx#Results` names a sheet."""
    name = os.fspath(path)
    book, _, sheet = name.partition("#")
    is_book = sheet and book.lower().endswith((".xlsx", ".xlsm", ".xls", ".ods"))
    return (book, sheet) if is_book and not os.path.exists(name) else (name, None)


def locate(path: files.PathLike, **options: Any) -> tuple[Source, TableOptions]:
    """Find the one file that a path names, and check the options that go with it."""
    name, sheet = split_sheet(path)
    source, *others = find_sources(name)
    if others:
        raise UsageError(f"{files.redact(name)} matches several files; name one")
    options["sheet"] = options.get("sheet") or sheet
    return source, TableOptions(**options)


def read_table(path: files.PathLike, *, expect: Sequence[str] = (), **options: Any) -> "Rows":
    """Read CSV, TSV, a workbook or JSON Lines whole, compressed or not, from a path, URL or `-`.

    `expect` has names that the caller needs the header to hold. `options` are `TableOptions`.
    """
    from omicwb.lake.readers.tabular import rows

    return rows.read(*locate(path, **options), expect)


def stream_table(
    path: files.PathLike, *, scratch: str | None = None, **options: Any
) -> "AbstractContextManager[TypedRows]":
    """Open a table as `read_table` does, to read typed batches of it in bounded memory.

    The cells of a pipe, or of JSON Lines, wait in `scratch` until their types are known.
    """
    from omicwb.lake.readers.tabular import batches

    return batches.stream(*locate(path, **options), scratch)
