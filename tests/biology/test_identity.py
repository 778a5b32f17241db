"""Genes that are easily taken for each other: by letter case, or by a protein that they share."""

import pytest

import omicwb as ow

FLY = "P10041 Gene_Name Dl\nP10041 GeneID 42313\nP15330 Gene_Name dl\nP15330 GeneID 35047"
DELTA = "P10041 Gene_Name Dl\nP10041 GeneID 42313\nP07207 Gene_Name N"
GLOBIN = """
    P69905 Gene_Name HBA1
    P69905 Gene_Name HBA2
    P69905 GeneID 3039
    P69905 GeneID 3040
    P68871 Gene_Name HBB
    P68871 GeneID 3043
"""
ALIASES = """
    #string_protein_id alias source
    9606.ENSP00000322421 HBA1 Ensembl_HGNC_symbol
    9606.ENSP00000322421 3039 Ensembl_HGNC_entrez_id
    9606.ENSP00000251595 HBA2 Ensembl_HGNC_symbol
    9606.ENSP00000251595 3040 Ensembl_HGNC_entrez_id
"""


def mapped(lake, ids, to):
    rows = ow.biology.map_ids(lake, ids, to, arrow=True).to_pylist()
    return [(x["input"], x["output"], x["status"]) for x in rows]


def edges(lake, ids, neighbours=1, **options):
    found = ow.biology.network(lake, ids, neighbours, **options)
    return found.edges.iloc[:, :2].values.tolist()


def annotate(load, lake, *products):
    line = "UniProtKB {} {} involved_in GO:000000{} PMID:1 IDA  P   protein taxon:9606 20240101 U"
    load(lake, "gaf", "".join(line.format(*x.split()) + "  x\n" for x in products))


def hits(lake, ids):
    found = ow.biology.enrich(lake, ids, propagate=False)
    return [(x.go_id[-1], list(x.members), x.background_size) for x in found.itertuples()]


def test_a_gene_that_the_lake_knows_is_never_a_header(load, empty, run, tmp_path):
    load(empty, "sif", "Input 1 TP53")
    (path := tmp_path / "ids.txt").write_text("Input\nTP53\n")
    assert edges(empty, path, 0) == [["Input", "TP53"]]
    assert edges(empty, ow.biology.IdFile(path, header=True), 0) == []
    assert len(run(empty, "network", "--ids", path, "--header")[0]) == 0


def test_a_spelling_that_one_table_knows_is_not_another_in_the_next(load, empty):
    load(empty, "uniprot-idmapping", FLY)
    aliases = "p1 Dl UniProt_GN_Name\np1 FBgn0000463 Ensembl_gene\np1 dl UniProt_GN_Synonyms"
    load(empty, "string-aliases", "protein alias source\n" + aliases.replace("p1", "9606.p1"))
    assert mapped(empty, ["dl", "Dl", "DL"], "ensembl_gene") == [
        ("dl", None, "unmapped"),
        ("Dl", "FBgn0000463", "mapped"),
        ("DL", "FBgn0000463", "ambiguous"),
    ]


def test_a_list_with_both_spellings_has_two_nodes(load, empty):
    load(empty, "sif", "Dl 1 N")
    nodes = ow.biology.network(empty, ["dl", "Dl", "N"]).nodes
    assert nodes["id"].tolist() == nodes["input"].tolist() == ["Dl", "N", "dl"]


@pytest.mark.parametrize("links", [None, DELTA, FLY])
def test_a_network_with_both_spellings_has_two_genes(load, empty, links):
    load(empty, "sif", "Dl 1 N\ndl 1 twi")
    if links:
        load(empty, "uniprot-idmapping", links)
    assert edges(empty, "dl") == [["dl", "twi"]]
    assert edges(empty, "Dl") == [["Dl", "N"]]
    assert edges(empty, "DL") == []
    if links:
        dorsal = "P15330" if links == FLY else "dl"
        assert [x[0] for x in edges(empty, None, to="uniprot")] == ["P10041", dorsal]
        load(empty, "sif", "P07207 1 P10041", "accessions")
        assert edges(empty, "dl") == [[dorsal, "twi"]]
        assert [dorsal, "twi"] not in edges(empty, "Dl")


