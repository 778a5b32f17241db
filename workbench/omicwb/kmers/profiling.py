"""`profile`: a genome's size, heterozygosity and repeats, from the spectrum of its reads."""

import logging
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from omicwb.errors import InputError, UsageError, whole_number
from omicwb.kmers import mixture
from omicwb.kmers.mixture import Floats, Model
from omicwb.kmers.spectra import Spectrum, read_spectrum
from omicwb.kmers.table import KmerTable
from omicwb.lake.files import PathLike
from omicwb.lake.reprs import facts

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

log = logging.getLogger("omicwb")

HIGHEST_PEAK = 100_000
LEAST_COVERAGE = 4.5
LEAST_FIT = 0.88
HIGH_HETEROZYGOSITY, MOST_HETEROZYGOSITY = 0.15, 0.3
MOST_FOREIGN = 0.25  # k-mers in a peak below the model's, as a share of the genome
LEAST_PEAK = 0.005  # likewise
INBRED = 0.998  # of the k-mers are in both haplotypes
ONE_PEAK = 0.98  # likewise
NO_DUPLICATION = 0.02
MOST_DUPLICATION = 0.75  # beyond this, a genome is in effect a tetraploid
MOST_ERRORS = 0.8  # as a share of all k-mers read
MOST_SPREAD = 0.5  # the main peak's standard deviation over its mean


