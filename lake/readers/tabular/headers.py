"""Find a table's separator and header from its first lines."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from omicwb.errors import InputError, UsageError
from omicwb.lake.readers.tabular import evidence
from omicwb.lake.readers.tabular.evidence import is_number
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.readers.tabular.text import NO_SEPARATOR, Fault, Record, Text, records

log = logging.getLogger("omicwb")

HEAD_LINES = 200
HEAD_BYTES = 1 << 20
JSON = "json"  # the separator of a layout whose cells came from JSON
HEADER_WITHIN = 60  # rows from the top
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_NEARLY_ALL = 1 - 1e-9
_RULE = re.compile(r"#? ?:?[-=]{3,}:?")
_LEADING_REMARKS = re.compile(rb"(?:\"?#.*\n|\n)*+")
# A spreadsheet's error, a rank or a colour.
_HASHED_VALUE = re.compile(r"#([A-Z/0]+[!?]|N/A|\d+$|[\dA-Fa-f]{6}$)")


@dataclass(frozen=True)
class Layout:
    """How a table is written: its columns, its separator, and where its data begins."""

    names: tuple[str, ...]
    separator: str = "\t"
    quoted: bool = True
    start: int = 1
    """The line where the data begins."""
    header: bool = True
    comment: str | None = None
    """Begins a line that is never data. Otherwise see `is_comment`."""
    least: int | None = None
    """If given, a row needs this many cells, and those beyond `names` are not read."""
    strings: frozenset[str] = frozenset()
    """The keys that JSON gives a string for."""
    pointed: frozenset[str] = frozenset()
    """The columns in which a workbook has fractions, so that a point is surely a decimal mark."""
    heading: tuple[str, ...] = ()
    """The header as it is written, which files that were joined have more than once."""
    aside: tuple[Fault, ...] = ()
    """The titles above the table."""
    escaped: bool = False
    """Whether it is CSV, in which an apostrophe keeps text from being run as a formula."""

    def fault(self, line: int, cause: str, row: Sequence[str]) -> Fault:
        """Describe a row that is not read as data, with its cells joined again."""
        return Fault(line, cause, self.separator.join(row).rstrip(self.separator))


def _with_titles(layout: Layout, above: Iterable[Record]) -> Layout:
    titles = [
        layout.fault(line, "a title", row)
        for line, row in above
        if _says_something(row) and not is_remark(row)
    ]
    return replace(layout, aside=tuple(titles))


def default_name(place: int) -> str:
    """Name a column that has no name. `place` counts from 0."""
    return f"column{place + 1}"


def report_set_aside(name: str, rows: Iterable[Fault]) -> list[dict[str, Any]]:
    """Warn of rows that were set aside, and give them as a table's provenance keeps them."""
    kept = []
    for line, reason, text in rows:
        log.warning("%s, line %d: set aside as %s: %s", name, line, reason, text[:60])
        kept.append({"file": name, "line": line, "reason": reason, "text": text})
    return kept


def plain(name: str) -> str:
    """Strip a column's name of what people vary: case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def find(names: Sequence[str], aliases: Sequence[str]) -> str | None:
    """Find the name that is like the earliest of `aliases`. An exact match of the first wins."""
    exact = (x for x in aliases[:1] if x in names)
    near = (x for alias in aliases for x in names if plain(x) == plain(alias))
    return next(exact, None) or next(near, None)


def column_named(name: str, names: Sequence[str]) -> str:
    """Find the column that an option names."""
    if found := find(names, [name]):
        return found
    raise UsageError(f"there is no column {name!r}; there are {', '.join(names[:50])}")


def is_remark(cells: list[str]) -> bool:
    """Tell whether a row begins as a comment does, and not with a value such as `#N/A`."""
    return cells[0].startswith(("#", "```")) and not _HASHED_VALUE.match(cells[0])


def is_comment(cells: list[str], width: int) -> bool:
    """Tell a comment from a row among the data, where `#tag` may be a value."""
    if not is_remark(cells) or (len(cells) == width and any(cells[1:])):
        return False
    return len(cells) == 1 < width or re.search(r"\s|^#$|^##|^`", cells[0]) is not None


def _says_something(row: list[str]) -> bool:
    """Tell a row from an empty line, a rule of dashes, and Excel's note of the separator."""
    is_rule = all(_RULE.fullmatch(cell) for cell in row if cell)
    return not is_rule and not row[0].startswith("sep=")


