"""The genes of a tissue, and how specific to it they are."""

from typing import TYPE_CHECKING

import pyarrow as pa

from omicwb.biology import spelling
from omicwb.biology.arrays import Index, concat, in_any_case
from omicwb.biology.ids.mapping import Mapper
from omicwb.biology.sources import sql as sqltext
from omicwb.biology.sources.tables import Sources
from omicwb.biology.tissues import anatomy
from omicwb.errors import UsageError
from omicwb.lake.engine.connections import literal

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

COLUMNS = ["molecule_id", "score", "molecule_name", "molecule_id_type", "tissue_name", "unit"]

_GENES = """
    -- Each gene's row with the highest score.
    SELECT {columns}
    FROM here
    WHERE {is_expressed}
    QUALIFY row_number() OVER (PARTITION BY molecule_id ORDER BY score DESC, tissue_name) = 1
"""
_HIGHEST_HERE = """
    SELECT molecule_id FROM everywhere
    GROUP BY molecule_id
    HAVING max(score) > 0 AND max(score) = max(score) FILTER (tissue_name IN {names})
"""
_LEVELS = """
    -- The tissue and its descendants count as one, which has no name here.
    SELECT molecule_id, if(tissue_name IN {names}, NULL, tissue_name) AS other_tissue,
        log2(1 + greatest(max(score), 0)) AS level
    FROM everywhere SEMI JOIN highest_here USING (molecule_id)
    GROUP BY ALL
"""
_SPECIFIC = """
    -- Yanai's tau over {count} tissues. Levels are summed in order, so that ties stay ties.
    SELECT molecule_id,
        ({count} - list_sum(list_sort(list(level))) / max(level)) / ({count} - 1) AS tau
    FROM levels
    GROUP BY molecule_id
"""


class Expression:
    """One tissue of one table, or one with its descendants, and the query for its genes."""

    def __init__(
        self, sources: Sources, name: str | int, descendants: bool, min_score: float | None = None
    ) -> None:
        self.sources = sources
        self.table: LakeTable
        self.table, self.names = anatomy.find(sources, name, descendants)
        sources.spellers.append(self._spellings)
        # A threshold replaces the source's own call.
        self._is_expressed = "present IS NOT false"
        if min_score is not None:
            self._is_expressed = f"score >= {literal(float(min_score))}"
        self._steps = {
            "here": sources.select(self.table, [*COLUMNS, "present"], tissue_name=self.names),
            "genes": _GENES.format(columns=", ".join(COLUMNS), is_expressed=self._is_expressed),
        }
        self._tests: list[str] = []

    def _spellings(self, names: pa.Array) -> pa.Array:
        rows = self.sources.read(self.table, None, ["molecule_id", "molecule_name"])
        return in_any_case(concat(column.unique() for column in rows.columns), names)

    def column(self, name: str) -> pa.Array:
        """Look up the distinct values that a column has in the tissue."""
        rows = self.sources.read(self.table, {"tissue_name": self.names}, [name])
        return rows[name].unique().drop_null()

    def _other_tissues(self) -> set[str]:
        return {name for _, name in anatomy.tissues_of(self.sources, self.table)} - {*self.names}

    def _read_everywhere(self) -> None:
        columns = ["molecule_id", "tissue_name", "score", "present"]
        self._steps["everywhere"] = self.sources.select(self.table, columns)

    def keep_among(self, ids: pa.Array, names: pa.Array) -> None:
        """Keep the genes that have one of these ids or names, exactly as they are spelled."""
        tests = []
        for column, values in ("molecule_id", ids), ("molecule_name", names):
            if len(values):
                self._steps[f"listed_{column}s"] = sqltext.rows_of(pa.table({"listed": values}))
                tests.append(f"{column} COLLATE C IN (FROM listed_{column}s)")
        self._tests.append(f"({' OR '.join(tests) or 'false'})")

    def keep_only_here(self) -> None:
        """Keep the genes that no other tissue expresses."""
        self._read_everywhere()
        self._steps["elsewhere"] = (
            "SELECT molecule_id FROM everywhere\n"
            f"    WHERE tissue_name NOT IN {sqltext.listed(self.names)} AND {self._is_expressed}"
        )
        self._tests.append("molecule_id NOT IN (FROM elsewhere WHERE molecule_id IS NOT NULL)")

    def keep_specific(self, min_tau: float) -> None:
        """Keep the genes that are highest here, and add their tau on log2(1 + score)."""
        count = len(self._other_tissues()) + 1
        if count < 2 or not len(self.column("score")):
            raise UsageError(
                f"tau needs scores in two tissues or more, which {self.table.id} lacks"
            )
        self._read_everywhere()
        self._steps["highest_here"] = _HIGHEST_HERE.format(names=sqltext.listed(self.names))
        self._steps["levels"] = _LEVELS.format(names=sqltext.listed(self.names))
        self._steps["specific"] = _SPECIFIC.format(count=count)
        self._tests.append(f"tau >= {literal(float(min_tau))}")

    def sql(self, top: int | None = None) -> str:
        """Write the query for the genes that are kept, the best first."""
        has_tau = "specific" in self._steps
        lines = ["SELECT * FROM genes"]
        if has_tau:
            lines.append("JOIN specific USING (molecule_id)")
        if self._tests:
            lines.append("WHERE " + "\n    AND ".join(self._tests))
        lines.append(f"ORDER BY {'tau DESC, ' if has_tau else ''}score DESC, molecule_id")
        if top is not None:
            lines.append(f"LIMIT {top:d}")
        return sqltext.query(self._steps, "\n".join(lines))


def id_types(genes: pa.Table) -> list[str]:
    return [x for x in genes["molecule_id_type"].unique().to_pylist() if x]


def converted(mapper: Mapper, genes: pa.Table, to: str) -> tuple[Index, pa.Array]:
    """`Mapper.convert` for the ids of `genes`. One route at least must exist."""
    kinds = [spelling.type_name(x) for x in id_types(genes)]
    if kinds and not any(x == to or mapper.links.routes(x, to) for x in kinds):
        mapper.need_route(kinds[0], to, f"the expression table has {kinds[0]} ids")
    return mapper.convert(genes["molecule_id"], to, kinds[0] if len(kinds) == 1 else None)
