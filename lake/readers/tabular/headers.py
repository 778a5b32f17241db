"""Find a table's separator and header from its first lines."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from omicwb.errors import InputError, UsageError
from omicwb.lake.readers.tabular import evidence
from omicwb.lake.readers.tabular.evidence import MISSING as MISSING
from omicwb.lake.readers.tabular.evidence import is_number as is_number
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.readers.tabular.text import NO_SEPARATOR, Fault, Record, Text, records

log = logging.getLogger("omicwb")

HEAD_LINES = 200
HEAD_BYTES = 1 << 20
JSON = "json"  # the separator of a layout whose cells came from JSON
HEADER_WITHIN = 60  # rows from the top
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_RULE = re.compile(r"#? ?:?[-=]{3,}:?")
_LEADING_REMARKS = re.compile(rb"(?:\"?#.*\n|\n)*+")
# A spreadsheet's error, a rank or a colour.
_HASHED_VALUE = re.compile(r"#([A-Z/0]+[!?]|N/A|\d+$|[\dA-Fa-f]{6}$)")


@dataclass(frozen=True)
class Layout:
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


def aside(line: int, reason: str, row: Sequence[str], layout: Layout) -> Fault:
    return line, reason, layout.separator.join(row).rstrip(layout.separator)


def with_titles(layout: Layout, above: Iterable[Record]) -> Layout:
    rows = [(n, x) for n, x in above if _says_something(x) and not is_remark(x)]
    return replace(layout, aside=tuple(aside(n, "a title", x, layout) for n, x in rows))


def told(name: str, rows: Iterable[Fault]) -> list[dict[str, Any]]:
    """Warn of rows that were set aside, and give them as a table's provenance keeps them."""
    kept = []
    for line, reason, text in rows:
        log.warning("%s, line %d: set aside as %s: %s", name, line, reason, text[:60])
        kept.append({"file": name, "line": line, "reason": reason, "text": text})
    return kept


