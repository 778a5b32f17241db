"""An array: what it is made of, and a way to plan the reading of any box of its cells."""

import bisect
import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from omicwb.clusters import resources
from omicwb.errors import UsageError
from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block, Column, Pick, Region
from omicwb.polystore.arrays.plans import SMALL, Means, Plan

if TYPE_CHECKING:
    import xarray as xr

CHUNK_CELLS = 1 << 20
CHUNK_COPIES = 12  # how many times its size a chunk takes while it is made and written
TEXT_BYTES = 80  # of a short text, which is a Python object while it is encoded
CHUNK_ATTRIBUTES = 8  # an array with more has smaller chunks

Edges = tuple[list[int], ...]


class Dimension(NamedTuple):
    """Its cells are numbered from `low`, unless a coordinate of its name labels them."""

    name: str
    size: int
    low: int = 0


@dataclass(frozen=True)
class Attribute:
    type: pa.DataType
    nullable: bool = True
    notes: Mapping[str, Any] = field(default_factory=dict)


def chunk_cells(attributes: int) -> int:
    return max(CHUNK_CELLS * CHUNK_ATTRIBUTES // max(attributes, CHUNK_ATTRIBUTES), 1)


def cells_within(means: Means, types: Iterable[pa.DataType], attributes: int) -> int:
    """Choose the cells of a chunk with values of these `types`, so that work on it fits memory."""
    cell_bytes = sum(8 if pa.types.is_primitive(x) else TEXT_BYTES for x in types)
    usual = chunk_cells(attributes)
    if means.memory is None:
        return usual
    threads = means.threads or resources.given_cores()
    spare = resources.size_in_bytes(means.memory) - resources.PROCESS_MEMORY
    task_memory = max(spare // threads, resources.LEAST_TASK_MEMORY)
    fitting = task_memory // (CHUNK_COPIES * max(cell_bytes, 8))
    return max(min(usual, fitting), 1)


def chunk_shape(
    shape: Sequence[int], attributes: int, units: Sequence[int] = (), most: int | None = None
) -> list[int]:
    """Whole multiples of `units`, unless those are too large, filled from the last axis."""
    most = most or chunk_cells(attributes)
    steps = [max(min(x, y), 1) for x, y in zip(shape, units, strict=False)]
    if not steps or math.prod(steps) > 4 * most:
        steps = [1] * len(shape)
    for axis in reversed(range(len(shape))):
        steps[axis] = max(min(steps[axis] * max(most // math.prod(steps), 1), shape[axis]), 1)
    return steps


def edges_of(shape: Sequence[int], steps: Sequence[int]) -> Edges:
    return tuple([0, *range(y, x, y), x] for x, y in zip(shape, steps, strict=True))


def spans(edges: Sequence[int]) -> list[range]:
    return [range(*pair) for pair in itertools.pairwise(edges)]


def match(name: str, known: Iterable[str]) -> str | None:
    """The name itself, or else the only one that differs from it just in case."""
    found = [x for x in known if x.lower() == name.lower()]
    return name if name in found else found[0] if len(found) == 1 else None


def unused(name: str, taken: Iterable[str]) -> str:
    taken = {x.lower() for x in taken}
    tries = itertools.chain([name], (f"{name}_{x}" for x in itertools.count(2)))
    return next(x for x in tries if x.lower() not in taken)


class Array:
    """A coordinate is an array of one attribute over some of the dimensions."""

    def __init__(
        self,
        dims: Iterable[Dimension],
        attributes: Mapping[str, Attribute],
        *sources: "Array",
        edges: Edges | None = None,
        sparse: bool = False,
    ) -> None:
        self.dims, self.attributes = tuple(dims), dict(attributes)
        self.shape = tuple(x.size for x in self.dims)
        self.size = math.prod(self.shape)
        self.edges = edges or edges_of(self.shape, chunk_shape(self.shape, len(attributes)))
        self.sparse = sparse  # whether a cell may be empty
        first = sources[0] if sources else None
        self.coords: dict[str, Array] = dict(first.coords) if first else {}
        self.notes: dict[str, Any] = first.notes if first else {}
        self.aliases: dict[tuple[str, str], str] = first.aliases if first else {}
        self.needs: tuple[str, ...] = tuple({y: 0 for x in sources for y in x.needs})
        self.work: float = max([self.size, *(x.work for x in sources)])
        self.means: Means | None = None  # what its query chose

    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        """Plan a `Block` of these attributes."""
        raise NotImplementedError

    def changed(self, **fields: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(fields)
        return other

    @property
    def axes(self) -> list[str]:
        return [x.name for x in self.dims]

    @property
    def names(self) -> list[str]:
        """The columns of its rows."""
        return list(dict.fromkeys([*self.axes, *self.coords, *self.attributes]))

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self.types(self.names).items())

    def find(self, *parts: str) -> str:
        """The column that a user means by a name, which may follow the alias of an array."""
        name = match(".".join(parts), self.names)
        if name is None and len(parts) > 1:
            alias = ".".join(parts[:-1]).lower()
            known = {y: z for (x, y), z in self.aliases.items() if x == alias and z in self.names}
            name = known.get(match(parts[-1], known) or "")
        if name is None:
            listed = ", ".join(self.names[:30]) + ", ..." * (len(self.names) > 30)
            raise UsageError(f"the array has no {'.'.join(parts)}; it has {listed}")
        return name

    def axis(self, *parts: str) -> int:
        if (name := self.find(*parts)) not in self.axes:
            known = ", ".join(self.axes) or "none"
            raise UsageError(f"{name} is not a dimension (there are: {known}); see redimension")
        return self.axes.index(name)

    def coordinate(self, name: str) -> "Array":
        return self.coords.get(name) or Numbers(self.dims[self.axes.index(name)])

    def attribute(self, name: str) -> Attribute:
        return self.attributes.get(name) or next(iter(self.coordinate(name).attributes.values()))

    def types(self, names: Iterable[str]) -> dict[str, pa.DataType]:
        return {x: self.attribute(x).type for x in names}

    def regions(self) -> Iterator[Region]:
        return itertools.product(*map(spans, self.edges))

    def cells(self, plan: Plan, region: Region, names: Iterable[str]) -> Any:
        """As `block`, but `names` may include dimensions and coordinates."""
        names = list(dict.fromkeys(names))
        block = self.block(plan, region, [x for x in names if x in self.attributes])
        others = {x: self.coordinate(x) for x in names if x not in self.attributes}
        axes = {x: [self.axes.index(z) for z in y.axes] for x, y in others.items()}
        found = [
            y.block(plan, tuple(region[z] for z in axes[x]), list(y.attributes))
            for x, y in others.items()
        ]
        return plan.add(_widen, block, axes, *found) if others else block

    def to_xarray(self) -> "xr.Dataset":
        from omicwb.polystore.arrays.convert.to_xarray import to_xarray

        # A query's result must not outlive its scratch files.
        return to_xarray(self, False if self.means else None)


def _widen(block: Block, axes: dict[str, list[int]], *coordinates: Block) -> Block:
    columns = dict(block.columns)
    for (name, along), coordinate in zip(axes.items(), coordinates, strict=True):
        [columns[name]] = blocks.spread(coordinate, along, block.shape).columns.values()
    return Block(block.shape, columns, block.present)


def _numbers(name: str, start: int, size: int) -> Block:
    return Block((size,), {name: blocks.arrow(np.arange(start, start + size, dtype=np.int64))})


class Numbers(Array):
    """The coordinate of a dimension that has no labels."""

    def __init__(self, dim: Dimension) -> None:
        super().__init__([dim], {dim.name: Attribute(pa.int64(), False)})

    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        return plan.add(_numbers, names[0], self.dims[0].low + region[0].start, len(region[0]))


def _same(block: Block) -> Block:
    return block


class Held(Array):
    """An array in this process's memory."""

    def __init__(
        self, dims: Iterable[Dimension], block: Block, like: Mapping[str, Attribute] | None = None
    ) -> None:
        attributes = {
            x: Attribute(y.type, y.null_count > 0, like[x].notes if like and x in like else {})
            for x, y in block.columns.items()
        }
        super().__init__(dims, attributes, sparse=block.present is not None)
        self.whole = block

    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        block = Block(self.shape, {x: self.whole.columns[x] for x in names}, self.whole.present)
        return plan.add(_same, blocks.cut(block, region))


def labels(dim: Dimension, column: Column) -> Held:
    return Held([dim], Block((dim.size,), {dim.name: column}))


def _pieces(edges: list[int], pick: Pick) -> Iterator[tuple[range, Pick, Pick]]:
    """For each chunk that `pick` touches: its span, what is picked of it, and where that goes."""
    if isinstance(pick, range):
        first, stop = bisect.bisect(edges, pick.start) - 1, bisect.bisect_left(edges, pick.stop)
        for chunk in spans(edges[first : stop + 1]):
            low, high = max(chunk.start, pick.start), min(chunk.stop, pick.stop)
            if low < high:
                yield chunk, *(range(low - x.start, high - x.start) for x in (chunk, pick))  # type: ignore[misc]
        return
    holders = np.searchsorted(edges, pick, "right") - 1
    for number in np.unique(holders[pick >= 0]):
        places = np.flatnonzero(holders == number)
        yield range(edges[number], edges[number + 1]), pick[places] - edges[number], places


def gather(
    plan: Plan,
    source: Array,
    load: Callable[[Plan, Region, Sequence[str]], Any],
    picks: Sequence[Pick],
    names: Sequence[str],
) -> Any:
    """The cells at `picks`, from the chunks that `load` gives. A pick of -1 is an empty cell."""
    shape, places, pieces = tuple(map(len, picks)), [], []
    for piece in itertools.product(*map(_pieces, source.edges, picks)):
        chunk, wanted, place = zip(*piece, strict=True) if piece else ((), (), ())
        key = load, chunk, tuple(names)
        block = plan.once(key, lambda: load(plan, chunk, names))  # noqa: B023
        if all(isinstance(x, range) and x == y for x, y in zip(picks, chunk, strict=True)):
            return block
        places.append(place)
        pieces.append(plan.add(blocks.cut, block, wanted))
    return plan.add(blocks.assemble, shape, source.types(names), places, *pieces)


class Chunked(Array):
    """An array that can only be read a whole chunk at a time."""

    def load(self, plan: Plan, chunk: Region, names: Sequence[str]) -> Any:
        raise NotImplementedError

    def index(self, chunk: Region) -> tuple[int, ...]:
        """The place in the grid of a chunk that has cells."""
        return tuple(bisect.bisect(x, y.start) - 1 for x, y in zip(self.edges, chunk, strict=True))

    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        return gather(plan, self, self.load, region, names)


def hold(array: Array, means: Means) -> Held:
    """Compute an array into memory."""
    if isinstance(array, Held):
        return array
    width = sum(blocks.raw_type(x.type).itemsize for x in array.attributes.values())
    if array.size > SMALL and array.size * max(width, 1) * 2 > resources.given_memory():
        raise UsageError(f"{array.size:,} cells do not fit in memory; save them, or read rows")
    names, regions = list(array.attributes), list(array.regions())
    found = means.each(lambda x, y: array.block(x, y, names), regions, array.work, array.needs)
    block = blocks.assemble(array.shape, array.types(names), regions, *found)
    held = Held(array.dims, block, array.attributes)
    return held.changed(coords=array.coords, notes=array.notes, aliases=array.aliases)


def values_of(coordinate: Array, means: Means) -> pa.Array:
    [column] = hold(coordinate, means).whole.columns.values()
    return blocks.whole(column)
