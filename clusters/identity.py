"""Exactly which software, and which process, this is."""

import functools
import hashlib
import os
import socket
import sys
from pathlib import Path

import omicwb


@functools.cache
def software() -> str:
    """Installs from git share a version number, so the sources are part of the answer."""
    import dask

    root = Path(omicwb.__file__).parent
    digests = [
        hashlib.sha256(Path(folder, name).read_bytes()).digest()
        for folder, _, names in os.walk(root, followlinks=True)
        for name in names
        if name.endswith(".py")
    ]
    build = hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:10]
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"omicwb {omicwb.__version__} (build {build}), Dask {dask.__version__}, Python {python}"


def machine() -> str:
    """Processes with the same answer see the same process ids. Containers may share a name."""
    namespace = "/proc/self/ns/pid"
    return socket.gethostname() + (os.readlink(namespace) if os.path.exists(namespace) else "")


def is_running(pid: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
