"""Run the project's own SQL over a lake's tables, several statements on one connection.

Nothing is parsed, respelled or checked for writes, so a user's query never comes this way.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from omicwb.clusters.resources import Resources
from omicwb.lake.engine import connections
from omicwb.lake.fs import files
from omicwb.lake.sql.views import Views
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables import lookup


class Session:
    """A connection, and the tables and rows that its statements can name."""

    def __init__(self, connection: Any, views: Views) -> None:
        self._connection = connection
        self._views = views

    def add_table(
        self, table: LakeTable, where: lookup.Where = None, columns: Sequence[str] | None = None
    ) -> None:
        """Let SQL name a table by its `id`, in place of any earlier table of that id.

        `where` is as in `LakeTable.read`. It and `columns` only say what need not be read: other
        rows may come too, so the SQL must filter for itself, and other columns may be NULL.
        """
        choices = [list(choice.items()) for choice in lookup.choices_of(where)]
        words = None if columns is None else {column.lower() for column in columns}
        namespace, _, name = table.id.partition(".")
        self._views.create(namespace, name, [self._views.select(table, choices, words)])

    def add_rows(self, name: str, rows: pa.Table) -> None:
        """Let SQL name some rows in memory, in place of any earlier rows of that name."""
        self._views.stream(rows.schema, rows.to_batches, name)

    def execute(self, statements: str) -> None:
        """Run statements that give no rows, such as CREATE TEMP TABLE. They last the session."""
        connections.execute(self._connection, statements)

    def query(self, sql: str) -> pa.Table:
        """Run a query, and give all of its rows."""
        relation = self._connection.sql(sql)
        with connections.result_of(self._connection, relation) as (schema, batches):
            return pa.Table.from_batches(batches, schema)


@contextlib.contextmanager
def open_session(
    resources: Resources | None = None, scratch: files.PathLike | None = None
) -> Iterator[Session]:
    """Open a session. Leaving it drops whatever it created."""
    with connections.borrow(resources, scratch) as connection, Views(connection) as views:
        yield Session(connection, views)
