"""Read a list of ids, as people type, paste or export one. A line in doubt stays in the list."""

import re
from collections.abc import Sequence
from typing import Any

from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.readers import tabular
from omicwb.lake.readers.id_lists import titles
from omicwb.lake.readers.id_lists.titles import Known
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import evidence, headers, text, workbooks
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.readers.tabular.text import Record

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)"
# Dates stay whole, so that they can be flagged, and so does a place such as chr1:10,019.
_WHOLE = rf"\d\d?\.? {_MONTH}|{_MONTH} \d\d?|[\d-]{{10}} [\d:]{{8}}|[\w.]+:\d{{1,3}}(?:,\d{{3}})+"
_ID = re.compile(rf"(?:{_WHOLE})(?![^\s,;])|[^\s,;]+")
_QUOTES = "'\"\u2018\u2019\u201c\u201d\u200b"
# A list as Python or R writes it.
_LITERAL = re.compile(r"\s*(?:\[(?!\d+\] )|c?\()([^\[\]{}]*)[\])]\s*")
_PRINTED_OR_FASTA = re.compile(r" *\[1\] |(sp|tr)\|[\w|-]+(\n|$)")
_ROW_NUMBER = re.compile(r'(?m)^ *"?(\d{1,9})[.):]?"?[ \t,;]+(?=[^\s,;])')
# One column as R's write.table gives it: a name, and then rows that begin with their own names.
_R_COLUMN = re.compile(r'"[^"\n]*"\n"[^"\n]*" ')
_ROW_NAME = re.compile(r"\d+(\.\d+)?")  # R names a repeat of row 1 `1.1`
_MOST_TITLES = 5
_SAMPLE = 100  # rows, which show how a file is laid out


def _without_row_numbers(lines: str) -> str:
    """Remove the numbers 1, 2, 3 (or 0, 1, 2) from the starts of lines that have more on them."""
    numbers = [int(x) for x in _ROW_NUMBER.findall(lines)]
    counts = (list(range(first, first + len(numbers))) for first in (0, 1))
    is_numbered = len(numbers) > 1 and numbers in counts
    return _ROW_NUMBER.sub("", lines) if is_numbered else lines


def _words(line: str) -> list[str]:
    return [word for cell in _ID.findall(line) if (word := cell.strip(_QUOTES))]


def split(pasted: str) -> list[str]:
    """Give the ids of a text, without the quotes, brackets and row numbers of Python and R."""
    if literal := _LITERAL.fullmatch(pasted):
        return _words(literal[1])
    return _words(_without_row_numbers(re.sub(r"(?m)^ *\[\d+\]\s", "", pasted)))


def read_ids(
    path: files.PathLike,
    column: str | None = None,
    known: Known = titles.nothing_known,
    **options: Any,
) -> list[str]:
    """Read the ids of a list or of a table's column, in order and with their repeats.

    `known` tells which words the lake has as ids. `options` are `TableOptions`.
    """
    source, settings = tabular.locate(path, **options)
    if column is None:
        ids = _read(source, settings, known)
    else:
        cells = tabular.read_table(path, expect=[column], **options).column(column)
        ids = [cell for cell in cells if cell]
    if not ids:
        raise InputError(f"{source.name} holds no ids; write one to a line")
    return ids


def _read(source: Source, options: TableOptions, known: Known) -> list[str]:
    head, data = text.peek(text.content(source))
    first_line = (options.skip or 0) + 1
    if head.startswith(text.WORKBOOK):
        rows = workbooks.records(source.name, b"".join(data), options.sheet)
        return _Reader(source.name, options, known, "\t").ids(rows[first_line - 1 :])
    if head.lstrip().startswith(b"{"):
        raise InputError(f"{source.name} is JSON; name the key that holds the ids with --column")
    content = b"".join(piece.data for piece in text.pieces(source.name, data, False))
    whole = text.Text(1, content).from_line(first_line)
    pasted = whole.data.decode(errors="replace")
    if _LITERAL.fullmatch(pasted) or _PRINTED_OR_FASTA.match(pasted):
        return split(pasted)
    faults: list[text.Fault] = []
    separator = " " if _R_COLUMN.match(pasted) else headers.find_separator(headers.head_of(whole))
    rows = list(text.records(whole, separator, True, faults))
    text.refuse(source.name, faults)
    return _Reader(source.name, options, known, separator).ids(rows)


