"""Check a request for a count, run it now or lazily, and commit the table."""

import contextlib
import logging
import os
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, overload

from dask.task_spec import TaskRef

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import (
    ClusterError,
    ConflictError,
    InputError,
    StorageError,
    UsageError,
    some_of,
    whole_number,
)
from omicwb.kmers.counting.resumption import Stamps, likely_letters, workspace
from omicwb.kmers.counting.stages import STAGES, Job
from omicwb.kmers.model.hash_join import LARGEST_COUNT
from omicwb.kmers.model.orderings import SAMPLED
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import KIND, describe
from omicwb.kmers.scan.expression import Expression
from omicwb.kmers.scan.lazy_output import LazyOutput
from omicwb.kmers.scan.placement import PendingTable
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.mmer_counts import SAMPLING, sample_frequencies
from omicwb.kmers.shuffle.split import AmountRead
from omicwb.kmers.table import KmerTable
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.collections import (
    as_dask,
    as_sources,
    is_collection,
    write_partition,
)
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
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.parts import Destination
from omicwb.lake.store.table import Table

log = logging.getLogger("omicwb")

HIGHEST_QUALITY = 93  # that FASTQ can write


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
        """Check a user's options."""
        min_count = whole_number("--min-count", min_count, 1, LARGEST_COUNT)
        if max_count is not None:
            max_count = whole_number("--max-count", max_count, min_count, LARGEST_COUNT)
        min_quality = whole_number("--min-quality", min_quality, 0, HIGHEST_QUALITY)
        if reference is not None:
            reference = files.resolve(reference)
            if not os.path.isfile(reference):
                raise InputError(f"--reference {files.redact(reference)} is not a local file")
        return cls(spec, min_count, max_count, min_quality, reference, checked_encoding(phred))

    @property
    def kept(self) -> tuple[int, int]:
        """The least and the greatest count that the table keeps."""
        return self.min_count, self.max_count or LARGEST_COUNT

    @property
    def parameters(self) -> dict[str, Any]:
        """The options, as the table's provenance records them."""
        parameters: dict[str, Any] = {
            "min_count": self.min_count,
            "max_count": self.max_count,
            "min_quality": self.min_quality,
        }
        if self.encoding:
            parameters["phred"] = self.encoding
        return parameters

    def read_options(self, runner: Runner) -> ReadOptions:
        """Say how the input is to be read."""
        return ReadOptions(
            self.spec.k - 1,
            self.min_quality,
            self.reference,
            runner.threads > 1,
            encoding=self.encoding,
        )

    def files_read(self, sources: list[Source]) -> list[str]:
        """List the URLs of the files that the count reads, which leaves out pipes."""
        urls = [source.url for source in sources if source.size is not None]
        return [*urls, self.reference] if self.reference else urls


