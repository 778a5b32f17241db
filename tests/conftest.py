import os
import sys
import zlib

import pytest
from hypothesis import HealthCheck, settings

import servers
import support

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

LIKE_MACOS = os.environ.get("OMICWB_TEST_MACOS")
"""`all` or `half`: the files of tests that run without what only Linux has."""


def needs_linux(test):
    is_slurm = test.path.name == "test_slurm.py"
    return is_slurm or test.get_closest_marker("linux") or "ceph_server" in test.fixturenames


def pytest_configure(config):
    config.addinivalue_line("markers", "linux: needs what only Linux has")


def pytest_collection_modifyitems(items):
    if sys.platform != "linux" or LIKE_MACOS == "all":
        for test in filter(needs_linux, items):
            test.add_marker(pytest.mark.skip(reason="needs Linux"))


@pytest.fixture(autouse=True, scope="module")
def system(request):
    """The half is the same in every run, and leaves out each file that needs Linux for a test."""
    is_chosen = LIKE_MACOS == "all"
    if LIKE_MACOS == "half" and zlib.crc32(request.path.name.encode()) % 2:
        is_chosen = not any(needs_linux(x) for x in request.session.items if x.path == request.path)
    if is_chosen:
        with support.like_macos():
            yield
    else:
        yield


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        servers.aim_at(patch, "http://{}:{}".format(*server.get_host_and_port()))
        yield
    server.stop()


@pytest.fixture
def bucket(s3_server):
    return servers.new_bucket()


@pytest.fixture(scope="session")
def ceph_server():
    with servers.ceph() as endpoint:
        yield endpoint


@pytest.fixture
def ceph_bucket(s3_server, ceph_server):
    """On a real S3 server, which stands in for moto during the test."""
    with servers.aimed_at(ceph_server):
        yield servers.new_bucket()


@pytest.fixture(scope="session")
def postgres_server():
    with servers.postgres() as address:
        yield address


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """The name of an environment variable that holds the address of an empty database."""
    monkeypatch.setenv("LAB_DB", servers.new_database(postgres_server))
    return "LAB_DB"


@pytest.fixture(autouse=True, scope="session")
def no_saved_profiles(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.delenv("OMICWB_CLUSTERS", raising=False)
        patch.delenv("OMICWB_LAKE", raising=False)
        yield


@pytest.fixture(scope="module")
def cluster(s3_server):
    """Two worker processes. They start after the S3 server so that they inherit its address."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as workers:
        yield workers


@pytest.fixture
def client(cluster):
    with cluster.get_client() as client:
        yield client


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on ids, and gzip and zip bytes hold the time at which they were made."""
    return argname if isinstance(val, bytes) else None
