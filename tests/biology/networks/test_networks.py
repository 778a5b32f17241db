import random

import networkx as nx
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import orc

import omicwb as ow

A, B = "interactor_a_id", "interactor_b_id"
NODES = [f"P{i:05d}" for i in range(30)]
_chance = random.Random(1)
EDGES = sorted({(*_chance.choices(NODES[:27], k=2), _chance.choice([1, -1])) for _ in range(45)})
MAPPING = """
    P00001 Gene_Name ONE
    P00002 Gene_Name TWO
    P00002 Gene_Synonym OLD2
    P00003 Gene_Name THREE
    P00001-1 Ensembl_PRO ENSP00000000001.5
    P00002 Ensembl_PRO ENSP00000000002.1
"""
STRING = """
    protein1 protein2 combined_score
    9606.ENSP00000000001 9606.ENSP00000000002 900
    9606.ENSP00000000002 9606.ENSP00000000001 900
    9606.ENSP00000000001 9606.ENSP00000000009 400
    9606.ENSP00000000009 9606.ENSP00000000001 400
"""


def mitab(a, b, paper, taxon=9606):
    kind = 'psi-mi:"MI:0915"(association)'
    return f"{a} {b} - - - - - - pubmed:{paper} taxid:9606 taxid:{taxon} {kind} - - -\n"


def pairs(network, *more):
    return sorted(map(tuple, network.edges[[A, B, *more]].values.tolist()))


@pytest.fixture(scope="module")
def signed(load, tmp_path_factory):
    text = "\n".join(f"{a} {sign} {b}" for a, b, sign in EDGES)
    return load(ow.Lake(tmp_path_factory.mktemp("lake")), "sif", text)


@pytest.fixture(scope="module")
def several(load, tmp_path_factory):
    lake = load(ow.Lake(tmp_path_factory.mktemp("lake")), "uniprot-idmapping", MAPPING)
    load(lake, "string-links", STRING, "string", tabs=False)
    load(lake, "sif", "ONE -1 OLD2\nTHREE 1 THREE\nTHREE 1 C3orf70", "symbols")
    rows = [
        mitab("uniprotkb:P00002", "uniprotkb:P00001-2", 11),
        mitab("uniprotkb:P00001", "uniprotkb:P00002", 12),
        mitab("uniprotkb:P00003", "uniprotkb:P00003", 13),
        mitab("uniprotkb:P00003", "uniprotkb:P03070", 14, taxon=10633),
        mitab("uniprotkb:P00003", "rnacentral:URS0000000001_9606", 15),
    ]
    return load(lake, "mitab", "".join(rows), "intact")


@settings(max_examples=40)
@given(
    st.sets(st.sampled_from(NODES), max_size=6),
    st.integers(0, 3),
    st.booleans(),
    st.sampled_from([None, 1, -1]),
)
def test_against_networkx(signed, ids, steps, among, sign):
    edges = [x for x in EDGES if sign in (None, x[2])]
    graph = nx.Graph([x[:2] for x in edges])
    graph.add_nodes_from(NODES)
    far = nx.multi_source_dijkstra_path_length(graph, ids, steps) if ids else {}
    expected = [
        (a, b, s)
        for a, b, s in edges
        if a in far and b in far and (among or not steps or min(far[a], far[b]) < steps)
    ]
    found = ow.biology.network(signed, ids, steps, among_neighbours=among, sign=sign)
    assert pairs(found, "sign") == expected
    assert dict(zip(found.nodes["id"], found.nodes["step"], strict=True)) == far


def test_sources_merge_and_every_loss_is_counted(several):
    found = ow.biology.network(several, ["one"], 1)
    assert pairs(found, "directed", "sign") == [
        ("ENSP00000000009", "P00001", False, 0),
        ("P00001", "P00002", False, 0),
        ("P00001", "P00002", True, -1),
    ]
    merged = found.edge_rows.to_pylist()[1]
    assert (merged["score"], merged["pmids"]) == (0.9, [11, 12])
    assert merged["tables"] == ["master.intact_1", "master.string_1"]
    assert found.notes == ["1 ids of master.string_1 map to no uniprot id, and stay as they are"]
    strong = ow.biology.network(several, ["ONE"], 1, min_score=0.7)
    assert pairs(strong) == [("P00001", "P00002")] and "have no score" in strong.notes[0]
    with pytest.raises(ow.UsageError, match=r"700 is 0\.7"):
        ow.biology.network(several, ["ONE"], min_score=700)


def test_an_edge_list_with_a_row_for_each_method_has_one_edge(load, empty):
    lake = load(empty, "sif", "source target score method\nA1 B1 0.5 x\nB1 A1 0.7 y\nA1 B1 0.2 z")
    for ids in ["A1", "B1"], None:
        assert pairs(ow.biology.network(lake, ids), "score") == [("A1", "B1", 0.7)]


def test_self_loops_other_species_and_rna_stay_once(several):
    found = ow.biology.network(several, ["THREE"], 2, tables="master.intact")
    assert pairs(found) == [("P00003", x) for x in ("P00003", "P03070", "URS0000000001_9606")]


