import datetime
import pathlib

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow

HUMAN = """
    P04637 UniProtKB-ID P53_HUMAN
    P04637 Gene_Name TP53
    P04637 Gene_Synonym P53
    P04637 GeneID 7157
    P04637 GI 4193
    P04637 Ensembl ENSG00000141510.19
    P04637-1 Ensembl_PRO ENSP00000269305.4
    P04637-2 Ensembl_PRO ENSP00000391127.2
    P04637 RefSeq NP_000537.3
    K7PPA8 UniProtKB-ID K7PPA8_HUMAN
    K7PPA8 Gene_Name TP53
    K7PPA8 GeneID 7157
    Q00987 UniProtKB-ID MDM2_HUMAN
    Q00987 Gene_Name MDM2
    Q00987 Gene_Synonym TP53
    Q00987 GeneID 4193
    P04439 Gene_Name HLA-A
    P0DP23 Gene_Name CALM1
    P0DP24 Gene_Name CALM2
    A6NLC5 Gene_Name C3orf70
    A6NLC5 GeneID 285382
    O60814 Gene_Name H2BC12
    Q9P0N8 Gene_Name MARCHF2
    Q9P0N8 Gene_Synonym MARCH2
    Q9P0N8 Gene_Synonym SHARED
    Q969Z3 Gene_Name MTARC2
    Q969Z3 Gene_Synonym MARC2
    Q969Z3 Gene_Synonym SHARED
    Q15019 Gene_Name SEPTIN2
    Q15019 Gene_Synonym SEPT2
    Q01860 Gene_Name POU5F1
    Q01860 Gene_Synonym OCT-4
    P15509 Ensembl ENSG00000198223
    Q10001 PomBase SPAC1002.01
    Q10002 PomBase SPAC1002.02
    Q10003 Gene_Name Dl
    Q10004 Gene_Name dl
    Q10005 Gene_Name nan
    Q10005 Gene_Synonym NA
"""
SECONDARY = """
    Secondary AC  Primary AC
    ____________  __________
    P01892        P04439
    P02593        P0DP23
    P02593        P0DP24
"""
MOUSE = """
    P02340 Gene_Name Trp53
    P23804 Gene_Name Mdm2
    P23804 UniProtKB-ID MDM2_MOUSE
"""


@pytest.fixture(scope="module")
def lake(load, tmp_path_factory):
    lake = load(ow.Lake(tmp_path_factory.mktemp("lake")), "uniprot-idmapping", HUMAN, "idmapping")
    return load(lake, "uniprot-secondary", SECONDARY, taxon=None, tabs=False)


def mapped(lake, ids, to, columns=("output", "status", "match"), **options):
    rows = ow.biology.map_ids(lake, ids, to, arrow=True, **options).select(columns).to_pylist()
    return [tuple(row.values()) for row in rows]


@pytest.mark.parametrize(
    ("text", "to", "outputs", "status", "match"),
    [
        ("P01892", "uniprot", "P04439", "mapped", "secondary"),
        ("p01892-2", "symbol", "HLA-A", "mapped", "secondary"),
        ("P02593", "uniprot", "P0DP23 P0DP24", "multiple", "secondary"),
        ("P0DP23", "uniprot", "P0DP23", "mapped", "exact"),
        ("P0DP23", "symbol", "CALM1", "mapped", "exact"),
        ("ENSG00000141510.7", "uniprot", "P04637", "mapped", "version"),
        ("9606.ENSP00000391127", "uniprot", "P04637", "mapped", "version"),
        ("np_000537.1", "symbol", "TP53", "mapped", "case"),
        ("sp|P04637|P53_HUMAN", "entrez", "7157", "mapped", "version"),
        ("SPAC1002.02", "uniprot", "Q10002", "mapped", "exact"),
        ("SPAC1002", "uniprot", "", "unmapped", None),
        ("P04637-2", "ensembl_protein", "ENSP00000391127", "mapped", "exact"),
        ("P04637-9", "entrez", "7157", "mapped", "isoform"),
        ("P04637", "ensembl_protein", "ENSP00000269305 ENSP00000391127", "multiple", "exact"),
        ("C3ORF70", "symbol", "C3orf70", "mapped", "case"),
        (" C3orf70\xa0", "entrez", "285382", "mapped", "exact"),
        ("dl", "uniprot", "Q10004", "mapped", "exact"),
        ("DL", "uniprot", "Q10003 Q10004", "ambiguous", "case"),
        ("TP53", "uniprot", "K7PPA8 P04637", "multiple", "exact"),
        ("TP53", "entrez", "7157", "mapped", "exact"),
        ("p53", "symbol", "TP53", "mapped", "synonym"),
        ("SHARED", "symbol", "MARCHF2 MTARC2", "ambiguous", "synonym"),
        ("H2BC12", "uniprot", "O60814", "mapped", "exact"),
        ("Oct-4", "symbol", "POU5F1", "mapped", "synonym"),
        ("p53_human", "uniprot", "P04637", "mapped", "case"),
        ("4193", "symbol", "MDM2", "mapped", "exact"),
        ("HLA-A", "entrez", "", "unmapped", "exact"),
        ("P99999", "uniprot", "", "unmapped", None),
        ("x' OR 1=1 --", "uniprot", "", "unmapped", None),
        (" ", "uniprot", "", "empty", None),
        ("NA", "uniprot", "", "empty", None),
        ("nan", "uniprot", "Q10005", "mapped", "exact"),
        ("NaN", "uniprot", "", "empty", None),
        ("\u200bHLA\u2011A", "uniprot", "P04439", "mapped", "version"),
    ],
)
def test_an_id(lake, text, to, outputs, status, match):
    expected = [(text, x, status, match) for x in outputs.split() or [None]]
    assert mapped(lake, [text], to, ("input", "output", "status", "match")) == expected


