"""GO terms that are over-represented in a list."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import genes
from omicwb.biology import ids as spelling
from omicwb.biology.arrays import (
    among,
    codes,
    concat,
    flattened,
    gathered,
    mask,
    numbers,
    ordered,
    pairs,
    replaced,
    texts,
    whole,
)
from omicwb.biology.graphs import Network
from omicwb.biology.mapping import Mapper, certain
from omicwb.biology.sources import Names, Place, Sources, check_choice, check_count
from omicwb.biology.statistics import benjamini_hochberg, upper_tail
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


class _Units:
    """What is counted: the annotation table's own products, or their genes."""

    def __init__(
        self, mapper: Mapper, annotations: pa.Table, by: str | None, ids: pa.Array
    ) -> None:
        check_choice("by", by, [None, "gene", "product"])
        counts = annotations["id_type"].value_counts().to_pylist()
        commonest = max(counts, key=lambda x: x["counts"])["values"] if counts else None
        self._mapper, self._kind = mapper, spelling.type_name(commonest or "uniprot")
        self._rows = replaced(annotations, symbol=genes.symbols(mapper, annotations, self._kind))
        # One gene may have dozens of accessions, which must not count as dozens of hits.
        if by is None:
            kinds = spelling.detect(spelling.bare(ids))
            own = among(spelling.bare(ids), annotations["id"]).sum()
            by = "product" if 2 * max(own, len(kinds.get(self._kind, ()))) > len(ids) else "gene"
        self.by = by
        self.code, self.names, self._doubts = (
            (*genes.products(mapper, annotations["id"], self._kind), np.zeros((0, 2), np.int64))
            if by == "product"
            else genes.genes(mapper, self._rows, self._kind)
        )

    def check_distinct(self, study: Any, everything: Any) -> None:
        """Two genes of the list that may be one would be a hit too many."""

        def among_them(chosen: Any) -> list[str]:
            doubts = self._doubts[chosen[self._doubts].all(1)]
            return [" and ".join(self.names.take(pair).to_pylist()) for pair in doubts]

        if twice := among_them(study):
            raise InputError(
                f"the list has {some_of(twice)}, which may be one gene under an old and a new"
                " symbol, or two: the mapping links the names, but lacks the gene ids that would"
                " tell. Keep one symbol of each pair, or load the whole mapping of the"
                " annotations' release with `omicwb lake load uniprot-idmapping`"
            )
        if apart := among_them(everything):
            self._mapper.sources.note(
                f"the mapping cannot tell if these are one gene or two, and the background has"
                f" them as two: {some_of(apart)}"
            )

    def _look_up(self, ids: pa.Array, column: str, fold: bool) -> tuple[Any, Any]:
        stored = self._rows[column]
        if fold:
            ids, stored = pc.ascii_upper(ids), pc.ascii_upper(stored)
        place, row = pairs(ids, stored)
        return place, self.code[row]

    def _choose(self, place: Any, unit: Any) -> Any:
        """An id may lead to a read-through or a twin too. It counts as the most annotated gene."""
        if self.by == "product":
            return unit
        size = np.bincount(self.code)[unit]
        order = np.lexsort((unit, -size, place))
        return unit[order[np.diff(place[order], prepend=-1) > 0]]

    def of(self, ids: pa.Array, source: str | None, what: str) -> Any:
        """Which units `ids` are. The annotations' own ids and symbols need no mapping table."""
        ids = ids.filter(pc.not_equal(spelling.bare(ids), "")).unique()
        chosen, lost = np.zeros(len(self.names), bool), len(ids)
        tries = [("id", True, False), ("symbol", False, False), ("id", True, True)]
        # An accession with no annotation of its own still names its gene.
        tries += [("symbol", False, True)] * (self.by == "gene") + [("symbol", True, False)]
        for column, fold, mapped in tries:
            if not len(ids) or (mapped and not self._mapper.sources.of("mapping")):
                continue
            if not mapped:
                row, keys = np.arange(len(ids)), spelling.parents(spelling.bare(ids))
            elif column == "symbol":
                row, keys = self._mapper.convert(
                    ids, "symbol", source and spelling.type_name(source)
                )
            else:
                rows = certain(self._mapper.resolve(ids, self._kind, source, what))
                row, keys = numbers(rows["row"]), whole(rows["output"])
            place, unit = self._look_up(keys, column, fold)
            place = row[place]
            chosen[self._choose(place, unit)] = True
            ids = ids.filter(np.bincount(place, minlength=len(ids)) == 0)
        if len(ids):
            self._mapper.sources.note(
                f"{len(ids):,} of the {lost:,} {what} have no annotation, and are left out:"
                f" {some_of(ids.to_pylist())}"
            )
        return chosen


def _members(ids: Any) -> pa.Array:
    return whole(ids.node_rows["id"]) if isinstance(ids, Network) else spelling.given(ids)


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
    annotations, ids = _annotations(sources, namespace, as_list(exclude_evidence)), _members(ids)
    units = _Units(Mapper(sources), annotations, by, ids)
    study, everything = units.of(ids, from_type, "ids"), np.ones(len(units.names), bool)
    if background is not None:
        everything = units.of(_members(background), from_type, "background ids")
        if outside := units.names.filter(study & ~everything).to_pylist():
            sources.note(
                f"{len(outside):,} ids are not in the background, and are left out:"
                f" {some_of(outside)}"
            )
        study &= everything
    units.check_distinct(study, everything)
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
    counted = members if everything.all() else members[everything]
    sizes, hits = (np.bincount(x, minlength=len(terms)) for x in (counted.indices, hit))
    total, drawn = int(everything.sum()), int(study.sum())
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
