"""A scan as a Dask collection: on threads, and on workers that are processes."""

import json
import os

import dask
import dask.bag
import pandas as pd
import pytest
from distributed import Client

import omicwb as ow
from annotating import proteins, write_fasta
from omicwb.lake.fs import files

PROTEINS = proteins(48)


@pytest.fixture
def expected(models):
    return ow.annotate.scan(PROTEINS, models, use_lookup=False).to_arrow()


def labels(*collections):
    keys = {key for one in collections for key in one.__dask_graph__()}
    return [dask.utils.key_split(key) for key in keys]


def test_building_writes_nothing(models, tmp_path, expected):
    path = write_fasta(tmp_path / "p.faa", PROTEINS)
    output, plot = tmp_path / "out.tsv", ("p1", tmp_path / "p1.svg")
    lazy = ow.annotate.scan(path, models, output, plot=plot, scratch=tmp_path, compute=False)
    assert dask.is_dask_collection(lazy)
    assert list(tmp_path.iterdir()) == [path]
    assert lazy.compute().to_arrow() == expected
    assert output.read_text().count("\n") == len(expected)
    assert lazy.compute(scheduler="sync").summary.cached == {"sim": 48}
    output.write_text(output.read_text() + "a note of the user's\n")
    with pytest.raises(ow.OmicwbError, match="exists"):
        lazy.compute()


def test_common_work_is_shared(models, lake, tmp_path):
    def scan(**options):
        return ow.annotate.scan(PROTEINS, models, threads=2, compute=False, **options)

    scans = scan(), scan(output=tmp_path / "a.json"), scan(options={"sim": {"evalue": 1e-3}})
    assert scan().key == scans[0].key
    counts = [labels(*scans).count(label) for label in ("read", "join", "search", "annotate")]
    assert counts == [1, 2, 4, 3]
    plain, written, other = dask.compute(*scans)
    assert plain.summary.run == written.summary.run != other.summary.run
    assert ow.Lake(lake)["annotate.attempts"].to_pandas().sequences.sum() == 2 * 48


def test_a_changed_input_is_other_work(models, tmp_path):
    path = write_fasta(tmp_path / "p.faa", PROTEINS)
    before = ow.annotate.scan(path, models, compute=False)
    write_fasta(path, proteins(3))
    assert ow.annotate.scan(path, models, compute=False).key != before.key


def test_a_table_without_the_look_up(models, lake, expected):
    frame = pd.DataFrame({"id": list(PROTEINS), "sequence": list(PROTEINS.values())})
    lazy = ow.annotate.scan(frame, models, use_lookup=False, compute=False)
    assert lazy.compute().to_arrow() == expected
    assert not lake.exists()


def test_a_pipe_is_refused(models, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ow.UsageError, match="only once"):
        ow.annotate.scan(tmp_path / "pipe", models, compute=False)


def test_worker_processes(models, lake, tmp_path, expected, monkeypatch):
    (tmp_path / "entries.json").write_text(json.dumps({"SIM1": {"integrated": "IPR1"}}))
    bag = dask.bag.from_sequence(list(PROTEINS.items()), npartitions=3)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, **settings) as client:
        monkeypatch.chdir(tmp_path)
        lazy = ow.annotate.scan(bag, models, "out.tsv", compute=False).persist()
        rows = dask.delayed(lambda matches: len(matches.to_arrow()))(lazy)
        matches, count = dask.compute(lazy, rows)
        workers = set(ow.Lake(lake)["annotate.attempts"].to_pandas().worker)
        assert {int(name.split(":")[1]) for name in workers} == set(client.run(os.getpid).values())

        inputs = {"p1": PROTEINS["p1"], "giant": "MKVE" * 25_001}
        with pytest.raises(ow.annotate.IncompleteError, match="giant in sim") as caught:
            ow.annotate.scan(inputs, models, interpro=tmp_path, compute=False).compute()
    assert matches.to_arrow() == expected
    assert count == len(expected) == (tmp_path / "out.tsv").read_text().count("\n")
    assert caught.value.matches.to_arrow()["interpro"].to_pylist() == ["IPR1"]


def test_a_lake_and_an_output_on_s3(models, expected, client, bucket):
    lazy = ow.annotate.scan(
        PROTEINS, models, f"{bucket}/a.tsv", lake=f"{bucket}/lake", compute=False
    )
    assert lazy.compute().to_arrow() == expected
    assert files.read_bytes(f"{bucket}/a.tsv").count(b"\n") == len(expected)
