"""Check what a user says about a table: its path, and what its file leaves in doubt."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from omicwb.errors import UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source, find_sources

EVERY_COLUMN = "*"


@dataclass(frozen=True)
class TableOptions:
    """Each field is a keyword of the functions that read a table, and an option of the commands."""

    header: bool | None = None
    """Whether the first row names the columns. By default the file must show it."""
    skip: int | None = None
    """How many lines stand above the table. By default only plain titles are left out."""
    text: Sequence[str] = ()
    """The columns to keep as they are written; `"*"` keeps all."""
    decimal: str | None = None
    """The decimal mark, `.` or `,`."""
    dates: str | None = None
    """The order of a date such as 3/4/10, `dmy` or `mdy`."""
    suspect_rows: str | None = None
    """Whether to `keep` or `drop` rows that look like units or totals. Else it is an error."""
    sheet: str | None = None
    """The sheet of a workbook, which `book.xlsx#SHEET` names too."""

    def __post_init__(self) -> None:
        names = (self.text,) if isinstance(self.text, str) else tuple(self.text or ())
        object.__setattr__(self, "text", names)
        if self.skip is not None and (not isinstance(self.skip, int) or self.skip < 0):
            raise UsageError(f"--skip must be a number of lines, and not {self.skip!r}")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"--decimal must be . or , and not {self.decimal!r}")
        if self.dates not in (None, "dmy", "mdy"):
            raise UsageError(f"--dates must be dmy or mdy, and not {self.dates!r}")
        if self.suspect_rows not in (None, "keep", "drop"):
            raise UsageError(f"--suspect-rows must be keep or drop, and not {self.suspect_rows!r}")


def split_sheet(path: files.PathLike) -> tuple[str, str | None]:
    """Split a path such as `book.xlsx#Results` into its file and any sheet."""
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