def test_one_source_keeps_its_ids(several):
    found = ow.biology.network(several, ["TWO"], 1, tables="master.string")
    assert pairs(found) == [("ENSP00000000001", "ENSP00000000002")]
    found = ow.biology.network(several, ["c3ORF70", "OLD2"], 1, tables="master.symbols")
    assert pairs(found) == [("ONE", "OLD2"), ("THREE", "C3orf70")] and not found.isolated
    whole = ow.biology.network(several, None, tables="master.string", to="symbol")
    assert pairs(whole) == [("ENSP00000000009", "ONE"), ("ONE", "TWO")]
    assert whole.notes[0].startswith("1 of 3 nodes map to no symbol id")


def test_a_gene_without_edges_is_its_reviewed_entry(load, empty):
    text = "P00001 Gene_Name A\nP00001 UniProtKB-ID A_HUMAN\nQ00001 Gene_Name A"
    load(load(empty, "uniprot-idmapping", text), "sif", "P00002 1 P00003")
    assert ow.biology.network(empty, "A").isolated == ["P00001"]


def test_edges_are_not_multiplied_without_end(load, empty):
    text = "".join(f"P{i:05d} Gene_Name HLA-{'AB'[i % 2]}\n" for i in range(2200))
    load(load(empty, "uniprot-idmapping", text), "sif", "HLA-A 1 HLA-B")
    with pytest.raises(ow.UsageError, match=r"1,210,000.*--keep"):
        ow.biology.network(empty, None, to="uniprot")


def test_sources_that_cannot_be_joined_ask_for_a_table(load, empty):
    load(load(empty, "string-links", STRING, tabs=False), "sif", "P00001 1 P00002")
    with pytest.raises(ow.InputError, match=r"--table.*cannot map ensembl_protein to uniprot"):
        ow.biology.network(empty, ["P00001"])


def test_complexes(load, empty):
    text = """source target is_directed is_stimulation is_inhibition
        COMPLEX:P00001_P00002 P00003 1 1 0
        P00004 P00001 1 0 1"""
    lake = load(empty, "omnipath", text)
    for policy, start, expected in (
        ("keep", "P00003", [("COMPLEX:P00001_P00002", "P00003", 1)]),
        ("drop", "P00003", []),
        ("expand", "P00003", [("P00001", "P00003", 1), ("P00002", "P00003", 1)]),
        ("expand", "P00001", [("P00001", "P00003", 1), ("P00004", "P00001", -1)]),
    ):
        assert pairs(ow.biology.network(lake, [start], 1, complexes=policy), "sign") == expected


def test_complexes_of_symbols(load, empty):
    lake = load(empty, "sif", "FOS_JUN 1 IL2\nC4B_2 1 IL2")
    assert pairs(ow.biology.network(lake, "JUN", 1, complexes="expand")) == [("JUN", "IL2")]
    assert pairs(ow.biology.network(lake, "IL2", 1, complexes="drop")) == [("C4B_2", "IL2")]


def test_a_folder_as_sherlock_keeps_it(empty, tmp_path):
    types = {f"{x}_type": ["uniprotac"] * 2 for x in (A, B)}
    rows = pa.table({A: ["p00002", "p00001"], B: ["p00001", "p00002"], **types})
    (folder := tmp_path / "old/interactor_a_tax_id=9606").mkdir(parents=True)
    orc.write_table(rows, folder / "000000_0")
    empty.register(folder.parent, "master.old", version="1")
    assert pairs(ow.biology.network(empty, ["P00001"], 1)) == [("P00001", "P00002")]
    assert pairs(ow.biology.network(empty, ["P00001"], 1, taxon=10090)) == []


@pytest.mark.parametrize("format", ["sif", "mitab"])
def test_an_export_loads_again(several, empty, tmp_path, format):
    found = ow.biology.network(several, ["ONE", "TWO", "THREE", "P00029"])
    found.write(path := tmp_path / f"network.{format}")
    with pytest.raises(ow.ConflictError):
        found.write(path)
    found.write(path, force=True)
    assert path.read_text().endswith("\nP00029\n") == (format == "sif")
    empty.load(format, path, version="1", taxon=9606)
    again = ow.biology.network(empty, None)
    assert pairs(again, "directed", "sign") == pairs(found, "directed", "sign")


def test_graphml_and_plot(several, run, tmp_path):
    odd, files = "<a&$\\b$>", [tmp_path / x for x in ("n.graphml", "n.svg")]
    _, said = run(several, "network", "ONE", "TWO", odd, "-o", files[0], "--plot", files[1])
    graph = nx.read_graphml(files[0])
    assert set(graph) == {"P00001", "P00002", odd} and f"No edges: {odd}" in said
    assert [(x["directed"], x.get("pmids")) for *_, x in graph.edges(data=True)] == [
        (False, "11|12"),
        (True, None),
    ]
    assert "P00002" in files[1].read_text()
    assert run(several, "network", "ONE", "--nodes")[0]["input"].tolist() == ["ONE"]
