"""Tell a genome's k-mers from errors by their counts."""

from dataclasses import dataclass

from omicwb.kmers.spectra import mixture
from omicwb.kmers.spectra.histograms import Spectrum
from omicwb.kmers.spectra.peaks import UnfitError
from omicwb.kmers.spectra.profile import _profile


@dataclass(frozen=True)
class Solid:
    """K-mers with a count of `threshold` or more are solid. `coverage` is one haplotype's."""

    threshold: int
    coverage: float


def find_solid(spectrum: Spectrum, ploidy: int = 2, coverage: float | None = None) -> Solid | None:
    """Find the valley between the errors and the first peak. A spectrum with no peak has none."""
    try:
        found = _profile(spectrum, min(ploidy, 2), spectrum.max_count, coverage)
    except UnfitError:
        return None
    return Solid(mixture.trough_before(found.observed, found.coverage), found.coverage)
