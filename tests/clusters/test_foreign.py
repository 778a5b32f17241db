"""Clusters that other libraries start, played by stand-ins that have their interfaces."""

import pytest
from distributed import Client, LocalCluster

import omicwb as ow
from omicwb.clusters.graphs.runner import Runner


class Gateway:
    """Like Dask Gateway's cluster: no subclass of Dask's, and each client that it gives is new."""

    def __init__(self, real):
        self.scheduler_address, self.scheduler_info = real.scheduler_address, {}
        self.scale, self.adapt = real.scale, real.adapt

    def get_client(self):
        return Client(self.scheduler_address)


class OnlyAnAddress:
    """The least that `Client` takes for a cluster."""

    def __init__(self, real):
        self.scheduler_address, self.status = real.scheduler_address, "running"
        self.scale, self.adapt = real.scale, real.adapt


def of_dasks_class(real):
    """The clusters of dask-kubernetes and Coiled have the methods of Dask's own."""
    return real


@pytest.fixture
def empty():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=0, processes=False, threads_per_worker=1, **loopback) as real:
        yield real


@pytest.mark.parametrize("wrap", [Gateway, OnlyAnAddress, of_dasks_class])
def test_work_makes_an_empty_cluster_grow(wrap, empty, tmp_path):
    (tmp_path / "reads.fa").write_text(">a\nACGTACGTTGCA\n")
    before = Runner.current().client
    with ow.cluster(wrap(empty)).adapt(maximum=1) as cluster:
        assert not cluster.client.nthreads()
        assert ow.kmers.count(tmp_path / "reads.fa", 5, tmp_path / "out").stats().total == 8
        assert empty.scheduler.n_tasks
    assert Runner.current().client is before
    assert empty.status.name == "running"


def test_the_users_client_stays_open_and_a_cell_can_be_run_twice(empty):
    ow.cluster(empty)
    with ow.cluster(empty).scale(1).wait(1) as cluster:
        assert cluster.client.submit(abs, -1).result() == 1
    with Client(empty) as own:
        ow.cluster(empty).close()
        assert own.status == "running"
