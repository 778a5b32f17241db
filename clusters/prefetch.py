"""Overlap work with the one thread that must consume it in order."""

import contextvars
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice, repeat
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(
    function: Callable[[T], R],
    items: Iterable[T],
    threads: int,
    depth: int,
    stop: Callable[[], None] | None = None,
) -> Generator[R, None, None]:
    """Map a function on helper threads, at most `depth` results ahead of the caller.

    If the map ends early, `stop` is to end the calls that are running, which it must wait for.
    """
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, "omicwb-ahead")
    try:
        for item in items:
            pending.append(pool.submit(contextvars.copy_context().run, function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BaseException:
        if stop:
            stop()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[T], depth: int) -> Generator[T, None, None]:
    """Pull items on a helper thread."""
    ahead = map_ahead(lambda _: [*islice(items, 1)], repeat(None), 1, depth)
    try:
        while pulled := next(ahead):
            yield pulled.pop()
    finally:
        ahead.close()
