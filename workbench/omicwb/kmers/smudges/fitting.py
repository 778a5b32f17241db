"""Explain a spectrum and its pairs as k-mers in whole numbers of copies.

A k-mer in c copies has a count near c times the coverage. A pair's k-mers are in two such classes,
which name its smudge: AAB for two copies and one. Some stretches of a genome are read more deeply
than others, which moves both counts of a pair alike, and must not be taken for more copies.

The classes' sizes, the coverage and both kinds of spread are fitted by expectation maximisation.
This works on the roots of the counts, which are nearly normal, with one variance for every mean.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omicwb.kmers.smudges.pairs import Pairs
from omicwb.kmers.spectra.peaks import Counts
from omicwb.kmers.spectra.topologies import Floats

MOST_PLOIDY = 8
BINS_PER_ROOT = 2.5
POISSON_VARIANCE = 0.25  # of the root of a count
DEPTHS = np.linspace(-2.4, 2.4, 9)  # at which a stretch may be read, in standard deviations
DEPTH_CHANCES = np.exp(-(DEPTHS**2) / 2) / np.exp(-(DEPTHS**2) / 2).sum()
ROUNDS = 40
MOST_UNEVENNESS = 0.3  # the standard deviation of the logarithm of the depth
ERROR_CLASSES = 2
LEAST_GAIN = 0.05  # in log likelihood for each pair, that a lower coverage must bring
CHANCE_GAIN = 10  # in log likelihood over all variants, that it may bring by chance
CLEAR_OF_ERRORS = 1.5  # the least coverage that is tried, in thresholds
LEAST_UNCUT = 0.8  # the same, if the threshold is a count filter's
LEAST_SINGLE = 0.02  # the share of pairs that must have a k-mer in one copy
TINY = 1e-30


@dataclass(frozen=True)
class Binned:
    """The solid k-mers in each bin of counts, and the pairs in each two bins, half each way."""

    centres: Floats
    widths: Floats
    kmers: Floats
    pairs: Floats

    @classmethod
    def of(cls, counts: Counts, pairs: Pairs) -> "Binned":
        """Bin the counts that `MOST_PLOIDY` copies may have, even if the main peak is of one."""
        roots = np.arange(
            math.sqrt(counts.valley), math.sqrt((MOST_PLOIDY + 2) * counts.peak), 1 / BINS_PER_ROOT
        )
        edges = np.unique(np.round(roots**2)) - 0.5
        kmers, _ = np.histogram(np.arange(len(counts.kmers)), edges, weights=counts.kmers)
        minor, major = np.divide(pairs[:2], counts.recounts)
        square, *_ = np.histogram2d(minor, major, (edges, edges), weights=pairs.pairs)
        return cls((edges[:-1] + edges[1:]) / 2, np.diff(edges), kmers, (square + square.T) / 2)

    @cached_property
    def errors(self) -> Floats:
        """Two shapes for the errors that pass as solid: a steep fall, and a long tail."""
        return np.array([np.exp(self.centres[0] - self.centres), self.centres**-3])

    def chances(self, squares: Floats, variance: float) -> Floats:
        """Give the chances `[depth, class, bin]`, from how far each bin is from each genomic class.

        The classes of errors come first.
        """
        peaks = np.exp(np.maximum(squares / (-2 * variance), math.log(TINY))) / self.centres**0.5
        errors = np.broadcast_to(self.errors, (len(DEPTHS), *self.errors.shape))
        shapes = np.concatenate([errors, peaks], axis=1) * self.widths
        chances: Floats = shapes / shapes.sum(axis=2, keepdims=True)
        return chances


@dataclass(frozen=True)
class Classes:
    """How many `kmers` are in each number of copies, from 0, and how many `pairs` in each two.

    Class 0 is the errors. A smudge's pairs are at `[major copies, minor copies]`.
    """

    coverage: float
    kmers: Floats
    pairs: Floats
    likelihood: float
    """The mean log likelihood of a pair."""

    @property
    def single_share(self) -> float:
        """The share of the genome's pairs that have a k-mer in one copy."""
        return float(self.pairs[:, 1].sum() / (self.pairs[:, 1:].sum() + TINY))


