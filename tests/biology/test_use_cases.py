"""Sherlock's three use cases on public data. The answers were computed in SQL and plain Python."""

import gzip
import uuid

import pytest

import omicwb as ow
from support import outside

FOUR = ["o95786", "q96eq8", "q6zsz5", "q01113"]
A, B = "interactor_a_id", "interactor_b_id"


def human(name):
    return outside(f"lake/human/{name}.gz")


@pytest.fixture(scope="module", params=["disk-parquet", "disk-orc", "s3-parquet", "s3-orc"])
def lake(request, tmp_path_factory):
    place, format = request.param.split("-")
    folder = tmp_path_factory.mktemp("cases")
    url = folder / "lake"
    if place == "s3":
        import s3fs

        request.getfixturevalue("s3_server")
        s3fs.S3FileSystem(use_listings_cache=False).mkdir(name := uuid.uuid4().hex)
        url = f"s3://{name}/lake"
    # Three of the 54 tissues are enough, and load in a fraction of the time.
    with gzip.open(human("hpa_rna_consensus.tsv"), "rb") as whole:
        wanted = {b"Tissue", b"colon", b"cerebellum", b"amygdala"}
        lines = [x for x in whole.read().splitlines() if x.split(b"\t")[2] in wanted]
    (folder / "hpa.tsv").write_bytes(b"\n".join(lines))
    lake = ow.Lake(url)
    for loader, name, path in (
        ("uniprot-idmapping", "idmapping", human("idmapping_derived.dat")),
        ("sif", "omnipath", human("omnipath_signed_uniprot.sif")),
        ("tissues", "tissues", human("tissues_knowledge_filtered.tsv")),
        ("hpa", "hpa", folder / "hpa.tsv"),
    ):
        lake.load(loader, path, name=name, version="2020_10_04", taxon=9606, format=format)
    return lake


def test_string_proteins_in_the_brain(lake):
    with gzip.open(human("string_v10_entrez.tsv"), "rt") as file:
        proteins = [line.split()[1] for line in file][1:]
    assert len(proteins) == 17_538
    found = ow.biology.tissue(lake, "brain", among=proteins)
    assert len(found) == found["molecule_id"].nunique() == 6540
    assert [x["table"] for x in found.attrs["tables"]] == ["master.tissues_2020_10_04"]
    assert len(ow.biology.tissue(lake, "BTO:0000142", among=proteins, only=True)) == 722


def test_top_genes_of_the_colon_and_their_interactors(lake, run):
    found, said = run(
        lake, "tissue", "colon", "--top", 100, "--interactors", "--table", "master.hpa"
    )
    genes = found.drop_duplicates("molecule_id")["molecule_name"].tolist()
    assert (len(genes), genes[0], genes[-1]) == (100, "MT-ATP8", "RPS9")
    edges = found.dropna(subset=A)
    assert edges["molecule_id"].nunique() == 13
    assert len(edges.drop_duplicates([A, B, "sign"])) == 43
    assert all(f"master.{x}_2020_10_04" in said for x in ("hpa", "idmapping", "omnipath"))
    mapped = ow.biology.tissue(lake, "colon", top=100, to="uniprot", tables="master.hpa")
    assert mapped.dropna(subset="uniprot")["molecule_id"].nunique() == 85
    assert mapped.attrs["notes"] == ["15 of the 100 genes map to no uniprot id"]


def test_four_proteins_and_their_neighbours(lake):
    induced = ow.biology.network(lake, FOUR)
    assert induced.edges[[A, B, "sign"]].values.tolist() == [["Q96EQ8", "O95786", -1]]
    assert induced.isolated == ["Q01113", "Q6ZSZ5"]
    wider = ow.biology.network(lake, FOUR, neighbours=1)
    pairs = {frozenset(x) for x in wider.edges[[A, B]].values}
    assert (len(wider.edges), len(pairs), len(wider.nodes)) == (16, 15, 17)
    named = ow.biology.network(lake, ["DDX58", "RNF125"], to="symbol")
    assert named.edges[[A, B]].values.tolist() == [["RNF125", "RIGI"]]


def test_a_tissue_by_its_parts(lake):
    lake.load("obo", human("uberon_nervous_minimal.obo"), name="uberon", version="1")
    with pytest.raises(ow.InputError, match=r"--descendants.*amygdala, cerebellum"):
        ow.biology.tissue(lake, "brain", tables="master.hpa")
    found = ow.biology.tissue(lake, "UBERON:0000955", descendants=True, tables="master.hpa")
    assert found.attrs["tissues"] == ["amygdala", "cerebellum"]
