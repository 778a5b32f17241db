"""Run a Dask graph on the current cluster: `ow.cluster`'s, the user's `Client`, or else threads."""

import contextlib
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from omicwb.clusters import current, resources
from omicwb.clusters.graphs import health, tasks
from omicwb.clusters.graphs.graph import Graph
from omicwb.clusters.progress import Progress
from omicwb.clusters.resources import Resources
from omicwb.errors import UsageError

if TYPE_CHECKING:
    from dask.task_spec import TaskRef

    from omicwb.clusters.jobs.fleet import Fleet

__all__ = ["Graph", "Runner"]


class _Activity:
    """What the graphs of one runner share when several driver threads use it."""

    def __init__(self, threads: int) -> None:
        self.slots = threading.Semaphore(threads)
        self.graphs: set[str] = set()
        self.cancelled = threading.Event()


@dataclass(frozen=True)
class Runner:
    """Where graphs run, and what each task may use."""

    threads: int
    task_memory: int
    progress: bool = True
    client: Any = None
    fleet: "Fleet | None" = None
    needs: tuple[Callable[[], None], ...] = ()
    _activity: _Activity = field(default=None, repr=False, compare=False)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        object.__setattr__(self, "_activity", self._activity or _Activity(self.threads))

    @classmethod
    def current(
        cls, threads: int | None = None, memory: int | str | None = None, progress: bool = True
    ) -> "Runner":
        """Choose the current cluster, where `memory` is per worker, or else local threads."""
        cluster = current.opened[-1] if current.opened else None
        client = current.client()
        if client is None:
            return cls.local(threads, memory, progress)
        if threads is not None:
            raise UsageError("the cluster's workers decide the threads; leave `threads` out")
        chosen = resources.size_in_bytes(memory) if memory else 0
        fleet = cluster.fleet if cluster else None
        if fleet:
            workers = fleet.expected_workers()
        else:
            connected = health.workers_of(client).values()
            workers = [(worker["nthreads"], worker["memory_limit"] or 0) for worker in connected]
            workers = workers or [(resources.given_cores(), 0)]
        share = min(resources.worker_task_memory(limit, n, chosen) for n, limit in workers)
        return cls(sum(n for n, _ in workers), share, progress, client, fleet)

    @classmethod
    def local(
        cls, threads: int | None = None, memory: int | str | None = None, progress: bool = True
    ) -> "Runner":
        """Choose threads of this process: fewer than asked if `memory` cannot feed them all."""
        given = Resources.given(threads, memory)
        given.require_room_for_a_task()
        return cls(given.task_threads, given.task_memory, progress)

    def needing(self, check: Callable[[], None]) -> "Runner":
        """Copy the runner, so that its graphs fail and name any worker on which `check` raises."""
        return replace(self, needs=(*self.needs, check))

    def cancel(self) -> None:
        """Make this runner's graphs, now and later, raise `CancelledError`. Any thread may."""
        self._activity.cancelled.set()
        for name in list(self._activity.graphs):
            tasks.stop(name)

    def run(
        self, graph: Graph, results: Iterable["TaskRef"], label: str, total: int | None, unit: str
    ) -> list[Any]:
        """Compute `results`, trying each task three times.

        The first error is raised once the other tasks have stopped.
        """
        keys, activity = [result.key for result in results], self._activity
        activity.graphs.add(graph.name)
        try:
            if activity.cancelled.is_set():
                raise CancelledError
            with contextlib.closing(Progress(label, total, unit, self.progress)) as progress:
                if self.client is None:
                    return list(self._on_threads(graph, keys, progress))
                from omicwb.clusters.graphs.remote import compute  # loads `distributed`

                return compute(
                    self.client, self.fleet, self.needs, graph, keys, progress, activity.cancelled
                )
        finally:
            activity.graphs.remove(graph.name)

    def _on_threads(self, graph: Graph, keys: list[Any], progress: Progress) -> Any:
        import dask.threaded

        pool = ThreadPoolExecutor(self.threads, "omicwb")
        with tasks.running_here(graph.name, progress.add, self._activity.slots, self.threads):
            try:
                return dask.threaded.get(graph.nodes, keys, pool=pool)
            except BaseException:
                tasks.stop(graph.name)
                raise
            finally:
                pool.shutdown(cancel_futures=True)
