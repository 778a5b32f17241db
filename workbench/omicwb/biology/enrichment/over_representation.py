"""Find the GO terms or gene sets that are over-represented in a list, as SQL."""

from collections.abc import Callable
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
    SELECT go_id, sum(size)::BIGINT AS term_size
    FROM (SELECT DISTINCT go_id, profile, size FROM profiles JOIN counts_for USING (annotated))
    GROUP BY go_id
    HAVING term_size BETWEEN {least:d} AND {most:d}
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
_TESTED = f"""
    -- The one-sided hypergeometric test.
    SELECT *, {statistics.UPPER_TAIL} AS p_value,
        row_number() OVER (ORDER BY p_value, {{term}}) AS rank, count(*) OVER () AS terms_tested
    FROM counts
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


def _add_members(
    query: Query, units: Units, study: Mask, background: Mask | None, in_doubt: pa.Table
) -> None:
    """Add the steps for what is counted, in the list and in the background."""
    query.add("study", rows_of(pa.table({"unit": units.names.filter(study)})))
    restriction = ""
    if background is not None:
        query.add("background", rows_of(pa.table({"unit": units.names.filter(background)})))
        restriction = " SEMI JOIN background USING (unit)"
    query.add("counted_as", rows_of(units.counted_as()))
    query.add("in_doubt", rows_of(in_doubt))
    query.add("units", units.sql)
    query.add("study_units", _STUDY_UNITS)
    query.add("members", _MEMBERS.format(background=restriction))
    query.add("profiles", _PROFILES)


def _add_test(query: Query, term: str, drawn: int, total: int) -> None:
    """Add the steps that test the `sizes` and `hits` of each value of the column `term`."""
    query.add("counts", _COUNTS.format(term=term, drawn=drawn, total=total))
    query.add("tested", _TESTED.format(term=term))
    query.add("adjusted", _ADJUSTED)


def _tested(run: Callable[[str], pa.Table], select: str, sql: str, background: str) -> Tested:
    rows = run(select)
    counted = rows if len(rows) else run("SELECT count(*) AS terms_tested FROM sizes")
    facts = {"background": background, "terms_tested": counted["terms_tested"][0].as_py()}
    return Tested(rows.drop_columns("terms_tested"), sql, facts | {"sql": sql})


def _within(sources: Sources, names: pa.Array, study: Mask, background: Mask) -> Mask:
    """Keep the part of a list that is in the background."""
    if outside := names.filter(study & ~background).to_pylist():
        sources.note(
            f"{len(outside):,} ids are not in the background, and are left out: {some_of(outside)}"
        )
    return study & background


def of_go(
    sources: Sources,
    annotations: Annotations,
    ids: Any,
    background: Any,
    from_type: str | None,
    limits: Limits,
    by: str | None,
    propagate: bool,
) -> Tested:
    """Test the GO terms of a list."""
    products = annotations.products()
    mapper = Mapper(sources)
    ids = mapper.given(ids)
    units = Units(mapper, products, by, ids)
    study = units.of(ids, from_type, "ids")
    everything = np.ones(len(units.names), bool)
    if background is not None:
        everything = units.of(mapper.given(background), from_type, "background ids")
        study = _within(sources, units.names, study, everything)
    units.check_distinct(study)
    if not study.any():
        raise InputError(
            "none of the ids is annotated and in the background; check the species, and load"
            " a mapping table if they are not accessions or symbols"
        )

    in_doubt = units.in_doubt(everything, study)
    total = int(everything.sum()) - len(in_doubt)
    query = annotations.with_terms(propagate)
    _add_members(query, units, study, None if background is None else everything, in_doubt)
    query.add("sizes", _SIZES.format(least=limits.least, most=limits.most or total))
    query.add("hits", _HITS)
    _add_test(query, "go_id", int(study.sum()), total)
    labels = f"name, {NAMESPACE_OF_ASPECT} AS namespace"
    select = _RESULT.format(term="go_id", labels=labels, max_fdr=literal(float(limits.fdr)))
    which = "all" if background is None else "the background's"
    counted = f"{which} {total:,} annotated {units.by}s"
    return _tested(query.run, select, query.text(select), counted)


def _members_among(
    sources: Sources, sets: GeneSets, ids: Any, from_type: str | None, what: str
) -> Mask:
    """Tell which members of the sets are in a list."""
    ids = sets.given(ids).unique()
    spelled = sets.spelled(ids, from_type, what)
    if lost := ids.filter(mask(spelled.is_valid()) & ~among(spelled, sets.members)):
        sources.note(
            f"{len(lost):,} of the {len(ids):,} {what} are in no set, and are left out:"
            f" {some_of(lost.to_pylist())}"
        )
    return among(sets.members, spelled)


def of_sets(
    sources: Sources,
    sets: GeneSets,
    ids: Any,
    background: Any,
    from_type: str | None,
    limits: Limits,
) -> Tested:
    """Test the gene sets of a list."""
    query = sets.query
    study = _members_among(sources, sets, ids, from_type, "ids")
    total, restriction = len(sets.members), ""
    if background is not None:
        everything = _members_among(sources, sets, background, from_type, "background ids")
        study = _within(sources, sets.members, study, everything)
        query.add("background", rows_of(pa.table({"member": sets.members.filter(everything)})))
        total, restriction = int(everything.sum()), " SEMI JOIN background USING (member)"
    if not study.any():
        raise InputError("none of the ids is in a set and in the background; check the species")
    query.add("study", rows_of(pa.table({"member": sets.members.filter(study)})))
    most = limits.most or total
    query.add("sizes", _SET_SIZES.format(background=restriction, least=limits.least, most=most))
    query.add("hits", _SET_HITS)
    _add_test(query, "term", int(study.sum()), total)
    select = _RESULT.format(term="term", labels="description", max_fdr=literal(float(limits.fdr)))
    which = "all" if background is None else "the background's"
    return _tested(sets.run, select, sets.text(select), f"{which} {total:,} genes in a set")
