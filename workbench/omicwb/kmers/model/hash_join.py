"""Join rows in memory through hash tables."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.kernels import rules
from omicwb.kmers.model import runs
from omicwb.kmers.model.rows import Rows, pooled

LARGEST_COUNT = rules.LARGEST_COUNT
MARKS_PER_KMER = 16  # in the filter that sifts out the rows that nobody asked for
FINER_BITS = 2  # runs that cost only a search are made shorter, which keeps chains short too


class Index(NamedTuple):
    """Rows, and a hash table of their k-mers as `kernels.joins` describes it."""

    rows: Rows
    shift: int
    slots: NDArray[np.uint32]
    links: NDArray[np.uint32]


def blank_index(rows: int) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Allocate slots and links, as large as `joins.shift_for` expects for this many rows."""
    wanted = max(min(rules.SLOTS_PER_ROW * rows, rules.ROOMY_SLOTS), 2 * rows, 2)
    slots = pooled(1 << (wanted - 1).bit_length(), np.uint32)
    slots[:] = 0
    return slots, pooled(rows + 1, np.uint32)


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
    repeats: bool = True,
) -> Rows:
    """Combine the rows of tables at places `first` to `last`. By default, equal k-mers add up.

    With `repeats`, a union's tables may have a k-mer more than once, but for the first of several.
    """
    spec = many[0].spec
    if len(many) == 1:
        many = [Rows.join(spec), *many]
    order, lasts = runs.run_ends(many, first, last, FINER_BITS)
    (left, *others), edges = zip(*(runs.cut(rows, lasts) for rows in many), strict=True)
    right = others[0] if len(others) == 1 else Rows.join(spec, *others)
    # `bounds[r, t]` is where run r of table t starts: in `left` for the first, else in `right`.
    offsets = np.cumsum([0, 0, *map(len, others)])[:-1]
    bounds = np.array(edges).T + offsets

    # A union indexes its result. The other operations index each table but the first in turn.
    sizes = np.diff(bounds, axis=0)
    is_union = operation == rules.UNION
    index = blank_index(int((sizes.sum(axis=1) if is_union else sizes).max()))
    out = Rows.blank(spec, len(left) + len(right) * is_union)
    size = spec.kernels("joins").join(
        left.stored, left.counts, right.stored, right.counts, bounds.ravel(), len(many), spec.k,
        operation, rule, *kept, repeats, *index, out.stored, out.counts,
    )  # fmt: skip
    return replace(out[: _checked(size)], order=order)


def index_of(rows: Rows) -> Index:
    """Put rows, whose k-mers all differ, in a hash table."""
    slots, links = blank_index(len(rows))
    shift = rows.spec.kernels("joins").link_all(rows.stored, rows.counts, rows.spec.k, slots, links)
    return Index(rows, shift, slots, links)


def counts_in(index: Index, asked: Rows) -> NDArray[np.int64]:
    """Find the count in `index` of each k-mer of `asked`."""
    rows, *table = index
    counts = np.zeros(len(asked), np.int64)
    if len(rows):
        kernels = rows.spec.kernels("joins")
        kernels.counts_of(asked.stored, rows.stored, rows.counts, rows.spec.k, *table, counts)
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
