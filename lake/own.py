"""The columns of a query's sources that are not in the lake: the user's tables and files."""

import functools
import glob
import os
import re
from collections.abc import Iterator
from typing import Any

from omicwb.lake import engine, files, frames, syntax
from omicwb.lake.origins import Given
from omicwb.lake.syntax import Node

_READERS = re.compile("read_(csv|json|ndjson|parquet)|parquet_scan", re.I)


def rereadable(own: dict[str, Any], alias: str) -> Any:
    """One of the user's tables. If it can be read only once, it is held in memory from now on."""
    if not hasattr(own[alias], "to_batches"):
        own[alias] = frames.to_table(own[alias])
    return own[alias]


def _is_file(path: str) -> bool:
    """A pipe is none, as a look at it would take rows from the query."""
    found = glob.iglob(os.path.expanduser(path.removeprefix("file://")), recursive=True)
    return files.is_remote(path) or any(map(os.path.isfile, found))


class OwnColumns:
    def __init__(self, connection: Any, query: str, own: dict[str, Any]) -> None:
        self._connection, self._query, self._own = connection, query, own
        self._found: dict[int, list[Given] | None] = {}

    def of(self, source: Node) -> list[Given] | None:
        if id(source) not in self._found:
            self._found[id(source)] = self._columns(source)
        return self._found[id(source)]

    def _columns(self, source: Node) -> list[Given] | None:
        call, name = source.get("function", {}), ".".join(filter(None, syntax.table_name(source)))
        reads = _READERS.match(call.get("function_name", ""))
        paths = syntax.of_type(call.get("arguments", [])[:1], "VALUE_CONSTANT") if reads else []
        path = str(syntax.constant(paths[0]) if paths else source.get("table_name", ""))
        if (reads or "." in path) and _is_file(path):
            engine.allow(self._connection, re.findall(r"'(s3://)", self._query))
            text = self._query.encode()[source["query_location"] :]
            rows = self._connection.sql(f"FROM {text[: source['query_location_length']].decode()}")
            names, read = rows.columns, self._of_file
        elif alias := next((x for x in self._own if x.lower() == name), None):
            rows = rereadable(self._own, alias)
            names, read = rows.schema.names, self._of_table
        else:
            return None
        return [Given(x, functools.partial(read, rows, at)) for at, x in enumerate(names)]

    def _of_table(self, rows: Any, at: int, _: Any) -> Iterator[Any]:
        return (batch[at] for batch in rows.to_batches())

    def _of_file(self, rows: Any, at: int, _: Any) -> Iterator[Any]:
        if "VARCHAR" in str(rows.types[at]):
            column = rows.project(f"#{at + 1}")
            with engine.streaming(self._connection, column, frames.BATCH_ROWS) as (_, batches):
                yield from (batch[0] for batch in batches)
