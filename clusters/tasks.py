"""Wraps each task, on a thread or on a worker, so that it reports progress and can be stopped."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from omicwb.clusters.progress import listener

TOPIC = "omicwb-progress"

# All by the name of the graph, and for this process only.
_listeners: dict[str, Callable[[int], None]] = {}
_running: list[str] = []
_stopped: set[str] = set()


@contextlib.contextmanager
def reporting_to(graph: str, report: Callable[[int], None]) -> Iterator[None]:
    """For a graph that runs in this process. Other graphs report through their worker."""
    _listeners[graph] = report
    try:
        yield
    finally:
        del _listeners[graph]


def stop(graph: str) -> bool:
    """Make a graph's tasks end at their next `advance`. Returns whether any still runs."""
    _stopped.add(graph)
    return graph in _running


def run(graph: str, function: Callable[..., Any], *args: Any) -> Any:
    if graph in _listeners:
        send, interval = _listeners[graph], 0
    else:
        from distributed import get_worker

        worker = get_worker()
        send, interval = lambda amount: worker.log_event(TOPIC, (graph, amount)), 1
    unsent, sent_at = 0, time.monotonic()

    def report(amount: int) -> None:
        nonlocal unsent, sent_at
        if graph in _stopped:
            raise CancelledError
        unsent += amount
        if time.monotonic() >= sent_at + interval:
            send(unsent)
            unsent, sent_at = 0, time.monotonic()

    token = listener.set(report)
    _running.append(graph)
    try:
        report(0)
        result = function(*args)
        if unsent:
            send(unsent)
        return result
    finally:
        _running.remove(graph)
        listener.reset(token)
