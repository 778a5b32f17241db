"""Build the network of a list of ids."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import (
    among,
    codes,
    concat,
    distinct,
    mask,
    ordered,
    repeated,
    replaced,
    whole,
)
from omicwb.biology.ids.mapping import Mapper, certain
from omicwb.biology.ids.translation import translate
from omicwb.biology.interactions import edges
from omicwb.biology.interactions.edges import ALL_COLUMNS, ENDS, TYPES, A, B
from omicwb.biology.interactions.tables import Interactions
from omicwb.biology.networks.nodes import node_table, nodes_of
from omicwb.biology.networks.result import Network
from omicwb.biology.sources.options import Names, Place, check_count
from omicwb.biology.sources.sql import Query
from omicwb.biology.sources.tables import Sources
from omicwb.biology.tissues.expression import Expression, converted
from omicwb.errors import UsageError, some_of


class _Target(NamedTuple):
    """What a finished network is mapped to."""

    id_type: str
    taxon: int | None
    keep: str


def _expressed_nodes(
    mapper: Mapper, interactions: Interactions, tissue: str | int, descendants: bool
) -> pa.Array:
    """List the nodes whose genes a tissue expresses."""
    id_type = interactions.id_type
    genes = Expression(mapper.sources, tissue, descendants).genes()
    place, nodes = converted(mapper, genes, id_type)
    if lost := len(genes) - len(np.unique(place)):
        mapper.sources.note(f"{lost:,} of the tissue's {len(genes):,} genes map to no {id_type} id")
    if id_type == "symbol":
        nodes = concat([nodes, mapper.old_names(nodes).ids])
    return concat([nodes, interactions.gene_nodes(whole(genes["molecule_id"]))["id"]])


def keep_to_tissue(
    mapper: Mapper, interactions: Interactions, tissue: str | int | None, descendants: bool
) -> None:
    """Allow only the edges with both ends expressed in `tissue`, if one is given."""
    if tissue is not None:
        interactions.allowed = _expressed_nodes(mapper, interactions, tissue, descendants)
    elif descendants:
        raise UsageError("--descendants widens --tissue; set that too")


def edges_among(interactions: Interactions, nodes: pa.Array) -> tuple[pa.Table, str]:
    """Find the edges with both ends among `nodes`, and their query."""
    interactions.include_among(nodes)
    query = Query()
    select = edges.in_order(interactions.add_edges(query, ALL_COLUMNS))
    return query.run(select), query.text(select)


def _walk(
    interactions: Interactions, start: pa.Array, neighbours: int, among_neighbours: bool
) -> list[pa.Array]:
    """Include the edges within some steps of `start`, and return each step's new nodes."""
    seen = frontier = start
    steps = []
    for _ in range(neighbours):
        reached = interactions.include_around(frontier)
        frontier = reached.filter(~among(reached, seen))
        if not len(frontier):
            break
        seen = concat([seen, frontier])
        steps.append(frontier)
    if among_neighbours or not neighbours:
        interactions.include_among(frontier)
    return steps


def _tell_of_translation(
    sources: Sources, rows: pa.Table, nodes: pa.Table, mapped: pa.Table, target: _Target
) -> None:
    """Note the nodes that map to nothing, to several ids, or to the same id."""
    to = target.id_type
    lost = nodes.filter(~among(nodes["id"], mapped["input"]))
    if target.taxon is None:
        lost = lost.filter(mask(pc.not_equal(lost["id_type"], to)))
        single = "single " if target.keep == "unique" else ""
        fate = f"map to no {single}{to} id, and stay as they are"
    else:
        lost_edges = (among(rows[A], lost["id"]) | among(rows[B], lost["id"])).sum()
        fate = f"have no ortholog's {to} id, and are left out with their {lost_edges:,} edges"
    if names := lost["id"].to_pylist():
        sources.note(f"{len(names):,} of {len(nodes):,} nodes {fate}: {some_of(names)}")
    if split := mapped["input"].filter(pc.equal(mapped["status"], "multiple")).unique().to_pylist():
        sources.note(
            f"{len(split):,} nodes map to several {to} ids, and each has their edges:"
            f" {some_of(split)}"
        )
    output, _ = codes(mapped["output"])
    if joined := mapped["input"].filter(np.bincount(output)[output] > 1).unique().to_pylist():
        sources.note(f"{len(joined):,} nodes share a {to} id, and are joined: {some_of(joined)}")


