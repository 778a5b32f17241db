"""Load any table of a user's. A first pass over the files finds each column's type."""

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

_LIST = "[]"  # begins the declared type of a list
_LONGEST_NAME = 80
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


def _typed(readings: Mapping[str, str], table: pa.Table, options: Options) -> Iterator[Block]:
    yield Block.of(column_types.typed(table, readings))


def _declared_kind(word: str) -> Kind:
    """Give the kind of cell that a type such as `int` or `[]double` declares."""
    item = _DECLARED[word.removeprefix(_LIST)]
    if not word.startswith(_LIST) or item.pattern is None:
        return item
    pattern = _FINITE if item == NUMBER else item.pattern
    return Kind(rf"({pattern})(\s*,\s*({pattern}))*", f"a list of {word.removeprefix(_LIST)}")


def _with_lists(lists: Mapping[str, str], table: pa.Table, options: Options) -> Iterator[Block]:
    """Split the cells of the columns that are declared as lists. The others are typed already."""
    block = Block.of(table)
    for name, word in lists.items():
        items = pc.split_pattern_regex(table[name].combine_chunks(), r"\s*,\s*").fill_null([])
        block |= {name: items.cast(pa.list_(_DECLARED[word.removeprefix(_LIST)].type))}
    yield block


def _form(layout: headers.Layout, types: list[str] | None) -> object:
    """Give what the files of one table must share."""
    names = () if layout.separator == headers.JSON else layout.names
    return layout.separator, dict(zip(names, types or names, strict=True))


def _table_name(source: Source) -> str:
    stem = re.sub(r"[^a-z0-9]+", "_", os.path.basename(source.name).lower().split(".")[0])
    name = stem if stem[:1].isalpha() else f"table_{stem}"
    return name.rstrip("_")[:_LONGEST_NAME]


def _survey(loader: Loader, sources: Sequence[Source], options: Options) -> Loader:
    """Adapt the loader to the types that the files declare, or else to those that they show."""
    first = sources[0]
    survey = column_types.Survey(options)
    (layout, pieces), types = _open(first, options)
    own_layout, own_types = layout, types
    for source in sources:
        if source is not first:
            (own_layout, pieces), own_types = _open(source, options)
        if _form(own_layout, own_types) != _form(layout, types):
            raise InputError(
                f"{source.name} has other columns or separators than {first.name};"
                " load it on its own"
            )
        if not types:
            for piece in pieces:
                survey.add(source.name, own_layout, cells.cut(piece, own_layout))
    headers.warn_if_unnamed(first.name, layout, options)

    names = list(survey.found) or layout.names
    declared = dict(zip(names, types, strict=True)) if types else {}
    lists = {name: word for name, word in declared.items() if word.startswith(_LIST)}
    sort = tuple(headers.column_named(name, names) for name in options.sort)
    for name in sorted(sort):
        readings = survey.found.get(name)
        if name in lists or (readings and readings <= set(values.LISTS)):
            raise UsageError(f"column {name} holds lists; --sort by another")
    loader = replace(loader, schema=Schema("table", {}, sort), table=_table_name(first))
    if declared:
        columns = {name: optional(_declared_kind(word)) for name, word in declared.items()}
        return replace(loader, columns=columns, convert=functools.partial(_with_lists, lists))
    return replace(loader, convert=functools.partial(_typed, survey.decide(first.name, layout)))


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
