"""Find the GO terms or gene sets that are over-represented in a list, as SQL."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from omicwb.biology.arrays import Mask, among, mask
from omicwb.biology.enrichment import statistics
from omicwb.biology.enrichment.annotations import NAMESPACE_OF_ASPECT, Annotations
from omicwb.biology.enrichment.gene_sets import GeneSets
from omicwb.biology.enrichment.units import Units
from omicwb.biology.ids.mapping import Mapper
from omicwb.biology.sources.sql import Query, rows_of
from omicwb.biology.sources.tables import Sources
from omicwb.errors import InputError, some_of
from omicwb.lake.engine.connections import literal

_MEMBERS = """
    -- Two symbols that may be one gene are one member of the background.
    SELECT coalesce(same_as, unit) AS member, annotated
    FROM units LEFT JOIN in_doubt USING (unit){background}
"""
_PROFILES = """
    -- Members with the same annotations, as a gene's isoforms often are, are carried up together.
    SELECT row_number() OVER () AS profile, count(*) AS size, unnest(annotations) AS annotated
    FROM (SELECT list_sort(list(annotated)) AS annotations FROM members GROUP BY member)
    GROUP BY annotations
"""
_SIZES = """
    -- Joining each profile's short lists of numbers is twice as fast as one DISTINCT of all pairs.
    WITH numbered AS (SELECT go_id, row_number() OVER (ORDER BY go_id)::INTEGER AS n FROM terms),
    upward AS (
        SELECT annotated, list(n) AS above FROM counts_for JOIN numbered USING (go_id) GROUP BY ALL
    ), carried AS (
        SELECT size, unnest(list_distinct(flatten(list(above)))) AS n
        FROM profiles JOIN upward USING (annotated) GROUP BY profile, size
    )
    SELECT go_id, term_size
    FROM (SELECT n, sum(size)::BIGINT AS term_size FROM carried GROUP BY n) JOIN numbered USING (n)
    WHERE term_size BETWEEN {least:d} AND {most:d}
"""
_STUDY_UNITS = "SELECT DISTINCT * FROM units SEMI JOIN study USING (unit)"
_HITS = """
    SELECT go_id, count(*) AS hits, list_sort(list(unit)) AS members
    FROM (SELECT DISTINCT unit, go_id FROM study_units JOIN counts_for USING (annotated))
    GROUP BY go_id
"""
_SET_SIZES = """
    SELECT term, count(*) AS term_size FROM sets{background}
    GROUP BY term
    HAVING term_size BETWEEN {least:d} AND {most:d}
"""
_SET_HITS = """
    SELECT term, count(*) AS hits, list_sort(list(member)) AS members
    FROM sets SEMI JOIN study USING (member)
    GROUP BY term
"""
_COUNTS = """
    SELECT {term}, coalesce(hits, 0) AS hits, {drawn:d}::BIGINT AS list_size, term_size,
        {total:d}::BIGINT AS background_size, members
    FROM sizes LEFT JOIN hits USING ({term})
"""
_CHANCES = f"""
    -- The one-sided hypergeometric test.
    SELECT *, {statistics.UPPER_TAIL} AS p_value FROM counts
"""
_TESTED = """
    SELECT *, row_number() OVER (ORDER BY p_value, {term}) AS rank, count(*) OVER () AS terms_tested
    FROM chances
"""
_ADJUSTED = f"""
    -- Benjamini and Hochberg's false discovery rate, over the terms with no hit too.
    SELECT *, {statistics.BENJAMINI_HOCHBERG} AS fdr FROM tested
"""
_RESULT = """
SELECT {term}, {labels}, p_value, fdr,
    hits * background_size / (list_size * term_size) AS fold_enrichment,
    hits, list_size, term_size, background_size, members, terms_tested