@pytest.mark.parametrize(
    ("date", "candidates"),
    [
        *((x, "MARCHF2, MTARC2") for x in ("2-Mar", "02. Mrz", "Mar-02", "3/2/2021", "44257")),
        *((x, "SEPTIN2") for x in ("2-Sep", "Sep-2", "2006-09-02", datetime.datetime(2024, 9, 2))),
    ],
)
def test_a_date_is_flagged_and_never_guessed(lake, date, candidates):
    (_, (output, status, note)) = mapped(
        lake, ["MDM2", date], "uniprot", ("output", "status", "note")
    )
    assert (output, status) == (None, "date") and note.endswith(f"candidates: {candidates}")


def test_inputs_that_differ_only_in_version_are_told(lake):
    ids = ["ENSG00000198223.17", "ENSG00000198223.17_PAR_Y", "ENSG00000141510.1"]
    note = "another input is also ENSG00000198223"
    expected = [("P15509", note), ("P15509", note), ("P04637", None)]
    assert mapped(lake, ids, "uniprot", ("output", "note")) == expected


def test_policies_and_stated_types(lake):
    assert mapped(lake, ["TP53"], "uniprot", keep="reviewed") == [("P04637", "mapped", "exact")]
    assert mapped(lake, ["K7PPA8"], "uniprot", ["output"], keep="reviewed") == [(None,)]
    assert mapped(lake, ["K7PPA8"], "entrez", ["output"], keep="reviewed") == [(None,)]
    assert mapped(lake, ["TP53", "MDM2"], "uniprot", ("output", "status"), keep="unique") == [
        (None, "multiple"),
        ("Q00987", "mapped"),
    ]
    assert mapped(lake, [4193], "symbol", ["output"], from_type="GI") == [("TP53",)]
    with pytest.raises(ow.UsageError, match=r"--to is 'gene'.*ensembl_gene"):
        mapped(lake, ["TP53"], "gene")


WORDS = sorted({*HUMAN.split(), "P01892", "P02593", "", "2-Mar", "tp53"})


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(WORDS) | st.text(max_size=8), max_size=6),
    st.sampled_from(["uniprot", "symbol", "entrez"]),
)
def test_a_list_maps_as_its_ids_do_alone(lake, ids, to):
    columns = "input", "output", "status", "match", "input_type"
    alone = [row for x in ids for row in mapped(lake, [x], to, columns)]
    assert mapped(lake, ids, to, columns) == alone and len(alone) >= len(ids)


def test_a_long_mixed_list(lake):
    ids = ["MDM2", "7157", "Q00987", "nothing", "ENSG00000141510"]
    assert mapped(lake, ids * 300, "symbol") == mapped(lake, ids, "symbol") * 300


