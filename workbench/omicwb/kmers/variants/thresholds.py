"""Choose the count from which a sample's k-mers are trusted."""

import logging
import math
import re

import numpy as np

from omicwb.errors import InputError
from omicwb.kmers.model.stored import StoredKmers
from omicwb.lake.readers.sequences.sources import unpacked_name

log = logging.getLogger("omicwb")

USUAL_MIN_COUNT = 4
DEPTH_PER_ERROR = 10  # a k-mer seen this many times less than the usual one is taken for an error
SHARE_IN_PEAK = 0.5  # of the k-mers of reads, at least, that are within twofold of their depth

_READS = re.compile(r"\.(fq|fastq|bam|cram)$", re.IGNORECASE)


class _Spectrum:
    """How many distinct `kmers` have each of the `counts`."""

    def __init__(self, table: StoredKmers) -> None:
        rows = np.array(list(table.spectrum().items()), np.int64).reshape(-1, 2)
        self.counts, self.kmers = rows.T
        self._seen = self.counts * self.kmers

    @property
    def depth(self) -> int:
        """The count of the median k-mer as it was read, leaving out the rare ones."""
        seen = np.cumsum(self._seen * (self.counts >= USUAL_MIN_COUNT))
        return int(self.counts[np.searchsorted(seen, seen[-1] / 2)]) if seen.any() else 0

    @property
    def has_peak(self) -> bool:
        """Whether counts gather at one depth, as those of an assembly's repeats do not."""
        lowest = max(self.depth / 2, USUAL_MIN_COUNT)
        is_near = (lowest <= self.counts) & (self.counts <= 2 * self.depth)
        return bool(self._seen[is_near].sum() > SHARE_IN_PEAK * self._seen.sum())

    def kmers_from(self, count: int) -> int:
        """Count the distinct k-mers that were seen so often or more."""
        return int(self.kmers[self.counts >= count].sum())


def names_reads(table: StoredKmers) -> bool:
    """Tell whether a table was counted from files that are named as FASTQ, BAM or CRAM."""
    inputs = table.provenance.get("inputs", [])
    return any(_READS.search(unpacked_name(str(each.get("name")))) for each in inputs)


def _looks_like_reads(table: StoredKmers, spectrum: _Spectrum) -> bool:
    """Tell reads in FASTA by their peak. A depth above the number of records is that of repeats."""
    records = [each.get("records", math.inf) for each in table.provenance.get("inputs", [])]
    return spectrum.has_peak and spectrum.depth <= (sum(records) or math.inf)


def _for_depth(name: str, spectrum: _Spectrum, k: int) -> int:
    """Raise the usual count for deep reads, which repeat their errors.

    If most reads are of one plasmid, the depth is the plasmid's, and the chromosome would go too.
    """
    least = max(USUAL_MIN_COUNT, spectrum.depth // DEPTH_PER_ERROR)
    kept = spectrum.kmers_from(least)
    dropped = spectrum.kmers_from(USUAL_MIN_COUNT) - kept
    if dropped > 3 * k * kept:  # more than all the ways to get one base wrong
        raise InputError(
            f"{name} has a few k-mers at a depth of {spectrum.depth:,} and many far below, as from"
            " a plasmid or amplicons; say which to trust, with --min-count"
        )
    if dropped > kept:
        log.warning(
            "Most k-mers of %s are under a tenth of its depth of %s, and are taken for errors."
            " If they are not, give --min-count.",
            name,
            f"{spectrum.depth:,}",
        )
    return least


def choose(name: str, table: StoredKmers, is_reads: bool, min_count: int | None) -> int:
    """Give 1 for an assembly. For reads, give `min_count`, or else what suits their depth."""
    spectrum, least = _Spectrum(table), 1
    if is_reads or _looks_like_reads(table, spectrum):
        least = min_count or _for_depth(name, spectrum, table.k)
    if least > 1 and not is_reads:
        log.warning(
            "%s has most k-mers about %d times, so it is taken for reads. If it is an assembly,"
            " give --min-count 1.",
            name,
            spectrum.depth,
        )
    if spectrum.kmers_from(least):
        return least
    if least == 1:
        raise InputError(f"{name} has no {table.k}-mers; leave it out")
    raise InputError(
        f"{name} has no {table.k}-mer that was read {least} times; leave it out, or lower"
        " --min-count or --min-quality"
    )
