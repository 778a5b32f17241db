"""Tell a genome's k-mers from errors by their counts."""

from dataclasses import dataclass

import numpy as np

from omicwb.kmers.spectra import fitting, peaks
from omicwb.kmers.spectra.histograms import Spectrum
from omicwb.kmers.spectra.topologies import Topology


@dataclass(frozen=True)
class Solid:
    """K-mers with a count of `threshold` or more are solid. `coverage` is one haplotype's."""

    threshold: int
    coverage: float


def find_solid(spectrum: Spectrum, ploidy: int = 2, coverage: float | None = None) -> Solid | None:
    """Find the first count at which the fitted genome has more k-mers than the errors have.

    A spectrum with no peak has none.
    """
    try:
        counts = peaks.counts_of(spectrum, spectrum.max_count)
    except peaks.NoPeakError:
        return None
    model = fitting.fit(counts, spectrum.k, Topology(ploidy), coverage).best
    rows = range(counts.first, counts.peak)
    is_genome = 2 * model.expected(rows) >= counts.kmers[rows]
    threshold = rows[np.argmax(is_genome)] if is_genome.any() else counts.valley
    return Solid((threshold - 1) * counts.recounts + 1, model.coverage * counts.recounts)
