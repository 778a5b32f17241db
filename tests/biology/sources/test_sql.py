"""The query that an analysis shows gives its rows in `lake sql`."""

import pickle
import uuid

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
from omicwb.cli import main

HUMAN = """
    P04637 UniProtKB-ID P53_HUMAN
    P04637 Gene_Name TP53
    P04637 Gene_Synonym P53
    P04637 GeneID 7157
    P04637 Ensembl ENSG00000000001.19
    P04637-1 Ensembl_PRO ENSP00000000001.4
    P04637-2 Ensembl_PRO ENSP00000000002.2
    K7PPA8 UniProtKB-ID K7PPA8_HUMAN
    K7PPA8 Gene_Name TP53
    K7PPA8 GeneID 7157
    Q00987 UniProtKB-ID MDM2_HUMAN
    Q00987 Gene_Name MDM2
    Q00987 Gene_Synonym SHARED
    Q00987 GeneID 4193
    Q00987 Ensembl ENSG00000000002
    Q9P0N8 Gene_Name MARCHF2
    Q9P0N8 Gene_Synonym MARCH2
    Q9P0N8 Gene_Synonym SHARED
    P69905 Gene_Name HBA1
    P69905 Gene_Name HBA2
    P69905 GeneID 3039
    P69905 GeneID 3040
    G3V1N2 Gene_Name HBA2
    G3V1N2 GeneID 3040
    Q10003 Gene_Name Dl
    Q10004 Gene_Name dl
    Q10004 GeneID 35047
"""
MOUSE = """
    P02340 Gene_Name Trp53
    P02340 UniProtKB-ID P53_MOUSE
    P23804 Gene_Name Mdm2
    P23804 UniProtKB-ID MDM2_MOUSE
    P23805 Gene_Name TP53
"""
SECONDARY = "Secondary AC  Primary AC\n____________  __________\nQ15086        P04637"
EXPRESSION = """
    Gene Gene~name Tissue nTPM
    ENSG00000000001 TP53 colon 30
    ENSG00000000002 MDM2 colon 20
    ENSG00000000003 OTHER colon 10
    ENSG00000000001 TP53 liver 5
"""
GO = "format-version: 1.2\n" + "".join(
    f"[Term]\nid: GO:000000{n}\nname: term {n}\nnamespace: biological_process\n" for n in (1, 2)
)
GAF = "!gaf-version:~2.2\n" + "\n".join(
    f"UniProtKB {accession} {symbol} involved_in GO:000000{term} PMID:1 IDA  P   protein"
    " taxon:9606 20200101 UniProt"
    for accession, symbol, term in [("P04637", "TP53", 1), ("Q10003", "Dl", 2), ("Q10004", "dl", 1)]
)
IDS = [
    *(
        "TP53",
        "tp53",
        "P53",
        "MDM2",
        "SHARED",
        "2-Mar",
        "HBA1",
        "HBA2",
        "Dl",
        "dl",
        "DL",
        "P53_HUMAN",
    ),
    *("P04637", "p04637", "P04637-2", "P04637-9", "Q15086", "K7PPA8", "P69905", "P99999", "7157"),
    *("3039", "3040", "ENSG00000000001.3", "ENSP00000000002", "NA", "", None, "it's", "a|b"),
]


def fill(load, lake, **options):
    load(lake, "uniprot-idmapping", HUMAN, "idmapping", **options)
    load(lake, "uniprot-secondary", SECONDARY, taxon=None, tabs=False, **options)
    load(lake, "sif", "P04637-2 1 Q00987\nQ15086 -1 Q10003\nQ00987 pp P69905", "up", **options)
    load(lake, "sif", "MDM2 -1 TP53\nHBA1 1 MDM2\nDl 1 TP53\nHBA2 1 dl", "symbols", **options)
    load(lake, "hpa", EXPRESSION, **options)
    load(lake, "obo", GO, taxon=None, tabs=False, **options)
    load(lake, "gaf", GAF, **options)
    # The mouse's tables have the same names, and SQL reads both species under a name.
    load(lake, "uniprot-idmapping", MOUSE, "idmapping", taxon=10090, **options)
    load(lake, "sif", "MDM2 1 Trp53", "symbols", taxon=10090, **options)
    pairs = "P04637 P02340 1:1 5\nMDM2_HUMAN MDM2_MOUSE 1:1 6"
    return load(lake, "oma", pairs, to_taxon=10090, **options)


