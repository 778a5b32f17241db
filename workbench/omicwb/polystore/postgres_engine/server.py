"""Reach a database by where its address is kept, and run read-only queries on it."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from omicwb.errors import InputError, StorageError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine.connections import identifier
from omicwb.lake.fs import files
from omicwb.polystore.islands import Rows
from omicwb.polystore.postgres_engine import download, packed_columns, session, upload

MOST_SHIPPED = 64 << 20
"""Bytes of Arrow data that one statement may carry to a read-only server."""


def gathered(data: Any, most: float) -> pa.Table:
    """Read all of `data` into memory, unless it is larger than `most` bytes."""
    with frames.reading(data) as (schema, batches):
        kept = []
        for batch in batches:
            kept.append(batch)
            most -= batch.nbytes
            if most < 0:
                raise InputError(
                    f"over {MOST_SHIPPED >> 20} MB would be sent to a read-only PostgreSQL; send"
                    " fewer rows, join in the lake, or allow temporary tables with"
                    " `omicwb postgres link --writable`"
                )
        return pa.Table.from_batches(kept, schema)


@dataclass(frozen=True)
class Server:
    """A database, whose address is in the variable `env` or in libpq's entry `service`.

    A `writable` server may be given temporary tables. Queries are read-only all the same.
    """

    env: str | None = None
    service: str | None = None
    writable: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        # What is not a name may be the address itself, so it is not repeated.
        if bool(self.env) == bool(self.service):
            raise UsageError("say where the address is, with one of --env and --service")
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", self.env or self.service or "", re.A):
            raise UsageError(
                "--env and --service take a name, and never the address, which the lake would"
                " store; write `export LAB_DB=postgresql://...`, and then `--env LAB_DB`"
            )

    def __str__(self) -> str:
        return f"PostgreSQL (${self.env})" if self.env else f"PostgreSQL (service {self.service})"

    def transaction(
        self, writing: bool = False
    ) -> contextlib.AbstractContextManager[session.Session]:
        """Open one snapshot of the database."""
        address = os.environ.get(self.env, "") if self.env else f"service={self.service}"
        if not address.strip():
            raise StorageError(
                f"{self.env} is not set; set it to the database's address, such as"
                " postgresql://user@host/database"
            )
        return session.transaction(address, str(self), writing)

    def describe(self, sql: str) -> pa.Schema:
        """Find a query's columns without running it."""
        with self.transaction() as opened:
            return opened.describe(sql)

    @contextlib.contextmanager
    def reading(
        self,
        sql: str,
        tables: Mapping[str, Any] | None = None,
        types: Mapping[str, pa.DataType] | None = None,
        scratch: files.PathLike | None = None,
    ) -> Iterator[Rows]:
        """Stream one SELECT, in which `tables` (any rows) can be named.

        `types` may give a decimal for a NUMERIC column, or a zone for a timestamptz.
        """
        tables = tables or {}
        writing = self.writable and bool(tables)
        with self.transaction(writing) as opened:
            shipped = {}
            if writing:
                for name, data in tables.items():
                    with frames.reading(data) as rows:
                        upload.load(opened, rows, None, name)
                    opened.execute(f"ANALYZE pg_temp.{upload.quoted(name)}")
                opened.execute("SET TRANSACTION READ ONLY")
            else:
                shipped = {name: gathered(data, MOST_SHIPPED) for name, data in tables.items()}
            head = _with({name: table[:0] for name, table in shipped.items()})
            source = f"({sql}\n)"
            try:
                given = opened.describe(f"{head}SELECT * FROM {source} AS q")
            except session.QueryError as error:
                error.at = error.at and min(error.at - len(f"{head}SELECT * FROM ("), len(sql))
                raise
            with (
                opened.stream(_with(shipped) + download.selection(source, given)) as batches,
                download.converted(batches, given, types or {}, scratch) as rows,
            ):
                yield rows

    @contextlib.contextmanager
    def scanning(
        self,
        table: str,
        columns: Sequence[str] | None,
        types: Mapping[str, pa.DataType],
        scratch: files.PathLike | None = None,
        where: str = "true",
    ) -> Iterator[Rows]:
        """Stream a table or view, faster than `reading` does. `table` and `where` are SQL."""
        query = f"SELECT {', '.join(map(identifier, columns or ())) or '*'} FROM {table}"
        query += f" WHERE {where}"
        with self.transaction() as opened:
            given = opened.describe(query)
            if pages := packed_columns.pages_of(opened, table, where, given):
                opening = packed_columns.stream(
                    opened, self.transaction, table, where, given, pages
                )
            else:
                opening = opened.stream(download.selection(f"({query})", given))
            with opening as batches, download.converted(batches, given, types, scratch) as rows:
                yield rows


def _with(tables: Mapping[str, pa.Table]) -> str:
    queries = [f"{upload.quoted(name)} AS ({upload.inline(rows)})" for name, rows in tables.items()]
    return f"WITH {', '.join(queries)} " if queries else ""
