"""SQL that reads no more of a table than a query needs."""

import contextlib
import itertools
import uuid
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections, verified_parts
from omicwb.lake.engine.syntax import Choice
from omicwb.lake.fs import files
from omicwb.lake.layout import PLAIN_GROUP_ROWS
from omicwb.lake.store.table import PartFile
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables import keys, lookup

HELD_ROWS = 1 << 18


class Views(contextlib.ExitStack):
    """Gives a connection its sources. Leaving the context raises any failure of theirs."""

    def __init__(self, connection: Any) -> None:
        super().__init__()
        self._connection = connection

    def _paths(self, parts: list[PartFile]) -> str:
        """SQL for a list of parts, whose bytes are verified on their way to DuckDB."""
        return connections.literal(
            self.enter_context(verified_parts.served(self._connection, parts))
        )

    def stream(self, schema: pa.Schema, open: Any, name: str | None = None) -> str:
        name, stream = name or f"_{uuid.uuid4().hex}", frames.Stream(schema, open)
        self.enter_context(stream.blamed())
        self._connection.register(name, stream)
        return f"SELECT * FROM {connections.identifier(name)}"

    def _types(self, schema: pa.Schema) -> dict[str, str]:
        types = self._connection.sql(self.stream(schema, list)).types
        return dict(zip(schema.names, map(str, types), strict=True))

    def select(self, table: LakeTable, choices: list[Choice], words: set[str] | None) -> str:
        """At least the rows that meet one of `choices`, in at least the columns among `words`."""
        schema = table.schema
        if not table.rows:
            return self.stream(schema, list)
        if table.kind == "jsonl":
            urls = self._paths([file for file in table.parts() if file.part.rows])
            columns = connections.literal(self._types(schema))
            options = f"columns = {columns}, maximum_object_size = {1 << 26}"
            return f"SELECT * FROM read_ndjson({urls}, {options}, hive_partitioning = false)"
        try:
            tests = [[keys.Test(table, *item) for item in choice] for choice in choices]
        except UsageError:  # a number that the column cannot hold is DuckDB's to judge
            tests = [[]]
        orders = range(len(table.layout.orders))
        pieces = min((lookup.in_order(table, tests, order) for order in orders), key=lookup.size)
        keyed = lookup.plan(table, tests)
        in_files = sum(piece.file.part.rows for piece in pieces)
        if all(tests) and 4 * lookup.size(keyed) <= max(in_files, HELD_ROWS):
            return self._groups(table, keyed, words)
        # From a store, DuckDB would ask for each of many small groups alone.
        chatty = files.is_remote(table.url) and table.layout.sizes[0] < PLAIN_GROUP_ROWS
        # Parquet has no durations, and DuckDB would give the bare numbers that stand for them.
        foreign = table.layout.format == "orc" or any("duration[" in str(x) for x in schema.types)
        if foreign or chatty or not pieces:
            return self._groups(table, pieces, words)
        return self._files(table, [piece.file for piece in pieces])

    def _groups(self, table: LakeTable, pieces: list[lookup.Piece], words: set[str] | None) -> str:
        """DuckDB cannot read ORC, nor choose among a table's orders."""
        names = [x for x in table.schema.names if words is None or x.lower() in words]
        schema = table.select(names or table.schema.names[:1])

        def read() -> Iterator[pa.RecordBatch]:
            for rows in lookup.read(table, pieces, schema):
                yield from rows.combine_chunks().to_batches(frames.BATCH_ROWS)

        if lookup.size(pieces) > HELD_ROWS:
            source = self.stream(schema, read)
        else:
            source = self.stream(schema, list(read()).__iter__)
        # The others stay as names, for DuckDB to offer when a query has misspelled one.
        columns = [
            ("NULL AS " * (x not in schema.names)) + connections.identifier(x)
            for x in table.schema.names
        ]
        return source.replace("*", ", ".join(columns), 1)

    def _files(self, table: LakeTable, parts: list[PartFile]) -> str:
        added = table.properties.get("constant_columns", [])
        types = self._types(table.schema) if added or "location" in table.properties else {}

        def constants(file: PartFile) -> list[Any]:
            return [file.part.properties["constants"][name] for name in added]

        selects = []
        for values, some in itertools.groupby(parts, constants):
            sources = dict(zip(added, map(connections.literal, values), strict=True))
            columns = [
                f"{sources.get(name, quoted)}{'::' + types[name] if types else ''} AS {quoted}"
                for name in table.schema.names
                if (quoted := connections.identifier(name))
            ]
            urls = self._paths(list(some))
            # Parquet's statistics leave NaN out, which SQL takes for the greatest number.
            source = f"read_parquet({urls}, hive_partitioning = false, can_have_nan = true)"
            selects.append(f"SELECT {', '.join(columns)} FROM {source}")
        return union(selects)

    def create(self, namespace: str, word: str, selects: list[str]) -> None:
        space, name = map(connections.identifier, (namespace, word))
        self._connection.execute(f"CREATE SCHEMA IF NOT EXISTS {space}")
        self._connection.execute(f"CREATE OR REPLACE VIEW {space}.{name} AS {union(selects)}")


def union(selects: list[str]) -> str:
    """A balanced tree, as DuckDB limits how deep a query may be."""
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({union(selects[:half])}) UNION ALL BY NAME ({union(selects[half:])})"
