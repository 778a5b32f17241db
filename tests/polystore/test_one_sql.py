"""`Lake.sql`, `save` and `connect` see every object by its name, and files by their paths."""

import gc
import os
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pytest
import xarray as xr
from click.testing import CliRunner

import omicwb as ow
import support
from omicwb.cli.lake import lake as commands
from omicwb.lake.engine import verified_parts
from omicwb.lake.scratch import spill

REPORTS = {"name": ["a", "b", "c"], "text": ["a dense bloom", "no bloom, it's a bloom", "calm"]}


@pytest.fixture
def lake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lake = ow.Lake("lake")
    lake.save({"i": [0, 1], "name": ["a", "b"]}, "project.sites")
    grid = xr.Dataset({"heat": (("i", "j"), np.arange(6.0).reshape(2, 3))})
    ow.polystore.cast(lake, grid, "array", name="project.grid")
    ow.polystore.cast(lake, REPORTS, "text", name="project.reports")
    return lake


def test_arrays_and_texts_are_joined_with_tables(lake):
    answer = lake.sql(
        "SELECT name, sum(heat), any_value(text) FROM project.grid JOIN project.sites USING (i)"
        " JOIN project.reports USING (name) WHERE j >= ? GROUP BY name ORDER BY name;",
        [1],
    )
    lake.save({"i": [0], "name": ["c"]}, "project.sites", mode="append")  # too late to be seen
    expected = [("a", 3, REPORTS["text"][0]), ("b", 9, REPORTS["text"][1])]
    assert answer.fetchall() == expected
    assert [table.name for table in answer.tables] == ["grid", "reports", "sites"]
    assert answer.to_dask().compute()["sum(heat)"].tolist() == [3, 9]
    assert "j >= 1" in answer.explain()  # the filter reaches the array
    assert len(lake.save(answer, "project.both").provenance["inputs"]) == 3
    assert lake.save("project.grid", "project.cells").rows == 6


@pytest.mark.parametrize("joined", ["", ", project.grid"])
def test_days_do_not_depend_on_the_machine_or_on_what_is_joined(lake, joined):
    lake.save("SELECT TIMESTAMPTZ '2020-01-01 23:00+00' AS t", "project.times")
    query = f"""SELECT DISTINCT t::DATE AS day, year(t) AS year,
        (t AT TIME ZONE 'Asia/Tokyo')::DATE AS local FROM project.times{joined}"""
    elsewhere = os.environ | {"TZ": "Asia/Tokyo", "LC_ALL": "th_TH.UTF-8"}
    done = support.cli("lake", "sql", query, "--lake", "lake", env=elsewhere)
    assert done.stdout == "day\tyear\tlocal\n2020-01-01\t2020\t2020-01-02\n"


def test_search(lake):
    best = ow.polystore.query(lake, "bdtext({op: search, table: project.reports, query: bloom})")
    assert lake.sql("FROM search(project.reports, 'bloom')").fetchall() == best.fetchall()
    assert (
        lake.sql("FROM Search('project.reports', $1, 1)", ["bloom"]).fetchall()
        == best.fetchall()[:1]
    )
    both = (
        "SELECT 'é', i, s.snippet FROM search(project.reports, 'it''s', marks := ['<', '>']) s"
        " JOIN project.sites USING (name) JOIN search(project.reports, lower('BLOOM')) USING (name)"
    )
    [(_, site, snippet)] = lake.sql(both).fetchall()
    assert site == 1 and "<it" in snippet
    assert lake.sql("SELECT 'search(x)' FROM project.sites LIMIT 1").fetchall() == [("search(x)",)]
    for arguments, words in {
        "project.reports": "write it like",
        "project.reports, name": "write it like",
        "project.report, 'x'": "no table project.report; it has project.reports$",
        "project.reports, 'x', colour := 1": "no 'colour'",
    }.items():
        with pytest.raises(ow.OmicwbError, match=words):
            lake.sql(f"FROM search({arguments})").arrow()


def test_a_linked_table(lake, postgres):
    psql = pytest.importorskip("adbc_driver_postgresql.dbapi")
    with psql.connect(os.environ[postgres], autocommit=True) as server, server.cursor() as cursor:
        cursor.execute("CREATE TABLE casts AS SELECT 1 AS i, 5 AS depth UNION SELECT 2, 7")
    ow.polystore.postgres.link(lake, "lab", env=postgres)
    query = "SELECT name, depth FROM lab.casts JOIN project.sites USING (i)"
    assert lake.sql(query).fetchall() == lake.connect().sql(query).fetchall() == [("b", 5)]


def test_users_files_are_read_as_they_would_be_saved(lake):
    Path("it's.csv").write_text("My screen\n\nname;well;level\na;007;1,5\nb;010;2,25\n")
    book = openpyxl.Workbook()
    book.create_sheet("Hits").append(["name", "n"])
    book["Hits"].append(["b", 4])
    book.save("Book.xlsx")
    saved = lake.save("it's.csv", "project.screen").to_arrow()
    assert lake.sql("FROM 'it''s.csv'").arrow().equals(saved)
    query = (
        "SELECT 'é', book.n, f.well, sum(heat) FROM 'Book.xlsx#Hits'"
        ' JOIN "it\'s.csv" f USING (name)'
        " JOIN project.sites USING (name) JOIN project.grid USING (i) GROUP BY ALL"
    )
    assert lake.sql(query).fetchall() == [("é", 4, "010", 12)]
    assert lake.save("FROM 'Book.xlsx#Hits'", "project.hits").rows == 1
    assert lake.ls(source="book.XLSX")["table"].tolist() == ["project.hits"]
    Path("days.csv").write_text("day,n\nMon,1\nTue,2\nWed,4\nTotal,7\n")
    with pytest.raises(ow.InputError, match=r"--suspect-rows.*`omicwb lake save` has that option"):
        lake.sql("FROM 'days.csv'")


