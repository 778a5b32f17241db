"""Ask DuckDB about the pieces of a query before it runs: their values, and which ids they match."""

import functools
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections, syntax
from omicwb.lake.engine.syntax import Edit, Node
from omicwb.lake.fs import files
from omicwb.lake.sql import kmer_functions
from omicwb.lake.sql.comparisons import Column, Given
from omicwb.lake.sql.id_columns import Finder, Stored
from omicwb.lake.sql.views import Views

_FILE_READERS = re.compile("read_(csv|json|ndjson|parquet)|parquet_scan")


def _reads_file(source: Node) -> bool:
    """Tell whether a source is a file. A pipe is none, as a look would take the query's rows."""
    call = source.get("function", {})
    if _FILE_READERS.match(syntax.function_name(call)):
        paths = syntax.of_type(call.get("arguments", [])[:1], "VALUE_CONSTANT")
        path = str(syntax.constant(paths[0])) if paths else ""
    elif "." not in (path := source.get("table_name", "")):
        return False
    matches = glob.iglob(os.path.expanduser(path.removeprefix("file://")), recursive=True)
    return files.is_remote(path) or any(map(os.path.isfile, matches))


def _select_column(rows: str, number: int, ids: list[Stored]) -> str:
    return f"SELECT #{number} FROM ({rows})"


class Probe:
    """A connection, and the text of the query that it is asked about."""

    def __init__(self, connection: Any, views: Views, query: str) -> None:
        self._connection, self._views, self._query = connection, views, query
        self.misspelled = Finder().misspelled

    def text(self, node: Node) -> str:
        """Give an expression as it was typed."""
        start, stop = syntax.span(self._query, node)
        return self._query.encode()[start:stop].decode()

    def replacing(self, node: Node, text: str) -> Edit:
        """Make the edit that puts a text in the place of an expression."""
        return Edit(*syntax.span(self._query, node), text)

    def first_column(self, query: str) -> list[Any]:
        """Run a query, and give the values of its first column."""
        relation = self._connection.sql(query)
        with connections.streaming(self._connection, relation, frames.BATCH_ROWS) as (_, batches):
            return [value for batch in batches for value in batch[0].to_pylist()]

    def first_type(self, query: str) -> str:
        """Name the type of a query's first column."""
        return str(self._connection.sql(query).types[0])

    def value(self, constant: Node) -> Any:
        """Evaluate an expression that names no column. One that makes a k-mer gives None."""
        if constant["class"] == "CONSTANT":
            return syntax.constant(constant)
        text = self.text(constant)
        return None if kmer_functions.are_called(text) else self.first_column(f"SELECT {text}")[0]

    def select_of(self, read: Callable[[], Iterable[Any]]) -> str:
        """Write a SELECT of the texts in the arrays that `read` makes, as the column `id`."""
        schema = pa.schema({"id": pa.large_string()})

        def batches() -> Iterator[pa.RecordBatch]:
            for texts in read():
                yield from pa.table([texts.cast(pa.large_string())], schema=schema).to_batches()

        return self._views.stream(schema, batches)

    def select_ids(self, ids: list[Stored]) -> str:
        """Write a SELECT of the ids in all these columns, as the column `id`."""
        return self.select_of(lambda: (values for column in ids for values in column.values()))

    def first_id(self, ids: list[Stored], test: str) -> str | None:
        """Find an id that passes a test, which is SQL on the column `id`."""
        passing = self.first_column(f"FROM ({self.select_ids(ids)}) WHERE {test} LIMIT 1")
        return passing[0] if passing else None

    def users_columns(self, source: Node, own: Mapping[str, Any]) -> list[Column]:
        """List the columns of a source, if it is a file or one of the user's `own` tables."""
        table = own.get(".".join(filter(None, syntax.table_name(source))))
        if table is not None and table.schema.names:  # the planner tries casts that have none
            rows = self._views.stream(table.schema, table.to_batches)
            names = table.schema.names
        elif _reads_file(source):
            connections.allow_stores(self._connection, self._query)
            rows = f"FROM {self.text(source)}"
            names = self._connection.sql(rows).columns
        else:
            return []
        return [
            Column(name.lower(), [Given(name, functools.partial(_select_column, rows, number))])
            for number, name in enumerate(names, 1)
        ]
