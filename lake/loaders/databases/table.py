"""Any table of a user's. A first pass over the files finds each column's type."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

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
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import cells, column_types, evidence, headers, margins, values

_DECLARED = {
    "varchar": TEXT,
    "int": replace(INTEGER, pattern=r"-?\d{1,18}", type=pa.int64()),
    "double": NUMBER,
}
_FINITE = r"[-+]?(\d{1,18}(\.\d*)?|\.\d+)([eE](-\d+|\+?0*(1?\d|2[0-8])?\d))?"  # unlike 1e999


def _open(source: Source, options: Options) -> tuple[Opened, list[str] | None]:
    """Give the pieces of a table, and the types that it declares, if any."""
    layout, pieces = cells.open_table(source, options)
    first = cells.cut(next(pieces), layout)
    types = [str(x[0].as_py()).lower() for x in first.columns.columns] if len(first.lines) else []
    if types and evidence.declares_types(types):
        first = replace(first, columns=first.columns[1:], lines=first.lines[1:])
        return (layout, chain([first], pieces)), types
    return (layout, margins.settled(source.name, layout, chain([first], pieces), options)), None


def _read(loader: Loader, source: Source, options: Options) -> Opened:
    return _open(source, options)[0]


def _converted(readings: Mapping[str, str], table: pa.Table, options: Options) -> Iterator[Block]:
    lists = {name: word[2:] for name, word in readings.items() if word.startswith("[]")}
    block = Block.of(column_types.typed(table, {**readings, **dict.fromkeys(lists, "text")}))
    for name, word in lists.items():
        items = pc.split_pattern_regex(table[name].combine_chunks(), r"\s*,\s*").fill_null([])
        block |= {name: items.cast(pa.list_(_DECLARED[word].type))}
    yield block


def _declared(loader: Loader, names: Sequence[str], types: Sequence[str]) -> Loader:
    kinds: dict[str, Kind] = {}
    for name, word in zip(names, types, strict=True):
        kinds[name] = item = _DECLARED[word.removeprefix("[]")]
        if word[0] == "[" and (one := _FINITE if item == NUMBER else item.pattern):
            kinds[name] = Kind(rf"({one})(\s*,\s*({one}))*", f"a list of {word[2:]}")
    readings = {x: y if y[0] == "[" else "text" for x, y in zip(names, types, strict=True)}
    columns = {name: optional(kind) for name, kind in kinds.items()}
    return replace(loader, columns=columns, convert=functools.partial(_converted, readings))


def _form(layout: headers.Layout, types: list[str] | None) -> object:
    """What the files of one table must share."""
    names = () if layout.separator == headers.JSON else layout.names
    return layout.separator, dict(zip(names, types or names, strict=True))


def _survey(loader: Loader, sources: Sequence[Source], options: Options) -> Loader:
    survey = column_types.Survey(options)
    (layout, pieces), types = _open(sources[0], options)
    for source in sources:
        (own, pieces), told = _open(source, options) if source.number else ((layout, pieces), types)
        if _form(own, told) != _form(layout, types):
            raise InputError(
                f"{source.name} has other columns or separators than {sources[0].name};"
                " load it on its own"
            )
        for piece in () if types else pieces:
            survey.add(source.name, own, cells.cut(piece, own))
    headers.warn_if_unnamed(sources[0].name, layout, options)
    found = survey.found
    known = list(found) or layout.names
    stem = re.sub(r"[^a-z0-9]+", "_", os.path.basename(sources[0].name).lower().split(".")[0])
    loader = replace(
        loader,
        schema=Schema("table", {}, tuple(headers.column_named(x, known) for x in options.sort)),
        table=(stem if stem[:1].isalpha() else f"table_{stem}").rstrip("_")[:80],
    )
    lists = {x for x, y in zip(known, types or (), strict=False) if y[0] == "["}
    lists |= {x for x, y in found.items() if y and y <= set(values.LISTS)}
    if unfit := lists & set(loader.schema.sort):
        raise UsageError(f"column {min(unfit)} holds lists; --sort by another")
    if types:
        return _declared(loader, known, types)
    readings = survey.decide(sources[0].name, layout)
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
        takes=["header", "skip", "suspect_rows", "decimal", "dates", "text", "sort"],
    )
]