@pytest.fixture(scope="module")
def lake(load, tmp_path_factory):
    return fill(load, ow.Lake(tmp_path_factory.mktemp("lake")))


def assert_same_rows(run, capfd, lake, command):
    words = [*command.split(), "--taxon", "9606"]
    expected, _ = run(lake, *words)
    assert main([*words, "--show-sql", "--lake", lake.url]) == 0
    queried, _ = run(lake, "lake", "sql", capfd.readouterr().out)
    assert len(expected)
    pd.testing.assert_frame_equal(queried[expected.columns], expected)


@pytest.mark.parametrize(
    "command",
    [
        "map TP53 HBA1 HBA2 dl nothing --to entrez",
        "map TP53 MDM2 Dl --to symbol --to-taxon 10090",
        "tissue colon --top 2",
        "tissue colon --specific --to symbol --interactors",
        "network TP53 MDM2",
        "network HBA1 --neighbours 2 --among-neighbours --to symbol",
        "network Dl --neighbours 1 --table symbols",
        "network --all --table symbols --sign 1",
        "network TP53 --neighbours 1 --tissue colon --to-taxon 10090",
        "enrich TP53 dl",
    ],
)
def test_a_pasted_query_gives_the_commands_rows(lake, run, capfd, command):
    assert_same_rows(run, capfd, lake, command)


def test_pasted_queries_on_s3_and_orc(load, s3_server, run, capfd):
    import s3fs

    s3fs.S3FileSystem(use_listings_cache=False).mkdir(bucket := uuid.uuid4().hex)
    lake = fill(load, ow.Lake(f"s3://{bucket}/lake"), format="orc")
    for command in "map TP53 --to entrez", "tissue colon", "network TP53 MDM2", "enrich TP53":
        assert_same_rows(run, capfd, lake, command)


@settings(max_examples=20, deadline=None)
@given(
    st.lists(st.sampled_from(IDS), max_size=5) | st.permutations(IDS),
    st.sampled_from(["uniprot", "symbol", "entrez", "ensembl_protein"]),
    st.sampled_from(["all", "reviewed", "unique"]),
    st.booleans(),
)
def test_the_look_up_equals_the_query(lake, ids, to, keep, to_mouse):
    to_taxon = 10090 if to_mouse and to in ("uniprot", "symbol") else None
    mapped = ow.biology.map_ids(lake, ids, to, keep=keep, taxon=9606, to_taxon=to_taxon)
    pd.testing.assert_frame_equal(mapped, lake.sql(mapped.sql).df())


def test_a_query_belongs_to_the_whole_result(lake):
    mapped = ow.biology.map_ids(lake, ["TP53", "MDM2"], "entrez", taxon=9606)
    assert isinstance(mapped, pd.DataFrame)
    assert type(mapped.head(1)) is pd.DataFrame
    assert pickle.loads(pickle.dumps(mapped)).sql == mapped.sql
    network = ow.biology.network(lake, ["TP53", "MDM2"], taxon=9606)
    assert network.edges.sql == network.sql


@pytest.mark.parametrize(
    "command",
    ["network TP53 --nodes", "map --list", "map --input a.csv --to entrez", "tissue a -o a"],
)
def test_what_has_no_query_is_refused(lake, run, command):
    assert "--show-sql" in run(lake, *command.split(), "--show-sql", status=2)[1]
