"""Polars reads from an Iceberg catalog exactly the rows that the lake has."""

import datetime
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog import load_catalog

import omicwb as ow
import support
from omicwb.lake.iceberg import mirror
from omicwb.lake.layout import Layout
from rest_catalog import serving

pytestmark = pytest.mark.filterwarnings("ignore:Iceberg scan planning")

NOON = datetime.datetime(2024, 5, 1, 12)
IN_PLACE = {
    "gene": pa.array(["tp53", "ATM", None]),
    "sign": pa.array([1, -1, None], pa.int8()),
    "N.reads": pa.array([1 << 60, 2, 3]),
    "score": pa.array([0.5, None, 2.5]),
    "level": pa.array([Decimal("1.25"), None, Decimal("0.5")]),
    "papers": pa.array([["a"], [], None]),
    "place": pa.array([{"start": 1}, {"start": None}, None]),
    "day": pa.array([NOON.date()] * 3),
    "time": pa.array([NOON] * 3),
}
COPIED = {
    "hash": pa.array([(1 << 64) - 1, 0, None], pa.uint64()),
    "depth": pa.array([(1 << 32) - 1, 0, None], pa.uint32()),
    "seen": pa.array([NOON] * 3, pa.timestamp("ns", "Europe/Oslo")),
}


@pytest.fixture
def lake(tmp_path):
    return ow.Lake(tmp_path / "lake")


@pytest.fixture
def database(tmp_path):
    return tmp_path / "catalog.db"


def catalog_at(database):
    return load_catalog("omicwb", uri=f"sqlite:///{database}")


def bag(rows):
    return sorted(map(repr, rows))


def polars_rows(table, *filters):
    """Read an Iceberg table with Polars' own reader."""
    frame = pl.scan_iceberg(table, reader_override="native")
    return frame.filter(pl.lit(True), *filters).collect().to_dicts()


def assert_mirrored(lake, catalog, name="project.t"):
    expected = lake.sql(f"FROM {name}").arrow().to_pylist()
    assert bag(polars_rows(catalog.load_table(name))) == bag(expected)


def runs_of(lake):
    return list(Path(lake.path("project.t")).glob("data-*"))


def test_parquet_is_shown_where_it_lies(lake, database):
    table = lake.save(IN_PLACE, "project.t", layout=Layout(["gene", "score"], ids=["gene"]))
    [published] = lake.publish("project.t", catalog=database)
    iceberg = catalog_at(database).load_table("project.t")
    assert (published.rows, published.files, published.copied) == (3, 1, 0)
    assert [task.file.file_path for task in iceberg.scan().plan_files()] == [
        f"file://{url}" for url in table.files
    ]
    assert polars_rows(published.metadata) == table.to_arrow().to_pylist()
    for condition in pl.col("gene") == "tp53", pl.col("sign") < 0, pl.col("score").is_null():
        assert len(polars_rows(iceberg, condition)) == 1


@pytest.mark.parametrize(("columns", "format"), [(IN_PLACE, "orc"), (COPIED, "parquet")])
def test_other_files_are_copied_with_their_values(lake, database, columns, format):
    table = lake.save(columns, "project.t", format=format)
    [published] = lake.publish("project.t", catalog=database, progress=False)
    assert published.copied == 1
    assert polars_rows(published.metadata) == table.to_arrow().to_pylist()


@pytest.mark.parametrize("k", [21, 32, 41])
def test_kmers_are_shown_as_text(lake, database, tmp_path, k):
    kmers = support.count_bytes(tmp_path, support.fasta(support.reads(20)), k)
    lake.save(kmers, "project.t")
    [published] = lake.publish("project.t", catalog=database, progress=False)
    rows = polars_rows(published.metadata)
    assert {row["kmer"]: row["count"] for row in rows} == support.counts_of(kmers)


