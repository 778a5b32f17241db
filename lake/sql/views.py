"""Write SQL that reads no more of a table than a query needs."""

import contextlib
import itertools
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections, verified_parts
from omicwb.lake.engine.connections import identifier, literal
from omicwb.lake.engine.syntax import Choice
from omicwb.lake.fs import files
from omicwb.lake.layout import PLAIN_GROUP_ROWS
from omicwb.lake.store.table import PartFile
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables import json_lines, keys, lookup

HELD_ROWS = 1 << 18  # up to which rows are read once and kept, however often the query scans them
KEYED_SHARE = 0.25  # of the rows in the files, up to which our look-up beats DuckDB's scan
_ROW_NUMBER = "file_row_number"  # which DuckDB gives each row of a Parquet file


def _suits_duckdb(table: LakeTable) -> bool:
    """Tell whether DuckDB's own reader is right for a table's files."""
    if table.layout.format == "orc" or _ROW_NUMBER in map(str.lower, table.schema.names):
        return False
    # Parquet has no durations, and DuckDB would give the bare numbers that stand for them.
    if any("duration[" in str(kind) for kind in table.schema.types):
        return False
    # From a store, DuckDB would ask for each of many small groups alone.
    return not files.is_remote(table.url) or table.layout.rows_in_a_group >= PLAIN_GROUP_ROWS


class Scan(NamedTuple):
    """The pieces of a table that a query reads."""

    table: LakeTable
    pieces: list[lookup.Piece]
    may_read_files: bool = False
    """Whether the other rows of their files may come too, so that DuckDB can read those itself."""


def scan_of(table: LakeTable, choices: list[Choice]) -> Scan:
    """Plan to read at least the rows of any choice."""
    try:
        tests = [[keys.column_test(table, *entry) for entry in choice] for choice in choices]
    except UsageError:  # a number that the column cannot hold is DuckDB's to judge
        tests = [[]]
    pieces = lookup.in_best_order(table, tests)
    if all(tests):
        keyed = lookup.plan(table, tests)
        rows_in_files = sum(piece.file.part.rows for piece in pieces)
        if lookup.size(keyed) <= KEYED_SHARE * max(rows_in_files, HELD_ROWS):
            return Scan(table, keyed)
    return Scan(table, pieces, may_read_files=True)


class Views(contextlib.ExitStack):
    """Gives a connection its sources. Leaving the context raises any failure of theirs."""

    def __init__(self, connection: Any) -> None:
        super().__init__()
        self.connection = connection

    def _register(
        self, schema: pa.Schema, open: Callable[[], Iterable[Any]], name: str | None = None
    ) -> str:
        name = name or f"_{uuid.uuid4().hex}"
        stream = frames.Stream(schema, open)
        self.enter_context(stream.blamed())
        self._name(stream, name)
        return identifier(name)

    def _name(self, stream: frames.Stream, name: str) -> None:
        self.connection.register(name, stream)

    def stream(
        self, schema: pa.Schema, open: Callable[[], Iterable[Any]], name: str | None = None
    ) -> str:
        """Write a SELECT of the batches that `open` gives for each scan, and `name` them."""
        return f"SELECT * FROM {self._register(schema, open, name)}"

    def select(self, table: LakeTable, choices: list[Choice], words: set[str] | None) -> str:
        """Write a SELECT of at least the rows of any choice, and the columns among `words`."""
        if not table.rows:
            return self.stream(table.schema, list)
        if table.kind == "jsonl":
            lines = json_lines.selected(self.connection, table.parts(), table.schema)
            return self.enter_context(lines)
        return self.scanned(scan_of(table, choices), words)

    def scanned(self, scan: Scan, words: set[str] | None) -> str:
        """Write a SELECT of the rows of a scan, and at least the columns among `words`."""
        table, pieces, may_read_files = scan
        if may_read_files and pieces and _suits_duckdb(table):
            return self._from_files(table, [piece.file for piece in pieces])
        return self._through_arrow(table, pieces, words)

    def lazily(self, table: LakeTable) -> str:
        """Write a SELECT of a whole table for later queries, which reads no row now."""
        parts = [file for file in table.parts() if file.part.rows]
        if parts and table.kind != "jsonl" and _suits_duckdb(table):
            return self._from_files(table, parts, lazily=True)
        return self.stream(table.schema, table.batches)

    def _through_arrow(
        self, table: LakeTable, pieces: list[lookup.Piece], words: set[str] | None
    ) -> str:
        names = [name for name in table.schema.names if words is None or name.lower() in words]
        schema = table.select(names or table.schema.names[:1])

        def read() -> Iterator[pa.RecordBatch]:
            for rows in lookup.read(table, pieces, schema):
                yield from rows.combine_chunks().to_batches(frames.BATCH_ROWS)

        if lookup.size(pieces) > HELD_ROWS:
            source = self._register(schema, read)
        else:
            batches = list(read())
            source = self._register(schema, lambda: batches)
        # The others stay as names, for DuckDB to offer when a query has misspelled one.
        columns = [
            identifier(name) if name in schema.names else f"NULL AS {identifier(name)}"
            for name in table.schema.names
        ]
        return f"SELECT {', '.join(columns)} FROM {source}"

    def _from_files(self, table: LakeTable, parts: list[PartFile], lazily: bool = False) -> str:
        # A registered folder has columns that are in its folders' names, and others' types.
        added = table.properties.get("constant_columns", [])
        is_registered = added or "location" in table.properties
        has_grown = table.manifest.has_grown
        has_floats = any(re.search("float|double", str(kind)) for kind in table.schema.types)
        is_cast = is_registered or has_grown
        types = connections.sql_types(self.connection, table.schema) if is_cast else {}

        def added_values(file: PartFile) -> dict[str, Any]:
            return {name: file.part.properties["constants"][name] for name in added}

        selects = []
        for values, alike in itertools.groupby(parts, added_values):
            columns = []
            for name in table.schema.names:
                value = literal(values[name]) if name in values else identifier(name)
                cast = f"::{types[name]}" if types else ""
                columns.append(f"{value}{cast} AS {identifier(name)}")
            urls = self.enter_context(verified_parts.served(self.connection, list(alike), lazily))
            # Parquet's statistics leave NaN out, which SQL takes for the greatest number.
            options = f"hive_partitioning = false, can_have_nan = true, union_by_name = {has_grown}"
            source = f"read_parquet({literal(urls)}, {options})"
            if len(urls) == 1 and has_floats:
                # Unless it has a filter, DuckDB takes one file's max() from that bound: NaN.
                source = f"(FROM {source} WHERE {_ROW_NUMBER} >= 0)"
            if has_grown:  # and so may have a column that none of these parts has
                nulls = ", ".join(f"NULL AS {identifier(name)}" for name in table.schema.names)
                source = f"(FROM {source} UNION ALL BY NAME SELECT {nulls} WHERE false)"
            selects.append(f"SELECT {', '.join(columns)} FROM {source}")
        return union(selects)

    def create(self, namespace: str, word: str, selects: list[str]) -> None:
        """Let SQL name the rows of all these SELECTs as `namespace.word`."""
        schema = identifier(namespace)
        self.connection.execute(
            f"CREATE SCHEMA IF NOT EXISTS {schema};"
            f" CREATE OR REPLACE VIEW {schema}.{identifier(word)} AS {union(selects)}"
        )


def union(selects: list[str]) -> str:
    """Join SELECTs by their columns' names, as a balanced tree: DuckDB limits a query's depth."""
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({union(selects[:half])}) UNION ALL BY NAME ({union(selects[half:])})"
