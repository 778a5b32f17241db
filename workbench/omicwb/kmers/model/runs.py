"""Cut rows by place.

A k-mer's place costs twice as much to compute as the k-mer does to join. So rows that are in order
by the high bits of their places are cut by binary search, and only the others are sorted.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.spec import PLACES, Spec

RUN_ROWS = 40_000  # of one word, so that their index stays in the L2 cache

Edges = NDArray[np.int64]


def _sorted(rows: Rows, lasts: Sequence[int], places: NDArray[np.uint64]) -> tuple[Rows, Edges]:
    spec, ends = rows.spec, np.array([*lasts, PLACES - 1], np.uint64)
    out, edges = Rows.blank(spec, len(rows)), np.zeros(len(ends) + 1, np.int64)
    spec.kernels("placed").split(
        rows.stored, rows.counts, spec.k, places, ends, edges, out.stored, out.counts
    )
    return replace(out[:-1], order=rows.order), edges


def _starts(rows: Rows, runs: list[int]) -> list[int]:
    """Where some runs start, given their `rows.order` high bits."""
    spec, keys = rows.spec, np.array(runs, np.int64) << 32 - rows.order
    found = np.empty_like(keys)
    spec.kernels("placed").find_runs(rows.stored, spec.k, spec.m, spec.canonical, keys, found)
    return list(found.tolist())


def _searched(rows: Rows, lasts: Sequence[int]) -> Edges | None:
    """Sort in place only the runs that a cut falls within, unless those are most of the rows."""
    shift = 64 - rows.order
    if not any(last + 1 & (1 << shift) - 1 for last in lasts):
        return np.array([0, *_starts(rows, [last + 1 >> shift for last in lasts]), len(rows)])
    spans = [(last + 1 >> shift, (last >> shift) + 1) for last in lasts]
    keys = sorted({key for span in spans for key in span})
    start_of, edges = dict(zip(keys, _starts(rows, keys), strict=True)), [0]
    if 2 * sum(start_of[high] - start_of[low] for low, high in set(spans)) > len(rows):
        return None
    for (low, high), same in groupby(zip(spans, lasts, strict=True), lambda pair: pair[0]):
        start, cuts = start_of[low], [last for _, last in same]
        if len(run := rows[start : start_of[high]]):
            in_order, inner = _sorted(run, cuts, run.places())
            run.kmers[:], run.counts[:] = in_order.kmers, in_order.counts
            edges += (start + inner[1:-1]).tolist()
        else:
            edges += [start] * len(cuts)
    return np.array([*edges, len(rows)])


def cut(rows: Rows, lasts: Sequence[int]) -> tuple[Rows, Edges]:
    """The rows in the order of ranges that end at `lasts`, then the rest; and the ranges' edges."""
    if not len(rows) or not lasts:
        return rows, np.array([0] * (len(lasts) + 1) + [len(rows)])
    can_search = rows.order and rows.spec.hashed and rows.counts.flags.writeable
    if can_search and rows.kmers.flags.writeable and (edges := _searched(rows, lasts)) is not None:
        return rows, edges
    return _sorted(rows, lasts, rows.places())


def split(rows: Rows, lasts: Sequence[int]) -> list[Rows]:
    """As `cut`, as one `Rows` for each range."""
    rows, edges = cut(rows, lasts)
    return [rows[start:stop] for start, stop in pairwise(edges.tolist())]


def pieces(rows: Rows, size: int, last: int) -> list[tuple[Rows, int]]:
    """Ranges with about `size` rows, each with its last place. The final one ends at `last`."""
    if len(rows) <= 2 * size:
        return [(rows, last)]
    step = max(size // 256, 1)
    sample, gap = np.sort(rows[np.arange(0, len(rows), step)].places()), size // step
    lasts = sorted(set(sample[gap : -gap // 2 : gap].tolist()) - {last})
    return list(zip(split(rows, lasts), [*lasts, last], strict=True))


def run_ends(many: Sequence[Rows], first: int, last: int) -> tuple[int, list[int]]:
    """Cut these places into runs that fit the cache, at multiples of a power of two.

    Returns the high bits that each run's places share, and the last place of all but the final one.
    """
    total = sum(map(len, many))
    width = (last - first + 1) * (RUN_ROWS // many[0].spec.words) // max(total, 1)
    bits = max(64 - max(width.bit_length() - 1, 0), 0)
    if min((rows.order for rows in many if len(rows)), default=0) == bits - 1:
        bits -= 1
    step = 1 << 64 - bits
    return min(bits, 32), list(range(first | step - 1, last, step))


def concatenated(spec: Spec, many: Sequence[Rows]) -> Rows:
    """Rows of rising ranges of places, as one."""
    if len(many) == 1:
        return many[0]
    order = min((rows.order for rows in many if len(rows)), default=0)
    return replace(Rows.join(spec, *many), order=order)


def copied(rows: Rows) -> Rows:
    """For rows that are kept a while: a slice would keep all the memory that it was cut from."""
    return replace(Rows.join(rows.spec, rows), order=rows.order)
