"""Do an array's work in this thread, or as a Dask graph. An operator is written once, for both."""

import contextlib
import itertools
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

from omicwb.lake.fs.files import PathLike

if TYPE_CHECKING:
    from omicwb.clusters.graphs.runner import Runner

T = TypeVar("T")

SMALL = 1 << 21
"""Work on no more cells than this is done before a graph could be started."""
RECENT = 9  # chunks that a local plan keeps, for the neighbours that read them again
FEW_BYTES, MOST_HELD = 1 << 24, 1 << 30


class Plan:
    """Does each step at once, so its results are the values themselves."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def add(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(*args)

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        value = self._known[key] = self._known.pop(key) if key in self._known else make()
        if len(self._known) > RECENT:
            del self._known[next(iter(self._known))]
        return value

    def reduce(self, function: Callable[..., Any], results: Iterable[Any], *args: Any) -> Any:
        total = next(results := iter(results))
        for result in results:
            total = function(*args, total, result)
        return total

    def adopt(self, array: Any, index: tuple[int, ...]) -> Any:
        """One chunk of a Dask array."""
        return array.blocks[index].compute(scheduler="synchronous")


class GraphPlan(Plan):
    """Its results refer to tasks. Those of a plan that is not `managed` need no `Runner`."""

    def __init__(self, managed: bool = True) -> None:
        from omicwb.clusters.graphs.graph import Graph

        super().__init__()
        self._graph, self._managed = Graph(), managed
        self._adopted: dict[str, tuple[Any, list[Any]]] = {}

    def add(self, function: Callable[..., Any], *args: Any) -> Any:
        from dask.task_spec import Task, TaskRef

        if self._managed:
            return self._graph.add(function, *args)
        key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        self._graph.nodes[key] = Task(key, function, *args)
        return TaskRef(key)

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def reduce(self, function: Callable[..., Any], results: Iterable[Any], *args: Any) -> Any:
        level = list(results)
        while len(level) > 1:
            starts = range(0, len(level), 4)  # few at a time, as each may be a chunk
            level = [self.add(function, *args, *level[at : at + 4]) for at in starts]
        return level[0]

    def adopt(self, array: Any, index: tuple[int, ...]) -> Any:
        from dask.task_spec import TaskRef

        self._adopted.setdefault(array.name, (array, []))[1].append((array.name, *index))
        return TaskRef((array.name, *index))

    def graph(self) -> Any:
        for array, keys in self._adopted.values():
            self._graph.nodes.update(array.dask.cull(set(keys)))
        return self._graph


def _counted(result: T) -> T:
    from omicwb.clusters.progress import advance

    advance(1)
    return result


@dataclass(frozen=True)
class Means:
    """What work may use. `mode` is `local`, `dask`, or None to go by size.

    Closing `stack` removes temporary files, which otherwise last as long as their arrays.
    """

    threads: int | None = None
    memory: int | str | None = None
    scratch: PathLike | None = None
    mode: str | None = None
    progress: bool = False
    stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def runner(self) -> "Runner":
        from omicwb.clusters.graphs.runner import Runner

        return Runner.current(self.threads, self.memory, self.progress)

    def holds(self, size: float) -> bool:
        """Whether so many bytes may stay in memory, beside the copies that work on them makes."""
        if self.memory is None and size <= FEW_BYTES:
            return True
        from omicwb.clusters import resources  # which imports Dask

        if self.memory is not None:
            return size <= resources.size_in_bytes(self.memory) // 8
        return size <= min(MOST_HELD, resources.given_memory() // 8)

    def is_local(self, work: float) -> bool:
        return self.mode == "local" or (self.mode is None and work <= SMALL)

    def each(
        self,
        step: Callable[[Plan, T], Any],
        items: Iterable[T],
        work: float,
        needs: Sequence[str] = (),
        label: str | None = None,
    ) -> Iterator[Any]:
        """What `step` plans for each item, in order. Workers must see the files in `needs`.

        Without a `label` the results may be large, and so only a few are made at a time.
        """
        if self.is_local(work):
            plan = Plan()
            yield from (step(plan, item) for item in items)
            return
        from omicwb.lake.scratch.temporary import reaching

        runner, items = reaching(self.runner(), needs), iter(items)
        runner = replace(runner, progress=self.progress and label is not None)
        at_once = min(runner.threads * (2 if self.memory is None else 1), 32)
        while some := list(itertools.islice(items, None if label else at_once)):
            plan = GraphPlan()
            results = [plan.add(_counted, step(plan, item)) for item in some]
            yield from runner.run(plan.graph(), results, label or "", len(some), " chunks")
