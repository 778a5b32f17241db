"""Send one probe job to a cluster, and try there all that a real run would need."""

import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from dask.utils import format_bytes

from omicwb.clusters import identity
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.launch import Cluster
from omicwb.clusters.profiles import SETTINGS, Profile
from omicwb.clusters.resources import Resources
from omicwb.errors import ClusterError
from omicwb.kernels.loader import load
from omicwb.lake.fs import files
from omicwb.lake.scratch.temporary import scratch_folder, with_access_check


def _describe_node() -> str:
    given = Resources.given()
    cores = "1 core" if given.threads == 1 else f"{given.threads} cores"
    return f"{socket.gethostname()} gives the job {cores} and {format_bytes(given.memory)}"


def _write(url: str) -> None:
    with files.explained(f"write {url}"):
        files.write_bytes(url, b"probe")


def _build_kernel() -> None:
    load("fastx")


def _run(runner: Runner, function: Callable[..., object], *arguments: object) -> object:
    graph = Graph()
    return runner.run(graph, [graph.add(function, *arguments)], "", None, "")[0]


def probe(profile: Profile, paths: Sequence[str], scratch: str | None = None) -> Iterator[str]:
    """Try a cluster, and yield each finding. The first fault is raised, with its remedy."""
    urls = [files.resolve(path) for path in paths]
    for url in urls:
        with files.explained(f"see {url} from the driver"):
            files.reach(url)
    if "jobs" in SETTINGS[profile.kind]:
        profile = replace(profile, jobs=1, min_jobs=None)
    started = time.monotonic()
    with Cluster(profile) as cluster:
        if cluster.fleet:
            yield f"job {cluster.fleet.jobs[0].job_id} was accepted"
            cluster.wait(1)
            yield f"its worker connected over TLS after {time.monotonic() - started:.0f} s"
        runner = Runner.current(progress=False)
        yield str(_run(runner, _describe_node))
        yield f"it runs {identity.software()}, as the driver does"
        _run(runner, _build_kernel)
        yield "it can compile and load kernels"
        for url in urls:
            _run(with_access_check(runner, [url]), _describe_node)
            yield files.redact(f"it sees {url}")
        with scratch_folder(scratch or os.getcwd()) as folder:
            _run(with_access_check(runner, [folder]), _write, f"{folder}/probe")
            with files.explained(
                "read what the worker wrote", "is --scratch shared?", ClusterError
            ):
                files.reach(f"{folder}/probe")
            yield files.redact(f"it shares the scratch space {os.path.dirname(folder)}")