def plain(name: str) -> str:
    """A column's name without what people vary: case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def find(names: Sequence[str], aliases: Sequence[str]) -> str | None:
    exact = (x for x in aliases[:1] if x in names)
    near = (x for alias in aliases for x in names if plain(x) == plain(alias))
    return next(exact, None) or next(near, None)


def column_named(name: str, names: Sequence[str]) -> str:
    """Find the column that an option names."""
    if found := find(names, [name]):
        return found
    raise UsageError(f"there is no column {name!r}; there are {', '.join(names[:50])}")


def is_remark(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "```")) and not _HASHED_VALUE.match(cells[0])


def is_comment(cells: list[str], width: int) -> bool:
    """Among the data, where `#tag` may be a value, a comment must not look like a row."""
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


def find_separator(head: Text) -> str:
    """The one that cuts most rows alike. Spaces must cut all alike, as they occur in cells."""
    if told := re.match(rb'"?sep=([^\n])"?\n', head.data):
        return told[1].decode("latin-1")
    best, most = NO_SEPARATOR, 0.0
    for separator in "\t;,| ":
        rows = [x for _, x in records(head, separator, True, []) if any(x) and not is_remark(x)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            continue
        share = max(widths.values()) / len(rows)
        if separator == " ":
            # Under a name of one word, `Sample 1` is one cell.
            numbers = _numbers_in(rows[1:]) - ({1} if len(rows[0]) == 1 else set())
            if not most and len(rows) > 1 and (share == 1 or numbers):
                return separator
        elif separator == "\t" and widths.total() * 2 > len(rows):
            if len(rows[0]) > 1:
                return separator
            best, most = separator, 1 - 1e-9  # the tabs are in cells, if another cuts all alike
        elif share > most and (widths.total() * 2 >= len(rows) or max(widths) > 2 < len(rows[-1])):
            # In one column of numbers under a name, a comma is a decimal mark.
            commas = len(rows[0]) == 1 and all(is_number(",".join(row)) for row in rows[1:])
            if not (separator == "," and commas):
                best, most = separator, share
    return best


def _numbers_in(rows: Sequence[list[str]]) -> set[int]:
    """The columns that hold numbers in most rows."""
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
        """R leaves its row names without a column name."""
        return all(len(x) == len(row) + 1 for x in below) and any(x[-1] for x in below)

    def is_header(self, row: list[str], below: list[list[str]]) -> bool | None:
        return evidence.is_header(["", *row] if self.has_row_names(row, below) else row, below)

    def may_be_title(self, at: int) -> bool:
        """A title fills one cell above rows that fill more. Spaces cut it into any number."""
        row = self.rows[at]
        if self.separator == " " and len(row) not in (self.width, self.width - 1):
            return not all(map(is_number, row))
        if self.width == 1 and " " in row[0] and self.has_gap_below(at):
            return bool(self.is_header(self.rows[at + 1], self.below(at + 1)))
        is_name = not row[0] and len(row) == 2  # beside the row names of pandas
        return _filled(row) == 1 and not is_name and any(_filled(x) > 1 for x in self.below(at))

    def is_surely_title(self, at: int) -> bool:
        """With no header below it, a title must be shaped unlike a row that lacks its values."""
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
    above = [x for x in remarks if x[0] < head.lines[at]]
    if not above or not len(row := above[-1][1]) == head.width > 1 or _filled(row) < 2:
        return None
    names, first, below = [row[0].lstrip("# "), *row[1:]], head.rows[at], head.below(at)
    is_prose = head.separator != "\t" and " " in names[0]
    if is_prose or evidence.names_values(first, below):
        return None
    shown = evidence.is_header(names, head.rows[at:])
    if shown is False:
        advice = f"remove its #, or give --skip {above[-1][0]}"
        raise head.doubt(at, f"is below a comment that looks like a row; {advice}")
    is_attached = not row[0].startswith("# ")
    return above[-1] if is_attached or (shown and not head.is_header(first, below)) else None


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
    shown = head.is_header(head.rows[at], head.below(at))
    if options.header is not False and (shown or (options.header and shown is None)):
        return records[at], True
    # With no header below them, what looked like titles could be rows, or a header with gaps.
    if unsure := [x for x in range(at) if not head.is_surely_title(x)]:
        at = unsure[0]
        is_r_header = head.has_row_names(head.rows[at], head.below(at))
        shown = (is_r_header and head.is_header(head.rows[at], head.below(at))) or None
    if expect and shown is None and any(map(is_number, head.rows[at])):
        shown = False  # the names that the caller needs are no numbers
    if options.header is None and shown is None:
        raise head.doubt(
            at,
            "could be a header or a row; give --header or --no-header"
            + ", and --skip N for any titles" * bool(unsure),
        )
    return records[at], bool(shown) if options.header is None else options.header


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
    said = [(line, row) for line, row in top if _says_something(row)]
    remarks = [x for x in said if is_remark(x[1])]
    data = [x for x in said if not is_remark(x[1])]
    if not data and (not remarks or len(remarks[-1][1]) < 2):
        return Layout((), separator, header=False)
    if data:
        lines, rows = [line for line, _ in data], [row for _, row in data]
        width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
        head = _Head(name, separator, lines, rows, width)
        (line, row), is_header = _find_start(head, remarks, options, expect)
    else:
        (line, row), is_header = remarks[-1], True
    titles = [x for x in top if x[0] < line]
    if not is_header:
        names = tuple(f"column{i + 1}" for i in range(width))
        return with_titles(Layout(names, separator, start=line, header=False), titles)
    below = [cells for number, cells in data if number > line]
    heading = tuple(row) if len(row) > 1 and not any(map(is_number, row)) else ()
    names = (re.sub(r"^#\s*+(?=\w)", "", row[0]), *row[1:])
    if below and head.has_row_names(row, below):
        names = ("", *names)
    # A name may have line breaks, which are lines of a text but not rows of a workbook.
    after = [(number, cells) for number, cells in top if number > line]
    start = after[0][0] if after else line + 1 + sum(x.count("\n") for x in row)
    if after and any(after[0][1]) and not _says_something(after[0][1]):
        start += 1  # a rule under the header
    return with_titles(Layout(unique(names), separator, start=start, heading=heading), titles)


def tell_if_unnamed(name: str, layout: Layout, options: TableOptions) -> None:
    if layout.names and not layout.header and options.header is None:
        log.warning("%s has no header, so its columns are column1, column2 and so on", name)


def unique(row: Sequence[str]) -> tuple[str, ...]:
    """SQL ignores case, so names must differ in more than that."""
    names: dict[str, str] = {}
    for i, cell in enumerate(row, 1):
        name = " ".join(cell.split()) or f"column{i}"
        while name.casefold() in names:
            name += f"_{i}"
        names[name.casefold()] = name
    return tuple(names.values())
