"""Join rows in memory through hash tables."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.kernels import rules
from omicwb.kmers.model import runs
from omicwb.kmers.model.rows import Rows, pooled
from omicwb.kmers.model.spec import Spec

LARGEST_COUNT = (1 << 63) - 1
SLOTS_PER_ROW = 16  # while the slots are few enough to stay in the cache
MARKS_PER_KMER = 16  # in the filter that sifts out the rows that nobody asked for


class Index(NamedTuple):
    """A hash table of k-mers and their counts, as kernels take it."""

    slots: NDArray[np.uint32]
    kmers: NDArray[np.uint64]
    totals: NDArray[np.int64]
    used: int = 0


def _blank_index(spec: Spec, rows: int) -> Index:
    """Allocate an index as large as `joins.join` expects for this many rows."""
    wanted = max(min(SLOTS_PER_ROW * rows, rules.ROOMY_SLOTS), 2 * rows, 2)
    slots = pooled(1 << (wanted - 1).bit_length(), np.uint32)
    kmers = pooled((rows + 1) * spec.words, np.uint64).reshape(-1, spec.words)
    return Index(slots, kmers, pooled(rows + 1, np.int64))


def _checked(rows: int) -> int:
    if rows == rules.OVERFLOW:
        raise InputError("a k-mer's counts add up to 2^63 or more, which no table can hold")
    return rows


def join(
    many: list[Rows],
    first: int,
    last: int,
    operation: int = rules.UNION,
    rule: int = rules.SUM,
    kept: tuple[int, int] = (1, LARGEST_COUNT),
) -> Rows:
    """Combine rows that lie at places `first` to `last`. By default, equal k-mers add up."""
    spec = many[0].spec
    order, lasts = runs.run_ends(many, first, last)
    (left, *others), edges = zip(*(runs.cut(rows, lasts) for rows in many), strict=True)
    right = others[0] if len(others) == 1 else Rows.join(spec, *others)
    # `bounds[r, t]` is where run r of table t starts: in `left` for the first, else in `right`.
    offsets = np.cumsum([0, 0, *map(len, others)])[:-1]
    bounds = np.array(edges).T + offsets

    # Only a union can give k-mers that the first table lacks.
    indexed = edges if operation == rules.UNION else edges[:1]
    run_sizes = np.diff(indexed).sum(axis=0)
    slots, kmers, totals, _ = _blank_index(spec, int(run_sizes.max()))
    out = Rows.blank(spec, int(run_sizes.sum()))
    size = spec.kernels("joins").join(
        left.stored, left.counts, right.stored, right.counts, bounds.ravel(), len(many), spec.k,
        operation, rule, *kept, slots, kmers, totals, pooled(len(totals), np.int64),
        out.stored, out.counts,
    )  # fmt: skip
    return replace(out[: _checked(size)], order=order)


def index_of(rows: Rows) -> Index:
    """Put rows in a hash table."""
    spec = rows.spec
    slots, kmers, totals, _ = _blank_index(spec, len(rows))
    slots[:] = 0
    used = spec.kernels("joins").add(
        rows.stored, rows.counts, spec.k, rules.SUM, slots, kmers, totals, 0
    )
    return Index(slots, kmers, totals, _checked(used))


def counts_in(index: Index, asked: Rows) -> NDArray[np.int64]:
    """Find the count in `index` of each k-mer of `asked`.

    A look-up writes to the index's spare row, so threads must not share one.
    """
    counts = np.empty(len(asked), np.int64)
    asked.spec.kernels("joins").totals_of(asked.stored, asked.spec.k, *index, counts)
    return counts


def counts_of(asked: Rows, rows: Rows) -> NDArray[np.int64]:
    """Find the count in `rows` of each k-mer of `asked`."""
    spec = rows.spec
    kernels = spec.kernels("joins")
    if 2 * len(asked) < len(rows):
        # Sifting the rows is quicker than indexing them all.
        marks = np.zeros(MARKS_PER_KMER << max(len(asked), 255).bit_length(), np.uint8)
        picks = np.empty(len(rows), np.uint32)
        picked = kernels.sift(asked.stored, rows.stored, spec.k, marks, picks)
        rows = rows[picks[:picked]]
    return counts_in(index_of(rows), asked)