def test_a_registered_folder_is_copied_by_workers(lake, database, tmp_path, client):
    for taxon in 9606, 10090:
        (folder := tmp_path / f"hive/tax_id={taxon}").mkdir(parents=True)
        pq.write_table(pa.table({"n": [taxon + 1]}), folder / "0.parquet")
    lake.register(tmp_path / "hive", "project.t", progress=False)
    lake.publish("project.t", catalog=database, progress=False)
    assert_mirrored(lake, catalog_at(database))


def change_in_every_way(lake, check):
    for rows in {"n": [2]}, {"n": [3], "gene": ["ATM"]}, {"n": [0.5], "gene": ["TP53"]}:
        lake.save(rows, "project.t", mode="append")
        check()
    for query in "SELECT 'x' AS n, 1 AS gene", "SELECT 'y' AS n WHERE false", "SELECT 'z' AS n":
        lake.save(query, "project.t", force=True)
        check()


@pytest.mark.parametrize("kind", ["sql", "rest"])
def test_a_published_table_follows_every_commit(lake, database, kind, caplog):
    lake.save({"n": [1]}, "project.t")
    with serving(database) as url:
        lake.publish("project.t", catalog=url if kind == "rest" else database)
        catalog = load_catalog("rest", uri=url) if kind == "rest" else catalog_at(database)
        change_in_every_way(lake, lambda: assert_mirrored(lake, catalog))
        assert len(runs_of(lake)) == len(catalog.load_table("project.t").snapshots()) == 1
        assert not list(Path(lake.url).glob("_iceberg/*/data/*"))
        lake.unpublish("project.t")
    assert lake.publish() == os.listdir(f"{lake.url}/_iceberg") == []
    assert lake.sql("FROM project.t").fetchall() == [("z",)]
    assert not caplog.records


def test_glue_shows_a_lake_on_s3(bucket):
    lake = ow.Lake(f"{bucket}/lake")
    lake.save({"n": [1]}, "project.t")
    lake.publish("project.t", catalog="glue", namespace="lab")
    lake.save({"n": [0.5]}, "project.t", mode="append")
    settings = {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": "us-east-1"}
    settings["py-io-impl"] = "pyiceberg.io.fsspec.FsspecFileIO"
    table = load_catalog("glue", type="glue", **settings).load_table("lab.t")
    assert bag(polars_rows(table)) == bag([{"n": 1.0}, {"n": 0.5}])


def test_a_master_name_shows_the_newest_version_of_each_species(lake, database):
    lake.save({"gene": ["OLD"]}, "master.genes", version=9, taxon=9606)
    lake.publish("master.genes", "master.genes_9", catalog=database)
    lake.save({"gene": ["Trp53"], "mgi": [98834]}, "master.genes", version=8, taxon=10090)
    lake.save({"gene": ["TP53"]}, "master.genes", version=10, taxon=9606)
    for name in "master.genes", "master.genes_9":
        assert_mirrored(lake, catalog_at(database), name)


def test_writers_at_once_add_each_row_once(lake, database):
    lake.save({"n": [0]}, "project.t")
    lake.publish("project.t", catalog=database)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: lake.save({"n": [n]}, "project.t", mode="append"), range(1, 7)))
    assert len(polars_rows(catalog_at(database).load_table("project.t"))) == 7


def test_an_update_that_is_overtaken_does_not_bring_old_rows_back(lake, database, monkeypatch):
    lake.save({"n": [0]}, "project.t")
    lake.publish("project.t", catalog=database)
    commit = mirror._commit_sources

    def overtaken(*args):
        monkeypatch.setattr(mirror, "_commit_sources", commit)
        lake.save({"n": [2]}, "project.t", force=True)
        return commit(*args)

    monkeypatch.setattr(mirror, "_commit_sources", overtaken)
    lake.save({"n": [1]}, "project.t", mode="append")
    assert polars_rows(catalog_at(database).load_table("project.t")) == [{"n": 2}]


