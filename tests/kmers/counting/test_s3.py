"""Counts with input, scratch and output on a real S3 server, and on a link that breaks."""

import collections
import contextlib
import gzip
import os
import random
import subprocess
import sys
import uuid

import pytest
from s3fs import S3FileSystem

import naive
import omicwb as ow
import servers
from omicwb.clusters.jobs import servers as dask_servers
from omicwb.kmers.shuffle import plan
from omicwb.lake.fs import files, transfers
from support import (
    COMMAND,
    ROOT,
    counts_of,
    fastq,
    needs_root,
    parse_dump,
    program,
    reads,
    sizes,
)

SEQUENCES = reads(300)
EXPECTED = naive.count(SEQUENCES, 21)
INPUTS = {
    "a.fq": fastq(SEQUENCES[:100]),
    "b.fq.gz": naive.bgzf(fastq(SEQUENCES[100:200]), 900),
    "c.fq.gz": gzip.compress(fastq(SEQUENCES[200:])),
}
SMALL = {"piece_bytes": 12_000, "least_task_records": 800}


@pytest.fixture
def store(ceph_bucket):
    for name, data in INPUTS.items():
        files.write_bytes(f"{ceph_bucket}/reads/{name}", data)
    return ceph_bucket


def count(store, **options):
    with sizes(**SMALL | options):
        return ow.kmers.count(f"{store}/reads/*", 21, f"{store}/out", scratch=store, threads=2)


def assert_clean(store):
    table = ow.kmers.open(f"{store}/out")
    table.verify()
    assert counts_of(table) == EXPECTED
    assert sorted(files.names_in(store)) == ["out", "reads"]


@contextlib.contextmanager
def through(judge):
    with servers.relay(os.environ["AWS_ENDPOINT_URL"], judge) as relay, servers.aimed_at(relay):
        yield


def test_workers_keep_scratch_beside_the_output(store):
    asked = []
    with through(lambda *request: asked.append(request)), ow.cluster("processes", jobs=2):
        ow.kmers.count(f"{store}/reads/*", 21, f"{store}/out")
    assert any(method == "PUT" and "/_omicwb-scratch" in path for method, path in asked)
    assert_clean(store)


@pytest.mark.parametrize("fault", ["busy", "cut", "deaf", "half"])
def test_errors_and_cut_connections(store, fault):
    chance, broken = random.Random(0), collections.Counter()

    def judge(method, path):
        # Each kind of request fails the first time, and then a few at random.
        kind = method, "reads" in path, "_manifests" in path, ".parquet" in path
        if not broken[kind] or chance.random() < 0.03:
            broken[kind] += 1
            return fault

    with through(judge):
        count(store)
    assert len(broken) > 8
    assert_clean(store)


