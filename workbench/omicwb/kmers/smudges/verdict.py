"""Decide the ploidy from the k-mers and pairs in each number of copies.

The largest smudge is not enough: paralogs make AABB the largest in an inbred diploid, and a very
heterozygous hexaploid has more pairs in five copies than in six. What differs is how much of the
genome is in that many copies.
"""

import math
from typing import NamedTuple

import numpy as np

from omicwb.kmers.smudges.fitting import MOST_PLOIDY, Classes

LEAST_VARIANTS = 25  # each makes up to k pairs
CLEAR_GENOME_SHARE = 0.6
# Indels and clustered variants make no pairs, so a very heterozygous genome's share comes out low.
LEAST_GENOME_SHARE = 0.4
MOST_VARIANTS_PER_KMER = 6  # above this, too few k-mers are left unchanged to measure it


class Smudge(NamedTuple):
    """The pairs whose k-mers are in `major` and `minor` copies, and their `share` of all pairs."""

    major: int
    minor: int
    pairs: int
    share: float

    @property
    def name(self) -> str:
        """A letter for each copy, such as AAB."""
        return "A" * self.major + "B" * self.minor

    @property
    def copies(self) -> int:
        """The copies of both k-mers together."""
        return self.major + self.minor


def chance_of_neighbour(k: int, kmers: float) -> float:
    """Give the neighbours that a k-mer has, on average, among so many random k-mers."""
    return 3 * k * 2 * kmers / 4.0**k


def smudges_of(classes: Classes) -> list[Smudge]:
    """List the smudges of up to `MOST_PLOIDY` copies, the largest first."""
    total = classes.pairs[:, 1:].sum()
    smudges = [
        Smudge(major, minor, round(pairs), float(pairs / total))
        for (major, minor), pairs in np.ndenumerate(classes.pairs)
        if minor and major + minor <= MOST_PLOIDY and pairs >= 1
    ]
    return sorted(smudges, key=lambda smudge: -smudge.pairs)


def genome_share(classes: Classes, copies: int, k: int) -> float:
    """Estimate the share of the sequence in `copies` copies or fewer that is in just so many.

    Where a stretch of k bases has no variant among its copies, it gives one k-mer in all of them.
    Where it has one, it gives a pair. If variants fall at random, their mean number v is the ratio
    of the two, and there are e^v times as many stretches as have none.
    """
    kmers = classes.kmers
    couples = float(kmers[1:copies] @ kmers[copies - 1 : 0 : -1]) / 2  # whose copies add up so
    found = sum(smudge.pairs for smudge in smudges_of(classes) if smudge.copies == copies)
    pairs = found - couples * chance_of_neighbour(k, 1)
    if pairs < LEAST_VARIANTS * k:
        return 0
    variants = pairs / max(kmers[copies], pairs / MOST_VARIANTS_PER_KMER)
    stretches = pairs * math.exp(variants) / variants
    return float(copies * stretches / (kmers[: copies + 1] @ np.arange(copies + 1)))


def ploidy_of(classes: Classes, k: int) -> int | None:
    """Find the most copies that most of the genome is in, if enough pairs show any."""
    shares = {copies: genome_share(classes, copies, k) for copies in range(2, MOST_PLOIDY + 1)}
    if clear := [copies for copies, share in shares.items() if share >= CLEAR_GENOME_SHARE]:
        return max(clear)
    likeliest = max(shares, key=lambda copies: shares[copies])
    is_heterozygous = classes.single_share > 0.5
    return likeliest if is_heterozygous and shares[likeliest] >= LEAST_GENOME_SHARE else None
