"""The GO annotations that an enrichment counts, and the terms that each counts for, as SQL."""

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import among, concat, flattened, mask
from omicwb.biology.sources import sql
from omicwb.biology.sources.tables import Sources, check_choice
from omicwb.errors import InputError, some_of
from omicwb.lake.engine.connections import literal

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable

NAMESPACES = {"P": "biological_process", "F": "molecular_function", "C": "cellular_component"}
_ASPECTS = {name: aspect for aspect, name in NAMESPACES.items()}
_SHORT = {"bp": "P", "mf": "F", "cc": "C"} | _ASPECTS
_COLUMNS = ["id", "id_type", "symbol", "go_id", "negated", "evidence", "aspect"]
_TERM_COLUMNS = ["id", "name", "namespace", "alt_ids", "obsolete", "replaced_by", "all_parents"]

_WITH_ASPECTS = f"""
    -- An annotation that does not say which part of GO it is in takes its term's.
    SELECT a.* REPLACE (coalesce(aspect, (MAP {literal(_ASPECTS)})[namespace]) AS aspect)
    FROM as_stored a
    LEFT JOIN (SELECT unnest(list_append(alt_ids, id)) AS go_id, namespace FROM ontology)
        USING (go_id)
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
    """The annotations of one species, without NOT, some evidence codes and other namespaces."""

    def __init__(self, sources: Sources, namespace: str | None, excluded: list[str]) -> None:
        from omicwb.lake.readers.id_lists import split

        self._sources = sources
        selects = [sources.select(table, _COLUMNS) for table in sources.need("go_annotations")]
        self._steps = {"as_stored": "\n    UNION ALL ".join(selects)}
        kinds = self._query("SELECT DISTINCT go_id, evidence, aspect FROM as_stored")
        self._go_ids = kinds["go_id"].unique()
        self._ontology = self._find_ontology()
        if self._ontology is not None:
            self._steps["ontology"] = sources.select(self._ontology, _TERM_COLUMNS)

        rows, tests = "as_stored", ["negated IS NOT true"]
        if kinds["aspect"].null_count and self._ontology is not None:
            rows, self._steps["with_aspects"] = "with_aspects", _WITH_ASPECTS
        if codes := split(" ".join(excluded).upper()):
            if absent := [x for x in codes if x not in kinds["evidence"].unique().to_pylist()]:
                sources.note(f"no annotation has the evidence code {some_of(absent)}")
            tests.append(f"coalesce(evidence, '') NOT IN {sql.listed(codes)}")
        if namespace is not None:
            if kinds["aspect"].null_count == len(kinds) and self._ontology is None:
                raise InputError(
                    "--namespace needs the Gene Ontology; load it with `lake load obo`"
                )
            check_choice("namespace", namespace.lower(), list(_SHORT))
            tests.append(f"aspect = {literal(_SHORT[namespace.lower()])}")
        self._steps["annotations"] = f"SELECT * FROM {rows} WHERE {' AND '.join(tests)}"

    def _query(self, select: str) -> pa.Table:
        return self._sources.query(sql.query(self._steps, select))

    def _find_ontology(self) -> "LakeTable | None":
        """Uberon holds some GO terms too, so the ontology is the one that is mostly GO."""
        sources, found = self._sources, []
        for table in sources.of("ontology"):
            ids = sources.read(table, None, ["id"], record=False)["id"]
            is_named = "ontology" in sources.named and len(sources.of("ontology")) == 1
            is_go = is_named or 2 * mask(pc.starts_with(ids, "GO:")).sum() > len(ids)
            if is_go and among(ids, self._go_ids).any():
                found.append(table)
        return sources.one(found, "the Gene Ontology") if found else None

    def products(self) -> pa.Table:
        """Give each annotated `id` with its `id_type`, `symbol` and number of `annotations`."""
        return self._query(
            "SELECT id, id_type, symbol, count(*) AS annotations FROM annotations"
            " GROUP BY ALL ORDER BY ALL"
        )

    def _tell_of_unknown_terms(self, ontology: "LakeTable") -> None:
        terms = self._sources.read(ontology, None, ["id", "alt_ids"])
        known = concat([terms["id"], flattened(terms["alt_ids"])[1]])
        if unknown := int((~among(self._go_ids, known)).sum()):
            self._sources.note(
                f"{unknown:,} of {len(self._go_ids):,} annotated terms are not in the ontology,"
                " and are tested as they stand"
            )

    def steps(self, propagate: bool) -> dict[str, str]:
        """Give the steps that make `annotations`, `counts_for` and `terms`."""
        steps = dict(self._steps)
        steps["annotated"] = "SELECT DISTINCT go_id AS annotated, aspect FROM annotations"
        if self._ontology is None:
            if propagate:
                raise InputError(
                    "the lake has no Gene Ontology to carry annotations up; load go-basic.obo with"
                    " `omicwb lake load obo`, name one with --table, or use --no-propagate"
                )
            steps["counts_for"] = "SELECT annotated, annotated AS go_id FROM annotated"
            steps["terms"] = _TERMS.format(name="NULL::VARCHAR", ontology="")
            return steps
        self._tell_of_unknown_terms(self._ontology)
        steps["current_terms"] = _CURRENT
        steps["counts_for"] = _COUNTS_FOR.rstrip() + (_ANCESTORS if propagate else "")
        steps["terms"] = _TERMS.format(
            name="min(name)", ontology=" LEFT JOIN ontology ON id = go_id"
        )
        return steps