def _translated(
    sources: Sources, rows: pa.Table, nodes: pa.Table, target: _Target
) -> tuple[pa.Table, pa.Table]:
    """Map the nodes. Return the new nodes, and the new ids for `edges.add_renamed`.

    Within a species, a node that does not map keeps its id. Across species it is left out.
    """
    ids = whole(nodes["id"])
    mapped = certain(translate(sources, ids, target.id_type, None, target.taxon, target.keep).rows)
    _tell_of_translation(sources, rows, nodes, mapped, target)
    old, new = whole(mapped["input"]), whole(mapped["output"])
    edges.check_growth(rows, old)
    id_types = repeated(target.id_type, len(new))
    new_nodes = replaced(nodes.take(mapped["row"]), id=new, id_type=id_types)
    if target.taxon is None:
        new_nodes = pa.concat_tables([nodes.filter(~among(ids, old)), new_nodes])
    new_nodes = ordered(distinct(new_nodes, "id", then=["step"]), "step", "id")
    return new_nodes, pa.table({"old_id": old, "id": new, "id_type": id_types})


def _joins_nodes(nodes: pa.Table, new_ids: pa.Table) -> bool:
    """Tell whether two nodes end up with one id, so that their edges may repeat."""
    unchanged = nodes["id"].filter(~among(nodes["id"], new_ids["old_id"]))
    ids = concat([unchanged, new_ids["id"]])
    return len(ids.unique()) < len(ids)


def network(
    lake: Place,
    ids: Any,
    neighbours: int = 0,
    *,
    among_neighbours: bool = False,
    min_score: float | None = None,
    sign: int | str | None = None,
    tissue: str | int | None = None,
    descendants: bool = False,
    complexes: str = "keep",
    from_type: str | None = None,
    to: str | None = None,
    to_taxon: int | None = None,
    keep: str = "all",
    taxon: int | None = None,
    tables: Names = None,
) -> Network:
    """Find the edges among `ids`, or within `neighbours` steps of them; with `ids` None, all.

    Every interaction table of the species is read, unless `tables` names some. `min_score`,
    `sign` and `tissue` (both ends expressed) apply before each step. `among_neighbours` adds the
    edges between the outermost nodes. `to` and `to_taxon` map the finished network. The result's
    `sql` is the query that made its edges.
    """
    check_count("neighbours", neighbours)
    is_mapped = to is not None or to_taxon is not None
    if keep != "all" and not is_mapped:
        raise UsageError("--keep chooses among the outputs of --to; set that too")
    sources = Sources(lake, taxon, tables)
    mapper = Mapper(sources)
    interactions = Interactions(mapper, min_score, sign, complexes)
    keep_to_tissue(mapper, interactions, tissue, descendants)

    inputs = nodes_of(mapper, interactions, mapper.given([] if ids is None else ids), from_type)
    if ids is None:
        interactions.include_all()
        steps = []
    else:
        steps = _walk(interactions, whole(inputs["id"]).unique(), neighbours, among_neighbours)
    interactions.tell_of_losses()

    if to_taxon == sources.taxon:
        to_taxon = None
    query = Query()
    last = interactions.add_edges(query, ALL_COLUMNS)
    if to is None and to_taxon is None:
        rows = query.run(edges.in_order(last))
        nodes = node_table(mapper, rows, inputs, steps)
    else:
        # Reading the ends first, and then the rest, is faster than sorting and holding it twice.
        ends = query.run(f"SELECT {', '.join([*ENDS, *TYPES])} FROM {last}")
        target = _Target(spelling.type_name(to or interactions.id_type), to_taxon, keep)
        old_nodes = node_table(mapper, ends, inputs, steps)
        nodes, new_ids = _translated(sources, ends, old_nodes, target)
        del ends
        renamed = edges.add_renamed(query, query.add("network", f"FROM {last}"), new_ids, to_taxon)
        add_steps = edges.add_merged if _joins_nodes(old_nodes, new_ids) else edges.add_oriented
        last = add_steps(query, renamed, ALL_COLUMNS)
        rows = query.run(edges.in_order(last))
    sql = query.text(edges.in_order(last))
    return Network(rows, nodes, sources, to_taxon or sources.taxon, sql)
