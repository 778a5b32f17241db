"""Test which gene sets or GO terms gather at either end of a ranking."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import Index, among, numbers, replaced, texts, whole
from omicwb.biology.enrichment import multilevel, statistics
from omicwb.biology.enrichment.annotations import NAMESPACE_OF_ASPECT, Annotations
from omicwb.biology.enrichment.gene_sets import GeneSets
from omicwb.biology.enrichment.multilevel import Floats, Walk
from omicwb.biology.enrichment.rankings import in_order
from omicwb.biology.enrichment.units import Units
from omicwb.biology.ids.mapping import Mapper
from omicwb.biology.sources.sql import Query, rows_of
from omicwb.biology.sources.tables import Sources
from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import InputError, some_of

_SETS = """
SELECT term, description, members
FROM (SELECT term, list(member) AS members FROM sets GROUP BY term) JOIN terms USING (term)
ORDER BY term
"""
_GO_TERMS = f"""
SELECT go_id AS term, name, {NAMESPACE_OF_ASPECT} AS namespace, members
FROM (
    SELECT go_id, list(DISTINCT unit) AS members FROM units JOIN counts_for USING (annotated)
    GROUP BY go_id
) JOIN terms USING (go_id)
ORDER BY term
"""
_BY_P_VALUE = """
    SELECT *, row_number() OVER (ORDER BY p_value) AS rank, count(*) OVER () AS terms_tested
    FROM tested
"""
_ADJUSTED = f"SELECT {statistics.BENJAMINI_HOCHBERG} AS fdr FROM by_p_value ORDER BY place"


class Curve(NamedTuple):
    """What a plot of one term's running score shows."""

    scores: Floats
    ranks: Index
    running_sum: Floats


def with_sets(sets: GeneSets, ranking: pa.Table, source: str | None) -> tuple[pa.Table, pa.Table]:
    """Give each ranked id its `member`, and list each `term` with its `members`."""
    members = sets.spelled(whole(ranking["id"]), source, "ranked ids")
    return replaced(ranking, member=members), sets.run(_SETS)


def with_go(
    sources: Sources,
    annotations: Annotations,
    propagate: bool,
    ranking: pa.Table,
    source: str | None,
) -> tuple[pa.Table, pa.Table]:
    """Do as `with_sets` for GO. An id with no annotation stays in the ranking, in no term."""
    ids = whole(ranking["id"]).unique()
    units = Units(Mapper(sources), annotations.products(), "gene", ids)
    place, unit = units.match(ids, source, "ranked ids")
    genes = dict(zip(ids.take(place).to_pylist(), units.names.take(unit).to_pylist(), strict=True))
    members = texts(genes.get(name, name) for name in ranking["id"].to_pylist())
    query = annotations.with_terms(propagate)
    query.add("counted_as", rows_of(units.counted_as()))
    query.add("units", units.sql)
    return replaced(ranking, member=members), query.run(_GO_TERMS)


class RankedSets:
    """A ranking, and the ranks of the members of each set that is within the sizes."""

    def __init__(
        self, sources: Sources, ranking: pa.Table, terms: pa.Table, least: int, most: int
    ) -> None:
        self._sources = sources
        members = whole(terms["members"])
        flat = members.flatten()
        if not among(ranking["member"], flat).any():
            raise InputError(
                f"none of the ranked ids ({some_of(ranking['id'].to_pylist())}) is in a set;"
                " check the species, and name the column of ids with --column"
            )
        self.ranking = in_order(sources, ranking)
        self.in_a_set = int(among(self.ranking["member"], flat).sum())
        self._scores = numbers(self.ranking["score"])
        # A ranking with no positive score is tested from its other end.
        self._sign = 1 if self._scores[0] > 0 else -1
        if self._sign < 0:
            self.ranking = self.ranking[::-1]
        falling = self._sign * numbers(self.ranking["score"])
        self._walk = Walk.of(falling, one_sided=bool(falling[-1] >= 0))
        if self._walk.one_sided:
            sources.note(
                "all scores have one sign, so only enrichment among those farthest from 0 is"
                " tested; to test both ends, rank by a signed statistic"
            )
        ranks = numbers(pc.index_in(flat, whole(self.ranking["member"])).fill_null(-1))
        sets = np.split(ranks.astype(np.int64), numbers(members.value_lengths()).cumsum()[:-1])
        sets = [np.sort(ranks[ranks >= 0]) for ranks in sets]
        most = min(most, len(self.ranking) - 1)
        fits = np.array([least <= len(ranks) <= most for ranks in sets])
        limits = f"{least:,} to {most:,} ranked members"
        if not fits.any():
            raise InputError(f"no set has {limits}; change --min-size or --max-size")
        if not fits.all():
            sources.note(f"only the {fits.sum():,} of {len(sets):,} sets with {limits} are tested")
        self._terms = terms.drop_columns("members").filter(fits)
        self._sets = [sets[at] for at in np.flatnonzero(fits)]

    def test(self, runner: Runner, permutations: int, seed: int) -> pa.Table:
        """Test the sets, and sort them by `p_value`."""
        es, nes, p_value = multilevel.score_sets(runner, self._walk, self._sets, permutations, seed)
        terms = self._terms["term"]
        if unscaled := terms.filter(np.isnan(nes)).to_pylist():
            self._sources.note(
                f"{len(unscaled):,} sets have no nes, and a p-value that may be too high, as few"
                f" random sets score with their sign; raise --permutations: {some_of(unscaled)}"
            )
        if floored := terms.filter(p_value <= multilevel.LEAST_P_VALUE).to_pylist():
            self._sources.note(
                f"p-values under {multilevel.LEAST_P_VALUE} are given as that: {some_of(floored)}"
            )
        edges = list(map(self._walk.leading_edge, self._sets, es))
        edge_ids = whole(self.ranking["id"]).take(np.concatenate(edges))
        tested = pa.table({"place": np.arange(len(es)), "p_value": p_value})
        query = Query()
        query.add("by_p_value", _BY_P_VALUE)
        columns = {
            "term": terms,
            "size": [len(ranks) for ranks in self._sets],
            "es": self._sign * es,
            "nes": pa.array(self._sign * nes, from_pandas=True),
            "p_value": p_value,
            "fdr": query.run(_ADJUSTED, tested=tested)["fdr"],
            "leading_edge": pa.ListArray.from_arrays(np.cumsum([0, *map(len, edges)]), edge_ids),
        }
        labels = {name: self._terms[name] for name in self._terms.column_names}
        return pa.table(columns | labels).take(np.lexsort((-np.abs(nes), p_value)))

    def curve(self, term: str) -> Curve:
        """Follow the running score of one term, from the highest score down."""
        terms = self._terms["term"].to_pylist()
        if term not in terms:
            near = [name for name in terms if term.lower() in name.lower()] or terms
            raise InputError(f"no set named {term} is tested; try {some_of(near)}")
        ranks = self._sets[terms.index(term)]
        running_sum = self._walk.running_sum(ranks)
        if self._sign < 0:
            return Curve(self._scores, len(self._scores) - 1 - ranks, -running_sum[::-1])
        return Curve(self._scores, ranks, running_sum)
