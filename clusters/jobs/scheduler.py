"""Start a scheduler in the driver, with its keys in a private folder, and jobs that serve it."""

import importlib.util
import json
import logging
import os
import shutil
import socket
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omicwb.clusters import identity
from omicwb.clusters.jobs import sizes
from omicwb.clusters.jobs.scripts import SETTINGS
from omicwb.clusters.jobs.workplace import TOUCH_INTERVAL, Workplace
from omicwb.clusters.patience import TRIES
from omicwb.clusters.profiles import Profile
from omicwb.errors import ClusterError, UsageError

if TYPE_CHECKING:
    from omicwb.clusters.jobs.fleet import Fleet

_PREFIX = "omicwb-cluster-"


def parent_folder(profile: Profile) -> str:
    """Choose where a cluster's keys go. Home is the folder that nearly every site shares."""
    if profile.folder or profile.kind == "processes":
        return profile.folder or tempfile.gettempdir()
    return os.path.expanduser("~/.cache/omicwb-clusters")


def _sweep(parent: str) -> None:
    """Remove the keys that killed drivers left, though they open nothing any more."""
    for path in Path(parent).glob(f"{_PREFIX}*/{SETTINGS}"):
        with suppress(OSError, ValueError, KeyError):
            machine, pid = json.loads(path.read_text())["driver"]
            is_stale = time.time() - path.parent.stat().st_mtime > 24 * TOUCH_INTERVAL
            is_local = machine == identity.machine()
            is_dead = not identity.is_running(pid) if is_local else is_stale
            if is_dead:
                shutil.rmtree(path.parent)


@contextmanager
def _writing(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClusterError(
            f"cannot write {error.filename or folder}: {error.strerror}; set `folder` or `logs`"
        ) from None


def _private_folder(profile: Profile, stack: ExitStack) -> tuple[str, str]:
    """Make the cluster's private folder, and give it with the folder for logs."""
    parent = parent_folder(profile)
    folder = f"{parent}/{_PREFIX}{uuid.uuid4().hex[:12]}"
    with _writing(folder):
        os.makedirs(folder, 0o700)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        os.makedirs(profile.logs or folder, exist_ok=True)
    _sweep(parent)
    return folder, profile.logs or folder


def _publish(profile: Profile, folder: str, address: str | None) -> None:
    """Write what a worker needs to know. It waits while there is no `address`."""
    names = "cores", "memory", "walltime", "local_directory"
    settings = {
        "driver": (identity.machine(), os.getpid()),
        "address": address,
        "is_local": profile.kind == "processes",
        "interface": profile.worker_interface or profile.interface,
        **{name: getattr(profile, name) for name in names},
    }
    with _writing(folder):
        (draft := Path(folder, "draft")).write_text(json.dumps(settings))
        draft.replace(Path(folder, SETTINGS))


def _scheduler(place: Workplace) -> "Fleet":
    from distributed import Scheduler

    from omicwb.clusters.jobs import servers
    from omicwb.clusters.jobs.fleet import Fleet

    profile, folder = place.profile, place.folder
    if profile.dashboard and not importlib.util.find_spec("bokeh"):
        raise UsageError("the dashboard needs Bokeh: pip install bokeh")
    # Given no host, Dask would listen everywhere, and guess its address from the default route.
    host = "127.0.0.1" if profile.kind == "processes" else profile.host or socket.gethostname()
    with _writing(folder):
        servers.make_keys(folder)
    security = servers.security_in(folder)
    options = {
        "port": profile.port or 0,
        "dashboard": profile.dashboard,
        "dashboard_address": "127.0.0.1:0",
        "plugins": [servers.Arrivals()],
        "allowed_failures": TRIES - 1,
        **({"interface": profile.interface} if profile.interface else {"host": host}),
    }
    scheduler = Scheduler if profile.dashboard else servers.QuietScheduler
    try:
        return Fleet(place, scheduler_cls=scheduler, scheduler_options=options, security=security)
    except RuntimeError as error:
        while error.__cause__:
            error = error.__cause__  # type: ignore[assignment]
        raise ClusterError(
            f"cannot listen on {profile.interface or host}: {error}; set `interface` or `host`"
        ) from None


def _hush(stack: ExitStack) -> None:
    """Silence Dask's log of workers that come and go. What matters reaches the user as an error."""
    for logger in map(logging.getLogger, ("distributed", "distributed.client")):
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)


def host(profile: Profile, stack: ExitStack, is_default: bool = True) -> tuple[Any, "Fleet"]:
    """Start a cluster from a `sized` profile, and give its client and fleet.

    `stack` closes them. With `is_default`, Dask sends all other work there too.
    """
    place = Workplace(profile, *_private_folder(profile, stack))
    if profile.kind == "allocation":
        place.free_nodes += sizes.allocated_nodes()
    if profile.kind == "processes":
        _publish(profile, place.folder, None)
        stack.callback(place.kill_early)
        place.start_early()
    from distributed import Client

    _hush(stack)
    fleet = _scheduler(place)
    stack.callback(fleet.close)
    _publish(profile, place.folder, fleet.scheduler_address)
    # The client comes first, as it would wait for every job to be submitted.
    client = Client(fleet, timeout=120, set_as_default=is_default)
    stack.callback(client.close)
    fleet.begin()
    if profile.kind == "processes" and profile.min_jobs is None:
        fleet.wait_for(profile.jobs or 1)
    return client, fleet


def connect(profile: Profile, stack: ExitStack, cluster: Any = None) -> Any:
    """Connect to someone else's scheduler: a Dask `cluster`'s, or else that of the profile.

    Dask's log is silent until `stack` closes.
    """
    from distributed import Client

    from omicwb.clusters.jobs import servers

    _hush(stack)
    files = profile.tls_ca_file, profile.tls_cert, profile.tls_key
    try:
        if hasattr(cluster, "get_client"):
            return cluster.get_client()
        security = servers.security_of(*files) if any(files) else None
        return Client(profile.address if cluster is None else cluster, security=security)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        needs_keys = "ssl_context" in str(error)
        cause = "give tls_ca_file, tls_cert and tls_key in a profile" if needs_keys else error
        raise ClusterError(f"cannot connect to the scheduler {profile.address}: {cause}") from None
