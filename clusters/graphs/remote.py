"""Compute a graph on a `Client`, and watch its workers meanwhile."""

import asyncio
import concurrent.futures
import contextlib
import logging
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from distributed import KilledWorker
from distributed.client import FutureCancelledError

from omicwb.clusters import patience
from omicwb.clusters.graphs import credentials, health, silent_workers, tasks
from omicwb.clusters.graphs.graph import Graph
from omicwb.clusters.jobs.fleet import Fleet
from omicwb.clusters.progress import Progress
from omicwb.errors import ClusterError, WorkerDiedError

log = logging.getLogger("omicwb")

WATCH_INTERVAL = 1.0
PATIENCE = 30  # seconds to wait for the tasks of a failed graph to stop, or for a first worker
LONGEST_PAUSE = 120  # seconds for which every worker may stand still for lack of memory
MEMORY_REMEDY = "raise --memory (`memory` in Python or a profile), or lower --threads (`cores`)"

Checks = tuple[Callable[[], None], ...]

_progress: dict[str, Progress] = {}
_subscribed: weakref.WeakSet[Any] = weakref.WeakSet()


def _receive(event: tuple[float, tuple[str, int]]) -> None:
    graph, amount = event[1]
    if progress := _progress.get(graph):
        progress.add(amount)


@contextlib.contextmanager
def _reporting(client: Any, graph: Graph, progress: Progress) -> Iterator[None]:
    if client not in _subscribed:
        _subscribed.add(client)
        client.subscribe_topic(tasks.TOPIC, _receive)
    _progress[graph.name] = progress
    try:
        yield
    finally:
        del _progress[graph.name]


class _Watch:
    """Checks each worker once, as it appears, and notices a cluster that cannot go on."""

    def __init__(
        self, client: Any, fleet: Fleet | None, needs: Checks, cancelled: threading.Event
    ) -> None:
        self._client = client
        self._fleet = fleet
        self._needs = needs
        self._cancelled = cancelled
        self._checked: set[str] = set()
        self.silent: list[str] = []
        self._moving_at = self._staffed_at = time.monotonic()
        self._notice_at = self._moving_at + PATIENCE

    def refuse_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise concurrent.futures.CancelledError

    def workers(self) -> dict[str, Any]:
        self.refuse_if_cancelled()
        if self._fleet:
            self._fleet.raise_failure()
        return health.workers_of(self._client)

    def look(self) -> None:
        workers = self.workers()
        if new := {address: workers[address] for address in workers.keys() - self._checked}:
            self._checked |= health.check(self._client, new, self._needs)
        if not workers and not self._fleet and time.monotonic() > self._notice_at:
            self._notice_at = math.inf
            log.warning("Waiting for the scheduler to get a worker.")
        if workers or self._fleet or not self.silent:
            self._staffed_at = time.monotonic()
        elif time.monotonic() > self._staffed_at + patience.LONGEST_SILENCE:
            raise ClusterError(
                f"the worker at {self.silent[-1]} stopped answering, and the cluster has no other;"
                " start one, and run this again"
            )
        # Our own workers pause only to retire.
        if self._fleet or {worker["status"] for worker in workers.values()} != {"paused"}:
            self._moving_at = time.monotonic()
        elif time.monotonic() > self._moving_at + LONGEST_PAUSE:
            raise ClusterError(f"every worker has paused for lack of memory; {MEMORY_REMEDY}")


def _died(error: KilledWorker, fleet: Fleet | None) -> WorkerDiedError:
    worker = error.last_worker
    last_words = fleet.last_words(str(worker.name)) if fleet else ""
    died = WorkerDiedError(
        f"a task's worker died {error.allowed_failures + 1} times, last {worker.name} at"
        f" {worker.address}. If it ran out of memory, {MEMORY_REMEDY}; if its job ran out of time,"
        f" raise `walltime`.{last_words}"
    )
    died.task = error.task
    return died


def _stop(client: Any, graph: Graph, futures: list[Any]) -> None:
    """Cancel a graph and wait for its tasks. Dask alone forgets them, but lets them run on."""
    deadline = time.monotonic() + PATIENCE
    with contextlib.suppress(Exception):
        client.sync(client.cancel, futures, callback_timeout=PATIENCE)
        while (left := deadline - time.monotonic()) > 0:
            running = health.ask(client, None, tasks.stop, graph.name, timeout=left)
            if True not in running.values():
                return
            time.sleep(0.1)


async def _gather(client: Any, futures: list[Any]) -> tuple[Any, BaseException | None]:
    """Wait for the results. An error is returned, or asyncio would mistake a `CancelledError`."""
    try:
        return await client.gather(futures, asynchronous=True), None
    except Exception as error:
        return None, error


def compute(
    client: Any,
    fleet: Fleet | None,
    needs: Checks,
    graph: Graph,
    keys: list[Any],
    progress: Progress,
    cancelled: threading.Event,
) -> list[Any]:
    """Compute some keys of a graph, on workers that pass the checks in `needs`."""
    watch = _Watch(client, fleet, needs, cancelled)
    futures: list[Any] = []
    if client.status != "running":
        raise ClusterError("the connection to the Dask scheduler is closed")
    with contextlib.ExitStack() as stack:
        stack.enter_context(silent_workers.watched(client, fleet, watch.silent))
        if fleet:
            stack.enter_context(fleet.in_use())
            fleet.wait_for(1, watch.refuse_if_cancelled)
        health.check_versions(client, watch.workers())
        stack.enter_context(credentials.lent(client))
        stack.enter_context(_reporting(client, graph, progress))
        watch.look()
        try:
            futures = client.get(graph.nodes, keys, sync=False)
            gathering = _gather(client, futures)
            outcome = asyncio.run_coroutine_threadsafe(gathering, client.loop.asyncio_loop)
            while concurrent.futures.wait([outcome], WATCH_INTERVAL).not_done:
                watch.look()
            results, error = outcome.result()
            if isinstance(error, FutureCancelledError):
                raise ClusterError(f"the Dask scheduler dropped the work: {error.reason}")
            watch.look()  # a worker that has just joined may be the cause, or have erred silently
            if error:
                raise _died(error, fleet) if isinstance(error, KilledWorker) else error
            return list(results)
        except BaseException:
            _stop(client, graph, futures)
            raise
