"""Read a whole interaction table as pairs of node numbers, which take 16 bytes for an edge."""

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import whole
from omicwb.biology.interactions import edges
from omicwb.biology.interactions.edges import A_TYPE, B_TYPE, A, B
from omicwb.biology.sources.sql import Query, where

_ENDS = f"""
    SELECT {A} AS id, {A_TYPE} AS id_type FROM kept
    UNION SELECT {B}, {B_TYPE} FROM kept
"""
# A test of a.node against b.node would let DuckDB join those two first, which is quadratic.
_NUMBERED = f"""
    SELECT a.node AS a, b.node AS b, score
    FROM kept
    JOIN nodes a ON a.old_id = {A} COLLATE C
    JOIN nodes b ON b.old_id = {B} COLLATE C
"""


class StoredPairs:
    """The edges of the step `stored` of a query that reach `min_score`, without self-loops."""

    def __init__(self, query: Query, min_score: float | None) -> None:
        self._query = query
        self._min_score = min_score
        tests = [f"{A} != {B} COLLATE C"]
        if min_score is not None:
            tests.append(edges.reaches(min_score))
        query.add("kept", f"SELECT * FROM stored{where(tests)}")

    def _count(self, rows: str, **earlier: pa.Table) -> int:
        return int(self._query.run(f"SELECT count(*) FROM {rows}", **earlier)[0][0].as_py())

    def count_unscored(self) -> int:
        """Count the edges that fail the least score as they have none."""
        return 0 if self._min_score is None else self._count("stored WHERE score IS NULL")

    def ends(self) -> pa.Table:
        """List each `id` and `id_type` at an end of an edge."""
        return self._query.run(_ENDS)

    def numbered(self, ends: pa.Table, nodes: pa.Array) -> pa.Table:
        """Give the edges as places in `nodes`. `ends` has the node `id` of each `old_id`."""
        old_ids = whole(ends["old_id"])
        places = pa.table({"old_id": old_ids, "node": pc.index_in(ends["id"], nodes)})
        if len(old_ids.unique()) < len(old_ids):
            total = self._count(f"({_NUMBERED})", nodes=places)
            edges.check_total(self._count("kept"), total, old_ids)
        return self._query.run(_NUMBERED, nodes=places)
