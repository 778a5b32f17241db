"""The network of a list of proteins."""

from typing import Any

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
    numbers,
    ordered,
    replaced,
    same,
    whole,
)
from omicwb.biology.ids.mapping import Mapper, certain
from omicwb.biology.ids.translation import translate
from omicwb.biology.interactions.edges import ENDS, A, B, merge, renamed
from omicwb.biology.interactions.tables import Interactions
from omicwb.biology.networks.nodes import nodes_of
from omicwb.biology.networks.result import Network
from omicwb.biology.sources.tables import Names, Place, Sources, check_count
from omicwb.biology.tissues.expression import Expression, converted
from omicwb.errors import UsageError, some_of


def _ends(edges: pa.Table) -> pa.Array:
    return concat([edges[A], edges[B]]).unique()


def _nodes(mapper: Mapper, edges: pa.Table, queries: pa.Table, steps: list[pa.Array]) -> pa.Table:
    """An input stands for those of its ids that have edges or, if none has, for the best ones."""
    ends = pa.table(
        {
            "id": concat(edges[x] for x in ENDS),
            "id_type": concat(edges[f"{x}_type"] for x in ENDS),
        }
    )
    code, ids = codes(ends["id"])
    first = np.empty(len(ids), np.int64)
    first[code[::-1]] = np.arange(len(code))[::-1]
    nodes = ends.take(first)
    lonely = queries.filter(
        ~among(queries["row"], queries["row"].filter(among(queries["id"], ids)))
    )
    if (several := np.bincount(row := numbers(lonely["row"]))[row] > 1).any():
        several &= mask(pc.equal(lonely["id_type"], "uniprot"))
        best = mapper.links.preferred(row[several], whole(lonely["id"]).filter(several))
        lonely = pa.concat_tables([lonely.filter(~several), lonely.filter(several).filter(best)])
    nodes = pa.concat_tables([nodes, distinct(lonely.select(nodes.column_names), "id")])
    step = np.zeros(len(nodes), np.int64)
    for number, reached in enumerate(steps, 1):
        step[among(nodes["id"], reached)] = number
    # Of several inputs that are one node, it is named after the one that is spelled as it is.
    queries = queries.take(np.argsort(~mask(queries["is_exact"]), kind="stable"))
    nodes = replaced(
        nodes,
        input=queries["input"].take(pc.index_in(nodes["id"], whole(queries["id"]))),
        step=step,
    )
    placed = queries["input"].filter(among(queries["id"], nodes["id"])).unique()
    if hidden := placed.filter(~among(placed, nodes["input"])).to_pylist():
        mapper.sources.note(
            f"{len(hidden):,} of the ids are the same node as another of them: {some_of(hidden)}"
        )
    return ordered(nodes, "step", "id")


def _translated(
    sources: Sources, edges: pa.Table, nodes: pa.Table, to: str, to_taxon: int | None, keep: str
) -> tuple[pa.Table, pa.Table]:
    """Within a species, a node that does not map keeps its id. Across species it is left out."""
    ids, to = whole(nodes["id"]), spelling.type_name(to)
    found = certain(translate(sources, ids, to, None, to_taxon, keep))
    old, new = whole(found["input"]), whole(found["output"])
    lost = nodes.filter(
        ~among(ids, old) & (mask(pc.not_equal(nodes["id_type"], to)) | bool(to_taxon))
    )
    stay, what = (
        nodes.filter(~among(ids, old)),
        f"map to no {'single ' * (keep == 'unique')}{to} id, and stay as they are",
    )
    if to_taxon is not None:
        kept = among(edges[A], old) & among(edges[B], old)
        what = f"have no ortholog's {to} id, and are left out with their {(~kept).sum():,} edges"
        edges, stay = edges.filter(kept), stay[:0]
        taxa = pa.repeat(pa.scalar(to_taxon, pa.int32()), len(edges))
        edges = replaced(edges, interactor_a_tax_id=taxa, interactor_b_tax_id=taxa)
    if len(lost):
        sources.note(
            f"{len(lost):,} of {len(nodes):,} nodes {what}: {some_of(lost['id'].to_pylist())}"
        )
    if split := found["input"].filter(pc.equal(found["status"], "multiple")).unique().to_pylist():
        sources.note(
            f"{len(split):,} nodes map to several {to} ids, and each has their edges:"
            f" {some_of(split)}"
        )
    target, _ = codes(new)
    if joined := old.filter(np.bincount(target)[target] > 1).unique().to_pylist():
        sources.note(f"{len(joined):,} nodes share a {to} id, and are joined: {some_of(joined)}")
    edges = renamed(edges, old, new, to)
    changed = replaced(nodes.take(numbers(found["row"])), id=new, id_type=same(to, len(new)))
    nodes = distinct(pa.concat_tables([stay, changed]), "id", then=["step"])
    return merge(edges), ordered(nodes, "step", "id")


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
    """The edges among `ids`, or those within `neighbours` steps of them; with `ids` None, all.

    Every interaction table of the species is read, unless `tables` names some. `min_score`,
    `sign` and `tissue` (both ends expressed) apply before each step. `among_neighbours` adds the
    edges between the outermost nodes. `to` and `to_taxon` map the finished network.
    """
    check_count("neighbours", neighbours)
    if keep != "all" and to is None and to_taxon is None:
        raise UsageError("--keep chooses among the outputs of --to; set that too")
    if descendants and tissue is None:
        raise UsageError("--descendants widens --tissue; set that too")
    sources = Sources(lake, taxon, tables)
    mapper = Mapper(sources)
    interactions = Interactions(mapper, min_score, sign, complexes)
    kind, allowed = interactions.id_type, None
    if tissue is not None:
        genes = sources.query(Expression(sources, tissue, descendants).sql())
        place, allowed = converted(mapper, genes, kind)
        if lost := len(genes) - len(np.unique(place)):
            sources.note(f"{lost:,} of the tissue's {len(genes):,} genes map to no {kind} id")
        if kind == "symbol":
            allowed = concat([allowed, mapper.old_names(allowed)[1]])
        allowed = concat([allowed, interactions.twins(whole(genes["molecule_id"]), None)["id"]])

    def read(nodes: pa.Array | None, both: bool = False) -> pa.Table:
        edges = interactions.touching(nodes, both)
        if allowed is None:
            return edges
        return edges.filter(among(edges[A], allowed) & among(edges[B], allowed))

    queries = nodes_of(mapper, interactions, mapper.given([] if ids is None else ids), from_type)
    seen = frontier = whole(queries["id"]).unique()
    parts, steps = list[pa.Table](), list[pa.Array]()
    for _ in range(0 if ids is None else neighbours):
        parts.append(read(frontier))
        ends = _ends(parts[-1])
        frontier = ends.filter(~among(ends, seen))
        seen, steps = concat([seen, frontier]), [*steps, frontier]
        if not len(frontier):
            break
    if among_neighbours or not parts:
        parts.append(read(None if ids is None else frontier, both=True))
    edges = interactions.merged(parts)
    nodes = _nodes(mapper, edges, queries, steps)
    to_taxon = None if to_taxon == sources.taxon else to_taxon
    if to is not None or to_taxon is not None:
        edges, nodes = _translated(sources, edges, nodes, to or kind, to_taxon, keep)
    return Network(edges, nodes, sources, to_taxon or sources.taxon)
