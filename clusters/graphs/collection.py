"""Give a user our work as a Dask collection, to compute alone or together with their own."""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import dask
from dask.base import compute
from dask.delayed import Delayed
from dask.task_spec import TaskRef

from omicwb.clusters.graphs.graph import Graph


def _reorders_results() -> bool:
    """Try whether Dask moves a collection that lies between two of another kind."""

    class Unoptimised(Delayed):
        __dask_optimize__ = None

    kinds: dict[str, Any] = {"a": Delayed, "b": Unoptimised, "c": Delayed}
    values = [kind(key, {key: 0}) for key, kind in kinds.items()]
    return bool(compute(*values, scheduler=lambda graph, keys: keys) != tuple(kinds))


def _keep_results_in_order() -> None:
    """Stop `dask.compute(a, bag, b)` from returning the results of `a`, `b` and then `bag`.

    Dask 2026.11 gathers the collections that share an optimiser, and forgets their positions. That
    only saves time, so it is skipped where it would move one, and so hand over the wrong table.
    """
    sequence: Any = getattr(getattr(dask, "_expr", None), "_HLGExprSequence", None)
    gather = getattr(sequence, "_tune_down", None)
    if gather is None or not _reorders_results():
        return

    def gather_neighbours(self: Any) -> Any:
        optimisers = (getattr(operand, "low_level_optimizer", None) for operand in self.operands)
        runs = [optimiser for optimiser, _ in groupby(optimisers)]
        return gather(self) if len(runs) == len(set(runs)) else None

    sequence._tune_down = gather_neighbours


_keep_results_in_order()


def as_delayed(graph: Graph, result: TaskRef) -> Delayed:
    """Wrap one result of a graph for Dask. Name the graph by `dask.base.tokenize` of its work."""
    return Delayed(result.key, graph.nodes)


class Collection(Delayed):
    """A delayed value whose class has methods of its own, and whose graph is built on first use.

    It must be a `Delayed`: Dask renames the tasks of any other collection that is given to a
    delayed function, and would then run common work twice.
    """

    def __init__(self) -> None:
        pass

    def _build(self) -> Delayed:
        """Build the graph, computing and writing nothing."""
        raise NotImplementedError

    def _like(self, value: Delayed) -> Delayed:
        """Wrap the same value, with the graph that `dask.persist` or `dask.optimize` gave it."""
        return value

    @cached_property
    def _value(self) -> Delayed:
        return self._build()

    # What the methods of `Delayed` read.
    _key = property(lambda self: self._value.key)
    _dask = property(lambda self: self._value.dask)
    _layer = property(lambda self: self._value.__dask_layers__()[0])
    _length = None

    def __dask_postpersist__(self) -> tuple[Callable[..., Delayed], tuple[()]]:
        def rebuild(nodes: Any, *, rename: Mapping[str, str] | None = None) -> Delayed:
            rebuild_value, arguments = self._value.__dask_postpersist__()
            return self._like(rebuild_value(nodes, *arguments, rename=rename))

        return rebuild, ()

    # A `Delayed` is immutable, and makes every comparison and attribute a new task.
    __setattr__ = object.__setattr__
    __eq__ = object.__eq__
    __ne__ = object.__ne__
    __hash__ = object.__hash__
    __iter__ = None  # type: ignore[assignment]

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    if not TYPE_CHECKING:  # where it would hide every misspelt name

        def __getattr__(self, name: str) -> Any:
            return object.__getattribute__(self, name)
