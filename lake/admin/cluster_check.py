"""Try all that a run needs at a new site: the scheduler, shared folders, locks and the lake."""

import contextlib
import fcntl
import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from dask.utils import format_bytes

from omicwb.clusters import identity
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.launch import Cluster
from omicwb.clusters.profiles import BATCH, SETTINGS, Profile
from omicwb.clusters.resources import Resources
from omicwb.errors import ClusterError, OmicwbError, UsageError, redact
from omicwb.kernels.loader import cache_folder, load
from omicwb.lake.fs import files
from omicwb.lake.scratch import temporary

_SHARE_IT = "it must be on a disk that all nodes share, or on S3 with credentials"
_LOCK_REMEDY = (
    "so each node may build its own kernels and indexes. To build them once, set OMICWB_CACHE to a"
    " folder whose locks are shared (on Lustre, one mounted with `flock`)"
)


class Finding(NamedTuple):
    """The outcome of one trial. The text of a failure or a warning names its remedy."""

    verdict: Literal["ok", "warning", "failed", "skipped"]
    text: str


def _attempt(trial: Callable[..., str | Finding], *args: Any) -> Finding:
    """Run a trial, which says what it found or raises what is wrong."""
    try:
        outcome = trial(*args)
    except OmicwbError as error:
        outcome = Finding("failed", str(error))
    finding = Finding("ok", outcome) if isinstance(outcome, str) else outcome
    return Finding(finding.verdict, redact(finding.text))


def _run(runner: Runner, function: Callable[..., Any], *args: object) -> Any:
    graph = Graph()
    return runner.run(graph, [graph.add(function, *args)], "", None, "")[0]


def _describe_node() -> str:
    given = Resources.given()
    cores = "1 core" if given.threads == 1 else f"{given.threads} cores"
    return f"{socket.gethostname()} gives the job {cores} and {format_bytes(given.memory)}"


def _build_kernel() -> str:
    load("fastx")
    return "it can compile and load kernels"


def _try_listing(job: Any) -> str:
    try:
        job.listing()
    except ClusterError as error:
        raise ClusterError(
            f"{error}. Without a listing, a job that dies is waited for and never replaced; make"
            " that command work on this machine"
        ) from None
    return "the scheduler lists jobs"


def _try_path(runner: Runner, url: str) -> str:
    with files.explained(f"see {url} from the driver", "check its name and your access"):
        files.reach(url)
    _run(temporary.with_access_check(runner, [url]), int)
    return f"it sees {url}"


def _write(url: str) -> None:
    with files.explained(f"write {url} from the worker", _SHARE_IT):
        files.write_bytes(url, b"probe")


def _share(runner: Runner, folder: str) -> None:
    """Have the worker write a file in a folder of the driver's, where the driver must find it."""
    _run(temporary.with_access_check(runner, [folder]), _write, f"{folder}/probe")
    with files.explained("read what the worker wrote", _SHARE_IT, ClusterError):
        files.reach(f"{folder}/probe")


def _try_scratch(runner: Runner, parent: str) -> str:
    with temporary.scratch_folder(parent) as folder:
        _share(runner, folder)
    return f"it shares the scratch space {os.path.dirname(folder)}"


def _take_lock(path: str) -> Literal["unseen", "refused", "taken"]:
    """Try for the lock that the driver holds."""
    try:
        files.reach(path)
        with open(path, "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        return "unseen"
    except BlockingIOError:
        return "refused"
    except OSError:  # with no locks at all, the node goes ahead as if it had this one
        pass
    return "taken"


def _try_locks(runner: Runner) -> str | Finding:
    """Try the locks of the cache folder. No other folder needs any."""
    if (kernels := cache_folder()) is None:
        return Finding("warning", "there is no cache folder; set OMICWB_CACHE to one of your own")
    cache = kernels.parent
    with (
        files.explained(f"write in {cache}", "set OMICWB_CACHE to a folder with room"),
        tempfile.NamedTemporaryFile(prefix="lock-", dir=cache) as file,
    ):
        with contextlib.suppress(OSError):  # the worker then takes the lock, which tells of it
            fcntl.flock(file, fcntl.LOCK_EX)
        outcome = _run(runner, _take_lock, file.name)
    if outcome == "unseen":
        return f"it does not share the cache {cache}, and needs no locks there"
    if outcome == "refused":
        return f"it respects the driver's lock in {cache}"
    return Finding("warning", f"locks in {cache} do not reach the worker, {_LOCK_REMEDY}")


def _try_lake(runner: Runner, lake: str) -> str | Finding:
    """Try a commit, and a worker's write. A lake that is not there yet is not made."""
    place = lake
    if not files.is_remote(lake):
        while not os.path.exists(place):
            place = os.path.dirname(place)
        if place == lake and not os.access(lake, os.W_OK):
            _try_path(runner, lake)
            return Finding("warning", f"you can only read the lake {lake}; save to another --lake")
    with files.explained(f"write in the lake {lake}", "choose another with --lake"):
        files.check_store(place)
        folder = temporary.new_name(place)
        files.make_folder(folder, private=True)
        with temporary.held(folder):
            files.create(f"{folder}/commit", b"probe")
            _share(runner, folder)
    return f"the lake {lake} takes commits safely, and is shared"


def _start(profile: Profile, stack: contextlib.ExitStack) -> Iterator[Finding]:
    """Start a cluster of one job, as far as its first task. `stack` closes it."""
    if "jobs" in SETTINGS[profile.kind]:
        profile = replace(profile, jobs=1, min_jobs=None)
    started = time.monotonic()
    cluster = stack.enter_context(Cluster(profile))
    if cluster.fleet:
        for job in cluster.fleet.jobs[:1]:
            yield Finding("ok", f"job {job.job_id} was accepted")
            if profile.kind in BATCH:
                yield _attempt(_try_listing, job)
        cluster.wait(1)
        seconds = time.monotonic() - started
        yield Finding("ok", f"its worker connected over TLS after {seconds:.0f} s")
    yield Finding("ok", _run(Runner.current(progress=False), _describe_node))
    yield Finding("ok", f"it runs {identity.software()}, as the driver does")


def probe(
    profile: Profile, paths: Sequence[str], scratch: str | None = None, lake: str | None = None
) -> Iterator[Finding]:
    """Try a site, and yield each finding. A failure does not stop the trials that follow."""
    with contextlib.ExitStack() as stack:
        try:
            yield from _start(profile, stack)
            runner = Runner.current(progress=False)
        except UsageError:
            raise
        except OmicwbError as error:
            yield Finding("failed", redact(str(error)))
            yield Finding("skipped", "there is no worker, so below, `it` is this machine")
            stack.close()
            runner = Runner.local(progress=False)
        yield _attempt(_run, runner, _build_kernel)
        for path in paths:
            yield _attempt(_try_path, runner, files.resolve(path))
        yield _attempt(_try_scratch, runner, scratch or os.getcwd())
        yield _attempt(_try_locks, runner)
        if lake:
            yield _attempt(_try_lake, runner, files.resolve(lake))
        else:
            yield Finding("skipped", "no lake was tried; name one with --lake")
