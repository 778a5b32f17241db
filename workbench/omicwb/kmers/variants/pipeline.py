"""Check a request for SNP distances, and carry it out."""

import contextlib
import logging
import math
import numbers
import os
from typing import Any

import numpy as np

from omicwb.clusters import identity
from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import UsageError, some_of
from omicwb.kmers.counting.request import Request
from omicwb.kmers.model.sample_tables import Tables
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.samples.given import Given, shared_spec
from omicwb.kmers.scan.placement import aligned
from omicwb.kmers.variants import alignment as alignments
from omicwb.kmers.variants import inputs, sites, thresholds
from omicwb.kmers.variants.distances import SnpDistances, overlaps
from omicwb.kmers.variants.pair_sums import Ints
from omicwb.lake.fs.files import PathLike
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check

log = logging.getLogger("omicwb")

USUAL_K = 31
GOOD_OVERLAP = 0.8


def _check_share(option: str, value: float) -> None:
    if not (isinstance(value, numbers.Real) and 0 <= value <= 1):
        raise UsageError(f"{option} must be from 0 to 1, not {value!r}")


def _spec_of(given: Given, k: int | None) -> Spec:
    for sample in given.tables:
        sample.table.refuse_sketch("snps")
        if not sample.table.canonical:
            raise UsageError(f"{sample.table.name} is not of canonical DNA k-mers; count it again")
    spec = shared_spec(given.tables, k, USUAL_K, None, 1)
    if spec.k % 2 == 0 or spec.k == 1:
        raise UsageError(
            f"a split k-mer needs a middle base and two flanks, so k must be odd and at least 3,"
            f" not {spec.k}"
        )
    return spec


def _warn_of_low_overlaps(names: list[str], shared: Ints, min_overlap: float) -> None:
    """Name the samples that overlap little with others, the worst first."""
    shares = overlaps(shared)
    np.fill_diagonal(shares, 1)
    is_unknown = shares < min_overlap
    is_low = ~is_unknown & (shares < GOOD_OVERLAP)
    for is_marked, limit, effect in (
        (is_unknown, min_overlap, "get no distance (see --min-overlap)"),
        (is_low, GOOD_OVERLAP, "may have more SNPs than can be seen"),
    ):
        if is_marked.any():
            pairs = is_marked.sum(axis=1)
            worst = [names[i] for i in np.argsort(-pairs, kind="stable") if pairs[i]]
            log.warning(
                "In %s of the pairs, among %s, the samples share under %s of their sites and %s."
                " The cause may be distance, few reads or contamination.",
                f"{pairs.sum() // 2:,}",
                some_of(worst),
                f"{limit:.0%}",
                effect,
            )


def _warn_of_short_alignment(length: int, snps: Ints, shared: Ints, min_overlap: float) -> None:
    """Warn if SNPs between good samples are missing, as when a poor one lacks their sites."""
    most_snps = int(snps[overlaps(shared) >= min_overlap].max(initial=0))
    if length < most_snps:
        log.warning(
            "The alignment has only %s sites, though two samples differ at %s. Leave out the"
            " samples that overlap little, or lower --min-presence.",
            f"{length:,}",
            f"{most_snps:,}",
        )
    elif not length:
        log.warning("The alignment is empty: no variable site is in enough of the samples.")


def snps(
    *genomes_or_reads: Tables,
    samples: Any = None,
    k: int | None = None,
    min_count: int | None = None,
    min_quality: int = 10,
    phred: int | str | None = None,
    min_overlap: float = 0.5,
    alignment: PathLike | None = None,
    min_presence: float = 0.9,
    force: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    progress: bool = True,
) -> SnpDistances:
    """Count the SNPs between every two samples, from split k-mers.

    Indels are not seen, nor SNPs within k/2 bases of another or in a repeat. Called again, an
    interrupted run keeps the samples that it had counted. A thread needs 96 bytes for each cell of
    the square.

    Args:
        genomes_or_reads: Sequence files, which are paired by their names, or tables and sets.
            FASTQ, BAM and CRAM are reads, and so is anything else whose counts peak at a depth.
        samples: A sheet of further samples, as for `count_samples`.
        k: The odd length of both flanks and the middle. By default that of the tables, or 31.
        min_count: Trust a k-mer of reads if it is seen this often. By default 4, or a tenth of
            the sample's depth if that is more.
        min_quality: In files of reads, a base with a lower Phred score ends a k-mer.
        phred: As for `count`.
        min_overlap: A pair that shares less of its larger sample's sites gets no distance.
        alignment: A FASTA file to write the variable sites to, in no biological order. `-` marks
            a site that a sample lacks, and `N` one where it has several bases.
        min_presence: The share of samples that must have one base at a site of the alignment.
        force: Replace an earlier alignment.
    """
    _check_share("--min-overlap", min_overlap)
    _check_share("--min-presence", min_presence)
    given = Given.find(genomes_or_reads, samples)
    if len(given) < 2:
        raise UsageError(
            f"snps needs two samples or more, and has {len(given)}; a table, a file or a pair of"
            " files is one sample, and `omicwb kmers count --per-record` divides a file"
        )
    spec = _spec_of(given, k)
    least = thresholds.USUAL_MIN_COUNT if min_count is None else min_count
    for_reads = Request.checked(spec, least, None, min_quality, None, phred)
    names = [one.name for one in given.tables] + [one.entry.name for one in given.uncounted]
    aligned_samples = None
    if alignment is not None:
        alignments.check_output(alignment, force)
        alignments.titles_of(names)
        aligned_samples = math.ceil(round(min_presence * len(given), 6))
    runner = Runner.current(threads, memory, progress)
    sites.check_memory(len(given), runner)

    parent = default_parent(scratch, None, runner)
    urls = [[source.url for source in one.sources] for one in given.uncounted]
    work = identity.software(), spec.properties, for_reads.parameters, names, urls
    with contextlib.ExitStack() as stack:
        # The result has no path, so the working folder stands for it when a run is resumed.
        kept = stack.enter_context(scratch_folder(parent, f"{os.getcwd()}/snps", work))
        counted = inputs.count_all(given, for_reads, min_count, runner, kept)
        folder = stack.enter_context(scratch_folder(parent))
        tables = [sample.table for sample in counted]
        runner = with_access_check(runner, [folder, *(table.files[0] for table in tables)])
        placed = stack.enter_context(aligned(tables, runner, parent))
        min_counts = {sample.name: sample.min_count for sample in counted}
        totals = sites.compare_tables(
            placed, [*min_counts.values()], aligned_samples, runner, folder
        )
        if alignment is not None:
            aligned_sites = alignments.write(totals.tiles, names, alignment, force)
            _warn_of_short_alignment(aligned_sites, totals.snps, totals.shared, min_overlap)

    _warn_of_low_overlaps(names, totals.shared, min_overlap)
    return SnpDistances(names, spec.k, min_counts, min_overlap, totals.shared, totals.snps)
