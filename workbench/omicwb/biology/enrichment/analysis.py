"""GO terms that are over-represented in a list."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.biology.arrays import in_any_case, whole
from omicwb.biology.enrichment import statistics
from omicwb.biology.enrichment.annotations import NAMESPACES, Annotations
from omicwb.biology.enrichment.units import Units
from omicwb.biology.ids.mapping import Mapper
from omicwb.biology.networks.result import Network
from omicwb.biology.sources import sql as sqltext
from omicwb.biology.sources.tables import Names, Place, Sources, check_count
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
    SELECT DISTINCT unit, go_id FROM units JOIN counts_for USING (annotated){background}
"""
_SIZES = """
    -- Two symbols that may be one gene are one member of the background.
    SELECT go_id, count(DISTINCT coalesce(same_as, unit)) AS term_size
    FROM members LEFT JOIN in_doubt USING (unit)
    GROUP BY go_id
    HAVING term_size BETWEEN {least:d} AND {most:d}
"""
_HITS = """
    SELECT go_id, count(*) AS hits, list_sort(list(unit)) AS members
    FROM members SEMI JOIN study USING (unit)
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


def _members(mapper: Mapper, ids: Any) -> pa.Array:
    return whole(ids.node_rows["id"]) if isinstance(ids, Network) else mapper.given(ids)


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
    """The GO terms of a list of ids or a `Network`, as a DataFrame from the least `p_value` up.

    The test is the one-sided hypergeometric. `fdr` is Benjamini and Hochberg's, over every term
    that has `min_size` to `max_size` members in the background, hit or not. The background is
    all that is annotated, or the annotated part of `background`. `by` counts each `gene` or each
    `product`; by default products for a list of the annotations' own ids, and otherwise genes.
    `attrs["sql"]` is the query that counted and tested the terms.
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
    ids = _members(mapper, ids)
    units = Units(mapper, products, by, ids)
    study, everything = units.of(ids, from_type, "ids"), np.ones(len(units.names), bool)
    if background is not None:
        everything = units.of(_members(mapper, background), from_type, "background ids")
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
    total, drawn = int(everything.sum()) - len(in_doubt), int(study.sum())
    steps = annotations.steps(propagate)
    steps["study"] = sqltext.rows_of(pa.table({"unit": units.names.filter(study)}))
    if background is not None:
        steps["background"] = sqltext.rows_of(pa.table({"unit": units.names.filter(everything)}))
    steps |= {
        "counted_as": sqltext.rows_of(units.counted_as()),
        "in_doubt": sqltext.rows_of(in_doubt),
        "units": _UNITS.format(column=units.column),
        "members": _MEMBERS.format(
            background="" if background is None else " SEMI JOIN background USING (unit)"
        ),
        "sizes": _SIZES.format(least=min_size, most=max_size or total),
        "hits": _HITS,
        "counts": _COUNTS.format(drawn=drawn, total=total),
        "tested": _TESTED,
        "adjusted": _ADJUSTED,
    }
    namespaces = f"(MAP {literal(NAMESPACES)})"
    sql = sqltext.query(
        steps, _RESULT.format(namespaces=namespaces, max_fdr=literal(float(max_fdr)))
    )
    rows = counted = sources.query(sql)
    if not len(rows):
        counted = sources.query(sqltext.query(steps, "SELECT count(*) AS terms_tested FROM sizes"))
    which = "all" if background is None else "the background's"
    return sources.result(
        rows.drop_columns("terms_tested"),
        arrow,
        background=f"{which} {total:,} annotated {units.by}s",
        terms_tested=counted["terms_tested"][0].as_py(),
        sql=sql,
    )
