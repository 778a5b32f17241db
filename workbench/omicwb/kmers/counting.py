"""`count`: check the request, run it, and commit the table."""

import atexit
import logging
import os
from collections.abc import Iterable
from typing import Any

from omicwb.clusters.runner import Runner
from omicwb.errors import InputError
from omicwb.kmers import plan
from omicwb.kmers.spec import Spec, whole_number
from omicwb.kmers.stages import Job
from omicwb.kmers.table import KmerTable, describe
from omicwb.lake import files
from omicwb.lake.commit import Commit
from omicwb.lake.scratch import new_folder, scratch_folder
from omicwb.lake.sequences.reader import ReadOptions
from omicwb.lake.sequences.sources import Source, find_sources
from omicwb.lake.table import Table

log = logging.getLogger("omicwb")

LARGEST_COUNT = (1 << 63) - 1


def count(
    inputs: files.PathLike | Iterable[files.PathLike],
    k: int,
    output: files.PathLike | None = None,
    *,
    alphabet: str = "dna",
    canonical: bool | None = None,
    min_count: int = 1,
    max_count: int | None = None,
    min_quality: int = 0,
    reference: files.PathLike | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> KmerTable:
    """Count every k-mer of the inputs exactly, and store the counts as a table.

    Runs on the current `distributed.Client` if there is one, and otherwise on threads.
    Memory stays under the limit, whatever the size of the input.

    Args:
        inputs: Paths, URLs or globs of FASTA, FASTQ, BAM or CRAM files, compressed or not.
            `-` is standard input.
        k: From 1 to 256 for DNA, and to 32 for proteins.
        output: The table's folder or URL. Without it the table lasts until Python exits.
        alphabet: `dna` or `protein`.
        canonical: Whether a k-mer and its reverse complement count as one. They do for DNA.
        min_count: Leave out k-mers seen fewer times.
        max_count: Leave out k-mers seen more times. No count is ever clipped.
        min_quality: A base with a lower Phred+33 score ends a k-mer.
        reference: The FASTA file that a CRAM input was compressed against.
        threads: By default, as many as the process may use.
        memory: A limit such as `"2GB"`; on a cluster, per worker. By default, under 1 GB for
            two threads.
        scratch: Where spill files go. By default, inside the unfinished output.
        force: Replace `output` if it is a table already.
        progress: Report on stderr when the run is long.
    """
    spec = Spec.checked(k, alphabet, canonical)
    min_count = whole_number("--min-count", min_count, 1, LARGEST_COUNT)
    if max_count is not None:
        max_count = whole_number("--max-count", max_count, min_count, LARGEST_COUNT)
    min_quality = whole_number("--min-quality", min_quality, 0, 93)
    runner = Runner.current(threads, memory, progress)
    sources = find_sources(inputs)
    if reference is not None:
        reference = files.resolve(reference)
        if not os.path.isfile(reference):
            raise InputError(f"--reference {files.redact(reference)} is not a local file")
    if output is None:
        output = new_folder(scratch)
        atexit.register(files.remove_tree, output)

    text_bytes = sum(source.likely_text_size for source in sources)
    sizes = plan.choose_sizes(spec, text_bytes, runner.threads, runner.task_memory)
    options = ReadOptions(spec.k - 1, min_quality, reference, runner.threads > 1, sizes.block_bytes)
    with Commit(output, "replace" if force else "create") as commit:
        # An object store is the only place that every worker surely reaches, but a slow one.
        if scratch is None and (runner.client is not None or not files.is_remote(commit.url)):
            scratch = commit.destination.folder
        with scratch_folder(scratch) as folder:
            job = Job(spec, options, sizes, runner, folder)
            split, counted = job.run(
                sources, (min_count, max_count or LARGEST_COUNT), commit.destination
            )
        provenance = {
            "operation": "kmers.count",
            "parameters": {
                "min_count": min_count,
                "max_count": max_count,
                "min_quality": min_quality,
            },
            "inputs": _account_for(sources, split.read),
            "kmers_seen": split.kmers,
        }
        manifest = commit.publish(describe(spec, counted.parts, counted.histogram, provenance))
    if not split.kmers:
        log.warning("The input has no %d-mers, so the table is empty.", spec.k)
    elif not counted.histogram:
        log.warning("No k-mer has a count within the limits, so the table is empty.")
    return KmerTable(Table(commit.url, manifest))


def _account_for(sources: list[Source], read: list[tuple[int, int, int]]) -> list[dict[str, Any]]:
    inputs: list[dict[str, Any]] = [
        {"name": s.name, "bytes": s.size, "records": 0, "letters": 0} for s in sources
    ]
    for number, records, letters in read:
        inputs[number]["records"] += records
        inputs[number]["letters"] += letters
    for entry in inputs:
        if not entry["records"]:
            log.warning("%s holds no sequences.", entry["name"])
    return inputs
