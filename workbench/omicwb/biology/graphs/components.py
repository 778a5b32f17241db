"""Find the connected modules among a list of hits, and name each by its enriched terms."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import Index, among, numbers, replaced, whole
from omicwb.biology.graphs.naming import names_of
from omicwb.biology.ids.mapping import Mapper
from omicwb.biology.interactions.edges import ENDS, A, B, in_order
from omicwb.biology.interactions.tables import Interactions
from omicwb.biology.networks.analysis import edges_among, keep_to_tissue
from omicwb.biology.networks.formats import networkx
from omicwb.biology.networks.nodes import node_table, nodes_of, symbols_of
from omicwb.biology.networks.result import Network
from omicwb.biology.sources.options import Names, Place, check_count
from omicwb.biology.sources.sql import listed, where
from omicwb.biology.sources.tables import Sources
from omicwb.errors import some_of


def _communities(a: Index, b: Index, size: int, seed: int) -> Index:
    """Label each node with its Louvain community."""
    graph = networkx().empty_graph(size)
    graph.add_edges_from(zip(a.tolist(), b.tolist(), strict=True))
    labels = np.arange(size)
    for community in networkx().community.louvain_communities(graph, seed=seed):
        labels[list(community)] = min(community)
    return labels


def _components(a: Index, b: Index, size: int) -> Index:
    """Label each node with its connected component."""
    from scipy import sparse

    matrix = sparse.coo_array((np.ones(len(a)), (a, b)), shape=(size, size))
    return np.asarray(sparse.csgraph.connected_components(matrix, directed=False)[1])


def _numbered(labels: Index, nodes: pa.Table, min_size: int) -> tuple[Index, Index]:
    """Give each node's module, from 1 for the largest or 0 for none, and the modules' sizes.

    A size counts hits, as one gene may be several nodes.
    """
    hits = pa.table({"label": labels, "input": nodes["input"]}).group_by(["label", "input"])
    sizes = np.bincount(numbers(hits.aggregate([])["label"]))
    order = np.argsort(-sizes, kind="stable")
    order = order[sizes[order] >= min_size]
    number = np.zeros(len(sizes), np.int64)
    number[order] = np.arange(1, len(order) + 1)
    return number[labels], sizes[order]


def _lists(values: list[pa.ChunkedArray]) -> pa.Array:
    return pa.array([some.to_pylist() for some in values], pa.list_(pa.string()))


def modules(
    lake: Place,
    ids: Any,
    *,
    min_size: int = 2,
    split: bool = False,
    seed: int = 0,
    sets: Any = None,
    background: Any = None,
    min_score: float | None = None,
    tissue: str | int | None = None,
    descendants: bool = False,
    column: str | None = None,
    from_type: str | None = None,
    taxon: int | None = None,
    tables: Names = None,
) -> Any:
    """Find the groups of at least `min_size` of `ids` that edges connect, the largest first.

    Returns a DataFrame with `module`, `size`, `edges`, the `name`, `term`, `p_value` and `fdr` of
    the most enriched term, the next `other_terms`, `members` and `symbols`. Terms are GO's or those
    of `sets`, tested against `background` as by `enrich`. `split` divides modules into Louvain
    communities, which depend on `seed`. `column` has the ids of a file, a DataFrame or a lake
    table. The result's `network` has the modules' genes, each with its `module`.
    """
    from omicwb.biology.graphs.frames import NetworkFrame  # which loads pandas

    check_count("min-size", min_size, 1)
    check_count("seed", seed)
    sources = Sources(lake, taxon, tables)
    mapper = Mapper(sources)
    interactions = Interactions(mapper, min_score)
    keep_to_tissue(mapper, interactions, tissue, descendants)
    inputs = nodes_of(mapper, interactions, mapper.given(ids, column), from_type)
    edges, sql = edges_among(interactions, whole(inputs["id"]).unique())
    interactions.tell_of_losses()
    nodes = node_table(mapper, edges, inputs, []).drop_columns("step")
    if interactions.allowed is not None:
        nodes = nodes.filter(among(nodes["id"], interactions.allowed))

    a, b = (numbers(pc.index_in(edges[end], whole(nodes["id"]))) for end in ENDS)
    if split:
        community = _communities(a[a != b], b[a != b], len(nodes), seed)
        is_inside = community[a] == community[b]
        labels = _components(a[is_inside], b[is_inside], len(nodes))
    else:
        labels = _components(a, b, len(nodes))
    module, sizes = _numbered(labels, nodes, min_size)
    edge_counts = np.bincount(module[a[module[a] == module[b]]], minlength=len(sizes) + 1)[1:]

    nodes = replaced(nodes, module=module).filter(module > 0)
    nodes = replaced(nodes, symbol=symbols_of(mapper, interactions.id_type, whole(nodes["id"])))
    typed = whole(inputs["input"]).unique()
    placed = inputs["input"].filter(among(inputs["id"], nodes["id"]))
    if lone := typed.filter(~among(typed, placed)).to_pylist():
        sources.note(f"{len(lone):,} of the {len(typed):,} ids are in no module: {some_of(lone)}")

    by_id = nodes.sort_by("id")
    groups = [by_id.filter(pc.equal(by_id["module"], at + 1)) for at in range(len(sizes))]
    hits = [whole(group["input"]).unique() for group in groups]
    names, given = names_of(sources, hits, from_type, sets, background)
    counts = {"module": np.arange(1, len(sizes) + 1), "size": sizes, "edges": edge_counts}
    rows = pa.table(
        counts
        | {name: names[name] for name in names.column_names}
        | {"members": _lists([group["id"] for group in groups])}
        | {"symbols": _lists([pc.coalesce(group["symbol"], group["id"]) for group in groups])}
    )

    nodes = replaced(nodes, module_name=names["name"].take(numbers(nodes["module"]) - 1))
    edges = edges.filter(among(edges[A], nodes["id"]) & among(edges[B], nodes["id"]))
    kept = listed(nodes["id"].to_pylist())
    tests = [f"{end} COLLATE C IN {kept}" for end in ENDS]
    sql = in_order(f"({sql}){where(tests)}")
    network = Network(edges, nodes, sources, sources.taxon, sql)
    return NetworkFrame.of(sources, rows, lambda: network, inputs=given)
