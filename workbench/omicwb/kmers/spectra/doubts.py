"""Say what may spoil a profile: the input, its filters, or a model that does not suit it."""

import math
from collections.abc import Iterator

import numpy as np

from omicwb.kmers.spectra import peaks
from omicwb.kmers.spectra.histograms import Spectrum
from omicwb.kmers.spectra.mixture import Model
from omicwb.kmers.spectra.peaks import Counts

LEAST_FIT = 0.88
LEAST_COVERAGE = 4.5
LEAST_SHARED = 0.02  # of a haplotype's k-mers. With fewer, the haplotypes are separate genomes.
MOST_SPREAD = 0.5  # the main peak's standard deviation over its mean
MOST_IN_LAST_ROW = 0.002  # of the size
MOST_FOREIGN = 0.02  # the distinct k-mers of a peak below the model's, as a share of the size


def _deviation(model: Model, mean: float) -> float:
    """Give the standard deviation of the peak at `mean`."""
    return math.sqrt(mean * (1 + model.overdispersion))


def explained(counts: Counts, model: Model) -> float:
    """Give the share of the main peaks that the model explains."""
    errors_end = np.flatnonzero(model.errors(counts.kmers)).max(initial=0) + 1
    first = max(errors_end, counts.valley)
    rows = range(first, min(int(model.depth + model.coverage) + 1, len(counts.kmers)))
    observed = rows * counts.kmers[rows]
    # Summed over a few counts at a time, so that a small genome's noise is no misfit.
    bins = np.array(rows, int) // max(int(model.depth / 8), 1)
    misfit = np.abs(np.bincount(bins, observed - rows * model.expected(rows))).sum()
    return max(1 - float(misfit / observed.sum()), 0) if observed.any() else 0


def foreign_peak(counts: Counts, model: Model, size: float) -> int | None:
    """Find a peak among the k-mers that the model takes for errors."""
    errors = model.errors(counts.kmers)
    peak = peaks.find_peak(errors)
    if peak is None or peak > model.coverage - 2 * _deviation(model, model.coverage):
        return None
    is_large = errors[peaks.trough_before(errors, peak) :].sum() > MOST_FOREIGN * size
    return peak if is_large else None


def of_input(spectrum: Spectrum, counts: Counts, model: Model, size: float) -> Iterator[str]:
    """Warn of a way of counting that bears on the figures."""
    if size > 4 ** min(model.k, 32) / 16:
        yield (
            f"At k={model.k}, many k-mers of a genome this large recur by chance, which spoils the"
            " repeats and the heterozygosity. Check -k, or count with k=21 or more."
        )
    if counts.recounts > 1:
        yield (
            f"The counts are multiples of {counts.recounts}, so the same reads were counted"
            f" {counts.recounts} times. The size allows for that, and so do the counts in the plot"
            " and in other warnings; the coverage includes them all."
        )
    first_peak_begins = model.coverage - _deviation(model, model.coverage)
    if counts.first > first_peak_begins and counts.is_filtered:
        yield (
            f"Counts under {counts.first} were filtered out, which cuts the first peak, at"
            f" {model.coverage:.0f}, so every figure is in doubt. Count again without --min-count."
        )
    if len(counts.kmers) < 2 * model.depth:
        yield (
            f"Counts over {len(counts.kmers) - 1} were cut off, so the size lacks the repeats, and"
            f" may lack more. Keep counts to {10 * model.depth:.0f} or more."
        )
    in_last_row = counts.in_last_row / model.depth
    if in_last_row > MOST_IN_LAST_ROW * size and not spectrum.is_scaled:
        yield (
            f"The histogram's last row, {spectrum.catch_all}, stands for all higher counts, and"
            f" gives {in_last_row:,.0f} bases of the size. Unless the counter scaled that row, as"
            " FastK does, there are more; to measure them, count with no cap."
        )


def of_model(counts: Counts, model: Model, size: float) -> Iterator[str]:
    """Warn of a spectrum that is not that of one genome of the model's ploidy."""
    if model.coverage < LEAST_COVERAGE:
        yield (
            f"At a coverage of {model.coverage:.1f}, the first peak is hard to tell from errors, so"
            " the figures are rough. Sequence more, or lower k."
        )
    is_wide = _deviation(model, model.depth) > MOST_SPREAD * model.depth
    if is_wide or explained(counts, model) < LEAST_FIT:
        yield (
            f"The peaks have the wrong shape for one genome of ploidy {model.ploidy}, so the"
            " figures may be far off. It may be a mixture, unevenly amplified, or of another"
            " ploidy; look at --plot, and try --ploidy or --coverage."
        )
    if peak := foreign_peak(counts, model, size):
        yield (
            f"The peak at {peak} is left out, as errors. It may be another genome or strain, or"
            " show a higher --ploidy."
        )
    if model.shared < LEAST_SHARED:
        yield (
            f"Hardly any k-mers are in all haplotypes, at {model.depth:.0f}. Check --ploidy, and"
            " that any --coverage is that of one haplotype."
        )
