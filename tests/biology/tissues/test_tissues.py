import math

import pytest

import omicwb as ow

TERMS = [("UBERON:0000955", "brain", None), ("UBERON:0002037", "cerebellum", "UBERON:0000955")]
TERMS += [("UBERON:0001155", "colon", None), ("CL:0001155", "some cell", None)]
CALLS = [
    (1, 0, "present", 10),
    (1, 1, "present", 80),
    (1, 1, "present", 90),
    (2, 0, "present", 50),
    (2, 2, "present", 50),
    (3, 2, "present", 50),
    (3, 0, "absent", 2),
    (4, 3, "present", 70),
    (4, 2, "present", 20),
]


def gene(number):
    return f"ENSG{number:011d}"


@pytest.fixture(scope="module")
def lake(load, tmp_path_factory):
    lake = ow.Lake(tmp_path_factory.mktemp("lake"))
    lines = [
        "Gene~ID Gene~name Anatomical~entity~ID Anatomical~entity~name Expression Expression~score"
    ]
    for number, term, call, score in CALLS:
        name = TERMS[term][1].replace(" ", "~")
        lines.append(f"{gene(number)} G{number} {TERMS[term][0]} {name} {call} {score}")
    load(lake, "bgee", "\n".join(lines))
    obo = "".join(
        f'[Term]\nid: {term}\nname: {name}\nsynonym: "the {name}" EXACT []\n'
        + (f"relationship: part_of {parent}\n" if parent else "")
        for term, name, parent in TERMS
    )
    load(lake, "obo", "format-version: 1.2\n" + obo, taxon=None, tabs=False)
    load(lake, "uniprot-idmapping", "\n".join(f"P0000{i} Ensembl {gene(i)}" for i in (1, 2, 3)))
    return load(lake, "sif", "P00002 1 P00003\nP00001 -1 P00002\nP00003 1 P00003")


def scores(lake, name, **options):
    found = ow.biology.tissue(lake, name, **options)
    return [(int(x[4:]), y) for x, y in zip(found["molecule_id"], found["score"], strict=True)]


@pytest.mark.parametrize(
    "name", ["colon", " Colon", "UBERON:0001155", "uberon_0001155", 1155, "the colon"]
)
def test_names_of_a_tissue(lake, name):
    assert scores(lake, name) == [(2, 50), (3, 50), (4, 20)]


def test_filters(lake):
    assert scores(lake, "brain") == [(2, 50), (1, 10)]
    assert scores(lake, "brain", descendants=True) == [(1, 90), (2, 50)]
    assert scores(lake, "brain", only=True) == []
    assert scores(lake, "brain", descendants=True, only=True) == [(1, 90)]
    assert scores(lake, "colon", only=True) == [(3, 50)]
    assert scores(lake, "cerebellum", only=True, min_score=20) == [(1, 90)]
    assert scores(lake, "colon", among=["P00003", gene(4)], top=1) == [(3, 50)]


@pytest.mark.parametrize(
    "options", [{"top": 2}, {"only": True}, {"specific": True}, {"among": ["G4", "P00002"]}]
)
def test_the_query_gives_the_same_genes(lake, options):
    found = ow.biology.tissue(lake, "colon", **options)
    assert len(found) and lake.sql(found.sql).df().equals(found)


def test_tau(lake):
    def tau(*levels):
        x = [math.log2(1 + level) for level in levels]
        return sum(1 - y / max(x) for y in x) / (len(x) - 1)

    found = ow.biology.tissue(lake, "colon", specific=True)
    assert found["molecule_id"].tolist() == [gene(3), gene(2)]
    assert found["tau"].tolist() == pytest.approx([tau(2, 0, 50, 0), tau(50, 0, 50, 0)])
    found = ow.biology.tissue(lake, "brain", descendants=True, min_tau=0.9)
    assert (found["molecule_id"].tolist(), found["tau"].tolist()) == ([gene(1)], [1])


def test_interactors_and_a_network_in_a_tissue(lake):
    found = ow.biology.tissue(lake, "colon", interactors=True).fillna({"interactor": ""})
    assert sorted(found[["molecule_name", "interactor"]].values.tolist()) == [
        ["G2", "P00001"],
        ["G2", "P00003"],
        ["G3", "P00002"],
        ["G3", "P00003"],
        ["G4", ""],
    ]
    network = ow.biology.network(lake, ["P00001"], 5, tissue="brain")
    assert network.nodes["id"].tolist() == ["P00001", "P00002"]


def test_a_network_with_an_old_symbol(load, empty):
    load(empty, "hpa", f"Gene Gene~name Tissue nTPM\n{gene(1)} G1 colon 5\n{gene(2)} G2 colon 4")
    text = f"P00001 Ensembl {gene(1)}\nP00001 Gene_Name NEW\nP00001 Gene_Synonym OLD"
    load(empty, "uniprot-idmapping", text + "\nP00001 Gene_Synonym OTHER\nP00003 Gene_Name OTHER")
    load(empty, "sif", "OLD 1 OLD\nOTHER 1 OTHER")
    found = ow.biology.tissue(empty, "colon", top=1, interactors=True)
    assert found["interactor"].tolist() == ["OLD"]
    assert ow.biology.network(empty, None, tissue="colon").nodes["id"].tolist() == ["OLD"]
    assert scores(empty, "colon", among=["G2"]) == [(2, 4)]


def test_what_is_unclear_is_named(lake, load, empty, run):
    assert "near it: cerebellum" in run(lake, "tissue", "cerebelum", status=1)[1]
    assert "--top" in run(lake, "tissue", "colon", "--top", 0, status=2)[1]
    assert run(lake, "tissue", "some", "cell")[0]["molecule_name"].tolist() == ["G4"]
    assert len(run(lake, "tissue", "--list")[0]) == 4
    for name in "one", "two":
        load(empty, "hpa", f"Gene Gene~name Tissue nTPM\n{gene(1)} G1 colon 5", name)
    assert "--table" in run(empty, "tissue", "colon", status=2)[1]
    said = run(empty, "tissue", "colon", "--table", "master.one", "--descendants", status=1)[1]
    assert "no ontology" in said
