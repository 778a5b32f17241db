"""A count on a large machine stays within its memory, and moves to processes if it is long."""

import contextlib
import gzip
import sys
import time
from unittest import mock

import numpy as np
import psutil
import pytest

import naive
import omicwb as ow
from omicwb.clusters import current, local_processes, resources
from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.jobs import scheduler
from omicwb.kmers.counting import processes
from support import count_bytes, counts_of, fastq, reads

SEQUENCES = reads(200)


@pytest.fixture
def large_machine(monkeypatch):
    """Two threads are many, and any count is long."""
    monkeypatch.setattr(processes, "LEAST_TEXT_BYTES", 0)
    monkeypatch.setattr(local_processes, "LEAST_THREADS", 2)
    monkeypatch.setattr(local_processes, "THREADS_PER_PROCESS", 1)
    with mock.patch.object(scheduler, "host", wraps=scheduler.host) as host:
        yield host


def test_a_long_count_starts_processes_and_ends_them(tmp_path, large_machine):
    children, defaults = set(psutil.Process().children()), []
    run = Runner.run

    def watched(runner, *args):
        defaults.append((runner.client is not None, current.default_client()))
        return run(runner, *args)

    with mock.patch.object(Runner, "run", watched):
        table = count_bytes(tmp_path, fastq(SEQUENCES), 21, threads=2)
    assert counts_of(table) == naive.count(SEQUENCES, 21)
    assert set(defaults) == {(True, None)}
    assert set(psutil.Process().children()) <= children


def test_threads_are_kept_for_a_stream_or_by_choice(tmp_path, large_machine):
    count_bytes(tmp_path, gzip.compress(fastq(SEQUENCES)), 21, threads=2)
    with ow.cluster("threads"):
        count_bytes(tmp_path, fastq(SEQUENCES), 21, threads=2)
    assert not large_machine.called


def test_threads_do_the_work_if_processes_cannot_start(tmp_path, large_machine, caplog):
    large_machine.side_effect = ow.ClusterError("nothing can listen")
    table = count_bytes(tmp_path, fastq(SEQUENCES), 21, threads=2)
    assert counts_of(table) == naive.count(SEQUENCES, 21)
    assert "nothing can listen" in caplog.text


@pytest.mark.parametrize("threads", [16, 35, 64, 128])
@pytest.mark.parametrize("gigabytes", [2, 5, 10, 60])
def test_processes_are_planned_within_the_limit(threads, gigabytes):
    runner = Runner.local(threads, gigabytes * 10**9)
    if chosen := local_processes.layout(runner):
        jobs, cores, task_memory = chosen
        assert threads - jobs < jobs * cores <= threads
        planned = jobs * cores * task_memory + (jobs + 2) * resources.PROCESS_MEMORY
        assert planned <= gigabytes * 10**9
    else:
        assert gigabytes * 10**9 < threads * 125 * 10**6


@pytest.mark.parametrize(
    "pack", [bytes, lambda text: gzip.compress(text, 1)], ids=["plain", "gzip"]
)
def test_64_threads_stay_within_the_limit(tmp_path, pack):
    """The limit feeds 16 of them, which is enough to inflate in parallel."""
    lines = np.frombuffer(b"ACGT", np.uint8)[np.random.default_rng(1).integers(0, 4, (10_000, 101))]
    lines[:, -1] = ord("\n")
    (path := tmp_path / "reads.gz").write_bytes(pack(b">r\n" + lines.tobytes()) * 60)
    code = (
        "import sys, omicwb as ow; from omicwb.lake.readers.sequences import blocks;"
        "blocks.LEAST_PARALLEL_BYTES = 1;"
        "ow.kmers.count(sys.argv[1], 31, sys.argv[2], threads=64, memory='1200MB')"
    )
    ow.kmers.count({"compile": "A" * 40}, 31)
    peak = 0
    with psutil.Popen([sys.executable, "-c", code, path, tmp_path / "out"]) as count:
        while count.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = count, *count.children()
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.01)
    assert ow.kmers.open(tmp_path / "out").stats().total == 60 * (10**6 - 30)
    assert 100e6 < peak < 1200e6
