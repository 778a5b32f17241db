"""Wraps each task, on a thread or a worker: it reports progress, can be stopped, and is retried."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from omicwb.clusters.progress import listening
from omicwb.errors import OmicwbError

log = logging.getLogger("omicwb")

TOPIC = "omicwb-progress"
TRIES = 3
PAUSE = 0.1  # seconds before the second try, and four times that before the third

Report = Callable[[int], None]

# All by the name of the graph, and for this process only.
_here: dict[str, tuple[Report, AbstractContextManager[Any]]] = {}
_running: list[str] = []
_stopped: set[str] = set()

_used_up: ContextVar[list[bool]] = ContextVar("used_up")


def never_repeat() -> None:
    """From inside a task: it takes something that cannot be read twice, such as a pipe."""
    _used_up.get([]).append(True)


@contextlib.contextmanager
def running_here(graph: str, report: Report, slot: AbstractContextManager[Any]) -> Iterator[None]:
    """For a graph on this process's threads, whose tasks each take a `slot`."""
    _here[graph] = report, slot
    try:
        yield
    finally:
        del _here[graph]


def stop(graph: str) -> bool:
    """Make a graph's tasks end at their next `advance`. Returns whether any still runs."""
    _stopped.add(graph)
    return graph in _running


class _Reporter:
    def __init__(self, graph: str, send: Report, interval: float) -> None:
        self._graph, self._send, self._interval = graph, send, interval
        self._unsent, self._sent_at = 0, time.monotonic()

    def __call__(self, amount: int) -> None:
        if self._graph in _stopped:
            raise CancelledError
        self._unsent += amount
        if time.monotonic() >= self._sent_at + self._interval:
            self.flush()

    def flush(self) -> None:
        amount, self._unsent, self._sent_at = self._unsent, 0, time.monotonic()
        if amount or not self._interval:
            self._send(amount)


def _persist(report: Report, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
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
    if graph in _here:
        send, slot = _here[graph]
        report = _Reporter(graph, send, 0)
    else:
        from distributed import get_worker

        worker, slot = get_worker(), contextlib.nullcontext()
        report = _Reporter(graph, lambda amount: worker.log_event(TOPIC, (graph, amount)), 1)
    _running.append(graph)
    try:
        with slot, listening(report):
            result = _persist(report, function, args)
        report.flush()
        return result
    finally:
        _running.remove(graph)
