import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest

import omicwb as ow
from omicwb.lake import files, leases, trees
from omicwb.lake.commit import Commit
from omicwb.lake.layout import Layout
from omicwb.lake.writing import write_sorted

ROWS = pa.table({"x": [1, 2]})
WRITER = """
import sys, omicwb as ow
from omicwb.lake.parts import write_file
with ow.Lake(sys.argv[1]).writer("master.x", version=2) as writer:
    with write_file(writer.destination, "part") as file:
        file.write(b"12345")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=["disk", "s3"])
def lake(request, tmp_path):
    return ow.Lake(request.getfixturevalue("bucket") if request.param == "s3" else tmp_path / "a")


def statuses(outcomes):
    return {outcome.table: outcome.status for outcome in outcomes}


def overwrite(url, data):
    with files.open_write(url) as file:
        file.write(data)


def test_a_killed_writer_shows_nothing_and_only_then_is_cleaned(lake):
    lake.save(ROWS, "master.x", version=1)
    before = trees.files_under(lake.url)
    command = [sys.executable, "-c", WRITER, lake.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        assert lake.clean(older_than=0) == []
        writer.kill()
    assert lake.table("master.x").version == "1"
    assert list(lake.ls()["table"]) == ["master.x_1"]
    assert lake.verify(progress=False) == []
    assert lake.clean(dry_run=True) == lake.clean(dry_run=True) != []
    assert [leftover.bytes for leftover in lake.clean()] == [5]
    assert trees.files_under(lake.url) == before
    assert lake.save(ROWS, "master.x", version=2).rows == 2


def test_clean_spares_an_append_that_others_have_overtaken(lake):
    with lake.writer("project.log", mode="append") as slow:
        parts = write_sorted(slow.destination, 0, ROWS, Layout())
        lake.save(ROWS, "project.log", mode="append")
        assert lake.clean(older_than=0) == []
        slow.finish(parts, ROWS.schema, layout=Layout())
    assert lake.sql("SELECT sum(x) FROM project.log").fetchall() == [(6,)]


def test_writers_elsewhere_are_judged_by_their_silence(tmp_path):
    lake = ow.Lake(tmp_path)
    with lake.writer("project.x") as writer, Commit(lake.path("project.y")) as plain:
        lease = Path(leases.path_of(lake.url, writer.destination.final_name))
        for hours, removed in (0, 0), (23, 0), (25, 2):
            then = time.time() - hours * 3600
            lease.write_text(json.dumps({"machine": "node7", "pid": 2**22 + 1, "time": then}))
            os.utime(plain.destination.folder, (then, then))
            assert len(lake.clean(older_than=24 if hours else 0)) == removed


def test_verify_finds_damage_and_restore_mends_it(lake, tmp_path):
    kept = lake.save(ROWS, "master.kept", version=1, layout=Layout(["x", "-x"]))
    hurt = lake.save(ROWS, "master.hurt", version=1, format="orc")
    lost = lake.save(ROWS, "ana.lost")
    lake.save(ROWS, "ana.newer")
    assert set(statuses(lake.backup(tmp_path / "b", progress=False)).values()) == {"copied"}
    lake.save(ROWS, "ana.newer", mode="append")
    overwrite(hurt.files[0], files.read_bytes(hurt.files[0])[::-1])
    overwrite(f"{kept.url}/_manifests/00000001.json", b"{}")
    files.remove(lost.files[0])
    assert sorted(x.table for x in lake.verify(progress=False)) == ["ana.lost", hurt.id, kept.id]
    assert lake.clean(older_than=0) == []
    assert statuses(lake.backup(tmp_path / "c", progress=False))[hurt.id] == "failed"
    assert statuses(lake.restore(tmp_path / "b", progress=False)) == {
        **dict.fromkeys(["ana.lost", hurt.id, kept.id], "repaired"),
        "ana.newer": "kept",
    }
    assert lake.verify(progress=False) == []
    assert lake.table("ana.newer").rows == 4
    for status in "copied", "unchanged":
        outcomes = lake.restore(tmp_path / "b", "ana.newer", force=True, progress=False)
        assert statuses(outcomes) == {"ana.newer": status}
    assert lake.table("ana.newer").to_arrow() == ROWS


def test_a_backup_follows_its_lake_and_no_other(tmp_path):
    lake, other, backup = (ow.Lake(tmp_path / name) for name in "abc")
    other.save(ROWS, "project.x")
    for _ in range(2):
        lake.save(ROWS, "project.x", mode="append")
        lake.save(ROWS, "project.x", mode="append")
        assert statuses(lake.backup(backup.url)) == {"project.x": "copied"}
    assert statuses(lake.backup(backup.url)) == {"project.x": "unchanged"}
    assert statuses(other.backup(backup.url)) == {"project.x": "failed"}
    assert statuses(other.restore(backup.url)) == {"project.x": "kept"}
    shutil.rmtree(lake.url)
    lake.restore(backup.url)
    assert lake.sql("SELECT count(*) FROM project.x").fetchall() == [(8,)]


def test_lost_manifests_come_back_from_a_catalog_only_backup(tmp_path):
    lake, empty = ow.Lake(tmp_path / "a"), ow.Lake(tmp_path / "c")
    table = lake.save(ROWS, "master.x", version=1)
    lake.backup(tmp_path / "b", catalog_only=True)
    assert not list((tmp_path / "b").rglob("*.parquet"))
    shutil.rmtree(f"{table.url}/_manifests")
    for path in Path(table.url).rglob("*"):
        os.utime(path, (0, 0))
    assert lake.clean(older_than=0) == []
    assert "no manifest" in lake.verify()[0].cause
    assert statuses(lake.restore(tmp_path / "b")) == {"master.x_1": "copied"}
    assert lake.table("master.x").to_arrow() == ROWS
    assert statuses(empty.restore(tmp_path / "b")) == {"master.x_1": "failed"}
    assert "master.x" not in empty
