"""Serve a cluster as one worker. Jobs run `python -m omicwb.clusters.worker FOLDER NAME`."""

import asyncio
import importlib
import json
import os
import random
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from omicwb.clusters import identity, resources
from omicwb.clusters.jobs.scripts import SETTINGS

CONNECT_TIMEOUT = 20
RETIREMENT = 0.8, 0.9  # shares of the walltime; the spread keeps workers from leaving together


def _route_to(address: str) -> str:
    """Find this node's address on its way to the driver."""
    host, port = address.removeprefix("tls://").rsplit(":", 1)
    try:
        with socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT) as link:
            return str(link.getsockname()[0])
    except OSError as error:
        sys.exit(
            f"{socket.gethostname()} cannot reach the driver at {address}:"
            f" {error.strerror or error}. Set `interface` to a network that the nodes share or, if"
            " a firewall parts them from the login node, use --submit."
        )


async def _serve(folder: str, name: str, settings: dict[str, Any], host: str) -> None:
    import dask
    from distributed import Nanny

    from omicwb.clusters.jobs import servers

    retire_at = None
    if settings["walltime"]:
        start = float(os.environ.get("OMICWB_JOB_START") or time.time())
        retire_at = start + settings["walltime"] * random.uniform(*RETIREMENT)
    memory = resources.given_memory()
    # The cluster's folder is cleared even if the worker is killed, but on a node it is a slow disk.
    usual = folder if settings.get("is_local") else tempfile.gettempdir()
    local = os.path.expandvars(settings["local_directory"] or usual)
    # A paused worker frees nothing that our tasks hold, so a run would hang.
    dask.config.set({"distributed.worker.memory.pause": False})
    options = {
        "name": name,
        "nthreads": settings["cores"] or int(os.environ["SLURM_CPUS_PER_TASK"]),
        "memory_limit": min(settings["memory"] or memory, memory),
        "local_directory": local,
        "security": servers.security_in(folder),
        "protocol": "tls://",
        "host": None if settings["interface"] else host,
        "interface": settings["interface"],
        "death_timeout": 120,
        "retire_at": retire_at,
    }
    if settings.get("is_local"):
        server: Any = servers.LocalWorker(settings["address"], **options)
    else:
        server = Nanny(settings["address"], worker_class=servers.RetiringWorker, **options)
    async with server:
        await server.finished()


def _settings(folder: str) -> Any:
    try:
        return json.loads(Path(folder, SETTINGS).read_text())
    except OSError as error:
        sys.exit(
            f"{socket.gethostname()} cannot read the cluster's keys in {folder}: {error.strerror}."
            " Either the driver has ended, or `folder` must be set to one that all nodes share."
        )


def main(folder: str, name: str) -> None:
    """Wait for the scheduler's address, and work for it until it ends."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Dask's threads are to be the only ones
    importlib.import_module("omicwb.clusters.jobs.servers")  # while the driver starts its scheduler
    while (settings := _settings(folder))["address"] is None:
        if not identity.is_running(settings["driver"][1]):
            sys.exit("The driver has ended.")
        time.sleep(0.01)
    sys.path.append(os.getcwd())  # for the user's own modules
    asyncio.run(_serve(folder, name, settings, _route_to(settings["address"])))
    if settings.get("is_local"):
        os._exit(0)  # Python would wait for the tasks of a driver that was killed


if __name__ == "__main__":
    main(*sys.argv[1:])