FROM adjusted JOIN terms USING ({term})
WHERE hits > 0 AND fdr <= {max_fdr}
ORDER BY p_value, {term}
"""


class Limits(NamedTuple):
    """The sizes of the terms that are tested, and the highest FDR that is reported."""

    least: int
    most: int | None
    fdr: float


class Tested(NamedTuple):
    """A result's rows, its query, and what else it records."""

    rows: pa.Table
    sql: str
    facts: dict[str, Any]


def _within(sources: Sources, names: pa.Array, study: Mask, background: Mask) -> Mask:
    """Keep the part of a list that is in the background."""
    if outside := names.filter(study & ~background).to_pylist():
        sources.note(
            f"{len(outside):,} ids are not in the background, and are left out: {some_of(outside)}"
        )
    return study & background


class _Plan(NamedTuple):
    """The test of one list."""

    steps: Query
    """The steps that follow those of the background."""
    select: str
    background: str
    """What the background is, in words."""


class Test(ABC):
    """Tests lists against one background, which the steps of `_query` describe."""

    _SHARED: tuple[str, ...]
    """Those of the steps that a list's own steps read."""

    def __init__(self, query: Query, run: Callable[[str], pa.Table], limits: Limits) -> None:
        self._query, self._run, self._limits = query, run, limits
        self._held_query = ""
        self._held_rows: dict[str, pa.Table] = {}

    @abstractmethod
    def plan(self, ids: Any) -> _Plan:
        """Find a list's members, tell of those that are lost, and write its steps."""

    def _text(self, select: str) -> str:
        return self._query.text(select)

    def _finish(self, steps: Query, term: str, labels: str, drawn: int, total: int) -> str:
        """Add the steps that test the `sizes` and `hits` of each `term`. Give the last SELECT."""
        steps.add("counts", _COUNTS.format(term=term, drawn=drawn, total=total))
        steps.add("chances", _CHANCES)
        steps.add("tested", _TESTED.format(term=term))
        steps.add("adjusted", _ADJUSTED)
        return _RESULT.format(term=term, labels=labels, max_fdr=literal(float(self._limits.fdr)))

    def of(self, ids: Any) -> Tested:
        """Test the only list, in one query."""
        steps, select, background = self.plan(ids)
        self._query.extend(steps)
        rows, sql = self._run(select), self._text(select)
        counted = rows if len(rows) else self._run("SELECT count(*) AS terms_tested FROM sizes")
        facts = {"background": background, "terms_tested": counted["terms_tested"][0].as_py()}
        return Tested(rows.drop_columns("terms_tested"), sql, facts | {"sql": sql})

    def of_another(self, ids: Any) -> pa.Table:
        """Test one of many lists. The background's steps run again only if it changes them."""
        steps, select, _ = self.plan(ids)
        if (query := self._query.text("")) != self._held_query:
            self._held_rows = {step: self._run(f"FROM {step}") for step in self._SHARED}
            self._held_query = query
        return steps.run(select, **self._held_rows)


