"""Say in plain words what each analysis found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from omicwb.kmers.assembly.assessment import Assessment, Row, in_words
from omicwb.kmers.smudges.inference import Ploidy
from omicwb.kmers.spectra.profile import Profile

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOIDY_NAMES = "haploid", "diploid", "triploid", "tetraploid", "pentaploid", "hexaploid"
GOAL_QV = 40
GOAL_COMPLETENESS = 0.9
LENGTH_TOLERANCE = 0.15  # between an assembly and the estimate of its genome's size
NOTABLE_SHARE = 0.01  # of the k-mers


@dataclass(frozen=True)
class Section:
    """One part of the page. Each row of `table` maps labels to figures."""

    title: str
    verdicts: list[str]
    warnings: list[str]
    table: list[dict[str, str]]
    figure: "Figure | None" = None
    caption: str = ""


def _bases(size: int) -> str:
    for unit, scale in ("Gb", 1e9), ("Mb", 1e6), ("kb", 1e3):
        if size >= scale:
            return f"{size / scale:.4g} {unit}"
    return f"{size} bases"


def _one_in(rate: float) -> str:
    """Write 1 / `rate` to two digits."""
    return f"{float(f'{1 / rate:.2g}'):,.0f}"


def _ploidy_name(ploidy: int) -> str:
    return PLOIDY_NAMES[ploidy - 1] if ploidy <= len(PLOIDY_NAMES) else f"{ploidy}-ploid"


def of_ploidy(found: Ploidy, chosen: int | None) -> Section:
    """Describe the smudges, and any conflict with the ploidy that the user has `chosen`."""
    if found.ploidy is None:
        verdict = "The reads do not tell the ploidy."
    elif chosen in (None, found.ploidy):
        verdict = f"The genome looks {_ploidy_name(found.ploidy)}."
    else:
        verdict = f"The genome looks {_ploidy_name(found.ploidy)}, but --ploidy says {chosen}."
    caption = (
        "Pairs of k-mers that differ at one base. A smudge's name tells how many copies have each"
        " base: AB is typical of a diploid, AAB of a triploid, and AAAB or AABB of a tetraploid."
    )
    return Section("Ploidy", [verdict], found.warnings, [found.summary()], found.plot(), caption)


def of_profile(profile: Profile) -> Section:
    """Describe the genome's size, heterozygosity and repeats."""
    size = f"Taken as {_ploidy_name(profile.ploidy)}, the genome has about"
    size += f" {_bases(profile.genome_size)}{' in each haplotype' if profile.ploidy > 1 else ''}"
    verdicts = [f"{size}, of which {profile.repeat_size / profile.genome_size:.0%} is repeats."]
    if profile.ploidy > 1 and profile.heterozygosity * profile.genome_size >= 1:
        verdicts.append(
            f"Its haplotypes differ at about 1 base in {_one_in(profile.heterozygosity)}."
        )
    caption = (
        "How many k-mers were read how often. Errors are at the far left. The first peak has the"
        " k-mers of one haplotype, and later peaks have shared and repeated ones."
    )
    figure = profile.plot()
    return Section("Genome size", verdicts, profile.warnings, [profile.summary()], figure, caption)


def _of_accuracy(assessment: Assessment) -> str:
    if assessment.qv_is_lower_bound:
        return f"The reads support every k-mer of the assembly: QV is at least {assessment.qv:.1f}."
    standing = "meets" if assessment.qv >= GOAL_QV else "is below"
    return (
        f"The assembly has about 1 wrong base in {_one_in(assessment.error_rate)}. That is QV"
        f" {assessment.qv:.1f}, which {standing} the usual goal of {GOAL_QV}."
    )


def _of_completeness(assessment: Assessment, profile: Profile | None) -> str:
    share = assessment.completeness
    if share is None:
        return "Its completeness is unknown."
    verdict = f"It has {share:.1%} of the genome's k-mers"
    if profile and profile.ploidy > len(assessment.assemblies):
        heterozygous = 1 - (1 - profile.heterozygosity) ** profile.k
        if heterozygous > NOTABLE_SHARE and profile.ploidy == 2:
            whole = 1 / (1 + heterozygous)
            return f"{verdict}; one whole haplotype would have about {whole:.0%}."
        if heterozygous > NOTABLE_SHARE:
            return f"{verdict}; those of any haplotype that it leaves out count as missing."
    standing = "meets" if share >= GOAL_COMPLETENESS else "is below"
    return f"{verdict}, which {standing} the usual goal of {GOAL_COMPLETENESS:.0%}."


def _of_length(assembly: Row, profile: Profile) -> str:
    ratio = assembly["length"] / profile.genome_size
    verdict = f"{assembly['assembly']} has {_bases(assembly['length'])}, which is {ratio:.0%} of"
    if ratio > 1 + LENGTH_TOLERANCE:
        return f"{verdict} the estimated size. It may hold several haplotypes, or a contaminant."
    if ratio < 1 - LENGTH_TOLERANCE:
        return f"{verdict} the estimated size. Parts may be missing, or repeats collapsed."
    return f"{verdict} the estimated size."


def of_assessment(assessment: Assessment, profile: Profile | None) -> Section:
    """Describe an assembly's accuracy, completeness, length and phasing."""
    verdicts = [_of_accuracy(assessment), _of_completeness(assessment, profile)]
    if profile:
        verdicts += [_of_length(assembly, profile) for assembly in assessment.assemblies]
    if assessment.switch_error_rate is not None:
        verdicts.append(
            f"Within phase blocks, {assessment.switch_error_rate:.2%} of the markers are the other"
            f" parent's. The blocks' N50 is {_bases(assessment.whole['phase_block_n50'])}."
        )
    table = [{"Assembly": row["assembly"]} | in_words(row) for row in assessment.summary]
    caption = (
        "The reads' k-mers, coloured by where the assembly has them. Grey ones right of the dotted"
        " line are missing from it. The bar at 0 has its k-mers that no read supports."
    )
    return Section("Assembly", verdicts, assessment.warnings, table, assessment.plot(), caption)
