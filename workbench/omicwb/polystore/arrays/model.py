"""Describe an array: what it is made of, and how to plan the reading of any box of its cells."""

import bisect
import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from typing_extensions import override

from omicwb.clusters.resources import Resources
from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.polystore.arrays import blocks, chunking
from omicwb.polystore.arrays.blocks import Block, Column, Pick, Region
from omicwb.polystore.arrays.chunking import Edges, spans
from omicwb.polystore.arrays.plans import SMALL, Execution, Plan

MOST_NAMES_SHOWN = 30
COPIES_WHILE_ASSEMBLED = 2


class Dimension(NamedTuple):
    """An axis, whose cells are numbered from `low` unless a coordinate of its name labels them."""

    name: str
    size: int
    low: int = 0


@dataclass(frozen=True)
class Attribute:
    """The type of a value that each cell has. `notes` are xarray's `attrs`, such as units."""

    type: pa.DataType
    nullable: bool = True
    notes: Mapping[str, Any] = field(default_factory=dict)


def match(name: str, known: Iterable[str]) -> str | None:
    """Find the name itself, or else the only one that differs from it just in case."""
    alike = [other for other in known if other.lower() == name.lower()]
    if name in alike:
        return name
    return alike[0] if len(alike) == 1 else None


def unused(name: str, taken: Iterable[str]) -> str:
    """Add a number to a name if it is taken, in any letter case."""
    taken = {other.lower() for other in taken}
    numbered = (f"{name}_{number}" for number in itertools.count(2))
    return next(free for free in itertools.chain([name], numbered) if free.lower() not in taken)


class Array:
    """Attributes over dimensions, computed from `sources` when a block is asked for.

    A coordinate is itself an array, of one attribute over some of the dimensions.
    """

    def __init__(
        self,
        dims: Iterable[Dimension],
        attributes: Mapping[str, Attribute],
        *sources: "Array",
        edges: Edges | None = None,
        sparse: bool = False,
    ) -> None:
        self.dims, self.attributes = tuple(dims), dict(attributes)
        self.shape = tuple(dim.size for dim in self.dims)
        self.size = math.prod(self.shape)
        usual_chunk = chunking.chunk_shape(self.shape, len(attributes))
        self.edges = edges or chunking.edges_of(self.shape, usual_chunk)
        self.sparse = sparse
        """Whether a cell may be empty."""
        first = sources[0] if sources else None
        self.coords: dict[str, Array] = dict(first.coords) if first else {}
        self.notes: dict[str, Any] = first.notes if first else {}
        self.aliases: dict[tuple[str, str], str] = first.aliases if first else {}
        """The column that each (alias of a joined array, name in that array) became."""
        self.needs: tuple[str, ...] = tuple({url: 0 for source in sources for url in source.needs})
        """The files that a worker must be able to see."""
        self.work: float = max([self.size, *(source.work for source in sources)])
        """The cells of the largest array that computing this one reads."""
        self.execution: Execution | None = None
        """What its query chose, if it is a query's result."""

    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        """Plan a `Block` of these attributes."""
        raise NotImplementedError

    def changed(self, **fields: Any) -> Self:
        """Copy the array, with other values for some fields."""
        other = copy.copy(self)
        vars(other).update(fields)
        return other

    @property
    def axes(self) -> list[str]:
        """The names of its dimensions."""
        return [dim.name for dim in self.dims]

    @property
    def names(self) -> list[str]:
        """The columns of its rows."""
        return list(dict.fromkeys([*self.axes, *self.coords, *self.attributes]))

    @property
    def schema(self) -> pa.Schema:
        """The schema of its rows."""
        return pa.schema(self.types(self.names).items())

    def find(self, *parts: str) -> str:
        """Find the column that a user means by a name, which may follow the alias of an array."""
        names = self.names
        if (name := match(".".join(parts), names)) is not None:
            return name
        prefix = ".".join(parts[:-1]).lower()
        aliased = {
            old: new
            for (alias, old), new in self.aliases.items()
            if alias == prefix and new in names
        }
        if (name := match(parts[-1], aliased)) is not None:
            return aliased[name]
        if len(names) > MOST_NAMES_SHOWN:
            names = [*names[:MOST_NAMES_SHOWN], "..."]
        raise UsageError(f"the array has no {'.'.join(parts)}; it has {', '.join(names)}")

    def axis(self, *parts: str) -> int:
        """Find the number of the dimension that a user names."""
        name = self.find(*parts)
        if name not in self.axes:
            known = ", ".join(self.axes) or "none"
            raise UsageError(f"{name} is not a dimension (there are: {known}); see redimension")
        return self.axes.index(name)

    def axes_of(self, coordinate: "Array") -> list[int]:
        """Find the axes along which a coordinate lies."""
        return [self.axes.index(name) for name in coordinate.axes]

    def coordinate(self, name: str) -> "Array":
        """Give a coordinate, or the numbers of a dimension that has none."""
        return self.coords.get(name) or Numbers(self.dims[self.axes.index(name)])

    def attribute(self, name: str) -> Attribute:
        """Describe any column of its rows."""
        return self.attributes.get(name) or next(iter(self.coordinate(name).attributes.values()))

    def types(self, names: Iterable[str]) -> dict[str, pa.DataType]:
        """Give the types of these columns."""
        return {name: self.attribute(name).type for name in names}

    def regions(self) -> Iterator[Region]:
        """List the chunks, in row-major order."""
        return itertools.product(*map(spans, self.edges))

    def cells(self, plan: Plan, region: Region, names: Iterable[str]) -> Any:
        """Plan a `Block` whose columns may also be dimensions and coordinates."""
        names = list(dict.fromkeys(names))
        block = self.block(plan, region, [name for name in names if name in self.attributes])
        axes, labels = {}, []
        for name in names:
            if name not in self.attributes:
                coordinate = self.coordinate(name)
                axes[name] = self.axes_of(coordinate)
                own_region = tuple(region[axis] for axis in axes[name])
                labels.append(coordinate.block(plan, own_region, list(coordinate.attributes)))
        return plan.add(_add_coordinates, block, axes, *labels) if labels else block


