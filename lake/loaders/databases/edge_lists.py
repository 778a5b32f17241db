"""Find the header of an edge list, and what each of its columns means."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace

from omicwb.errors import InputError
from omicwb.lake.loaders.loader import Opened, Options
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import cells, evidence, headers, text, workbooks
from omicwb.lake.readers.tabular.options import EVERY_COLUMN

OWN = "own "
"""Begins the name of a column that means nothing to the loader, and is kept as it is."""

_LAST_HEADER_LINE = 20
_END = "(node|protein|gene|participant|interactor)"
# For each role, the names that its column may have, the likeliest first.
_ROLES = {
    "source": [f"(source|from|bait)(node|id)?|{_END}[1a](id)?"],
    "target": [f"(target|to|prey)(node|id)?|{_END}[2b](id)?"],
    "relation": ["(interaction|relation|edge)(type)?|relationship|type"],
    "effect": ["sign|effect"],
    "directed": ["(is)?directed"],
    "score": ["score", "(combined|confidence|interaction|edge)score", "confidence|(edge)?weight"],
}


def top_rows(source: Source, options: Options) -> tuple[list[text.Record], str | None]:
    """Read a file's first rows, and its separator: a tab if it has any, or None in a workbook."""
    with contextlib.closing(text.content(source)) as content:
        head, data = text.peek(content)
        if head.startswith(text.WORKBOOK):
            rows = workbooks.records(source.name, b"".join(data), options.sheet)
            return rows[options.skip or 0 :][: headers.HEAD_LINES], None
        first = next(text.pieces(source.name, data, quoted=False), text.Text(1, b""))
    first = first.from_line((options.skip or 0) + 1)
    top = headers.head_of(first)
    separator = headers.find_separator(top)
    if separator in ",;":
        rows = list(text.records(top, separator, True, []))
        if _header_at(rows) is not None:  # so any tab is within a cell
            return rows, separator
    if b"\t" in first.data:
        separator = "\t"
    elif separator not in ",;":
        separator = " "
    return list(text.records(top, separator, True, [])), separator


def _named(role: str, names: Sequence[str]) -> list[str]:
    return [x for pattern in _ROLES[role] for x in names if re.fullmatch(pattern, headers.plain(x))]


def _ends(row: Sequence[str]) -> list[str]:
    return _named("source", row)[:1] + _named("target", row)[:1]


def _header_at(rows: Sequence[text.Record]) -> int | None:
    """Find the row that names both a source and a target, and is no edge such as `A1 pp B2`."""
    for at, (_, row) in enumerate(rows[:_LAST_HEADER_LINE]):
        if len(_ends(row)) == 2 and not _shares_a_value(row, rows):
            return at
    return None


def _shares_a_value(row: list[str], rows: Sequence[text.Record]) -> bool:
    """Tell whether a row has a value of the other rows, where no role's name is a value."""
    roles = {name for role in _ROLES for name in _named(role, row)}
    others = (other for _, other in rows if len(_ends(other)) < 2)
    pairs = (pair for other in others for pair in zip(row, other, strict=False))
    return any(cell and cell == value and cell not in roles for cell, value in pairs)


def _refuse_edges_above(source: Source, rows: Sequence[text.Record], at: int) -> None:
    """Refuse a header below rows that are as full as it is, which would be lost as titles."""
    line, header = rows[at]
    for _, row in rows[:at]:
        is_as_full = sum(map(bool, row)) == sum(map(bool, header))
        if is_as_full and not headers.is_remark(row) and not any(" " in cell for cell in row):
            raise InputError(
                f"{source.name}, line {line}: this could be a header or an edge, as the lines"
                f" above it could be edges; give --skip {line - 1} or --no-header"
            )


def _holds_words(name: str, heading: list[str], below: Sequence[text.Record]) -> bool:
    """Tell whether a column holds words, as a `confidence` of high or low does."""
    if name not in heading:
        return False
    from_right = heading.index(name) - len(heading)  # as R's row names have no header cell
    values = [row[from_right] for _, row in below if len(row) >= len(heading)]
    values = [x for x in values if x and x not in evidence.MISSING]
    return bool(values) and not any(map(evidence.is_number, values))


def open_edge_list(source: Source, options: Options, rows: list[text.Record]) -> Opened | None:
    """Open a file whose top `rows` have a header, with each column named after its role."""
    if options.header is False:
        return None
    at = _header_at(rows)
    if at is None and not options.header:
        return None
    if at is not None:
        _refuse_edges_above(source, rows, at)
    ends = [] if at is None else _ends(rows[at][1])
    layout, pieces = cells.open_table(source, replace(options, header=True), ends)
    heading, below = (list(layout.names), rows) if at is None else (rows[at][1], rows[at + 1 :])
    roles = {}
    for role in _ROLES:
        names = _named(role, layout.names)
        if role == "score":
            as_text = layout.names if EVERY_COLUMN in options.text else options.text
            names = [x for x in names if not headers.find(as_text, [x])]
            names = [x for x in names if not _holds_words(x, heading, below)]
        roles.update(dict.fromkeys(names[:1], role))
    if not ends:
        if len(layout.names) < 2:
            raise InputError(f"{source.name} has one column, and an edge list needs two")
        others = [x for x in layout.names if roles.get(x) in (None, "source", "target")]
        roles = {x: role for x, role in roles.items() if x not in others}
        roles.update(zip(others, ("source", "target"), strict=False))
    return replace(layout, names=tuple(roles.get(x, OWN + x) for x in layout.names)), pieces
