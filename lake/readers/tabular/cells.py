"""Open a table of any format, and cut its pieces into columns of text."""

import codecs
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.readers import formulas
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import evidence, headers, signatures, text, values, workbooks
from omicwb.lake.readers.tabular.headers import JSON, Layout
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.readers.tabular.text import Fault, Record, Text

_FEW_BYTES = 1 << 16  # of text, which Python cuts quickly enough
_BLANK, _NULL = frames.array(["", None], pa.string())
_JSON_START = re.compile(rb'(?:\s*+(?:```|#|//).*)*+\s*+(?:\[\s*+)?\{\s*+"')


@dataclass(frozen=True)
class Cells:
    """Rows of trimmed text, null where a cell is empty, with the line of each."""

    columns: pa.Table
    lines: NDArray[np.int64]
    faults: list[Fault] = field(default_factory=list)
    aside: list[Fault] = field(default_factory=list)
    """Rows that are not data, such as one of totals."""
    strings: frozenset[str] = frozenset()
    """The keys that JSON gives a string for."""


Piece = Text | Cells


def _quotes_whole_cells(data: bytes, separator: bytes) -> bool:
    """Tell whether all quotes enclose whole cells.

    Arrow would drop the quotes of `"big" one`, and close one that is left open.
    """
    letters = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(letters == ord('"'))
    beside = np.concatenate([letters[quotes[::2] - 1], letters[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(beside, list(b'"\n' + separator)).all())


def regular(piece: Text, layout: Layout) -> Cells | None:
    """Cut a piece with Arrow, which is quick. Give None unless every line is one whole row."""
    data = piece.data
    quoted = layout.quoted and b'"' in data
    if quoted and not _quotes_whole_cells(data, layout.separator.encode()):
        return None
    names = list(layout.names)
    if layout.least:
        width = data[: data.find(b"\n")].count(layout.separator.encode()) + 1
        names = [*names, *map(str, range(width))][: max(width, layout.least)]
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=layout.separator, quote_char=quoted and '"', ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(layout.names, pa.string()),
                include_columns=layout.names,
                include_missing_columns=True,
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=not data.isascii(),
            ),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and len(table) != data.count(b"\n"):
        return None
    columns = [_trimmed(frames.whole(column)) for column in table.columns]
    for mark in layout.comment or "#", "```":
        if mark[0].encode() in data and pc.any(pc.starts_with(columns[0], mark)).as_py():
            return None
    table = pa.table(columns, layout.names)
    lines = np.arange(len(table)) + piece.first
    if all(column.null_count for column in columns):
        filled = np.any([frames.to_numpy(x.is_valid()) for x in columns], axis=0)
        table, lines = table.filter(filled), lines[filled]
    return _without_headers(Cells(table, lines), layout)


def _without_headers(cells: Cells, layout: Layout) -> Cells:
    """Drop the repeats of the header that joined files have."""
    if len(layout.heading) != len(layout.names) or not len(cells.lines):
        return cells
    again = np.ones(len(cells.lines), bool)
    for column, name in zip(cells.columns.columns, layout.heading, strict=True):
        same = pc.equal(column, frames.array([name], pa.string())[0]) if name else column.is_null()
        if not pc.any(same).as_py():
            return cells
        again &= same.fill_null(False).to_numpy()
    return replace(cells, columns=cells.columns.filter(~again), lines=cells.lines[~again])


def _may_need_trimming(column: pa.Array) -> bool:
    """Tell whether any cell may begin or end with white space. Bytes beyond ASCII are negative."""
    _, offsets, data = column.buffers()
    letters = np.frombuffer(data or b"", np.int8)
    if not len(letters) or letters.min() > ord(" "):
        return False
    edges = np.frombuffer(offsets, np.int32)[column.offset :][: len(column) + 1]
    firsts, lasts = letters.take(edges, mode="clip"), letters.take(edges - 1, mode="clip")
    return bool(min(firsts.min(), lasts.min()) <= ord(" "))


def _trimmed(column: pa.Array) -> pa.Array:
    if not _may_need_trimming(column):
        return column
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(column, _BLANK), _NULL, column)


