"""Fit the model to a spectrum, and choose between the readings of its peaks.

As in GenomeScope 2, the least squares are on count x k-mers, which gives the high peaks a say.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from omicwb.kmers.spectra.mixture import Model
from omicwb.kmers.spectra.peaks import Counts
from omicwb.kmers.spectra.topologies import Floats, Topology

MOST_ROWS = 250  # a spectrum of high coverage is fitted at evenly spaced counts
MOST_STEPS = 40
MOST_RATE = 0.3  # of any one form
MOST_DRIFT = 1.6  # how many times larger or smaller than its guess a coverage may become
SLIGHT_DRIFT = 0.01
STARTING_HETEROZYGOSITIES = 0.01, 0.08
TIE_BREAK = 0.02  # a slight pull on heterozygosity, so that the least wins among equal fits
ERROR_MARGINS = 5, 10, 15  # counts past the valley that may still hold errors
SLIGHT_MISFIT = 1e-4  # of the spectrum's own sum of squares. Less than this decides nothing.
# A model's score is its log misfit plus these. They were chosen on genomes of known size, and make
# the two exact readings of a diploid tie at 7% heterozygosity.
HETEROZYGOSITY_COST, DUPLICATION_COST = 12, 6
CLOSE_SCORES = 1
ONE_PEAK = 0.95  # the share of k-mers in both haplotypes, above which the first peak is faint


class Readings(NamedTuple):
    """The likeliest model, the next one that has another coverage, and whether they are close."""

    best: Model
    other: Model | None = None
    is_ambiguous: bool = False


def _rows(counts: Counts, first: int, depth: float) -> range:
    """Choose the counts to fit, from `first` until the peak of duplicated k-mers has ended."""
    stop = min(len(counts.kmers), int(3 * max(depth, counts.peak)) + 30)
    return range(first, stop, math.ceil((stop - first) / MOST_ROWS))


def _refine(start: Model, kmers: Floats, rows: range) -> Model:
    """Find the model with the least squares near `start`."""
    from scipy.optimize import least_squares

    observed = kmers[rows]
    weights = np.array(rows) / max((rows * observed).max(), 1)
    forms = len(start.rates)

    def model(values: Floats) -> Model:
        coverage, overdispersion, length, duplicated = values[:4].tolist()
        rates = values[4:]
        return Model(start.k, start.topology, coverage, overdispersion, length, duplicated, rates)

    def residuals(values: Floats) -> Floats:
        tried = model(values)
        misses = weights * (tried.expected(rows) - observed)
        return np.append(misses, TIE_BREAK * tried.heterozygosity)

    result = least_squares(
        residuals,
        [start.coverage, start.overdispersion, start.length, start.duplicated, *start.rates],
        bounds=(
            [start.coverage / MOST_DRIFT, 1e-4, 0, 0, *[0] * forms],
            [start.coverage * MOST_DRIFT, np.inf, np.inf, 1, *[MOST_RATE] * forms],
        ),
        x_scale=[start.coverage, 1, start.length, 1, *[1 / start.k] * forms],
        ftol=1e-5,
        xtol=None,
        max_nfev=MOST_STEPS,
    )
    return model(result.x)


def _score(model: Model, counts: Counts) -> float:
    """Score a model's misfit, and how unusual its genome is. Lower is likelier.

    All models are scored on the same rows, so that none gains by calling a peak errors. High counts
    weigh less than in the fit, or a model of twice the coverage would win by explaining repeats.
    """
    rows = _rows(counts, counts.valley, model.ploidy * counts.peak)
    observed = counts.kmers[rows]
    misfit = rows @ (model.expected(rows) - observed) ** 2 / max(float(rows @ observed**2), 1)
    cost = HETEROZYGOSITY_COST * model.heterozygosity + DUPLICATION_COST * model.duplicated
    return math.log(misfit + SLIGHT_MISFIT) + cost


def _fit_from(counts: Counts, k: int, topology: Topology, coverage: float) -> Model:
    """Fit the model from one guess of the coverage."""
    depth = topology.ploidy * coverage
    rows = _rows(counts, counts.valley, depth)
    length = max(float(rows @ counts.kmers[rows]) * rows.step / depth, 1)
    forms = len(topology.forms)
    models = []
    for heterozygosity in STARTING_HETEROZYGOSITIES:
        rates = np.full(forms, heterozygosity) / forms
        start = Model(k, topology, coverage, 0.5, length, 0.1, rates)
        models.append(_refine(start, counts.kmers, rows))
    return min(models, key=lambda model: _score(model, counts))


def _clear_of_errors(model: Model, counts: Counts) -> Model:
    """Fit again without the rows just past the valley, as GenomeScope's later rounds do.

    It stops where that would lose the first peak or the shared one, or would move the coverage.
    """
    limit = min(1.25 * model.coverage, 0.65 * model.depth, counts.peak)
    coverage = model.coverage
    for margin in ERROR_MARGINS:
        if counts.valley + margin > limit:
            break
        refined = _refine(model, counts.kmers, _rows(counts, counts.valley + margin, model.depth))
        if abs(refined.coverage / coverage - 1) > SLIGHT_DRIFT:
            break
        model = refined
    return model


def _differ(one: Model, other: Model) -> bool:
    """Tell whether two models take the main peak for different numbers of haplotypes."""
    low, high = sorted([one.coverage, other.coverage])
    return high / low > 1 + 0.7 / max(one.ploidy - 1, 1)


def _inbred(model: Model) -> Model:
    """Join a diploid's haplotypes into an inbred genome of twice the size, with the same peaks."""
    distinct = 2 - model.shared
    return replace(
        model,
        coverage=model.coverage / 2,
        length=model.length * distinct,
        duplicated=model.shared / distinct,
        rates=np.zeros(1),
    )


def fit(counts: Counts, k: int, topology: Topology, coverage: float | None) -> Readings:
    """Fit the model near `coverage`, or with the main peak as that of 1, 2... haplotypes."""
    if coverage:
        model = _fit_from(counts, k, topology, coverage / counts.recounts)
        return Readings(_clear_of_errors(model, counts))
    guesses = [counts.peak / copies for copies in range(1, topology.ploidy + 1)]
    models = [_fit_from(counts, k, topology, guess) for guess in guesses]
    best = min(models, key=lambda model: _score(model, counts))

    others = [model for model in models if _differ(model, best)]
    if topology.ploidy == 2:
        others.append(_inbred(best))
    others.sort(key=lambda model: _score(model, counts))
    other = others[0] if others else None
    is_close = other is not None and _score(other, counts) < _score(best, counts) + CLOSE_SCORES
    if not is_close and topology.ploidy > 2:
        other = None
    elif not is_close and topology.ploidy == 2 and best.shared < ONE_PEAK:
        other = _inbred(best)  # twice the coverage would leave a clear peak unexplained
    return Readings(_clear_of_errors(best, counts), other, is_close)
