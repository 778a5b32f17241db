"""The genes of a tissue, and how specific to it they are."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import anatomy
from omicwb.biology import ids as spelling
from omicwb.biology.arrays import Index, among, codes, concat, in_any_case, numbers, replaced, texts
from omicwb.biology.mapping import Mapper
from omicwb.biology.sources import Sources
from omicwb.errors import UsageError

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

COLUMNS = ["molecule_id", "score", "molecule_name", "molecule_id_type", "tissue_name", "unit"]


class Expression:
    """One tissue of one table, or one with its descendants."""

    def __init__(
        self, sources: Sources, name: str | int, descendants: bool, min_score: float | None = None
    ) -> None:
        self.sources, self._min_score = sources, min_score
        self.table: LakeTable
        self.table, self.names = anatomy.find(sources, name, descendants)
        sources.spellers.append(self._spellings)

    def _spellings(self, names: pa.Array) -> pa.Array:
        rows = self.sources.read(self.table, None, ["molecule_id", "molecule_name"])
        return in_any_case(concat(column.unique() for column in rows.columns), names)

    def _expressed(self, rows: pa.Table) -> pa.Table:
        """A threshold replaces the source's own call."""
        if self._min_score is not None:
            return rows.filter(pc.greater_equal(rows["score"], self._min_score))
        return rows.filter(rows["present"].fill_null(True))

    def genes(self) -> pa.Table:
        """For each gene that is expressed here, its row with the highest score."""
        rows = self.sources.read(self.table, {"tissue_name": self.names}, [*COLUMNS, "present"])
        rows = self._expressed(rows).select(COLUMNS)
        gene, distinct = codes(rows["molecule_id"])
        if len(distinct) == len(rows):
            return rows
        order = np.lexsort((-numbers(rows["score"].fill_null(-np.inf)), gene))
        return rows.take(order[np.diff(gene[order], prepend=-1) > 0])

    def only_here(self, genes: pa.Table) -> pa.Table:
        others = [x for _, x in anatomy.tissues_of(self.sources, self.table) if x not in self.names]
        rows = self.sources.read(
            self.table, {"tissue_name": texts(others)}, ["molecule_id", "score", "present"]
        )
        return genes.filter(~among(genes["molecule_id"], self._expressed(rows)["molecule_id"]))

    def with_tau(self, genes: pa.Table) -> pa.Table:
        """Yanai's tau on log2(1 + score), and whether the gene is highest here.

        A tissue and its descendants count as one, and a tissue with no row has the level 0.
        """
        rows = self.sources.read(self.table, None, ["molecule_id", "tissue_name", "score"])
        tissue, names = codes(rows["tissue_name"])
        here = among(names, texts(self.names))
        count = int((~here).sum()) + 1
        if count < 2 or rows["score"].null_count == len(rows):
            raise UsageError(
                f"tau needs scores in two tissues or more, which {self.table.id} lacks"
            )
        column = np.where(here, 0, np.cumsum(~here))[tissue]
        gene = numbers(pc.index_in(rows["molecule_id"], genes["molecule_id"]).fill_null(-1))
        levels = np.zeros((len(genes) + 1) * count)
        scores = np.log2(1 + numbers(rows["score"].fill_null(0)).clip(0))
        np.maximum.at(levels, (gene.astype(np.int64) + 1) * count + column, scores)
        matrix = levels.reshape(-1, count)[1:]
        peak = matrix.max(axis=1)
        tau = (count - matrix.sum(axis=1) / np.where(peak > 0, peak, 1)) / (count - 1)
        return replaced(genes, tau=pa.array(tau, mask=peak == 0), peak=matrix[:, 0] == peak)


def id_types(genes: pa.Table) -> list[str]:
    return [x for x in genes["molecule_id_type"].unique().to_pylist() if x]


def converted(mapper: Mapper, genes: pa.Table, to: str) -> tuple[Index, pa.Array]:
    """`Mapper.convert` for the ids of `genes`. One route at least must exist."""
    kinds = [spelling.type_name(x) for x in id_types(genes)]
    if kinds and not any(x == to or mapper.links.routes(x, to) for x in kinds):
        mapper.need_route(kinds[0], to, f"the expression table has {kinds[0]} ids")
    return mapper.convert(genes["molecule_id"], to, kinds[0] if len(kinds) == 1 else None)
