import csv
import gzip
import io
import json
import shutil
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import omicwb as ow
import support
from omicwb.cli import main

AWKWARD = [
    {"text": 'tab\t, "quote"\nline', "n": 2**60, "x": 0.1, "list": [1, 2]},
    {"text": "=SUM(A1)", "n": None, "x": None, "list": None},
    {"text": "{=1}", "n": -1, "x": 1e-300, "list": []},
]


@pytest.fixture
def lake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMICWB_LAKE", "lake")
    return ow.Lake()


@pytest.fixture
def run(lake, capsys):
    def run(*args, status=0):
        assert main(["lake", *args]) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


def test_save_list_show_and_query(run, tmp_path):
    (tmp_path / "genes.csv").write_text("gene;score\nTP53;1,5\nC3orf70;2\n")
    run(
        "save",
        "genes.csv",
        "master.genes",
        "--version",
        "1.0",
        "--id-columns",
        "gene",
        "--sort",
        "gene",
    )
    run("save", "FROM master.genes WHERE gene = 'tp53'", "ana.top", "--owner", "ana")
    run("save", "SELECT 'X' AS gene, 3 AS score", "ana.top", "--append")
    assert run("sql", "FROM ana.top ORDER BY 1") == (
        "gene\tscore\nTP53\t1.5\nX\t3\n",
        "Used ana.top.\n",
    )
    listed = list(csv.DictReader(io.StringIO(run("ls").out), delimiter="\t"))
    assert [(x["table"], x["rows"]) for x in listed] == [
        ("master.genes_1_0", "2"),
        ("ana.top", "2"),
    ]
    assert listed[1]["owner"] == "ana"
    run("save", "master.genes", "project.a")
    run("save", "FROM project.a", "project.b", "--format", "orc")
    shown = json.loads(run("show", "project.b", "--json").out)
    assert shown["columns"] == {"gene": "string", "score": "double"}
    assert shown["lineage"]["inputs"][0]["inputs"][0]["table"] == "master.genes_1_0"
    assert "table: master.genes_1_0" in run("show", "project.b").out
    assert run("sql", "SELECT nothing FROM project.b", status=2).out == ""
    assert "has no table master.gene;" in run("sql", "FROM master.gene", status=1).err


def test_upkeep_commands(run, lake):
    table = lake.save({"x": [1]}, "project.t")
    assert "project.t\tcopied" in run("backup", "copy").out
    shutil.copy(__file__, table.files[0])
    assert "checksum" in run("verify", status=1).out
    assert "project.t\trepaired" in run("restore", "copy").out
    run("verify")
    assert run("clean").out == "path\tbytes\n"
    assert "belongs to an" in run("register", table.files[0], "project.same", status=1).err
    run("register", outside := shutil.copy(table.files[0], "outside.parquet"), "project.same")
    run("rm", "project.same")
    assert pq.read_table(outside).num_rows == 1
    assert list(lake.ls()["table"]) == ["project.t"]
    run("verify", "projct", status=1)


def test_a_terminal_gets_aligned_columns(run, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    query = "FROM (VALUES ('TP53', 5), (chr(27), 1000)) AS t(gene, n)"
    assert run("sql", query).out == "gene     n\nTP53     5\n\\x1b  1000\n"


def test_every_format_keeps_awkward_values(run, lake):
    lake.save(pa.Table.from_pylist(AWKWARD), "project.t")
    for extension in "tsv", "csv.gz", "jsonl", "parquet", "orc", "xlsx":
        run("sql", "FROM project.t", "-o", f"out.{extension}")
        assert "exists" in run("sql", "FROM project.t", "-o", f"out.{extension}", status=1).err
        run("sql", "FROM project.t", "-o", f"out.{extension}", "--force")
    assert pq.read_table("out.parquet").to_pylist() == AWKWARD
    assert pq.read_schema("out.parquet").metadata[b"omicwb.tables"] == b"project.t"
    assert orc.read_table("out.orc").to_pylist() == AWKWARD
    with open("out.jsonl") as lines:
        assert list(map(json.loads, lines)) == AWKWARD
    texts = [
        list(AWKWARD[0]),
        [AWKWARD[0]["text"], str(2**60), "0.1", "1|2"],
        ["=SUM(A1)", "", "", ""],
        ["{=1}", "-1", "1e-300", ""],
    ]
    with open("out.tsv", newline="") as tsv, gzip.open("out.csv.gz", "rt", newline="") as packed:
        assert list(csv.reader(tsv, delimiter="\t")) == texts
        assert list(csv.reader(packed)) == [*texts[:2], ["'=SUM(A1)", "", "", ""], texts[3]]
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [(x.value, x.data_type) for x in sheet["A"]] == [(x[0], "s") for x in texts]
    assert [x.value for x in sheet["B"]] == ["n", str(2**60), None, -1]


def test_a_failed_export_costs_no_file(run, tmp_path):
    (tmp_path / "reads.txt").write_text(">r\nACGT\n")
    run("sql", "SELECT 1", "-o", "reads.txt", "--force", status=1)
    late = "SELECT if(range < 300000, 1, error('late')) FROM range(400000)"
    assert "late" in run("sql", late, "-o", "out.tsv", status=1).err
    run("sql", "SELECT 1", "-o", "out.pdf", status=2)
    assert [(x.name, x.read_text()) for x in tmp_path.iterdir()] == [("reads.txt", ">r\nACGT\n")]


def test_a_small_query_imports_little(lake):
    lake.save({"id": ["A"], "n": [1]}, "project.t", sort="id", ids="id")
    command = [sys.executable, "-X", "importtime", "-m", "omicwb", "lake", "sql"]
    done = subprocess.run(
        [*command, "FROM project.t WHERE id = 'a'"], capture_output=True, text=True
    )
    assert done.stdout == "id\tn\nA\t1\n"
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not imported & {"pandas", "dask", "fsspec", "pyarrow.dataset"}


def test_the_stored_lake_of_format_1_opens():
    lake = ow.Lake(support.ROOT / "tests" / "lake-1")
    assert lake.verify(progress=False) == []
    for name in "master.edges_9", "master.edges":
        found = lake.sql(
            f"SELECT a, b, tax_id FROM {name} WHERE a = 'c3orf70' OR b = 'tp53' ORDER BY a"
        )
        assert found.fetchall() == [("C3orf70", "RIGI", 9606), ("MDM2", "TP53", 9606)]
    assert lake.table("master.edges").layout.format == "orc"
    assert lake.sql("SELECT count(*) FROM landing.edges").fetchall() == [(5,)]
    assert lake.sql("FROM ana.notes").fetchall() == [("first",), ("second",)]
    assert lake.table("ana.notes").owner == "ana"