class GoTest(Test):
    """Tests the GO terms of lists. Without `by`, the first list shows what is to be counted."""

    _SHARED = "units", "counts_for", "sizes", "terms"

    def __init__(
        self,
        sources: Sources,
        annotations: Annotations,
        background: Any,
        from_type: str | None,
        limits: Limits,
        by: str | None,
        propagate: bool,
    ) -> None:
        query = Query()
        super().__init__(query, query.run, limits)
        self._sources, self._annotations = sources, annotations
        self._background, self._from_type = background, from_type
        self._by, self._propagate = by, propagate
        self._products = annotations.products()
        self._mapper = Mapper(sources)
        self._units: Units | None = None
        self._everything: Mask | None = None

    def _in_background(self, units: Units) -> Mask:
        if self._background is None:
            return np.ones(len(units.names), bool)
        if self._everything is None:
            ids = self._mapper.given(self._background)
            self._everything = units.of(ids, self._from_type, "background ids")
        return self._everything

    def _add_background(self, units: Units, everything: Mask, in_doubt: pa.Table) -> int:
        """Add the steps up to the terms' sizes, and count the background's members."""
        query, restriction = self._query, ""
        if "units" not in query:
            query.extend(self._annotations.with_terms(self._propagate))
            query.add("counted_as", rows_of(units.counted_as()))
            query.add("units", units.sql)
        if self._background is not None:
            query.add("background", rows_of(pa.table({"unit": units.names.filter(everything)})))
            restriction = " SEMI JOIN background USING (unit)"
        total = int(everything.sum()) - len(in_doubt)
        query.add("in_doubt", rows_of(in_doubt))
        query.add("members", _MEMBERS.format(background=restriction))
        query.add("profiles", _PROFILES)
        query.add("sizes", _SIZES.format(least=self._limits.least, most=self._limits.most or total))
        return total

    def plan(self, ids: Any) -> _Plan:
        """Find a list's genes or products, tell of those that are lost, and write its steps."""
        ids = self._mapper.given(ids)
        units = self._units = self._units or Units(self._mapper, self._products, self._by, ids)
        study = units.of(ids, self._from_type, "ids")
        everything = self._in_background(units)
        study = _within(self._sources, units.names, study, everything)
        units.check_distinct(study)
        if not study.any():
            raise InputError(
                "none of the ids is annotated and in the background; check the species, and load"
                " a mapping table if they are not accessions or symbols"
            )
        total = self._add_background(units, everything, units.in_doubt(everything, study))

        steps = Query()
        steps.add("study", rows_of(pa.table({"unit": units.names.filter(study)})))
        steps.add("study_units", _STUDY_UNITS)
        steps.add("hits", _HITS)
        labels = f"name, {NAMESPACE_OF_ASPECT} AS namespace"
        select = self._finish(steps, "go_id", labels, int(study.sum()), total)
        which = "all" if self._background is None else "the background's"
        return _Plan(steps, select, f"{which} {total:,} annotated {units.by}s")


class SetTest(Test):
    """Tests the gene sets of lists."""

    _SHARED = "sets", "sizes", "terms"

    def __init__(
        self,
        sources: Sources,
        sets: GeneSets,
        background: Any,
        from_type: str | None,
        limits: Limits,
    ) -> None:
        super().__init__(sets.query, sets.run, limits)
        self._sources, self._sets = sources, sets
        self._background, self._from_type = background, from_type

    def _text(self, select: str) -> str:
        return self._sets.text(select)

    def _members_among(self, ids: Any, what: str) -> Mask:
        """Tell which members of the sets are in a list."""
        sets = self._sets
        ids = sets.given(ids).unique()
        spelled = sets.spelled(ids, self._from_type, what)
        if lost := ids.filter(mask(spelled.is_valid()) & ~among(spelled, sets.members)):
            self._sources.note(
                f"{len(lost):,} of the {len(ids):,} {what} are in no set, and are left out:"
                f" {some_of(lost.to_pylist())}"
            )
        return among(sets.members, spelled)

    @cached_property
    def _everything(self) -> Mask:
        return self._members_among(self._background, "background ids")

    def plan(self, ids: Any) -> _Plan:
        """Find a list's members, tell of those that are lost, and write its steps."""
        members, limits = self._sets.members, self._limits
        study = self._members_among(ids, "ids")
        total, restriction = len(members), ""
        if self._background is not None:
            study = _within(self._sources, members, study, self._everything)
            background = pa.table({"member": members.filter(self._everything)})
            self._query.add("background", rows_of(background))
            total, restriction = len(background), " SEMI JOIN background USING (member)"
        if not study.any():
            raise InputError("none of the ids is in a set and in the background; check the species")
        most = limits.most or total
        sizes = _SET_SIZES.format(background=restriction, least=limits.least, most=most)
        self._query.add("sizes", sizes)

        steps = Query()
        steps.add("study", rows_of(pa.table({"member": members.filter(study)})))
        steps.add("hits", _SET_HITS)
        select = self._finish(steps, "term", "description", int(study.sum()), total)
        which = "all" if self._background is None else "the background's"
        return _Plan(steps, select, f"{which} {total:,} genes in a set")
