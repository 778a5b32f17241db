"""Count reads once, run every analysis of a genome on the table, and write the report."""

import logging
import os
import re
from dataclasses import dataclass, field, replace
from typing import Any

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import InputError, UsageError, some_of, whole_number
from omicwb.kmers import plots
from omicwb.kmers.assembly import inputs, pipeline
from omicwb.kmers.assembly.assessment import Assessment
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.reporting import multiqc, page, verdicts
from omicwb.kmers.reporting.verdicts import Section
from omicwb.kmers.smudges import inference
from omicwb.kmers.smudges.inference import MOST_PROFILE_PLOIDY, Ploidy
from omicwb.kmers.spectra.profile import Profile, profile
from omicwb.kmers.table import KmerTable
from omicwb.lake.export.outputs import check_output, open_output, starts_as
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import unpacked_name
from omicwb.lake.scratch.temporary import default_parent, scratch_folder
from omicwb.version import __version__

log = logging.getLogger("omicwb")

DEFAULT_PLOIDY = 2
_is_page = starts_as(re.escape(page.HEAD.encode()))
_is_multiqc = starts_as(re.escape(multiqc.START.encode()))


@dataclass(frozen=True)
class Report:
    """The verdicts on a genome, and the results behind them. One that could not be had is None."""

    name: str
    verdicts: list[str]
    ploidy: Ploidy | None = field(repr=False)
    profile: Profile | None = field(repr=False)
    assessment: Assessment | None = field(repr=False)
    html: str = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Give the verdicts and all the figures, as `--json` prints them."""
        results = {"ploidy": self.ploidy, "profile": self.profile, "assessment": self.assessment}
        figures = {key: result.to_dict() if result else None for key, result in results.items()}
        return {"name": self.name, "verdicts": self.verdicts} | figures

    def save(self, output: files.PathLike, *, force: bool = False) -> None:
        """Write the page as NAME.html, and MultiQC's custom content beside it as NAME_mqc.json."""
        _check_outputs(output, force)
        figures = self.profile.to_dict() if self.profile else {}
        figures |= self.assessment.whole if self.assessment else {}
        with open_output(output, force, _is_page) as file:
            file.write(page.whole(self.name, self.html).encode(errors="replace"))
        with open_output(multiqc.path_beside(output), force, _is_multiqc) as file:
            file.write(multiqc.content(self.name, figures).encode())

    def _repr_html_(self) -> str:
        return self.html


def _check_outputs(output: files.PathLike, force: bool) -> None:
    name = files.redact(os.fspath(output))
    if not name.lower().endswith((".html", ".htm")):
        raise UsageError(f"{name}: end a report's name in .html")
    check_output(output, force, _is_page)
    check_output(multiqc.path_beside(output), force, _is_multiqc)


def report(
    reads: inputs.Reads,
    output: files.PathLike | None = None,
    *,
    assembly: files.PathLike | list[files.PathLike] | None = None,
    k: int | None = None,
    ploidy: int | None = None,
    coverage: float | None = None,
    maternal: inputs.Reads | None = None,
    paternal: inputs.Reads | None = None,
    solid: int | None = None,
    name: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> Report:
    """Run `ploidy`, `profile` and, given an assembly, `assess`, and put the results on one page.

    If the reads cannot give the ploidy or the size, the page says why and has the rest.

    Args:
        reads: One individual's reads, or their table.
        output: The page, as `Report.save` writes it. A notebook shows it without one.
        assembly: One FASTA file, or a list of two haplotypes.
        k: For counting reads. By default that of any table, or else 21.
        ploidy: For the profile, from 1 to 6. By default what the smudges show, or else 2.
        coverage: As in `profile`. By default what the smudges show.
        maternal: As in `assess`, as are `paternal` and `solid`.
        name: The sample's. By default, from the first file of reads.
    """
    if ploidy is not None:
        ploidy = whole_number("--ploidy", ploidy, 1, MOST_PROFILE_PLOIDY)
    if not assembly and (maternal, paternal, solid) != (None, None, None):
        raise UsageError("--maternal, --paternal and --solid need --assembly")
    if output is not None:
        _check_outputs(output, force)
    runner = Runner.current(threads, memory, progress)
    beside = None if output is None else files.resolve(output)
    with scratch_folder(default_parent(scratch, beside, runner)) as folder:
        assemblies = [assembly] if assembly else []
        given = inputs.find(reads, assemblies, k, maternal, paternal, solid, runner, folder)
        table = KmerTable(inputs.counted(given.reads, given.k, runner, folder, "reads").table)
        assessment = None
        if assembly:
            assessment = pipeline.run(replace(given, reads=table), None, runner, folder)
        settings = {"threads": threads, "memory": memory, "scratch": folder, "progress": progress}
        smudges, of_ploidy = _find_ploidy(table, ploidy, settings)
    genome, of_profile = _find_profile(table, smudges, ploidy, coverage)
    sections = [of_ploidy, of_profile]
    if assessment:
        sections.append(verdicts.of_assessment(assessment, genome))

    sources = [given.reads] if isinstance(given.reads, StoredKmers) else given.reads
    file_names = [os.path.basename(source.name) for source in sources]
    name = name or os.path.splitext(unpacked_name(file_names[0]))[0]
    about = f"From the {given.k}-mers of {some_of(file_names)}, by omicwb {__version__}."
    html = page.body(f"Genome report: {name}", about, sections)
    sentences = [verdict for section in sections for verdict in section.verdicts]
    result = Report(name, sentences, smudges, genome, assessment, html)
    if output is not None:
        result.save(output, force=force)
    return result


def _reason(error: InputError, table: KmerTable) -> str:
    """Log why an analysis failed, and give that as a sentence with no path of scratch."""
    reason = str(error).replace(table.name, "the sample")
    sentence = f"{reason[0].upper()}{reason[1:]}."
    log.warning("%s", sentence)
    return sentence


def _find_ploidy(
    table: KmerTable, chosen: int | None, settings: dict[str, Any]
) -> tuple[Ploidy | None, Section]:
    try:
        found = inference.ploidy(table, **settings)
    except InputError as error:
        verdict = "The reads do not tell the ploidy."
        return None, Section("Ploidy", [verdict], [_reason(error, table)], [])
    return found, verdicts.of_ploidy(found, chosen)


def _find_profile(
    table: KmerTable, smudges: Ploidy | None, ploidy: int | None, coverage: float | None
) -> tuple[Profile | None, Section]:
    """Fit the spectrum with the smudges' ploidy and coverage, unless the user gave others."""
    if smudges and smudges.ploidy and ploidy in (None, smudges.ploidy):
        ploidy, coverage = smudges.ploidy, coverage or smudges.coverage
    ploidy = ploidy or DEFAULT_PLOIDY
    try:
        if ploidy > MOST_PROFILE_PLOIDY:
            raise InputError(f"the model goes up to a ploidy of {MOST_PROFILE_PLOIDY}")
        found = profile(table, ploidy=ploidy, coverage=coverage)
    except InputError as error:
        verdict = "The reads do not tell the genome's size."
        figure = plots.spectrum_figure(table.k, table.spectrum())
        return None, Section("Genome size", [verdict], [_reason(error, table)], [], figure)
    return found, verdicts.of_profile(found)
