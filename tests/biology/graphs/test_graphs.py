import random

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import omicwb as ow
from omicwb.biology.enrichment.annotations import Annotations
from omicwb.biology.enrichment.over_representation import GoTest, Limits
from omicwb.biology.graphs.walks import Walk, adjacency
from omicwb.biology.sources.tables import Sources
from omicwb.errors import InputError, UsageError
from support import ROOT

GRAPH = nx.relabel_nodes(nx.barabasi_albert_graph(300, 2, seed=1), "ENSP{:011d}".format)
_chance = random.Random(1)
for _edge in GRAPH.edges.values():
    _edge["weight"] = _chance.randrange(150, 1000) / 1000
NODES = sorted(GRAPH)
DAMAGE = ["TP53", "MDM2", "ATM", "CHEK2"]


def above(score):
    return nx.Graph(edge for edge in GRAPH.edges(data=True) if edge[2]["weight"] >= score)


def pagerank(graph, seeds, restart=0.5, weight="weight"):
    start = seeds if isinstance(seeds, dict) else dict.fromkeys(seeds, 1)
    start = {node: share for node, share in start.items() if node in graph}
    ranks = nx.pagerank(graph, 1 - restart, start, 5000, 1e-15, start, weight)
    return pytest.approx(ranks, abs=1e-10)


def scores(result):
    return dict(zip(result["id"], result["score"], strict=True))


@pytest.fixture(scope="module")
def string(load, tmp_path_factory):
    rows = [f"9606.{a} 9606.{b} {round(w * 1000)}" for a, b, w in GRAPH.edges(data="weight")]
    text = "\n".join(["protein1 protein2 combined_score", *rows])
    return load(ow.Lake(tmp_path_factory.mktemp("lake")), "string-links", text, tabs=False)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    lake = ow.Lake(tmp_path_factory.mktemp("lake"))
    files = {"uniprot-idmapping": "idmapping.dat", "sif": "signalling.sif"}
    files |= {"hpa": "expression.tsv", "obo": "go.obo", "gaf": "go.gaf"}
    for loader, name in files.items():
        lake.load(loader, ROOT / "examples/biology" / name, version="1", taxon=9606)
    return lake


@pytest.mark.parametrize(
    ("restart", "least", "weight"), [(0.5, None, "weight"), (0.1, 0.7, "weight"), (0.8, 0.4, None)]
)
def test_scores_are_networkx_s_pagerank(string, restart, least, weight):
    seeds = NODES[::40]
    options = {"restart": restart, "min_score": least, "weighted": bool(weight)}
    result = ow.biology.propagate(string, seeds, **options)
    assert scores(result) == pagerank(above(least or 0), seeds, restart, weight)
    assert result["score"].is_monotonic_decreasing
    assert result.equals(ow.biology.propagate(string, seeds[::-1], **options))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(1, 9)), min_size=1))
def test_a_repeated_pair_has_its_greatest_weight(edges):
    edges = [edge for edge in edges if edge[0] != edge[1]] or [(0, 1, 1)]
    expected = np.zeros((6, 6))
    for a, b, weight in edges:
        expected[a, b] = expected[b, a] = max(expected[a, b], weight)
    a, b, weights = np.array(edges).T
    assert (adjacency(a, b, weights.astype(float), 6).toarray() == expected).all()


def test_p_values_are_uniform_for_random_seeds_and_do_not_favour_hubs():
    walk = Walk(nx.to_scipy_sparse_array(GRAPH, NODES), 0.5)
    chance = np.random.default_rng(0)
    p_values = []
    for _ in range(60):
        seeds = np.zeros(len(NODES))
        seeds[chance.choice(len(NODES), 15, False, walk.degrees / walk.degrees.sum())] = 1 / 15
        p_values.append(walk.p_values(seeds, 20, chance))
    is_low = np.array(p_values) <= 0.05
    assert is_low.mean() == pytest.approx(0.05, abs=0.015)
    assert is_low[:, np.argsort(walk.degrees)[-30:]].mean() < 0.08


def test_the_gene_between_the_seeds_stands_out(string):
    middle = next(node for node in NODES if GRAPH.degree(node) == 6)
    result = ow.biology.propagate(string, list(GRAPH[middle])).set_index("id")
    assert result["p_value"][middle] < 0.01
    assert result["degree"][middle] == 6


def test_tables_are_mapped_and_merged(load, empty):
    mapping = "P00001 Gene_Name ONE\nP00002 Gene_Name TWO\nP00003 Gene_Name THREE"
    load(empty, "uniprot-idmapping", mapping)
    load(empty, "sif", "ONE 1 TWO\nTWO -1 ONE\nTWO 1 THREE\nONE 1 ONE", "symbols")
    load(empty, "sif", "P00002 1 P00001\nP00003 1 P00004", "accessions")
    result = ow.biology.propagate(empty, ["one"])
    assert scores(result) == pagerank(nx.path_graph([f"P0000{i}" for i in "1234"]), ["P00001"])
    assert result["symbol"].fillna("").tolist() == ["ONE", "TWO", "THREE", ""]


