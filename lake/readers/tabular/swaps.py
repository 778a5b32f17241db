"""Notice dates whose day and month were swapped in some rows only."""

import re
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc


def _turns(dates: list[tuple[int, int, int]]) -> int:
    """How often they go against their general direction."""
    falls = sum(a > b for a, b in pairwise(dates))
    return min(falls, sum(a < b for a, b in pairwise(dates)))


def _style(days: list[str]) -> list[set[str]]:
    """The signs that part these dates, and whether their small numbers have a zero before them."""
    text = " ".join(days)
    return [set(re.findall(r"([-/.])\d+[-/.]", text)), set(re.findall(r"\b(0?)\d[-/.]", text))]


def look_swapped(dates: pa.Array) -> bool:
    """A spreadsheet of the other custom swaps day and month wherever both are 12 or less.

    It may write those dates in its own style. Swapped back, they may put the column in order, or
    fall into the months of the others.
    """
    days = pc.unique(pc.replace_substring_regex(dates.drop_null(), " .*", "")).to_pylist()
    parts = [[*map(int, re.split("[-/.]", x))] for x in days]
    is_day_first = any(a > 12 for a, _, _ in parts)
    parts = parts if is_day_first else [[b, a, year] for a, b, year in parts]
    high, low = ([x for x, y in zip(days, parts, strict=True) if (y[0] > 12) == z] for z in (1, 0))
    if any(a and b and not a & b for a, b in zip(_style(high), _style(low), strict=True)):
        return True
    back = [(y, m, d) if d > 12 else (y, d, m) for d, m, y in parts]
    if high and len(back) > 5 and _turns([(y, m, d) for d, m, y in parts]) > 3 * _turns(back):
        return True
    sure = {(month, year) for day, month, year in parts if day > 12}
    votes = [(d, ((d, y) in sure) - ((m, y) in sure)) for d, m, y in parts if d <= 12]
    swapped, kept = ([day for day, x in votes if x == vote] for vote in (1, -1))
    return len({*swapped}) > 1 and len(swapped) >= max(5, 5 * len(kept), len(votes) / 3)
