"""sort: in memory, or else by dealing the rows into buckets that tasks sort."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import UsageError
from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block, Values
from omicwb.polystore.arrays.convert import from_rows, to_rows
from omicwb.polystore.arrays.model import Array, Dimension, Held, unused
from omicwb.polystore.arrays.plans import Means
from omicwb.polystore.arrays.spill import Pile, Spilled

SAMPLES = 256  # from each run, to choose where buckets are cut

Keys = Sequence[tuple[str, str]]


def _order(table: pa.Table, keys: Keys) -> Values:
    names = [str(at) for at in range(len(keys))]  # Arrow reads a dot in a name as a path
    table = pa.Table.from_arrays([blocks.whole(table[x]) for x, _ in keys], names)
    order = pc.sort_indices(table, [(x, y) for x, (_, y) in zip(names, keys, strict=True)])
    return blocks.raw(order).view(np.int64)


def _sort(keys: Keys, block: Block, shape: tuple[int, ...]) -> Block:
    order = _order(pa.table(block.columns), keys)
    return Block(shape, {x: blocks.take(y, order) for x, y in block.columns.items()})


def _in_buckets(pile: Pile, keys: Keys, dim: Dimension) -> Array:
    names, chance = [x for x, _ in keys], np.random.default_rng(0)
    drawn = (x.select(names).take(chance.integers(len(x), size=SAMPLES)) for x in pile.runs())
    samples = pa.concat_tables(drawn)
    cuts = samples.take(_order(samples, keys)[SAMPLES::SAMPLES])

    def route(run: pa.Table) -> tuple[pa.Table, Values]:
        order = _order(pa.concat_tables([run.select(names), cuts]), keys)
        numbers = np.empty(len(order), np.int64)
        numbers[order] = np.cumsum(order >= len(run))
        return run, numbers[: len(run)]

    buckets, sizes = pile.deal(route)
    used = sorted(buckets)
    return Spilled(
        [dim],
        ([0, *itertools.accumulate(sizes[x] for x in used)],),
        from_rows.attributes_of(pile),
        pile.folder,
        {at: buckets[x] for at, x in enumerate(used)},
        functools.partial(_sort, keys),
        {x: pile.schema.field(x).type for x in names},
    )


def sort(array: Array, wanted: Sequence[tuple[str, bool]], means: Means) -> Array:
    """`wanted` has names, and whether each goes downwards; by default the first attribute.

    Nulls come last, and ties go by the dimensions, which become attributes.
    """
    descending: dict[str, bool] = {}
    wanted = wanted or [(x, False) for x in list(array.attributes)[:1]]
    for key in *wanted, *((x, False) for x in array.axes):
        descending.setdefault(*key)
    keys = [(x, "descending" if y else "ascending") for x, y in descending.items()]
    for name, kind in array.types(descending).items():
        if pa.types.is_nested(kind):
            raise UsageError(f"{name} holds {kind}, which has no order")
    pile = Pile(*to_rows.read(array, means), means)
    dim = Dimension(unused("n", array.names), pile.rows)
    if pile.table is None:
        return from_rows.noted(_in_buckets(pile, keys, dim), array)
    block = Block((pile.rows,), {x: pile.table[x] for x in array.names})
    return from_rows.noted(Held([dim], _sort(keys, block, block.shape)), array)
