"""Make a scan into a Dask collection, whose tasks run the same stages as an eager scan.

The graph has three parts, each named by what decides its result. So scans of one input read it
once, and scans that differ only in their outputs search once. Tasks pass proteins and matches on
through files in a scratch folder, which lasts until Python exits.
"""

import contextlib
import functools
import uuid
from dataclasses import replace
from typing import Any

from dask.base import tokenize
from dask.delayed import Delayed
from dask.task_spec import TaskRef

from omicwb.annotate import formats, stages
from omicwb.annotate.results import Matches
from omicwb.annotate.search.distinct import Distinct
from omicwb.annotate.search.job import Errors
from omicwb.annotate.stages import Outputs, Plan, Reader, Search
from omicwb.clusters.graphs.collection import as_delayed
from omicwb.clusters.graphs.graph import Graph
from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.graphs.unrolling import share_count
from omicwb.errors import UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences import collections
from omicwb.lake.readers.sequences.sources import Source, find_sources
from omicwb.lake.scratch import temporary
from omicwb.lake.scratch.receipts import SCRATCH_REMEDY

# Equal work must get the same folder, or it would not get the same keys.
_folder_in = functools.cache(temporary.reserve)


def _new_folder(parent: str) -> str:
    """Make a folder for one run of a task, since Dask may run a task twice, even at once."""
    folder = f"{parent}/{uuid.uuid4().hex}"
    with files.explained(f"make the scratch folder {folder}", SCRATCH_REMEDY):
        files.make_folder(parent, private=True)
        files.make_folder(folder, private=True)
    return folder


def _gather(rows: Any, number: int, folder: str) -> Source:
    url = f"{_new_folder(folder)}/sequences"
    return collections.write_partition(rows, number, url, with_ids=True)


def _read(reader: Reader, memory: int, folder: str, *sources: Source) -> Distinct:
    own = _new_folder(folder)
    distinct = reader.read(sources, Runner(1, memory, progress=False), own)
    distinct.share(own)
    return distinct


def _plan(search: Search, distinct: Distinct, shares: int, folder: str) -> Plan:
    return search.plan(distinct, shares, _new_folder(folder))


def _search(plan: Plan, number: int, shares: int, memory: int) -> Errors:
    """Search every `shares`-th batch on one thread, and store the results in the look-up."""
    own = plan._replace(batches=plan.batches[number::shares])
    return stages.search(own, Runner(1, memory, progress=False), _new_folder(plan.folder))


def _join(search: Search, distinct: Distinct, plan: Plan, folder: str, *shares: Errors) -> Matches:
    errors = {protein: error for share in shares for protein, error in share.items()}
    matches = search.join(distinct, plan, errors)
    matches._results.answers.share(f"{_new_folder(folder)}/matches")
    files.remove_tree(plan.folder)
    return matches


def _stamps(outputs: Outputs, matches: Matches) -> bytes:
    """Describe the output files by values that change whenever one is written."""
    genomes = [genome.name for genome in matches.summary.genomes]
    paths = [file for path in outputs.paths for file in formats.files_of(path, genomes)]
    if outputs.plot:
        paths.append(str(outputs.plot[1]))
    return ascii([files.stamp(path) for path in paths]).encode()


def _write(outputs: Outputs, matches: Matches, stored: bool, receipt: str) -> Matches:
    """Write the outputs. A scan that is computed again may replace what it wrote itself."""
    with contextlib.suppress(FileNotFoundError):
        if files.read_bytes(receipt) == _stamps(outputs, matches):
            outputs = replace(outputs, force=True)
    with outputs.opened() as write:
        write(matches)
    outputs.draw(matches)
    files.write_bytes(receipt, _stamps(outputs, matches))
    return stages.require_complete(matches, stored)


def _add_files(inputs: Any, reader: Reader, folder: str) -> tuple[Graph, list[Any]]:
    sources = find_sources(inputs)
    stamps = []
    for source in sources:
        if source.size is None:
            raise UsageError(
                f"{source.name} can be read only once, and a task may run anywhere; save it as a"
                " file, or leave compute=False out"
            )
        with files.explained(f"read {source.name}"):
            stamps.append(files.stamp(source.url))
    return Graph(tokenize(sources, stamps, reader, folder)), sources


def _add_collection(inputs: Any, reader: Reader, folder: str) -> tuple[Graph, list[Any]]:
    collection = collections.as_dask(inputs)
    graph = Graph(tokenize(inputs if collection is None else collection, reader, folder))
    if collection is None:
        partitions = [graph.share(inputs)]
    else:
        graph.nodes |= dict(collection.__dask_graph__())
        partitions = [TaskRef(key) for key in collection.__dask_keys__()]
    return graph, [
        graph.add_plain("gather", _gather, rows, number, folder)
        for number, rows in enumerate(partitions)
    ]


def _reading(inputs: Any, reader: Reader, runner: Runner, folder: str) -> Delayed:
    add = _add_collection if collections.is_collection(inputs) else _add_files
    graph, sources = add(inputs, reader, folder)
    read = graph.add_plain("read", _read, reader, runner.task_memory, folder, *sources)
    return as_delayed(graph, read)


def _searching(proteins: Delayed, search: Search, runner: Runner, folder: str) -> Delayed:
    shares = share_count(runner)
    analyses = [(analysis.key, analysis.version) for analysis in search.analyses]
    lake = search.lake and search.lake.url
    graph = Graph(
        tokenize(proteins.key, analyses, search.urls, search.interpro.files, lake, shares)
    )
    distinct = graph.include(proteins)
    plan = graph.add_plain("look-up", _plan, search, distinct, shares, folder)
    errors = [
        graph.add_plain("search", _search, plan, number, shares, runner.task_memory)
        for number in range(shares)
    ]
    joined = graph.add_plain("join", _join, search, distinct, plan, folder, *errors)
    return as_delayed(graph, joined)


def scan(
    inputs: Any, reader: Reader, search: Search, outputs: Outputs, runner: Runner, parent: str
) -> Delayed:
    """Build the graph of a scan, sized for `runner`, with its scratch folder in `parent`."""
    folder = _folder_in(parent)
    matches = _searching(_reading(inputs, reader, runner, folder), search, runner, folder)
    # A worker may have another working directory.
    outputs = replace(outputs, paths=[files.resolve(path) for path in outputs.paths])
    if outputs.plot:
        name, path = outputs.plot
        outputs = replace(outputs, plot=(name, files.resolve(path)))
    graph = Graph(tokenize(matches.key, outputs))
    stored = search.lake is not None
    receipt = f"{folder}/{graph.name}.written"
    written = graph.add_plain("annotate", _write, outputs, graph.include(matches), stored, receipt)
    return as_delayed(graph, written)
