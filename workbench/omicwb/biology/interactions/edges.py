"""Rename the ends of edges, and merge the edges that are then the same."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import (
    codes,
    flattened,
    gathered,
    mask,
    numbers,
    ordered,
    pairs,
    replaced,
    same,
    starts,
    whole,
)
from omicwb.errors import UsageError

A, B = ENDS = "interactor_a_id", "interactor_b_id"


def _renamed_end(edges: pa.Table, end: str, old: pa.Array, new: pa.Array, kind: Any) -> pa.Table:
    row, place = pairs(edges[end], old)
    kinds = same(kind, len(row)) if isinstance(kind, str) else kind.take(place)
    changed = replaced(edges.take(row), **{end: new.take(place), f"{end}_type": kinds})
    return pa.concat_tables([edges.filter(np.bincount(row, minlength=len(edges)) == 0), changed])


def _check_growth(edges: pa.Table, old: pa.Array) -> None:
    """HLA-A has thousands of accessions, and an edge has a row for each pair of them."""
    code, ids = codes(old)
    if len(ids) == len(old):
        return
    counts = np.append(np.bincount(code), 1)
    a, b = (counts[numbers(pc.index_in(edges[x], ids).fill_null(len(ids)))] for x in ENDS)
    if (total := int(a @ b)) > max(1_000_000, 10 * len(edges)):
        raise UsageError(
            f"{len(edges):,} edges would become {total:,}, as {ids[int(counts.argmax())]} and"
            f" others map to up to {counts.max():,} ids; choose tables of one id type with --table,"
            " load UniProt's whole idmapping file, or give --to with --keep reviewed or unique"
        )


def renamed(edges: pa.Table, old: pa.Array, new: pa.Array, kind: Any) -> pa.Table:
    """Give each end that is in `old` each of that id's `new` ones, whose type is `kind`."""
    if not len(old):
        return edges
    _check_growth(edges, old)
    edges = replaced(edges, loop=pc.equal(edges[A], edges[B]))
    for end in ENDS:
        edges = _renamed_end(edges, end, old, new, kind)
    # A self-loop says nothing of two proteins that share its id.
    return edges.filter(
        pc.or_(pc.invert(edges["loop"]), pc.equal(edges[A], edges[B]))
    ).drop_columns("loop")


def _is_ascending(edges: pa.Table) -> bool:
    """Whether each pair comes once, and in order."""
    a, b = (whole(edges[x]) for x in ENDS)
    onward = pc.if_else(pc.equal(a[:-1], a[1:]), pc.less(b[:-1], b[1:]), pc.less(a[:-1], a[1:]))
    return bool(pc.all(onward, skip_nulls=False).as_py())


def merge(edges: pa.Table) -> pa.Table:
    """One row for each pair, direction and sign, with the best score and all the evidence."""
    swap = mask(pc.and_not(pc.greater(edges[A], edges[B]), edges["directed"]))
    if swap.any():
        sides = [(x, x.replace("_a_", "_b_")) for x in edges.column_names if "_a_" in x]
        sides += [(b, a) for a, b in sides]
        edges = replaced(edges, **{x: pc.if_else(swap, edges[y], edges[x]) for x, y in sides})
    if _is_ascending(edges):  # as one table is stored
        return edges
    keys = [A, B, "directed", "sign"]
    edges = ordered(edges, *keys, "-score")
    if (first := starts(edges, keys)).all():
        return edges
    group, lists = np.cumsum(first) - 1, {}
    for field in edges.schema:
        if pa.types.is_list(field.type):
            row, values = flattened(edges[field.name])
            lists[field.name] = gathered(group[row], values, int(first.sum()))
    return replaced(edges.filter(first), **lists)
