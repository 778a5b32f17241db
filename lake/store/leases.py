"""Tell from any machine whether the run that uses a folder is still alive."""

import contextlib
import json
import os
import threading
import time
import uuid
from collections.abc import Iterator

from omicwb.clusters import identity
from omicwb.lake.fs import files

PREFIX = "_lease-"
WRITERS = "_writers"
RENEWAL = 60.0  # seconds
EXPIRY = 15 * RENEWAL  # the least silence after which a run on another machine is dead
LEAST_IDLE = 1e-3  # of a dead run, since 0 means alive
LONGEST_SLEEP = 7 * 86400  # of a process on this machine; after that, its id may be another's


@contextlib.contextmanager
def _renewed(url: str, **notes: str) -> Iterator[None]:
    """Keep a lease fresh for the length of a block. After a failure it says when it ended."""
    ended = threading.Event()

    def write(pid: int | None) -> None:
        lease = {"version": 1, "machine": identity.machine(), "pid": pid, "time": time.time()}
        files.write_bytes(url, json.dumps(lease | notes).encode())

    def renew() -> None:
        while not ended.wait(RENEWAL):
            with contextlib.suppress(Exception):
                write(os.getpid())

    write(os.getpid())
    thread = threading.Thread(target=renew, name="omicwb-lease", daemon=True)
    thread.start()
    try:
        yield
    except BaseException:
        ended.set()
        thread.join()
        with contextlib.suppress(Exception):
            files.remove(url)  # first, since a full disk takes no new file
            write(None)
        raise
    ended.set()
    thread.join()


def _idle(url: str, silence: float) -> float | None:
    """Give the seconds since a run was heard of: 0 if it lives, and None if it has no lease."""
    try:
        lease = json.loads(files.read_bytes(url))
        age, pid = max(time.time() - float(lease["time"]), LEAST_IDLE), lease["pid"]
        if lease["machine"] == identity.machine():
            return 0 if pid and age < LONGEST_SLEEP and identity.is_running(pid) else age
        return 0 if pid and age < max(silence, EXPIRY) else age
    except (FileNotFoundError, ValueError, KeyError):
        return None


def leased(folder: str) -> contextlib.AbstractContextManager[None]:
    """Hold a lease on a scratch folder, which several runs may share."""
    return _renewed(f"{folder}/{PREFIX}{uuid.uuid4().hex[:12]}")


def idle_time(folder: str) -> float | None:
    """Give the seconds since any run on a scratch folder was heard of, as `_idle` does."""
    names = [name for name in files.names_in(folder) if name.startswith(PREFIX)]
    ages = [_idle(f"{folder}/{name}", 0) for name in names]
    return min((age for age in ages if age is not None), default=None)


def path_of(lake: str, run: str) -> str:
    """Give the URL of a run's lease in a lake."""
    return f"{lake}/{WRITERS}/{run}.json"


def runs(lake: str) -> list[str]:
    """List the runs that have a lease in a lake, living or dead."""
    names = files.names_in(f"{lake}/{WRITERS}")
    return [name.removesuffix(".json") for name in names if not name.startswith("_")]


@contextlib.contextmanager
def held(lake: str, run: str, folder: str = "") -> Iterator[None]:
    """Hold the lease of a run that writes to a lake's `folder`, apart from what readers list.

    A store has no folder to take away from a failed run's last tasks. So there its lease stays,
    marked as ended, and tells `clean` whose files those are.
    """

    def release(failure: object, *details: object) -> None:
        with contextlib.suppress(Exception):
            if not (failure and files.is_remote(lake)):
                files.remove(path_of(lake, run))

    with contextlib.ExitStack() as stack:
        stack.push(release)
        with files.explained(f"write to the lake {lake}"):
            files.make_folder(f"{lake}/{WRITERS}")
            stack.enter_context(_renewed(path_of(lake, run), folder=folder))
        yield


def is_written(lake: str, folder: str) -> bool:
    """Tell whether a living run holds a lease for the table in `folder`."""
    for run in runs(lake):
        with contextlib.suppress(FileNotFoundError, ValueError):
            lease = json.loads(files.read_bytes(path_of(lake, run)))
            if lease.get("folder") == folder and is_alive(lake, run):
                return True
    return False


def is_alive(lake: str, run: str, silence: float = 0) -> bool | None:
    """Tell whether a run lives, or give None if it has no lease.

    One on another machine lives until it has been silent for `silence` seconds, and `EXPIRY`.
    """
    idle = _idle(path_of(lake, run), silence)
    return None if idle is None else idle == 0
