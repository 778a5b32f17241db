"""Score gene sets in a ranking, and estimate their p-values by fgsea's multilevel method.

A p-value is the chance that a random set of the same size scores as far from zero, among those
with the same sign. Plain random sets settle the large ones. For the others, a sample of sets is
pushed up level by level: its lower half is replaced by copies of the upper, and then mixed by
swaps that stay above the median. Each level halves the chance.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.biology.arrays import Index
from omicwb.clusters.graphs.graph import Graph
from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.progress import advance
from omicwb.kernels.loader import load

Floats = NDArray[np.float64]

ONE = 2**40  # a score of 1 in fixed point, as in kernels/running_sums.py
LEAST_P_VALUE = 1e-50
FEW_OF_ITS_SIGN = 10  # random sets, with which a score cannot be scaled or its p-value refined
_ROUNDING = 4  # in fixed point; scores that are nearer than this are equal
_FEW_AS_EXTREME = 20  # random sets, with which the multilevel estimate is the more exact
_DRAWS_IN_TASK = 250
_SAMPLE_SIZE = 101
_LOT_BITS = 22  # below a score, for the lot that orders equal scores
_LEAST_SWAPS = 10  # of each set at each level; a large set swaps half of its members
_MOST_TRIES = 5000


class Walk(NamedTuple):
    """A ranking as the kernels take it, from the highest score down."""

    weights: Index
    starts: Index
    ends: Index
    one_sided: bool
    """Whether only the top of the ranking is tested."""

    @classmethod
    def of(cls, scores: Floats, one_sided: bool) -> "Walk":
        """Weigh falling scores. No weight is 0, so a set of zeros rises in equal steps."""
        shares = np.abs(scores) / np.abs(scores).max()
        weights = np.maximum(shares * (2**62 // len(scores)), 1).astype(np.int64)
        starts = np.searchsorted(-scores, -scores, "left")
        return cls(weights, starts, np.searchsorted(-scores, -scores, "right"), one_sided)

    def reversed(self) -> "Walk":
        """Turn the ranking over, which changes the sign of every score."""
        genes = len(self.weights)
        starts, ends = genes - self.ends[::-1], genes - self.starts[::-1]
        return Walk(self.weights[::-1].copy(), starts, ends, self.one_sided)

    def extremes(self, draws: Index, sizes: Sequence[int]) -> tuple[Index, Index]:
        """Find the top and the score of the first genes of each row, for each of `sizes`."""
        tops, bottoms = np.zeros((2, len(draws) * len(sizes)), np.int64)
        arguments = draws.flatten(), np.array(sizes), self.weights, self.starts, self.ends
        load("running_sums").extremes(*arguments, tops, bottoms)
        scores = tops
        if not self.one_sided:
            scores = np.where(tops > -bottoms, tops, bottoms)
            scores[np.abs(tops + bottoms) <= _ROUNDING] = 0
        return tops.reshape(len(draws), -1), scores.reshape(len(draws), -1)

    def running_sum(self, members: Index) -> Floats:
        """Give the sum before the first gene and after each. It is straight through a tie."""
        genes = len(self.weights)
        steps = np.full(genes, -1 / (genes - len(members)))
        steps[members] = self.weights[members] / self.weights[members].sum()
        sums = np.append(0, steps.cumsum())
        edges = np.append(np.unique(self.starts), genes)
        return np.asarray(np.interp(np.arange(genes + 1), edges, sums[edges]))

    def leading_edge(self, members: Index, es: float) -> Index:
        """List the sorted `members` that lie outside the sum's extreme, the outermost first."""
        if es == 0:
            return members[:0]
        genes = len(self.weights)
        ends = self.ends[members]
        if es < 0:
            members = members[::-1]
            ends = genes - self.starts[members]
        weights = self.weights[members]
        misses = ends - np.arange(1, len(members) + 1)
        heights = weights.cumsum() / weights.sum() - misses / (genes - len(members))
        peak = np.argmax(heights >= heights.max() - _ROUNDING / ONE)
        return np.compress(ends <= ends[peak], members)


class Tested(NamedTuple):
    """The results for some sets. `nes` is NaN if few random sets score with the same sign."""

    es: Floats
    nes: Floats
    p_value: Floats


def _draw(random: np.random.Generator, walk: Walk, count: int, size: int) -> Index:
    return np.array([random.choice(len(walk.weights), size, replace=False) for _ in range(count)])


def _random_scores(walk: Walk, sizes: list[int], count: int, seed: list[int]) -> Index:
    """Score `count` random sets of each size. The smaller are parts of the larger."""
    draws = _draw(np.random.default_rng(seed), walk, count, sizes[-1])
    scores = walk.extremes(draws, sizes)[1]
    advance(count)
    return scores