def test_an_outage_fails_with_its_cause_and_the_rerun_resumes(store, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(S3FileSystem, "retries", 1)
    with (
        through(lambda method, path: "busy" if ".parquet" in path else None),
        pytest.raises(ow.StorageError, match=r"part-.*request rate.*tried 3 times"),
    ):
        count(store)
    asked = []
    with through(lambda *request: asked.append(request)):
        count(store)
    assert not any(method == "PUT" and "split_" in path for method, path in asked)
    assert_clean(store)


def test_requests_grow_with_the_pieces_and_not_as_pieces_times_tasks(store, monkeypatch):
    def requests(pieces):
        asked = []
        with through(lambda *request: asked.append(request)):
            count(store, piece_bytes=44_000 // pieces, least_task_records=4000 // pieces)
        files.remove_tree(f"{store}/out")
        return sum("scratch" in path for _, path in asked)

    monkeypatch.setattr(plan, "MOST_MERGED", 4)
    monkeypatch.setattr(plan, "LEAST_TASKS_PER_THREAD", 100)
    few, many = requests(8), requests(32)
    assert few < many < 6 * few


@pytest.mark.parametrize("size", [0, 1, 5 << 20, (11 << 20) + 1])
def test_large_objects_move_in_parts(ceph_bucket, size, monkeypatch):
    monkeypatch.setattr(transfers, "BLOCK", 5 << 20)
    url, data, chance = f"{ceph_bucket}/f/a", os.urandom(size), random.Random(0)
    files.write_bytes(url, data)
    with files.open_read(url, True, size // 9, size - size // 9) as file:
        for _ in range(8):
            start, length = file.seek(chance.randint(0, size)), chance.randint(0, size)
            assert file.read(length) == data[start : start + length]
    with pytest.raises(KeyboardInterrupt), files.open_write(url) as file:
        file.write(data + b"more")
        raise KeyboardInterrupt
    assert files.read_bytes(url) == data
    killed = transfers.Upload(store := S3FileSystem(), url)
    killed.write(data)
    killed._wait(0)
    files.remove_tree(f"{ceph_bucket}/f")
    assert not store.list_multipart_uploads(ceph_bucket.removeprefix("s3://"))


def test_a_name_is_never_taken_for_a_pattern_or_a_prefix(ceph_bucket):
    for name in "run[1]", "run1", "run[1]b":
        files.write_bytes(f"{ceph_bucket}/{name}/a", b"x")
    files.remove_tree(f"{ceph_bucket}/run[1]")
    assert sorted(files.names_in(ceph_bucket)) == ["run1", "run[1]b"]


def test_workers_in_their_own_networks_with_no_shared_disk(tmp_path):
    """Dask's own messages cross a bridge. The workers get their S3 key from the driver."""
    needs_root()
    ip, name = program("ip"), f"ow{uuid.uuid4().hex[:6]}"
    keys, private = tmp_path / "keys", tmp_path / "private"
    keys.mkdir(), private.mkdir()
    dask_servers.make_keys(keys)
    files_of = {"ca-file": "certificate.pem", "cert": "certificate.pem", "key": "key.pem"}
    tls = [f"--tls-{flag}={keys / file}" for flag, file in files_of.items()]
    profile = "".join(f'tls-{flag} = "{keys / file}"\n' for flag, file in files_of.items())
    (keys / "clusters.toml").write_text(f'[far]\naddress = "tls://192.0.2.1:8786"\n{profile}')
    (private / "a.fq").write_bytes(fastq(SEQUENCES))
    bare = {k: v for k, v in os.environ.items() if not k.startswith("AWS_")}
    bare |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://192.0.2.1:9000"}
    driver = bare | {"AWS_ACCESS_KEY_ID": servers.KEY, "AWS_SECRET_ACCESS_KEY": servers.SECRET}
    driver |= {"OMICWB_CLUSTERS": f"{keys}/clusters.toml", "TMPDIR": str(private)}
    inside = [[ip, "netns", "exec", f"{name}{node}"] for node in (1, 2, 3)]

    def network(line):
        subprocess.run([ip, *line.split()], check=True)

    def on_driver(*command):
        return subprocess.run(
            [*inside[0], *map(str, command)],
            env=driver,
            capture_output=True,
            text=True,
            cwd=private,
        )

    with contextlib.ExitStack() as stack:
        for node in 1, 2, 3:
            network(f"netns add {name}{node}")
            stack.callback(network, f"netns del {name}{node}")
            if node == 1:
                network(f"-n {name}1 link add wire type bridge")
            else:
                network(f"-n {name}1 link add to{node} type veth peer name wire netns {name}{node}")
                network(f"-n {name}1 link set to{node} master wire up")
            for line in (
                f"addr add 192.0.2.{node}/24 dev wire",
                "link set wire up",
                "link set lo up",
            ):
                network(f"-n {name}{node} {line}")
        python = sys.executable, "-m"
        unseen = "--no-dashboard", "--dashboard-address=127.0.0.1:0", *tls
        for command in (
            ("moto.server", "-H", "192.0.2.1", "-p", "9000"),
            ("distributed.cli.dask_scheduler", "--host=192.0.2.1", *unseen),
        ):
            stack.enter_context(servers.running(*inside[0], *python, *command, env=bare))
        for node in 2, 3:
            own_disk = "sh", "-c", f'mount -t tmpfs none {private} && exec "$@"', "sh"
            worker = "distributed.cli.dask_worker", "tls://192.0.2.1:8786", "--no-nanny", *unseen
            flags = f"--host=192.0.2.{node}", f"--name=node{node}", "--nthreads=1"
            command = *inside[node - 1], *own_disk, *python, *worker, *flags
            stack.enter_context(servers.running(*command, env=bare))
        upload = """
import omicwb as ow, s3fs
ow.cluster("far").client.wait_for_workers(2)
s3fs.S3FileSystem().mkdir("lab")
s3fs.S3FileSystem().put("a.fq", "lab/a.fq")
"""
        assert on_driver(sys.executable, "-c", upload).stderr == ""
        refused = on_driver(*COMMAND, "kmers", "count", "a.fq", "-k21", "-oout", "--cluster=far")
        assert "worker node2 at tls://192.0.2.2" in refused.stderr and "node3" in refused.stderr
        assert f"cannot see {private}/" in refused.stderr
        recipe = ROOT / "examples" / "cloud.py", "far", "s3://lab/*.fq", "s3://lab/out"
        assert on_driver(sys.executable, *recipe).stderr == ""
        dump = on_driver(*COMMAND, "kmers", "dump", "s3://lab/out").stdout
    assert parse_dump(dump) == naive.count(SEQUENCES, 31)