def test_a_column_and_a_network(lake, run, tmp_path):
    frame = pd.DataFrame({"gene": [7157, None, 4193], "fold": [1.5, 2, 3]}, index=list("abc"))
    found = ow.biology.map_table(lake, frame, "gene", "uniprot")
    assert found.index.tolist() == list("aabc") and found["fold"].tolist() == [1.5, 1.5, 2, 3]
    assert found["gene_uniprot"].fillna("").tolist() == ["K7PPA8", "P04637", "", "Q00987"]
    (path := tmp_path / "edges.csv").write_text("My edges\n\nA;B;w\nTP53;MDM2;007\nMDM2;gone;1\n")
    found, _ = run(
        lake, "map", "--input", path, "--column", "a", "--column", "B", "--to", "uniprot"
    )
    assert found[["w", "A_uniprot", "B_uniprot", "B_status"]].fillna("").values.tolist() == [
        ["007", "K7PPA8", "Q00987", "mapped"],
        ["007", "P04637", "Q00987", "mapped"],
        ["1", "Q00987", "", "unmapped"],
    ]
    assert (
        "--column to one of A, B, w"
        in run(lake, "map", "--input", path, "--to", "symbol", status=2)[1]
    )


def test_lists_from_files(lake, run, tmp_path):
    (path := tmp_path / "ids.txt").write_text("MDM2\r\n\r\nC3orf70\r\n")
    found, said = run(lake, "map", "7157,P53", "--ids", path, "--to", "symbol")
    assert found["output"].tolist() == ["TP53", "TP53", "MDM2", "C3orf70"]
    assert "master.idmapping_1" in said
    assert mapped(lake, pathlib.Path(path), "entrez", ["output"]) == [("4193",), ("285382",)]
    assert "pombase" in run(lake, "map", "--list")[0]["id_type"].tolist()


def test_pasted_lists(lake, run, tmp_path):
    for text in "MDM2 7157", "MDM2;7157\n", "['MDM2', '7157']":
        assert mapped(lake, text, "symbol", ["output"]) == [("MDM2",), ("TP53",)]
        assert run(lake, "map", text, "--to", "symbol")[0]["output"].tolist() == ["MDM2", "TP53"]
    (path := tmp_path / "ids.txt").write_text("sp|P04637|P53_HUMAN\nsp|Q00987|MDM2_HUMAN\n")
    assert mapped(lake, path, "symbol", ["output"]) == [("TP53",), ("MDM2",)]
    assert "--ids" in run(lake, "map", path, "--to", "symbol", status=2)[1]


def test_a_renamed_gene_in_mappings_of_two_ages(load, empty):
    load(empty, "uniprot-idmapping", "O95786 Gene_Name DDX58\nP00001 Gene_Name OTHER", "old")
    text = "O95786 Gene_Name RIGI\nO95786 Gene_Synonym DDX58\nO95786 Gene_Synonym OTHER"
    load(empty, "uniprot-idmapping", text, "new")
    for stored, asked in ("DDX58", "RIGI"), ("RIGI", "DDX58"):
        load(empty, "sif", f"RNF125 -1 {stored}\nOTHER 1 OTHER", stored)
        found = ow.biology.network(empty, asked, 1, tables=stored)
        assert found.edges.iloc[:, :2].values.tolist() == [["RNF125", stored]]


def test_a_table_of_no_stated_species_is_not_taken_for_another(load, empty):
    lake = load(empty, "uniprot-idmapping", "Q00987 Gene_Name MDM2", "ids", taxon=None)
    load(lake, "uniprot-idmapping", MOUSE, "mouse", taxon=10090)
    with pytest.raises(ow.UsageError, match="--taxon"):
        mapped(lake, ["MDM2"], "uniprot")
    assert mapped(lake, ["MDM2"], "uniprot", ["output"], taxon=9606) == [("Q00987",)]
    load(lake, "sif", "MDM2 -1 TP53", taxon=None)
    assert "taken as 9606" in ow.biology.network(lake, "MDM2", taxon=9606).notes[0]
    load(lake, "sif", "MDM2 -1 TP53", "human")
    with pytest.raises(ow.UsageError, match=r"master\.sif_1 is not stated.*--table"):
        ow.biology.network(lake, "Mdm2", 1, taxon=10090)


def test_one_table_of_two_species(empty):
    ids = {"from_id": ["MDM2"] * 2, "to_id": ["Q00987", "P56950"], "tax_id": [9606, 9615]}
    rows = pd.DataFrame(ids).assign(from_id_type="symbol", to_id_type="uniprot")
    empty.save(rows, "project.both")
    with pytest.raises(ow.UsageError, match=r"9606, 9615.*--taxon"):
        mapped(empty, "MDM2", "uniprot", tables="project.both")
    found = mapped(empty, "MDM2", "uniprot", ["output"], tables="project.both", taxon=9615)
    assert found == [("P56950",)]


