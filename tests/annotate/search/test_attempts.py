"""Failing batches are tried again, narrowed, and never cost the other results."""

import gc
import math
import os
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest

import omicwb as ow
from annotating import proteins, write_fasta
from omicwb.annotate import libraries
from omicwb.annotate.hmm import hmmer3
from omicwb.annotate.libraries.own import Own
from omicwb.annotate.search import job, lookup
from omicwb.cli import main
from omicwb.lake.catalog.writer import Writer
from support import damaging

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


@pytest.mark.parametrize("overtaken", ["libraries", "matches"])
@pytest.mark.parametrize("theirs", [slice(12, 24), slice(0, 20)], ids=["apart", "overlapping"])
def test_runs_that_commit_at_once_store_no_row_twice(models, lake, monkeypatch, overtaken, theirs):
    finish, names = Writer.finish, list(PROTEINS)
    others = [{name: PROTEINS[name] for name in names[theirs]}]

    def overtake(writer, *args, **options):
        if writer.key.name == overtaken and others:
            ow.annotate.scan(others.pop(), models)
        return finish(writer, *args, **options)

    monkeypatch.setattr(Writer, "finish", overtake)
    ours = {name: PROTEINS[name] for name in names[:12]}
    found = ow.annotate.scan(ours, models).to_arrow()
    assert not others
    assert found == ow.annotate.scan(ours, models, use_lookup=False).to_arrow()
    rows = table(lake, "matches")
    assert rows.md5.nunique() == theirs.stop
    assert not rows.duplicated().any()
    assert len(table(lake, "libraries")) == 1
    assert len(list(lake.rglob("*.parquet"))) == sum(
        len(ow.Lake(lake).table(f"annotate.{x}").files)
        for x in ("matches", "libraries", "attempts")
    )


@pytest.mark.parametrize("ending", [".batch", ".rows"])
def test_damaged_scratch_never_reaches_the_lake(models, lake, ending):
    with damaging(ending + "$"), pytest.raises(ow.StorageError, match="is damaged"):
        ow.annotate.scan(PROTEINS, models)
    assert not ow.Lake(lake).exists("annotate.matches")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--plot p99 new.png", "no protein has the id"),
        ("--plot p1 new.jpg", "end a plot's name"),
        ("--plot p1 old.png", "exists"),
        ("--plot p1 old.png --force", "not this command's"),
        ("--plot p1 absent/new.png", "no such file or folder"),
        ("--save project.old", "exists"),
        ("--save master.new", "needs a version"),
    ],
)
def test_a_bad_request_fails_before_the_search(models, lake, monkeypatch, capsys, words, message):
    monkeypatch.chdir(lake.parent)
    write_fasta(lake.parent / "old.png", PROTEINS)
    ow.Lake(lake).save("SELECT 1 AS x", "project.old")
    assert main(["annotate", "old.png", "-l", f"sim={models['sim']}", *words.split()])
    assert message in capsys.readouterr().err
    assert not ow.Lake(lake).exists("annotate.attempts")


def test_a_commit_holds_a_bounded_number_of_proteins(models, lake, monkeypatch):
    expected = ow.annotate.scan(PROTEINS, models, use_lookup=False).to_arrow()
    held, append = [], lookup.Lookup.append

    def counted(self, name, *more):
        append(self, name, *more)
        if name == lookup.MATCHES:
            held.append(table(lake, "matches").md5.nunique())

    monkeypatch.setattr(lookup.Lookup, "append", counted)
    monkeypatch.setattr(job, "COMMIT_PROTEINS", 5)
    monkeypatch.setattr(job, "LEAST_RESIDUES", 1)
    monkeypatch.setattr(Own, "BATCH_RESIDUES", 1)  # one protein a batch
    assert ow.annotate.scan(PROTEINS, models).to_arrow() == expected
    assert held == [5, 10, 15, 20, 24]
    assert len(table(lake, "attempts")) == 24


def test_short_searches_free_cycles_that_have_grown_old(models, monkeypatch):
    class Cycle:
        pass

    cycle = Cycle()
    cycle.itself, alive = cycle, weakref.ref(cycle)
    gc.collect()
    del cycle
    gc.disable()
    try:
        monkeypatch.setattr(hmmer3, "_COLLECT_SECONDS", math.inf)
        ow.annotate.scan(PROTEINS, models, use_lookup=False)
        assert alive()
        monkeypatch.setattr(hmmer3, "_COLLECT_SECONDS", 0)
        ow.annotate.scan(PROTEINS, models, use_lookup=False)
        assert not alive()
    finally:
        gc.enable()
