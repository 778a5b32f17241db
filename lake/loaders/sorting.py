"""Sort a block, and merge its repeated rows.

Texts are sorted as numbers. Ids use few letters at each place, so a whole id and its row number
nearly always fit 63 bits, which NumPy sorts with vector instructions.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.kernels import loader
from omicwb.lake.loaders.blocks import Block, join

Numbers = NDArray[Any]
PLACES = 32  # letters that one round looks at
FEW_TEXTS = 20_000  # which Arrow has sorted before a kernel is loaded


def _sort_with_rows(keys: Numbers, bits: int) -> Numbers:
    """Sort in place keys whose lowest `bits` are 0, and return their stable order."""
    keys |= np.arange(len(keys))
    keys.sort()
    order = (keys & (1 << bits) - 1).astype(np.uint32)
    keys >>= bits
    return order


def text_order(texts: pa.Array) -> Numbers:
    """The stable order of texts by their bytes."""
    if len(texts) < FEW_TEXTS:
        return np.asarray(pc.sort_indices(texts))
    kernels = loader.load("texts")
    offsets = np.frombuffer(texts.buffers()[1], np.uint32)[texts.offset :]
    letters = np.frombuffer(texts.buffers()[2], np.uint8)
    order = rows = np.arange(len(texts), dtype=np.uint32)
    tied: Any = slice(None)  # the places in `order` of `rows`, which are in `runs` of equal starts
    runs, depth = np.zeros(len(texts), np.int64), 0
    while len(rows):
        seen = np.zeros((PLACES, 256), np.uint8)
        left = kernels.note_letters(offsets, letters, rows, depth, seen.ravel())
        digits = seen.cumsum(1, np.int64)[:left]  # 0 stands for a text that has ended
        shortest = int((offsets[1:][rows] - offsets[rows]).min()) - depth
        digits[: max(shortest, 0)] -= 1
        bits = len(rows).bit_length()
        sizes = digits[:, -1] + 1
        room = 62.9 - bits - np.log2(runs[-1] + 1)
        taken = int(np.searchsorted(np.log2(sizes).cumsum(), room))
        values = np.cumprod([1 << bits, *sizes[:taken][::-1]])[::-1]
        keys = runs * values[0]
        weights = digits[:taken] * values[1:, None]
        kernels.add_weights(offsets, letters, rows, depth, weights.ravel(), keys)
        order[tied] = rows = rows[_sort_with_rows(keys, bits)]
        if taken == left:
            break
        first = np.concatenate([[True], keys[1:] != keys[:-1], [True]])
        again = np.flatnonzero(~(first[:-1] & first[1:]))
        tied = again if depth == 0 else tied[again]
        rows, runs, depth = rows[again], first[again].cumsum() - 1, depth + taken
    return order


def _ranks(column: pa.Array, folded: bool) -> Numbers:
    """Small numbers that are in the values' order, and equal only where those are."""
    if pa.types.is_signed_integer(column.type) and not column.null_count:
        numbers = column.to_numpy().astype(np.int64)
        if int(numbers.max()) - int(numbers.min()) < 1 << 31:
            return np.asarray(numbers - numbers.min())
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    values = encoded.dictionary
    if pa.types.is_string(column.type) and not values.null_count:
        order = text_order(values)
    else:
        order = np.asarray(pc.sort_indices(values))
    if folded and not (upper := pc.ascii_upper(values)).equals(values):
        order = order[text_order(upper.fill_null("").take(order))]
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return np.asarray(ranks[encoded.indices.to_numpy()])


def _by_ranks(block: Block, names: Sequence[str], ids: Collection[str]) -> tuple[Numbers, Numbers]:
    """The stable order, and whether each row of it differs from the one before."""
    bits, keys = block.rows.bit_length(), np.zeros(block.rows, np.int64)
    for name in names:
        ranks = _ranks(block.values[name], name in ids)
        size = int(ranks.max()) + 1
        if (int(keys.max()) + 1) * size >> 63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys *= size
        keys += ranks
    if int(keys.max()) >> 63 - bits:
        keys = np.unique(keys, return_inverse=True)[1]
    keys <<= bits
    order = _sort_with_rows(keys, bits)
    return order, np.concatenate([[True], keys[1:] != keys[:-1]])


def order_of(block: Block, names: Sequence[str], ids: Collection[str]) -> Numbers:
    """The stable order by `names`. Those that are `ids` sort as if they were in capitals."""
    names = [x for x in names if x in block.arrays]
    if len(names) == 1 and pa.types.is_string((texts := block.values[names[0]]).type):
        texts = texts.fill_null("") if texts.null_count else texts
        return text_order(pc.ascii_upper(texts) if names[0] in ids else texts)
    return _by_ranks(block, names, ids)[0]


def _unions(lists: pa.Array, groups: Numbers, count: int) -> pa.Array:
    """For each group of rows, the distinct items of their lists, in order."""
    owners = pa.array(groups[np.asarray(pc.list_parent_indices(lists))])
    items = Block({"owner": owners, "item": lists.flatten()}, len(owners))
    if items.rows:
        order, first = _by_ranks(items, ["owner", "item"], ())
        items = items[order[first]]
    offsets = np.searchsorted(items.values["owner"].to_numpy(), np.arange(count + 1))
    return pa.ListArray.from_arrays(offsets.astype(np.int32), items.values["item"], lists.type)


def merged(block: Block, names: Sequence[str], ids: Collection[str]) -> Block:
    """Sorted, with one row for all that agree in `names`: the best by score, with all lists."""
    order, first = _by_ranks(block, [x for x in names if x in block.arrays], ids)
    starts, groups = np.flatnonzero(first), first.cumsum() - 1
    chosen = order[starts]
    if "score" in block.arrays and len(starts) < block.rows:
        scores = block.values["score"].fill_null(-np.inf).to_numpy()[order]
        better = (scores == np.maximum.reduceat(scores, starts)[groups]) & (
            scores > scores[starts][groups]
        )
        chosen[groups[better][::-1]] = order[better][::-1]
    lists = {x: y for x, y in block.arrays.items() if pa.types.is_list(y.type)}
    if lists:
        groups[order] = groups.copy()
    flat = block.select([x for x in block.values if x not in lists])[chosen]
    return flat | {x: _unions(y, groups, len(starts)) for x, y in lists.items()}


def ranges_of(keys: Block, edges: Block, ids: Collection[str]) -> Numbers:
    """For each row, how many of the sorted `edges` are at or before it."""
    names, kind = list(edges.values), np.min_scalar_type(edges.rows)
    if len(names) == 1 and keys.rows > FEW_TEXTS:
        encoded = pc.dictionary_encode(keys.column(names[0])[:FEW_TEXTS])
        if 2 * len(encoded.dictionary) < FEW_TEXTS:  # a value that repeats is placed once
            encoded = pc.dictionary_encode(keys.column(names[0]), null_encoding="encode")
            distinct = Block({names[0]: encoded.dictionary}, len(encoded.dictionary))
            return np.asarray(ranges_of(distinct, edges, ids)[encoded.indices.to_numpy()])
    order = order_of(join([edges, keys]), names, ids)
    ranges = np.empty(len(order), kind)
    ranges[order] = (order < edges.rows).cumsum(dtype=kind)
    return ranges[edges.rows :]
