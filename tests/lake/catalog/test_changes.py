"""A change to a table reaches no further than it should, and loses no one's rows."""

import os
import stat
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import omicwb as ow
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.layout import Layout
from omicwb.lake.store import manifest, trees
from omicwb.lake.store.commit import Commit
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.tables.sorted_parts import write_sorted
from support import ROOT

KMERS = Manifest("kmers", [], [])


@pytest.fixture(params=["tmp_path", "bucket"])
def lake(request):
    return ow.Lake(f"{request.getfixturevalue(request.param)}/lake")


@pytest.fixture
def disk(tmp_path):
    return ow.Lake(tmp_path / "lake")


def append(lake, *numbers):
    return [lake.save({"n": [n]}, "project.t", mode="append") for n in numbers][-1]


def numbers(lake):
    return lake.table("project.t").to_arrow()["n"].to_pylist()


def publish(url, content=KMERS):
    with Commit(url, "replace") as commit:
        commit.publish(content)


def test_a_path_cannot_get_round_a_lakes_rules(lake):
    master = lake.save({"n": [1]}, "master.genes", version=1)
    theirs = lake.save({"n": [1]}, "project.theirs", owner="ben")
    refusals = {
        master.url: "master zone",
        f"{master.url}/inner": "inside the table",
        f"{lake.url}/master/genes-2": "master zone",
        theirs.url: "belongs to ben",
        append(lake, 1).url: "kind table, not kmers",
    }
    for url, message in refusals.items():
        with pytest.raises(ow.ConflictError, match=message):
            publish(url)
    assert [master.to_arrow().num_rows, theirs.to_arrow().num_rows, numbers(lake)] == [1, 1, [1]]


def test_a_folder_named_raw_need_not_be_a_zone(tmp_path):
    for _ in range(2):
        publish(tmp_path / "raw" / "sample-1")
    assert manifest.current_number(f"{tmp_path}/raw/sample-1") == 2


@pytest.mark.parametrize("how", [{"force": True}, {"mode": "append"}])
def test_a_private_table_stays_private(disk, how):
    folder = Path(append(disk, 1).url)
    for path in folder.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    disk.save({"n": [2]}, "project.t", **how)
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")} == {0o700, 0o600}


