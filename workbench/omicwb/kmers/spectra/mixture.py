"""Fit the model of GenomeScope 2 (Ranallo-Benavidez et al. 2020) to a k-mer spectrum.

A spectrum here is `kmers[count]`, an array. Peaks are found, and models scored, on count x k-mers,
which weighs each peak by its share of the reads. The least squares are on the k-mers themselves, as
in GenomeScope 1: weighing by count serves the high peaks of polyploids, and on diploids it lets
the skew of the main peak pass for heterozygosity.
"""

import math
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ROUNDS, ROUND_SHIFT = 4, 5
MOST_ROWS = 400  # a spectrum of very high coverage is fitted at evenly spaced counts
LEAST_COVERAGE = 4.5  # a peak below this cannot be told from errors
CLOSE_SCORES = 0.2
OTHER_PEAK = 0.4  # the log ratio of two coverages that cannot be of one peak
CLEARLY_LOWER = 0.01  # in heterozygosity
LEAST_SHARED = 0.02  # of a haplotype's k-mers. With fewer, the haplotypes are two genomes.
PLAUSIBLE_DUPLICATION = 1 / 3  # of the distinct k-mers, which is half of the genome


@dataclass(frozen=True)
class Model:
    """Negative binomial peaks. `coverage` is that of one haplotype, and `length` scales them."""

    k: int
    ploidy: int
    coverage: float
    overdispersion: float
    length: float
    duplicated: float
    heterozygosity: float = 0.0

    @property
    def shared(self) -> float:
        """The share of a haplotype's k-mers that the other has too."""
        return (1 - self.heterozygosity) ** self.k

    def _peaks(self, counts: NDArray[Any], weights: list[float]) -> Floats:
        from scipy.special import gammaln

        bias = self.overdispersion
        size = np.arange(1, len(weights) + 1)[:, None] * (self.coverage / bias)
        choices = gammaln(counts + size) - gammaln(size) - gammaln(counts + 1)
        binomials = np.exp(choices + counts * np.log(bias) - (counts + size) * np.log1p(bias))
        kmers: Floats = self.length * (np.array(weights)[:, None] * binomials).sum(axis=0)
        return kmers

    def unique(self, counts: NDArray[Any]) -> Floats:
        """Predict the k-mers at each count that come from sequence that the genome has once."""
        once = 1 - self.duplicated
        if self.ploidy == 1:
            return self._peaks(counts, [self.shared * once])
        return self._peaks(counts, [2 * (1 - self.shared) * once, self.shared * once])

    def expected(self, counts: NDArray[Any]) -> Floats:
        """Predict the k-mers at each count, but for errors."""
        twice, shared = self.duplicated, self.shared
        if self.ploidy == 1:
            return self._peaks(counts, [1 - twice, twice])
        differing = 1 - shared
        weights = [
            2 * differing,
            shared * (1 - twice) + twice * differing * differing,
            2 * twice * shared * differing,
            twice * shared * shared,
        ]
        return self._peaks(counts, weights)

    def errors(self, kmers: Floats) -> Floats:
        """Measure the excess over the model, from count 0 until it ends or the first peak."""
        counts = np.arange(min(max(int(self.coverage), 1) + 1, len(kmers)))
        excess = kmers[counts] - self.expected(counts)
        ended = (excess < 1) & (counts >= np.argmax(kmers > 0))
        return np.where(np.cumsum(ended) > 0, 0, np.maximum(excess, 0))


def _first_count(kmers: Floats) -> int:
    """Find where a search for troughs and peaks may begin.

    Errors that fall slowly rise at first when weighed by their count, and that is no peak.
    """
    count = int(np.argmax(kmers > 0))
    while count + 1 < len(kmers):
        here, after = kmers[count : count + 2]
        if not count * here / (count + 1) < after < here:
            break
        count += 1
    return count