@pytest.mark.parametrize("least", [None, 0.6])
def test_modules_are_networkx_s_components(string, least):
    hits = NODES[1::2]
    graph = above(least or 0).subgraph(hits)
    parts = [sorted(part) for part in nx.connected_components(graph) if len(part) > 1]
    parts.sort(key=lambda part: (-len(part), part))
    result = ow.biology.modules(string, hits, min_score=least)
    assert list(map(list, result["members"])) == parts
    assert result["edges"].tolist() == [graph.subgraph(part).size() for part in parts]
    assert any("have no names" in note for note in result.attrs["notes"])
    larger = ow.biology.modules(string, hits, min_score=least, min_size=3).network
    assert string.sql(larger.sql).arrow().to_pylist() == larger.arrow().to_pylist()


def test_split_parts_two_cliques_and_sets_name_them(load, empty):
    edges = nx.relabel_nodes(nx.barbell_graph(5, 0), "ABC{}".format).edges
    load(empty, "sif", "\n".join(f"{a} pp {b}" for a, b in edges))
    genes = [f"ABC{i}" for i in range(40)]
    sets = {"left": genes[:6], "right": genes[5:12], "rest": genes[12:]}
    assert ow.biology.modules(empty, genes[:10])["size"].tolist() == [10]
    result = ow.biology.modules(empty, genes[:10], split=True, sets=sets)
    assert result["name"].tolist() == ["left", "right"]
    assert result["p_value"].tolist() == pytest.approx(stats.hypergeom.sf(4, 40, [6, 7], 5))


def test_a_module_is_named_as_enrich_would(toy):
    module = ow.biology.modules(toy, [*DAMAGE, "GFAP"]).iloc[0]
    best = ow.biology.enrich(toy, DAMAGE).iloc[0]
    assert module[["term", "name", "fdr"]].tolist() == best[["go_id", "name", "fdr"]].tolist()
    assert sorted(module["symbols"]) == sorted(DAMAGE)


@pytest.mark.parametrize("background", [None, [*DAMAGE, "GFAP", "ALB", "INS"]])
def test_lists_that_share_a_background_are_each_tested_as_alone(toy, background):
    sources = Sources(toy)
    limits = Limits(least=1, most=None, fdr=1.0)
    test = GoTest(sources, Annotations(sources, None, []), background, None, limits, "gene", True)
    for ids in DAMAGE, DAMAGE[:1], DAMAGE[1:]:
        alone = ow.biology.enrich(toy, ids, background=background, by="gene", arrow=True)
        assert test.of_another(ids).select(alone.column_names).to_pylist() == alone.to_pylist()


def test_a_tissue_leaves_out_its_silent_genes(toy):
    assert "CHEK2" in set(ow.biology.propagate(toy, ["ATM"], tissue="colon")["symbol"])
    result = ow.biology.propagate(toy, ["ATM", "CHEK2"], tissue="cerebellum")
    star = nx.star_graph(["P04637", "Q13315", "P38936", "Q00987"])
    assert scores(result) == pagerank(star, ["Q13315"])
    assert any("no edge in the network" in note for note in result.attrs["notes"])
    found = ow.biology.modules(toy, DAMAGE, tissue="cerebellum", min_size=1)
    assert list(map(list, found["members"])) == [["P04637", "Q00987", "Q13315"]]
    assert list(map(list, found["symbols"])) == [["TP53", "MDM2", "ATM"]]


@pytest.mark.parametrize("command", ["propagate", "modules"])
def test_every_kind_of_input_and_output(toy, run, tmp_path, command):
    analysis = getattr(ow.biology, command)
    frame = pd.DataFrame({"fold": 2.0, "gene": DAMAGE})
    frame.to_csv(tmp_path / "hits.csv", index=False)
    table = toy.save(frame, f"project.{command}")
    expected = analysis(toy, DAMAGE)
    for ids in frame, tmp_path / "hits.csv", table:
        result = analysis(toy, ids, column="gene")
        assert result.arrow().to_pylist() == expected.arrow().to_pylist()
    assert table.reference in result.attrs["tables"]
    assert set(DAMAGE) <= {text.get_text() for text in result.network.plot().axes[0].texts}

    printed, said = run(toy, command, "--ids", table.id, "--column", "gene")
    assert list(printed) == list(expected) and len(printed) == len(expected)
    assert table.id in said and "master.sif_1" in said
    run(toy, command, *DAMAGE, "-o", tmp_path / "x.graphml", "--plot", tmp_path / "x.png")
    nodes = nx.read_graphml(tmp_path / "x.graphml").nodes
    assert nodes["P04637"]["symbol"] == "TP53"
    assert ("score" if command == "propagate" else "module") in nodes["P04637"]


def test_refusals_and_empty_results(toy):
    for restart in 0, 1.5, float("nan"):
        with pytest.raises(UsageError, match="--restart"):
            ow.biology.propagate(toy, DAMAGE, restart=restart)
    for ids, options in (["GFAP"], {}), ([], {}), (DAMAGE, {"min_score": 0.5}):
        with pytest.raises(InputError, match="none of the ids has an edge"):
            ow.biology.propagate(toy, ids, **options)
        assert ow.biology.modules(toy, ids, **options).empty
    assert ow.biology.modules(toy, [], split=True).network.plot()
    assert ow.biology.propagate(toy, ["ATM"], restart=1, top=1)["score"].tolist() == [1]


def test_a_lake_on_s3(load, bucket):
    lake = load(ow.Lake(f"{bucket}/lake"), "sif", "P00001 1 P00002\nP00002 1 P00003")
    path = nx.path_graph(["P00001", "P00002", "P00003"])
    assert scores(ow.biology.propagate(lake, ["P00001"])) == pagerank(path, ["P00001"])
    assert ow.biology.modules(lake, list(path))["size"].tolist() == [3]
