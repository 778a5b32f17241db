"""Build a Dask graph."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef

from omicwb.clusters import tasks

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
