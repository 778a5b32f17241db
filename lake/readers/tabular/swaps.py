"""Notice dates whose day and month were swapped in some rows only.

A spreadsheet of the other custom swaps them wherever both are 12 or less.
"""

import re
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

MONTHS = 12
FEWEST_DATES = 5  # that it takes to show a pattern


class _Date(NamedTuple):
    year: int
    month: int
    day: int

    @property
    def is_sure(self) -> bool:
        """Whether its day is no month, and so cannot have been swapped."""
        return self.day > MONTHS

    def swapped_back(self) -> "_Date":
        return self if self.is_sure else _Date(self.year, self.day, self.month)


def _differ_in_style(sure: list[str], unsure: list[str]) -> bool:
    """Tell whether two sets of dates share no separator, or only one has leading zeros."""
    for pattern in r"([-/.])\d+[-/.]", r"\b(0?)\d[-/.]":
        one, other = (set(re.findall(pattern, " ".join(days))) for days in (sure, unsure))
        if one and other and not one & other:
            return True
    return False


def _turns(dates: list[_Date]) -> int:
    """Count how often dates go against their general direction."""
    falls = sum(a > b for a, b in pairwise(dates))
    rises = sum(a < b for a, b in pairwise(dates))
    return min(falls, rises)


def _fall_into_order(dates: list[_Date]) -> bool:
    """Tell whether swapping back would put the dates far more nearly in order."""
    if len(dates) <= FEWEST_DATES or not any(date.is_sure for date in dates):
        return False
    return _turns(dates) > 3 * _turns([date.swapped_back() for date in dates])


def _fall_into_sure_months(dates: list[_Date]) -> bool:
    """Tell whether swapping back would move many dates into the months of the sure ones."""
    months = {(date.year, date.month) for date in dates if date.is_sure}
    unsure = [date for date in dates if not date.is_sure]
    moved_in, moved_out = [], []
    for year, month, day in unsure:
        is_in, would_be_in = (year, month) in months, (year, day) in months
        if would_be_in and not is_in:
            moved_in.append(day)
        elif is_in and not would_be_in:
            moved_out.append(day)
    enough = max(FEWEST_DATES, 5 * len(moved_out), len(unsure) / 3)
    return len(set(moved_in)) > 1 and len(moved_in) >= enough


def look_swapped(column: pa.Array) -> bool:
    """Tell whether the dates of a column, such as 3/4/2010, seem swapped in some rows."""
    days = pc.unique(pc.replace_substring_regex(column.drop_null(), " .*", "")).to_pylist()
    parts = [[*map(int, re.split("[-/.]", day))] for day in days]
    if any(first > MONTHS for first, _, _ in parts):
        dates = [_Date(year, month, day) for day, month, year in parts]
    else:
        dates = [_Date(year, month, day) for month, day, year in parts]
    sure = [day for day, date in zip(days, dates, strict=True) if date.is_sure]
    unsure = [day for day, date in zip(days, dates, strict=True) if not date.is_sure]
    return (
        _differ_in_style(sure, unsure) or _fall_into_order(dates) or _fall_into_sure_months(dates)
    )
