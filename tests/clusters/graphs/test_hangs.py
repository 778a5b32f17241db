"""Work that could wait for ever: in a task, in a fork, and on a worker or server that is frozen."""

import multiprocessing
import os
import signal
import socket
import sys
import threading

import pytest
from distributed import Client

import omicwb as ow
import servers
from omicwb.clusters import patience
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.jobs.workplace import Workplace
from omicwb.lake.fs import files, stalls

pytestmark = pytest.mark.timeout(180)

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}


def total(path):
    return ow.kmers.count(path, 5).stats().total


def run(function, *args):
    graph = Graph()
    return Runner.current().run(graph, [graph.add(function, *args)], "", None, "")[0]


def in_fork(function, *args):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, args)


@pytest.fixture
def reads(tmp_path):
    (tmp_path / "reads.fa").write_text(">a\nACGTACGTTGCA\n")
    return str(tmp_path / "reads.fa")


def test_a_count_in_a_task_or_a_fork_of_a_threaded_client(reads):
    with Client(processes=False, n_workers=1, threads_per_worker=1, **LOOPBACK) as client:
        assert Runner.current().client is client
        assert client.submit(total, reads).result() == 8
        assert in_fork(total, reads) == 8
        with ow.cluster(client):
            assert client.submit(total, reads, pure=False).result() == 8


def count_beside_a_thread_and_open_a_cluster(path):
    for _ in range(8):  # one takes the id that the client's thread had
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    first = total(path)
    with ow.cluster("threads"):
        return first, total(path)


def test_a_fork_counts_by_itself_and_leaves_the_cluster_alone(reads):
    cluster = ow.cluster("processes", jobs=1)
    try:
        worker = run(os.getpid)
        assert in_fork(count_beside_a_thread_and_open_a_cluster, reads) == (8, 8)
        assert run(os.getpid) == worker
    finally:
        cluster.close()


def count_and_query(url):
    return total(f"{url}/reads.fa"), ow.Lake(f"{url}/lake").sql("SELECT sum(n) FROM project.t").df()


def test_a_fork_after_threads_sql_and_s3(bucket):
    files.write_bytes(f"{bucket}/reads.fa", b">a\nACGTACGTTGCA\n")
    ow.Lake(f"{bucket}/lake").save({"n": [1, 2]}, "project.t")
    count_and_query(bucket)
    kmers, rows = in_fork(count_and_query, bucket)
    assert (kmers, rows.iloc[0, 0]) == (8, 3)


def test_a_table_outlives_the_pool_that_counted_it(reads, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    table = in_fork(ow.kmers.count, reads, 5)
    assert total(reads) == 8
    assert table["ACGTA"] == 2


def run_and_stop_once(mark):
    def task():  # nested, so that workers need not import this module
        if not mark.exists():
            mark.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGSTOP)
        return os.getpid()

    return run(task)


@pytest.mark.parametrize("own", [False, True])
def test_a_stopped_worker_is_reported_and_replaced(tmp_path, monkeypatch, caplog, own):
    monkeypatch.setattr(patience, "LONGEST_SILENCE", 10)
    start = Client(n_workers=1, **LOOPBACK) if own else ow.cluster("processes", jobs=1)
    with start:
        assert run_and_stop_once(tmp_path / "mark") != int((tmp_path / "mark").read_text())
    assert "its job may be suspended" in caplog.text


def test_a_cluster_whose_only_worker_is_stopped_for_good_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(patience, "LONGEST_SILENCE", 5)
    with Client(n_workers=0, **LOOPBACK) as client:
        options = (
            "--no-nanny",
            "--no-dashboard",
            "--host=127.0.0.1",
            f"--local-directory={tmp_path}",
        )
        module = "distributed.cli.dask_worker"
        with servers.running(sys.executable, "-m", module, client.scheduler.address, *options):
            client.wait_for_workers(1)
            with pytest.raises(ow.ClusterError, match="stopped answering"):
                run_and_stop_once(tmp_path / "mark")


def test_a_job_that_is_stopped_before_it_connects_is_replaced(monkeypatch, caplog):
    start = Workplace.start_early

    def start_stopped(place):
        start(place)
        [process] = place.early.values()
        os.kill(process.pid, signal.SIGSTOP)

    monkeypatch.setattr(Workplace, "start_early", start_stopped)
    monkeypatch.setattr(patience, "LONGEST_SILENCE", 5)
    with ow.cluster("processes", jobs=1):
        assert run(abs, -1) == 1
    assert "is suspended" in caplog.text


@pytest.mark.parametrize(
    "use",
    [
        files.read_bytes,
        files.exists,
        lambda url: files.write_bytes(url, b"small"),
        lambda url: files.write_bytes(url, bytes(8 << 20)),
        lambda url: ow.kmers.count(url, 5),
        lambda url: ow.Lake(url).save({"n": [1]}, "project.t"),
    ],
)
def test_a_frozen_s3_server_is_reported(monkeypatch, caplog, use):
    monkeypatch.setattr(stalls, "STALL", 0.2)
    monkeypatch.setattr(stalls, "PATIENCE", 0.3)
    with (
        socket.create_server(("127.0.0.1", 0), backlog=100) as frozen,
        servers.aimed_at(f"http://127.0.0.1:{frozen.getsockname()[1]}"),
        pytest.raises(ow.OmicwbError, match=r"S3 server 127.0.0.1:\d+ has not answered"),
        files.explained("use it"),
    ):
        use("s3://bucket/reads.fa")
    assert "Trying again" in caplog.text