def test_files_stay_while_the_catalog_is_away(lake, tmp_path, caplog):
    database = tmp_path / "server/catalog.db"
    database.parent.mkdir()
    lake.save({"n": [1]}, "project.t")
    [old] = lake.publish("project.t", catalog=database)
    database.parent.rename(tmp_path / "away")
    lake.save({"n": [2]}, "project.t", force=True)
    assert "still has the older rows" in caplog.text
    for path in Path(lake.url).rglob("*"):
        os.utime(path, (0, 0))
    assert lake.clean(0) == []
    with pytest.raises(ow.StorageError, match="--force"):
        lake.unpublish("project.t")
    (tmp_path / "away").rename(database.parent)
    assert lake.clean(0) == []
    assert polars_rows(old.metadata) == [{"n": 1}]

    lake.publish()
    assert {Path(leftover.path).suffix for leftover in lake.clean(0)} == {"", ".avro"}
    assert len(runs_of(lake)) == 1
    assert_mirrored(lake, catalog_at(database))


def test_a_tagged_snapshot_keeps_its_files(lake, database):
    lake.save({"n": [1]}, "project.t", format="orc")
    lake.publish("project.t", catalog=database, progress=False)
    table = catalog_at(database).load_table("project.t")
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "paper").commit()
    lake.save({"n": [2]}, "project.t", force=True)
    assert polars_rows(table) == [{"n": 1}]


def test_a_restore_is_followed(lake, database, tmp_path):
    lake.save({"n": [1]}, "project.t")
    lake.backup(tmp_path / "backup", progress=False)
    lake.publish("project.t", catalog=database)
    lake.save({"n": [2]}, "project.t", force=True)
    lake.restore(tmp_path / "backup", force=True, progress=False)
    assert polars_rows(catalog_at(database).load_table("project.t")) == [{"n": 1}]


def test_rows_that_are_not_the_lakes_are_never_dropped(lake, database, tmp_path):
    lake.save({"n": [1]}, "project.t")
    lake.publish("project.t", catalog=database)
    copy = ow.Lake(shutil.copytree(lake.url, tmp_path / "copy"))
    with pytest.raises(ow.ConflictError, match="another table named"):
        copy.publish()
    copy.unpublish("project.t")
    catalog_at(database).load_table("project.t").append(pa.table({"n": [7]}))
    with pytest.raises(ow.ConflictError, match="another engine has written"):
        lake.publish()
    assert len(polars_rows(catalog_at(database).load_table("project.t"))) == 2


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ({"span": [datetime.timedelta(1)]}, {}, "no type for the column span"),
        ({"at": pa.array([1], pa.timestamp("ns"))}, {}, "cannot hold the column at"),
        ({"n": [1]}, {"catalog": "postgresql://ana:secret@127.0.0.1/db"}, "password or token"),
        ({"n": [1]}, {"catalog": "https://secret@127.0.0.1/"}, "password or token"),
        ({"n": [1]}, {"catalog": "http://127.0.0.1/?token=secret"}, "password or token"),
        ({"n": [1]}, {"catalog": "nowhere"}, "no .pyiceberg.yaml names"),
    ],
)
def test_a_refusal_leaves_nothing_published(lake, database, rows, options, message):
    lake.save(rows, "project.t")
    with pytest.raises(ow.OmicwbError, match=message) as refusal:
        lake.publish("project.t", **{"catalog": database, "progress": False} | options)
    assert "secret" not in str(refusal.value)
    assert lake.publish() == []
    assert not catalog_at(database).table_exists("project.t")


def test_the_commands_and_the_stored_record(lake, database):
    lake.save({"n": [1]}, "project.t")
    listed = support.cli("lake", "publish", "project.t", "--catalog", database, "--lake", lake.url)
    assert listed.stdout.splitlines()[1].split("\t")[2:6] == ["project.t", "1", "1", "0"]
    record = Path(lake.url, "_published/project.t.json")
    stored = {"version": 1, "catalog": f"sqlite:///{database}", "table": "project.t"}
    assert json.loads(record.read_text()) == stored
    with pytest.raises(ow.ConflictError, match="lake unpublish"):
        lake.remove("project.t")
    record.write_text(json.dumps(stored | {"version": 2}))
    with pytest.raises(ow.StorageError, match="upgrade"):
        lake.publish()
