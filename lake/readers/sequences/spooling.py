"""Copy pipes to scratch, since a pipe can be read only once, and only by the driver."""

import shutil
import uuid
from dataclasses import replace

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.blocks import Raw
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.scratch import checksummed
from omicwb.lake.scratch.receipts import SCRATCH_REMEDY

_COPY_BYTES = 1 << 20


def at_once(pipes: list[Source], runner: Runner) -> Runner:
    """Make a runner with a local thread for each pipe, as one program may feed all in turn."""
    return Runner(max(len(pipes), runner.threads), runner.task_memory, runner.progress)


def _copy(pipe: Source, url: str) -> Source:
    with (
        files.explained(f"copy {pipe.name} to {url}", SCRATCH_REMEDY),
        Raw(pipe, report=True) as raw,
        checksummed.writing_pages(url) as copy,
    ):
        shutil.copyfileobj(raw, copy, _COPY_BYTES)
    return replace(pipe, url=url, size=raw.position, is_sealed=True, is_end_checked=True)


def spooled(sources: list[Source], folder: str, runner: Runner) -> list[Source]:
    """Give the sources in order, with each pipe's bytes copied to a file in `folder`."""
    pipes = [source for source in sources if source.size is None]
    if not pipes:
        return sources
    graph = Graph()
    results = [graph.add(_copy, pipe, f"{folder}/pipe_{uuid.uuid4().hex}") for pipe in pipes]
    copies = iter(at_once(pipes, runner).run(graph, results, "Copying", None, "B"))
    return [next(copies) if source.size is None else source for source in sources]