@overload
def count(
    inputs: Any,
    k: int,
    output: files.PathLike | None = None,
    *,
    compute: Literal[True] = True,
    **options: Any,
) -> KmerTable: ...
@overload
def count(
    inputs: Any,
    k: int,
    output: files.PathLike | None = None,
    *,
    compute: Literal[False],
    **options: Any,
) -> Expression[KmerTable]: ...
def count(  # type: ignore[misc]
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
    compute: bool = True,
) -> KmerTable | Expression[KmerTable]:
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
        compute: If False, run nothing, and give an `Expression`: a Dask collection whose
            `compute()` gives the table. Such a count does not resume, or read pipes.
    """
    spec = Spec.checked(k, alphabet, canonical, ordering)
    request = Request.checked(spec, min_count, max_count, min_quality, reference, phred)
    runner = Runner.current(threads, memory, progress)
    if not compute:
        return _count_lazily(inputs, request, runner, output, scratch, force)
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
    """Count files and pipes now, going on from an interrupted run if there was one."""
    spec = request.spec
    has_pipes = any(source.size is None for source in sources)
    urls = request.files_read(sources)
    stamps = Stamps(urls)
    options = request.read_options(runner)
    with contextlib.ExitStack() as stack:
        commit = stack.enter_context(Commit(output, "replace" if force else "create", kind=KIND))
        pending = commit.destination.folder
        newest = _newest(commit.url)
        parent = default_parent(scratch, commit.url, runner, otherwise=pending)
        if spec.ordering.name in SAMPLED:
            if has_pipes:
                # Not in the unfinished output, which is committed before this is removed.
                copies = scratch_folder(commit.url if parent == pending else parent)
                sources = spooled(sources, stack.enter_context(copies), runner)
            spec = sample_frequencies(spec, sources, options, with_access_check(runner, urls))
        work = None
        if resume and not has_pipes and parent != pending:
            quality = request.min_quality, request.encoding
            work = spec.properties, request.kept, quality, urls, stamps.values
        folder, sizes, threads = stack.enter_context(
            workspace(sources, spec, runner, parent, commit.url, work)
        )
        stack.push(lambda _, error, __: _explain_defeat(commit.url, newest, error))
        # A run's folder on S3 exists only once it holds a part.
        folders = [folder] if files.is_remote(pending) else [folder, pending]
        job = Job(spec, options, sizes, with_access_check(runner, urls + folders), folder, threads)
        content = _write_table(
            job, sources, request, stamps, commit.destination, lambda: _newest(commit.url) > newest
        )
        if parent == pending:
            files.remove_tree(folder)
        return KmerTable(Table(commit.url, commit.publish(content)), output)


def _write_table(
    job: Job,
    sources: list[Source],
    request: Request,
    stamps: Stamps,
    destination: Destination,
    is_too_late: Callable[[], bool],
) -> Manifest:
    """Run the stages of a count, eager or lazy, and describe the table that they wrote."""
    job = replace(job, options=replace(job.options, block_size=job.sizes.block_bytes))
    split, counted = job.run(sources, request.kept, destination, is_too_late)
    stamps.refuse_changes()
    provenance = {
        "operation": "kmers.count",
        "parameters": request.parameters,
        "inputs": _account_for(sources, split.read),
        "kmers_seen": split.kmers,
    }
    if not split.kmers:
        name = sources[0].name if len(sources) == 1 else "The input"
        log.warning("%s has no %d-mers, so the table is empty.", name, job.spec.k)
    elif not counted.histogram:
        log.warning("No k-mer has a count within the limits, so the table is empty.")
    return describe(job.spec, counted.parts, counted.histogram, provenance)


def _count_lazily(
    inputs: Any,
    request: Request,
    runner: Runner,
    output: files.PathLike | None,
    scratch: files.PathLike | None,
    force: bool,
) -> Expression[KmerTable]:
    """Build the graph of a count. This looks at the input files' sizes and times, and no more."""
    sources = [] if is_collection(inputs) else find_sources(inputs)
    if any(source.size is None for source in sources):
        raise UsageError("a lazy count may be run twice, so it cannot read a pipe; give it files")
    stamps = Stamps(request.files_read(sources))
    collection = None if sources else as_dask(inputs)
    content = sources or (inputs if collection is None else collection)
    work = request, content, stamps.values
    target = LazyOutput.choose(work, output, scratch, force, runner, KmerTable)
    graph = target.new_graph(runner)
    arguments: list[Any] = list(sources)
    if collection is not None:
        graph.nodes.update(collection.__dask_graph__())
        for number, key in enumerate(collection.__dask_keys__()):
            arguments.append(graph.add(_gather, target, TaskRef(key), number))
    elif not sources:
        arguments.append(graph.add(_gather, target, graph.share(inputs), 0))

    stages = (SAMPLING, *STAGES) if request.spec.ordering.name in SAMPLED else STAGES
    value = target.table(
        graph, partial(_write_lazy_table, request, stamps), stages, runner, *arguments
    )
    name = files.redact(target.url)
    if output is None:
        name = f"count({some_of([source.name for source in sources]) if sources else 'sequences'})"
    table = PendingTable(value, request.spec, name, sum(map(likely_letters, sources)))
    return Expression.of(table, KmerTable)


def _gather(target: LazyOutput, rows: Any, number: int) -> Source:
    url = f"{target.make_folder()}/sequences-{uuid.uuid4().hex}"
    return write_partition(rows, number, url, with_ids=False)


def _write_lazy_table(
    request: Request,
    stamps: Stamps,
    runner: Runner,
    destination: Destination,
    scratch: str,
    *inputs: Source,
) -> Manifest:
    stamps.refuse_changes()  # since the graph was built, with the files' sizes in it
    spec = request.spec
    sources = list(inputs)
    options = request.read_options(runner)
    if spec.ordering.name in SAMPLED:
        spec = sample_frequencies(spec, sources, options, runner)
    text_bytes = sum(source.likely_text_size for source in sources)
    sizes = plan.choose_sizes(spec, text_bytes, runner.threads, runner.task_memory)
    job = Job(spec, options, sizes, runner, scratch, runner.threads)
    content = _write_table(job, sources, request, stamps, destination, lambda: False)
    with files.explained("remove scratch files"):
        for source in sources:
            if source.is_sealed:  # `_gather` wrote it
                files.remove(source.url)
    return content


def _newest(table: str) -> int:
    with files.explained(f"read {table}"):
        return manifest.current_number(table)


def _explain_defeat(table: str, newest: int, error: BaseException | None) -> None:
    """Name a lost race as the cause. Its winner removes the loser's folders, and so fails it."""
    if isinstance(error, StorageError | ClusterError) and _newest(table) > newest:
        raise ConflictError(
            files.redact(f"another run wrote {table} first; its table is kept")
        ) from None


def _account_for(sources: list[Source], read: list[AmountRead]) -> list[dict[str, Any]]:
    inputs: list[dict[str, Any]] = [
        {"name": source.name, "bytes": source.size, "records": 0, "letters": 0}
        for source in sources
    ]
    for amount in read:
        inputs[amount.source]["records"] += amount.records
        inputs[amount.source]["letters"] += amount.letters
    for entry in inputs:
        if not entry["records"]:
            log.warning("%s holds no sequences.", entry["name"])
    return inputs
