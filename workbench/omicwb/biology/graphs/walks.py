"""Random walks with restart on a sparse matrix, and their degree-matched p-values.

Importing this loads SciPy.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from omicwb.biology.arrays import Index

Floats = NDArray[np.floating[Any]]

# A walk ends once a step moves less than this share of the walkers.
SCORE_TOLERANCE = 1e-12
TEST_TOLERANCE = 1e-3
_WALKS_AT_ONCE = 50
_TIE = 1 - 1e-4  # a random walk that comes this close to the real one ties with it


def adjacency(a: NDArray[Any], b: NDArray[Any], weights: Floats, size: int) -> Any:
    """Make the symmetric matrix of some edges. A pair that is repeated has its greatest weight."""
    pairs = np.minimum(a, b).astype(np.int64)
    pairs *= size
    pairs += np.maximum(a, b)
    order = np.argsort(pairs)
    pairs, weights = pairs[order], weights[order]
    del order
    firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
    pairs, weights = pairs[firsts], np.maximum.reduceat(weights, firsts)
    del firsts
    row_starts = np.searchsorted(pairs, np.arange(size + 1) * size).astype(np.int32)
    columns = (pairs % size).astype(np.int32)
    del pairs
    upper = sparse.csr_array((weights, columns, row_starts), shape=(size, size))
    return upper + upper.T


def degree_bins(degrees: Floats) -> Index:
    """Put n nodes in bins of about the root of n, by degree. Equal degrees share a bin."""
    ranks = np.searchsorted(np.sort(degrees), degrees)
    return np.asarray(ranks // math.ceil(math.sqrt(len(degrees))), np.int64)


class Walk:
    """A walker who goes back to a seed with the chance `restart`, and else follows an edge."""

    def __init__(self, matrix: Any, restart: float) -> None:
        self._matrix = matrix
        self._restart = restart
        self.degrees: Floats = matrix.sum(axis=1)
        self._leaving = (1 - restart) / np.where(self.degrees > 0, self.degrees, np.inf)

    def _arrivals(self, matrix: Any, walkers: Floats) -> Floats:
        """Move walkers, a column for each walk, along one edge. Those who restart are left out."""
        return np.asarray(matrix @ (walkers * self._leaving.astype(walkers.dtype)[:, None]))

    def _settle(self, seeds: Floats, tolerance: float) -> tuple[Floats, int]:
        """Walk until little changes. Return where the walkers are, and the number of steps."""
        walkers = start = seeds[:, None]
        steps, moved = 0, np.inf
        while moved > tolerance:
            earlier = walkers
            walkers = self._restart * start + self._arrivals(self._matrix, walkers)
            moved = np.abs(walkers - earlier).sum()
            steps += 1
        return walkers[:, 0], steps

    def scores(self, seeds: Floats) -> Floats:
        """Give the share of time spent at each node. `seeds` is the chance to restart there."""
        return self._settle(seeds, SCORE_TOLERANCE)[0]

    def _after(self, matrix: Any, starts: Floats, steps: int) -> Floats:
        """Give the walkers that reach each node by an edge in the last of some steps."""
        starts = starts.astype(matrix.dtype)
        # The first step need only read the seeds' edges.
        leaving = sparse.csr_array(starts.T * self._leaving.astype(matrix.dtype))
        arrivals: Floats = (leaving @ matrix).T.toarray()
        for _ in range(steps - 1):
            arrivals = self._arrivals(matrix, self._restart * starts + arrivals)
        return arrivals

    def p_values(self, seeds: Floats, permutations: int, random: np.random.Generator) -> Floats:
        """Tell how often random seeds of the same degrees favour a node as much as `seeds` do.

        A node's arrivals are divided by their mean under random seeds. They are then compared with
        those of all nodes of its degree bin, so that a hundred walks resolve a p-value of 0.0001.
        Seeds are compared with seeds, and other nodes with others. All walks take the same steps,
        so the test is fair although they stop early.
        """
        bins = degree_bins(self.degrees)
        mean_seeds = np.bincount(bins, seeds)[bins] / np.bincount(bins)[bins]
        _, steps = self._settle(seeds, TEST_TOLERANCE)
        matrix = self._matrix.astype(np.float32)  # which is twice as fast
        real, mean = self._after(matrix, np.column_stack([seeds, mean_seeds]), steps).T
        mean = np.where(mean > 0, mean, np.inf)
        real = _TIE * real / mean

        members = [np.flatnonzero(bins == number) for number in np.unique(bins)]
        as_high, compared = np.zeros(len(seeds)), np.zeros(len(seeds))
        for done in range(0, permutations, _WALKS_AT_ONCE):
            starts = np.tile(seeds[:, None], min(_WALKS_AT_ONCE, permutations - done))
            for nodes in members:
                starts[nodes] = random.permuted(starts[nodes], axis=0)
            by_chance = self._after(matrix, starts, steps) / mean[:, None]
            for nodes in members:
                for is_seed in True, False:
                    null = np.sort(by_chance[nodes][(starts[nodes] > 0) == is_seed])
                    tested = nodes[(seeds[nodes] > 0) == is_seed]
                    as_high[tested] += len(null) - np.searchsorted(null, real[tested])
                    compared[tested] += len(null)
        return (as_high + 1) / (compared + 1)
