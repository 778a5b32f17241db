"""Build a Dask graph. Dask is imported with the first one, so a command with none skips it."""

import operator
import uuid
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from omicwb.clusters.graphs import tasks

if TYPE_CHECKING:
    from dask.task_spec import TaskRef

FAN_IN = 16


class Graph:
    """A Dask graph whose tasks can call `progress.advance`."""

    def __init__(self) -> None:
        import dask  # noqa: F401  # alone first: threads that begin at its modules can deadlock

        self.name = uuid.uuid4().hex
        self.nodes: dict[Any, Any] = {}

    def _key(self, label: str) -> tuple[str, int]:
        return f"{label}-{self.name}", len(self.nodes)

    def share(self, value: Any) -> "TaskRef":
        """Hold once a value that many tasks need."""
        from dask.task_spec import DataNode, TaskRef

        key = self._key("shared")
        self.nodes[key] = DataNode(key, value)
        return TaskRef(key)

    def add(self, function: Callable[..., Any], *args: Any) -> "TaskRef":
        from dask.task_spec import Task, TaskRef

        key = self._key(function.__name__)
        self.nodes[key] = Task(key, tasks.run, self.name, function, *args)
        return TaskRef(key)

    def reduce(
        self, function: Callable[..., Any], results: Sequence["TaskRef"], *args: Any
    ) -> "TaskRef":
        """Combine results in order by `function(*args, *some)`, a few at a time."""
        while True:
            starts = range(0, len(results), FAN_IN)
            results = [self.add(function, *args, *results[at : at + FAN_IN]) for at in starts]
            if len(results) == 1:
                return results[0]

    def add_up(self, results: list["TaskRef"]) -> "TaskRef":
        """The sum of tasks' arrays. They are added two at a time, since each may be large."""
        while len(results) > 1:
            pairs = zip(results[::2], results[1::2], strict=False)
            odd = results[len(results) // 2 * 2 :]
            results = [self.add(operator.add, *pair) for pair in pairs] + odd
        return results[0]
