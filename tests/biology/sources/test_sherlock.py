"""Tables with the columns, types and spellings of Sherlock's master zone."""

from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import orc
from s3fs import S3FileSystem
from scipy import stats

import omicwb as ow
from support import run_console

GENES = [f"ENSG{i:011d}" for i in range(6)]
PROTEINS = [f"P{i:05d}" for i in range(6)]


def _ontology(terms, **more):
    """Each term has a name and its one parent."""
    lists = {
        "alt_ids": [[] for _ in terms],
        "direct_parents": (parents := [[x] if x else [] for _, x in terms.values()]),
        "direct_children": (below := [[x for x in terms if terms[x][1] == y] for y in terms]),
        "all_parents": parents,
        "all_children": below,
    }
    lists = {x: pa.array(y, pa.list_(pa.string())) for x, y in lists.items()}
    return {"id": list(terms), "name": [x for x, _ in terms.values()], **more, **lists}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("master_zone")
    lake = ow.Lake(folder / "lake")

    def register(name, partition, rows, columns=None):
        (place := folder / name / partition).mkdir(parents=True)
        rows = dict(zip(columns.split(), zip(*rows, strict=True), strict=True)) if columns else rows
        orc.write_table(pa.table(rows), place / "20190701_00001_bucket-00000")
        lake.register(folder / name, f"master.{name}", version="2019")

    levels = [
        (0, 955, "brain", 5),
        (0, 955, "brain", 9),
        (1, 956, "cerebral cortex", 7),
        (2, 956, "a cell type", 8),
        (3, 1155, "colon", 2),
        (0, 1155, "colon", 0),
        (4, 1155, "colon", None),
    ]
    rows = [
        (GENES[x].lower(), "ensembl" if z else "Ensembl", *y, z if z is None else Decimal(z))
        for x, *y, z in levels
    ]
    columns = "molecule_id molecule_id_type tissue_uberon_id tissue_uberon_name score"
    register("bgee", "tax_id=9606", rows, columns)
    organs = {
        "uberon:0000955": ("brain", None),
        "uberon:0000956": ("cerebralcortex", "uberon:0000955"),
        "uberon:0001155": ("colon", None),
        "cl:0000956": ("acelltype", None),
    }
    register("uberon_gene_ontology", "", _ontology(organs))
    terms = {"8150": ("biological_process", None), "6915": ("apoptotic", "8150")}
    terms["5634"] = ("nucleus", None)
    spaces = ["biological_process"] * 2 + ["cellular_component"]
    register("gene_ontology", "", _ontology(terms, id_type=["GO"] * 3, namespace=spaces))
    rows = [
        (x, "uniprotac", term, code)
        for x, term, code in [
            *((x, "6915", "Inferred from Direct Assay (IDA)") for x in PROTEINS[:2]),
            *((x, "8150", "Inferred from Electronic Annotation (IEA)") for x in PROTEINS[2:]),
            (PROTEINS[0], "5634", "Traceable Author Statement (TAS)"),
        ]
    ]
    register("go_annotations", "tax_id=9606", rows, "id id_type go_id evidence")
    rows = [
        ("ensembl", "uniprotac", x.lower(), y.lower()) for x, y in zip(GENES, PROTEINS, strict=True)
    ]
    register("uniprot_id_mapping", "tax_id=9606", rows, "from_id_type to_id_type from_id to_id")
    columns = "interactor_a_id interactor_b_id interactor_a_id_type interactor_b_id_type"
    rows = [("p00000", "p00001", "uniprotac", "uniprotac")]
    register("omnipath", "interactor_a_tax_id=9606", rows, columns)
    rows = [(10090, "p00000", "q00009", "1:1", "7")]
    register("oma", "from_tax_id=9606", rows, "to_tax_id from_id to_id orthology_type oma_group")
    return lake


def test_tissues(lake):
    def genes(name, **options):
        found = ow.biology.tissue(lake, name, **options)
        return [GENES.index(x) for x in found["molecule_id"]]

    assert genes("Brain") == genes(955) == genes("brain", only=True) == [0]
    assert genes("brain", descendants=True) == [0, 1]
    assert genes("UBERON:0000956") == genes("cerebral cortex", descendants=True) == [1]
    assert genes("CL:0000956") == [2]
    assert genes("colon") == [3, 4] and genes("colon", min_tau=0.9) == [3]
    assert genes("colon", among=["P00004"]) == [4]
    found = ow.biology.tissue(lake, "brain", interactors=True)
    assert found[["score", "interactor"]].values.tolist() == [[9, "P00001"]]
    assert ow.biology.network(lake, GENES[0], 1, tissue="brain", descendants=True).isolated == []


def test_the_manuals_commands_on_s3(lake, s3_server, tmp_path, monkeypatch, capfd):
    store = S3FileSystem(use_listings_cache=False)
    store.mkdir("sherlock")
    [file] = lake.table("master.bgee").files
    store.put_file(file, "sherlock/master_zone/bgee_14_0/tax_id=9606/bucket-00000")
    monkeypatch.setenv("OMICWB_LAKE", str(tmp_path))
    run_console("docs/biology.md", "register|--top 100$")
    assert GENES[3] in capfd.readouterr().out


def test_ids_map_both_ways(lake):
    found = ow.biology.map_ids(lake, PROTEINS, "ensembl_gene")
    assert found["output"].tolist() == GENES and set(found["match"]) == {"exact"}
    assert ow.biology.map_ids(lake, GENES[0], "uniprot", to_taxon=10090)["output"][0] == "Q00009"


@pytest.mark.parametrize("ids", [PROTEINS[:2], GENES[:2]])
def test_enrichment(lake, ids):
    found = ow.biology.enrich(lake, ids, namespace="bp")
    assert found["go_id"].tolist() == ["GO:0006915", "GO:0008150"]
    assert found["p_value"].tolist() == pytest.approx([stats.hypergeom.sf(1, 6, 2, 2), 1])
    assert set(found["namespace"]) == {"biological_process"}
    assert "NOT annotations" in found.attrs["notes"][0]
    assert ow.biology.enrich(lake, ids, exclude_evidence="IEA")["background_size"][0] == 2
