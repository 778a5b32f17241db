"""Cut rows by place.

A k-mer's place costs twice as much to compute as the k-mer does to join. So rows that are in order
by the high bits of their places are cut by binary search, and only the others are sorted.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from omicwb.kmers.model.rows import MOST_ORDER_BITS, Rows
from omicwb.kmers.model.spec import PLACES, Spec

RUN_ROWS = 40_000  # of one word, so that their index stays in the L2 cache
SAMPLES_PER_PIECE = 256
ROWS_PER_SEARCH = 256  # that repay finding where they start

Edges = NDArray[np.int64]
Places = NDArray[np.uint64]


def _sorted(rows: Rows, lasts: Sequence[int] | Places, places: Places) -> tuple[Rows, Edges]:
    spec = rows.spec
    ends = np.append(np.array(lasts, np.uint64), np.uint64(PLACES - 1))
    out = Rows.blank(spec, len(rows))
    edges = np.zeros(len(ends) + 1, np.int64)
    spec.kernels("placed").split(
        rows.stored, rows.counts, spec.k, places, ends, edges, out.stored, out.counts
    )
    return replace(out[:-1], order=rows.order), edges


def _starts(rows: Rows, runs: Sequence[int] | Places) -> Edges:
    """Find where some runs start, given their `rows.order` high bits."""
    spec = rows.spec
    keys = np.array(runs, np.int64) << (MOST_ORDER_BITS - rows.order)
    found = np.empty_like(keys)
    spec.kernels("placed").find_runs(rows.stored, spec.k, spec.m, spec.canonical, keys, found)
    return found


def _searched(rows: Rows, places: Places) -> Edges | None:
    """Sort in place only the runs that a cut falls within, unless those are most of the rows."""
    shift = 64 - rows.order
    if not (~places << rows.order).any():  # each is the last place of a run
        return np.concatenate([[0], _starts(rows, (places >> shift) + 1), [len(rows)]])
    lasts = places.tolist()

    # A cut's span is the run that it falls within. That of a cut between two runs is empty.
    def span_of(last: int) -> tuple[int, int]:
        return (last + 1) >> shift, (last >> shift) + 1

    spans = set(map(span_of, lasts))
    keys = sorted({key for span in spans for key in span})
    start_of = dict(zip(keys, _starts(rows, keys).tolist(), strict=True))
    if 2 * sum(start_of[high] - start_of[low] for low, high in spans) > len(rows):
        return None
    edges = [0]
    for (low, high), group in groupby(lasts, span_of):
        cuts = list(group)
        start = start_of[low]
        run = rows[start : start_of[high]]
        if len(run):
            in_order, inner = _sorted(run, cuts, run.places())
            run.kmers[:], run.counts[:] = in_order.kmers, in_order.counts
            edges += (start + inner[1:-1]).tolist()
        else:
            edges += [start] * len(cuts)
    return np.array([*edges, len(rows)])


def cut(rows: Rows, lasts: Sequence[int] | Places) -> tuple[Rows, Edges]:
    """Order the rows by ranges that end at `lasts`, then the rest, and give the ranges' edges."""
    if not len(rows) or not len(lasts):
        return rows, np.array([0] * (len(lasts) + 1) + [len(rows)])
    is_writeable = rows.kmers.flags.writeable and rows.counts.flags.writeable
    if rows.order and rows.spec.hashed and is_writeable:
        edges = _searched(rows, np.asarray(lasts, np.uint64))
        if edges is not None:
            return rows, edges
    return _sorted(rows, lasts, rows.places())


def split(rows: Rows, lasts: Sequence[int]) -> list[Rows]:
    """Cut the rows as `cut` does, into one `Rows` for each range."""
    rows, edges = cut(rows, lasts)
    return [rows[start:stop] for start, stop in pairwise(edges.tolist())]


def _whole_runs(rows: Rows, size: int, last: int) -> list[tuple[Rows, int]] | None:
    """Cut as `pieces` does, but between runs, which moves no row. Give None if runs are long."""
    if not rows.order:
        return None
    marks = rows[np.arange(size, len(rows) - size // 2, size)].places()
    ends = (marks | (1 << 64 - rows.order) - 1).tolist()
    lasts = sorted({end for end in ends if end < last})
    if len(lasts) < len(ends):
        return None
    return list(zip(split(rows, lasts), [*lasts, last], strict=True))


def pieces(rows: Rows, size: int, last: int) -> list[tuple[Rows, int]]:
    """Cut ranges of about `size` rows, each with its last place. The final one ends at `last`."""
    if len(rows) <= 2 * size:
        return [(rows, last)]
    if even := _whole_runs(rows, size, last):
        return even
    step = max(size // SAMPLES_PER_PIECE, 1)
    sample = np.sort(rows[np.arange(0, len(rows), step)].places())
    gap = size // step
    lasts = sorted(set(sample[gap : -gap // 2 : gap].tolist()) - {last})
    return list(zip(split(rows, lasts), [*lasts, last], strict=True))


def _common_order(many: Sequence[Rows]) -> int:
    return min((rows.order for rows in many if len(rows)), default=0)


def run_ends(many: Sequence[Rows], first: int, last: int, finer: int = 0) -> tuple[int, Places]:
    """Cut these places into runs that fit the cache, at multiples of a power of two.

    They are halved `finer` more times, as far as the rows are in order already. Returns the high
    bits that each run's places share, and the last place of all but the final one.
    """
    total = sum(map(len, many))
    width = (last - first + 1) * (RUN_ROWS // many[0].spec.words) // max(total, 1)
    bits = max(64 - max(width.bit_length() - 1, 0), 0)
    if _common_order(many) >= bits - 1:
        bits = min(_common_order(many), bits + finer)
    shift = 64 - bits
    numbers = np.arange((last >> shift) - (first >> shift), dtype=np.uint64)
    return min(bits, MOST_ORDER_BITS), (numbers << shift) + (first | (1 << shift) - 1)


def ready_bounds(many: Sequence[Rows], first: int, last: int) -> Edges:
    """Find runs that fit the cache, if that moves no row, and otherwise take all rows as one.

    Row r of the result says where run r of each table starts, once the tables are joined.
    """
    sizes = list(map(len, many))
    _, lasts = run_ends(many, first, last, 1)
    is_whole = not (~lasts << _common_order(many)).any()  # each ends a run of every table
    is_ready = many[0].spec.hashed and is_whole
    if not is_ready or len(lasts) * len(many) * ROWS_PER_SEARCH > sum(sizes):
        lasts = lasts[:0]
    edges = np.zeros((len(lasts) + 2, len(many)), np.int64)
    edges[-1] = sizes
    for table, rows in enumerate(many if len(lasts) else ()):
        if len(rows):
            edges[1:-1, table] = _starts(rows, (lasts >> 64 - rows.order) + 1)
    edges += np.cumsum([0, *sizes[:-1]])
    return edges


def concatenated(spec: Spec, many: Sequence[Rows]) -> Rows:
    """Join the rows of rising ranges of places, keeping their order."""
    if len(many) == 1:
        return many[0]
    return replace(Rows.join(spec, *many), order=_common_order(many))


def copied(rows: Rows) -> Rows:
    """Copy rows that are kept a while, since a slice keeps all that it was cut from."""
    return replace(Rows.join(rows.spec, rows), order=rows.order)
