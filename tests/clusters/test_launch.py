"""Clusters of real worker processes: their safety, their size, and what they say of failures."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security

import naive
import omicwb as ow
import servers
from omicwb.clusters import current, worker
from omicwb.clusters.graphs import credentials
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.jobs import fleet, scheduler
from support import cli, counts_of, fastq, reads, until

SEQUENCES = reads(100)
EXPECTED = naive.count(SEQUENCES, 21)


def run(function, *args, copies=1):
    graph = Graph()
    tasks = [graph.add(function, *args) for _ in range(copies)]
    return Runner.current().run(graph, tasks, "", None, "")


@pytest.fixture
def source(tmp_path):
    (tmp_path / "reads.fq").write_bytes(fastq(SEQUENCES))
    return tmp_path / "reads.fq"


def test_only_mutual_tls_is_served_and_nothing_is_left(source, tmp_path):
    def ports(processes):
        links = [link for process in processes for link in process.net_connections()]
        return {link.laddr for link in links if link.status == "LISTEN"}

    me, others = psutil.Process(), set(psutil.Process().children(recursive=True))
    before = ports([me])
    with ow.cluster("processes", jobs=1, folder=tmp_path / "keys") as cluster:
        assert counts_of(ow.kmers.count(source, 21)) == EXPECTED
        assert "1 of 1 jobs connected" in repr(cluster)
        workers = set(me.children(recursive=True)) - others
        opened = ports([me, *workers]) - before
        assert len(opened) == 2, "the scheduler and the worker"
        for address in opened:
            assert address.ip == "127.0.0.1"
            with socket.create_connection(address, 60) as link, suppress(ConnectionResetError):
                link.sendall(b"GET /health HTTP/1.1\r\n\r\n")
                assert not link.recv(100).startswith(b"HTTP")
        [folder] = (tmp_path / "keys").iterdir()
        assert [p.stat().st_mode & 0o777 for p in (folder, folder / "key.pem")] == [0o700, 0o600]
        own = Security.temporary()
        own.tls_ca_file = str(folder / "certificate.pem")
        with pytest.raises(OSError):
            Client(cluster.client.scheduler.address, security=own, timeout=1)
    assert not os.listdir(tmp_path / "keys")
    assert ports([me]) <= before
    until(lambda: all(not p.is_running() or p.status() == "zombie" for p in workers))
    assert Runner.current().client is None


def test_a_notebook_cell_can_be_run_twice():
    first = ow.cluster("threads", cores=3)
    with ow.cluster("threads", cores=5, memory="1GB") as second:
        assert (current.opened, Runner.current().threads) == ([second], 5)
        ow.cluster("threads", cores=1).close()
        assert Runner.current().threads == 5
    assert "closed" in repr(first)


def test_an_address_on_the_command_line(cluster, source, tmp_path):
    cli(
        "kmers",
        "count",
        source,
        "-k21",
        "-o",
        tmp_path / "out",
        "--cluster",
        cluster.scheduler_address,
    )
    assert counts_of(ow.kmers.open(tmp_path / "out")) == EXPECTED


def test_workers_retire_without_dropping_a_task_and_are_replaced(tmp_path):
    def slow(until):
        (tmp_path / f"{os.getpid()}-{time.time()}").touch()
        time.sleep(max(until - time.time(), 0.2))
        return os.getpid()

    with ow.cluster("processes", jobs=1, walltime="12s"):
        graph = Graph()
        first = graph.add(slow, time.time() + 12)
        second = graph.add(lambda _: os.getpid(), first)
        assert len(set(Runner.current().run(graph, [first, second], "", None, ""))) == 2
    assert len(os.listdir(tmp_path)) == 1, "the result was handed on, and not made again"


def test_an_adaptive_cluster_grows_and_shrinks(monkeypatch, tmp_path):
    def meet():
        (tmp_path / str(os.getpid())).touch()
        if len(os.listdir(tmp_path)) < 2:
            time.sleep(0.2)

    monkeypatch.setattr(fleet, "IDLE_TIME", 1)
    with ow.cluster("processes", jobs=2, min_jobs=0, cores=1) as cluster:
        assert not cluster.fleet.jobs
        run(meet, copies=400)
        assert len(os.listdir(tmp_path)) == 2
        until(lambda: not cluster.fleet.jobs)


def test_scale_and_adapt(monkeypatch):
    monkeypatch.setattr(fleet, "IDLE_TIME", 1)
    with ow.cluster("processes", jobs=1, min_jobs=0, cores=1) as cluster:
        assert len(cluster.scale(2).wait().client.nthreads()) == 2
        assert Runner.current().threads == 2
        cluster.adapt(minimum=1, maximum=2)
        until(lambda: len(cluster.fleet.jobs) == 1)
        assert run(int) == [0]
        cluster.scale(0)
        until(lambda: not cluster.fleet.jobs and not cluster.client.nthreads())
        with pytest.raises(ow.ClusterError, match="scaled to 0"):
            run(int)
        with pytest.raises(ow.UsageError, match="maximum must be a whole number from 3"):
            cluster.adapt(3, 2)
    with pytest.raises(ow.UsageError, match="threads cannot be resized"), ow.cluster() as threads:
        threads.scale(2)


def test_a_cluster_recovers_once_its_jobs_stop_dying(tmp_path):
    broken = tmp_path / "broken"
    broken.touch()
    setup = f"if [ -e {broken} ]; then echo bad node; exit 1; fi"
    with ow.cluster("processes", jobs=1, min_jobs=0, setup=setup):
        with pytest.raises(ow.ClusterError, match="bad node"):
            run(int)
        broken.unlink()
        assert run(int) == [0]


def test_a_worker_that_runs_out_of_memory_names_the_setting():
    def hoard():
        held = b"x" * 600_000_000
        time.sleep(60)
        return len(held)

    with (
        ow.cluster("processes", jobs=1, cores=1, memory="400MB"),
        pytest.raises(ow.ClusterError, match=r"(?s)died 3 times.*--memory.*memory budget"),
    ):
        run(hoard)


def test_a_worker_of_another_version_is_named_before_any_work(source, tmp_path):
    other = shutil.copytree(Path(ow.__file__).parent, tmp_path / "other" / "omicwb")
    with open(other / "errors.py", "a") as file:
        file.write("# changed\n")
    with (
        ow.cluster("processes", jobs=1, setup=f"export PYTHONPATH={other.parent}"),
        pytest.raises(ow.ClusterError, match=r"worker ow-\w+-0 at tls.*install the same"),
    ):
        ow.kmers.count(source, 21, tmp_path / "out")
    assert sorted(os.listdir(tmp_path)) == ["other", "reads.fq"]


def test_a_driver_that_cannot_be_reached_is_explained(tmp_path):
    with pytest.raises(SystemExit, match=r"cannot reach the driver.*`interface`.*--submit"):
        worker._route_to(f"tls://127.0.0.1:{servers.free_port()}")
    with pytest.raises(ow.ClusterError, match="cannot listen on absent0"):
        ow.cluster("slurm", interface="absent0", folder=tmp_path)


def test_credentials_are_lent_over_tls_alone(client, bucket, monkeypatch, tmp_path):
    name = "AWS_SECRET_ACCESS_KEY"

    def seen():
        return os.environ.get(name)

    with ow.cluster("processes", jobs=1, logs=tmp_path) as cluster:
        monkeypatch.setenv(name, "only-the-driver")
        assert run(seen) == ["only-the-driver"]
        assert list(cluster.client.run(seen).values()) == [servers.SECRET]
        other = Client(cluster.client.cluster, set_as_default=False)
        with credentials.lent(other):
            other.close()  # as when a driver is killed
            until(lambda: list(cluster.client.run(seen).values()) == [servers.SECRET])
    assert all("only-the-driver" not in log.read_text() for log in tmp_path.iterdir())
    with ow.cluster(client):
        assert run(seen) == [servers.SECRET]


def test_a_worker_that_dies_as_it_connects_is_blamed_on_its_task(caplog):
    with (
        ow.cluster("processes", jobs=1, min_jobs=0),
        pytest.raises(ow.ClusterError, match="died 3 times"),
    ):
        run(lambda: os._exit(1))
    assert "before its worker connected" not in caplog.text


def test_early_workers_end_with_a_driver_that_never_listened(tmp_path, monkeypatch):
    def interrupt(*args):  # not by a signal, which a background job ignores
        raise KeyboardInterrupt

    monkeypatch.setattr(scheduler, "_scheduler", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ow.cluster("processes", jobs=1, folder=tmp_path)
    assert not [x for x in psutil.process_iter(["cmdline"]) if str(tmp_path) in str(x.info)]
    ended = subprocess.Popen(["true"])
    ended.wait()
    (tmp_path / worker.SETTINGS).write_text(
        json.dumps({"driver": ["", ended.pid], "address": None})
    )
    command = [sys.executable, "-m", "omicwb.clusters.worker", tmp_path, "orphan"]
    assert b"driver has ended" in subprocess.run(command, capture_output=True).stderr
