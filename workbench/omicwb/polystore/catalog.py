"""Answer `bdcatalog`: tables of what the lake holds and what can run it, with no secrets."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from omicwb.lake.admin import reports
from omicwb.lake.arrow import frames
from omicwb.lake.facade import Lake
from omicwb.lake.sql import views
from omicwb.polystore import relational
from omicwb.polystore.islands import ENGINES, ISLANDS, TARGETS, Context, Inputs
from omicwb.polystore.planning import monitor
from omicwb.polystore.tree import Scope

read, write, names = relational.read, relational.write, relational.names

_COMMAND = re.compile(r"""(?:'[^']*'|"[^"]*"|(\$\w*\$).*?\1|[^;])++""", re.S)
_STORES = {name: declared for name, declared in ENGINES.items() if declared.storage}
_ENGINE_IDS = {name: number for number, name in enumerate(_STORES)}
_FACTS = "kind", "version", "taxon", "rows", "bytes", "owner", "time"


def _table(rows: Sequence[Sequence[Any]], columns: str) -> pa.Table:
    """Make a table of rows. A column whose name is marked with # holds numbers."""
    arrays = {}
    for at, column in enumerate(columns.split()):
        kind = pa.int64() if column.startswith("#") else pa.string()
        arrays[column.removeprefix("#")] = frames.array([row[at] for row in rows], kind)
    return pa.table(arrays)


def _islands(lake: Lake) -> pa.Table:
    rows = []
    for number, island in enumerate(TARGETS):
        own = ENGINES[ISLANDS[island]]
        rows.append((number, island, own.scope, own.language))
    return _table(rows, "#iid name scope_name access_method")


def _engines(lake: Lake) -> pa.Table:
    rows = [(_ENGINE_IDS[name], name, one.island, one.storage) for name, one in _STORES.items()]
    return _table(rows, "#eid name island connection_properties")


def _databases(lake: Lake) -> pa.Table:
    rows = [(number, number, name) for name, number in _ENGINE_IDS.items()]
    return _table(rows, "#dbid #engine_id name")


def _objects(lake: Lake) -> pa.Table:
    rows: list[tuple[Any, ...]] = []
    for entry in filter(None, lake.map(lambda key: reports.entry(lake, key), lake.all())):
        engine = entry["kind"] if entry["kind"] in _STORES else "duckdb"
        home = _ENGINE_IDS[engine], _ENGINE_IDS[engine], _STORES[engine].island, engine
        fields = ",".join(entry.get("fields", ()))
        rows.append((len(rows), entry["table"], fields, *home, *map(entry.get, _FACTS)))
    return _table(
        rows,
        "#oid name fields #logical_db #physical_db island engine"
        " kind version #taxon #rows #bytes owner time",
    )


def _shims(lake: Lake) -> pa.Table:
    rows = [
        (number, TARGETS.index(declared.island), number, declared.storage)
        for number, declared in enumerate(_STORES.values())
    ]
    return _table(rows, "#shim_id #island_id #engine_id access_method")


def _casts(lake: Lake) -> pa.Table:
    rows = [
        (_ENGINE_IDS[source], _ENGINE_IDS[target], source, target, "Arrow")
        for source, target in itertools.product(_STORES, repeat=2)
    ]
    return _table(rows, "#src_eid #dst_eid source target access_method")


TABLES: dict[str, Callable[[Lake], pa.Table]] = {
    "islands": _islands,
    "engines": _engines,
    "databases": _databases,
    "objects": _objects,
    "shims": _shims,
    "casts": _casts,
    "timings": monitor.timings,
    "migrations": monitor.migrations,
}


def run(scope: Scope, inputs: Inputs, context: Context) -> Any:
    """Run a scope's commands. The rows of several follow each other, with a `command` number."""
    texts = [scope.text.piece(*found.span()) for found in _COMMAND.finditer(scope.text.value)]
    texts = [text for text in texts if text.value.strip()] or [scope.text]
    values = [_command(replace(scope, text=text), inputs, context) for text in texts]
    if len(values) == 1:
        return values[0]
    tables, selects = {}, []
    for number, value in enumerate(values, 1):
        tables[f"t{number}"] = frames.to_table(value)
        selects.append(f"SELECT {number} AS command, * FROM t{number}")
    return context.lake.sql(views.union(selects), tables=tables)


def _command(scope: Scope, inputs: Inputs, context: Context) -> Any:
    """Run one command: SQL, or a table's name and some of its columns."""
    text = scope.text
    words = list(re.finditer(r"[\w.]+", text.value))
    first = words[0][0].lower().removeprefix("catalog.") if words else ""
    if first in ("insert", "update", "delete"):
        cause = "the catalog follows the lake; save, load or remove an object to change it"
        raise text.error(cause, words[0].start())

    def table(name: str, at: int = 0) -> Any:
        made = TABLES.get(name.removeprefix("catalog."))
        return made(context.lake) if made else inputs(name, at)

    if re.search(r"[^\w.\s,;]|\b(select|from|describe|summarize)\b", text.value, re.I):
        qualified = [f"catalog.{name}" for name in TABLES]
        return relational.run(scope, table, context, [*TABLES, *qualified])
    if first not in TABLES:
        cause = f"name one of {', '.join(TABLES)} and any of its columns, or write a SELECT"
        raise text.error(cause, words[0].start() if words else 0)
    rows = table(first)
    for word in words[1:]:
        if word[0].lower() not in rows.column_names:
            cause = f"{first} has no column {word[0]}; it has {', '.join(rows.column_names)}"
            raise text.error(cause, word.start())
    return rows.select([word[0].lower() for word in words[1:]] or rows.column_names)
