"""Name groups of genes by their most enriched terms."""

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import concat
from omicwb.biology.enrichment.annotations import Annotations
from omicwb.biology.enrichment.gene_sets import GeneSets
from omicwb.biology.enrichment.over_representation import GoTest, Limits, SetTest, Test
from omicwb.biology.sources.tables import Sources
from omicwb.errors import InputError

_ALL_TERMS = Limits(least=1, most=None, fdr=1.0)
_LEAST_HITS = 2  # as one gene's term says nothing of its group
_OTHER_TERMS = 3
_MOST_FDR_OF_OTHERS = 0.05
_NAMES = pa.schema(
    {
        "name": pa.string(),
        "term": pa.string(),
        "p_value": pa.float64(),
        "fdr": pa.float64(),
        "other_terms": pa.list_(pa.string()),
    }
)


class _Muted(Sources):
    """Sources that share another's tables, and pass their notes on to it until `is_muted`."""

    def __init__(self, sources: Sources) -> None:
        vars(self).update(vars(sources))
        self.is_muted = False

    def note(self, text: str) -> None:
        if not self.is_muted:
            super().note(text)


def _best(terms: pa.Table) -> dict[str, Any]:
    """Make a row of `_NAMES` from an enrichment's result."""
    terms = terms.filter((pc.field("hits") >= _LEAST_HITS) & (pc.field("fold_enrichment") > 1))
    rows = terms[: 1 + _OTHER_TERMS].to_pylist()
    for row in rows:
        row["term"] = row.get("go_id") or row["term"]
        row["name"] = row.get("name") or row["term"]
    others = [row["name"] for row in rows[1:] if row["fdr"] <= _MOST_FDR_OF_OTHERS]
    return rows[0] | {"other_terms": others} if rows else {}


def names_of(
    sources: Sources, groups: list[pa.Array], from_type: str | None, sets: Any, background: Any
) -> tuple[pa.Table, dict[str, Any]]:
    """Give a row for each group, which is empty if no term fits, and the digest of any `sets`."""
    sources = _Muted(sources)
    terms = None if sets is None else GeneSets(sources, sets)
    given = dict(terms.inputs) if terms else {}

    def new_test() -> Test:
        common = background, from_type, _ALL_TERMS
        if terms:
            return SetTest(sources, terms, *common)
        return GoTest(sources, Annotations(sources, None, []), *common, "gene", True)

    names: list[dict[str, Any]] = [{} for _ in groups]
    if not groups:
        return pa.Table.from_pylist(names, _NAMES), given
    # One plan for all the genes tells once of those that are lost, and of any fault.
    try:
        test = new_test()
        test.plan(concat(groups))
    except InputError as error:
        if terms or background is not None:
            raise
        sources.note(f"the modules have no names, as {error}")
        return pa.Table.from_pylist(names, _NAMES), given
    sources.is_muted = True
    for at, ids in enumerate(groups):
        with contextlib.suppress(InputError):  # none of these genes has a term
            names[at] = _best(test.of_another(ids))
    return pa.Table.from_pylist(names, _NAMES), given
