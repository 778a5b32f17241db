"""Describe the two sides of a query that reads PostgreSQL: its linked tables, and the rest."""

import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections
from omicwb.lake.sql import id_columns
from omicwb.polystore.execution import executor
from omicwb.polystore.islands import Context, Rows
from omicwb.polystore.planning import blocks
from omicwb.polystore.postgres_engine import download
from omicwb.polystore.postgres_engine.links import Linked
from omicwb.polystore.postgres_engine.server import Server
from omicwb.polystore.tree import Cast, Held, Scope, Text

_COMPARABLE = {"bool", "int2", "int4", "int8", "float4", "float8", "numeric", "text", "varchar"}
_COMPARABLE |= {"date", "timestamp", "timestamptz"}  # not char(n), which ignores its last blanks
RETURNED = {
    pa.bool_(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.string(),
    pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"),
}  # fmt: skip
"""The types that come back from PostgreSQL as they went."""
_SENT = RETURNED | {pa.int8(), pa.uint8(), pa.uint16(), pa.uint32()}


class Column(NamedTuple):
    """A column of either side. `type` is None if the two engines may not compare it alike."""

    name: str
    type: pa.DataType | None
    bytewise: bool = True
    respelled: bool = False


class Scan(NamedTuple):
    """A query of one table that only chooses columns and tests rows."""

    table: str
    columns: list[str]
    where: str


@dataclass(frozen=True)
class Request:
    """A query for PostgreSQL, and the tables that go with it."""

    server: Server
    sql: str
    context: Context
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    sent: Mapping[str, pa.Table] = field(default_factory=dict)
    scan: Scan | None = None
    """The same query in its parts, if it is so simple, as a scan is faster."""

    def reading(self) -> contextlib.AbstractContextManager[Rows]:
        """Run the query, and give its schema and its batches."""
        if self.scan:
            table, columns, where = self.scan
            return self.server.scanning(table, columns, self.types, self.context.scratch, where)
        return self.server.reading(self.sql, self.sent, self.types, self.context.scratch)

    def cast(self, name: str) -> Cast:
        """Make the cast that brings the answer to DuckDB under `name`."""
        return Cast(Held(self, "postgres"), name)

    def estimate(self) -> int:
        """Ask the server how many rows it expects."""
        with self.server.transaction() as session:
            return session.estimate(self.sql)


class Remote:
    """A linked table, with the collations of its columns."""

    def __init__(self, linked: Linked) -> None:
        self.linked, self._fields = linked, linked.fields
        with linked.server.transaction() as session:
            # Bytes sort as DuckDB sorts them only in UTF-8.
            self._bytewise = dict(
                session.rows(
                    "SELECT attname::text, collisdeterministic FROM pg_attribute"
                    " JOIN pg_collation c ON c.oid = attcollation"
                    f" WHERE attrelid = {connections.literal(linked.sql_name)}::regclass"
                    " AND current_setting('server_encoding') = 'UTF8'"
                )
            )

    @functools.cached_property
    def columns(self) -> dict[str, Column]:
        """The columns by their names in lower case, or none if two names differ only in case."""
        found = {}
        for column in self._fields:
            declared = download.type_name(column)
            kind = download.arrow_type(column) if declared in _COMPARABLE else None
            if declared == "numeric":
                kind = kind or pa.decimal128(download.DIGITS)  # only its being a decimal matters
            if kind == pa.string() and column.name not in self._bytewise:
                kind = None
            is_bytewise = self._bytewise.get(column.name, False)
            found[column.name.lower()] = Column(column.name, kind, is_bytewise)
        return found if len(found) == len(self._fields) else {}

    def type_of(self, name: str) -> pa.DataType | None:
        """Find the type that a read of the whole table gives, if fewer rows might give another."""
        if download.arrow_type(self._fields.field(name)) is None:
            return self.linked.schema.field(name).type
        zone = self.linked.zones.get(name)
        return pa.timestamp("us", zone) if zone else None


def rows_of(sql: str, casts: list[Cast], context: Context) -> pa.Table:
    """Run SQL over some casts in DuckDB, and gather its rows."""
    scope = Scope("relational", Text(sql), tuple(casts))
    return frames.to_table(executor.evaluate(scope, context)[1])


class Local:
    """A table of the lake, a caller's table, or a cast, which is run now so as to run just once."""

    def __init__(self, name: str, cast: Cast | None, context: Context) -> None:
        self.casts = [Cast(executor.hold(cast, context), name)] if cast else []
        stored = [] if cast or name in context.given else context.stored(name)
        if len(stored) == 1 and stored[0].kind == "table":
            schema = stored[0].schema
        else:
            schema = rows_of(f"FROM {blocks.quoted(name)} LIMIT 0", self.casts, context).schema
        ids = set()
        for table in stored:
            ids |= {column for column in table.schema.names if id_columns.holds_ids(table, column)}
            if table.kind.startswith("kmer"):
                ids.add("kmer")
        self.columns = {
            column.name.lower(): Column(
                column.name, _sent(column.type), respelled=column.name in ids
            )
            for column in schema
        }


def _sent(kind: pa.DataType) -> pa.DataType | None:
    zoned = pa.types.is_timestamp(kind) and kind.unit == "us"
    return kind if kind in _SENT or zoned or pa.types.is_decimal128(kind) else None
