"""Assess an assembly: check the request, count what is not counted yet, and run the passes."""

import contextlib
import logging
import math
from collections.abc import Iterator
from typing import BinaryIO

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import InputError, UsageError
from omicwb.kmers.assembly import copy_numbers, hapmers, inputs, scaffolds
from omicwb.kmers.assembly.assessment import Assessment, Findings
from omicwb.kmers.assembly.thresholds import solid_of
from omicwb.kmers.formats import sinks
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.scan.placement import align_in
from omicwb.kmers.spectra.solid import Solid
from omicwb.lake.export.outputs import codec_of, compressing, open_output, starts_as
from omicwb.lake.fs.files import PathLike
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check

log = logging.getLogger("omicwb")

LEAST_TOP_COUNT, MOST_TOP_COUNT = 1000, inputs.MOST_SOLID  # up to which the spectra are tallied
TOP_COUNT_IN_COVERAGES = 10
# The share of all possible k-mers that the reads have, which is the chance that an error hides.
DOUBTFUL_CROWDING, REFUSED_CROWDING, ADVISED_CROWDING = 0.02, 0.2, 0.005
LOW_COVERAGE = 8  # at which a haplotype's k-mers go unread as often as errors at QV 48 add them
MOST_UNSUPPORTED_SHARE = 0.5


def assess(
    reads: inputs.Reads,
    *assemblies: PathLike | list[PathLike],
    k: int | None = None,
    maternal: inputs.Reads | None = None,
    paternal: inputs.Reads | None = None,
    solid: int | None = None,
    bed: PathLike | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> Assessment:
    """Measure an assembly's accuracy and completeness against its reads, as Merqury does.

    Memory grows only with the number of scaffolds, and with the switches within one contig.

    Args:
        reads: A table of the reads' canonical k-mers, with no limit on counts; or the reads.
        assemblies: One FASTA file, or one for each of two haplotypes.
        k: For counting reads. By default that of any table, or else 21.
        maternal: The mother's whole table or her reads, to measure phasing.
        paternal: The father's.
        solid: The least count of a k-mer that completeness takes for real. By default, from the
            valley of the reads' spectrum.
        bed: A file for the stretches whose k-mers no read has. Column 4 names the assembly.
        force: Replace `bed` if it exists.
    """
    if not assemblies:
        raise UsageError("give the reads or their table, and then the assembly")
    runner = Runner.current(threads, memory, progress)
    with scratch_folder(default_parent(scratch, sinks.url_of(bed), runner)) as folder:
        given = inputs.find(reads, assemblies, k, maternal, paternal, solid, runner, folder)
        with _open_bed(bed, force) as sink:
            return run(given, sink, runner, folder)


@contextlib.contextmanager
def _open_bed(path: PathLike | None, force: bool) -> Iterator[BinaryIO | None]:
    if path is None:
        yield None
        return
    is_bed = starts_as(rb"\S*\t\d+\t\d+\t\S+\n")
    with open_output(path, force, is_bed) as file, compressing(file, codec_of(path)) as sink:
        yield sink


def run(given: inputs.Inputs, bed: BinaryIO | None, runner: Runner, folder: str) -> Assessment:
    """Assess checked inputs, with `folder` for scratch, and log any warnings."""
    k, sources = given.k, given.assemblies
    # The assemblies come first, since a fault in one should not wait for the reads.
    assemblies = [
        inputs.counted([source], k, runner, folder, f"assembly-{number}")
        for number, source in enumerate(sources.values())
    ]
    tables = [
        inputs.counted(member, k, runner, folder, f"reads-{number}")
        for number, member in enumerate([given.reads, *given.parents])
    ]
    solid = solid_of(tables[0])
    threshold = given.solid or (solid.threshold if solid else None)
    warnings = [*_doubts_of_k(tables[0]), *_doubts_of_reads(solid, threshold, tables[1:])]
    runner = with_access_check(runner, [folder, *(table.files[0] for table in tables)])
    reads, *parents = align_in(folder, tables, Spec(k, "dna", True), runner)

    markers = []
    if parents:
        if solid is None:
            raise InputError("the reads show no peak of coverage, so hap-mers cannot be found")
        markers = hapmers.derive(reads, solid, parents, runner, folder)
    top_count = _top_count(solid, threshold)
    tallies, marks = copy_numbers.compare(reads, assemblies, markers, top_count, runner, folder)
    found = {}
    for (name, source), table in zip(sources.items(), assemblies, strict=True):
        found[name] = scaffolds.scan(name, source, marks, bed, runner, folder)
        kmers = sum(scaffold.kmers for scaffold in found[name])
        if kmers != table.stats().total:
            raise InputError(f"{source.name} changed while it was read; run this again")
        if sum(scaffold.unsupported for scaffold in found[name]) > MOST_UNSUPPORTED_SHARE * kmers:
            warnings.append(
                f"The reads lack most k-mers of {name}. Are they of the same individual, and"
                " were they given first?"
            )
    findings = Findings(k, reads.spectrum(), threshold, tallies, found, list(map(len, markers)))
    for warning in warnings:
        log.warning("%s", warning)
    return Assessment.of(findings, warnings)


def _top_count(solid: Solid | None, threshold: int | None) -> int:
    """Choose the count up to which k-mers are tallied: past the threshold and the peaks."""
    past_peaks = int(TOP_COUNT_IN_COVERAGES * solid.coverage) if solid else 0
    return max(LEAST_TOP_COUNT, 2 * (threshold or 0), min(past_peaks, MOST_TOP_COUNT))


def _doubts_of_k(reads: StoredKmers) -> Iterator[str]:
    """Warn of, or refuse, a k so small that an error's k-mers are in the reads by chance."""
    crowding = min(2 * len(reads) / 4**reads.k, 1)
    if crowding > DOUBTFUL_CROWDING:
        advised = max(math.ceil(math.log(2 * len(reads) / ADVISED_CROWDING, 4)), inputs.DEFAULT_K)
        problem = (
            f"k={reads.k} is too small: the reads have {crowding:.0%} of all possible k-mers,"
            f" so as many errors would go unseen; count with -k {advised} or more"
        )
        if crowding > REFUSED_CROWDING:
            raise InputError(problem)
        yield f"{problem}."


def _doubts_of_reads(
    solid: Solid | None, threshold: int | None, parents: list[StoredKmers]
) -> Iterator[str]:
    if solid is None:
        unknown = "" if threshold else " Completeness is unknown, unless you give --solid."
        yield f"The reads show no peak of coverage. If they are too few, QV is too low.{unknown}"
    elif solid.coverage < LOW_COVERAGE:
        yield (
            f"A haplotype's k-mers were read only {solid.coverage:.1f} times on average. Some true"
            " ones were then never read, so QV may be too low."
        )
    for parent in parents:
        if option := inputs.count_filter(parent):
            yield (
                f"{parent.name} lacks some k-mers, as after {option}. Any true ones among them"
                " are taken for the other parent's, which adds switch errors."
            )
