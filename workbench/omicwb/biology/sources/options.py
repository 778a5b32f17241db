"""The options that all analyses share, and checks of their values."""

from collections.abc import Iterable, Sequence

from omicwb.errors import UsageError, some_of, whole_number
from omicwb.lake.facade import Lake
from omicwb.lake.fs.files import PathLike

Place = Lake | PathLike | None
"""A lake, its path or URL, or None for the default lake."""
Names = str | Iterable[str] | None
MOST_LISTED = 20  # choices or tables, in a message


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value of the option `--name` that is not one of `choices`."""
    if value not in choices:
        raise UsageError(f"--{name} is {value!r}; use one of {some_of(choices, MOST_LISTED)}")


def check_count(name: str, value: int | None, least: int = 0) -> None:
    """Refuse a value of the option `--name` that is not a whole number from `least` up."""
    if value is not None:
        whole_number(f"--{name}", value, least)
