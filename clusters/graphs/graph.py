"""Build a Dask graph. Dask is imported with the first one, so a command with none skips it."""

import operator
import uuid
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from omicwb.clusters.graphs import tasks

if TYPE_CHECKING:
    from dask.delayed import Delayed
    from dask.task_spec import TaskRef

FAN_IN = 16  # the most results that one task combines


class Graph:
    """A Dask graph whose tasks are retried, and can call `progress.advance`.

    Keys follow from the `name` and the order of the tasks. So two graphs of one name must be built
    alike, and Dask then computes them once. By default the name is unique.
    """

    def __init__(self, name: str | None = None) -> None:
        import dask  # noqa: F401  # alone first: threads that begin at its modules can deadlock

        self.name = name or uuid.uuid4().hex
        self.nodes: dict[Any, Any] = {}
        self._added = 0

    def _new_key(self, label: str) -> tuple[str, int]:
        self._added += 1
        return f"{label.strip('_')}-{self.name}", self._added

    def share(self, value: Any) -> "TaskRef":
        """Hold once a value that many tasks need."""
        from dask.task_spec import DataNode, TaskRef

        key = self._new_key("shared")
        self.nodes[key] = DataNode(key, value)
        return TaskRef(key)

    def include(self, other: "Delayed") -> "TaskRef":
        """Take in the tasks of a delayed value, under their own keys, and refer to that value."""
        from dask.task_spec import TaskRef

        self.nodes.update(other.__dask_graph__())
        return TaskRef(other.key)

    def add(self, function: Callable[..., Any], *args: Any) -> "TaskRef":
        """Add a task. Arguments that refer to other tasks are replaced by their results."""
        return self.add_plain(function.__name__, tasks.run, self.name, function, *args)

    def add_plain(self, label: str, function: Callable[..., Any], *args: Any) -> "TaskRef":
        """Add a task that is not retried, and reports no progress. Dask shows it as `label`."""
        from dask.task_spec import Task, TaskRef

        key = self._new_key(label)
        self.nodes[key] = Task(key, function, *args)
        return TaskRef(key)

    def reduce(
        self, function: Callable[..., Any], results: Sequence["TaskRef"], *args: Any
    ) -> "TaskRef":
        """Combine results in order by `function(*args, *results)`, a few at a time."""
        while True:
            starts = range(0, len(results), FAN_IN)
            results = [self.add(function, *args, *results[at : at + FAN_IN]) for at in starts]
            if len(results) == 1:
                return results[0]

    def add_up(self, results: list["TaskRef"]) -> "TaskRef":
        """Sum the arrays of some tasks. They are added two at a time, since each may be large."""
        while len(results) > 1:
            pairs = zip(results[::2], results[1::2], strict=False)
            unpaired = results[-1:] if len(results) % 2 else []
            results = [self.add(operator.add, *pair) for pair in pairs] + unpaired
        return results[0]