READS = {
    "query": lambda lake: lake.sql("FROM project.t WHERE n > 0"),
    "pandas": lambda lake: lake.sql("FROM project.t").df().query("n > 0"),
    "table": lambda lake: lake.table("project.t"),
    "table in pandas": lambda lake: lake.table("project.t").to_pandas(),
    "table in Arrow": lambda lake: lake.table("project.t").to_arrow(),
    "dask": lambda lake: lake.table("project.t").to_dask().query("n > 0"),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_rewrite_loses_no_append(disk, read):
    append(disk, 1)
    stale = read(disk)
    append(disk, 2)
    with pytest.raises(ow.ConflictError, match="appended"):
        disk.save(stale, "project.t", force=True, progress=False)
    with pytest.raises(ow.ConflictError, match="appended"):
        ow.polystore.cast(disk, stale, "relational", name="project.t", force=True)
    assert disk.save(stale, "project.other", progress=False).rows == 1
    disk.save(read(disk), "project.t", force=True, progress=False)
    assert sorted(numbers(disk)) == [1, 2]


def test_a_frame_may_replace_its_table_twice(lake):
    append(lake, 1, 2)
    frame = lake.sql("FROM project.t").df()
    for count in 2, 1:
        assert lake.save(frame[:count], "project.t", force=True).rows == count


class KilledError(BaseException):
    pass


@pytest.mark.parametrize("then", ["remove", "clean", "save"])
def test_a_removal_that_is_stopped_at_any_step_is_finished(lake, monkeypatch, then):
    def counted(delete):
        def step(url):
            if "/project/t/" in url and not next(allowed, False):
                raise KilledError
            delete(url)

        return step

    for steps in range(3):  # a run's folder, its manifest and the marker
        url, allowed = append(lake, 1).url, iter([True] * steps)
        with monkeypatch.context() as patch, pytest.raises(KilledError):
            patch.setattr(files, "remove", counted(files.remove))
            patch.setattr(files, "remove_tree", counted(files.remove_tree))
            lake.remove("project.t")
        assert "project.t" not in lake
        assert lake.verify(progress=False) == []
        if then == "save":
            assert append(lake, 2).rows == 1
        lake.clean() if then == "clean" else lake.remove("project.t")
        assert not trees.files_under(url)


@pytest.mark.parametrize("made_again", [False, True])
def test_an_append_does_not_outlive_its_table(lake, made_again):
    append(lake, 1)
    late, rows = lake.writer("project.t", mode="append"), pa.table({"n": [2]})
    lake.remove("project.t")
    if made_again:
        append(lake, 3)
    with pytest.raises(ow.ConflictError, match="was removed"), late:
        late.finish(write_sorted(late.destination, 0, rows, Layout()), rows.schema, layout=Layout())
    assert lake.verify(progress=False) == []
    assert numbers(lake) == [3] if made_again else "project.t" not in lake


def test_many_appends_are_small_and_survive_a_backup(disk, tmp_path):
    backup = ow.Lake(tmp_path / "backup")
    for first in range(0, 150, 50):
        table = append(disk, *range(first, first + 50))
        assert table.rows == first + 50
        assert disk.backup(backup.url, progress=False)[0].status == "copied"
    listed = [len(manifest.read_head(table.url, n).parts) for n in range(1, 151)]
    assert sum(listed) < 150 * manifest.FEW_PARTS
    assert len(os.listdir(f"{table.url}/_manifests")) < manifest.BUNDLE
    assert disk.clean(older_than=0) == []
    assert numbers(disk) == list(range(150))
    append(backup, *range(150, 170))
    assert numbers(backup) == list(range(170))

    os.remove(manifest.path_of(table.url, 150))
    with pytest.raises(ow.ConflictError, match="lost their manifest"):
        append(disk, 0)


def test_a_lost_or_changed_link_of_the_chain_is_refused_and_restored(disk, tmp_path):
    url = append(disk, *range(20)).url
    disk.backup(tmp_path / "backup", progress=False)
    link = Path(manifest.path_of(url, manifest.read_head(url, 20).follows["number"]))
    head = Path(manifest.path_of(url, 20))
    sound, text = manifest.read(url, 20), head.read_bytes()
    for at in range(len(text)):
        head.write_bytes(text[:at] + bytes([text[at] ^ 1 << at % 7]) + text[at + 1 :])
        try:
            assert manifest.read(url, 20) == sound
        except ow.StorageError as error:
            assert "damaged" in str(error) or "upgrade" in str(error)
    head.write_bytes(text)
    link.unlink()
    with pytest.raises(ow.StorageError, match="missing"):
        numbers(disk)
    assert disk.restore(tmp_path / "backup", progress=False)[0].status == "repaired"
    assert numbers(disk) == list(range(20))


def test_the_stored_chain_of_manifests_opens():
    assert numbers(ow.Lake(ROOT / "tests/lake-2")) == list(range(18))


@pytest.mark.parametrize("name", ["with spaces.csv", "from 2024.tsv", "(1) a.csv", "project.csv"])
def test_a_file_is_not_taken_for_sql(disk, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_text("gene\tn\nTP53\t1\n")
    assert disk.save(name, "project.t").to_arrow().to_pylist() == [{"gene": "TP53", "n": 1}]


def test_a_saved_file_takes_the_table_options(disk, tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n3,4\n")
    table = disk.save(tmp_path / "a.csv", "project.t", header=False, text="column1")
    assert table.to_arrow().to_pydict() == {"column1": ["1", "3"], "column2": [2, 4]}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://host/a.csv?secret", "https://host/a.csv"),
        ("https://host/a.csv?format=csv;token=secret", "https://host/a.csv"),
        ("https://host/a.csv;jsessionid=secret", "https://host/a.csv"),
        ("HTTPS://host/a.csv#secret", "HTTPS://host/a.csv"),
        ("https://secret@host/a.csv", "https://host/a.csv"),
        ("ftp://ana:se@c?ret@host/a.csv", "ftp://host/a.csv"),
        ("ftp://ana:sec#ret@host/a.csv", "ftp://host/a.csv"),
        ("http://host:80/a?mail=ana@lab&key=secret", "http://host:80/a"),
        ("http://host?mail=ana@lab&key=secret", "http://host"),
        ("f(['http://a/x?secret','http://u:secret@b/y'])", "f(['http://a/x','http://b/y'])"),
        ("s3://lab/book.xlsx#Sheet1", "s3://lab/book.xlsx#Sheet1"),
    ],
)
def test_no_part_of_a_url_keeps_a_secret(text, shown):
    assert files.redact(text) == shown


def test_a_parquet_file_of_long_rows_is_read_in_small_batches(tmp_path):
    rows = pa.table({"sequence": [f"{n}{'ACGT' * 25_000}" for n in range(150)]})
    pq.write_table(rows, tmp_path / "a.parquet", row_group_size=100)
    with frames.reading([str(tmp_path / "a.parquet")]) as (_, batches):
        batches = list(batches)
    assert pa.Table.from_batches(batches) == rows
    assert max(batch.nbytes for batch in batches) < 1.1 * frames.BATCH_BYTES
