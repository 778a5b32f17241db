"""Let a task that cannot be divided beforehand, such as reading a stream, use idle threads."""

import contextvars
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from omicwb.clusters.graphs.tasks import thread_share
from omicwb.clusters.progress import current_listener, listening

T = TypeVar("T")
R = TypeVar("R")

Work = Callable[[int, Iterator[T]], R]
"""From a number that no other call has, and some of the items, a result."""


class _Team(Generic[T, R]):
    """A task's thread and its helpers, which take turns at one iterator."""

    def __init__(self, work: Work[T, R], items: Iterator[T], most: int) -> None:
        self._work, self._items, self._most = work, items, most
        self._turn = threading.Lock()
        self._report = current_listener()
        self._errors: list[BaseException] = []
        self._pool = ThreadPoolExecutor(most, "omicwb-helper")
        self._helpers: list[Future[R]] = []
        self._by_rank: dict[int, Future[R]] = {}

    def _advance(self, amount: int) -> None:
        if self._errors:  # which also frees a thread that waits for a silent pipe
            raise CancelledError
        if self._report:
            self._report(amount)

    def _recruit(self) -> None:
        """Start one more helper, if the task's share of the threads has room."""
        for rank in range(1, min(self._most, thread_share())):
            if rank not in self._by_rank or self._by_rank[rank].done():
                number = len(self._helpers) + 1
                helper = self._pool.submit(contextvars.copy_context().run, self._run, rank, number)
                self._by_rank[rank] = helper
                self._helpers.append(helper)
                return

    def _taken(self, rank: int) -> Iterator[T]:
        """Take items until they end, or until another task needs this helper's thread."""
        while rank < thread_share():
            self._advance(0)
            with self._turn:
                taken = list(itertools.islice(self._items, 1))
            if not taken:
                return
            if rank == 0:
                self._recruit()
            yield taken.pop()

    def _run(self, rank: int, number: int) -> R:
        try:
            return self._work(number, self._taken(rank))
        except BaseException as error:
            self._errors.append(error)
            raise

    def run(self) -> list[R]:
        try:
            with listening(self._advance), self._pool:
                return [self._run(0, 0), *(helper.result() for helper in self._helpers)]
        except CancelledError:
            raise self._errors[0] from None


def share_with_idle_threads(work: Work[T, R], items: Iterator[T], most: int) -> list[R]:
    """Call `work` on this thread and on idle ones, `most` at once. Each item goes to one call.

    A helper leaves when another task starts, so it may use as much memory as a task.
    The first error is raised once all have stopped.
    """
    return _Team(work, items, most).run()
