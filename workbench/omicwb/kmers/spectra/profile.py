"""Estimate a genome's size, heterozygosity and repeats from the spectrum of its reads."""

import logging
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from omicwb.display.reprs import facts
from omicwb.errors import InputError, UsageError, whole_number
from omicwb.kmers.spectra import mixture, peaks
from omicwb.kmers.spectra.histograms import Spectrum, read_spectrum
from omicwb.kmers.spectra.mixture import Floats, Model
from omicwb.kmers.table import KmerTable
from omicwb.lake.fs.files import PathLike

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

log = logging.getLogger("omicwb")


@dataclass(frozen=True)
class Profile:
    """What a spectrum says of a genome.

    Sizes are of one haplotype, in bases. Rates are fractions. `max_count` is the cutoff.
    `coverage` is how often a k-mer of one haplotype was read. `error_rate` is per base, and None
    if rare k-mers were filtered out, or another genome's lie among them. `fit` is the share of
    the peaks that the model explains. The same peaks also fit a genome of half or twice the size.
    Unless `ploidy=1` or `coverage` has said which peak is which, that is `alternative_size`, and
    `alternative` says what such a genome would be like.
    """

    genome_size: int
    unique_size: int
    repeat_size: int
    heterozygosity: float
    coverage: float
    error_rate: float | None
    duplicated: float
    overdispersion: float
    fit: float
    k: int
    ploidy: int
    max_count: int | None
    alternative_size: int | None
    alternative: str | None
    warnings: list[str]
    model: Model = field(repr=False, compare=False)
    observed: Floats = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Give the figures, as `--json` prints them."""
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}

    @property
    def other_reading(self) -> str:
        """The alternative in words, or nothing."""
        return f"{self.alternative_size:,} bases, {self.alternative}" if self.alternative else ""

    def _repr_html_(self) -> str:
        errors = "unknown" if self.error_rate is None else f"{self.error_rate:.3%}"
        shown = {"Genome size": f"{self.genome_size:,} bases"}
        if self.alternative:
            shown["or"] = self.other_reading
        shown["Repeats"] = f"{self.repeat_size:,} bases"
        if self.ploidy > 1:
            shown["Heterozygosity"] = f"{self.heterozygosity:.3%}"
        shown["K-mer coverage of a haplotype"] = f"{self.coverage:.1f}"
        shown["Error rate"] = errors
        shown["Fit"] = f"{self.fit:.1%}"
        shown["Cutoff"] = f"{self.max_count:,}" if self.max_count else "none"
        title = f"Genome profile at k={self.k} and ploidy {self.ploidy}."
        return facts(" ".join([title, *self.warnings]), shown.items())

    def plot(self, output: PathLike | None = None, *, force: bool = False) -> "Figure":
        """Draw the spectrum and the model, and save them as `output` if given."""
        from omicwb.kmers import plots
        from omicwb.kmers.spectra.model_plot import model_figure

        has_errors = self.error_rate is not None
        figure = model_figure(self.model, self.observed, self._title(), has_errors)
        return plots.saved(figure, output, force)

    def _title(self) -> str:
        figures = [
            f"{self.genome_size:,} bases",
            f"{self.repeat_size / self.genome_size:.1%} repeats",
        ]
        if self.ploidy > 1:
            figures.append(f"{self.heterozygosity:.3%} heterozygous")
        figures.append(f"coverage {self.coverage:.1f}")
        if self.error_rate is not None:
            figures.append(f"{self.error_rate:.3%} errors")
        lines = [", ".join(figures)]
        if self.alternative:
            lines.append(f"or {self.other_reading}")
        cutoff = f"counts up to {self.max_count:,}" if self.max_count else "no cutoff"
        lines.append(f"k={self.k}, ploidy {self.ploidy}, {cutoff}, fit {self.fit:.1%}")
        return "\n".join(lines)


def profile(
    source: "KmerTable | PathLike | Mapping[int, int] | pd.DataFrame",
    k: int | None = None,
    *,
    ploidy: int = 2,
    max_count: int | None = None,
    coverage: float | None = None,
    **options: Any,
) -> Profile:
    """Fit the GenomeScope 2 model. A spectrum that it cannot fit raises `InputError`.

    Args:
        source: A table of canonical k-mers of reads, or a histogram: any counter's file, a
            dict from count to k-mers, or a DataFrame of those two columns.
        k: Needed with a histogram.
        ploidy: 1 or 2.
        max_count: Leave out k-mers seen more often, such as those of organelles.
        coverage: A guess of one haplotype's coverage, to say which peak is which.
        options: For a histogram's file, as in `Lake.save`: `header`, `skip` and so on.
    """
    ploidy = whole_number("--ploidy", ploidy, 1, 2)
    if max_count is not None:
        max_count = whole_number("--max-count", max_count, 1, 1 << 63)
    if coverage is not None and not (
        isinstance(coverage, numbers.Real) and 1 <= coverage <= peaks.HIGHEST_PEAK
    ):
        raise UsageError(f"--coverage must be from 1 to {peaks.HIGHEST_PEAK}, not {coverage!r}")
    spectrum = read_spectrum(source, k, **options)
    limits = [limit for limit in (max_count, spectrum.max_count) if limit is not None]
    try:
        result = _profile(spectrum, ploidy, min(limits, default=None), coverage)
    except peaks.UnfitError as error:
        raise InputError(f"cannot profile {spectrum.name}: {error}") from None
    for warning in result.warnings:
        log.warning("%s", warning)
    return result


def _warnings(spectrum: Spectrum, counts: peaks.Counts, reading: peaks.Reading) -> list[str]:
    model = reading.model
    warnings = []
    if counts.recounts > 1:
        warnings.append(
            f"The counts are multiples of {counts.recounts}, so the same reads were counted"
            f" {counts.recounts} times. The size allows for that; the coverage includes them all."
        )
    if model.ploidy == 1 and reading.has_half_peak:
        warnings.append(
            f"There is a small peak at {reading.lower_peak}, half the coverage, as from mixed"
            " strains or a diploid; for a diploid, give --ploidy 2."
        )
    last_row_size = counts.in_last_row / (model.ploidy * model.coverage)
    if last_row_size > 0.002 * reading.size:
        warnings.append(
            f"The histogram's last row, {spectrum.catch_all}, stands for all higher counts, and"
            f" gives {last_row_size:,.0f} bases of the size. Unless the counter scaled that row, as"
            " FastK does, there are more; to measure them, count with no cap."
        )
    return warnings


def _profile(spectrum: Spectrum, ploidy: int, cutoff: int | None, hint: float | None) -> Profile:
    counts = peaks.counts_of(spectrum, cutoff)
    kmers = counts.kmers
    peak = peaks.main_peak(counts)
    guesses = [float(hint)] if hint else [peak / copies for copies in range(1, ploidy + 1)]
    models = mixture.fit(kmers, spectrum.k, ploidy, guesses)
    if not models:
        raise peaks.UnfitError(
            f"too few counts lie around a coverage of {guesses[0]:g} to fit the model"
        )

    reading = peaks.reading_of(counts, models[0])
    has_two_readings = ploidy == 2 and not hint
    rival = peaks.find_rival(kmers, reading, models[1:]) if has_two_readings else None
    if rival:
        reading, other = peaks.likelier_first(kmers, reading, peaks.reading_of(counts, rival))
        rival = other.model
    model = reading.model
    is_shallow = model.coverage < mixture.LEAST_COVERAGE * counts.recounts
    if is_shallow and reading.errors <= peaks.MOST_ERRORS * counts.total:
        raise peaks.UnfitError(
            f"its peak, at {peak}, cannot be told from errors; sequence more, or lower k"
        )
    peaks.check(counts, reading, peak, bool(hint))

    warnings = _warnings(spectrum, counts, reading)
    other_size, other_kind = None, None
    if has_two_readings:
        other_size, other_kind = peaks.alternative(model, rival, reading.size)
        if other_coverage := peaks.other_coverage(model, rival):
            warnings.append(
                f"The spectrum is ambiguous: the genome has {other_size:,} bases {other_kind}."
                f" For that reading, add --coverage {other_coverage:.0f}; to confirm this one,"
                f" --coverage {model.coverage:.0f}."
            )

    depth = ploidy * model.coverage
    shown = np.arange(min(len(kmers), int(10 * depth)))
    unique = round(min(float(shown @ model.unique(shown)) / depth, reading.size))
    has_errors = counts.recounts in spectrum.rows and not reading.is_mixed
    error_rate = 1 - (1 - reading.errors / counts.total) ** (1 / spectrum.k)
    return Profile(
        genome_size=round(reading.size),
        unique_size=unique,
        repeat_size=round(reading.size) - unique,
        heterozygosity=model.heterozygosity,
        coverage=model.coverage,
        error_rate=error_rate if has_errors else None,
        duplicated=model.duplicated,
        overdispersion=model.overdispersion,
        fit=reading.fit,
        k=spectrum.k,
        ploidy=ploidy,
        max_count=cutoff,
        alternative_size=other_size,
        alternative=other_kind,
        warnings=warnings,
        model=model,
        observed=kmers[: len(shown)],
    )