def _add_coordinates(block: Block, axes: dict[str, list[int]], *coordinates: Block) -> Block:
    columns = dict(block.columns)
    for (name, along), coordinate in zip(axes.items(), coordinates, strict=True):
        [columns[name]] = blocks.broadcast(coordinate, along, block.shape).columns.values()
    return Block(block.shape, columns, block.present)


def _numbers(name: str, start: int, size: int) -> Block:
    return Block((size,), {name: blocks.arrow(np.arange(start, start + size, dtype=np.int64))})


class Numbers(Array):
    """The coordinate of a dimension that has no labels."""

    def __init__(self, dim: Dimension) -> None:
        super().__init__([dim], {dim.name: Attribute(pa.int64(), False)})

    @override
    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        return plan.add(_numbers, names[0], self.dims[0].low + region[0].start, len(region[0]))


def _same(block: Block) -> Block:
    return block


class InMemory(Array):
    """An array in this process's memory. `notes` has those of each attribute."""

    def __init__(
        self, dims: Iterable[Dimension], block: Block, notes: Mapping[str, Any] | None = None
    ) -> None:
        attributes = {
            name: Attribute(column.type, column.null_count > 0, (notes or {}).get(name, {}))
            for name, column in block.columns.items()
        }
        super().__init__(dims, attributes, sparse=block.present is not None)
        self.whole = block

    @override
    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        return plan.add(_same, blocks.cut(self.whole.select(names), region))


def labels(dim: Dimension, column: Column) -> InMemory:
    """Make the coordinate that labels a dimension."""
    return InMemory([dim], Block((dim.size,), {dim.name: column}))


class _Overlap(NamedTuple):
    """What a pick takes from one chunk along one axis, and where in the result that goes."""

    chunk: range
    taken: Pick
    place: Pick


def _overlaps(edges: list[int], pick: Pick) -> Iterator[_Overlap]:
    if isinstance(pick, range):
        first = bisect.bisect(edges, pick.start) - 1
        last = bisect.bisect_left(edges, pick.stop)
        for chunk in spans(edges[first : last + 1]):
            low, high = max(chunk.start, pick.start), min(chunk.stop, pick.stop)
            if low < high:
                taken = range(low - chunk.start, high - chunk.start)
                yield _Overlap(chunk, taken, range(low - pick.start, high - pick.start))
        return
    chunk_numbers = np.searchsorted(edges, pick, "right") - 1
    for number in np.unique(chunk_numbers[pick >= 0]):
        places = np.flatnonzero(chunk_numbers == number)
        chunk = range(edges[number], edges[number + 1])
        yield _Overlap(chunk, pick[places] - chunk.start, places)


def gather(
    plan: Plan,
    source: Array,
    load: Callable[[Plan, Region, Sequence[str]], Any],
    picks: Sequence[Pick],
    names: Sequence[str],
) -> Any:
    """Plan the cells at `picks`, from the chunks that `load` gives. At -1 a cell is empty."""
    is_box = all(isinstance(pick, range) for pick in picks)
    places, pieces = [], []
    for overlaps in itertools.product(*map(_overlaps, source.edges, picks)):
        chunk = tuple(overlap.chunk for overlap in overlaps)
        block = plan.once((load, chunk, tuple(names)), functools.partial(load, plan, chunk, names))
        if is_box and tuple(picks) == chunk:
            return block
        places.append(tuple(overlap.place for overlap in overlaps))
        pieces.append(plan.add(blocks.cut, block, tuple(overlap.taken for overlap in overlaps)))
    return plan.add(blocks.assemble, blocks.shape_of(picks), source.types(names), places, *pieces)


class Chunked(Array):
    """An array that can only be read a whole chunk at a time."""

    def load(self, plan: Plan, chunk: Region, names: Sequence[str]) -> Any:
        """Plan a `Block` of one whole chunk."""
        raise NotImplementedError

    def index(self, chunk: Region) -> tuple[int, ...]:
        """Find the place in the grid of a chunk that has cells."""
        sides = zip(self.edges, chunk, strict=True)
        return tuple(bisect.bisect(edges, span.start) - 1 for edges, span in sides)

    @override
    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        return gather(plan, self, self.load, region, names)


def compute(array: Array, execution: Execution) -> InMemory:
    """Compute an array into memory."""
    if isinstance(array, InMemory):
        return array
    names, regions = list(array.attributes), list(array.regions())
    types = array.types(names)
    cell_bytes = max(sum(blocks.raw_type(kind).itemsize for kind in types.values()), 1)
    needed = array.size * cell_bytes * COPIES_WHILE_ASSEMBLED
    # The whole was asked for, so it is the machine's memory that counts, and not `--memory`.
    if array.size > SMALL and needed > Resources(threads=1).memory:
        raise UsageError(f"{array.size:,} cells do not fit in memory; save them, or read rows")
    chunks = execution.map(
        lambda plan, region: array.block(plan, region, names), regions, array.work, array.needs
    )
    block = blocks.assemble(array.shape, types, regions, *chunks)
    notes = {name: attribute.notes for name, attribute in array.attributes.items()}
    result = InMemory(array.dims, block, notes)
    return result.changed(coords=array.coords, notes=array.notes, aliases=array.aliases)


def values_of(coordinate: Array, execution: Execution) -> pa.Array:
    """Compute a coordinate's values."""
    [column] = compute(coordinate, execution).whole.columns.values()
    return frames.whole(column)
