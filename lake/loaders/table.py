"""Any table of a user's. A first pass over the files finds each column's type."""

import functools
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError, UsageError
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.loaders.loader import (
    INTEGER,
    NUMBER,
    TEXT,
    Kind,
    Loader,
    Opened,
    Options,
    optional,
)
from omicwb.lake.loaders.schemas import Schema
from omicwb.lake.sequences.sources import Source
from omicwb.lake.tabular import cells, headers, rows, values

log = logging.getLogger("omicwb")

# Sherlock's tables give each column's type in their second row; `[]int` is a list.
_DECLARED = {
    "varchar": TEXT,
    "int": replace(INTEGER, pattern=r"-?\d{1,18}", type=pa.int64()),
    "double": NUMBER,
}
_DOUBTS = {
    True: "the file leaves its decimal mark in doubt; say which with --decimal",
    False: "its dates could have the day or the month first; write them as 2024-01-31",
}


def _open(source: Source, options: Options, warn: bool = False) -> tuple[Opened, list[str] | None]:
    """The pieces of a table, and the types that it declares, if any."""
    layout, pieces = cells.open_table(source, options.header, (), options.sheet, warn)
    head = list(islice(pieces, 2))
    first = cells.cut(head[0], layout)
    types = [str(x[0].as_py()).lower() for x in first.columns.columns] if len(first.lines) else []
    declares = types and all(x.removeprefix("[]") in _DECLARED for x in types)
    if declares:
        first = replace(first, columns=first.columns[1:], lines=first.lines[1:])
    elif len(head) == 1:
        first = rows.tidy(source.name, first, layout, warn)
        layout = replace(layout, names=tuple(first.columns.column_names))
    return (layout, chain([first], head[1:], pieces)), types if declares else None


def _read(loader: Loader, source: Source, options: Options) -> Opened:
    return _open(source, options, warn=True)[0]


def _converted(readings: Mapping[str, str], table: pa.Table, options: Options) -> Iterator[Block]:
    columns = {}
    for name in table.column_names:
        column, reading = table[name].combine_chunks(), readings[name]
        if reading.startswith("[]"):
            items = pc.split_pattern_regex(column, r"\s*,\s*").fill_null([])
            columns[name] = items.cast(pa.list_(_DECLARED[reading[2:]].type))
        else:
            columns[name] = values.convert(column, reading)
    yield Block.of(pa.table(columns))


def _declared(loader: Loader, names: Sequence[str], types: Sequence[str]) -> Loader:
    kinds: dict[str, Kind] = {}
    for name, word in zip(names, types, strict=True):
        kinds[name] = item = _DECLARED[word.removeprefix("[]")]
        if word[0] == "[" and item.pattern:
            kinds[name] = Kind(
                rf"({item.pattern})(\s*,\s*({item.pattern}))*", f"a list of {word[2:]}"
            )
    readings = {x: y if y[0] == "[" else "text" for x, y in zip(names, types, strict=True)}
    columns = {name: optional(kind) for name, kind in kinds.items()}
    return replace(loader, columns=columns, convert=functools.partial(_converted, readings))


def _column(name: str, known: Sequence[str]) -> str:
    if found := headers.find(known, [name]):
        return found
    raise UsageError(f"there is no column {name!r}; there are {', '.join(known)}")


def _stray(column: pa.Array) -> int | None:
    """The first row that is not a number, if most are."""
    if not pc.any(values.fits(column[:64], "number.")).as_py():
        return None
    fits = values.fits(values.present(column), "number.")
    return int(pc.index(fits, False).as_py()) if pc.mean(fits).as_py() > 0.6 else None


def _form(layout: headers.Layout, types: list[str] | None) -> object:
    """What the files of one table must share."""
    names = () if layout.separator == cells.JSON else layout.names
    return layout.separator, dict(zip(names, types or names, strict=True))


def _survey(loader: Loader, sources: Sequence[Source], options: Options) -> Loader:
    if options.decimal not in (None, ".", ","):
        raise UsageError(f"--decimal must be . or , and not {options.decimal!r}")
    found: dict[str, set[str]] = {}
    (layout, pieces), types = _open(sources[0], options)
    for source in sources:
        (own, pieces), told = _open(source, options) if source.number else ((layout, pieces), types)
        if _form(own, told) != _form(layout, types):
            raise InputError(
                f"{source.name} has other columns or separators than {sources[0].name};"
                " load it on its own"
            )
        for piece in (cells.cut(piece, own) for piece in pieces if not types):
            for name in piece.columns.column_names:
                among, column = rows.candidates(own, name), piece.columns[name].combine_chunks()
                among &= found.get(name, among)
                found[name] = values.readings(column, among)
                if "number." in among and not found[name] and (row := _stray(column)) is not None:
                    place = f"{source.name}, line {piece.lines[row]:,}"
                    said = "%s: column %s stays text, as %r is not a number"
                    log.warning(said, place, name, column[row].as_py()[:60])
    known = list(found) or layout.names
    stem = re.sub(r"[^a-z0-9]+", "_", os.path.basename(sources[0].name).lower().split(".")[0])
    loader = replace(
        loader,
        schema=Schema("table", {}, tuple(_column(x, known) for x in options.sort)),
        table=(stem if stem[:1].isalpha() else f"table_{stem}").rstrip("_")[:80],
    )
    lists = {x for x, y in zip(known, types or (), strict=False) if y[0] == "["}
    lists |= {x for x, y in found.items() if y and y <= set(values.LISTS)}
    if unfit := lists & set(loader.schema.sort):
        raise UsageError(f"column {min(unfit)} holds lists; --sort by another")
    if types:
        return _declared(loader, known, types)
    mark = options.decimal or values.decimal_mark(found, layout.separator)
    readings = dict.fromkeys((_column(x, known) for x in options.text), "text")
    for name in [x for x in found if x not in readings]:
        if not (reading := values.choose(found[name], mark, layout.separator)):
            doubt = _DOUBTS["number," in found[name]]
            log.warning("%s: column %s stays text, as %s", sources[0].name, name, doubt)
        elif reading == "number," and "?" in mark:
            said = "%s: column %s is read with decimal commas; if it holds lists, give --text"
            log.warning(said, sources[0].name, name)
        readings[name] = reading or "text"
    return replace(loader, convert=functools.partial(_converted, readings))


LOADERS = [
    Loader(
        "table",
        "Any table: CSV, TSV, a workbook or JSON Lines",
        Schema("table", {}, ()),
        {},
        "FROM rows",
        _read,
        adapt=_survey,
        takes=["header", "decimal", "text", "sort"],
    )
]
