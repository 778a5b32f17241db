import errno
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pytest

import omicwb as ow
from omicwb.lake.fs import files
from omicwb.lake.store.commit import Commit
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.parts import write_part
from omicwb.lake.store.table import Table


@pytest.fixture(params=["disk", "disk without links", "s3", "ceph"])
def url(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no hard links here")

    if request.param == "disk without links":
        monkeypatch.setattr(os, "link", refuse)
    store = {"s3": "bucket", "ceph": "ceph_bucket"}.get(request.param, "tmp_path")
    return f"{request.getfixturevalue(store)}/table"


def stage(commit, value, column="x"):
    rows = pa.table({column: [value]})
    with write_part(commit.destination, 0, rows.schema) as part:
        part.write(rows)
        return Manifest("table", [{"name": column, "type": "int64"}], [part.finish({}, {})])


def save(url, value, mode="create", column="x"):
    with Commit(url, mode) as commit:
        commit.publish(stage(commit, value, column))


def values(url):
    found = []
    for file in Table.open(url).parts:
        file.verify()
        with file.open() as parquet:
            found += parquet.read()["x"].to_pylist()
    return found


def test_create_replace_and_append(url):
    save(url, 1)
    with pytest.raises(ow.ConflictError, match="--force"):
        save(url, 2)
    save(url, 3, "replace")
    save(url, 4, "append")
    with pytest.raises(ow.StorageError, match="columns differ"):
        save(url, 5, "append", "y")
    assert values(url) == [3, 4]
    assert len(files.names_in(url)) == 3


@pytest.mark.parametrize("mode", ["create", "replace"])
def test_of_racing_writers_one_wins(url, mode):
    if mode == "replace":
        save(url, -1)
    commits = [Commit(url, mode) for _ in range(6)]

    def race(number):
        try:
            with commits[number] as commit:
                commit.publish(stage(commit, number))
        except ow.ConflictError:
            return []
        return [number]

    with ThreadPoolExecutor(6) as pool:
        winners = [number for won in pool.map(race, range(6)) for number in won]
    assert values(url) == winners
    assert len(winners) == 1
    assert len(files.names_in(url)) == 2


def test_an_append_retries_after_another_but_not_after_a_replace(url):
    with Commit(url, "append") as slow:
        content = stage(slow, 3)
        save(url, 1, "append")
        save(url, 2, "append")
        slow.publish(content)
    assert values(url) == [1, 2, 3]
    with pytest.raises(ow.ConflictError), Commit(url, "append") as slow:
        content = stage(slow, 4)
        save(url, 5, "replace")
        slow.publish(content)
    assert values(url) == [5]


def test_a_killed_run_is_invisible_and_later_removed(url):
    stage(Commit(url).__enter__(), 1)
    with pytest.raises(ow.StorageError, match="not a finished"):
        Table.open(url)
    save(url, 2)
    stage(Commit(url, "replace").__enter__(), 3)
    assert values(url) == [2]
    if not files.is_remote(url):
        assert pd.read_parquet(url)["x"].tolist() == [2]
    save(url, 4, "replace")
    assert len(files.names_in(url)) == 2


def test_an_interrupt_just_after_the_commit_keeps_the_table(url, monkeypatch):
    create = files.create

    def interrupted(*args):
        create(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(files, "create", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(url, 1)
    assert values(url) == [1]


def test_force_touches_only_what_is_ours(tmp_path):
    (tmp_path / "thesis.tex").write_text("draft")
    for target in tmp_path, tmp_path / "thesis.tex":
        with pytest.raises(ow.ConflictError, match="not an omicwb table"):
            save(target, 1, "replace")
    save(tmp_path / "table", 1)
    (tmp_path / "table" / "notes.txt").write_text("mine")
    save(tmp_path / "table", 2, "replace")
    assert (tmp_path / "thesis.tex").read_text() == "draft"
    assert (tmp_path / "table" / "notes.txt").read_text() == "mine"


def test_secrets_in_urls_are_not_shown():
    assert files.redact("cannot read s3://key:secret@lab/a.fq") == "cannot read s3://lab/a.fq"
    assert files.redact("https://host/a.fq?Signature=secret: gone") == "https://host/a.fq gone"
    assert files.redact("s3://lab/lane?.fq") == "s3://lab/lane?.fq"
    assert files.redact("s3://key:sec/ret@lab/a.fq") == "s3://lab/a.fq"


def test_copied_provenance_cannot_disown_the_run(url):
    save(url, 1)
    with Commit(url, "replace") as commit:
        commit.publish(replace(stage(commit, 2), provenance=Table.open(url).manifest.provenance))
    assert values(url) == [2]


def test_a_link_that_is_made_but_reported_as_refused(tmp_path, monkeypatch):
    def as_nfs_may(source, target, link=os.link):
        link(source, target)
        raise FileExistsError

    monkeypatch.setattr(os, "link", as_nfs_may)
    save(tmp_path, 1, "append")
    assert values(tmp_path) == [1]


@pytest.mark.parametrize("damage", ["emptied", "lost"])
def test_without_a_good_manifest_only_force_goes_over_the_data(tmp_path, damage):
    save(tmp_path, 1)
    path = tmp_path / "_manifests" / "00000001.json"
    path.write_text("") if damage == "emptied" else path.unlink()
    with pytest.raises(ow.ConflictError, match="--force"):
        save(tmp_path, 2)
    save(tmp_path, 3, "replace")
    assert values(tmp_path) == [3]


def test_no_table_is_written_inside_another(tmp_path):
    save(tmp_path, 1)
    with pytest.raises(ow.ConflictError, match="inside the table"):
        save(tmp_path / "deep" / "inner", 2)


def test_a_killed_workers_draft_is_not_committed(tmp_path):
    with Commit(tmp_path) as commit:
        writing = files.open_write(f"{commit.destination.folder}/part")
        writing.__enter__()
        commit.publish(stage(commit, 1))
    assert [path.suffix for path in tmp_path.glob("data-*/*")] == [".parquet"]
