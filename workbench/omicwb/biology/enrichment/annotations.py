"""The GO annotations that an enrichment counts, and the terms that each counts for, as SQL."""

import functools

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import among, concat, in_any_case, mask, whole
from omicwb.biology.sources.options import check_choice
from omicwb.biology.sources.sql import Query, listed, rows_of, union, where
from omicwb.biology.sources.tables import Sources, the_only
from omicwb.errors import InputError, some_of
from omicwb.lake.engine.connections import literal
from omicwb.lake.readers.id_lists import split
from omicwb.lake.stored import LakeTable

NAMESPACES = {"P": "biological_process", "F": "molecular_function", "C": "cellular_component"}
NAMESPACE_OF_ASPECT = f"(MAP {literal(NAMESPACES)})[aspect]"
_ASPECTS = {name: aspect for aspect, name in NAMESPACES.items()}
_CHOICES = {"bp": "P", "mf": "F", "cc": "C"} | _ASPECTS
_COLUMNS = ["id", "id_type", "symbol", "go_id", "negated", "evidence", "aspect"]
_TERM_COLUMNS = ["id", "name", "namespace", "alt_ids", "obsolete", "replaced_by", "all_parents"]

_WITH_ASPECTS = f"""
    -- An annotation that does not say which part of GO it is in takes its term's.
    SELECT a.* REPLACE (coalesce(aspect, (MAP {literal(_ASPECTS)})[namespace]) AS aspect)
    FROM as_stored a
    LEFT JOIN (SELECT unnest(list_append(alt_ids, id)) AS go_id, namespace FROM ontology)
        USING (go_id)
"""
_PRODUCTS = """
SELECT id, id_type, symbol, count(*) AS annotations FROM annotations GROUP BY ALL ORDER BY ALL
"""
_CURRENT = """
    -- The term that each id stands for today.
    SELECT id AS annotated, id FROM ontology WHERE obsolete IS NOT true
    UNION SELECT unnest(alt_ids), id FROM ontology
    UNION SELECT id, unnest(replaced_by) FROM ontology
"""
_COUNTS_FOR = """
    -- A term that the ontology lacks is tested as it stands.
    SELECT annotated, id AS go_id FROM annotated JOIN current_terms USING (annotated)
    UNION SELECT annotated, annotated FROM annotated a
        ANTI JOIN current_terms USING (annotated) ANTI JOIN ontology ON id = a.annotated
"""
_ANCESTORS = """
    UNION SELECT annotated, unnest([x FOR x IN all_parents IF starts_with(x, 'GO:')])
        FROM annotated JOIN current_terms USING (annotated) JOIN ontology USING (id)
"""
_TERMS = """
    SELECT go_id, {name} AS name, min(aspect) AS aspect
    FROM counts_for JOIN annotated USING (annotated){ontology}
    GROUP BY go_id
"""


class Annotations:
    """The annotations of one species, without NOT, some evidence codes and other namespaces.

    Given `go_ids`, it holds only those terms, of no product, in place of the lake's annotations.
    """

    def __init__(
        self,
        sources: Sources,
        namespace: str | None,
        excluded: list[str],
        go_ids: pa.Array | None = None,
    ) -> None:
        self._sources = sources
        self._query = query = Query()
        self._given = None
        if go_ids is None:
            self._tables = sources.need("go_annotations")
            selects = [query.select(sources, table, _COLUMNS) for table in self._tables]
        else:
            self._given = pa.table({"go_id": go_ids, "aspect": pa.nulls(len(go_ids), pa.string())})
            selects = [f"{rows_of(self._given)}, false AS negated"]
        step = query.add("as_stored", union(selects))
        self._go_ids = self._distinct("go_id")
        self._ontology = self._find_ontology()
        aspects = self._distinct("aspect")
        if aspects.null_count and self._ontology is not None:
            self._add_ontology(self._ontology)
            step = query.add("with_aspects", _WITH_ASPECTS)

        tests = ["negated IS NOT true"]
        if codes := split(" ".join(excluded).upper()):
            stored_codes = self._distinct("evidence").to_pylist()
            if absent := [code for code in codes if code not in stored_codes]:
                sources.note(f"no annotation has the evidence code {some_of(absent)}")
            tests.append(f"coalesce(evidence, '') NOT IN {listed(codes)}")
        if namespace is not None:
            if aspects.null_count == len(aspects) and self._ontology is None:
                raise InputError(
                    "--namespace needs the Gene Ontology; load it with `lake load obo`"
                )
            check_choice("namespace", namespace.lower(), list(_CHOICES))
            tests.append(f"aspect = {literal(_CHOICES[namespace.lower()])}")
        query.add("annotations", f"SELECT * FROM {step}{where(tests)}")

    def _distinct(self, column: str) -> pa.Array:
        if self._given is not None:
            return whole(self._given[column]).unique()
        tables = (self._sources.read(table, None, [column]) for table in self._tables)
        return concat(rows[column].unique() for rows in tables).unique()

    def _find_ontology(self) -> LakeTable | None:
        """Find the ontology that is mostly GO, as Uberon holds some GO terms too."""
        ontologies = self._sources.of("ontology") if self._sources.has_lake else []
        is_named = "ontology" in self._sources.named_roles and len(ontologies) == 1
        candidates = []
        for table in ontologies:
            ids = self._sources.read(table, None, ["id"], record=False)["id"]
            is_mostly_go = mask(pc.starts_with(ids, "GO:")).sum() > len(ids) / 2
            if (is_named or is_mostly_go) and among(ids, self._go_ids).any():
                candidates.append(table)
        if not candidates:
            return None
        ontology = the_only(candidates, "the Gene Ontology")
        self._sources.record(ontology)
        return ontology

    def _add_ontology(self, ontology: LakeTable) -> None:
        self._query.add("ontology", self._query.select(self._sources, ontology, _TERM_COLUMNS))

    def products(self) -> pa.Table:
        """List each annotated `id` with its `id_type`, `symbol` and number of `annotations`."""
        products = self._query.run(_PRODUCTS)
        self._sources.spellers.append(functools.partial(in_any_case, products["symbol"]))
        return products

    def _tell_of_unknown_terms(self, ontology: LakeTable) -> None:
        terms = self._sources.read(ontology, None, ["id", "alt_ids"])
        known = concat([terms["id"], pc.list_flatten(terms["alt_ids"])])
        if unknown := int((~among(self._go_ids, known)).sum()):
            self._sources.note(
                f"{unknown:,} of {len(self._go_ids):,} annotated terms are not in the ontology,"
                " and are tested as they stand"
            )

    def with_terms(self, propagate: bool) -> Query:
        """Return the query, with the steps `annotations`, `counts_for` and `terms`."""
        query = self._query
        query.add("annotated", "SELECT DISTINCT go_id AS annotated, aspect FROM annotations")
        if self._ontology is None:
            if propagate:
                raise InputError(
                    "the lake has no Gene Ontology to carry annotations up; load go-basic.obo with"
                    " `omicwb lake load obo`, name one with --table, or use --no-propagate"
                )
            query.add("counts_for", "SELECT annotated, annotated AS go_id FROM annotated")
            query.add("terms", _TERMS.format(name="NULL::VARCHAR", ontology=""))
            return query
        self._tell_of_unknown_terms(self._ontology)
        self._add_ontology(self._ontology)
        query.add("current_terms", _CURRENT)
        query.add("counts_for", _COUNTS_FOR.rstrip() + _ANCESTORS if propagate else _COUNTS_FOR)
        join = " LEFT JOIN ontology ON id = go_id"
        query.add("terms", _TERMS.format(name="min(name)", ontology=join))
        return query
