"""Compute a graph on a `Client`, and watch its workers meanwhile."""

import asyncio
import concurrent.futures
import contextlib
import logging
import math
import threading
import time
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from distributed import KilledWorker
from distributed.client import FutureCancelledError

from omicwb.clusters.graphs import credentials, health, silent_workers, tasks
from omicwb.clusters.graphs.graph import Graph
from omicwb.clusters.progress import Progress
from omicwb.errors import ClusterError, WorkerDiedError

if TYPE_CHECKING:
    from omicwb.clusters.graphs.runner import Runner

log = logging.getLogger("omicwb")

WATCH_INTERVAL = 1.0
PATIENCE = 30  # seconds to wait for the tasks of a failed graph to stop, or for a first worker
LONGEST_PAUSE = 120  # seconds for which every worker may stand still for lack of memory
MEMORY_REMEDY = "raise --memory (`memory` in Python or a profile), or lower --threads (`cores`)"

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

    def __init__(self, runner: "Runner", cancelled: threading.Event) -> None:
        self._runner, self._cancelled = runner, cancelled
        self._checked: set[str] = set()
        self.silent: list[str] = []
        self._moving_at = self._staffed_at = time.monotonic()
        self._notice_at = self._moving_at + PATIENCE

    def refuse_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise concurrent.futures.CancelledError

    def workers(self) -> dict[str, Any]:
        runner = self._runner
        self.refuse_if_cancelled()
        if runner.fleet:
            runner.fleet.raise_failure()
        return health.workers_of(runner.client)

    def look(self) -> None:
        workers = self.workers()
        if new := {address: workers[address] for address in workers.keys() - self._checked}:
            self._checked |= health.check(self._runner.client, new, self._runner.needs)
        if not workers and not self._runner.fleet and time.monotonic() > self._notice_at:
            self._notice_at = math.inf
            log.warning("Waiting for the scheduler to get a worker.")
        if workers or self._runner.fleet or not self.silent:
            self._staffed_at = time.monotonic()
        elif time.monotonic() > self._staffed_at + health.LONGEST_SILENCE:
            raise ClusterError(
                f"the worker at {self.silent[-1]} stopped answering, and the cluster has no other;"
                " start one, and run this again"
            )
        # Our own workers pause only to retire.
        if self._runner.fleet or {worker["status"] for worker in workers.values()} != {"paused"}:
            self._moving_at = time.monotonic()
        elif time.monotonic() > self._moving_at + LONGEST_PAUSE:
            raise ClusterError(f"every worker has paused for lack of memory; {MEMORY_REMEDY}")


def _died(error: KilledWorker, runner: "Runner") -> WorkerDiedError:
    worker = error.last_worker
    died = WorkerDiedError(
        f"a task's worker died {error.allowed_failures + 1} times, last {worker.name} at"
        f" {worker.address}. If it ran out of memory, {MEMORY_REMEDY}; if its job ran out of time,"
        f" raise `walltime`.{runner.fleet.last_words(str(worker.name)) if runner.fleet else ''}"
    )
    died.task = error.task
    return died


def _stop(client: Any, graph: Graph, futures: list[Any]) -> None:
    """Dask forgets cancelled tasks, but lets them run on."""
    deadline = time.monotonic() + PATIENCE
    with contextlib.suppress(Exception):
        client.sync(client.cancel, futures, callback_timeout=PATIENCE)
        while (left := deadline - time.monotonic()) > 0:
            running = health.ask(client, None, tasks.stop, graph.name, timeout=left)
            if True not in running.values():
                return
            time.sleep(0.1)


async def _gather(client: Any, futures: list[Any]) -> tuple[Any, BaseException | None]:
    """An error is returned, because asyncio would take a task's `CancelledError` for its own."""
    try:
        return await client.gather(futures, asynchronous=True), None
    except Exception as error:
        return None, error


def compute(
    runner: "Runner", graph: Graph, keys: list[Any], progress: Progress, cancelled: threading.Event
) -> list[Any]:
    client, watch = runner.client, _Watch(runner, cancelled)
    futures: list[Any] = []
    if client.status != "running":
        raise ClusterError("the connection to the Dask scheduler is closed")
    with contextlib.ExitStack() as stack:
        stack.enter_context(silent_workers.watched(client, runner.fleet, watch.silent))
        if runner.fleet:
            stack.enter_context(runner.fleet.in_use())
            runner.fleet.wait_for(1, watch.refuse_if_cancelled)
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
                raise _died(error, runner) if isinstance(error, KilledWorker) else error
            return list(results)
        except BaseException:
            _stop(client, graph, futures)
            raise
