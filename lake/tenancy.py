"""Tell from any machine whether the run that uses a folder is still alive."""

import contextlib
import json
import os
import threading
import time
import uuid
from collections.abc import Iterator

from omicwb.clusters import identity
from omicwb.lake import files

PREFIX = "_lease-"
RENEWAL = 60.0
EXPIRY = 15 * RENEWAL
LONGEST_SLEEP = 7 * 86400  # of a process on this machine; after that, its id may be another's


@contextlib.contextmanager
def leased(folder: str) -> Iterator[None]:
    """Afterwards the lease says when it ended, if the folder is still there."""
    url, ended = f"{folder}/{PREFIX}{uuid.uuid4().hex[:12]}", threading.Event()

    def write(pid: int | None) -> None:
        lease = {"version": 1, "machine": identity.machine(), "pid": pid, "time": time.time()}
        files.write_bytes(url, json.dumps(lease).encode())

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


def idle_time(folder: str) -> float | None:
    """Seconds since the last run on a folder was heard of: 0 if one lives, None if none is known."""
    ages = []
    for name in files.names_in(folder):
        if name.startswith(PREFIX):
            with contextlib.suppress(FileNotFoundError, ValueError, KeyError):
                lease = json.loads(files.read_bytes(f"{folder}/{name}"))
                age, pid = max(time.time() - lease["time"], 1e-3), lease["pid"]
                if lease["machine"] == identity.machine():
                    lives = pid and age < LONGEST_SLEEP and identity.is_running(pid)
                else:
                    lives = pid and age < EXPIRY
                ages.append(0 if lives else age)
    return min(ages, default=None)
