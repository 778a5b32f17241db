"""Signatures, the monitor's store, training, and choosing by the nearest signature."""

import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import omicwb as ow
from omicwb.lake.catalog import timings
from omicwb.lake.fs import files
from omicwb.polystore import language
from omicwb.polystore.islands import Context
from omicwb.polystore.planning import monitor, signatures, training
from omicwb.polystore.planning.monitor import Run, Timing
from omicwb.polystore.planning.signatures import Signature
from planned import check
from support import ROOT

MEAN = "bdarray(aggregate(filter(project.grid, heat > {}), avg(heat), x))"
CAST = "bdrel(SELECT count(*) FROM bdcast(bdarray(scan(project.grid)), g) WHERE heat > 3)"


def filled(url):
    rows = "bdrel(SELECT range // 50 AS y, range % 50 AS x, range / 7 AS heat FROM range(5000))"
    ow.polystore.cast(url, rows, "array", "[y=0:*, x=0:*]", name="project.grid")
    return ow.Lake(url)


@pytest.fixture
def lake(tmp_path):
    return filled(tmp_path / "lake")


def choice(lake, text, train=False):
    return ow.polystore.query(lake, text).explain(train).plan.choices[-1]


def shape(text):
    return signatures.shape(language.parse(text))


def run_of(signature, **seconds):
    return Run(signature, [Timing(*pair) for pair in seconds.items()])


def test_a_shape_has_no_constants():
    text = """bdrel(SELECT a - 1, 'it''s ) x', E'p\\'w', $$w$$, "w" -- w
        FROM bdcast(bdarray(filter(p.g2, t > -1.5e-3)), c) WHERE k IN (1, -2, 3))"""
    assert shape(text) == (
        "bdrel(select a - ? from bdcast(bdarray(filter(p.g2, t > ?)), c) where k in (?))"
    )
    assert signatures.objects(shape("bdrel(SELECT a.x, max(b.y) FROM p.a JOIN q.b ON a.k)")) == [
        "p.a",
        "q.b",
    ]


SIGNATURES = st.builds(
    Signature,
    st.lists(st.sampled_from(["join", "sum(", "x", "distinct", "p.a"])).map(" ".join),
    st.lists(st.sampled_from(["p.a", "p.b"]), unique=True),
    st.just(["a", "b"]),
    st.fixed_dictionaries({"rows": st.integers(0, 10**9)}),
)


@given(SIGNATURES, SIGNATURES, SIGNATURES)
def test_distance_is_a_metric(a, b, c):
    assert a.distance(a) == 0
    assert 0 <= a.distance(b) == pytest.approx(b.distance(a))
    assert a.distance(c) <= a.distance(b) + b.distance(c) + 1e-9


def test_the_nearest_training_decides(lake):
    untrained = choice(lake, MEAN.format(1))
    assert (untrained.name, untrained.run) == ("auto", None)
    same = untrained.signature

    def scaled(times):
        return replace(same, sizes={**same.sizes, "cells": 5000 * times})

    monitor.record(lake, "training", run_of(scaled(1000), auto=2, local=3, dask=1))
    assert choice(lake, MEAN.format(1)).name == "auto"
    monitor.record(lake, "training", run_of(scaled(8), auto=2, local=3, dask=1))
    assert choice(lake, MEAN.format(2)).name == "dask"
    monitor.record(lake, "training", run_of(scaled(2), auto=2, local=1, dask=3))
    assert (
        choice(lake, "bdarray(aggregate(filter(project.grid, x < 9), max(heat), y))").name
        == "local"
    )
    assert choice(lake, "bdarray(sort(project.grid, heat))").run is None
    monitor.record(lake, "training", run_of(scaled(2), auto=2, local=3, dask=1))
    assert choice(lake, MEAN.format(3)).name == "dask"


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("bdrel(SELECT 1 FROM project.gird)", 21),
        ("bdrel(SELECT 1 FROM FROM)", 21),
        ("bdrel(FROM bdcast(bdarray(scan(project.gird)), t))", 32),
    ],
)
def test_a_faulty_query_is_not_explained(lake, text, column):
    with pytest.raises(ow.OmicwbError, match=f"line 1, column {column}:"):
        ow.polystore.query(lake, text).explain()


def test_between_counts_the_cells_that_it_reads(lake):
    assert choice(lake, "bdarray(between(project.grid, 0, 0, 9, 4))").signature.sizes["cells"] == 50


def test_local_and_dask_agree_on_a_cluster(lake, client):
    assert check(lake, MEAN.format(9), ordered=True) == ["auto", "local", "dask"]
    assert choice(lake, MEAN.format(9)).signature.sizes["cluster cores"] == 2


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_training_and_casts_show_in_the_catalog(place, request, tmp_path):
    lake = filled(request.getfixturevalue("bucket") if place == "s3" else tmp_path)
    assert ow.polystore.query(lake, CAST, train=True).fetchall() == [(4978,)]
    timings = ow.polystore.query(lake, "bdcatalog(timings)").df()
    assert list(timings.plan[:4]) == ["auto", "local", "dask", "duckdb"]
    assert list(timings["mode"]) == ["training"] * 4 + ["production"]
    assert timings.agrees.all()
    assert timings.seconds[:3].idxmin() == timings.chosen[:3].idxmax()
    casts = "bdcatalog(SELECT DISTINCT name, source, target, rows, seconds > 0 FROM migrations)"
    assert ow.polystore.query(lake, casts).fetchall() == [("g", "array", "duckdb", 4978, True)]
    shown = str(ow.polystore.query(lake, CAST).explain())
    for words in "heat > 3", "nearest trained signature", "Last run", "4,978 rows":
        assert words in shown
    assert not lake.verify(progress=False)
    assert not lake.clean(0)
    lake.remove("_monitor")
    assert not len(monitor.timings(lake))


