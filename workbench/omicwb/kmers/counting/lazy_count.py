"""Build a count as a Dask collection."""

import uuid
from collections.abc import Mapping
from functools import partial
from typing import Any

from dask.task_spec import TaskRef

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import (
    UsageError,
    some_of,
)
from omicwb.kmers.counting.request import Request, write_table
from omicwb.kmers.counting.resumption import Stamps, likely_letters
from omicwb.kmers.counting.stages import STAGES, Job
from omicwb.kmers.model.orderings import SAMPLED
from omicwb.kmers.scan.expression import Expression
from omicwb.kmers.scan.lazy_output import LazyOutput
from omicwb.kmers.scan.placement import PendingTable
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.mmer_counts import SAMPLING, sample_frequencies
from omicwb.kmers.table import KmerTable
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.collections import (
    as_dask,
    is_collection,
    write_partition,
)
from omicwb.lake.readers.sequences.sources import Source, find_sources
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.parts import Destination


def count_lazily(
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
    work = request, sources or _content_of(inputs, collection), stamps.values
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


def _content_of(inputs: Any, collection: Any) -> object:
    """Give what tells these sequences from all others, so that an equal count is shared."""
    if collection is not None:
        return collection
    is_in_memory = isinstance(inputs, Mapping) or hasattr(inputs, "isna")
    # Any other may be a query, whose rows change with its files.
    return inputs if is_in_memory else uuid.uuid4().hex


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
    remote = files.is_remote(scratch)
    sizes = plan.choose_sizes(spec, text_bytes, runner.threads, runner.task_memory, remote)
    job = Job(spec, options, sizes, runner, scratch, runner.threads)
    content = write_table(job, sources, request, stamps, destination, lambda: False)
    with files.explained("remove scratch files"):
        for source in sources:
            if source.is_sealed:  # `_gather` wrote it
                files.remove(source.url)
    return content
