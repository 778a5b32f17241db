"""A list of ids, as people type, paste or export one. Needs no Arrow."""

import re

from omicwb.errors import InputError
from omicwb.lake.sequences.sources import Source
from omicwb.lake.tabular import headers, text, titles

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)"
# Dates stay whole, so that they can be flagged, and so does a place such as chr1:10,019.
_WHOLE = rf"\d\d?\.? {_MONTH}|{_MONTH} \d\d?|[\d-]{{10}} [\d:]{{8}}|[\w.]+:\d{{1,3}}(?:,\d{{3}})+"
_ID = re.compile(rf"(?:{_WHOLE})(?![^\s,;])|[^\s,;]+")
# A list as Python or R writes it.
_LITERAL = re.compile(r"\s*(?:\[(?!\d+\] )|c?\()([^\[\]{}]*)[\])]\s*")


def split(pasted: str) -> list[str]:
    """The ids of a text, without the quotes, brackets and row numbers of Python and R."""
    pasted = inner[1] if (inner := _LITERAL.fullmatch(pasted)) else pasted
    pasted = re.sub(r"(?m)^ *\[\d+\]\s", "", pasted) if "[" in pasted else pasted
    found = _ID.findall(pasted) if re.search(r"[^\S\n]|[,;]", pasted) else pasted.split()
    return [x for cell in found if (x := cell.strip("'\"\u2018\u2019\u201c\u201d\u200b"))]


def read(source: Source, sheet: str | None) -> list[str]:
    head, data = text.peek(text.content(source))
    if head.startswith(text.WORKBOOK):
        rows, separator = text.sheet_records(source.name, b"".join(data), sheet), "\t"
    elif head.lstrip().startswith(b"{"):
        raise InputError(f"{source.name} is JSON; name the key that holds the ids with --column")
    else:
        whole = text.Text(1, b"".join(x.data for x in text.pieces(source.name, data, False)))
        pasted = whole.data.decode(errors="replace")
        if _LITERAL.fullmatch(pasted) or re.match(r" *\[1\] |(sp|tr)\|[\w|-]+(\n|$)", pasted):
            return split(pasted)
        if ids := titles.bare_list(pasted):
            return ids
        faults: list[text.Fault] = []
        separator = headers.find_separator(headers.head_of(whole))
        rows = list(text.records(whole, separator, True, faults))
        text.refuse(source.name, faults)
    filled = {line for line, row in rows[:200] if any(row)}
    rows = [x for x in rows if any(x[1]) and not headers.is_remark(x[1]) and x[1][0][:4] != "sep="]
    # Words above the header are a title.
    for at, (_, row) in enumerate(rows[1:6], 1):
        worded = all(" " in x[0] or len(x) > len(row) for _, x in rows[:at])
        narrow = all(not any(x[1:]) for _, x in rows[:at]) and len(row) > 1
        grouped = at == 1 < len(row) and all(x.istitle() and x.isalpha() for x in rows[0][1] if x)
        grouped = grouped and not any(map(titles.names_ids, rows[0][1]))
        if (worded or narrow or grouped) and any(map(titles.names_ids, row)):
            _tell(source, rows[:at], "a title")
            rows = rows[at:]
            break
    top = rows[0][1] if rows else []
    named = [i for i, cell in enumerate(top) if titles.names_ids(cell)]
    # Among spaces, `TP53 tumor protein p53` has a column's name, and is no header.
    is_sentence = (
        separator == " " and named and named[0] > 0 and re.fullmatch(r"[A-Z]+\d\w*", top[0])
    )
    if len(named) > 1 or is_sentence or (not named and _is_table(rows)):
        raise InputError(
            f"{source.name} is a table that begins {', '.join(top[:5])}; name the column of ids"
            " with --column, or give a file of ids alone"
        )
    if named and len(rows) > 2 and headers.TOTAL.fullmatch(rows[-1][1][0]):
        _tell(source, [rows.pop()], "a row of totals")
    if named and len(top) > 1:
        return [row[named[0]] for _, row in rows[1:] if any(row[named[0] : named[0] + 1])]
    rows = rows[bool(named) :]
    glue = " " if separator == " " else ","
    listed = {n for n, x in rows[:20] if not re.search(r"[^\s,;]\s+[^\s,;]", glue.join(x))}
    lines = titles.lines_of(source.name, [(n, split(" ".join(x))) for n, x in rows], listed, filled)
    _tell(source, [x for x in rows if x[0] in lines], "a title")
    return split("\n".join(cell for line, row in rows if line not in lines for cell in row))


def _tell(source: Source, rows: list[text.Record], reason: str) -> None:
    headers.told(source.name, ((line, reason, " ".join(row).strip()) for line, row in rows))


def _is_table(rows: list[text.Record]) -> bool:
    """Ids that are written several to a line seldom fill every line alike."""
    if len(rows) < 2 or len({len(row) for _, row in rows[:100]}) > 1:
        return False
    return len({i for _, row in rows[:100] for i, cell in enumerate(row) if cell}) > 1