@dataclass(frozen=True)
class Profile:
    """Sizes are of one haplotype, in bases. Rates are fractions. `max_count` is the cutoff.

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
        """The figures, as `--json` prints them."""
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}

    @property
    def other_reading(self) -> str:
        """The alternative in words, or nothing."""
        return f"{self.alternative_size:,} bases, {self.alternative}" if self.alternative else ""

    def _repr_html_(self) -> str:
        errors = "unknown" if self.error_rate is None else f"{self.error_rate:.3%}"
        shown = {
            "Genome size": f"{self.genome_size:,} bases",
            **({"or": self.other_reading} if self.alternative else {}),
            "Repeats": f"{self.repeat_size:,} bases",
            **({"Heterozygosity": f"{self.heterozygosity:.3%}"} if self.ploidy > 1 else {}),
            "K-mer coverage of a haplotype": f"{self.coverage:.1f}",
            "Error rate": errors,
            "Fit": f"{self.fit:.1%}",
            "Cutoff": f"{self.max_count:,}" if self.max_count else "none",
        }
        title = f"Genome profile at k={self.k} and ploidy {self.ploidy}."
        return facts(" ".join([title, *self.warnings]), shown.items())

    def plot(self, output: PathLike | None = None, *, force: bool = False) -> "Figure":
        """Draw the spectrum and the model, and save them as `output` if given."""
        from omicwb.kmers import plots

        return plots.saved(plots.profile_figure(self), output, force)


def profile(
    source: "KmerTable | PathLike | Mapping[int, int] | pd.DataFrame",
    k: int | None = None,
    *,
    ploidy: int = 2,
    max_count: int | None = None,
    coverage: float | None = None,
) -> Profile:
    """Fit the GenomeScope 2 model. A spectrum that it cannot fit raises `InputError`.

    Args:
        source: A table of canonical k-mers of reads, or a histogram: any counter's file, a
            dict from count to k-mers, or a DataFrame of those two columns.
        k: Needed with a histogram.
        ploidy: 1 or 2.
        max_count: Leave out k-mers seen more often, such as those of organelles.
        coverage: A guess of one haplotype's coverage, to say which peak is which.
    """
    ploidy = whole_number("--ploidy", ploidy, 1, 2)
    if max_count is not None:
        max_count = whole_number("--max-count", max_count, 1, 1 << 63)
    if coverage is not None and not (
        isinstance(coverage, numbers.Real) and 1 <= coverage <= HIGHEST_PEAK
    ):
        raise UsageError(f"--coverage must be from 1 to {HIGHEST_PEAK}, not {coverage!r}")
    spectrum = read_spectrum(source, k)
    limits = [limit for limit in (max_count, spectrum.max_count) if limit is not None]
    result = _profile(spectrum, ploidy, min(limits, default=None), coverage)
    for warning in result.warnings:
        log.warning("%s", warning)
    return result


def _may_be_shared(kmers: Floats, model: Model, peak: float, share: float, clearly: bool) -> bool:
    """Whether the `share` of a haplotype's k-mers at twice the `peak` looks like what two have.

    A genome's repeats come in all numbers of copies, and what haplotypes share comes in two.
    """
    stands_out, beyond = mixture.around_double(kmers, model, peak)
    haplotype = model.length * model.coverage / peak
    is_lone = 4 * beyond < share * haplotype
    return is_lone and (stands_out or not clearly) and share > (1 - MOST_HETEROZYGOSITY) ** model.k


def _alternative(model: Model, size: float) -> tuple[int, str]:
    """Two haplotypes give the very spectrum of one that is both of them joined."""
    if model.shared <= ONE_PEAK:
        return round(2 * size), f"if it is inbred, with {model.shared:.0%} in two exact copies"
    # No more can be shared than now passes for copies.
    least = 1 - max(2 * model.duplicated, model.duplicated + 1e-4) ** (1 / model.k)
    return round(size / 2), f"if its haplotypes differ by some {max(least, 0.01):.0%} or more"


def _profile(spectrum: Spectrum, ploidy: int, cutoff: int | None, hint: float | None) -> Profile:
    def refuse(cause: str) -> InputError:
        return InputError(f"cannot profile {spectrum.name}: {cause}")

    k, warnings = spectrum.k, []
    rows = {count: n for count, n in spectrum.rows.items() if count <= (cutoff or math.inf)}
    if not rows:
        raise refuse("it has no k-mers" + f" with a count up to {cutoff}" * (cutoff is not None))
    top = max(rows)
    clipped = top == spectrum.catch_all
    beyond = top * rows.pop(top) if clipped else 0
    total = float(sum(count * n for count, n in rows.items()))
    end = top if clipped else min(cutoff or math.inf, 4 * top) + 1
    kmers = np.zeros(int(min(end, 8 * HIGHEST_PEAK)))
    for count in filter(len(kmers).__gt__, rows):
        kmers[count] = rows[count]

    peak = mixture.find_peak(kmers[: HIGHEST_PEAK + 1]) if kmers.any() else None
    cut = f"; raise the limit of {end - 1} on counts if the coverage is near it"
    cut *= (clipped or cutoff is not None) and end <= 1000
    if peak is None:
        raise refuse(
            "its spectrum has no coverage peak. The model needs reads of one genome, at about 10x"
            f" or more for each haplotype, and not an assembly, a metagenome or RNA{cut}"
        )
    if len(kmers) < 1.5 * peak:
        raise refuse(
            f"its counts are cut at {end - 1}, inside the peak; keep counts to {10 * peak}"
        )
    guesses = [float(hint)] if hint else [peak / copies for copies in range(1, ploidy + 1)]
    models = mixture.fit(kmers, k, ploidy, guesses)
    if not models:
        raise refuse(f"too few counts lie around a coverage of {guesses[0]:g} to fit the model")
    model, depth = models[0], ploidy * models[0].coverage

    def sizes(model: Model) -> tuple[float, float]:
        errors = model.errors(kmers)
        wrong = float(np.arange(len(errors)) @ errors)
        return wrong, (total - wrong) / (ploidy * model.coverage)

    wrong, size = sizes(model)
    peaks = np.arange(mixture.trough_before(kmers, 0.8 * model.coverage), len(kmers))
    peaks = peaks[peaks <= (ploidy + 1) * model.coverage]
    # Summed over a few counts at a time, so that a small genome's noise is no misfit.
    excess = peaks * (kmers[peaks] - model.expected(peaks))
    misfit = np.abs(np.bincount(peaks // max(int(depth / 8), 1), excess)).sum()
    fit = 1 - float(misfit) / max(float(peaks @ kmers[peaks]), 1)
    if wrong > MOST_ERRORS * total:
        raise refuse(
            f"{wrong / total:.0%} of its k-mers lie below the peak at {peak}. It may be an"
            " assembly, reads of very low coverage, or noisy long reads; the model needs"
            " accurate reads"
        )
    if (model.coverage if hint else max(each.coverage for each in models)) < LEAST_COVERAGE:
        raise refuse(f"its peak, at {peak}, cannot be told from errors; sequence more, or lower k")
    least = max(LEAST_FIT - 8 / math.sqrt(size), 0.75)  # a virus's spectrum is noisier still
    if fit < least or (1 + model.overdispersion) / depth > MOST_SPREAD**2:
        raise refuse(
            f"its peak at {peak} is too wide or of the wrong shape for one genome of ploidy"
            f" {ploidy}. It may be a mixture, unevenly amplified, or of another ploidy; try"
            " --ploidy, or give one haplotype's coverage with --coverage"
        )
    if size > 4.0**k / 16:
        raise refuse(f"at k={k}, most k-mers of a genome this large recur by chance; use k=21")
    lower, foreign = mixture.peak_below(kmers, model) or (0, 0)
    has_half_peak = abs(lower / model.coverage - 0.5) < 0.15 and foreign > LEAST_PEAK * size
    if not hint:
        readings = sorted(each.coverage for each in models[:2])
        # An inbred genome with this share of its k-mers in two copies has the same two peaks.
        copied = model.shared / (2 - model.shared) if ploidy == 2 else 1
        is_alike = model.duplicated < NO_DUPLICATION
        if has_half_peak or (is_alike and copied <= mixture.PLAUSIBLE_DUPLICATION):
            readings = [model.coverage / 2, model.coverage]
        elif (
            ploidy == 2
            and model.shared > INBRED
            and (
                model.duplicated > mixture.LEAST_SHARED / 2
                or _may_be_shared(kmers, model, depth, 2 * model.duplicated, True)
            )
        ):
            readings = [model.coverage, 2 * model.coverage]
        if len(readings) > 1:
            raise refuse(
                "the spectrum is ambiguous. Its peaks can be read in two ways, and one genome is"
                f" twice the other. For a heterozygous one, add --coverage {readings[1]:.0f}; for"
                f" an inbred or haploid one, or one with many copies, --coverage {readings[0]:.0f}"
            )
        if copied <= (MOST_DUPLICATION if is_alike else mixture.PLAUSIBLE_DUPLICATION):
            warnings.append(
                "The spectrum is ambiguous: its first peak is read as heterozygosity, but an inbred"
                " genome of twice the size, much of it exact copies, has the same peaks. If yours"
                f" may be one, add --coverage {model.coverage / 2:.0f}; to confirm this reading,"
                f" --coverage {model.coverage:.0f}."
            )
    is_split = model.heterozygosity > HIGH_HETEROZYGOSITY and model.shared < mixture.LEAST_SHARED
    if is_split and (
        has_half_peak or not _may_be_shared(kmers, model, model.coverage, model.shared, False)
    ):
        raise refuse(
            f"it has no peak of k-mers that both haplotypes share, at {depth:.0f}. --coverage is"
            f" that of one haplotype; try {model.coverage / 2:.0f}"
        )
    is_mixed = foreign > MOST_FOREIGN * size
    if is_mixed and not hint:
        raise refuse(
            f"it has peaks at {lower} and {peak}, which one genome of ploidy {ploidy} does not"
            " explain. It may be a mixture, or of another ploidy; to measure one genome of a"
            " mixture, give its --coverage, and a --max-count below any higher peak"
        )

    if beyond > 0.002 * (total - wrong):
        warnings.append(
            f"The histogram's last row, {top}, stands for all higher counts and is left out. It"
            f" would add at least {beyond / depth:,.0f} bases of repeats; to measure them, count"
            " with no cap."
        )
    has_errors = spectrum.has_errors and not is_mixed
    counts = np.arange(min(len(kmers), int(10 * depth)))
    unique = round(min(float(counts @ model.unique(counts)) / depth, size))
    other = _alternative(model, size) if ploidy == 2 and not hint else (None, None)
    return Profile(
        genome_size=round(size),
        unique_size=unique,
        repeat_size=round(size) - unique,
        heterozygosity=model.heterozygosity,
        coverage=model.coverage,
        error_rate=1 - (1 - wrong / total) ** (1 / k) if has_errors else None,
        duplicated=model.duplicated,
        overdispersion=model.overdispersion,
        fit=fit,
        k=k,
        ploidy=ploidy,
        max_count=cutoff,
        alternative_size=other[0],
        alternative=other[1],
        warnings=warnings,
        model=model,
        observed=kmers[: len(counts)],
    )
