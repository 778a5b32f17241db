"""Tell whether a row names the columns below it, by how it differs from them.

No word is a sign of a header, as nearly any word may be a gene's name.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice, pairwise, zip_longest

Row = Sequence[str]

MISSING = ["NA", "N/A", "n/a", "na", "<NA>", "#N/A", "NULL", "null", "None", "-", "."]
MISSING += ["nd", "ND", "n.d.", "nan(ind)", "-nan(ind)"]
MISSING += [sign + word for sign in ("", "-", "+") for word in ("nan", "NaN", "NAN")]
"""Missing values among numbers and dates. In a column of text they stay text."""
COLUMNS_SEEN = 500
FEWEST_TO_REPEAT = 6
"""The rows that it takes to show that a column holds a few categories."""

ABSENT = frozenset(["", *MISSING])
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,\s]*|[.,]\d+)([eE][-+]?\d+)?")
_OTHER_VALUE = re.compile(
    r"[-+<>=\u2212]*\d[\d.,:/ TZ+%-]*|[-+]?inf|true|false|#[A-Z/0]+[!?]", re.IGNORECASE
)
_ORF = re.compile(r"(?<=[\dXY])orf(?=\d)")  # the only small letters in human genes' symbols


def is_number(cell: str) -> bool:
    """Tell whether a cell is written as a number, with any marks."""
    return _NUMBER.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Tell a number, a limit such as <0.1, a date, a time or a truth value from a word."""
    return is_number(cell) or _OTHER_VALUE.fullmatch(cell) is not None


def _columns(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Pair each cell of a row with the cells below it that are not missing.

    The row itself is passed over where it comes again, as in files that were joined.
    """
    others = [cells[:COLUMNS_SEEN] for cells in below if cells != row]
    columns = zip_longest(row[:COLUMNS_SEEN], *others, fillvalue="")
    return [(top, [x for x in rest if x not in ABSENT]) for top, *rest in columns]


def holds_values(column: Sequence[str]) -> bool:
    """Tell whether most of a column's cells are values, and not words."""
    present = [x for x in column if x not in ABSENT]
    # The count stops at a majority, as a wide table has hundreds of columns to judge.
    values = (x for x in present if is_value(x))
    return any(islice(values, len(present) // 2, None))


def _has(pattern: str) -> Callable[[str], bool]:
    search = re.compile(pattern).search
    return lambda cell: search(_ORF.sub("", cell)) is not None


_has_digit = _has(r"\d")
_has_space = _has(r"\s")
_has_sign = _has(r"[^\w\s]")
_has_small_letter = _has("[a-z]")
_has_word = _has("[a-z]{4}")
_has_serial_number = _has(r"\d{4}")


def _style(cell: str) -> tuple[bool, ...]:
    return cell[0].isupper(), _has_small_letter(cell), _has_digit(cell), _has_sign(cell)


def _blends_in(cell: str, column: Sequence[str]) -> bool:
    """Tell whether a cell is one of its column's values, or an id in the style of one."""
    is_id = _has_digit(cell) and any(_style(cell) == _style(x) for x in column)
    return is_id or cell in column


def _stands_out(cell: str, column: Sequence[str]) -> bool:
    """Tell whether a word is written in a way that no cell below it is."""
    if not column or not cell or (_has_digit(cell) and not _has_word(cell)):
        return False
    has_digit = _has_digit(cell)
    stems = {x.rstrip("0123456789") for x in column}
    if not has_digit and all(map(_has_digit, column)):
        # ATM above TP53 and MDM2 shows nothing, and ID above s1 and s2 does.
        is_series = len(stems) == 1 < len(column) or all(map(_has_serial_number, column))
        if is_series or cell.islower():
            return True
    if not _has_small_letter(cell):
        return cell.isupper() and all(x.islower() for x in column)
    is_category = len(column) >= FEWEST_TO_REPEAT and min(Counter(column).values()) > 1
    is_mostly_mixed = cell.isalpha() and 2 * sum(x.isalpha() for x in column) < len(column)
    return (
        not any(map(_has_small_letter, column))
        or all(x[0].isupper() != cell[0].isupper() for x in column)
        or (not _has_sign(cell) and all(map(_has_sign, column)))
        or (not _has_space(cell) and all(map(_has_space, column)))
        or (cell.islower() and (is_category or (_has_word(cell) and is_mostly_mixed)))
    )


def names_values(row: Row, below: Sequence[Row]) -> bool:
    """Tell whether a row is all words, unlike those below it, and some stand above numbers."""
    if any(x in MISSING or is_value(x) for x in row[:COLUMNS_SEEN]):
        return False
    columns = [(cell, column) for cell, column in _columns(row, below) if cell]
    if any(_blends_in(cell, column) for cell, column in columns if not holds_values(column)):
        return False
    return any(holds_values(column) for _, column in columns)


def _is_series(cells: Sequence[str]) -> bool:
    """Tell whether numbers could be names: years, doses and wavelengths come in order."""
    try:
        steps = list(pairwise(map(float, cells)))
    except ValueError:
        return False
    is_counting = list(cells) == ["0", "1"]  # as pandas names two columns
    is_ordered = all(a < b for a, b in steps) or all(a > b for a, b in steps)
    return is_counting or (len(cells) > 2 and is_ordered)


def declares_types(row: Row) -> bool:
    """Tell whether a row gives types, as Sherlock's second rows do; `[]int` is a list."""
    return all(x.lower().removeprefix("[]") in ("varchar", "int", "double") for x in row)


def is_header(row: Row, below: Sequence[Row]) -> bool | None:
    """Tell a header (True) from a row of data (False). None says that it could be either."""
    columns = _columns(row, below)
    judged = [(cell, column, holds_values(column)) for cell, column in columns if cell]
    above_values = [cell for cell, _, has_values in judged if has_values and cell not in ABSENT]
    above_words = [(cell, column) for cell, column, has_values in judged if not has_values]
    values = [cell for cell in above_values if is_value(cell)]
    names = len(above_values) - len(values)
    blending = [_blends_in(cell, column) for cell, column in above_words if column]
    if below and declares_types(below[0]):
        return True
    if names > len(values):
        # `s1,failed` above `s2,3` is a row, and R's `V1,V2` above `TP53,3` is not.
        is_numbered = len({cell.rstrip("0123456789") for cell in row}) == 1
        return names > sum(blending) or is_numbered or not all(blending) or None
    if not any(column for _, column in columns):  # no rows to compare with
        if any(map(is_value, row)):
            return False if all(map(is_value, row)) else None
        return all(map(_has_small_letter, filter(None, row))) or None
    has_row_names = not row[0] and all(row[1:]) and all(other[0] for other in below)
    if values and not names and not has_row_names:
        # Numbers may be names too, as in `gene,0,6,24`.
        standing_out = sum(_stands_out(*pair) for pair in above_words)
        is_data = sum(blending) > standing_out if blending else not _is_series(values)
        return False if is_data else None
    if any(blending) or names:
        return None
    if values:
        return _is_series(values) or None
    return has_row_names or any(_stands_out(*pair) for pair in above_words) or None
