"""Find the GO terms that are over-represented in a list."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.biology.arrays import Mask, in_any_case, whole
from omicwb.biology.enrichment import statistics
from omicwb.biology.enrichment.annotations import NAMESPACES, Annotations
from omicwb.biology.enrichment.units import Units
from omicwb.biology.ids.mapping import Mapper
from omicwb.biology.networks.result import Network
from omicwb.biology.sources.options import Names, Place, check_count
from omicwb.biology.sources.sql import Query, rows_of
from omicwb.biology.sources.tables import Sources
from omicwb.errors import InputError, UsageError, as_list, some_of
from omicwb.lake.engine.connections import literal

_UNITS = """
    -- What is counted: each annotation's {column}, unless `counted_as` says otherwise.
    SELECT DISTINCT coalesce(c.unit, a.{column}) AS unit, a.go_id AS annotated
    FROM annotations a
    LEFT JOIN counted_as c
        ON c.id = a.id COLLATE C AND c.symbol IS NOT DISTINCT FROM a.symbol COLLATE C
"""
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
_COUNTS = """
    SELECT go_id, coalesce(hits, 0) AS hits, {drawn:d}::BIGINT AS list_size, term_size,
        {total:d}::BIGINT AS background_size, members
    FROM sizes LEFT JOIN hits USING (go_id)
"""
_TESTED = f"""
    -- The one-sided hypergeometric test.
    SELECT *, {statistics.UPPER_TAIL} AS p_value,
        row_number() OVER (ORDER BY p_value, go_id) AS rank, count(*) OVER () AS terms_tested
    FROM counts
"""
_ADJUSTED = f"""
    -- Benjamini and Hochberg's false discovery rate, over the terms with no hit too.
    SELECT *, {statistics.BENJAMINI_HOCHBERG} AS fdr FROM tested
"""
_RESULT = """
SELECT go_id, name, {namespaces}[aspect] AS namespace, p_value, fdr,
    hits * background_size / (list_size * term_size) AS fold_enrichment,
    hits, list_size, term_size, background_size, members, terms_tested
FROM adjusted JOIN terms USING (go_id)
WHERE hits > 0 AND fdr <= {max_fdr}
ORDER BY p_value, go_id
"""


def _ids_of(mapper: Mapper, ids: Any) -> pa.Array:
    return whole(ids.node_rows["id"]) if isinstance(ids, Network) else mapper.given(ids)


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
    query.add("units", _UNITS.format(column=units.column))
    query.add("study_units", _STUDY_UNITS)
    query.add("members", _MEMBERS.format(background=restriction))
    query.add("profiles", _PROFILES)


def enrich(
    lake: Place,
    ids: Any,
    *,
    background: Any = None,
    namespace: str | None = None,
    propagate: bool = True,
    exclude_evidence: Names = None,
    min_size: int = 1,
    max_size: int | None = None,
    max_fdr: float = 1.0,
    by: str | None = None,
    from_type: str | None = None,
    taxon: int | None = None,
    tables: Names = None,
    arrow: bool = False,
) -> Any:
    """Test the GO terms of a list of ids or a `Network`; a DataFrame, the least `p_value` first.

    The test is the one-sided hypergeometric. `fdr` is Benjamini and Hochberg's, over every term
    that has `min_size` to `max_size` members in the background, hit or not. The background is
    all that is annotated, or the annotated part of `background`. `by` counts each `gene` or each
    `product`; by default products for a list of the annotations' own ids, and otherwise genes.
    The result's `sql` is the query that counted and tested the terms.
    """
    check_count("min-size", min_size, 1)
    check_count("max-size", max_size, min_size)
    if not 0 <= max_fdr <= 1:
        raise UsageError(f"--max-fdr is {max_fdr}; use a fraction, such as 0.05")
    sources = Sources(lake, taxon or (ids.taxon if isinstance(ids, Network) else None), tables)
    if isinstance(ids, Network):
        sources.used |= ids.sources.used
        sources.notes += ids.notes
        # Its nodes may be the many accessions of a few genes.
        by = by or "gene"
    annotations = Annotations(sources, namespace, as_list(exclude_evidence))
    products = annotations.products()
    sources.spellers.append(functools.partial(in_any_case, products["symbol"]))
    mapper = Mapper(sources)
    ids = _ids_of(mapper, ids)
    units = Units(mapper, products, by, ids)
    study = units.of(ids, from_type, "ids")
    everything = np.ones(len(units.names), bool)
    if background is not None:
        everything = units.of(_ids_of(mapper, background), from_type, "background ids")
        if outside := units.names.filter(study & ~everything).to_pylist():
            sources.note(
                f"{len(outside):,} ids are not in the background, and are left out:"
                f" {some_of(outside)}"
            )
        study &= everything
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
    query.add("sizes", _SIZES.format(least=min_size, most=max_size or total))
    query.add("hits", _HITS)
    query.add("counts", _COUNTS.format(drawn=int(study.sum()), total=total))
    query.add("tested", _TESTED)
    query.add("adjusted", _ADJUSTED)
    namespaces = f"(MAP {literal(NAMESPACES)})"
    select = _RESULT.format(namespaces=namespaces, max_fdr=literal(float(max_fdr)))
    rows = query.run(select)
    counted = rows if len(rows) else query.run("SELECT count(*) AS terms_tested FROM sizes")
    sql = query.text(select)
    which = "all" if background is None else "the background's"
    return sources.result(
        rows.drop_columns("terms_tested"),
        arrow,
        lambda: sql,
        background=f"{which} {total:,} annotated {units.by}s",
        terms_tested=counted["terms_tested"][0].as_py(),
        sql=sql,
    )
