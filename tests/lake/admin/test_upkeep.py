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
from omicwb.lake.catalog import listings
from omicwb.lake.fs import files
from omicwb.lake.layout import Layout
from omicwb.lake.store import leases, trees
from omicwb.lake.store.commit import Commit
from omicwb.lake.tables.sorted_parts import write_sorted

ROWS = pa.table({"x": [1, 2]})
WRITER = """
import sys, omicwb as ow
from omicwb.lake.store.parts import write_file
from omicwb.lake.scratch.temporary import scratch_folder
lake = ow.Lake(sys.argv[1])
with lake.writer("master.x", version=2) as writer, scratch_folder(lake.url):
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
    run, scratch = lake.clean()
    assert (run.bytes, "scratch" in scratch.path) == (5, True)
    assert trees.files_under(lake.url) == before
    assert lake.save(ROWS, "master.x", version=2).rows == 2


def test_many_tables_on_s3_are_listed_and_cleaned_from_few_requests(bucket, monkeypatch):
    """Pages end within folders, one of which has more files than a page."""
    lake, names = ow.Lake(bucket), ["a", "a0", "a_b", "b", "big", "c", "d", "e"]
    for name in names:
        lake.save(ROWS, f"project.{name}")
    lake.save(ROWS, "project.b", mode="append")
    for at in range(8):
        files.write_bytes(f"{lake.path('project.big')}/notes/{at}", b"")
    assert files.read_bytes(f"{lake.path('project.big')}/notes/0") == b""
    with pytest.raises(ZeroDivisionError), lake.writer("project.d", mode="append") as failed:
        raise ZeroDivisionError
    files.write_bytes(f"{failed.destination.folder}/late", b"123")
    listed, leftovers = lake.ls(), lake.clean(dry_run=True)
    monkeypatch.setattr(listings, "PAGE_KEYS", 7)
    monkeypatch.setattr(listings, "TABLES_PER_PAGE", 1)
    seen = {key.name: x.number for key, x in listings.survey(lake.url, lake.all()).items()}
    assert seen == {"a": 1, "a0": 1, "a_b": 1, "c": 1, "d": 1, "e": 1}
    monkeypatch.setattr(listings, "PAGE_KEYS", 11)
    assert listings.survey(lake.url, lake.all())[lake["project.b"].key].number == 2
    assert lake.ls().equals(listed) and list(listed["table"]) == [f"project.{x}" for x in names]
    assert lake.clean() == leftovers == [(failed.destination.folder, 3)]
    assert lake.verify(progress=False) == []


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


def test_a_writer_whose_files_were_cleaned_replaces_nothing(lake):
    lake.save(ROWS, "project.x")
    with pytest.raises(ow.StorageError, match="were removed"):  # noqa: SIM117
        with lake.writer("project.x", mode="replace") as writer:
            parts = write_sorted(writer.destination, 0, ROWS[:1], Layout())
            files.remove(writer.destination.url_of(parts[0].path.partition("/")[2]))
            writer.finish(parts, ROWS.schema)
    assert lake.table("project.x").to_arrow() == ROWS


def test_a_failed_runs_late_files_on_s3_are_leftovers_and_no_damage(bucket):
    lake = ow.Lake(bucket)
    with pytest.raises(KeyError), lake.writer("master.x", version=1) as writer:
        raise KeyError
    write_sorted(writer.destination, 0, ROWS, Layout())
    assert lake.verify(progress=False) == []
    assert len(lake.clean()) == 1
    assert not trees.files_under(lake.url)


def test_nothing_is_written_over_a_lost_manifest(lake):
    for _ in range(2):
        table = lake.save(ROWS, "project.x", mode="append")
    for number in 2, 1:
        files.remove(f"{table.url}/_manifests/{number:08d}.json")
        assert "no manifest" in lake.verify(progress=False)[0].cause
        with pytest.raises(ow.ConflictError, match="lost their manifest"):
            lake.save(ROWS, "project.x", mode="append")
    assert all(map(files.exists, table.files))


def test_rm_takes_only_the_table_named_and_not_from_a_writer(lake):
    table, longer = lake.save(ROWS, "project.x"), lake.save(ROWS, "project.x2")
    with pytest.raises(ow.StorageError, match=r"no table project\.x for taxon"):
        lake.remove("project.x", taxon=10090)
    with lake.writer("project.x", mode="append") as writer:
        write_sorted(writer.destination, 0, ROWS, Layout())
        with pytest.raises(ow.ConflictError, match="another run is writing"):
            lake.remove("project.x")
    overwrite(f"{table.url}/_manifests/00000001.json", b"damaged")
    lake.remove("project.x")
    assert not trees.files_under(table.url)
    assert longer.to_arrow() == ROWS


def test_copies_lose_no_files_and_count_no_row_twice(tmp_path):
    lake, backup = ow.Lake(tmp_path / "a"), ow.Lake(tmp_path / "b")

    def backed_up(**options):
        return lake.backup(backup.url, progress=False, **options)[0].status

    lake.save(ROWS, "project.x")
    assert backed_up() == "copied"
    lake.save(ROWS[:1], "project.x", force=True)
    assert backed_up(catalog_only=True) == "failed"
    assert backup.table("project.x").to_arrow() == ROWS
    lake.remove("project.x")
    lake.save(ROWS[1:], "project.x")
    assert (backed_up(), backed_up(force=True)) == ("failed", "copied")
    lake.save(ROWS, "project.x", mode="append")
    assert (backed_up(), backup.table("project.x").to_arrow().num_rows) == ("copied", 3)
    lake.remove("project.x")
    lake.save(ROWS, "project.x", taxon=9606)
    assert statuses(lake.restore(backup.url, progress=False)) == {"project.x": "failed"}
    assert lake.sql("FROM project.x").arrow().num_rows == 2
