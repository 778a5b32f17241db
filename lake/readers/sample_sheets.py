"""Read a sample sheet from a file or a DataFrame, and find the files that its cells name."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers import tabular

SAMPLE = "sample", "sample_id", "sample_name", "samples", "name", "id"
NO_FILE = "", "-", "na", "n/a", "none", "nan", "null"


def _plain(value: Any) -> Any:
    """Convert a value to one that JSON can hold."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


class Sheet(NamedTuple):
    """The columns of a sheet, as text and with their types."""

    name: str
    text: Mapping[str, list[str | None]]
    typed: Mapping[str, list[Any]]
    folder: str | None
    error: Callable[[int, str], InputError]
    """Makes an error that names a row."""

    def values(self, row: int, columns: Iterable[str]) -> dict[str, Any]:
        """Give some cells of a row, as metadata that JSON can hold."""
        return {column: _plain(self.typed[column][row]) for column in columns}

    def path(self, row: int, column: str) -> str | None:
        """Find a cell's file, if any. A relative path may be beside the sheet or be here."""
        cell = self.text[column][row]
        if cell is None or cell.lower() in NO_FILE:
            return None
        if "\0" in cell:
            raise self.error(row, "a file's name has a zero byte; write it again")
        path = os.path.expanduser(cell)
        if self.folder is None or files.is_remote(path) or os.path.isabs(path):
            return path
        beside = f"{self.folder}/{path.removeprefix('./')}"
        here = os.path.exists(path) or files.expand(path)
        with files.explained(f"read {beside}", kind=InputError):
            if not here or files.resolve(path) == files.resolve(beside):
                return path if here else beside
            if files.exists(beside) or files.expand(beside):
                cause = f"{cell} is both beside the sheet and here; write its whole path"
                raise self.error(row, cause)
        return path


def _cell_text(value: Any) -> str | None:
    if value is None:
        return None
    return str(value).strip() or None


def read(given: Any, expect: Sequence[str], **options: Any) -> Sheet:
    """Read a sheet. `expect` and `options` are those of `read_table`."""
    if isinstance(given, str | os.PathLike):
        rows = tabular.read_table(given, expect=expect, **options)
        path = tabular.split_sheet(given)[0]
        folder = os.path.dirname(path) if files.is_remote(path) or os.path.isfile(path) else ""
        columns = rows.columns.to_pydict(), rows.typed().to_pydict()
        return Sheet(rows.name, *columns, folder or None, rows.error)
    if not hasattr(given, "reset_index"):
        raise UsageError("give the samples as a sheet's path, or as a DataFrame")
    frame = given.reset_index(drop=given.index.name in (None, *given.columns)).rename(columns=str)
    typed = frame.astype(object).where(frame.notna(), None).to_dict("list")
    text = {column: list(map(_cell_text, values)) for column, values in typed.items()}
    return Sheet(
        "the sheet", text, typed, None, lambda row, cause: InputError(f"row {row}: {cause}")
    )
