"""What a tissue expresses, and what that interacts with."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import arrays, spelling
from omicwb.biology.arrays import join, ordered, replaced, same, texts, whole
from omicwb.biology.ids.mapping import Mapper, certain
from omicwb.biology.interactions.edges import A, B
from omicwb.biology.interactions.tables import Interactions
from omicwb.biology.sources.tables import Names, Place, Sources, check_count
from omicwb.biology.tissues import anatomy
from omicwb.biology.tissues.expression import Expression, converted
from omicwb.errors import UsageError


def _with_ids(mapper: Mapper, genes: pa.Table, to: str) -> pa.Table:
    """One row for each id of the type `to`, and one for a gene that has none."""
    place, output = converted(mapper, genes, to)
    if lost := len(genes) - len(np.unique(place)):
        mapper.sources.note(f"{lost:,} of the {len(genes):,} genes map to no {to} id")
    found = pa.table({"gene": genes["molecule_id"].take(place), to: output})
    return join(genes, "molecule_id", found, "gene", outer=True)


def _with_interactors(mapper: Mapper, genes: pa.Table, min_score: float | None) -> pa.Table:
    """One row for each gene and edge at either end, and one for a gene that has no edge."""
    interactions = Interactions(mapper, min_score=min_score, brief=True)
    kind = interactions.id_type
    proteins = _with_ids(mapper, genes, kind).select(["molecule_id", kind]).drop_null()
    if kind == "symbol":
        place, old = mapper.old_names(whole(proteins[kind]))
        proteins = pa.concat_tables([proteins, replaced(proteins.take(place), symbol=old)])
    twins = interactions.twins(whole(genes["molecule_id"]), None)
    twins = pa.table({"molecule_id": genes["molecule_id"].take(twins["row"]), kind: twins["id"]})
    proteins = pa.concat_tables([proteins, twins])
    edges = interactions.merged([interactions.touching(whole(proteins[kind]).unique())])
    mirrored = edges.filter(pc.not_equal(edges[A], edges[B]))
    ends = pa.concat_tables(
        replaced(rows, protein=rows[near], interactor=rows[far]).select(
            ["protein", "interactor", *edges.column_names]
        )
        for rows, near, far in ((edges, A, B), (mirrored, B, A))
    )
    found = join(proteins, kind, ends, "protein").drop_columns(kind)
    # A gene's two accessions may be the two ends of one edge.
    if len(proteins["molecule_id"].unique()) < len(proteins):
        found = arrays.distinct(found, "molecule_id", A, B, "directed", "sign")
    found = found.rename_columns({"score": "interaction_score"})
    return join(genes, "molecule_id", found, "molecule_id", outer=True)


def _keep_among(mapper: Mapper, expression: Expression, ids: pa.Array) -> None:
    kinds = [spelling.type_name(x) for x in expression.column("molecule_id_type").to_pylist()]
    names = spelling.bare(ids)
    if "symbol" in spelling.detect(names) and not mapper.sources.of("mapping"):
        mapper.need_route("symbol", (kinds or ["symbol"])[0], "--among has names")
    # The table's own names count, as the mapping may be too new to have its ids.
    is_named = arrays.among(names, expression.column("molecule_name"))
    mapped = [certain(mapper.resolve(ids.filter(~is_named), x, None))["output"] for x in kinds]
    expression.keep_among(arrays.concat(mapped).unique(), names.filter(is_named).unique())


def tissue(
    lake: Place,
    name: str | int,
    *,
    top: int | None = None,
    descendants: bool = False,
    only: bool = False,
    specific: bool = False,
    min_tau: float | None = None,
    min_score: float | None = None,
    among: Any = None,
    to: str | None = None,
    interactors: bool = False,
    min_interaction_score: float | None = None,
    taxon: int | None = None,
    tables: Names = None,
    arrow: bool = False,
) -> Any:
    """The genes that a tissue expresses, as a DataFrame from the highest score down.

    `name` is a name, a synonym or an ontology id. `only` keeps genes that no other tissue
    expresses. `specific` keeps those that are highest here, and ranks them by `tau`. `among`
    keeps those in a list of ids of any type. `top` counts genes, after those filters. Then `to`
    adds a column of other ids, and `interactors` gives each gene one row for each of its edges.
    `attrs["sql"]` is the query that chose the genes.
    """
    check_count("top", top, 1)
    if min_tau is not None and not 0 <= min_tau <= 1:
        raise UsageError(f"--min-tau is {min_tau}; tau runs from 0 to 1")
    if min_interaction_score is not None and not interactors:
        raise UsageError("--min-interaction-score filters --interactors; set that too")
    sources = Sources(lake, taxon, tables)
    mapper, expression = Mapper(sources), Expression(sources, name, descendants, min_score)
    if among is not None:
        _keep_among(mapper, expression, mapper.given(among))
    if only:
        expression.keep_only_here()
    if specific or min_tau is not None:
        expression.keep_specific(min_tau or 0)
    sql = expression.sql(top)
    genes = sources.query(sql)
    rows = _with_interactors(mapper, genes, min_interaction_score) if interactors else genes
    if to is not None:
        to = mapper.checked("to", to)
        others = _with_ids(mapper, genes, to).select(["molecule_id", to])
        rows = join(rows, "molecule_id", others, "molecule_id")
    return sources.result(rows, arrow, tissues=expression.names, sql=sql)


def list_tissues(
    lake: Place, *, taxon: int | None = None, tables: Names = None, arrow: bool = False
) -> Any:
    """The `tissue_name`, `tissue_id` and `table` of every tissue in the expression tables."""
    sources, found = Sources(lake, taxon, tables), []
    for table in sources.need("expression"):
        sources.record(table)
        tissues = anatomy.tissues_of(sources, table)
        columns = {
            "tissue_name": texts([name for _, name in tissues]),
            "tissue_id": texts([term for term, _ in tissues]),
            "table": same(table.id, len(tissues)),
        }
        found.append(pa.table(columns))
    return sources.result(ordered(pa.concat_tables(found), "table", "tissue_name"), arrow)
