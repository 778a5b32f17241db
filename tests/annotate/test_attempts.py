"""Failing batches are tried again, narrowed, and never cost the other results."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest

import omicwb as ow
from annotating import proteins, write_fasta
from omicwb.annotate import job, libraries
from omicwb.annotate.libraries.own import Own
from omicwb.cli import main

PROTEINS = proteins(24)


def table(lake, name):
    return ow.Lake(lake).table(f"annotate.{name}").to_pandas()


def before_each_search(monkeypatch, action):
    class Troubled(Own):
        def search(self, proteins):
            action(proteins)
            return Own.search(self, proteins)

    monkeypatch.setitem(libraries.KINDS, "sim", type("Own", (Troubled,), {"NAME": "sim"}))


def test_dead_letter(models, lake, tmp_path, capsys):
    giant = "MKVE" * 25_001
    path = write_fasta(tmp_path / "p.faa", PROTEINS | {"giant": giant, "twin": giant})
    command = ["annotate", str(path), "-l", f"sim={models['sim']}", "-t1", "--force"]
    assert main([*command, "-o", str(tmp_path / "out.tsv")]) == 1
    message = capsys.readouterr().err
    assert "giant in sim: it has 100,004 residues" in message
    assert (tmp_path / "out.tsv").read_text().count("\n") == 36
    assert table(lake, "dead_letters").id.tolist() == ["giant", "twin"]
    attempts = table(lake, "attempts")
    failed = attempts[attempts.outcome == "failed"]
    assert sorted(failed[failed.sequences == 25].attempt) == [1, 2, 3]
    assert sorted(failed[failed.sequences == 1].attempt) == [1, 2, 3]
    assert attempts[attempts.outcome == "done"].sequences.sum() == 24
    assert attempts.worker.str.endswith(f":{os.getpid()}").all()
    assert attempts.started.notna().all()
    assert main(command) == 1
    assert "sim: 24 from the look-up, 1 searched" in capsys.readouterr().err


def test_passing_fault(models, lake, monkeypatch):
    faults = [MemoryError(), OSError("a disk hiccup")]

    def fail(_):
        if faults:
            raise faults.pop()

    before_each_search(monkeypatch, fail)
    assert ow.annotate.scan(PROTEINS, models, threads=1).summary.matched == 21
    assert table(lake, "attempts").sort_values("attempt").outcome.tolist() == [
        "failed",
        "failed",
        "done",
    ]


@pytest.mark.parametrize("error", [ow.StorageError("disk full"), RuntimeError("disk full")])
def test_general_fault_ends_the_run(models, lake, monkeypatch, error):
    def fail(_):
        raise error

    before_each_search(monkeypatch, fail)
    monkeypatch.setattr(job, "MOST_FAILURES", 5)
    with pytest.raises(ow.OmicwbError, match="disk full"):
        ow.annotate.scan(PROTEINS, models, threads=1)
    assert not ow.Lake(lake).exists("annotate.dead_letters")


def test_finished_batches_outlive_the_run(models, lake, monkeypatch):
    searched = []

    def interrupt(batch):
        if len(searched) == 2:
            while not ow.Lake(lake).exists("annotate.matches"):  # stored while the run goes on
                time.sleep(0.01)
            raise KeyboardInterrupt
        searched.append(len(batch))

    monkeypatch.setattr(job, "CHECKPOINT", 0.01)
    monkeypatch.setattr(job, "LEAST_RESIDUES", 1)
    monkeypatch.setattr(Own, "BATCH_RESIDUES", 500)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_each_search(patch, interrupt)
        ow.annotate.scan(PROTEINS, models, threads=1)
    assert ow.annotate.scan(PROTEINS, models).summary.cached == {"sim": sum(searched)}


def test_runs_side_by_side(models):
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: ow.annotate.scan(PROTEINS, models).to_arrow(), range(3)))
    assert runs == [ow.annotate.scan(PROTEINS, models).to_arrow()] * 3
    assert len(runs[0]) == 36


def test_protein_that_kills_its_worker(models, lake, monkeypatch):
    from distributed import Client

    poison, inputs = PROTEINS["p1"], {x: PROTEINS[x] for x in ("p1", "p2")}
    before_each_search(monkeypatch, lambda batch: poison in batch and os._exit(1))
    monkeypatch.setattr(job, "TRIES", 1)  # a worker takes seconds to start again
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        Client(n_workers=1, threads_per_worker=1, **settings),
        pytest.raises(ow.annotate.IncompleteError, match="p1 in sim: its worker died") as caught,
    ):
        ow.annotate.scan(inputs, models)
    assert caught.value.matches.to_pandas().id.tolist() == ["p2"]
    assert sorted(table(lake, "attempts").outcome) == ["done", "lost", "lost"]
