"""Find a table's separator and header from its first lines."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from omicwb.lake.tabular.text import NO_SEPARATOR, Fault, Record, Text, records

log = logging.getLogger("omicwb")

HEAD_LINES = 200
JSON = "json"  # the separator of a layout whose cells came from JSON
MISSING = ["NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "None", "-", ".", "#N/A"]
MISSING += ["nd", "ND", "n.d."]
"""Missing values among numbers and dates. In a column of text they stay text."""
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,\s]*|[.,]\d+)([eE][-+]?\d+)?")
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


def aside(line: int, reason: str, row: Sequence[str], layout: Layout) -> Fault:
    return line, reason, layout.separator.join(row).rstrip(layout.separator)


def with_titles(layout: Layout, above: Iterable[Record]) -> Layout:
    rows = [(n, x) for n, x in above if any(x) and not is_remark(x) and x[0][:4] != "sep="]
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


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_remark(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "```")) and not _HASHED_VALUE.match(cells[0])


def is_comment(cells: list[str], width: int) -> bool:
    """Among the data, where `#tag` may be a value, a comment must not look like a row."""
    if not is_remark(cells) or (len(cells) == width and any(cells[1:])):
        return False
    return len(cells) == 1 < width or re.search(r"\s|^#$|^##|^`", cells[0]) is not None


def head_of(text: Text) -> Text:
    data = text.data[: 1 << 20] if b"\n" in text.data[: 1 << 20] else text.data
    return Text(text.first, b"\n".join(data.split(b"\n", HEAD_LINES)[:-1]) + b"\n")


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


def _names_numbers(row: list[str], below: Sequence[list[str]]) -> bool:
    numeric = _numbers_in(below)
    return any(row[i] for i in numeric if i < len(row)) and not any(map(is_number, row))


def looks_like_data(row: Sequence[str], below: Sequence[list[str]]) -> bool:
    if not any(map(is_number, row)):  # which spares a wide table a look at every cell
        return False
    numeric = _numbers_in(below)
    return bool(numeric) and all(i < len(row) and is_number(row[i]) for i in numeric)


def _header_at(rows: list[Record], width: int) -> int:
    """The first row that is no comment, title, export detail or row of group names."""
    cells = [row for _, row in rows]
    used = len({i for row in cells if not is_remark(row) for i, x in enumerate(row) if x})
    for at, row in enumerate(cells[:-1]):
        filled, below = sum(map(bool, row)), cells[at + 1 :]
        if is_remark(row):
            last = len(row) == width > 1 and filled > 1 and not is_remark(below[0])
            if last and not _names_numbers(below[0], below[1:]):
                return at
            continue
        fuller = sum(map(bool, below[0])) > filled and not any(map(is_number, below[0]))
        sparse = filled * 2 <= used and any(sum(map(bool, x)) > filled for x in below[:10])
        if sparse and (fuller or row[0] or used > 2):
            continue
        # Details such as `Exported, today` fill a narrow table, but an empty row follows them.
        gaps = [i for i in range(at + 1, len(rows))[:6] if rows[i][0] > rows[i - 1][0] + 1]
        after = cells[gaps[0] :] if gaps and filled <= 2 else [[]]
        if _names_numbers(after[0], after[1:]) and not set(after[0]) & set(MISSING):
            return gaps[0]
        return at
    return len(rows) - 1


def find_header(
    head: Sequence[Record], separator: str, header: bool | None, expect: Sequence[str]
) -> Layout:
    """`expect` has names that the header may hold. Without a header, names are column1, ..."""
    rows = [(line, row) for line, row in head if any(row) and not row[0].startswith("sep=")]
    data = [row for _, row in rows if not is_remark(row)]
    if not rows or (not data and len(rows[-1][1]) < 2):
        return Layout((), separator, header=False)
    width = Counter(len(row) for row in reversed(data or [rows[-1][1]])).most_common(1)[0][0]
    wanted = set(map(plain, expect))
    hits = [len(wanted & set(map(plain, row))) for _, row in rows[:30]]
    at = _header_at(rows, width)
    if max(hits) > hits[min(at, 29)] and (max(hits) > 1 or hits.index(max(hits)) < at):
        at = hits.index(max(hits))
    line, row = rows[at]
    below = [cells for _, cells in rows[at + 1 :]]
    if header is None:
        named = is_remark(row) or not looks_like_data(row, below)
        header = bool(hits[min(at, 29)]) or named
    if not header:
        # With no header to end them, only rows of one cell can be told to be titles.
        first = (n for n, x in rows[:at] if not is_remark(x) and sum(map(bool, x)) > 1)
        names = tuple(f"column{i + 1}" for i in range(width))
        return Layout(names, separator, start=next(first, line + is_remark(row)), header=False)
    heading = tuple(row) if len(row) > 1 and not any(map(is_number, row)) else ()
    row = [re.sub(r"^#\s*(?=\w)", "", row[0]), *row[1:]]
    if below and all(len(x) == len(row) + 1 for x in below) and any(x[-1] for x in below):
        row = ["", *row]  # R leaves its row names without a column name
    # A name may have line breaks, which are lines of a text but not rows of a workbook.
    start = next((n for n, _ in head if n > line), line + 1 + sum(x.count("\n") for x in row))
    return Layout(unique(row), separator, start=start, heading=heading)


def unique(row: list[str]) -> tuple[str, ...]:
    """SQL ignores case, so names must differ in more than that."""
    names: dict[str, str] = {}
    for i, cell in enumerate(row, 1):
        name = " ".join(cell.split()) or f"column{i}"
        while name.casefold() in names:
            name += f"_{i}"
        names[name.casefold()] = name
    return tuple(names.values())
