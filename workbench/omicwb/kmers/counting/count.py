"""Check a request for a count, run it now or lazily, and commit the table."""

import contextlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, overload

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import (
    ClusterError,
    ConflictError,
    StorageError,
)
from omicwb.kmers.counting.processes import runner_for
from omicwb.kmers.counting.request import Request, write_table
from omicwb.kmers.counting.resumption import Stamps, workspace
from omicwb.kmers.counting.stages import Job
from omicwb.kmers.model.orderings import SAMPLED
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import KIND
from omicwb.kmers.shuffle.mmer_counts import sample_frequencies
from omicwb.kmers.table import KmerTable
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.collections import (
    as_sources,
    is_collection,
)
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

if TYPE_CHECKING:
    from omicwb.kmers.scan.expression import Expression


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
) -> "Expression[KmerTable]": ...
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
    scaled: int = 1,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
    compute: bool = True,
) -> "KmerTable | Expression[KmerTable]":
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
        scaled: Make a sketch: count only one k-mer in this many, the same ones in every table.
        threads: By default, as many as the process may use.
        memory: A limit such as `"2GB"`; on a cluster, per worker. By default, under 1 GB for
            two threads.
        scratch: Where spill files go. By default, beside the output.
        force: Replace `output` if it is a table already.
        progress: Report on stderr when the run is long.
        compute: If False, run nothing, and give an `Expression`: a Dask collection whose
            `compute()` gives the table. Such a count does not resume, or read pipes.
    """
    spec = Spec.checked(k, alphabet, canonical, ordering, scaled)
    request = Request.checked(spec, min_count, max_count, min_quality, reference, phred)
    runner = Runner.current(threads, memory, progress)
    if not compute:
        # Dask's collections would slow the start of every ordinary count.
        from omicwb.kmers.counting.lazy_count import count_lazily

        return count_lazily(inputs, request, runner, output, scratch, force)
    sources = None if is_collection(inputs) else find_sources(inputs)
    is_temporary = output is None
    if output is None:
        output = new_folder(default_parent(scratch, None, runner))
    if sources is not None:
        with runner_for(sources, runner, output, scratch) as runner:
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
        content = write_table(
            job, sources, request, stamps, commit.destination, lambda: _newest(commit.url) > newest
        )
        if parent == pending:
            files.remove_tree(folder)
        return KmerTable(Table(commit.url, commit.publish(content)), output)


def _newest(table: str) -> int:
    with files.explained(f"read {table}"):
        return manifest.current_number(table)


def _explain_defeat(table: str, newest: int, error: BaseException | None) -> None:
    """Name a lost race as the cause. Its winner removes the loser's folders, and so fails it."""
    if isinstance(error, StorageError | ClusterError) and _newest(table) > newest:
        raise ConflictError(
            files.redact(f"another run wrote {table} first; its table is kept")
        ) from None
