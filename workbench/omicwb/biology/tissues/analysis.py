"""Find what a tissue expresses, and what that interacts with."""

from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.biology import arrays, spelling
from omicwb.biology.arrays import concat, replaced, whole
from omicwb.biology.ids.mapping import Mapper, certain
from omicwb.biology.interactions.edges import A_TYPE, B_TYPE, BRIEF_COLUMNS, KEY, A, B
from omicwb.biology.interactions.tables import Interactions
from omicwb.biology.sources.options import Names, Place, check_count
from omicwb.biology.sources.sql import Query, rows_of
from omicwb.biology.sources.tables import Sources
from omicwb.biology.tissues import anatomy
from omicwb.biology.tissues.expression import Expression, converted
from omicwb.errors import UsageError
from omicwb.lake.engine.connections import identifier

_PARTNERS = f"""
    SELECT molecule_id, if(at_a, {B}, {A}) AS interactor,
        {", ".join(KEY)}, score AS interaction_score,
        {A_TYPE}, {B_TYPE}
    FROM (
        SELECT *, true AS at_a FROM nodes JOIN {{edges}} ON id = {A} COLLATE C
        UNION ALL
        SELECT *, false FROM nodes JOIN {{edges}} ON id = {B} COLLATE C
    )
    -- A gene may be at both ends of one edge.
    QUALIFY row_number() OVER (
        PARTITION BY molecule_id, {", ".join(KEY)} ORDER BY at_a DESC
    ) = 1
"""


def _other_ids(mapper: Mapper, genes: pa.Table, to: str) -> pa.Table:
    """List each `molecule_id` with each `id` of the type `to`, and note the genes with none."""
    place, ids = converted(mapper, genes, to)
    if lost := len(genes) - len(np.unique(place)):
        mapper.sources.note(f"{lost:,} of the {len(genes):,} genes map to no {to} id")
    return pa.table({"molecule_id": genes["molecule_id"].take(place), "id": ids})


def _add_partners(query: Query, mapper: Mapper, genes: pa.Table, min_score: float | None) -> str:
    """Add the steps that give each gene's edges, at either end."""
    interactions = Interactions(mapper, min_score)
    nodes = _other_ids(mapper, genes, interactions.id_type)
    if interactions.id_type == "symbol":
        place, old_names = mapper.old_names(whole(nodes["id"]))
        nodes = pa.concat_tables([nodes, replaced(nodes.take(place), id=old_names)])
    gene_nodes = interactions.gene_nodes(whole(genes["molecule_id"]))
    their_genes = genes["molecule_id"].take(gene_nodes["row"])
    nodes = pa.concat_tables([nodes, pa.table([their_genes, gene_nodes["id"]], nodes.column_names)])
    interactions.include_around(whole(nodes["id"]).unique())
    interactions.tell_of_losses()

    query.add("nodes", rows_of(nodes))
    last = interactions.add_edges(query, BRIEF_COLUMNS)
    return query.add("partners", _PARTNERS.format(edges=last))


def _keep_among(mapper: Mapper, expression: Expression, ids: pa.Array) -> None:
    id_types = list(map(spelling.type_name, expression.column("molecule_id_type").to_pylist()))
    names = spelling.bare(ids)
    if id_types and "symbol" in spelling.detect(names) and not mapper.sources.of("mapping"):
        mapper.need_route("symbol", id_types[0], "--among has names")
    # The table's own names count, as the mapping may be too new to have its ids.
    is_named = arrays.among(names, expression.column("molecule_name"))
    others = ids.filter(~is_named)
    mapped = [certain(mapper.resolve(others, id_type, None))["output"] for id_type in id_types]
    expression.keep_among(concat(mapped).unique(), names.filter(is_named).unique())


def _left_join(step: str) -> str:
    return f"LEFT JOIN {step} ON {step}.molecule_id = genes.molecule_id COLLATE C"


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
    """Find the genes that a tissue expresses, as a DataFrame from the highest score down.

    `name` is a name, a synonym or an ontology id. `only` keeps genes that no other tissue
    expresses. `specific` keeps those that are highest here, and ranks them by `tau`. `among`
    keeps those in a list of ids of any type. `top` counts genes, after those filters. Then `to`
    adds a column of other ids, and `interactors` gives each gene one row for each of its edges.
    The result's `sql` is the query that made it.
    """
    check_count("top", top, 1)
    if min_tau is not None and not 0 <= min_tau <= 1:
        raise UsageError(f"--min-tau is {min_tau}; tau runs from 0 to 1")
    if min_interaction_score is not None and not interactors:
        raise UsageError("--min-interaction-score filters --interactors; set that too")
    sources = Sources(lake, taxon, tables)
    mapper = Mapper(sources)
    expression = Expression(sources, name, descendants, min_score)
    if among is not None:
        _keep_among(mapper, expression, mapper.given(among))
    if only:
        expression.keep_only_here()
    if specific or min_tau is not None:
        expression.keep_specific(min_tau or 0)
    query, select = expression.query, expression.select(top)
    rows = query.run(select)

    # The genes are known now, and so their other ids can be looked up and written into the query.
    later = Query()
    columns, joins = ["genes.*"], []
    order = [f"genes.{term}" for term in expression.order]
    if interactors:
        partners = _add_partners(later, mapper, rows, min_interaction_score)
        columns.append(f"{partners}.* EXCLUDE (molecule_id)")
        joins.append(_left_join(partners))
        order += KEY
    if to is not None:
        to = mapper.checked("to", to)
        other_ids = later.add("other_ids", rows_of(_other_ids(mapper, rows, to)))
        columns.append(f"{other_ids}.id AS {identifier(to)}")
        joins.append(_left_join(other_ids))
        order.append(f"{other_ids}.id")
    if joins:
        query.add("genes", select)
        clauses = [f"SELECT {', '.join(columns)}", "FROM genes", *joins]
        select = "\n".join([*clauses, f"ORDER BY {', '.join(order)}"])
        rows = later.run(select, genes=rows)
        query.extend(later)
    sql = query.text(select)
    return sources.result(rows, arrow, lambda: sql, tissues=expression.names, sql=sql)


def list_tissues(
    lake: Place, *, taxon: int | None = None, tables: Names = None, arrow: bool = False
) -> Any:
    """List the `tissue_name`, `tissue_id` and `table` of every tissue in the expression tables."""
    sources = Sources(lake, taxon, tables)
    rows = []
    for table in sources.need("expression"):
        sources.record(table)
        for term, name in anatomy.tissues_of(sources, table):
            rows.append({"tissue_name": name, "tissue_id": term, "table": table.id})
    schema = pa.schema(dict.fromkeys(["tissue_name", "tissue_id", "table"], pa.string()))
    tissues = arrays.ordered(pa.Table.from_pylist(rows, schema), "table", "tissue_name")
    return sources.result(tissues, arrow)
