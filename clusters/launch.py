"""Choose where the work runs, with `ow.cluster`."""

import atexit
import contextlib
import os
import signal
import threading
from typing import TYPE_CHECKING, Any, Self

from omicwb.clusters import current, profiles, resources
from omicwb.clusters.jobs import scheduler, sizes
from omicwb.clusters.profiles import Profile
from omicwb.errors import UsageError

if TYPE_CHECKING:
    from omicwb.clusters.jobs.fleet import Fleet


def _clear_up_on_signals(stack: contextlib.ExitStack) -> None:
    """Turn SIGTERM and SIGHUP into an orderly exit.

    A script gets SIGTERM at its walltime, and would die of it with its jobs still queued.
    """

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    def swap(old: object, new: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            for ending in signal.SIGTERM, signal.SIGHUP:
                if signal.getsignal(ending) == old:
                    signal.signal(ending, new)

    swap(signal.SIG_DFL, leave)
    stack.callback(swap, leave, signal.SIG_DFL)


class Cluster:
    """A cluster that is current from when it is made until it is closed.

    `client` is its Dask `Client`, or None for threads.
    """

    def __init__(self, profile: Profile, client: Any = None, dask_cluster: Any = None) -> None:
        self.profile, self.client = profile, client
        self.fleet: Fleet | None = None
        self._dask_cluster = dask_cluster
        self.is_entered = False
        self._owner = os.getpid()
        with contextlib.ExitStack() as stack:
            if client is None and profile.kind != "threads":
                if profile.kind == "scheduler":
                    users_client = current.default_client()
                    self.client = scheduler.connect(profile, stack, dask_cluster)
                    if self.client is not users_client:  # left open, it would take all later work
                        stack.callback(self.client.close)
                else:
                    _clear_up_on_signals(stack)
                    self.profile = sizes.sized(profile)
                    self.client, self.fleet = scheduler.host(self.profile, stack)
            own = (profile.cores, profile.memory) if self.client is None else (None, None)
            stack.enter_context(resources.by_default(*own))
            current.opened.append(self)
            stack.callback(current.opened.remove, self)
            atexit.register(self.close)
            stack.callback(atexit.unregister, self.close)
            self._stack = stack.pop_all()

    def wait(self, workers: int | None = None) -> Self:
        """Block until this many jobs have connected: by default, all that it keeps."""
        if self.fleet:
            least, most = self.fleet.limits
            self.fleet.wait_for(min(workers or least or 1, most))
        elif self.client is not None and workers:
            self.client.wait_for_workers(workers)
        return self

    def _resizable(self) -> Any:
        """Give the Dask cluster whose size can be changed."""
        dask_cluster = self._dask_cluster or getattr(self.client, "cluster", None)
        if self not in current.opened:
            raise UsageError("the cluster is closed")
        if dask_cluster is None or self.profile.kind == "allocation":
            raise UsageError(f"a cluster of kind {self.profile.kind} cannot be resized from here")
        return dask_cluster

    def scale(self, jobs: int) -> Self:
        """Keep this many jobs from now on."""
        self._resizable().scale(profiles.whole_number("jobs", jobs, 0))
        return self

    def adapt(self, minimum: int = 0, maximum: int | None = None) -> Self:
        """Grow and shrink with the work. By default, `maximum` is the `jobs` that it began with."""
        dask_cluster = self._resizable()
        limits = {"minimum": profiles.whole_number("minimum", minimum, 0)}
        if maximum is not None:
            limits["maximum"] = profiles.whole_number("maximum", maximum, max(minimum, 1))
        elif self.profile.jobs:
            limits["maximum"] = max(self.profile.jobs, minimum)
        dask_cluster.adapt(**limits)
        return self

    def close(self) -> None:
        """Cancel every job, and remove the keys. The user's own `Client` or cluster stays open."""
        if os.getpid() == self._owner:
            self._stack.close()
        elif self in current.opened:  # a fork must leave its parent's jobs alone
            current.opened.remove(self)

    def __enter__(self) -> Self:
        self.is_entered = True
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        words = [self.profile.kind]
        if self not in current.opened:
            words.append("closed")
        elif self.fleet:
            connected = len(self.client.cluster.scheduler.workers)
            words.append(f"{connected} of {len(self.fleet.jobs)} jobs connected")
            if self.profile.dashboard:
                words.append(f"dashboard at {self.client.dashboard_link}")
        return f"<omicwb cluster: {', '.join(words)}>"


def cluster(where: Any = "threads", /, **settings: Any) -> Cluster:
    """Run all later work on a cluster, until it is closed or its `with` block ends.

    A cluster that no `with` holds is closed by the next call, so a notebook's cell can be rerun.
    Inside a Dask task or a forked process, work runs on that process's own threads.

    Args:
        where: `threads`, `processes`, `slurm`, `pbs`, `torque`, `sge`, `lsf`, `htcondor` or
            `allocation`; the name of a profile; a scheduler's address; or a Dask `Client` or
            cluster of your own, such as a `KubeCluster`.
        settings: Such as `jobs`, `cores`, `memory`, `walltime`, `queue` and `account`, over
            those of the profile. `omicwb cluster --help` lists them all.
    """
    client = dask_cluster = None
    if isinstance(where, str):
        profile = profiles.find(where, **settings)
    elif settings:
        raise UsageError("a Dask cluster of your own decides the settings; leave them out")
    elif hasattr(where, "get_client") or hasattr(where, "scheduler_address"):
        address = getattr(where, "scheduler_address", None)
        profile, dask_cluster = Profile("scheduler", address=address), where
    elif hasattr(where, "scheduler_info"):
        profile, client = Profile("scheduler"), where
    else:
        kind = type(where).__name__
        raise UsageError(f"a cluster is a name, an address, a Client or a Dask cluster, not {kind}")
    if current.opened and not current.opened[-1].is_entered:
        current.opened[-1].close()
    return Cluster(profile, client, dask_cluster)