class _Sample:
    """Random sets of one size whose tops are above a level, and the chance of being so."""

    def __init__(self, walk: Walk, size: int, seed: list[int]) -> None:
        self._walk = walk
        self._random = np.random.default_rng(seed)
        self._sets = _draw(self._random, walk, _SAMPLE_SIZE, size)
        self._swaps = max(size // 2, _LEAST_SWAPS)
        self._tries = self._swaps
        self._tops = walk.extremes(self._sets, [size])[0].ravel()
        self._lots = self._random.integers(1 << _LOT_BITS, size=_SAMPLE_SIZE)
        self._chance = 1.0

    def _mix(self, least: Index) -> None:
        """Swap members, and work out how many tries the next level will need."""
        walk, tries = self._walk, _SAMPLE_SIZE * self._tries
        places = self._random.integers(self._sets.shape[1], size=tries)
        newcomers = self._random.integers(len(walk.weights), size=tries)
        bitmap, word_weights = np.zeros((2, len(walk.weights) // 64 + 1), np.int64)
        kept = load("running_sums").swap_members(
            self._sets.ravel(),
            places,
            newcomers,
            least,
            walk.weights,
            walk.ends,
            bitmap,
            word_weights,
            self._tops,
        )
        needed = math.ceil(self._swaps * tries / max(kept, 1))
        self._tries = min(needed, max(_MOST_TRIES, 2 * self._swaps))

    def _rise(self) -> None:
        """Raise the level to the median."""
        keys = self._tops << _LOT_BITS | self._lots
        median = np.sort(keys)[_SAMPLE_SIZE // 2]
        level, level_lot = divmod(int(median), 1 << _LOT_BITS)
        above = np.flatnonzero(keys > median)
        if not len(above):
            above, level_lot = np.flatnonzero(keys == median), level_lot - 1
        # The mean logarithm of the share above a sample's median, which is a beta variable.
        self._chance *= math.exp(-sum(1 / n for n in range(len(above) + 1, _SAMPLE_SIZE + 1)))
        chosen = np.append(above, self._random.choice(above, _SAMPLE_SIZE - len(above)))
        self._sets = self._sets[chosen]
        self._mix(level + (self._lots[chosen] <= level_lot))
        least_lots = np.where(self._tops == level, level_lot + 1, 0)
        self._lots = self._random.integers(least_lots, 1 << _LOT_BITS)

    def chance_of(self, score: int, least_chance: float) -> float:
        """Estimate the chance of this score or more. Ask for the lower scores first."""
        score -= _ROUNDING
        while np.sort(self._tops)[_SAMPLE_SIZE // 2] < score:
            if self._chance < least_chance:
                return 0.0
            self._rise()
        # A set with so high a top may have a bottom that is deeper still.
        scores = self._walk.extremes(np.sort(self._sets), [self._sets.shape[1]])[1]
        return self._chance * max(int((scores >= score).sum()), 1) / _SAMPLE_SIZE


def _tail_chances(walk: Walk, size: int, sign: int, scores: Index, seed: int) -> Floats:
    """Estimate the chances of some scores of one sign, for sets of one size."""
    sample = _Sample(walk if sign > 0 else walk.reversed(), size, [seed, size, sign + 2])
    chances = np.zeros(len(scores))
    for at in np.argsort(np.abs(scores)):
        chances[at] = sample.chance_of(abs(int(scores[at])), LEAST_P_VALUE / _SAMPLE_SIZE)
    advance(len(scores))
    return chances


def _null_scores(
    runner: Runner, walk: Walk, sizes: list[int], permutations: int, seed: int
) -> dict[int, Index]:
    """Score random sets of each size. The tasks and their seeds do not depend on the threads."""
    graph = Graph()
    shared = graph.share(walk)
    tasks = []
    for start in range(0, permutations, _DRAWS_IN_TASK):
        count = min(_DRAWS_IN_TASK, permutations - start)
        tasks.append(graph.add(_random_scores, shared, sizes, count, [seed, start, 2]))
    scores = np.concatenate(runner.run(graph, tasks, "Permuting", permutations, "permutations"))
    return dict(zip(sizes, scores.T, strict=True))


def score_sets(
    runner: Runner, walk: Walk, sets: Sequence[Index], permutations: int, seed: int
) -> Tested:
    """Test sets, each of which is its members' sorted ranks."""
    scores = np.array([walk.extremes(ranks[None], [len(ranks)])[1].item() for ranks in sets])
    null = _null_scores(runner, walk, sorted(set(map(len, sets))), permutations, seed)
    nes, p_value, sign_chance = np.full(len(sets), np.nan), np.ones(len(sets)), np.ones(len(sets))
    unresolved = defaultdict(list)
    for at, (ranks, score) in enumerate(zip(sets, scores.tolist(), strict=True)):
        if score == 0:
            nes[at] = 0
            continue
        sign = 1 if score > 0 else -1
        same_sign = sign * null[len(ranks)]
        same_sign = same_sign[same_sign >= 0]
        as_extreme = (same_sign >= abs(score) - _ROUNDING).sum()
        p_value[at] = (as_extreme + 1) / (len(same_sign) + 1)
        sign_chance[at] = (len(same_sign) + 1) / (permutations + 1)
        if len(same_sign) >= FEW_OF_ITS_SIGN and same_sign.any():
            nes[at] = score / same_sign.mean()
            if as_extreme < min(_FEW_AS_EXTREME, len(same_sign) / FEW_OF_ITS_SIGN):
                unresolved[len(ranks), sign].append(at)
    if unresolved:
        graph = Graph()
        shared = graph.share(walk)
        tasks = [
            graph.add(_tail_chances, shared, size, sign, scores[group], seed)
            for (size, sign), group in unresolved.items()
        ]
        places = np.concatenate(list(unresolved.values()))
        chances = np.concatenate(runner.run(graph, tasks, "Resolving", len(places), "terms"))
        p_value[places] = np.clip(chances / sign_chance[places], LEAST_P_VALUE, 1)
    return Tested(scores / ONE, nes, p_value)
