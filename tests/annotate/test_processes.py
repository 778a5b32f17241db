"""A long search on a large machine moves to worker processes."""

import os
import threading

import pytest

import omicwb as ow
from annotating import proteins
from omicwb.annotate.libraries import KINDS
from omicwb.annotate.libraries.base import MemberDatabase
from omicwb.annotate.search import processes
from omicwb.clusters import local_processes

PROTEINS = proteins(24)


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    monkeypatch.setattr(local_processes, "LEAST_THREADS", 2)
    monkeypatch.setattr(local_processes, "THREADS_PER_PROCESS", 1)


def searched_here(lake):
    workers = ow.Lake(lake)["annotate.attempts"].to_arrow()["worker"].to_pylist()
    return {int(worker.rpartition(":")[2]) == os.getpid() for worker in workers}


def test_only_a_long_search_moves_and_finds_the_same(models, tmp_path, monkeypatch):
    short = ow.annotate.scan(PROTEINS, models, lake=tmp_path / "short", threads=2).to_arrow()
    monkeypatch.setattr(processes, "LEAST_WORK", 1)
    long = ow.annotate.scan(PROTEINS, models, lake=tmp_path / "long", threads=2).to_arrow()
    assert len(short) and long == short
    assert searched_here(tmp_path / "short") == {True}
    assert searched_here(tmp_path / "long") == {False}


def test_a_users_own_analysis_stays_on_threads(tmp_path, monkeypatch):
    class Locking(MemberDatabase):
        NAME = "Locking"
        lock = threading.Lock()

        def annotate(self, proteins):
            return [[] for _ in proteins]

    monkeypatch.setitem(KINDS, "locking", Locking)
    monkeypatch.setattr(processes, "LEAST_WORK", 0)
    ow.annotate.scan(PROTEINS, "locking", lake=tmp_path / "lake", threads=2)
    assert searched_here(tmp_path / "lake") == {True}