def test_a_tissue_with_both_spellings_has_two_genes(load, empty):
    load(empty, "uniprot-idmapping", DELTA + "\nP10041 Ensembl ENSG00000000001")
    rows = "ENSG00000000001 Dl wing 5\nENSG00000000002 dl embryo 5"
    load(empty, "hpa", "Gene Gene~name Tissue nTPM\n" + rows)
    assert [len(ow.biology.tissue(empty, x, among=["dl"])) for x in ("wing", "embryo")] == [0, 1]


def test_enrichment_keeps_spellings_apart(load, empty):
    annotate(load, empty, "P10041 Dl 1", "P07207 N 2")
    assert hits(empty, ["dl"]) == [("1", ["Dl"], 2)]
    load(empty, "uniprot-idmapping", FLY)
    assert hits(empty, ["dl", "N"]) == [("2", ["N"], 2)]


def test_genes_of_one_protein_map_apart_where_the_lake_can_tell(load, empty):
    load(empty, "uniprot-idmapping", GLOBIN)
    assert mapped(empty, ["HBA1"], "entrez") == [("HBA1", x, "ambiguous") for x in ("3039", "3040")]
    assert mapped(empty, ["HBA2"], "uniprot") == [("HBA2", "P69905", "mapped")]
    load(empty, "string-aliases", ALIASES)
    assert mapped(empty, ["HBA1"], "entrez") == [("HBA1", "3039", "mapped")]
    assert mapped(empty, ["3040"], "symbol") == [("3040", "HBA2", "mapped")]


def test_a_protein_of_its_own_tells_a_gene_from_its_twin(load, empty):
    load(empty, "uniprot-idmapping", GLOBIN + "G3V1N2 Gene_Name HBA2\nG3V1N2 GeneID 3040")
    assert mapped(empty, ["HBA2"], "entrez") == [("HBA2", "3040", "mapped")]


def test_genes_of_one_protein_stay_two_nodes(load, empty):
    load(empty, "uniprot-idmapping", GLOBIN)
    load(empty, "sif", "HBA1 1 HBA2\nHBA2 1 HBB", "symbols")
    load(empty, "sif", "P68871 1 P69905", "accessions")
    assert edges(empty, "HBA1") == [["HBA1", "HBA2"], ["P68871", "P69905"]]
    assert edges(empty, "HBB") == [["HBA2", "P68871"], ["P68871", "P69905"]]
    assert len(edges(empty, "P69905")) == 3
    notes = ow.biology.network(empty, ["HBA1", "HBA2"], tables="accessions").notes
    assert notes[-1].endswith("the same node as another of them: HBA2")


@pytest.mark.parametrize("aliases", [False, True])
def test_genes_of_one_protein_are_two_hits(load, empty, aliases):
    annotate(load, empty, "P69905 HBA1 1", "P68871 HBB 2")
    load(empty, "uniprot-idmapping", GLOBIN)
    if aliases:
        load(empty, "string-aliases", ALIASES)
        assert hits(empty, ["3040"]) == [("1", ["HBA2"], 3)]
    for ids in ["HBA1", "HBA2"], ["3039", "3040"]:
        assert hits(empty, ids) == [("1", ["HBA1", "HBA2"], 3)]
    assert hits(empty, ["HBA2"]) == [("1", ["HBA2"], 3)]


def test_annotations_with_both_spellings_have_two_genes(load, empty):
    annotate(load, empty, "P10041 Dl 1", "P15330 dl 2", "P07207 N 2")
    load(empty, "uniprot-idmapping", DELTA)
    assert hits(empty, ["dl"]) == [("2", ["dl"], 3)]
    assert hits(empty, ["Dl", "dl", "DL"]) == [("1", ["Dl"], 3), ("2", ["dl"], 3)]


def test_an_id_stays_text_in_the_query(load, empty):
    annotate(load, empty, "P10041 it's{0} 1", "P07207 N 2")
    assert hits(empty, ["it's{0}"]) == [("1", ["it's{0}"], 2)]
    load(empty, "hpa", "Gene Gene~name Tissue nTPM\nENSG00000000001 it's Peyer's~{patch} 5")
    assert len(ow.biology.tissue(empty, "Peyer's {patch}", only=True)) == 1
