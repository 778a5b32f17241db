"""Predict a k-mer spectrum by the model of GenomeScope 2 (Ranallo-Benavidez et al. 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from omicwb.kmers.spectra.topologies import Floats, Topology


@lru_cache(maxsize=4)  # a fit tries many weights for the same peaks
def peak_chances(
    counts: Sequence[float], number: int, coverage: float, overdispersion: float
) -> Floats:
    """Give the chance of each count for k-mers in 1 to `number` copies, as negative binomials."""
    from scipy.special import gammaln

    count = np.array(counts)
    size = np.arange(1, number + 1)[:, None] * (coverage / overdispersion)
    choices = gammaln(count + size) - gammaln(size) - gammaln(count + 1)
    chance = count * np.log(overdispersion) - (count + size) * np.log1p(overdispersion)
    peaks: Floats = np.exp(choices + chance)
    return peaks


@dataclass(frozen=True, eq=False)
class Model:
    """A peak at each multiple of one haplotype's `coverage`, up to twice the ploidy.

    The genome has `length` distinct k-mers, of which the share `duplicated` occur twice.
    `rates` has the share of its bases that are of each form of the `topology`.
    """

    k: int
    topology: Topology
    coverage: float
    overdispersion: float
    length: float
    duplicated: float
    rates: Floats

    @property
    def ploidy(self) -> int:
        """The number of haplotypes."""
        return self.topology.ploidy

    @property
    def depth(self) -> float:
        """How often a k-mer that all haplotypes have was read."""
        return self.ploidy * self.coverage

    @property
    def heterozygosity(self) -> float:
        """The share of bases at which the haplotypes are not all alike."""
        return min(float(self.rates.sum()), 1)

    @property
    def shared(self) -> float:
        """The share of a haplotype's k-mers that all others have too."""
        return (1 - self.heterozygosity) ** self.k

    def _spectrum(self, counts: range, weights: Floats) -> Floats:
        peaks = peak_chances(counts, len(weights), self.coverage, self.overdispersion)
        return self.length * weights @ peaks

    def unique(self, counts: range) -> Floats:
        """Predict the k-mers at each count that come from sequence that the genome has once."""
        once, _ = self.topology.kmers(self.rates, self.k)
        return self._spectrum(counts, (1 - self.duplicated) * once)

    def expected(self, counts: range) -> Floats:
        """Predict the k-mers at each count, but for errors."""
        once, twice = self.topology.kmers(self.rates, self.k)
        return self._spectrum(counts, (1 - self.duplicated) * once + self.duplicated * twice)

    def errors(self, kmers: Floats) -> Floats:
        """Measure the excess over the model, from count 0 until it ends or the first peak."""
        counts = range(min(max(int(self.coverage), 1) + 1, len(kmers)))
        excess = kmers[counts] - self.expected(counts)
        ended = (excess < 1) & (counts >= np.argmax(kmers > 0))
        return np.where(np.cumsum(ended) > 0, 0, np.maximum(excess, 0))
