"""Compute `cross_join`: the product of two arrays, matched on pairs of dimensions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typing_extensions import override

from omicwb.errors import InputError, UsageError
from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block, Pick, Region
from omicwb.polystore.arrays.model import Array, Dimension, unused, values_of
from omicwb.polystore.arrays.operators.cellwise import Picked
from omicwb.polystore.arrays.plans import Execution, Plan

MOST_CELLS = 1 << 40
NO_PARTNER = -1

Pairs = Sequence[tuple[int, int]]
"""The axis of the left array, and that of the right, in each pair of matched dimensions."""


def _comparable(first: pa.Array, second: pa.Array) -> list[pa.Array]:
    columns = [first, second]
    kind = pc.coalesce(first[:0], second[:0]).type
    if pa.types.is_floating(kind) and pa.float32() in (first.type, second.type):
        # By how they print, so that a file's float32 latitudes meet a table's doubles.
        columns = [one.cast(pa.string()) if one.type == pa.float32() else one for one in columns]
        kind = pa.float64()
    return [column.cast(kind) for column in columns]


def _partners_by_number(ours: Dimension, theirs: Dimension) -> Pick:
    start = ours.low - theirs.low
    if start >= 0 and start + ours.size <= theirs.size:
        return range(start, start + ours.size)
    positions = np.arange(start, start + ours.size)
    return np.where((positions >= 0) & (positions < theirs.size), positions, NO_PARTNER)


def _partners(
    left: Array, ours: Dimension, right: Array, theirs: Dimension, execution: Execution
) -> Pick:
    """Find, for each position along `ours`, the one along `theirs` of the same number or label."""
    if ours.name not in left.coords and theirs.name not in right.coords:
        return _partners_by_number(ours, theirs)
    wanted = values_of(left.coordinate(ours.name), execution)
    given = values_of(right.coordinate(theirs.name), execution)
    try:
        wanted, given = _comparable(wanted, given)
    except pa.ArrowException:
        cause = f"{ours.name} holds {wanted.type}, and {theirs.name} holds {given.type}"
        raise UsageError(f"these dimensions cannot be matched: {cause}") from None
    if pc.count_distinct(given).as_py() < len(given) - given.null_count:
        labels, counts = given.drop_null().value_counts().flatten()
        label = labels[int(blocks.raw(counts).argmax())]
        raise InputError(f"{theirs.name} has the label {label} twice in the second array")
    if wanted.equals(given) and not given.null_count:
        return range(ours.size)
    partners = pc.index_in(wanted, given, skip_nulls=True)
    positions = blocks.raw(partners).astype(np.int64)
    matched = blocks.validity(partners)
    return positions if matched is None else np.where(matched, positions, NO_PARTNER)


def _new_names(left: Array, right: Array, pairs: Pairs, alias: str | None) -> dict[str, str]:
    """Name each column of the right array in the result.

    A name that both have gets the right one's alias in front, or else a number behind.
    """
    names = {right.axes[theirs]: left.axes[ours] for ours, theirs in pairs}
    prefix = f"{alias.rpartition('.')[2]}_" if alias else ""
    taken = {*left.names, *right.names}
    for name in right.names:
        if name not in names:
            is_shared = name.lower() in map(str.lower, left.names)
            names[name] = unused(prefix + name, taken) if is_shared else name
            taken.add(names[name])
    return names


def _aliased(alias: str | None, names: Mapping[str, str]) -> dict[tuple[str, str], str]:
    """List the spellings such as `ctd.depth` and `cruise.ctd.depth` of an array's columns."""
    prefixes = (alias.lower(), alias.lower().rpartition(".")[2]) if alias else ()
    return {(prefix, old): new for prefix in prefixes for old, new in names.items()}


def _with_nulls_for_gaps(coordinate: Array) -> Array:
    attributes = {
        name: replace(attribute, nullable=attribute.nullable or coordinate.sparse)
        for name, attribute in coordinate.attributes.items()
    }
    return coordinate.changed(attributes=attributes, sparse=False)


def _join(
    shape: tuple[int, ...], axes: list[int], names: Mapping[str, str], left: Block, right: Block
) -> Block:
    left = blocks.broadcast(left, range(len(left.shape)), shape)
    right = blocks.broadcast(right, axes, shape)
    columns = left.columns | {new: right.columns[old] for new, old in names.items()}
    return Block(shape, columns, blocks.both(left.present, right.present))


class Joined(Array):
    """Two arrays along the left one's dimensions, and then the right's that are in no pair."""

    def __init__(
        self,
        left: Array,
        right: Array,
        pairs: Pairs,
        aliases: tuple[str | None, str | None],
        execution: Execution,
    ) -> None:
        if any(len(set(axes)) < len(pairs) for axes in zip(*pairs, strict=True)):
            raise UsageError("a dimension can be in only one pair")
        left_alias, right_alias = aliases
        names = _new_names(left, right, pairs, right_alias)
        dims = [dim._replace(name=names[dim.name]) for dim in right.dims]
        picks: list[Pick] = list(map(range, right.shape))
        for ours, theirs in pairs:
            dims[theirs] = left.dims[ours]
            picks[theirs] = _partners(left, left.dims[ours], right, right.dims[theirs], execution)
        self._left, self._right = left, Picked(right, dims, picks)
        self._old_names = {names[name]: name for name in right.attributes}
        unpaired = [dim for dim in dims if dim.name not in left.axes]
        super().__init__(
            [*left.dims, *unpaired],
            left.attributes | {new: right.attributes[old] for new, old in self._old_names.items()},
            left,
            right,
            edges=None if unpaired else left.edges,
            sparse=left.sparse or self._right.sparse,
        )
        if self.size > MOST_CELLS:
            raise UsageError(f"the product has {self.size:,} cells; match more pairs of dimensions")
        for name, coordinate in self._right.coords.items():
            if names[name] not in left.axes:
                self.coords[names[name]] = _with_nulls_for_gaps(coordinate)
        self.aliases = (
            left.aliases
            | {alias: names[name] for alias, name in right.aliases.items() if name in names}
            | _aliased(left_alias, {name: name for name in left.names})
            | _aliased(right_alias, names)
        )

    @override
    def block(self, plan: Plan, region: Region, names: Sequence[str]) -> Any:
        theirs = {name: self._old_names[name] for name in names if name in self._old_names}
        ours = [name for name in names if name not in theirs]
        axes = self.axes_of(self._right)
        left = self._left.block(plan, region[: len(self._left.dims)], ours)
        right = self._right.block(plan, tuple(region[axis] for axis in axes), list(theirs.values()))
        return plan.add(_join, blocks.shape_of(region), axes, theirs, left, right)