def gather(rows: Iterable[Record], layout: Layout, faults: list[Fault]) -> Cells:
    """Make columns of records, without empty rows and comments. Misfits go to `faults`."""
    width = len(layout.names)
    needed = layout.least or width
    kept, lines = [], []
    for line, row in rows:
        if not any(row) or (layout.comment and row[0].startswith(layout.comment)):
            continue
        if headers.is_comment(row, width):
            continue
        is_too_long = not layout.least and any(row[width:])
        if len(row) < needed or is_too_long:
            cause = f"it has {len(row)} cells, and {needed} are expected; check its separators"
            faults.append(Fault(line, cause, layout.separator.join(row)))
        else:
            kept.append(row if len(row) == width else (row + [""] * width)[:width])
            lines.append(line)
    columns = [pa.array([row[i] or None for row in kept], pa.string()) for i in range(width)]
    table = pa.table(columns, layout.names)
    return _without_headers(Cells(table, np.array(lines, np.int64), faults), layout)


def cut(piece: Piece, layout: Layout) -> Cells:
    """Cut a piece into its cells, unless that is done."""
    if isinstance(piece, Cells):
        return piece
    cells = _cut(piece, layout)
    if layout.escaped and b"'" in piece.data:
        columns = [formulas.unescape(column) for column in cells.columns.columns]
        return replace(cells, columns=pa.table(columns, layout.names))
    return cells


