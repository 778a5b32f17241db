"""What a user may say about a table, to settle what its file leaves in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass

from omicwb.errors import UsageError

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
