"""Identify this software and this process, so that machines can tell if they match."""

import functools
import hashlib
import os
import socket
import sys
from pathlib import Path

from omicwb import version


@functools.cache
def software() -> str:
    """Describe the installed omicwb, Dask and Python.

    Installs from git share a version number, so a hash of the sources is part of the answer.
    """
    from dask import __version__ as dask_version  # type: ignore[attr-defined]

    digests = []
    for folder, inner, names in os.walk(os.path.dirname(version.__file__), followlinks=True):
        inner[:] = set(inner) - {"__pycache__"}
        for name in (name for name in names if name.endswith(".py")):
            with open(f"{folder}/{name}", "rb", buffering=0) as file:
                digests.append(hashlib.sha256(file.read()).digest())
    build = hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:10]
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"omicwb {version.__version__} (build {build}), Dask {dask_version}, Python {python}"


def machine() -> str:
    """Name this machine, so that processes with the same answer see the same process ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def is_running(pid: int) -> bool:
    """Tell whether a process of this machine is alive."""
    import psutil

    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:  # a login node may hide other users' processes, but not from a signal
        pass
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
