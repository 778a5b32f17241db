"""cross_join: the product of two arrays, matched on pairs of dimensions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError, UsageError
from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block, Pick, Region
from omicwb.polystore.arrays.model import Array, unused, values_of
from omicwb.polystore.arrays.operators.cellwise import Picked
from omicwb.polystore.arrays.plans import Means, Plan

MOST_CELLS = 1 << 40


def _comparable(a: pa.Array, b: pa.Array) -> list[pa.Array]:
    kind = pc.coalesce(a[:0], b[:0]).type
    if pa.types.is_floating(kind) and pa.float32() in (a.type, b.type):
        # By how they print, so that a file's float32 latitudes meet a table's doubles.
        a, b = (x.cast(pa.string()) if x.type == pa.float32() else x for x in (a, b))
        kind = pa.float64()
    return [x.cast(kind) for x in (a, b)]


def _partners(left: Array, a: int, right: Array, b: int, means: Means) -> Pick:
    """For each position along `a`, the one along `b` that has the same number or label."""
    ours, theirs = left.dims[a], right.dims[b]
    if ours.name not in left.coords and theirs.name not in right.coords:
        start = ours.low - theirs.low
        if start >= 0 and start + ours.size <= theirs.size:
            return range(start, start + ours.size)
        found = np.arange(start, start + ours.size)
        return np.where((found >= 0) & (found < theirs.size), found, -1)
    wanted, given = (
        values_of(x.coordinate(y.name), means) for x, y in [(left, ours), (right, theirs)]
    )
    try:
        wanted, given = _comparable(wanted, given)
    except pa.ArrowException:
        cause = f"{ours.name} holds {wanted.type}, and {theirs.name} holds {given.type}"
        raise UsageError(f"these dimensions cannot be matched: {cause}") from None
    if pc.count_distinct(given).as_py() < len(given) - given.null_count:
        counts = given.drop_null().value_counts()
        label = counts.field(0)[int(blocks.raw(counts.field(1)).argmax())]
        raise InputError(f"{theirs.name} has the label {label} twice in the second array")
    if wanted.equals(given) and not given.null_count:
        return range(ours.size)
    found = pc.index_in(wanted, given, skip_nulls=True)
    valid = blocks.validity(found)
    return np.where(True if valid is None else valid, blocks.raw(found), -1).astype(np.int64)


def _join(
    shape: tuple[int, ...], axes: list[int], names: Mapping[str, str], left: Block, right: Block
) -> Block:
    left = blocks.spread(left, range(len(left.shape)), shape)
    right = blocks.spread(right, axes, shape)
    columns = left.columns | {x: right.columns[y] for x, y in names.items()}
    return Block(shape, columns, blocks.both(left.present, right.present))


class Joined(Array):
    """The left array's dimensions, then the right's that are in no pair.

    A name that both have gets the right one's alias in front, or else a number behind.
    """

    def __init__(
        self,
        left: Array,
        right: Array,
        pairs: Sequence[tuple[int, int]],
        aliases: tuple[str | None, str | None],
        means: Means,
    ) -> None:
        if len({x for x, _ in pairs}) < len(pairs) or len({x for _, x in pairs}) < len(pairs):
            raise UsageError("a dimension can be in only one pair")
        names = {right.axes[b]: left.axes[a] for a, b in pairs}
        taken = {*left.names, *right.names}
        for name in right.names:
            if name not in names and name.lower() in map(str.lower, left.names):
                prefix = f"{aliases[1].rpartition('.')[2]}_" if aliases[1] else ""
                names[name] = unused(prefix + name, taken)
            taken.add(names.setdefault(name, name))
        dims = [x._replace(name=names[x.name]) for x in right.dims]
        picks: list[Pick] = list(map(range, right.shape))
        for a, b in pairs:
            dims[b], picks[b] = left.dims[a], _partners(left, a, right, b, means)
        self._left, self._right = left, Picked(right, dims, picks)
        self._names = {names[x]: x for x in right.attributes}
        rest = [x for x in dims if x.name not in left.axes]
        super().__init__(
            [*left.dims, *rest],
            left.attributes | {x: right.attributes[y] for x, y in self._names.items()},
            left,
            right,
            edges=None if rest else left.edges,
            sparse=left.sparse or self._right.sparse,
        )
        if self.size > MOST_CELLS:
            raise UsageError(f"the product has {self.size:,} cells; match more pairs of dimensions")
        for name, coordinate in self._right.coords.items():
            if names[name] not in left.axes:
                gaps = coordinate.sparse
                own = {
                    x: replace(y, nullable=y.nullable or gaps)
                    for x, y in coordinate.attributes.items()
                }
                self.coords[names[name]] = coordinate.changed(attributes=own, sparse=False)
        self.aliases = left.aliases | {x: names[y] for x, y in right.aliases.items() if y in names}
        for alias, known in zip(aliases, ({x: x for x in left.names}, names), strict=True):
            for word in (alias.lower(), alias.lower().rpartition(".")[2]) if alias else ():
                self.aliases |= {(word, x): y for x, y in known.items()}

    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        theirs = {x: self._names[x] for x in names if x in self._names}
        axes = [self.axes.index(x) for x in self._right.axes]
        ours = [x for x in names if x not in theirs]
        left = self._left.block(plan, region[: len(self._left.dims)], ours)
        right = self._right.block(plan, tuple(region[x] for x in axes), list(theirs.values()))
        return plan.add(_join, tuple(map(len, region)), axes, theirs, left, right)
