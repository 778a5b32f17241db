"""`count`: check the request, run it, and commit the table."""

import contextlib
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import ClusterError, ConflictError, InputError, StorageError, whole_number
from omicwb.kmers.counting.resumption import Stamps, workspace
from omicwb.kmers.counting.stages import Job
from omicwb.kmers.model.orderings import SAMPLED
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle.mmer_counts import sample_frequencies
from omicwb.kmers.table import KIND, KmerTable, describe
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.collections import as_sources, is_collection
from omicwb.lake.readers.sequences.qualities import checked_encoding
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.sources import Source, find_sources
from omicwb.lake.readers.sequences.spooling import spooled
from omicwb.lake.scratch.temporary import (
    default_parent,
    new_folder,
    scratch_folder,
    with_access_check,
)
from omicwb.lake.store import manifest
from omicwb.lake.store.commit import Commit
from omicwb.lake.store.table import Table

log = logging.getLogger("omicwb")

LARGEST_COUNT = (1 << 63) - 1


@dataclass(frozen=True)
class Request:
    """All that decides a count, but for its inputs."""

    spec: Spec
    min_count: int = 1
    max_count: int | None = None
    min_quality: int = 0
    reference: str | None = None
    encoding: str | None = None

    @classmethod
    def checked(
        cls,
        spec: Spec,
        min_count: int,
        max_count: int | None,
        min_quality: int,
        reference: files.PathLike | None,
        phred: int | str | None,
    ) -> "Request":
        min_count = whole_number("--min-count", min_count, 1, LARGEST_COUNT)
        if max_count is not None:
            max_count = whole_number("--max-count", max_count, min_count, LARGEST_COUNT)
        min_quality = whole_number("--min-quality", min_quality, 0, 93)
        if reference is not None:
            reference = files.resolve(reference)
            if not os.path.isfile(reference):
                raise InputError(f"--reference {files.redact(reference)} is not a local file")
        return cls(spec, min_count, max_count, min_quality, reference, checked_encoding(phred))


