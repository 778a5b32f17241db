"""Run a Dask graph on the current cluster: the user's `Client`, or else threads."""

import contextlib
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import format_bytes, parse_bytes

from omicwb.clusters.progress import Progress, listener
from omicwb.errors import UsageError

MIB = 1 << 20
PROCESS_MEMORY = 150 * MIB  # the interpreter and its libraries
LEAST_TASK_MEMORY = 60 * MIB
DEFAULT_TASK_MEMORY = 380 * MIB
WORKER_SHARE = 0.6  # above this share of its limit, a Dask worker starts to spill and then pauses
MOST_THREADS = 4096
FAN_IN = 16


class Graph:
    """A Dask graph whose tasks can call `progress.advance`."""

    def __init__(self) -> None:
        self.name = uuid.uuid4().hex
        self.nodes: dict[Any, Any] = {}

    def _key(self, label: str) -> tuple[str, int]:
        return f"{label}-{self.name}", len(self.nodes)

    def share(self, value: Any) -> TaskRef:
        """Hold once a value that many tasks need."""
        key = self._key("shared")
        self.nodes[key] = DataNode(key, value)
        return TaskRef(key)

    def add(self, function: Callable[..., Any], *args: Any) -> TaskRef:
        key = self._key(function.__name__)
        self.nodes[key] = Task(key, _reporting, self.name, function, *args)
        return TaskRef(key)

    def reduce(
        self, function: Callable[..., Any], results: Sequence[TaskRef], *args: Any
    ) -> TaskRef:
        """Combine results in order by `function(*args, *some)`, a few at a time."""
        while True:
            starts = range(0, len(results), FAN_IN)
            results = [self.add(function, *args, *results[at : at + FAN_IN]) for at in starts]
            if len(results) == 1:
                return results[0]


_local_listeners: dict[str, Callable[[int], None]] = {}


def _reporting(graph: str, function: Callable[..., Any], *args: Any) -> Any:
    token = listener.set(_local_listeners.get(graph) or _worker_listener(graph))
    try:
        return function(*args)
    finally:
        if isinstance(report := listener.get(), _EventListener):
            report.flush()
        listener.reset(token)


class _EventListener:
    """Sends a task's progress from a worker to the driver, about once a second."""

    def __init__(self, worker: Any, topic: str) -> None:
        self._worker, self._topic = worker, topic
        self._unsent, self._sent_at = 0, time.monotonic()

    def __call__(self, amount: int) -> None:
        self._unsent += amount
        if time.monotonic() > self._sent_at + 1:
            self.flush()

    def flush(self) -> None:
        if self._unsent:
            self._worker.log_event(_TOPIC, (self._topic, self._unsent))
        self._unsent, self._sent_at = 0, time.monotonic()


_TOPIC = "omicwb-progress"


def _worker_listener(graph: str) -> _EventListener:
    from distributed import get_worker

    return _EventListener(get_worker(), graph)


def _current_client() -> Any:
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None


def _bytes(memory: int | str) -> int:
    try:
        return parse_bytes(memory)
    except (ValueError, OverflowError):
        raise UsageError(f"--memory {memory} is not a size; write it like 2GB") from None


@dataclass(frozen=True)
class Runner:
    """Where graphs run, and what each task may use."""

    threads: int
    task_memory: int
    progress: bool = True
    client: Any = None

    @classmethod
    def current(
        cls, threads: int | None = None, memory: int | str | None = None, progress: bool = True
    ) -> "Runner":
        """On the current `Client`, where `memory` is per worker, or else on local threads."""
        client = _current_client()
        if client is None:
            return cls.local(threads, memory, progress)
        if threads is not None:
            raise UsageError("the Dask client's workers decide the threads; leave `threads` out")
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        shares = [DEFAULT_TASK_MEMORY] if not workers else []
        for worker in workers:
            count = worker["nthreads"]
            limits = [worker["memory_limit"] * WORKER_SHARE, _bytes(memory) if memory else 0]
            limit = min(filter(None, limits), default=PROCESS_MEMORY + count * DEFAULT_TASK_MEMORY)
            shares.append(int(limit - PROCESS_MEMORY) // count)
        total = sum(worker["nthreads"] for worker in workers) or CPU_COUNT
        return cls(total, max(min(shares), LEAST_TASK_MEMORY), progress, client)

    @classmethod
    def local(
        cls, threads: int | None = None, memory: int | str | None = None, progress: bool = True
    ) -> "Runner":
        """On threads of this process; fewer than asked if `memory` cannot feed them all."""
        threads = CPU_COUNT if threads is None else threads
        if not isinstance(threads, int) or not 1 <= threads <= MOST_THREADS:
            raise UsageError(f"--threads must be from 1 to {MOST_THREADS}, not {threads!r}")
        if memory is None:
            machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            budget = min(threads * DEFAULT_TASK_MEMORY, max(machine // 2, LEAST_TASK_MEMORY))
        else:
            budget = _bytes(memory) - PROCESS_MEMORY
        if budget < LEAST_TASK_MEMORY:
            least = format_bytes(PROCESS_MEMORY + LEAST_TASK_MEMORY)
            raise UsageError(f"--memory {memory} is too little; give at least {least}")
        threads = min(threads, budget // LEAST_TASK_MEMORY)
        return cls(threads, budget // threads, progress)

    def run(
        self, graph: Graph, results: Iterable[TaskRef], label: str, total: int | None, unit: str
    ) -> list[Any]:
        """Compute `results`. The first task to fail stops the others, and its error is raised."""
        keys = [result.key for result in results]
        with contextlib.closing(Progress(label, total, unit, self.progress)) as progress:
            compute = self._on_threads if self.client is None else self._on_client
            return list(compute(graph, keys, progress))

    def _on_threads(self, graph: Graph, keys: list[Any], progress: Progress) -> Any:
        over = threading.Event()

        def report(amount: int) -> None:
            if over.is_set():
                raise CancelledError
            progress.add(amount)

        _local_listeners[graph.name] = report
        pool = ThreadPoolExecutor(self.threads, "omicwb")
        try:
            return dask.threaded.get(graph.nodes, keys, pool=pool)
        finally:
            # No task may still be writing when the caller clears up.
            over.set()
            pool.shutdown(cancel_futures=True)
            del _local_listeners[graph.name]

    def _on_client(self, graph: Graph, keys: list[Any], progress: Progress) -> Any:
        def receive(event: tuple[float, tuple[str, int]]) -> None:
            name, amount = event[1]
            if name == graph.name:
                progress.add(amount)

        self.client.subscribe_topic(_TOPIC, receive)
        try:
            return self.client.get(graph.nodes, keys)
        finally:
            self.client.unsubscribe_topic(_TOPIC)
