"""Give users a DuckDB connection of their own, on which a lake's tables are views."""

import contextlib
import logging
import weakref
from collections.abc import Callable
from typing import Any

from omicwb.clusters.resources import Resources
from omicwb.errors import OmicwbError
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Catalog, Taxon
from omicwb.lake.engine import connections
from omicwb.lake.fs import files
from omicwb.lake.scratch.temporary import held, new_name
from omicwb.lake.sql import interval_joins, kmer_functions
from omicwb.lake.sql.views import Views
from omicwb.lake.stored import ROW_KINDS, LakeTable

log = logging.getLogger("omicwb")

AsRows = Callable[[Views, LakeTable], str | None]
"""Writes a SELECT of an object that is not a table, or gives None if it has no rows."""


class _SharedViews(Views):
    """Views that the connection's cursors see too, as JupySQL needs."""

    def _name(self, stream: frames.Stream, name: str) -> None:
        self.connection.from_arrow(stream).create_view(name)


def _attach(views: Views, lake: Catalog, name: str, taxon: Taxon, as_rows: AsRows) -> None:
    tables = lake.tables(name, taxon=taxon)
    selects = [
        views.lazily(table) if table.kind in ROW_KINDS else as_rows(views, table)
        for table in tables
    ]
    if known := list(filter(None, selects)):
        namespace, _, word = name.partition(".")
        views.create(namespace, word, known)


def connect(
    lake: Catalog,
    pattern: str | None,
    taxon: Taxon,
    resources: Resources,
    scratch: files.PathLike | None,
    as_rows: AsRows,
) -> Any:
    """Open a connection with a view for each name of the tables that `pattern` picks."""
    keys = lake.all(pattern)
    names = dict.fromkeys(name for key in keys for name in (key.id, f"{key.namespace}.{key.name}"))
    with contextlib.ExitStack() as stack:
        spill = stack.enter_context(held(new_name(files.on_disk(scratch))))
        connection = connections.unlocked(resources, spill)
        # What serves the files lasts as long as the connection, and so must not keep it alive.
        views = stack.enter_context(_SharedViews(weakref.proxy(connection)))
        views.enter_context(kmer_functions.installed(views.connection))
        for macros in kmer_functions.MACROS, interval_joins.MACROS:
            connection.execute(macros.replace("TEMP MACRO", "MACRO"))  # for cursors too
        for name in names:
            try:
                with connections.explained():
                    _attach(views, lake, name, taxon, as_rows)
            except OmicwbError as error:  # one bad table must not hide the others
                log.warning("%s is not attached: %s", name, str(error))
        weakref.finalize(connection, stack.pop_all().close)
    return connection