def find_peak(kmers: Floats) -> int | None:
    """Find the count that rises most above the lowest point before it, if any clearly does."""
    first = _first_count(kmers)
    counts = np.arange(first, len(kmers))
    # Means over a window that widens with the count, so that a lone repeat is no peak.
    low = np.maximum(counts - counts // 20, first)
    high = np.minimum(counts + counts // 20 + 1, len(kmers))
    sums = np.concatenate([[0], np.cumsum(kmers)])
    held = sums[high] - sums[low]
    height = counts * held / (high - low)
    floor = np.minimum.accumulate(height)
    rise = np.where((height - floor) * np.sqrt(held) > 5 * height, height - floor, 0)
    if not rise.any():
        return None
    near = int(np.argmax(rise))
    return int(counts[near + np.argmax(height[near:] * (counts[near:] <= 1.5 * counts[near]))])


def peak_below(kmers: Floats, model: Model) -> tuple[int, float] | None:
    """Find a peak among what the model takes for errors, and how many k-mers it has."""
    errors = model.errors(kmers)
    if not errors.any() or (peak := find_peak(errors)) is None or peak < LEAST_COVERAGE:
        return None
    return peak, float(errors[trough_before(errors, peak) :].sum())


def around_double(kmers: Floats, model: Model, peak: float) -> tuple[bool, float]:
    """Tell whether k-mers stand out at twice the `peak`, and how many lie beyond that."""
    edge = int(2 * peak + 3 * np.sqrt(2 * peak * (1 + model.overdispersion))) + 1
    near, far = np.arange(int(peak), int(2 * peak)), np.arange(int(2 * peak), edge)
    single = Model(model.k, 1, peak, model.overdispersion, 1, 0).expected
    tail = single(far).sum() * kmers[near[0] : far[0]].sum() / single(near).sum()
    return bool(kmers[far[0] : edge].sum() > 1.5 * tail + 10), float(kmers[edge:].sum())


def trough_before(kmers: Floats, count: float) -> int:
    """Find the count, up to `count`, at which the fewest k-mers were read."""
    first = _first_count(kmers)
    counts = np.arange(first, min(max(int(count), first) + 1, len(kmers)))
    return int(counts[np.argmin(counts * kmers[counts])])


def _refine(start: Model, counts: NDArray[Any], kmers: Floats) -> Model | None:
    from scipy.optimize import least_squares

    observed = kmers[counts]
    free = 3 + start.ploidy
    if len(counts) <= free or not observed.any():
        return None
    scale = np.array([start.coverage, 1, start.length, 1, 0.05])[:free]
    guess = astuple(start)[2:]
    bounds = [0.1, 1e-4, 0, 0, 0][:free], [10, np.inf, np.inf, 1, 20][:free]

    def model(values: Floats) -> Model:
        return Model(start.k, start.ploidy, *(values * scale).tolist())

    result = least_squares(
        lambda values: (model(values).expected(counts) - observed) / observed.max(),
        np.array(guess[:free]) / scale,
        bounds=bounds,
        ftol=1e-6,
        max_nfev=60,
    )
    return model(result.x)


def fit(kmers: Floats, k: int, ploidy: int, coverages: list[float]) -> list[Model]:
    """Fit the model from each guess of the coverage.

    The best model is first. Any others fit nearly as well, and take each peak for another.
    """
    reach = min(len(kmers), int(max(coverages) * (2 * ploidy + 4)) + 10)
    stride = math.ceil(reach / MOST_ROWS)
    models = []
    for coverage in coverages:
        trough = trough_before(kmers, 0.8 * coverage)
        length = float(np.arange(trough, reach) @ kmers[trough:reach]) / (ploidy * coverage)
        model = Model(k, ploidy, coverage, 0.5, length, 0.1, 0.01 * (ploidy - 1))
        for start in range(trough, trough + ROUNDS * ROUND_SHIFT, ROUND_SHIFT):
            if start == trough or start < ploidy * coverage:
                refined = _refine(model, np.arange(start, reach, stride), kmers)
                if refined:
                    model = refined
                    models.append(model)
        least = LEAST_SHARED if len(coverages) > 1 else 0
        if not least and model.shared + model.duplicated < LEAST_SHARED:
            # The search stops before so low a second peak is fitted well, and its height is linear.
            counts = np.arange(trough, reach, stride)
            shape = Model(k, 1, 2 * model.coverage, model.overdispersion, model.length, 0)
            second = shape.expected(counts)
            left = kmers[counts] - model.expected(counts)
            missed = float(left @ second / (second @ second))
            model = replace(model, duplicated=model.duplicated + missed)
        if model.shared < LEAST_SHARED and least < model.duplicated + model.shared < 1:
            # Copies in unrelated haplotypes make the same second peak as a little that is shared.
            rate = 1 - (model.duplicated + model.shared) ** (1 / k)
            length = model.length * (1 - model.shared) / (1 - model.shared - model.duplicated)
            model = replace(model, length=length, duplicated=0.0, heterozygosity=rate)
            models = [*models, model] if least else [model]
    if not models:
        return []
    # Every model is scored on the same rows, so that none gains by calling a peak errors.
    counts = np.arange(trough_before(kmers, 0.8 * max(coverages)), reach, stride)
    return _best_first(models, counts, kmers)


def _best_first(models: list[Model], counts: NDArray[Any], kmers: Floats) -> list[Model]:
    """Choose the likeliest model, and list after it those near it that have another coverage."""
    observed = counts * kmers[counts]
    misfits = [float(np.sum((counts * m.expected(counts) - observed) ** 2)) for m in models]
    # One peak is explained as well by no heterozygosity as by an absurd amount. A handicap of a
    # 1% misfit settles that.
    slight = 1e-4 * float(observed @ observed)
    scores = np.add(misfits, [slight * (m.shared < LEAST_SHARED) for m in models])
    order = np.argsort(scores)
    near = [i for i in order if scores[i] * (1 - CLOSE_SCORES) <= scores.min() + slight]
    # Two peaks are far more often heterozygosity than a genome that is largely exact copies.
    near = [i for i in near if models[i].duplicated <= PLAUSIBLE_DUPLICATION] or near
    close = [models[i] for i in near if scores[i] * (1 - CLOSE_SCORES) <= scores[near[0]]]
    lowest = min(model.heterozygosity for model in close)
    best = next(model for model in close if model.heterozygosity <= lowest + CLEARLY_LOWER)
    rivals = [
        models[i]
        for i in near
        if abs(np.log(models[i].coverage / best.coverage)) > OTHER_PEAK
        and models[i].shared >= LEAST_SHARED
    ]
    return [best, *rivals]
