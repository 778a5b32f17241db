"""Sort a block, and merge its repeated rows."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake.loaders import texts
from omicwb.lake.loaders.blocks import Block, join
from omicwb.lake.loaders.texts import Numbers

_KEY_BITS = 63  # of one integer, into which the ranks of all columns and the row number are packed


def ranks(column: pa.Array, folded: bool = False) -> Numbers:
    """Rank values with small numbers, equal only where they are. `folded` sorts as in capitals."""
    if texts.is_coded(column):
        return np.asarray(ranks(column.dictionary, folded).take(column.indices.to_numpy()))
    if pa.types.is_signed_integer(column.type) and not column.null_count:
        numbers = column.to_numpy().astype(np.int64)
        if int(numbers.max()) - int(numbers.min()) < 1 << 31:
            return np.asarray(numbers - numbers.min())
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    values = encoded.dictionary
    if pa.types.is_string(column.type) and not values.null_count:
        order = texts.order(values)
    else:
        order = np.asarray(pc.sort_indices(values))
    if folded and not (upper := pc.ascii_upper(values)).equals(values):
        order = order[texts.order(upper.fill_null("").take(order))]
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    return np.asarray(places.take(encoded.indices.to_numpy()))


def _by_ranks(block: Block, names: Sequence[str], ids: Collection[str]) -> tuple[Numbers, Numbers]:
    """Find the stable order, and whether each row of it differs from the one before."""
    bits, keys = block.rows.bit_length(), np.zeros(block.rows, np.int64)
    for name in names:
        places = ranks(block.values[name], name in ids)
        size = int(places.max()) + 1
        if ((int(keys.max()) + 1) * size).bit_length() > _KEY_BITS:
            keys = np.unique(keys, return_inverse=True)[1]
        keys *= size
        keys += places
    if int(keys.max()).bit_length() + bits > _KEY_BITS:
        keys = np.unique(keys, return_inverse=True)[1]
    keys <<= bits
    order = texts.sort_with_rows(keys, bits)
    return order, np.concatenate([[True], keys[1:] != keys[:-1]])


def order_of(block: Block, names: Sequence[str], ids: Collection[str]) -> Numbers:
    """Find the stable order by `names`. Those that are `ids` sort as if they were in capitals."""
    names = [x for x in names if x in block.arrays]
    if len(names) == 1 and pa.types.is_string((keys := block.values[names[0]]).type):
        keys = keys.fill_null("") if keys.null_count else keys
        return texts.order(pc.ascii_upper(keys) if names[0] in ids else keys)
    return _by_ranks(block, names, ids)[0]


def _unions(lists: pa.Array, groups: Numbers, count: int) -> pa.Array:
    """List, for each group of rows, the distinct items of their lists, in order."""
    owners = pa.array(groups[np.asarray(pc.list_parent_indices(lists))])
    items = Block({"owner": owners, "item": lists.flatten()}, len(owners))
    if items.rows:
        order, first = _by_ranks(items, ["owner", "item"], ())
        items = items[order[first]]
    offsets = np.searchsorted(items.values["owner"].to_numpy(), np.arange(count + 1))
    return pa.ListArray.from_arrays(offsets.astype(np.int32), items.values["item"], lists.type)


def _best_rows(scores: pa.Array, order: Numbers, is_first: Numbers) -> Numbers:
    """Choose from each group of the sorted rows the first with the highest score."""
    starts = np.flatnonzero(is_first)
    chosen = order[starts]
    ordered = (scores.fill_null(-np.inf) if scores.null_count else scores).to_numpy().take(order)
    if ((ordered[1:] > ordered[:-1]) & ~is_first[1:]).any():  # repeats mostly agree
        groups = is_first.cumsum(dtype=np.int32) - 1
        is_best = ordered == np.maximum.reduceat(ordered, starts)[groups]
        chosen[groups[is_best][::-1]] = order[is_best][::-1]
    return np.asarray(chosen)


def _any_true(flags: pa.Array, order: Numbers, starts: Numbers) -> pa.Array:
    """Merge each group's flags: true if any is, and null if all are."""
    numbers = flags.cast(pa.int8()).fill_null(-1).to_numpy()
    highest = np.maximum.reduceat(numbers[order], starts)
    return pa.array(highest > 0, mask=highest < 0)


def merged(block: Block, names: Sequence[str], ids: Collection[str]) -> Block:
    """Sort a block, and merge the rows that agree in `names`.

    A merged row is the one with the best score, with the list items and flags of them all.
    """
    order, is_first = _by_ranks(block, [name for name in names if name in block.arrays], ids)
    starts = np.flatnonzero(is_first)
    if "score" in block.arrays and len(starts) < block.rows:
        chosen = _best_rows(block.arrays["score"], order, is_first)
    else:
        chosen = order[starts]
    lists = [name for name, array in block.arrays.items() if pa.types.is_list(array.type)]
    rows = block.select([name for name in block.values if name not in lists])[chosen]
    for name, array in block.arrays.items():
        if array.type == pa.bool_() and name not in names:
            rows |= {name: _any_true(array, order, starts)}
    if lists:
        groups = np.empty(block.rows, np.int32)
        groups[order] = is_first.cumsum(dtype=np.int32) - 1
        rows |= {name: _unions(block.arrays[name], groups, len(starts)) for name in lists}
    return rows


def ranges_of(keys: Block, edges: Block, ids: Collection[str]) -> Numbers:
    """Count, for each row, the sorted `edges` that are at or before it."""
    names, kind = list(edges.values), np.min_scalar_type(edges.rows)
    if len(names) == 1 and texts.is_coded(coded := keys.values[names[0]]):
        distinct = Block({names[0]: coded.dictionary}, len(coded.dictionary))
        return np.asarray(ranges_of(distinct, edges, ids).take(coded.indices.to_numpy()))
    if len(names) == 1 and keys.rows > texts.FEW:
        encoded = pc.dictionary_encode(keys.column(names[0])[: texts.FEW])
        if 2 * len(encoded.dictionary) < texts.FEW:  # a value that repeats is placed once
            encoded = pc.dictionary_encode(keys.column(names[0]), null_encoding="encode")
            distinct = Block({names[0]: encoded.dictionary}, len(encoded.dictionary))
            return np.asarray(ranges_of(distinct, edges, ids)[encoded.indices.to_numpy()])
    order = order_of(join([edges, keys]), names, ids)
    ranges = np.empty(len(order), kind)
    ranges[order] = (order < edges.rows).cumsum(dtype=kind)
    return ranges[edges.rows :]
