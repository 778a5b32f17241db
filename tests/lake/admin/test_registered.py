"""A registered folder gives the rows that its files hold now."""

import io
import os
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

import omicwb as ow
from omicwb.lake.fs import files
from omicwb.lake.store import manifest
from omicwb.lake.tables import registered


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    is_local = request.param == "disk"
    return f"{tmp_path if is_local else request.getfixturevalue('bucket')}/outside"


@pytest.fixture
def lake(tmp_path):
    return ow.Lake(tmp_path / "lake")


def write(url, *levels, column="level", writer=pq):
    plain = {"compression": "none"} if writer is pq else {}
    writer.write_table(pa.table({column: levels}), data := io.BytesIO(), **plain)
    files.make_folder(url.rpartition("/")[0])
    files.write_bytes(url, data.getvalue())


def levels(lake, where="true", name="project.levels"):
    query = f"SELECT level FROM {name} WHERE {where} ORDER BY level"
    return [level for (level,) in lake.sql(query).fetchall()]


@pytest.mark.parametrize("writer", [pq, orc])
def test_files_that_are_added_rewritten_and_removed(lake, folder, writer):
    write(f"{folder}/day=1/a", 5, 6, writer=writer)
    table = lake.register(folder, "master.levels", version=1)
    assert levels(lake, name="master.levels") == [5, 6]
    write(f"{folder}/day=2/b", 3, writer=writer)
    assert levels(lake, "day = 2", "master.levels") == [3]
    write(f"{folder}/day=1/a", 7, 8, writer=writer)
    assert writer is orc or files.size(f"{folder}/day=1/a") == table.manifest.parts[0].bytes
    assert levels(lake, "level = 7", "master.levels") == [7]
    assert table.read({"level": 8}).to_pylist() == [{"level": 8, "day": 1}]
    files.remove(f"{folder}/day=2/b")
    assert levels(lake, name="master.levels") == [7, 8]
    assert table.rows == len(table.to_pandas()) == len(table.to_dask()) == 2
    assert len(table.to_dask(where={"level": 99})) == 0


def test_unchanged_files_are_not_read_again(lake, folder, monkeypatch):
    write(f"{folder}/a.parquet", 1)
    lake.register(folder, "project.levels")
    monkeypatch.setattr(registered, "survey", None)
    assert levels(lake) == [1]


def test_a_rewrite_that_keeps_size_and_date(lake, tmp_path):
    write(path := f"{tmp_path}/outside/a.parquet", 1, 2)
    lake.register(tmp_path / "outside", "project.levels")
    before = os.stat(path)
    write(path, 7, 8)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert levels(lake, "level = 7") == [7]


def test_a_single_file_takes_no_siblings(lake, folder):
    write(f"{folder}/a.parquet", 1)
    lake.register(f"{folder}/a.parquet", "project.levels")
    write(f"{folder}/b.parquet", 2)
    write(f"{folder}/a.parquet", 3)
    assert levels(lake) == [3]


@pytest.mark.parametrize(
    ("path", "column", "value", "cause"),
    [
        ("day=2/b", "other", "x", "another format or columns"),
        ("day=last/b", "id", "x", "other partitions"),
        ("day=2/b", "id", "X", "capitals in id"),
    ],
)
def test_a_file_that_does_not_fit(lake, tmp_path, path, column, value, cause):
    write(f"{tmp_path}/outside/day=1/a", "x", column="id")
    table = lake.register(tmp_path / "outside", "project.levels")
    write(f"{tmp_path}/outside/{path}", value, column=column)
    with pytest.raises(ow.InputError, match=f"{cause}.*register the folder again"):
        table.to_arrow()
    assert list(lake.ls()["table"]) == ["project.levels"]
    lake.remove("project.levels")


def register_without_stamps(lake, path):
    """Register as the first releases did, which recorded neither stamps nor `is_folder`."""
    table = lake.register(path, "project.levels")
    for properties in table.properties, *(part.properties for part in table.manifest.parts):
        properties.pop("is_folder", None)
        properties.pop("stamp", None)
    files.write_bytes(manifest.path_of(table.url, 1), replace(table.manifest).encode())


def test_a_folder_without_stamps(lake, tmp_path):
    write(f"{tmp_path}/outside/a.parquet", 1)
    write(f"{tmp_path}/outside/b.parquet", 2)
    register_without_stamps(lake, tmp_path / "outside")
    write(f"{tmp_path}/outside/a.parquet", 7)
    write(f"{tmp_path}/outside/c.parquet", 9)
    assert levels(lake, "level > 1") == [2, 7, 9]


def test_one_file_without_stamps_may_have_been_a_folder(lake, tmp_path):
    write(f"{tmp_path}/a.parquet", 1)
    register_without_stamps(lake, tmp_path / "a.parquet")
    assert levels(lake) == [1]
    write(f"{tmp_path}/b.parquet", 2)
    with pytest.raises(ow.InputError, match="has gained files"):
        levels(lake)
    os.utime(tmp_path / "b.parquet", (0, 0))
    assert levels(lake) == [1]