def count(
    inputs: files.PathLike | Iterable[files.PathLike] | Any,
    k: int,
    output: files.PathLike | None = None,
    *,
    alphabet: str = "dna",
    canonical: bool | None = None,
    min_count: int = 1,
    max_count: int | None = None,
    min_quality: int = 0,
    phred: int | str | None = None,
    reference: files.PathLike | None = None,
    ordering: str = "random",
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> KmerTable:
    """Count every k-mer of the inputs exactly, and store the counts as a table.

    Runs on the current cluster if there is one, and otherwise on threads. Memory stays under
    the limit, whatever the size of the input. Called again, an interrupted count resumes.

    Args:
        inputs: Paths, URLs or globs of FASTA, FASTQ, BAM or CRAM files, compressed or not.
            `-` is standard input. Or the sequences themselves: a Dask bag, a dict, or a DataFrame
            or a lake table with a column `sequence`.
        k: From 1 to 256 for DNA, and to 32 for proteins.
        output: The table's folder or URL. Without it the table lasts until Python exits.
        alphabet: `dna` or `protein`.
        canonical: Whether a k-mer and its reverse complement count as one. They do for DNA.
        min_count: Leave out k-mers seen fewer times.
        max_count: Leave out k-mers seen more times. No count is ever clipped.
        min_quality: A base with a lower Phred score ends a k-mer.
        phred: How FASTQ qualities are written: `33`, `64` or `solexa`. By default, each file's
            own qualities tell.
        reference: The FASTA file that a CRAM input was compressed against.
        ordering: Of minimizers: `random`, `lexicographic`, `signature`, `frequency` or
            `universal-frequency`. All give the same counts.
        threads: By default, as many as the process may use.
        memory: A limit such as `"2GB"`; on a cluster, per worker. By default, under 1 GB for
            two threads.
        scratch: Where spill files go. By default, beside the output.
        force: Replace `output` if it is a table already.
        progress: Report on stderr when the run is long.
    """
    spec = Spec.checked(k, alphabet, canonical, ordering)
    request = Request.checked(spec, min_count, max_count, min_quality, reference, phred)
    runner = Runner.current(threads, memory, progress)
    sources = None if is_collection(inputs) else find_sources(inputs)
    is_temporary = output is None
    if output is None:
        output = new_folder(default_parent(scratch, None, runner))
    if sources is not None:
        return count_sources(sources, request, runner, output, scratch, force, not is_temporary)
    with scratch_folder(default_parent(scratch, files.resolve(output), runner)) as folder:
        sources = as_sources(inputs, with_access_check(runner, [folder]), folder)
        return count_sources(sources, request, runner, output, scratch, force, resume=False)


def count_sources(
    sources: list[Source],
    request: Request,
    runner: Runner,
    output: files.PathLike,
    scratch: files.PathLike | None = None,
    force: bool = False,
    resume: bool = True,
) -> KmerTable:
    spec, kept = request.spec, (request.min_count, request.max_count or LARGEST_COUNT)
    urls = [source.url for source in sources if source.size is not None]
    resume = resume and len(urls) == len(sources)
    urls += [request.reference] if request.reference else []
    stamps = Stamps(urls)
    options = ReadOptions(
        spec.k - 1,
        request.min_quality,
        request.reference,
        runner.threads > 1,
        encoding=request.encoding,
    )
    with contextlib.ExitStack() as stack:
        commit = stack.enter_context(Commit(output, "replace" if force else "create", kind=KIND))
        pending, newest = commit.destination.folder, _newest(commit.url)
        parent = default_parent(scratch, commit.url, runner, otherwise=pending)
        if spec.ordering.name in SAMPLED:
            if any(source.size is None for source in sources):
                # Not in the unfinished output, which is committed before this is removed.
                copies = scratch_folder(commit.url if parent == pending else parent)
                sources = spooled(sources, stack.enter_context(copies), runner)
            spec = sample_frequencies(spec, sources, options, with_access_check(runner, urls))
        quality = request.min_quality, request.encoding
        work = (spec.properties, kept, quality, urls, stamps.values) if resume else None
        folder, sizes, threads = stack.enter_context(
            workspace(
                sources, spec, runner, parent, commit.url, work if parent != pending else None
            )
        )
        stack.push(lambda _, error, __: _explain_defeat(commit.url, newest, error))
        # A run's folder on S3 exists only once it holds a part.
        runner = with_access_check(
            runner, [*urls, folder, *[pending] * (not files.is_remote(pending))]
        )
        options = replace(options, block_size=sizes.block_bytes)
        job = Job(spec, options, sizes, runner, folder, threads)
        split, counted = job.run(
            sources, kept, commit.destination, lambda: _newest(commit.url) > newest
        )
        stamps.refuse_changes()
        if parent == pending:
            files.remove_tree(folder)
        provenance = {
            "operation": "kmers.count",
            "parameters": {
                "min_count": request.min_count,
                "max_count": request.max_count,
                "min_quality": request.min_quality,
                **({"phred": request.encoding} if request.encoding else {}),
            },
            "inputs": _account_for(sources, split.read),
            "kmers_seen": split.kmers,
        }
        final = commit.publish(describe(spec, counted.parts, counted.histogram, provenance))
    if not split.kmers:
        name = sources[0].name if len(sources) == 1 else "The input"
        log.warning("%s has no %d-mers, so the table is empty.", name, spec.k)
    elif not counted.histogram:
        log.warning("No k-mer has a count within the limits, so the table is empty.")
    return KmerTable(Table(commit.url, final), output)


def _newest(table: str) -> int:
    with files.explained(f"read {table}"):
        return manifest.current_number(table)


def _explain_defeat(table: str, newest: int, error: BaseException | None) -> None:
    """The winner of a race removes the loser's folders, which fails the loser in many ways."""
    if isinstance(error, StorageError | ClusterError) and _newest(table) > newest:
        raise ConflictError(
            files.redact(f"another run wrote {table} first; its table is kept")
        ) from None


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
