"""Read a spectrum's peaks: which is which, and whether one genome explains them."""

import math
from dataclasses import dataclass

import numpy as np

from omicwb.kmers.spectra import mixture
from omicwb.kmers.spectra.histograms import Spectrum
from omicwb.kmers.spectra.mixture import Floats, Model

HIGHEST_PEAK = 100_000
LEAST_FIT = 0.88
LIKELY_HETEROZYGOSITY = 0.08  # above this, a small second peak is more often copies
HIGH_HETEROZYGOSITY, MOST_HETEROZYGOSITY = 0.15, 0.3
MOST_FOREIGN = 0.25  # k-mers in a peak below the model's, as a share of the genome
LEAST_PEAK = 0.005  # likewise
CLEAR_PEAK = 0.05  # likewise
INBRED = 0.998  # of the k-mers are in both haplotypes
ONE_PEAK = 0.98  # likewise
NO_DUPLICATION = 0.02
MOST_DUPLICATION = 0.75  # beyond this, a genome is in effect a tetraploid
MOST_ERRORS = 0.8  # as a share of all k-mers read
MOST_SPREAD = 0.5  # the main peak's standard deviation over its mean
MOST_RECOUNTS = 12  # how many times over the same reads may have been counted


def _may_be_shared(kmers: Floats, model: Model, peak: float, share: float, clearly: bool) -> bool:
    """Tell whether the `share` of k-mers at twice the `peak` looks like what two haplotypes have.

    A genome's repeats come in all numbers of copies, and what haplotypes share comes in two.
    """
    stands_out, beyond = mixture.around_double(kmers, model, peak)
    haplotype = model.length * model.coverage / peak
    is_lone = 4 * beyond < share * haplotype
    return is_lone and (stands_out or not clearly) and share > (1 - MOST_HETEROZYGOSITY) ** model.k


def alternative(model: Model, rival: Model | None, size: float) -> tuple[int, str]:
    """Give the size by the other reading of the peaks, and say what that genome is like.

    Two haplotypes give the very spectrum of one that is both of them joined.
    """
    if rival and rival.coverage > model.coverage:
        differing = min(rival.heterozygosity, MOST_HETEROZYGOSITY)
        other = size * model.coverage / rival.coverage
        return round(other), f"if its haplotypes differ by some {differing:.0%}"
    if rival or model.shared <= ONE_PEAK:
        return round(2 * size), f"if it is inbred, with {model.shared:.0%} in two exact copies"
    # No more can be shared than now passes for copies.
    least = 1 - max(2 * model.duplicated, model.duplicated + 1e-4) ** (1 / model.k)
    return round(size / 2), f"if its haplotypes differ by some {max(least, 0.01):.0%} or more"


class UnfitError(Exception):
    """The model does not suit the spectrum, for the reason given."""


@dataclass(frozen=True)
class Counts:
    """A spectrum up to its cutoff. `kmers[count]` holds the part that is fitted."""

    kmers: Floats
    total: float
    """All k-mers read, with those of a last row that stands for the higher counts."""
    in_last_row: float
    is_cut: bool
    recounts: int
    """How many times over each read was counted."""


def _recounts(rows: dict[int, int]) -> int:
    """Find the number of which nearly all counts are multiples, as when reads are given twice."""
    total = sum(count * n for count, n in rows.items())
    for step in range(MOST_RECOUNTS, 1, -1):
        multiples = [count * n for count, n in rows.items() if count % step == 0]
        if len(multiples) >= 10 and sum(multiples) > 0.9 * total:
            return step
    return 1


def _without_gaps(kmers: Floats, step: int) -> Floats:
    """Spread the k-mers at each multiple of `step` over the counts beside it, about their mean."""
    weights = step - np.abs(np.arange(1 - step, step))
    spread: Floats = np.convolve(kmers, weights / weights.sum(), "same")
    # Errors must still fall from the first count on.
    spread[step] += np.arange(step) @ spread[:step] / step
    spread[:step] = 0
    return spread


