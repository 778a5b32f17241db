"""GO terms that are over-represented in a list."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import (
    among,
    codes,
    concat,
    flattened,
    gathered,
    in_any_case,
    mask,
    ordered,
    pairs,
    replaced,
    texts,
    whole,
)
from omicwb.biology.graphs import Network
from omicwb.biology.mapping import Mapper
from omicwb.biology.sources import Names, Place, Sources, check_choice, check_count
from omicwb.biology.statistics import benjamini_hochberg, upper_tail
from omicwb.biology.units import Units
from omicwb.errors import InputError, UsageError, as_list, some_of

NAMESPACES = {"P": "biological_process", "F": "molecular_function", "C": "cellular_component"}
_SHORT = {"bp": "P", "mf": "F", "cc": "C"} | {name: x for x, name in NAMESPACES.items()}
_TERM_COLUMNS = ["id", "name", "namespace", "alt_ids", "obsolete", "replaced_by", "all_parents"]


def _annotations(sources: Sources, namespace: str | None, excluded: list[str]) -> pa.Table:
    from omicwb.lake.tabular.ids import split

    columns = ["id", "id_type", "symbol", "go_id", "negated", "evidence", "aspect"]
    rows = pa.concat_tables(sources.read(x, None, columns) for x in sources.need("go_annotations"))
    unwanted = texts(split(" ".join(excluded).upper()))
    if absent := unwanted.filter(~among(unwanted, rows["evidence"].unique())).to_pylist():
        sources.note(f"no annotation has the evidence code {some_of(absent)}")
    keep = ~mask(rows["negated"]) & ~among(rows["evidence"], unwanted)
    if rows["aspect"].null_count:
        rows = replaced(rows, aspect=pc.coalesce(rows["aspect"], _aspects(sources, rows["go_id"])))
    if namespace is not None:
        if rows["aspect"].null_count == len(rows):
            raise InputError("--namespace needs the Gene Ontology; load it with `lake load obo`")
        check_choice("namespace", namespace.lower(), list(_SHORT))
        keep &= mask(pc.equal(rows["aspect"], _SHORT[namespace.lower()]))
    return rows.filter(keep)


def _aspects(sources: Sources, go_ids: Any) -> Any:
    """For annotations that do not say which part of GO a term is in."""
    term, annotated = codes(go_ids)
    if (terms := _ontology(sources, annotated, False)) is None:
        return pa.nulls(len(term), pa.string())
    row, others = flattened(terms["alt_ids"])
    spaces = concat([terms["namespace"], terms["namespace"].take(row)])
    spaces = spaces.take(pc.index_in(annotated, concat([terms["id"], others])))
    return texts(NAMESPACES).take(pc.index_in(spaces, texts(NAMESPACES.values()))).take(term)


def _ontology(sources: Sources, annotated: pa.Array, needed: bool) -> pa.Table | None:
    """Uberon holds some GO terms too, so the ontology is the one that is mostly GO."""
    found = []
    for table in sources.of("ontology"):
        ids = sources.read(table, None, ["id"], record=False)["id"]
        named = "ontology" in sources.named and len(sources.of("ontology")) == 1
        if named or 2 * mask(pc.starts_with(ids, "GO:")).sum() > len(ids):
            found += [table] * bool(among(ids, annotated).any())
    if found:
        return sources.read(sources.one(found, "the Gene Ontology"), None, _TERM_COLUMNS)
    if needed:
        raise InputError(
            "the lake has no Gene Ontology to carry annotations up; load go-basic.obo with"
            " `omicwb lake load obo`, name one with --table, or use --no-propagate"
        )
    return None


def _implied(
    sources: Sources, annotated: pa.Array, terms: pa.Table | None, propagate: bool
) -> tuple[Any, pa.Array]:
    """The place of each annotated term, once for each term that it counts for, and those."""
    if terms is None:
        return np.arange(len(annotated)), annotated
    ids, retired = whole(terms["id"]), mask(terms["obsolete"])
    alt_row, alt_ids = flattened(terms["alt_ids"])
    old_row, successors = flattened(terms["replaced_by"])
    names = concat([ids.filter(~retired), alt_ids, ids.take(old_row)])
    place, entry = pairs(annotated, names)
    current = concat([ids.filter(~retired), ids.take(alt_row), successors]).take(entry)
    unknown = np.flatnonzero(~among(annotated, concat([ids, names])))
    if len(unknown):
        sources.note(
            f"{len(unknown):,} of {len(annotated):,} annotated terms are not in the ontology,"
            " and are tested as they stand"
        )
    places, found = [place, unknown], [current, annotated.take(unknown)]
    if propagate:
        row, parents = flattened(terms["all_parents"].take(pc.index_in(current, ids)))
        ours = mask(pc.starts_with(parents, "GO:"))
        places, found = [*places, place[row[ours]]], [*found, parents.filter(ours)]
    return np.concatenate(places), concat(found)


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
    """
    from scipy import sparse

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
    annotations = _annotations(sources, namespace, as_list(exclude_evidence))
    sources.spellers.append(functools.partial(in_any_case, annotations["symbol"]))
    mapper = Mapper(sources)
    ids = _members(mapper, ids)
    units = Units(mapper, annotations, by, ids)
    annotations = units.annotations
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

    direct, annotated = codes(annotations["go_id"])
    ontology = _ontology(sources, annotated, propagate)
    place, implied = _implied(sources, annotated, ontology, propagate)
    term, terms = codes(implied)
    has = sparse.csr_array((np.ones(len(direct), bool), (units.code, direct)))
    implies = sparse.csr_array(
        (np.ones(len(term), bool), (place, term)), (len(annotated), len(terms))
    )
    members = has @ implies
    unit, hit = members[study].nonzero()
    counted = units.background(everything, study) @ members
    sizes, hits = (np.bincount(x, minlength=len(terms)) for x in (counted.indices, hit))
    total, drawn = counted.shape[0], int(study.sum())
    tested = (sizes >= min_size) & (sizes <= (max_size or total))
    p, fdr = np.ones(len(terms)), np.ones(len(terms))
    some_hit = tested & (hits > 0)
    p[some_hit] = upper_tail(hits[some_hit], sizes[some_hit], total, drawn)
    fdr[tested] = benjamini_hochberg(p[tested])

    aspects = annotations["aspect"].take(pc.index_in(annotated, annotations["go_id"]))
    source = np.zeros(len(terms), np.int64)
    source[term] = place
    aspects = aspects.take(source)
    rows = pa.table(
        {
            "go_id": terms,
            "name": pa.nulls(len(terms), pa.string())
            if ontology is None
            else ontology["name"].take(pc.index_in(terms, ontology["id"])),
            "namespace": texts(NAMESPACES.values()).take(pc.index_in(aspects, texts(NAMESPACES))),
            "p_value": p,
            "fdr": fdr,
            "fold_enrichment": hits * total / (drawn * sizes.clip(1)),
            "hits": hits,
            "list_size": np.full(len(terms), drawn),
            "term_size": sizes,
            "background_size": np.full(len(terms), total),
            "members": gathered(hit, units.names.filter(study).take(unit), len(terms)),
        }
    )
    which = "all" if background is None else "the background's"
    return sources.result(
        ordered(rows.filter(some_hit & (fdr <= max_fdr)), "p_value", "go_id"),
        arrow,
        background=f"{which} {total:,} annotated {units.by}s",
        terms_tested=int(tested.sum()),
    )
