"""bdcatalog: what the lake holds and what can run it, as tables. They hold no address or secret."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from omicwb.lake.admin import reports
from omicwb.lake.arrow import frames
from omicwb.lake.facade import Lake
from omicwb.lake.sql import views
from omicwb.polystore import planner, relational
from omicwb.polystore.islands import Context, Inputs
from omicwb.polystore.tree import Scope

read, write, names = relational.read, relational.write, relational.names

_COMMAND = re.compile(r"""(?:'[^']*'|"[^"]*"|(\$\w*\$).*?\1|[^;])++""", re.S)
_ENGINES = {
    "duckdb": ("relational", "DuckDB over Parquet"),
    "postgres": ("relational", "PostgreSQL through ADBC"),
    "array": ("array", "xarray and Dask over Zarr"),
    "text": ("text", "SQLite with FTS5"),
    "stream": ("stream", "DuckDB over appended Parquet"),
}
_EID = {name: number for number, name in enumerate(_ENGINES)}
_ISLANDS = {
    "relational": ("bdrel", "SQL"),
    "array": ("bdarray", "array operators"),
    "text": ("bdtext", "scans and searches"),
    "stream": ("bdstream", "procedures"),
}


def _table(rows: Sequence[Sequence[Any]], columns: str) -> pa.Table:
    """A column that is marked with # holds numbers."""
    kinds = {x.strip("#"): pa.int64() if "#" in x else pa.string() for x in columns.split()}
    arrays = [frames.array([row[at] for row in rows], x) for at, x in enumerate(kinds.values())]
    return pa.Table.from_arrays(arrays, list(kinds))


def _objects(lake: Lake) -> pa.Table:
    rows: list[tuple[Any, ...]] = []
    for row in lake.map(lambda key: reports.entry(lake, key), lake.all()):
        if row:
            engine = row["kind"] if row["kind"] in _ENGINES else "duckdb"
            places = _EID[engine], _EID[engine], _ENGINES[engine][0], engine
            facts = map(row.get, ("kind", "version", "taxon", "rows", "bytes", "owner", "time"))
            rows.append((len(rows), row["table"], ",".join(row.get("fields", ())), *places, *facts))
    return _table(
        rows,
        "#oid name fields #logical_db #physical_db island engine"
        " kind version #taxon #rows #bytes owner time",
    )


def _shims(lake: Lake) -> pa.Table:
    rows = [(x, [*_ISLANDS].index(y), x, z) for x, (y, z) in enumerate(_ENGINES.values())]
    return _table(rows, "#shim_id #island_id #engine_id access_method")


def _casts(lake: Lake) -> pa.Table:
    pairs = [(_EID[x], _EID[y], x, y, "Arrow") for x in _ENGINES for y in _ENGINES]
    return _table(pairs, "#src_eid #dst_eid source target access_method")


TABLES: dict[str, Callable[[Lake], pa.Table]] = {
    "islands": lambda lake: _table(
        [(at, name, *more) for at, (name, more) in enumerate(_ISLANDS.items())],
        "#iid name scope_name access_method",
    ),
    "engines": lambda lake: _table(
        [(_EID[name], name, *more) for name, more in _ENGINES.items()],
        "#eid name island connection_properties",
    ),
    "databases": lambda lake: _table(
        [(at, at, name) for name, at in _EID.items()], "#dbid #engine_id name"
    ),
    "objects": _objects,
    "shims": _shims,
    "casts": _casts,
}


def run(scope: Scope, inputs: Inputs, context: Context) -> Any:
    """The rows of several commands follow one another, each with its `command`'s number."""
    texts = [scope.text.piece(*x.span()) for x in _COMMAND.finditer(scope.text.value)]
    texts = [x for x in texts if x.value.strip()] or [scope.text]
    values = [_command(replace(scope, text=x), inputs, context) for x in texts]
    if len(values) == 1:
        return values[0]
    tables = {}
    for number, value in enumerate(values, 1):
        tables[f"t{number}"] = frames.to_table(value)
    selects = [f"SELECT {number} AS command, * FROM {x}" for number, x in enumerate(tables, 1)]
    return context.lake.sql(views.union(selects), tables=tables)


def _command(scope: Scope, inputs: Inputs, context: Context) -> Any:
    tables, text = TABLES | planner.TABLES, scope.text
    words = list(re.finditer(r"[\w.]+", text.value))
    first = words[0][0].lower().removeprefix("catalog.") if words else ""
    if first in ("insert", "update", "delete"):
        cause = "the catalog follows the lake; save, load or remove an object to change it"
        raise text.error(cause, words[0].start())

    def table(name: str, at: int = 0) -> Any:
        made = tables.get(name.removeprefix("catalog."))
        return made(context.lake) if made else inputs(name, at)

    if re.search(r"[^\w.\s,;]|\b(select|from|describe|summarize)\b", text.value, re.I):
        return relational.run(scope, table, context, [*tables, *(f"catalog.{x}" for x in tables)])
    if first not in tables:
        cause = f"name one of {', '.join(tables)} and any of its columns, or write a SELECT"
        raise text.error(cause, words[0].start() if words else 0)
    rows = table(first)
    for word in words[1:]:
        if word[0].lower() not in rows.column_names:
            cause = f"{first} has no column {word[0]}; it has {', '.join(rows.column_names)}"
            raise text.error(cause, word.start())
    return rows.select([word[0].lower() for word in words[1:]] or rows.column_names)
