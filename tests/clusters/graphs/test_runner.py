import contextlib
import operator
import os
import sys
import threading
import time

import pytest

import omicwb as ow
from omicwb.clusters import progress
from omicwb.clusters.graphs import tasks
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.prefetch import map_ahead, read_ahead


def test_reduce_keeps_the_order():
    graph = Graph()
    results = [graph.add(str, number) for number in range(300)]
    total = graph.reduce(lambda *texts: "".join(texts), results)
    assert Runner.current().run(graph, [total], "", None, "") == ["".join(map(str, range(300)))]


@pytest.mark.parametrize("workers", [False, True])
def test_a_failure_stops_running_tasks_before_it_is_raised(tmp_path, workers, request):
    if workers:
        request.getfixturevalue("client")
    threads = None if workers else 2

    def endless():
        try:
            (tmp_path / "started").touch()
            while True:
                progress.advance(0)
                time.sleep(0.05)
        finally:
            (tmp_path / "stopped").touch()

    def failing():
        while not (tmp_path / "started").exists():
            time.sleep(0.05)
        raise ow.InputError("bad")

    graph = Graph()
    with pytest.raises(ow.InputError):
        Runner.current(threads).run(graph, [graph.add(endless), graph.add(failing)], "", None, "")
    assert (tmp_path / "stopped").exists()


def test_the_current_client_runs_the_graph_and_reports_progress(client, monkeypatch):
    amounts = []
    monkeypatch.setattr(progress.Progress, "add", lambda _, amount: amounts.append(amount))
    graph = Graph()
    reported = graph.add(progress.advance, 7)
    paused = graph.add(lambda _: time.sleep(1), reported)
    pid, _ = Runner.current().run(graph, [graph.add(os.getpid), paused], "", 7, "")
    assert pid in client.run(os.getpid).values()
    assert amounts == [7]


@pytest.mark.parametrize(
    ("error", "is_pipe", "failures", "tries"),
    [
        (OSError, False, 2, 3),
        (ow.StorageError, False, 9, 3),
        (ow.InputError, False, 9, 1),
        (ow.StorageError, True, 9, 1),
    ],
)
def test_a_task_is_tried_three_times_if_that_can_help(error, is_pipe, failures, tries):
    seen = []

    def flaky():
        seen.append(is_pipe and tasks.never_repeat())
        if len(seen) <= failures:
            raise error("the cause")

    graph = Graph()
    with pytest.raises(error, match="the cause") if failures >= tries else contextlib.nullcontext():
        Runner.current().run(graph, [graph.add(flaky)], "", None, "")
    assert len(seen) == tries


def test_little_memory_means_fewer_threads():
    runner = Runner.local(threads=16, memory="400MiB")
    assert runner.threads == 4
    assert runner.threads * runner.task_memory <= 250 << 20


@pytest.mark.parametrize("terminal", [False, True])
def test_long_stages_show_progress_and_short_ones_do_not(terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    progress.Progress("Reading", 100, "B", True).add(50)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "BAR_DELAY", 0)
    monkeypatch.setattr(progress, "LINE_INTERVAL", 0)
    stage = progress.Progress("Reading", 100, "B", True)
    stage.add(50)
    stage.close()
    shown = capsys.readouterr().err
    assert "Reading:  50%" in shown
    assert ("\r" in shown) == terminal


def test_work_ahead_is_ordered_and_bounded():
    taken = []
    results = map_ahead(operator.neg, (taken.append(i) or i for i in range(100)), 3, 4)
    assert [next(results), next(results)] == [0, -1]
    assert len(taken) == 6
    assert list(read_ahead(iter([b"a", b"b"]), 8)) == [b"a", b"b"]


def test_work_ahead_is_stopped_before_it_is_waited_for():
    started, stopped = threading.Event(), threading.Event()
    waits = []

    def work(_):
        started.set()
        waits.append(stopped.wait(30))

    def items():
        yield 1
        started.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(map_ahead(work, items(), 1, 1, stopped.set))
    assert waits == [True]
