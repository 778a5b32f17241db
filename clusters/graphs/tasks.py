"""Wrap each task, on a thread or a worker: it reports progress, can be stopped, and is retried."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar
from typing import Any, NamedTuple

from omicwb.clusters.patience import TRIES
from omicwb.clusters.progress import listening
from omicwb.errors import OmicwbError

log = logging.getLogger("omicwb")

TOPIC = "omicwb-progress"
PAUSE = 0.1  # seconds before the second try, and four times that before the third
WORKER_REPORT_INTERVAL = 1.0  # seconds

Report = Callable[[int], None]


class _Host(NamedTuple):
    """Where a task sends its progress, how often, and the threads that it shares."""

    send: Report
    interval: float = 0
    threads: int = 1
    slots: threading.Semaphore | None = None
    """One for each thread, where several graphs may share them. A task holds one."""


# All by the name of the graph, and for this process only.
_here: dict[str, _Host] = {}
_running: list[str] = []
_stopped: set[str] = set()

_used_up: ContextVar[list[bool]] = ContextVar("used_up")
_own_host: ContextVar[_Host | None] = ContextVar("own_host", default=None)
_borrowed: list[int] = []  # the threads that tasks have taken besides their own


def never_repeat() -> None:
    """Forbid a retry of the calling task, which takes what cannot be read twice, such as a pipe."""
    _used_up.get([]).append(True)


@contextlib.contextmanager
def running_here(
    graph: str, report: Report, slots: threading.Semaphore, threads: int
) -> Iterator[None]:
    """Register a graph that runs on this process's threads, whose tasks each take a slot."""
    _here[graph] = _Host(report, threads=threads, slots=slots)
    try:
        yield
    finally:
        del _here[graph]


def thread_share() -> int:
    """Count the threads that the calling task would have now, if all running tasks had as many."""
    host = _own_host.get()
    return max((host.threads - sum(_borrowed)) // max(len(_running), 1), 1) if host else 1


@contextlib.contextmanager
def borrowing_threads(most: int) -> Iterator[int]:
    """Take up to `most` idle threads, with their memory, and give their number.

    A task keeps some of its share for itself. The driver, outside any task, gets what it asks.
    """
    if (host := _own_host.get()) is None:
        yield most
        return
    count = min(most, thread_share() * 3 // 4)
    if host.slots:
        count = sum(host.slots.acquire(blocking=False) for _ in range(count))
    _borrowed.append(count)
    try:
        yield count
    finally:
        _borrowed.remove(count)
        if host.slots and count:
            host.slots.release(count)


def stop(graph: str) -> bool:
    """Make a graph's tasks end at their next `advance`, and tell whether any still runs."""
    _stopped.add(graph)
    return graph in _running


def _host_of(graph: str) -> _Host:
    if graph in _here:
        return _here[graph]
    with contextlib.suppress(KeyError, ValueError):
        worker = sys.modules["distributed"].get_worker()
        return _Host(
            lambda amount: worker.log_event(TOPIC, (graph, amount)),
            WORKER_REPORT_INTERVAL,
            worker.state.nthreads,
        )
    return _Host(lambda amount: None)  # one of Dask's local schedulers, chosen by the user


class _Reporter:
    """Sends a task's progress on, and raises in a task that is to stop."""

    def __init__(self, graph: str, host: _Host) -> None:
        self._graph = graph
        self._host = host
        self._unsent = 0
        self._sent_at = time.monotonic()

    def __call__(self, amount: int) -> None:
        if self._graph in _stopped:
            raise CancelledError
        self._unsent += amount
        if time.monotonic() >= self._sent_at + self._host.interval:
            self.flush()

    def flush(self) -> None:
        amount, self._unsent = self._unsent, 0
        self._sent_at = time.monotonic()
        if amount or not self._host.interval:
            self._host.send(amount)


def _retry(report: Report, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    used_up: list[bool] = []
    _used_up.set(used_up)
    for tried in range(1, TRIES + 1):
        report(0)
        try:
            return function(*args)
        except CancelledError:
            raise
        except Exception as error:
            if used_up or getattr(error, "lasting", False):
                raise
            if tried == TRIES:
                if isinstance(error, OmicwbError):
                    error.args = (f"{error} (tried {TRIES} times)",)
                raise
            log.info("Trying %s again after: %s", function.__name__, error)
        time.sleep(PAUSE * tried**2)


def run(graph: str, function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` as a task of the graph with this name."""
    host = _host_of(graph)
    report = _Reporter(graph, host)
    _running.append(graph)
    token = _own_host.set(host)
    try:
        with host.slots or contextlib.nullcontext(), listening(report):
            result = _retry(report, function, args)
        report.flush()
        return result
    finally:
        _own_host.reset(token)
        _running.remove(graph)
