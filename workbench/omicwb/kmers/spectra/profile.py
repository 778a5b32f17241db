"""Estimate a genome's size, heterozygosity and repeats from the spectrum of its reads."""

import logging
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from omicwb.display.reprs import facts
from omicwb.errors import InputError, UsageError, whole_number
from omicwb.kmers.spectra import doubts, fitting, peaks
from omicwb.kmers.spectra.histograms import Spectrum, read_spectrum
from omicwb.kmers.spectra.mixture import Model
from omicwb.kmers.spectra.topologies import Floats, Topology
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
    the peaks that the model explains. `heterozygosity` is the share of bases at which the
    haplotypes are not all alike, and `forms` divides it up: at `aab`, two of three agree.

    The same peaks may fit a genome of another size, which is `alternative_size`, and `alternative`
    says what that genome would be like. A diploid always has one, unless `coverage` was given.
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
    topology: int
    forms: dict[str, float]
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

    def summary(self) -> dict[str, str]:
        """Give the main figures as text, each under its label."""
        errors = "unknown" if self.error_rate is None else f"{self.error_rate:.3%}"
        shown = {"Genome size": f"{self.genome_size:,} bases"}
        if self.alternative:
            shown["or"] = self.other_reading
        shown["Repeats"] = f"{self.repeat_size:,} bases"
        if self.ploidy > 1:
            shown["Heterozygosity"] = f"{self.heterozygosity:.3%}"
        if self.ploidy > 2:
            shown |= {f"Form {form}": f"{rate:.3%}" for form, rate in self.forms.items()}
        shown["K-mer coverage of a haplotype"] = f"{self.coverage:.1f}"
        shown["Error rate"] = errors
        shown["Fit"] = f"{self.fit:.1%}"
        shown["Cutoff"] = f"{self.max_count:,}" if self.max_count else "none"
        return shown

    def _repr_html_(self) -> str:
        title = f"Genome profile at k={self.k} and ploidy {self.ploidy}."
        return facts(" ".join([title, *self.warnings]), self.summary().items())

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
    topology: int = 0,
    **options: Any,
) -> Profile:
    """Fit the GenomeScope 2 model. A spectrum with no peak raises `InputError`.

    Args:
        source: A table of canonical k-mers of reads, or a histogram: any counter's file, a
            dict from count to k-mers, or a DataFrame of those two columns.
        k: Needed with a histogram.
        ploidy: The number of haplotypes, from 1 to 6.
        max_count: Leave out k-mers seen more often, such as those of organelles.
        coverage: A guess of one haplotype's coverage, to say which peak is which.
        topology: The order in which the haplotypes parted, by its number in GenomeScope 2.
            With 0, any haplotypes may agree at a base.
        options: For a histogram's file, as in `Lake.save`: `header`, `skip` and so on.
    """
    forms = Topology(ploidy, topology)
    if max_count is not None:
        max_count = whole_number("--max-count", max_count, 1, 1 << 63)
    if coverage is not None and not (
        isinstance(coverage, numbers.Real) and 1 <= coverage <= peaks.HIGHEST_PEAK
    ):
        raise UsageError(f"--coverage must be from 1 to {peaks.HIGHEST_PEAK}, not {coverage!r}")
    spectrum = read_spectrum(source, k, **options)
    limits = [limit for limit in (max_count, spectrum.max_count) if limit is not None]
    result = _profile(spectrum, forms, min(limits, default=None), coverage)
    for warning in result.warnings:
        log.warning("%s", warning)
    return result


def _kmers_read(kmers: Floats) -> float:
    return float(np.arange(len(kmers)) @ kmers)


def _size(counts: peaks.Counts, model: Model) -> float:
    """Divide the k-mers read by the depth, less errors, and with those that a filter took."""
    errors = _kmers_read(model.errors(counts.kmers))
    filtered = _kmers_read(model.expected(range(counts.first))) if counts.is_filtered else 0
    return (counts.total - errors + filtered) / model.depth


def _profile(
    spectrum: Spectrum, topology: Topology, cutoff: int | None, hint: float | None
) -> Profile:
    counts = peaks.counts_of(spectrum, cutoff)
    model, other, is_ambiguous = fitting.fit(counts, spectrum.k, topology, hint)
    size, coverage = _size(counts, model), model.coverage * counts.recounts
    if size < 1 or coverage > max(spectrum.rows):
        raise InputError(
            f"cannot profile {spectrum.name}: it has no peak near a coverage of"
            f" {hint or coverage:g}; check --coverage"
        )

    warnings = [
        *doubts.of_input(spectrum, counts, model, size),
        *doubts.of_model(counts, model, size),
    ]
    other_size, other_kind = None, None
    if other:
        other_size = round(_size(counts, other))
        other_kind = (
            f"if it is {other.heterozygosity:.1%} heterozygous, with {other.duplicated:.0%} in two"
            " copies"
        )
    if other and is_ambiguous:
        warnings.append(
            f"The spectrum is ambiguous: the genome has {other_size:,} bases {other_kind}."
            f" For that reading, add --coverage {other.coverage * counts.recounts:.0f}; to"
            f" confirm this one, --coverage {coverage:.0f}."
        )

    shown = counts.kmers[: int(10 * model.depth)]
    unique = round(min(_kmers_read(model.unique(range(len(shown)))) / model.depth, size))
    errors = _kmers_read(model.errors(counts.kmers))
    error_rate = 1 - (1 - errors / counts.total) ** (1 / spectrum.k)
    has_errors = counts.first == 1 and not doubts.foreign_peak(counts, model, size)
    return Profile(
        genome_size=round(size),
        unique_size=unique,
        repeat_size=round(size) - unique,
        heterozygosity=model.heterozygosity,
        coverage=coverage,
        error_rate=error_rate if has_errors else None,
        duplicated=model.duplicated,
        overdispersion=model.overdispersion,
        fit=doubts.explained(counts, model),
        k=spectrum.k,
        ploidy=model.ploidy,
        max_count=cutoff,
        alternative_size=other_size,
        alternative=other_kind,
        topology=topology.number,
        forms=dict(zip(topology.forms, model.rates.tolist(), strict=True)),
        warnings=warnings,
        model=model,
        observed=shown,
    )