def _cut(piece: Text, layout: Layout) -> Cells:
    if layout.names and (cells := regular(piece, layout)):
        return cells
    if len(piece.data) > _FEW_BYTES and not (layout.quoted and b'"' in piece.data):
        # Halving leaves the slow way only the lines around an irregular one.
        middle = piece.data.rfind(b"\n", 0, len(piece.data) // 2) + 1
        if middle:
            first = Text(piece.first, piece.data[:middle])
            second = Text(piece.first + first.data.count(b"\n"), piece.data[middle:])
            return join([_cut(first, layout), _cut(second, layout)])
    faults: list[Fault] = []
    return gather(text.records(piece, layout.separator, layout.quoted, faults), layout, faults)


def join(parts: Sequence[Cells]) -> Cells:
    """Join consecutive pieces into one."""
    return Cells(
        pa.concat_tables(
            [part.columns for part in parts], promote_options="default"
        ).combine_chunks(),
        np.concatenate([part.lines for part in parts]),
        [fault for part in parts for fault in part.faults],
        [row for part in parts for row in part.aside],
        frozenset().union(*(part.strings for part in parts)),
    )


def _json_cell(value: Any) -> str | None:
    if isinstance(value, str):
        return value.strip() or None
    return None if value is None else json.dumps(value, ensure_ascii=False)


def _json_number(written: str) -> float | str:
    """Read a JSON fraction, but keep as text one that a double cannot hold."""
    value = float(written)
    return value if 0 < abs(value) < math.inf or not values.is_out_of_range(written) else written


def _json_cells(piece: Text) -> Cells:
    """Cut JSON Lines into text, with a column for each key."""
    faults: list[Fault] = []
    strings: set[str] = set()
    rows, lines = [], []
    decode = json.JSONDecoder(parse_float=_json_number).decode
    for number, line in enumerate(piece.lines(faults), piece.first):
        if not line.strip() or line.startswith(("```", "#", "//")):
            continue
        try:
            given = {key.strip(): value for key, value in decode(line).items()}
            row = {key: _json_cell(value) for key, value in given.items()}
            if "\\ud" in line.lower():
                json.dumps(row, ensure_ascii=False).encode()  # refuses half a surrogate pair
        except (ValueError, AttributeError, RecursionError):
            faults.append(Fault(number, "it is not one JSON object; write one to a line", line))
            continue
        for key, value in given.items():
            if isinstance(value, str) and value not in evidence.ABSENT:
                strings.add(key)
        rows.append(row)
        lines.append(number)
    names = dict.fromkeys(chain.from_iterable(rows))
    columns = {key: pa.array([row.get(key) for row in rows], pa.string()) for key in names}
    return Cells(pa.table(columns), np.array(lines, np.int64), faults, [], frozenset(strings))


def gathered(name: str, layout: Layout, pieces: Iterable[Cells]) -> tuple[Layout, Cells]:
    """Join all the pieces of a table. Only then are the columns of JSON Lines known."""
    whole = join(list(pieces))
    if layout.separator != JSON:
        return layout, whole
    names = headers.unique(whole.columns.column_names)
    if not names:
        text.refuse(name, whole.faults)
    whole = replace(whole, columns=whole.columns.rename_columns(names))
    return replace(layout, names=names, strings=whole.strings), whole


def _open_workbook(
    name: str, data: bytes, options: TableOptions, expect: Sequence[str]
) -> tuple[Layout, Iterator[Piece]]:
    rows = workbooks.records(name, data, options.sheet)[options.skip :]
    top = next((at for at, (_, row) in enumerate(rows) if any(row)), 0)
    layout = headers.find_header(name, rows[top : top + headers.HEAD_LINES], "\t", options, expect)
    rows = [
        (line, [x.value if type(x) is workbooks.Covered else x for x in row])
        for line, row in rows
        if line >= layout.start and any(row) and not headers.is_comment(row, len(row))
    ]
    cells = (pair for _, row in rows for pair in zip(layout.names, row, strict=False))
    pointed = frozenset(name for name, cell in cells if type(cell) is workbooks.Fraction)
    return replace(layout, pointed=pointed), iter([gather(rows, layout, [])])


def _below(lines: int, pieces: Iterator[Text]) -> Iterator[Text]:
    for piece in pieces:
        piece = piece if piece.first > lines else piece.from_line(lines + 1)
        if piece.data:
            yield piece


def _text_layout(name: str, first: Text, options: TableOptions, expect: Sequence[str]) -> Layout:
    """Find the layout of CSV, TSV and the like from their first piece."""
    signatures.refuse_other_formats(name, first.data)
    top = headers.head_of(first)
    separator = headers.find_separator(top)
    faults: list[Fault] = []
    rows = list(text.records(top, separator, True, faults))
    try:
        layout = headers.find_header(name, rows, separator, options, expect)
    except InputError:
        text.refuse(name, faults)  # which may be why the header is in doubt
        raise
    text.refuse(name, [fault for fault in faults if fault.line < layout.start or not layout.names])
    if separator == "," or (separator == text.NO_SEPARATOR and ".csv" in name.lower()):
        names = headers.unique([formulas.unescape_cell(heading) for heading in layout.names])
        return replace(layout, names=names, escaped=True)
    return layout


def open_table(
    source: Source,
    options: TableOptions,
    expect: Sequence[str] = (),
    piece_bytes: int | None = None,
) -> tuple[Layout, Iterator[Piece]]:
    """Find a table's layout, and give the pieces below its header. A workbook is read whole.

    The layout of JSON Lines has only the names of its first piece.
    """
    head, data = text.peek(text.content(source))
    if head.startswith(text.WORKBOOK):
        return _open_workbook(source.name, b"".join(data), options, expect)
    if head.startswith(b"%PDF"):  # whose binary parts would pass for damage
        signatures.refuse_other_formats(source.name, head)
    is_json = _JSON_START.match(head.removeprefix(codecs.BOM_UTF8))
    pieces = _below(options.skip or 0, text.pieces(source.name, data, not is_json, piece_bytes))
    first = next(pieces, Text(1, b""))
    if _JSON_START.match(first.data):
        cells = _json_cells(first)
        if not cells.columns.num_columns:
            text.refuse(source.name, cells.faults)
        layout = Layout(tuple(cells.columns.column_names), JSON)
        return layout, chain([cells], map(_json_cells, pieces))
    layout = _text_layout(source.name, first, options, expect)
    return layout, chain([first.from_line(max(layout.start, first.first))], pieces)