def fit(data: Binned, coverage: float, peak: int, is_fixed: bool = False) -> Classes:
    """Fit the classes from a first guess of the coverage, or at just that one if it `is_fixed`."""
    most = max(math.ceil(data.centres[-1] / coverage), MOST_PLOIDY)
    copies = np.arange(1, most + 1)
    # Higher peaks overlap so much that they would agree with any coverage.
    telling = min(round(peak / coverage) + 1, most)
    kmers = np.ones(ERROR_CLASSES + most)
    pairs = np.outer(kmers, kmers)
    variance, unevenness = POISSON_VARIANCE, 0.1
    for _ in range(ROUNDS):
        depths = np.exp(unevenness * DEPTHS)
        means = np.outer(depths / (DEPTH_CHANCES @ depths), copies)
        roots = np.sqrt(np.maximum(coverage * means - POISSON_VARIANCE, 0))
        squares = (data.centres**0.5 - roots[..., None]) ** 2
        chances = data.chances(squares, variance)
        weighed = DEPTH_CHANCES[:, None, None] * chances

        # Share out each bin's k-mers and pairs among the depths and classes.
        shares = kmers[:, None] * weighed
        kmers_in_bins = shares * (data.kmers / (shares.sum(axis=(0, 1)) + TINY))
        kmers = kmers_in_bins.sum(axis=(0, 2)) + TINY
        expected = np.tensordot(weighed, pairs @ chances, ((0, 1), (0, 1))) + TINY
        excess = chances @ (data.pairs / expected)
        paired_in_bins = weighed * (pairs @ excess)
        pairs = pairs * np.tensordot(excess, weighed, ((0, 2), (0, 2))) + TINY

        members = (kmers_in_bins + 2 * paired_in_bins)[:, ERROR_CLASSES:][:, :telling] + TINY
        if not is_fixed:
            coverage = (members @ data.centres).sum() / (members * means[:, :telling, None]).sum()
        variance = max(np.average(squares[:, :telling], weights=members), POISSON_VARIANCE)
        spread = np.average(DEPTHS**2, weights=members.sum(axis=(1, 2)))
        unevenness = min(unevenness * spread / (DEPTH_CHANCES @ DEPTHS**2), MOST_UNEVENNESS)

    likelihood = np.average(np.log(expected / expected.sum()), weights=data.pairs + TINY)
    starts = [0, *range(ERROR_CLASSES, len(kmers))]
    kmers = np.add.reduceat(kmers, starts)
    pairs = np.add.reduceat(np.add.reduceat(pairs, starts, axis=0), starts, axis=1)
    return Classes(float(coverage), kmers, np.tril(pairs) + np.tril(pairs, -1), float(likelihood))


def best_fit(data: Binned, counts: Counts, k: int) -> Classes:
    """Try the main peak as each number of copies, and take the fewest that explain the pairs.

    Half the true coverage explains them as well, with AB read as AABB, but not clearly better.
    """
    fits = [fit(data, counts.peak, counts.peak)]
    # Errors fall steeply to the valley, unless a filter has removed them.
    has_errors = counts.kmers[counts.first] > 2 * counts.kmers[counts.valley]
    lowest = counts.valley * (CLEAR_OF_ERRORS if has_errors else LEAST_UNCUT)
    most_copies = min(int(counts.peak / lowest), MOST_PLOIDY)
    for copies in range(2, most_copies + 1):
        classes = fit(data, counts.peak / copies, counts.peak)
        if classes.single_share >= LEAST_SINGLE:
            fits.append(classes)
    variants = max(data.pairs.sum() / k, 1)  # the k pairs of one variant are one observation
    enough = max(classes.likelihood for classes in fits) - LEAST_GAIN - CHANCE_GAIN / variants
    return next(classes for classes in fits if classes.likelihood >= enough)
