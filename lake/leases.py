"""A writer's sign of life, by which `clean` tells a running writer from a killed one."""

import contextlib
import json
import os
import platform
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from omicwb.lake import files

FOLDER = "_writers"
RENEWAL = 60  # seconds
LEAST_SILENCE = 10 * RENEWAL


def _machine() -> str:
    """The same for two processes only if each can see the other's process id."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{platform.node()} {boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return platform.node()


def path_of(lake: str, run: str) -> str:
    return f"{lake}/{FOLDER}/{run}.json"


def runs(lake: str) -> list[str]:
    return [x.removesuffix(".json") for x in files.names_in(f"{lake}/{FOLDER}") if x[0] != "_"]


@contextlib.contextmanager
def held(lake: str, run: str) -> Iterator[None]:
    url, done = path_of(lake, run), threading.Event()

    def renew() -> None:
        with files.explained(f"write to the lake {lake}"):
            files.make_folder(f"{lake}/{FOLDER}")
            with files.open_write(url) as file:
                lease = {"machine": _machine(), "pid": os.getpid(), "time": time.time()}
                file.write(json.dumps(lease).encode())

    def keep() -> None:
        while not done.wait(RENEWAL):
            with contextlib.suppress(Exception):  # the next may succeed
                renew()

    renew()
    keeper = threading.Thread(target=keep, name="omicwb-lease", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        done.set()
        keeper.join()
        with contextlib.suppress(Exception):
            files.remove(url)


def is_alive(lake: str, run: str, silence: float) -> bool | None:
    """None if the run has no lease. On another machine, it is alive until `silence` has passed."""
    import psutil

    try:
        lease = json.loads(files.read_bytes(path_of(lake, run)))
    except (FileNotFoundError, ValueError):
        return None
    if lease["machine"] != _machine():
        return bool(time.time() - lease["time"] < max(silence, LEAST_SILENCE))
    try:
        return bool(psutil.Process(lease["pid"]).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:  # another user's process can be hidden, but not from a signal
        pass
    try:
        os.kill(lease["pid"], 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
