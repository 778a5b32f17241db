"""What a user names as the rows to copy into an engine."""

from typing import Any

from omicwb.lake.fs import files
from omicwb.polystore import results


def rows_of(
    lake: Any, data: Any, scratch: files.PathLike | None = None, memory: int | str | None = None
) -> Any:
    """Text is a polystore query, SQL, or the name of any lake object. All else is rows already."""
    if isinstance(data, str):
        return results.named(lake, data, memory=memory, scratch=scratch)
    return data
