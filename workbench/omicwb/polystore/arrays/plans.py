"""Do an array's work in this thread, or as a Dask graph. An operator is written once, for both."""

import contextlib
import functools
import itertools
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

from typing_extensions import override

from omicwb.clusters.progress import advance
from omicwb.clusters.resources import Resources
from omicwb.lake.fs.files import PathLike
from omicwb.lake.scratch import temporary

if TYPE_CHECKING:
    from omicwb.clusters.graphs.runner import Runner

T = TypeVar("T")

SMALL = 1 << 21
"""Work on no more cells than this is done before a graph could be started."""
RECENT_CHUNKS = 9  # that a local plan keeps, for the neighbours that read them again
MERGED_AT_ONCE = 4  # partial results, each of which may be as large as a chunk
MOST_CHUNKS_AHEAD = 32
WORKING_COPIES = 8  # of rows in memory, while they are sorted or placed
MOST_BYTES_KEPT = 1 << 30  # in memory, unless the user gives a limit


class Plan:
    """A plan that does each step at once, so that its results are the values themselves."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def add(self, function: Callable[..., Any], *args: Any) -> Any:
        """Plan a call, whose arguments may be the results of other steps."""
        return function(*args)

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Plan a step that others may share, unless it is known by its key."""
        value = self._known.pop(key) if key in self._known else make()
        self._known[key] = value
        if len(self._known) > RECENT_CHUNKS:
            del self._known[next(iter(self._known))]
        return value

    def reduce(self, function: Callable[..., Any], results: Iterable[Any], *args: Any) -> Any:
        """Plan to merge results into one, by calls of `function(*args, *some_results)`."""
        return functools.reduce(functools.partial(function, *args), results)

    def adopt(self, array: Any, index: tuple[int, ...]) -> Any:
        """Plan to compute one chunk of a Dask array."""
        chunk = array.blocks[index] if index else array  # `blocks` misreads one of no dimensions
        return chunk.compute(scheduler="synchronous")


class GraphPlan(Plan):
    """A plan whose results refer to Dask tasks. One that is not `managed` needs no `Runner`."""

    def __init__(self, managed: bool = True) -> None:
        from omicwb.clusters.graphs.graph import Graph  # which imports Dask

        super().__init__()
        self._graph, self._managed = Graph(), managed
        self._adopted: dict[str, tuple[Any, set[Any]]] = {}

    @override
    def add(self, function: Callable[..., Any], *args: Any) -> Any:
        from dask.task_spec import Task, TaskRef

        if self._managed:
            return self._graph.add(function, *args)
        key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        self._graph.nodes[key] = Task(key, function, *args)
        return TaskRef(key)

    @override
    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    @override
    def reduce(self, function: Callable[..., Any], results: Iterable[Any], *args: Any) -> Any:
        level = list(results)
        while len(level) > 1:
            starts = range(0, len(level), MERGED_AT_ONCE)
            level = [self.add(function, *args, *level[at : at + MERGED_AT_ONCE]) for at in starts]
        return level[0]

    @override
    def adopt(self, array: Any, index: tuple[int, ...]) -> Any:
        from dask.task_spec import TaskRef

        key = (array.name, *index)
        _, keys = self._adopted.setdefault(array.name, (array, set()))
        keys.add(key)
        return TaskRef(key)

    def graph(self) -> Any:
        """Give the graph of all steps, with the tasks of the Dask chunks that they read."""
        for array, keys in self._adopted.values():
            self._graph.nodes.update(array.dask.cull(keys))
        return self._graph


def _report_done(result: T) -> T:
    advance(1)
    return result


@dataclass(frozen=True)
class Execution:
    """Where an array's work runs. `mode` is `local`, `dask`, or None to go by size.

    `threads` and `memory` are as the user gave them, since on a cluster its workers decide.
    Closing `stack` removes temporary files, which otherwise last as long as their arrays.
    """

    threads: int | None = None
    memory: int | str | None = None
    scratch: PathLike | None = None
    mode: str | None = None
    progress: bool = False
    stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    @functools.cached_property
    def resources(self) -> Resources:
        """The threads and memory of this process."""
        return Resources.given(self.threads, self.memory)

    @functools.cached_property
    def _bytes_kept(self) -> int:
        share = self.resources.memory // WORKING_COPIES
        return min(share, MOST_BYTES_KEPT) if self.resources.limit is None else share

    def runner(self) -> "Runner":
        """Find the current cluster, or else this process's threads."""
        from omicwb.clusters.graphs.runner import Runner  # which imports Dask

        return Runner.current(self.threads, self.memory, self.progress)

    def fits_in_memory(self, size: float) -> bool:
        """Tell whether so many bytes may stay in memory, beside the copies that work makes."""
        return size <= self._bytes_kept

    def is_local(self, work: float) -> bool:
        """Tell whether work on so many cells is done in this thread."""
        return self.mode == "local" or (self.mode is None and work <= SMALL)

    def map(
        self,
        step: Callable[[Plan, T], Any],
        items: Iterable[T],
        work: float,
        needs: Sequence[str] = (),
        label: str | None = None,
    ) -> Iterator[Any]:
        """Compute what `step` plans for each item, in order. Workers must see the `needs` files.

        Without a `label` the results may be large, and so only a few are made at a time.
        """
        if self.is_local(work):
            plan = Plan()
            yield from (step(plan, item) for item in items)
            return
        runner = temporary.with_access_check(self.runner(), needs)
        runner = replace(runner, progress=self.progress and label is not None)
        per_thread = 2 if self.resources.limit is None else 1
        at_once = None if label else min(runner.threads * per_thread, MOST_CHUNKS_AHEAD)
        remaining = iter(items)
        while group := list(itertools.islice(remaining, at_once)):
            plan = GraphPlan()
            results = [plan.add(_report_done, step(plan, item)) for item in group]
            yield from runner.run(plan.graph(), results, label or "", len(group), " chunks")