def counts_of(spectrum: Spectrum, cutoff: int | None) -> Counts:
    """Take the part of a spectrum up to `cutoff` as an array, ready to fit."""
    rows = {count: n for count, n in spectrum.rows.items() if count <= (cutoff or math.inf)}
    if not rows:
        limit = f" with a count up to {cutoff}" if cutoff else ""
        raise UnfitError(f"it has no k-mers{limit}")
    top = max(rows)
    is_capped = top == spectrum.catch_all
    in_last_row = top * rows.pop(top) if is_capped else 0
    if top == cutoff:
        in_last_row = 0  # its k-mers lie above the cutoff
    end = top if is_capped else min(cutoff or math.inf, 4 * top) + 1
    kmers = np.zeros(int(min(end, 8 * HIGHEST_PEAK)))
    for count, n in rows.items():
        if count < len(kmers):
            kmers[count] = n
    recounts = _recounts(rows)
    if recounts > 1:
        kmers = _without_gaps(kmers, recounts)
    total = float(sum(count * n for count, n in rows.items()) + in_last_row)
    return Counts(kmers, total, in_last_row, is_capped or cutoff is not None, recounts)


def main_peak(counts: Counts) -> int:
    """Find the count of the main peak, or refuse a spectrum without a whole one."""
    kmers, last = counts.kmers, len(counts.kmers) - 1
    peak = mixture.find_peak(kmers[: HIGHEST_PEAK + 1]) if kmers.any() else None
    if peak is None:
        advice = f"; raise the limit of {last} on counts if the coverage is near it"
        raise UnfitError(
            "its spectrum has no coverage peak. The model needs reads of one genome, at about 10x"
            " or more for each haplotype, and not an assembly, a metagenome or RNA"
            + (advice if counts.is_cut and last < 1000 else "")
        )
    if len(kmers) < 1.5 * peak:
        raise UnfitError(
            f"its counts are cut at {last}, inside the peak; keep counts to {10 * peak}"
        )
    return peak


@dataclass(frozen=True)
class Reading:
    """What follows from one model of the spectrum."""

    model: Model
    size: float
    errors: float
    """How many of the k-mers read are errors."""
    fit: float
    lower_peak: int
    """A peak below the model's, or 0."""
    lower_share: float
    """Its distinct k-mers, as a share of the genome."""
    has_half_peak: bool

    @property
    def is_mixed(self) -> bool:
        """Whether a peak below the model's is large enough to be another genome."""
        return self.lower_share > MOST_FOREIGN

    @property
    def fits(self) -> bool:
        """Whether the model explains the peaks well enough, and they are narrow enough."""
        model = self.model
        least = max(LEAST_FIT - 8 / math.sqrt(max(self.size, 1)), 0.75)  # a virus is noisier
        spread = math.sqrt((1 + model.overdispersion) / (model.ploidy * model.coverage))
        return self.fit >= least and spread <= MOST_SPREAD


