"""Count, for every two samples, the sets of samples that hold both."""

import math

import numpy as np
from numpy.typing import NDArray

from omicwb.kernels.loader import load

Sets = NDArray[np.uint32]
"""A row for each set, with a bit for each sample."""
Ints = NDArray[np.int64]

WORD_SETS = 64  # that `add_by_columns` adds to a pair in one step
MOST_BY_COLUMNS = 1 << 12  # sets in one call, so that their columns stay in the cache


def sizes_of(sets: Sets) -> Ints:
    """Count the samples in each set."""
    sizes: Ints = np.bitwise_count(sets).sum(axis=-1, dtype=np.int64)
    return sizes


def new_sums(samples: int) -> Ints:
    """Make the sums of no sets. Sums can be added together, and `square_of` reads them."""
    return np.zeros((samples + 1, samples + 1), np.int64)


def add_sets(sums: Ints, sets: Sets, weight: int = 1) -> None:
    """Add `weight` to every pair within each set.

    Among relatives a set has nearly all samples or nearly none, and costs only the square of the
    exceptions. The other sets cost the whole square, but for 64 of them at a time.
    """
    kernels, samples = load("sample_pairs"), len(sums) - 1
    members, cells = np.empty(samples + 1, np.int64), sums.reshape(-1)
    sizes = sizes_of(sets)
    steps = np.minimum(sizes, samples - sizes) ** 2
    is_costly = steps * WORD_SETS > samples**2
    if steps[is_costly].sum() > samples**2:
        costly = sets[is_costly]
        for at in range(0, len(costly), MOST_BY_COLUMNS):
            some = costly[at : at + MOST_BY_COLUMNS]
            columns = np.zeros(samples * math.ceil(len(some) / WORD_SETS), np.int64)
            kernels.add_by_columns(some.reshape(-1), weight, members, columns, cells)
        sets, sizes = sets[~is_costly], sizes[~is_costly]
    kernels.add_by_members(sets.reshape(-1), sizes, weight, members, cells)


def square_of(sums: Ints) -> Ints:
    """Give each pair's sum in a symmetric square, with each sample's own on the diagonal."""
    pairs, absences, large_sets = sums[:-1, :-1], sums[-1, :-1], sums[-1, -1]
    square: Ints = pairs + np.tril(pairs, -1).T + large_sets - absences - absences[:, None]
    return square