def _filled(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell]


def _is_table(rows: Sequence[Record]) -> bool:
    """Tell a table from ids written several to a line, which seldom fill every line alike."""
    sample = [row for _, row in rows[:_SAMPLE]]
    if len(sample) < 2 or len({len(row) for row in sample}) > 1:
        return False
    return len({i for row in sample for i, cell in enumerate(row) if cell}) > 1


def _has_row_names(top: list[str], below: Sequence[Record]) -> bool:
    """Tell whether rows begin with numbers that have no header, as in R and pandas."""
    sample = [row for _, row in below[:_SAMPLE]]
    if not sample or not all(_ROW_NAME.fullmatch(row[0]) for row in sample):
        return False
    if all(len(row) == len(top) + 1 for row in sample) and any(row[-1] for row in sample):
        return True
    return not top[0] and all(len(row) == len(top) for row in sample)


class _Reader:
    """Finds the ids among the rows of one file."""

    def __init__(self, name: str, options: TableOptions, known: Known, separator: str) -> None:
        self._name, self._header, self._known = name, options.header, known
        self._may_have_titles = options.skip is None and options.header is not False
        self._suspect_rows = options.suspect_rows
        self._joint = " " if separator == " " else ", "

    def ids(self, records: Sequence[Record]) -> list[str]:
        """Give the ids, without any titles, header and row names."""
        rows = [
            (line, row)
            for line, row in records
            if any(row) and not headers.is_remark(row) and not row[0].startswith("sep=")
        ]
        if self._may_have_titles:
            count = self._count_titles(rows, {line for line, row in records[:_SAMPLE] if any(row)})
            self._set_aside(rows[:count], "a title")
            rows = rows[count:]
        if not rows:
            return []
        (line, top), below = rows[0], rows[1:]
        if self._header is False:
            return self._listed(rows)
        if _has_row_names(top, below):
            return self._beside_row_names(top, below)
        is_header = self._header or self._is_header(top, below)
        if is_header is None:
            raise InputError(
                f"{self._name}, line {line:,}: {_filled(top)[0]} could be a header or an id; say"
                " --header or --no-header"
            )
        if not is_header:
            if below and len(_filled(top)) > 1 and any(map(titles.may_name_ids, top)):
                raise self._needs_column(top)
            return self._listed(rows)
        if len(_filled(top)) > 1 and any(len(_filled(row)) > 1 for _, row in below[:_SAMPLE]):
            return self._named_column(top, below)
        if not self._header:
            self._set_aside(rows[:1], "the header")
        return self._listed(below)

    def _line(self, row: Sequence[str]) -> str:
        return row[0] if len(row) == 1 else self._joint.join(_filled(row))

    def _set_aside(self, rows: Sequence[Record], reason: str) -> None:
        aside = [text.Fault(line, reason, self._line(row)) for line, row in rows]
        headers.report_set_aside(self._name, aside)

    def _needs_column(self, top: Sequence[str]) -> InputError:
        return InputError(
            f"{self._name} is a table that begins {', '.join(top[:5])}; name the column of ids"
            " with --column, or give a file of ids alone"
        )

    def _is_header(self, row: Sequence[str], below: Sequence[Record]) -> bool | None:
        if len(cells := _filled(row)) > 1:
            return bool(below) and titles.heads_table(cells, self._known)
        ids = [cell for _, others in below[:_SAMPLE] for cell in _filled(others)]
        return titles.heads_list(cells[0], ids, self._known)

    def _count_titles(self, rows: Sequence[Record], filled_lines: set[int]) -> int:
        """Count the rows at the top that stand above a header, or are phrases above a gap."""
        top = rows[: _MOST_TITLES + 1]
        if len(top) < 2:
            return 0
        lines = [self._line(row) for _, row in top]
        phrases = titles.phrases(lines, self._known)
        count = 0
        for at, (_, row) in enumerate(top):
            are_phrases = phrases.issuperset(lines[:at])
            is_below_gap = at > 0 and top[at - 1][0] + 1 not in filled_lines
            heads_columns = len(_filled(row)) > 1 and _is_table(rows[at:])
            is_set_apart = are_phrases or is_below_gap or heads_columns
            if is_set_apart and self._is_header(row, rows[at + 1 : at + _SAMPLE]):
                # Lists that were joined have their header again, below ids.
                above = [x for line in lines[:at] if line not in phrases for x in _words(line)]
                holds_ids = bool(above) and any(self._known(above).values())
                return count if holds_ids else at
            if are_phrases and is_below_gap:
                count = at
        return count

    def _beside_row_names(self, top: list[str], below: Sequence[Record]) -> list[str]:
        """Read a table whose rows are named by numbers, which may also be Entrez ids."""
        names = top if top[0] else top[1:]
        rows = [(line, row[1:]) for line, row in below]
        if len(names) > 1:
            return self._named_column(names, rows)
        ids = [row[0] for _, row in rows if any(row[:1])]
        numbers = [row[0] for _, row in below]
        counts = ([str(first + i) for i in range(len(numbers))] for first in (0, 1))
        if numbers not in counts and all(map(evidence.is_number, ids)):
            raise self._needs_column(top)
        return ids

    def _named_column(self, top: Sequence[str], below: Sequence[Record]) -> list[str]:
        """Read the one column whose name says that it holds ids."""
        named = [i for i, cell in enumerate(top) if titles.may_name_ids(cell)]
        # R's read.csv calls a column of row numbers X, and pandas leaves it without a name.
        named = [i for i in named if top[i].lower() not in ("x", "v1")]
        if len(named) != 1:
            raise self._needs_column(top)
        column, below = named[0], self._without_totals(below)
        if all(len(row) == len(top) + 1 and row[-1] for _, row in below[:_SAMPLE]):
            column += 1  # R gives its row names no header cell
        return [row[column] for _, row in below if len(row) > column and row[column]]

    def _without_totals(self, rows: Sequence[Record]) -> Sequence[Record]:
        """Settle a last row of totals, whose count would pass for an Entrez id."""
        if len(rows) < 2 or self._suspect_rows == "keep":
            return rows
        line, last = rows[-1]
        label = _filled(last)[0] if any(last) else ""
        if not headers.TOTAL.fullmatch(label) or self._known([label]):
            return rows
        if self._suspect_rows is None:
            raise InputError(
                f"{self._name}, line {line:,}: this looks like a row of totals; say"
                " --suspect-rows drop, or --suspect-rows keep"
            )
        self._set_aside(rows[-1:], "a row of totals")
        return rows[:-1]

    def _listed(self, rows: Sequence[Record]) -> list[str]:
        """Read rows that hold only ids. A phrase stays whole, and so is reported as unmapped."""
        lines = [self._line(row) for _, row in rows]
        whole = "\n".join(lines)
        if not re.search(r"[^\w.:\n-]", whole):
            return whole.split()
        if (unnumbered := _without_row_numbers(whole)) != whole:
            lines = unnumbered.split("\n")
            if all(len(_words(line)) > 1 for line in lines[:_SAMPLE]):
                raise self._needs_column(rows[0][1])
        elif _is_table(rows):
            raise self._needs_column(rows[0][1])
        phrases = titles.phrases(lines, self._known) if len(lines) > 1 else set()
        return [x for line in lines for x in ([line] if line in phrases else _words(line))]