def _explained(kmers: Floats, model: Model) -> float:
    """Measure the share of the main peaks that the model explains."""
    counts = np.arange(mixture.trough_before(kmers, 0.8 * model.coverage), len(kmers))
    counts = counts[counts <= (model.ploidy + 1) * model.coverage]
    # Summed over a few counts at a time, so that a small genome's noise is no misfit.
    width = max(int(model.ploidy * model.coverage / 8), 1)
    excess = counts * (kmers[counts] - model.expected(counts))
    misfit = np.abs(np.bincount(counts // width, excess)).sum()
    return 1 - float(misfit) / max(float(counts @ kmers[counts]), 1)


def reading_of(counts: Counts, model: Model) -> Reading:
    """Work out the genome's size, the errors and the fit that a model implies."""
    depth = model.ploidy * model.coverage
    excess = model.errors(counts.kmers)
    excess_read = np.arange(len(excess)) * excess
    errors = float(excess_read.sum())
    lower_peak, lower_kmers = mixture.peak_below(counts.kmers, model) or (0, 0)
    lower_share = lower_kmers * depth / max(counts.total - errors, 1)
    has_half_peak = abs(lower_peak / model.coverage - 0.5) < 0.15 and lower_share > LEAST_PEAK
    if has_half_peak and lower_share <= MOST_FOREIGN:  # these are the genome's own variants
        errors = float(excess_read[: mixture.trough_before(excess, lower_peak)].sum())
    size = (counts.total - errors) / depth
    fit = _explained(counts.kmers, model)
    return Reading(model, size, errors, fit, lower_peak, lower_share, has_half_peak)


def _copied(model: Model) -> float:
    """Give the share of k-mers that an inbred genome with the same peaks has in two copies."""
    return model.shared / (2 - model.shared)


def find_rival(kmers: Floats, best: Reading, others: list[Model]) -> Model | None:
    """Find a diploid of half or twice the coverage that explains the peaks about as well."""
    model = best.model
    lacks_repeats = model.duplicated < NO_DUPLICATION
    if best.has_half_peak or (lacks_repeats and _copied(model) <= mixture.PLAUSIBLE_DUPLICATION):
        coverage = model.coverage / 2
    elif model.shared > INBRED and (
        model.duplicated > mixture.LEAST_SHARED / 2
        or _may_be_shared(kmers, model, 2 * model.coverage, 2 * model.duplicated, True)
    ):
        coverage = 2 * model.coverage
    else:
        return next(iter(others), None)
    return next(iter(mixture.fit(kmers, model.k, 2, [coverage])), None)


def likelier_first(kmers: Floats, *readings: Reading) -> tuple[Reading, Reading]:
    """Order two readings, of which one is heterozygous and the other inbred, with copies."""
    inbred, heterozygous = sorted(readings, key=lambda reading: reading.model.coverage)
    model = heterozygous.model
    if inbred.fits != heterozygous.fits:
        is_heterozygous = heterozygous.fits
    elif heterozygous.has_half_peak and heterozygous.lower_share > CLEAR_PEAK:
        is_heterozygous = False
    elif inbred.model.duplicated > mixture.PLAUSIBLE_DUPLICATION:
        is_heterozygous = True
    else:
        is_heterozygous = model.heterozygosity <= LIKELY_HETEROZYGOSITY and _may_be_shared(
            kmers, model, model.coverage, model.shared, True
        )
    return (heterozygous, inbred) if is_heterozygous else (inbred, heterozygous)


def check(counts: Counts, reading: Reading, peak: int, is_hinted: bool) -> None:
    """Refuse a reading whose figures would mean nothing."""
    model = reading.model
    if reading.errors > MOST_ERRORS * counts.total:
        raise UnfitError(
            f"{reading.errors / counts.total:.0%} of its k-mers lie below the peak at {peak}. It"
            " may be an assembly, reads of very low coverage, or noisy long reads; the model needs"
            " accurate reads"
        )
    if not reading.fits:
        raise UnfitError(
            f"its peak at {peak} is too wide or of the wrong shape for one genome of ploidy"
            f" {model.ploidy}. It may be a mixture, unevenly amplified, or of another ploidy; try"
            " --ploidy, or give one haplotype's coverage with --coverage"
        )
    if reading.size > 4.0**model.k / 16:
        raise UnfitError(
            f"at k={model.k}, most k-mers of a genome this large recur by chance; use k=21"
        )
    is_split = model.heterozygosity > HIGH_HETEROZYGOSITY and model.shared < mixture.LEAST_SHARED
    if is_split and (
        reading.has_half_peak
        or not _may_be_shared(counts.kmers, model, model.coverage, model.shared, False)
    ):
        raise UnfitError(
            f"it has no peak of k-mers that both haplotypes share, at {2 * model.coverage:.0f}."
            f" --coverage is that of one haplotype; try {model.coverage / 2:.0f}"
        )
    if reading.is_mixed and not is_hinted:
        raise UnfitError(
            f"it has peaks at {reading.lower_peak} and {peak}, which one genome of ploidy"
            f" {model.ploidy} does not explain. It may be a mixture, or of another ploidy; to"
            " measure one genome of a mixture, give its --coverage, and a --max-count below any"
            " higher peak"
        )


def other_coverage(model: Model, rival: Model | None) -> float | None:
    """Give the other reading's coverage, if that reading is likely enough for a warning."""
    if rival:
        return rival.coverage
    lacks_repeats = model.duplicated < NO_DUPLICATION
    most = MOST_DUPLICATION if lacks_repeats else mixture.PLAUSIBLE_DUPLICATION
    return model.coverage / 2 if _copied(model) <= most else None
