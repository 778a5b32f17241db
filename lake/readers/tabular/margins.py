"""Settle rows that may not be data: units under a table's header, totals at its end.

They would spoil a column's type or its sum, but only the user knows what they are.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from omicwb.errors import InputError
from omicwb.lake.readers.tabular import cells, evidence, headers
from omicwb.lake.readers.tabular.cells import Cells, Piece
from omicwb.lake.readers.tabular.headers import Layout
from omicwb.lake.readers.tabular.options import TableOptions

_SUMMARY = re.compile(rf"{headers.TOTAL.pattern}|(mean|average|avg):?", re.IGNORECASE)
MOST_SUMMARIES = 3
ROWS_SEEN = 20


def _rows(table: pa.Table) -> list[list[str]]:
    columns = (column.to_pylist() for column in table.columns)
    return [[cell or "" for cell in row] for row in zip(*columns, strict=True)]


def _settle(
    name: str, piece: Cells, rows: range, what: str, layout: Layout, options: TableOptions
) -> Cells:
    """Do with a piece's first or last `rows` what the user said, or else ask."""
    if not rows or options.suspect_rows == "keep":
        return piece
    lines, suspects = piece.lines[rows].tolist(), _rows(piece.columns[rows.start : rows.stop])
    aside = [layout.fault(line, what, row) for line, row in zip(lines, suspects, strict=True)]
    if options.suspect_rows is None:
        line, _, text = aside[0]
        raise InputError(
            f"{name}, line {line:,}: {text[:60]!r} looks like {what}; remove it, or give"
            " --suspect-rows keep or --suspect-rows drop"
        )
    rest = slice(rows.start) if rows.start else slice(rows.stop, None)
    return replace(
        piece, columns=piece.columns[rest], lines=piece.lines[rest], aside=piece.aside + aside
    )


def without_units(name: str, first: Cells, layout: Layout, options: TableOptions) -> Cells:
    """Settle a first row that has words or dashes above numbers, and nothing else."""
    if not layout.header or len(first.lines) < 2:
        return first
    seen = range(min(first.columns.num_columns, evidence.COLUMNS_SEEN))
    row, *below = _rows(first.columns.select(seen)[:ROWS_SEEN])
    filled = [(cell, [x[i] for x in below]) for i, cell in enumerate(row) if cell]
    is_units = len(row) > 1 and all(
        not evidence.is_value(cell) and evidence.holds_values(column) for cell, column in filled
    )
    is_missing = set(row) <= {"", *evidence.MISSING} - {"-"}
    if is_missing or not is_units:
        return first
    return _settle(name, first, range(1), "a row of units", layout, options)


def _is_summary(row: list[str]) -> bool:
    label, *others = filter(None, row)
    return bool(_SUMMARY.fullmatch(label)) and any(map(evidence.is_number, others))


def _without_totals(name: str, last: Cells, layout: Layout, options: TableOptions) -> Cells:
    start = end = len(last.lines)
    ending = _rows(last.columns[max(end - MOST_SUMMARIES, 1) :])
    while ending and _is_summary(ending.pop()):
        start -= 1
    return _settle(name, last, range(start, end), "a row of totals or means", layout, options)


def settled(
    name: str, layout: Layout, pieces: Iterator[Piece], options: TableOptions
) -> Iterator[Piece]:
    """Give the pieces of a user's table, with its rows of units and totals settled."""
    if layout.separator == headers.JSON or not layout.names:
        yield from pieces
        return
    last: Piece = without_units(name, cells.cut(next(pieces), layout), layout, options)
    for piece in pieces:
        yield last
        last = piece
    yield _without_totals(name, cells.cut(last, layout), layout, options)


def used_columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Pick the columns that have a name or a value."""
    named = enumerate(zip(table.column_names, table.columns, strict=True))
    return {
        name: column
        for place, (name, column) in named
        if name not in ("", headers.default_name(place)) or column.null_count < len(column)
    }


def without_empty_columns(piece: Cells) -> Cells:
    """Leave out the columns that have neither a name nor a value."""
    return replace(piece, columns=piece.columns.select(list(used_columns(piece.columns))))