def head_of(text: Text) -> Text:
    """Take the comments at the top of a text, and the first lines below them."""
    remarks = _LEADING_REMARKS.match(text.data)[0]  # type: ignore[index]
    rest = text.data[len(remarks) :]
    lines = rest[: rest.find(b"\n") + HEAD_BYTES].split(b"\n", HEAD_LINES)[:-1]
    return Text(text.first, remarks + b"\n".join(lines) + b"\n")


def _spaces_separate(rows: list[list[str]], share: float) -> bool:
    """Tell whether spaces part cells. They also occur in cells, so this takes more to show."""
    numbers = _numbers_in(rows[1:])
    if len(rows[0]) == 1:
        numbers.discard(1)  # under a name of one word, `Sample 1` is one cell
    return len(rows) > 1 and (share == 1 or bool(numbers))


def _has_decimal_commas(rows: list[list[str]]) -> bool:
    """Tell whether rows that were cut at commas are one column of numbers under a name."""
    return len(rows[0]) == 1 and all(is_number(",".join(row)) for row in rows[1:])


def find_separator(head: Text) -> str:
    """Find the separator that cuts most rows alike."""
    if stated := re.match(rb'"?sep=([^\n])"?\n', head.data):
        return stated[1].decode("latin-1")
    best, best_share = NO_SEPARATOR, 0.0
    for separator in "\t;,| ":
        cut = records(head, separator, True, [])
        rows = [row for _, row in cut if any(row) and not is_remark(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            continue
        share = max(widths.values()) / len(rows)
        if separator == " ":
            if not best_share and _spaces_separate(rows, share):
                return separator
        elif separator == "\t" and widths.total() * 2 > len(rows):
            if len(rows[0]) > 1:
                return separator
            best, best_share = separator, _NEARLY_ALL  # the tabs are in cells, if another cuts all
        elif share > best_share:
            cuts_enough = widths.total() * 2 >= len(rows) or len(rows[-1]) > 2
            if cuts_enough and not (separator == "," and _has_decimal_commas(rows)):
                best, best_share = separator, share
    return best


def _numbers_in(rows: Sequence[list[str]]) -> set[int]:
    """Find the columns that hold numbers in most rows."""
    counts = Counter(i for row in rows for i, cell in enumerate(row) if is_number(cell))
    return {i for i, count in counts.items() if count * 2 > len(rows)}


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


@dataclass(frozen=True)
class _Head:
    """The first rows of a table, but for its comments and empty lines."""

    name: str
    separator: str
    lines: list[int]
    rows: list[list[str]]
    width: int

    def below(self, at: int) -> list[list[str]]:
        return self.rows[at + 1 :]

    def doubt(self, at: int, cause: str) -> InputError:
        shown = ", ".join(filter(None, self.rows[at][:6]))[:60]
        return InputError(f"{self.name}, line {self.lines[at]:,}: {shown!r} {cause}")

    def has_gap_below(self, at: int) -> bool:
        return at + 1 < len(self.lines) and self.lines[at + 1] > self.lines[at] + 1

    def has_row_names(self, row: list[str], below: list[list[str]]) -> bool:
        """Tell whether a header lacks its first cell, as R's does above row names."""
        return all(len(x) == len(row) + 1 for x in below) and any(x[-1] for x in below)

    def heads(self, at: int) -> bool | None:
        """Tell whether a row is the header of those below it. None says that it may be."""
        row, below = self.rows[at], self.below(at)
        return evidence.is_header(["", *row] if self.has_row_names(row, below) else row, below)

    def may_be_title(self, at: int) -> bool:
        """Tell whether a row could be a title.

        A title fills one cell above rows that fill more. Spaces cut it into any number.
        """
        row = self.rows[at]
        if self.separator == " " and len(row) not in (self.width, self.width - 1):
            return not all(map(is_number, row))
        if self.width == 1 and " " in row[0] and self.has_gap_below(at):
            return bool(self.heads(at + 1))
        is_name = not row[0] and len(row) == 2  # beside the row names of pandas
        return _filled(row) == 1 and not is_name and any(_filled(x) > 1 for x in self.below(at))

    def is_surely_title(self, at: int) -> bool:
        """Tell a title with no header below it from a row that lacks its values."""
        row = self.rows[at]
        is_phrase = len(row) != self.width and " " in " ".join(row)
        is_apart = self.has_gap_below(at) and not self.has_gap_below(at + 1)
        return is_phrase or (is_apart and self.width > 1)

    def later_header(self, first: int) -> int | None:
        """Find a header under rows that are no plain titles, such as an instrument's settings."""
        fullest = _filled(self.rows[first])
        for at, row in list(enumerate(self.rows))[first + 1 : HEADER_WITHIN]:
            is_fuller, below = _filled(row) > fullest, self.below(at)
            is_apart = self.has_gap_below(at - 1) or _filled(self.rows[at - 1]) == 1 < fullest
            fullest = max(fullest, _filled(row))
            if row == self.rows[first] or not (is_fuller or is_apart) or not below:
                continue
            if evidence.names_values(row, below):
                return at
            if is_fuller and is_apart and evidence.is_header(row, below):
                return at
        return None


def _expected_header(rows: Sequence[Record], expect: Sequence[str], first: int) -> Record | None:
    """Find the row with most of the names that the caller needs.

    A single name could be a value, so it counts only down to `first`, the table's first line.
    """
    wanted, best, most = set(map(plain, expect)), None, 0.0
    for line, row in rows if wanted else ():
        hits = len(wanted.intersection(map(plain, row)))
        score = hits - is_remark(row) / 2
        if score > most and (hits > 1 or line <= first) and line < first + HEADER_WITHIN:
            best, most = (line, row), score
    return best


def _commented_header(head: _Head, remarks: Sequence[Record], at: int) -> Record | None:
    """Find a header that is written as the last comment above the row `at`."""
    above = [(line, row) for line, row in remarks if line < head.lines[at]]
    if not above:
        return None
    line, row = above[-1]
    if len(row) != head.width or _filled(row) < 2:
        return None
    names = [row[0].lstrip("# "), *row[1:]]
    first, below = head.rows[at], head.below(at)
    is_prose = head.separator != "\t" and " " in names[0]
    if is_prose or evidence.names_values(first, below):
        return None
    shown = evidence.is_header(names, head.rows[at:])
    if shown is False:
        advice = f"remove its #, or give --skip {line}"
        raise head.doubt(at, f"is below a comment that looks like a row; {advice}")
    is_attached = not row[0].startswith("# ")
    return (line, row) if is_attached or (shown and not head.heads(at)) else None


def _first_row(head: _Head, options: TableOptions) -> int:
    """Find the first row below the titles, or refuse if rows of several cells are above it."""
    if options.skip is not None:
        return 0
    first = next(at for at in range(len(head.rows)) if not head.may_be_title(at))
    if options.header is False or (later := head.later_header(first)) is None:
        return first
    row = head.rows[first]
    is_alone = all(_filled(x) == 1 for x in head.rows[first + 1 : later])
    is_apart = head.has_gap_below(first) or _filled(row) < _filled(head.rows[later])
    is_wording = (_filled(row) > 1 or " " in row[0]) and not any(map(evidence.is_value, row))
    if is_alone and is_apart and is_wording:  # the names of groups of columns, or a title
        return later
    raise head.doubt(
        later,
        f"looks like a header, but there are rows above it; give --skip {head.lines[later] - 1}"
        " to leave them out, or --skip 0 to read them",
    )


def _find_start(
    head: _Head, remarks: Sequence[Record], options: TableOptions, expect: Sequence[str]
) -> tuple[Record, bool]:
    """Find the row with which a table begins, and whether it is a header."""
    records = list(zip(head.lines, head.rows, strict=True))
    if expect and options.header is not False:
        first = next(x for at, x in enumerate(head.lines) if not head.may_be_title(at))
        rows = sorted([*remarks, *records]) if options.skip is None else records[:1]
        if named := _expected_header(rows, expect, first):
            return named, True
    at = _first_row(head, options)
    if options.header is not False and (commented := _commented_header(head, remarks, at)):
        return commented, True
    is_header = head.heads(at)
    if options.header is not False and (is_header or (options.header and is_header is None)):
        return records[at], True
    # With no header below them, what looked like titles could be rows, or a header with gaps.
    if unsure := [x for x in range(at) if not head.is_surely_title(x)]:
        at = unsure[0]
        is_r_header = head.has_row_names(head.rows[at], head.below(at))
        is_header = (is_r_header and head.heads(at)) or None
    if expect and is_header is None and any(map(is_number, head.rows[at])):
        is_header = False  # the names that the caller needs are no numbers
    if options.header is None and is_header is None:
        titles = ", and --skip N for any titles" if unsure else ""
        raise head.doubt(at, f"could be a header or a row; give --header or --no-header{titles}")
    return records[at], bool(is_header) if options.header is None else options.header


def find_header(
    name: str,
    top: Sequence[Record],
    separator: str,
    options: TableOptions,
    expect: Sequence[str] = (),
) -> Layout:
    """Find where a table's data begins, and what its columns are called.

    `expect` has names that the caller needs. Without a header, names are column1, column2...
    """
    filled = [(line, row) for line, row in top if _says_something(row)]
    remarks = [(line, row) for line, row in filled if is_remark(row)]
    data = [(line, row) for line, row in filled if not is_remark(row)]
    if not data and (not remarks or len(remarks[-1][1]) < 2):
        return Layout((), separator, header=False)
    if data:
        lines, rows = [line for line, _ in data], [row for _, row in data]
        width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
        head = _Head(name, separator, lines, rows, width)
        (line, row), is_header = _find_start(head, remarks, options, expect)
    else:
        (line, row), is_header = remarks[-1], True
    titles = [(number, cells) for number, cells in top if number < line]
    if not is_header:
        names = tuple(map(default_name, range(width)))
        return _with_titles(Layout(names, separator, start=line, header=False), titles)
    below = [cells for number, cells in data if number > line]
    heading = tuple(row) if len(row) > 1 and not any(map(is_number, row)) else ()
    names = (re.sub(r"^#\s*+(?=\w)", "", row[0]), *row[1:])
    if below and head.has_row_names(row, below):
        names = ("", *names)
    # A name may have line breaks, which are lines of a text but not rows of a workbook.
    after = [(number, cells) for number, cells in top if number > line]
    start, next_row = after[0] if after else (line + 1 + "".join(row).count("\n"), [])
    if any(next_row) and not _says_something(next_row):
        start += 1  # a rule under the header
    return _with_titles(Layout(unique(names), separator, start=start, heading=heading), titles)


def warn_if_unnamed(name: str, layout: Layout, options: TableOptions) -> None:
    """Warn that a table was taken to have no header, unless the user said so."""
    if layout.names and not layout.header and options.header is None:
        log.warning("%s has no header, so its columns are column1, column2 and so on", name)


def unique(row: Sequence[str]) -> tuple[str, ...]:
    """Give every column a name of its own. SQL ignores case, so they must differ in more."""
    names: dict[str, str] = {}
    for place, cell in enumerate(row):
        name = " ".join(cell.split()) or default_name(place)
        while name.casefold() in names:
            name += f"_{place + 1}"
        names[name.casefold()] = name
    return tuple(names.values())
