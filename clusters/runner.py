"""Run a Dask graph on the current cluster: the user's `Client`, or else threads."""

import contextlib
import os
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef
from dask.utils import parse_bytes

from omicwb.clusters import tasks
from omicwb.clusters.progress import Progress
from omicwb.errors import UsageError

MIB = 1 << 20
PROCESS_MEMORY = 150 * MIB  # the interpreter and its libraries
LEAST_TASK_MEMORY = 60 * MIB
DEFAULT_TASK_MEMORY = 380 * MIB
WORKER_SHARE = 0.6  # above this share of its limit, a Dask worker starts to spill and then pauses
MOST_THREADS = 4096
FAN_IN = 16
PATIENCE = 30  # seconds to wait for the tasks of a failed graph to stop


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
        self.nodes[key] = Task(key, tasks.run, self.name, function, *args)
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
            least = (PROCESS_MEMORY + LEAST_TASK_MEMORY) // 10**6 + 1
            raise UsageError(f"--memory {memory} is too little; give at least {least}MB")
        threads = min(threads, budget // LEAST_TASK_MEMORY)
        return cls(threads, budget // threads, progress)

    def run(
        self, graph: Graph, results: Iterable[TaskRef], label: str, total: int | None, unit: str
    ) -> list[Any]:
        """Compute `results`. The first error is raised once the other tasks have stopped."""
        keys = [result.key for result in results]
        with contextlib.closing(Progress(label, total, unit, self.progress)) as progress:
            compute = self._on_threads if self.client is None else self._on_client
            return list(compute(graph, keys, progress))

    def _on_threads(self, graph: Graph, keys: list[Any], progress: Progress) -> Any:
        pool = ThreadPoolExecutor(self.threads, "omicwb")
        with tasks.reporting_to(graph.name, progress.add):
            try:
                return dask.threaded.get(graph.nodes, keys, pool=pool)
            except BaseException:
                tasks.stop(graph.name)
                raise
            finally:
                pool.shutdown(cancel_futures=True)

    def _on_client(self, graph: Graph, keys: list[Any], progress: Progress) -> Any:
        def receive(event: tuple[float, tuple[str, int]]) -> None:
            name, amount = event[1]
            if name == graph.name:
                progress.add(amount)

        self.client.subscribe_topic(tasks.TOPIC, receive)
        try:
            return self.client.get(graph.nodes, keys)
        except BaseException:
            # Dask forgets cancelled tasks, but lets them run on.
            deadline = time.monotonic() + PATIENCE
            with contextlib.suppress(Exception):
                while (
                    any(self.client.run(tasks.stop, graph.name).values())
                    and time.monotonic() < deadline
                ):
                    time.sleep(0.1)
            raise
        finally:
            self.client.unsubscribe_topic(tasks.TOPIC)
