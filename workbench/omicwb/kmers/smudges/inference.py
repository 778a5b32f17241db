"""Infer a genome's ploidy and coverage from a table of its reads' k-mers."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import InputError, UsageError
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.smudges import fitting, verdict
from omicwb.kmers.smudges.fitting import Classes
from omicwb.kmers.smudges.pairs import Pairs, find_pairs
from omicwb.kmers.smudges.verdict import Smudge
from omicwb.kmers.spectra import peaks
from omicwb.kmers.spectra.histograms import Spectrum, read_spectrum
from omicwb.kmers.spectra.solid import find_solid
from omicwb.lake.fs import files

if TYPE_CHECKING:
    from omicwb.display.figure import Figure

log = logging.getLogger("omicwb")

MOST_PROFILE_PLOIDY = 6
LEAST_SHOWN = 0.01  # the share of the pairs that a smudge needs to be listed
MOST_BY_CHANCE = 0.25  # neighbours for each k-mer
MOST_COVERAGE_GAP = 0.1  # between the smudges and the profile, for both to mean the same peak
HIDES_HALF_PEAK = 0.45  # a threshold above this share of the coverage hides a peak at half of it
MOST_HIDDEN = 0.005  # k-mers between there and the threshold, for each solid one


@dataclass(frozen=True)
class Ploidy:
    """What the pairs of k-mers that differ at one base say of a genome.

    `ploidy` is None if they cannot tell, and `warnings` then says why. `coverage` is how often a
    k-mer of one haplotype was read, as in `Profile`. K-mers with a count of `threshold` or more
    were searched, and made `pairs` pairs. `smudges` gives each smudge's share of the pairs that
    are not errors, the largest first.
    """

    ploidy: int | None
    coverage: float
    k: int
    threshold: int
    pairs: int
    smudges: dict[str, float]
    warnings: list[str]
    pair_counts: Pairs = field(repr=False, compare=False)
    """The arrays `minor`, `major` and `pairs`: how many pairs have each two counts."""

    def to_dict(self) -> dict[str, Any]:
        """Give the figures, as `--json` prints them."""
        return {name: value for name, value in vars(self).items() if name != "pair_counts"}

    def summary(self) -> dict[str, str]:
        """Give the main figures in words, by their labels."""
        smudges = ", ".join(f"{name} {share:.0%}" for name, share in self.smudges.items())
        return {
            "Ploidy": str(self.ploidy or "unknown"),
            "Coverage": f"{self.coverage:.1f} for each haplotype",
            "Pairs": f"{self.pairs:,}, of {self.k}-mers seen {self.threshold} times or more",
            "Smudges": smudges or "none",
        }

    def plot(self, output: files.PathLike | None = None, *, force: bool = False) -> "Figure":
        """Draw the smudge plot, and save it as `output` if given."""
        from omicwb.kmers import plots
        from omicwb.kmers.smudges.smudge_plot import smudge_figure

        title = (
            f"Ploidy {self.ploidy or 'unknown'}, coverage (n) {self.coverage:.1f}\n"
            f"{self.pairs:,} pairs of {self.k}-mers seen {self.threshold} times or more"
        )
        figure = smudge_figure(self.pair_counts, self.coverage, self.smudges, title)
        plots.saved(figure, output, force)
        return figure

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.plot()._repr_png_()


def ploidy(
    table: StoredKmers | files.PathLike,
    k: int | None = None,
    *,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    progress: bool = True,
) -> Ploidy:
    """Infer the ploidy, from 2 to 8, from the pairs of k-mers that differ at one base.

    Args:
        table: A table of canonical k-mers of one individual's reads, or its path.
        k: If given, a table of another k is refused.
        threads: By default, as many as the process may use.
        memory: A limit such as `"2GB"`; on a cluster, per worker.
        scratch: Where to spill, up to about 60 bytes for each solid k-mer of 32 bases or fewer.
    """
    runner = Runner.current(threads, memory, progress)
    table = _opened(table)
    spectrum = read_spectrum(table, k)
    counts = peaks.counts_of(spectrum, spectrum.max_count)
    _check_length(spectrum, counts)
    threshold = (counts.valley - 1) * counts.recounts + 1
    pairs = find_pairs(table, threshold, runner, scratch)

    data = fitting.Binned.of(counts, pairs)
    classes = fitting.best_fit(data, counts, table.k)
    found = verdict.ploidy_of(classes, table.k)
    coverage = _profile_coverage(spectrum, found, classes.coverage * counts.recounts)
    _check_filters(spectrum, counts, coverage)
    if found is None:
        classes = fitting.fit(data, coverage / counts.recounts, counts.peak, is_fixed=True)
    smudges = [
        smudge
        for smudge in verdict.smudges_of(classes)
        if smudge.share >= LEAST_SHOWN and smudge.pairs >= table.k
    ]
    warnings = list(_doubts(found, smudges, classes, counts, table.k))
    for warning in warnings:
        log.warning("%s", warning)
    shares = {smudge.name: smudge.share for smudge in smudges}
    total = int(pairs.pairs.sum())
    return Ploidy(found, coverage, table.k, threshold, total, shares, warnings, pairs)


def _opened(table: Any) -> StoredKmers:
    if isinstance(table, StoredKmers):
        return table
    if not isinstance(table, str | os.PathLike):
        raise UsageError(
            f"give a k-mer table or its path, not {type(table).__name__}; a histogram has no pairs,"
            " and an expression must be saved first"
        )
    return StoredKmers.open(table)


def _check_length(spectrum: Spectrum, counts: peaks.Counts) -> None:
    """Refuse a k so small that many k-mers have a neighbour by chance."""
    solid = counts.kmers[counts.valley :].sum()
    if verdict.chance_of_neighbour(spectrum.k, solid) > MOST_BY_CHANCE:
        raise InputError(
            f"k={spectrum.k} is too small for {spectrum.name}: many of its k-mers differ at one"
            " base by chance; count the reads with -k 31"
        )


def _hides_half_peak(counts: peaks.Counts, coverage: float) -> bool:
    """Tell whether k-mers at half the coverage may have been cut off, or taken for errors."""
    hidden = counts.kmers[int(HIDES_HALF_PEAK * coverage) : counts.valley].sum()
    is_crowded = hidden > MOST_HIDDEN * counts.kmers[counts.valley :].sum()
    return bool(counts.first > HIDES_HALF_PEAK * coverage or is_crowded)


def _check_filters(spectrum: Spectrum, counts: peaks.Counts, coverage: float) -> None:
    """Refuse a table whose count filters may have removed the peaks that decide the ploidy."""
    least, last = min(spectrum.rows), max(spectrum.rows)
    if least > counts.recounts and _hides_half_peak(counts, coverage / counts.recounts):
        raise InputError(
            f"{spectrum.name} has no counts below {least}, so a count filter may have removed the"
            f" k-mers of one haplotype; count again without --min-count"
        )
    most = last if spectrum.rows[last] >= peaks.FULL_ROW else spectrum.max_count
    if most is not None and most < (MOST_PROFILE_PLOIDY + 1) * coverage:
        raise InputError(
            f"{spectrum.name} has no counts above {most}, so a count filter may have removed the"
            " k-mers that all haplotypes share; count again without --max-count"
        )


def _profile_coverage(spectrum: Spectrum, found: int | None, coverage: float) -> float:
    """Give the coverage that `profile` gives, which the smudges guide if they tell the ploidy."""
    if found is not None and found > MOST_PROFILE_PLOIDY:
        return coverage
    solid = find_solid(spectrum, found, coverage) if found else find_solid(spectrum)
    if solid is None or (found and abs(solid.coverage / coverage - 1) > MOST_COVERAGE_GAP):
        return coverage
    return solid.coverage


def _doubts(
    found: int | None, smudges: list[Smudge], classes: Classes, counts: peaks.Counts, k: int
) -> Iterator[str]:
    if found is None:
        yield (
            "There are too few pairs to tell the ploidy, apart from any of paralogs and errors."
            " The genome may be haploid or inbred, or the reads too few. The coverage is the"
            " profile's for a diploid, and may be half or twice the true one."
        )
        return
    if (share := verdict.genome_share(classes, found, k)) < verdict.CLEAR_GENOME_SHARE:
        yield (
            f"The pairs show only about {share:.0%} of the genome to be in {found} copies. The rest"
            " may differ too much to pair, or these may be the paralogs of an inbred genome."
        )
    if smudges and smudges[0].copies > found:
        share = verdict.genome_share(classes, smudges[0].copies, k)
        yield (
            f"The largest smudge is {smudges[0].name}, but only about {share:.0%} of the genome"
            f" is in {smudges[0].copies} copies, so it is taken for paralogs. An old polyploid"
            " can look the same."
        )
    if _hides_half_peak(counts, classes.coverage):
        yield (
            "Errors would hide any k-mers at half this coverage, so twice this ploidy cannot be"
            " ruled out; more reads would tell."
        )