def test_slips_in_a_path_are_named(lake):
    Path("genes.csv").write_text("gene,n\nATM,1\n")
    for path in "gene.csv", "genes.cvs", "read.kmers", "runs/study", "book.xlsx#Hits":
        with pytest.raises(ow.InputError, match=f"cannot read {path}: no such file"):
            lake.sql(f"FROM '{path}'")
    with pytest.raises(ow.UsageError, match=r"put it in quotes: 'genes\.csv'"):
        lake.sql("FROM genes.csv")
    assert lake.sql("FROM 'gene*.csv'").fetchall() == [("ATM", 1)]


def test_a_file_that_outgrows_memory_reaches_workers(lake, client):
    numbers = range(spill.IN_MEMORY // 7)
    Path("many.csv").write_text("n\n" + "\n".join(map(str, numbers)))
    for source in "'many.csv'", "'many.csv', project.grid WHERE heat = 0":
        frame = lake.sql(f"SELECT sum(n)::BIGINT AS total FROM {source}").to_dask()
        assert frame.compute()["total"].tolist() == [sum(numbers)]


def test_folders_of_kmers(lake):
    for name, letters in ("ana", "AAAAAAAC"), ("ben", "TTTTTT"):
        Path(f"{name}.fa").write_bytes(support.fasta([letters]))
    Path("sheet.csv").write_text("sample,r1,site\nana,ana.fa,gut\nben,ben.fa,skin\n")
    support.cli("kmers", "count", "--samples", "sheet.csv", "-k5", "-o", "study")
    assert lake.sql("SELECT count FROM 'study/ana.kmers' WHERE ana.kmer = 'TTTTT'").fetchall() == [
        (3,)
    ]
    query = "SELECT sample, site, kmer_text(kmer, 5), count FROM {} ORDER BY ALL"
    expected = [("ana", "gut", "AAAAA", 3), ("ana", "gut", "AAAAC", 1), ("ben", "skin", "AAAAA", 2)]
    assert lake.sql(query.format("'study'")).fetchall() == expected
    lake.save("study", "project.study")
    assert lake.connect().sql(query.format("project.study")).fetchall() == expected


def test_a_connection_is_lazy_pinned_and_verified(lake, caplog):
    for version in 9, 10:
        lake.save({"n": [version]}, "master.genes", version=version, format="orc")
    sites = Path(lake.table("project.sites").files[0])
    connection = lake.connect()
    lake.save({"i": [2], "name": ["c"]}, "project.sites", mode="append")
    connection.execute("SET TimeZone = 'UTC'")  # as Ibis does
    for query, expected in {
        "SELECT a.n, b.n FROM master.genes a, master.genes_9 b": (10, 9),
        "SELECT count(*), sum(heat) FROM project.grid JOIN project.sites USING (i)": (6, 15),
        "SELECT count(*) FROM project.reports a, project.reports b": (9,),
        "SELECT max(name), kmer_text(1::UBIGINT, 2) FROM project.sites": ("b", "AC"),
    }.items():
        assert connection.sql(query).fetchall() == [expected]
        assert connection.cursor().execute(query).fetchall() == [expected]  # as JupySQL does
    sites.write_bytes(sites.read_bytes().replace(b"name", b"nome"))
    with pytest.raises(duckdb.Error, match="is damaged"):
        connection.sql("FROM project.sites").fetchall()
    assert lake.connect().sql("FROM master.genes").fetchall() == [(10,)]
    assert "project.sites is not attached" in caplog.text


def test_a_connection_leaves_nothing_behind(lake):
    served = len(verified_parts._served)
    assert lake.connect(scratch=".").sql("SELECT count(*) FROM project.sites").fetchall() == [(2,)]
    gc.collect()
    assert len(verified_parts._served) <= served
    assert os.listdir() == ["lake"]


def test_tables_are_found_by_column_and_show_their_versions(lake):
    for version in 9, 10:
        lake.save("SELECT name AS Gene_Name FROM project.sites", "master.genes", version=version)
    found = lake.ls(column="NAME")
    assert found["columns"].tolist() == ["Gene_Name", "Gene_Name", "name", "name"]
    assert lake.ls(column="heat")["table"].tolist() == ["project.grid"]
    facts = lake.show("master.genes_9")
    assert (facts["versions"], facts["sources"]) == (["9", "10"], ["project.sites"])
    printed = CliRunner().invoke(commands, ["ls", "--source", "sites", "--lake", "lake"]).output
    assert [line.split("\t")[-1] for line in printed.splitlines()] == [
        "sources",
        *["project.sites"] * 2,
    ]
