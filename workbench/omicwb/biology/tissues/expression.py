"""The query for the genes of a tissue, and for how specific to it they are."""

import pyarrow as pa

from omicwb.biology import spelling
from omicwb.biology.arrays import concat, in_any_case
from omicwb.biology.ids.mapping import Converted, Mapper
from omicwb.biology.sources.sql import Query, any_of, listed, where
from omicwb.biology.sources.tables import Sources
from omicwb.biology.tissues import anatomy
from omicwb.errors import UsageError
from omicwb.lake.engine.connections import literal

COLUMNS = ["molecule_id", "score", "molecule_name", "molecule_id_type", "tissue_name", "unit"]

_EXPRESSED = """
    -- Each gene's row with the highest score.
    SELECT {columns}
    FROM here
    WHERE {is_expressed}
    QUALIFY row_number() OVER (PARTITION BY molecule_id ORDER BY score DESC, tissue_name) = 1
"""
_ELSEWHERE = """
    SELECT molecule_id FROM everywhere
    WHERE tissue_name NOT IN {names} AND {is_expressed} AND molecule_id IS NOT NULL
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
        self._sources = sources
        self._table, self.names = anatomy.find(sources, name, descendants)
        sources.spellers.append(self._spellings)
        # A threshold replaces the source's own call.
        self._is_expressed = "present IS NOT false"
        if min_score is not None:
            self._is_expressed = f"score >= {literal(float(min_score))}"
        self._tests: list[str] = []
        self.query = Query()
        in_tissue = {"tissue_name": self.names}
        here = self.query.select(sources, self._table, [*COLUMNS, "present"], [in_tissue])
        self.query.add("here", here)
        self._add_step("expressed", _EXPRESSED, columns=", ".join(COLUMNS))

    def _add_step(self, name: str, template: str, **values: object) -> None:
        values |= {"names": listed(self.names), "is_expressed": self._is_expressed}
        self.query.add(name, template.format(**values))

    def _spellings(self, names: pa.Array) -> pa.Array:
        rows = self._sources.read(self._table, None, ["molecule_id", "molecule_name"])
        return in_any_case(concat(column.unique() for column in rows.columns), names)

    def column(self, name: str) -> pa.Array:
        """Look up the distinct values that a column has in the tissue."""
        rows = self._sources.read(self._table, {"tissue_name": self.names}, [name])
        return rows[name].unique().drop_null()

    def _read_everywhere(self) -> None:
        columns = ["molecule_id", "tissue_name", "score", "present"]
        self.query.add("everywhere", self.query.select(self._sources, self._table, columns))

    def keep_among(self, ids: pa.Array, names: pa.Array) -> None:
        """Keep the genes that have one of these ids or names, exactly as they are spelled."""
        wanted = {"molecule_id": ids.to_pylist(), "molecule_name": names.to_pylist()}
        tests = [f"{name} COLLATE C IN {listed(wanted[name])}" for name in wanted if wanted[name]]
        self._tests.append(any_of(tests))

    def keep_only_here(self) -> None:
        """Keep the genes that no other tissue expresses."""
        self._read_everywhere()
        self._add_step("elsewhere", _ELSEWHERE)
        self._tests.append("molecule_id NOT IN (FROM elsewhere)")

    def keep_specific(self, min_tau: float) -> None:
        """Keep the genes that are highest here, and add their tau on log2(1 + score)."""
        all_names = {tissue.name for tissue in anatomy.tissues_of(self._sources, self._table)}
        others = all_names.difference(self.names)
        if not others or not len(self.column("score")):
            raise UsageError(
                f"tau needs scores in two tissues or more, which {self._table.id} lacks"
            )
        self._read_everywhere()
        self._add_step("highest_here", _HIGHEST_HERE)
        self._add_step("levels", _LEVELS)
        self._add_step("specific", _SPECIFIC, count=len(others) + 1)
        self._tests.append(f"tau >= {literal(float(min_tau))}")

    @property
    def order(self) -> list[str]:
        """The terms of an ORDER BY that puts the best genes first."""
        by_score = ["score DESC", "molecule_id"]
        return ["tau DESC", *by_score] if "specific" in self.query else by_score

    def select(self, top: int | None = None) -> str:
        """Write the last SELECT of the query, for the genes that are kept."""
        select = "SELECT * FROM expressed"
        if "specific" in self.query:
            select += " JOIN specific USING (molecule_id)"
        select += f"{where(self._tests)}\n    ORDER BY {', '.join(self.order)}"
        return select if top is None else f"{select}\n    LIMIT {top:d}"

    def genes(self, top: int | None = None) -> pa.Table:
        """Run the query."""
        return self.query.run(self.select(top))


def converted(mapper: Mapper, genes: pa.Table, to: str) -> Converted:
    """Map the ids of some genes to the type `to`, or refuse if the lake has no way to."""
    stored_types = genes["molecule_id_type"].unique().to_pylist()
    id_types = [spelling.type_name(name) for name in stored_types if name]
    if id_types and not any(name == to or mapper.links.routes(name, to) for name in id_types):
        mapper.need_route(id_types[0], to, f"the expression table has {id_types[0]} ids")
    return mapper.convert(genes["molecule_id"], to, id_types[0] if len(id_types) == 1 else None)