def test_a_network_follows_old_names_and_confuses_no_genes(load, empty):
    lake = load(load(empty, "uniprot-idmapping", HUMAN), "uniprot-secondary", SECONDARY, tabs=False)
    load(lake, "sif", "P01892 1 Q00987\nP02593 1 P04637", "accessions")
    load(lake, "sif", "P53 1 P53\nP53 -1 SEPT2\nDl 1 MDM2\nSHARED 1 MDM2", "symbols")

    def around(text, tables=None):
        return ow.biology.network(lake, text, 1, tables=tables).edges.iloc[:, :2].values.tolist()

    for text in "P01892", "P04439", "HLA-A":
        assert around(text, "master.accessions") == [["P04439", "Q00987"]]
    assert around("P0DP23", "master.accessions") == []
    assert around("P02593", "master.accessions") == [["P02593", "P04637"]]
    assert around("septin2", "master.symbols") == [["P53", "SEPT2"]]
    assert around("dl", "master.symbols") == around("MTARC2", "master.symbols") == []
    assert around("TP53") == [["P02593", "P04637"], ["P04637", "P04637"], ["P04637", "Q15019"]]


def test_versions_species_and_orthologs(load, empty, run):
    with pytest.raises(ow.StorageError, match="there is no lake"):
        mapped(empty, ["TP53"], "uniprot")
    load(empty, "sif", "Q00987 -1 P04637\nP04637 1 P0DP23")
    with pytest.raises(ow.InputError, match=r"no mapping table.*uniprot-idmapping"):
        mapped(empty, ["TP53"], "uniprot")
    assert "no mapping table: TP53" in ow.biology.network(empty, "TP53").notes[0]
    lake = load(empty, "uniprot-idmapping", HUMAN, "idmapping", version="10")
    load(lake, "uniprot-idmapping", "Q00987 Gene_Name OLD", "idmapping", version="9")
    for table, symbol, version in (None, "MDM2", "10"), ("master.idmapping_9", "OLD", "9"):
        found = ow.biology.map_ids(lake, "Q00987", "symbol", tables=table)
        assert (found["output"][0], found.attrs["tables"][0]["version"]) == (symbol, version)
    load(lake, "uniprot-idmapping", MOUSE, "idmapping", version="11", taxon=10090)
    assert "--taxon" in run(lake, "map", "MDM2", "--to", "uniprot", status=2)[1]
    assert mapped(lake, ["Mdm2"], "uniprot", ["output"], taxon=9606) == [("Q00987",)]

    load(lake, "oma", "P04637 P02340 1:1 5\nMDM2_HUMAN MDM2_MOUSE 1:1 6", to_taxon=10090)
    columns = "output", "status", "note"
    assert mapped(lake, ["TP53", "CALM1", "nothing"], "symbol", columns, to_taxon=10090) == [
        ("Trp53", "mapped", None),
        (None, "unmapped", "no ortholog in taxon 10090"),
        (None, "unmapped", None),
    ]
    assert mapped(lake, ["Mdm2"], "entrez", ["output"], to_taxon=9606) == [("4193",)]
    projected = ow.biology.network(lake, None, to="symbol", to_taxon=10090)
    assert projected.edges.iloc[:, :2].values.tolist() == [["Mdm2", "Trp53"]]
    assert "1 of 3 nodes have no ortholog" in projected.notes[0]


def test_a_name_that_leads_nowhere_points_to_the_gene_whose_alias_it_is(load, empty):
    links = "P00001 Gene_Name p53\nP00002 Gene_Name TP53\nP00002 Gene_Synonym P53\nP00002 GeneID 1"
    found = ow.biology.map_ids(load(empty, "uniprot-idmapping", links), "p53", "ENTREZID")
    assert found["status"][0] == "unmapped" and found["note"][0].endswith("an alias of TP53")


def test_ids_come_from_a_lake_table_and_a_saved_result_keeps_its_lineage(empty, load, run):
    load(empty, "uniprot-idmapping", "P04637 Gene_Name TP53\nQ00987 Gene_Name MDM2")
    empty.save({"gene": ["MDM2", "TP53"], "fold": [2.0, 0.5]}, "project.hits")
    rows, _ = run(empty, "map", "--ids", "project.hits", "--column", "gene", "--to", "uniprot")
    assert list(rows["output"]) == ["Q00987", "P04637"]
    assert (
        "gene, fold" in run(empty, "map", "--ids", "project.hits", "--to", "uniprot", status=2)[1]
    )

    saved = empty.save(ow.biology.map_ids(empty, ["TP53"], to="uniprot"), "project.mapped")
    assert [used["table"] for used in saved.provenance["inputs"]] == ["master.uniprot_idmapping_1"]