def test_trainings_are_verified_backed_up_and_restored(lake, tmp_path, bucket):
    monitor.record(lake, "training", run := run_of(Signature("q"), pull=2.0, keys=1.0))
    for status in "copied", "unchanged":
        assert lake.backup(bucket, progress=False)[-1][:2] == ("_monitor", status)
    (new := ow.Lake(tmp_path / "new")).restore(bucket, progress=False)
    assert monitor.runs(new, "training") == monitor.runs(lake, "training")
    assert [x.id for x in monitor.runs(new, "training")] == [run.id]
    [file] = tmp_path.glob("new/_monitor/training/*")
    file.write_text(file.read_text().replace("2.0", "0.2"))
    assert [x.table for x in new.verify(progress=False)] == ["_monitor"]
    assert new.backup(tmp_path / "bad", progress=False)[-1].status == "failed"
    new.restore(bucket, progress=False)
    assert not new.verify(progress=False)


def test_a_query_without_a_cast_writes_nothing(lake, tmp_path):
    ow.polystore.query(lake, MEAN.format(1)).arrow()
    ow.polystore.query(tmp_path / "none", "bdrel(FROM bdcast(bdrel(SELECT 1), t))").arrow()
    assert not [*tmp_path.glob("*/_monitor"), *tmp_path.glob("none")]


def test_writers_that_merge_lose_no_run(lake, monkeypatch):
    monkeypatch.setattr(monitor, "MOST_FILES", 3)
    runs = [run_of(Signature(f"q{x}"), plan=1.0) for x in range(120)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda x: monitor.record(lake, "production", x), runs))
    assert sorted(x.id for x in monitor.runs(lake, "production")) == sorted(x.id for x in runs)
    monkeypatch.setattr(monitor, "MOST_RUNS", 10)
    for _ in range(4):
        monitor.record(lake, "production", last := run_of(Signature("last"), plan=1.0))
    assert len(kept := monitor.runs(lake, "production")) < 15
    assert kept[-1].id == last.id


def test_a_read_only_lake(lake, monkeypatch, caplog):
    def refusing(url, private=False, make=files.make_folder):
        if url.startswith(lake.url):  # root may write anywhere, so permissions would not do
            raise OSError(errno.EROFS, "Read-only file system")
        make(url, private)

    monkeypatch.setattr(files, "make_folder", refusing)
    assert ow.polystore.query(lake, CAST).fetchall() == [(4978,)]
    assert not caplog.text
    trained = choice(lake, MEAN.format(1), train=True)
    assert "only as long as this process" in caplog.text
    assert choice(lake, MEAN.format(2)).run == trained.run


def test_the_stored_format(lake, tmp_path, caplog):
    folder = shutil.copytree(ROOT / "tests/polystore/monitor-1", tmp_path / "lake/_monitor")
    rows = monitor.timings(lake).select(["plan", "seconds", "chosen"]).to_pylist()
    assert [tuple(x.values()) for x in rows] == [("pull", 2.0, False), ("keys", 0.5, True)]
    assert monitor.migrations(lake)["rows"].to_pylist() == [1000, 10]
    (folder / "training/cut.json").write_text('{"format_version": 1, "runs": [{"id"')
    assert len(monitor.timings(lake)) == 2
    assert "cut.json is damaged" in caplog.text
    timings.write(f"{folder}/training", json.dumps({"format_version": 2}).encode())
    with pytest.raises(ow.StorageError, match=r"format version 2, .* upgrade omicwb"):
        monitor.timings(lake)
    assert "upgrade omicwb" in choice(lake, MEAN.format(1)).reason


def test_a_plan_that_fails_or_differs_is_never_chosen(lake, caplog):
    texts = {
        "slow": "SELECT max(range) AS x FROM range(300000)",
        "wrong": "SELECT 7::BIGINT AS x",
        "broken": "SELECT nothing",
    }
    plans = {name: language.parse(f"bdrel({text})") for name, text in texts.items()}
    with Context(lake) as context:
        run = Run(Signature(""), training.train(plans, context))
    assert [x.agrees for x in run.timings] == [True, False, False]
    assert run.fastest.plan == "slow"
    assert "wrong gave other rows" in caplog.text
    assert "broken failed" in caplog.text


@pytest.mark.parametrize(
    ("names", "numbers", "same"),
    [
        ("baa", [float("nan"), 0.1 + 0.2, None], True),
        ("aab", [None, 0.3001, float("nan")], False),
        ("aab", [0.0, 0.3, float("nan")], False),
        ("aab", [None, 0.3, float("inf")], False),
        ("aab", [0.3, 0.3, float("nan")], False),
        ("Aab", [None, 0.3, float("nan")], False),
        ("aa", [None, 0.3], False),
    ],
)
def test_rows_are_compared_in_any_order_and_up_to_rounding(tmp_path, names, numbers, same):
    ours = pa.table({"s": [*"aab"], "x": [None, 0.3, float("nan")]})
    with Context(ow.Lake(tmp_path)) as context:
        assert training.same_rows(ours, pa.table({"s": [*names], "x": numbers}), context) is same
