"""Rank genes by how near the network puts them to a list of seeds."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.biology.arrays import among, numbers, whole
from omicwb.biology.ids.mapping import Mapper
from omicwb.biology.interactions.tables import Interactions
from omicwb.biology.networks.analysis import edges_among, keep_to_tissue
from omicwb.biology.networks.nodes import nodes_of, symbols_of
from omicwb.biology.networks.result import Network
from omicwb.biology.sources.options import Names, Place, check_count
from omicwb.biology.sources.tables import Sources
from omicwb.errors import InputError, UsageError, some_of

LEAST_RESTART = 0.01  # as the number of steps grows with its inverse
DRAWN_BESIDE_SEEDS = 30  # genes, unless `top` is given


def _matrix(interactions: Interactions, weighted: bool) -> tuple[pa.Array, Any]:
    """Read the nodes that have an edge, and the matrix of their weights."""
    from omicwb.biology.graphs.walks import adjacency  # which loads SciPy

    nodes, pairs = interactions.all_pairs()
    weights = np.ones(len(pairs))
    if weighted:
        interactions.check_comparable()
        weights = numbers(pairs["score"].fill_null(1))
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError(
                "some edges have a score that is negative or not finite, and so is no weight;"
                " set --unweighted, or --min-score 0"
            )
    a, b = numbers(pairs["a"]), numbers(pairs["b"])
    weights = np.where(a == b, 0, weights)  # two stored ids may be one node
    del pairs
    matrix = adjacency(a, b, weights, len(nodes))
    has_edge = np.diff(matrix.indptr) > 0
    if not has_edge.all():
        nodes, matrix = nodes.filter(has_edge), matrix[has_edge][:, has_edge]
    matrix.data /= matrix.data.max(initial=0)  # so that any scale fits single precision
    return nodes, matrix


def _seeds(sources: Sources, inputs: pa.Table, nodes: pa.Array) -> NDArray[np.float64]:
    """Give each node's chance to be restarted at. An id that is several nodes shares its chance."""
    placed = inputs.filter(among(inputs["id"], nodes))
    placed = placed.group_by(["input", "id"]).aggregate([])
    if not len(placed):
        raise InputError(
            "none of the ids has an edge in the network; check the species, --tissue and"
            " --min-score, and that the lake can map the ids"
        )
    typed = whole(inputs["input"]).unique()
    if lost := typed.filter(~among(typed, placed["input"])).to_pylist():
        sources.note(
            f"{len(lost):,} of the {len(typed):,} ids have no edge in the network, and are left"
            f" out: {some_of(lost)}"
        )
    named_by = numbers(pc.index_in(placed["input"], typed))
    seeds: NDArray[np.float64] = np.zeros(len(nodes))
    shares = 1 / np.bincount(named_by)[named_by]
    np.maximum.at(seeds, numbers(pc.index_in(placed["id"], nodes)), shares)
    seeds /= seeds.sum()
    return seeds


def _network_of(sources: Sources, interactions: Interactions, nodes: pa.Table) -> Network:
    edges, sql = edges_among(interactions, whole(nodes["id"]))
    return Network(edges, nodes, sources, sources.taxon, sql)


def propagate(
    lake: Place,
    ids: Any,
    *,
    restart: float = 0.5,
    weighted: bool = True,
    permutations: int = 100,
    seed: int = 0,
    top: int | None = None,
    min_score: float | None = None,
    tissue: str | int | None = None,
    descendants: bool = False,
    column: str | None = None,
    from_type: str | None = None,
    taxon: int | None = None,
    tables: Names = None,
) -> Any:
    """Rank the network's genes by a random walk that restarts at `ids`.

    Returns a DataFrame with `id`, `score`, `p_value`, `symbol`, `degree` and the `input` that
    named a seed, the highest score first. Edges are walked both ways, in proportion to their
    scores if `weighted`. `p_value` compares with `permutations` sets of random seeds of the same
    degrees, drawn from `seed`; with 0 it is left empty. `column` has the ids of a file, a DataFrame
    or a lake table. The result's `network` has the `top` genes, or else the seeds and 30 more.
    """
    from omicwb.biology.graphs.frames import NetworkFrame  # which loads pandas
    from omicwb.biology.graphs.walks import Walk  # which loads SciPy

    if not LEAST_RESTART <= restart <= 1:
        raise UsageError(f"--restart is {restart}; use a chance from {LEAST_RESTART} to 1")
    check_count("permutations", permutations)
    check_count("seed", seed)
    check_count("top", top, 1)
    sources = Sources(lake, taxon, tables)
    mapper = Mapper(sources)
    interactions = Interactions(mapper, min_score)
    keep_to_tissue(mapper, interactions, tissue, descendants)
    inputs = nodes_of(mapper, interactions, mapper.given(ids, column), from_type)
    nodes, matrix = _matrix(interactions, weighted)
    interactions.tell_of_losses()
    seeds = _seeds(sources, inputs, nodes)

    walk = Walk(matrix, restart)
    p_values = pa.nulls(len(nodes), pa.float64())
    if permutations:
        p_values = walk.p_values(seeds, permutations, np.random.default_rng(seed))
    columns = {
        "id": nodes,
        "score": walk.scores(seeds),
        "p_value": p_values,
        "symbol": symbols_of(mapper, interactions.id_type, nodes),
        "degree": np.diff(matrix.indptr).astype(np.int64),
        "input": inputs["input"].take(pc.index_in(nodes, whole(inputs["id"]))),
    }
    rows = pa.table(columns).sort_by([("score", "descending"), ("id", "ascending")])[:top]
    drawn = rows
    if top is None:
        drawn = rows.filter(pc.greater(rows["score"], 0))
        is_seed = numbers(drawn["input"].is_valid())
        drawn = drawn.filter(is_seed | (np.cumsum(~is_seed) <= DRAWN_BESIDE_SEEDS))
    settings = {"restart": restart, "permutations": permutations, "seed": seed}
    return NetworkFrame.of(
        sources, rows, lambda: _network_of(sources, interactions, drawn), **settings
    )
