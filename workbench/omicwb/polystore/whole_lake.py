"""The `Lake` that users hold: one whose SQL also sees arrays, texts and linked tables.

A method imports the modules that load Arrow and the engines, so that `lake ls` needs none.
"""

import re
from typing import TYPE_CHECKING, Any

from omicwb.lake import facade
from omicwb.lake.stored import ENGINE_KINDS, LakeTable, OtherEngineError

if TYPE_CHECKING:
    from omicwb.lake.cluster_sql.result import ClusterResult
    from omicwb.lake.sql.views import Views

_SEARCH = re.compile(r"\bsearch\s*\(", re.I)


class Lake(facade.Lake):
    """The tables in a folder or under an `s3://` prefix; by default, the one in OMICWB_LAKE.

    Opening a lake reads nothing, and the first table that is saved makes it. A `pattern` is a zone,
    a namespace, a table in all its versions, or a glob. `threads`, `memory` and `scratch` limit
    the work, and `progress=False` hides its bar.
    """

    def _query(self, query: str, *arguments: Any) -> "ClusterResult":
        """Plan a query in the lake alone, unless it needs another engine."""
        if not _SEARCH.search(query):
            try:
                return super()._query(query, *arguments)
            except OtherEngineError:
                pass
        from omicwb.polystore import one_sql

        across = one_sql.AcrossEngines(self, query, *arguments)
        return across if across.needs_engines else super()._query(query, *arguments)

    def _as_rows(self, views: "Views", stored: LakeTable) -> str | None:
        if stored.kind not in ENGINE_KINDS:
            return None
        from omicwb.polystore import one_sql

        return one_sql.as_rows(self, views, stored)
