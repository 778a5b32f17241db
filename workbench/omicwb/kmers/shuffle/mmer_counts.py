"""Pass over the input only to add up numbers, such as the sample of m-mers for an ordering."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.kmers.model import ranks
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle.split import chunks
from omicwb.lake.readers.sequences.ranges import Unsplittable, share_out
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.sources import Piece, Source

Ints = NDArray[np.int64]

SAMPLING = "Sampling"
WINDOW = 2000  # letters that are sampled together
SAMPLED_SHARE = 0.01
LEAST_SHARE = 8 << 20  # bytes of text for one task
LEAST_SAMPLE = 1 << 23  # bytes of text; 1% of less would miss most m-mers


def survey(
    task: Callable[..., Ints],
    sources: list[Source],
    options: ReadOptions,
    runner: Runner,
    label: str,
    *settings: Any,
) -> Ints:
    """Add up `task(pieces, options, *settings)` over all of the sources."""
    text = sum(source.likely_text_size for source in sources)
    share = max(text // runner.threads, LEAST_SHARE) + 1
    whole: set[Source] = set()
    total = sum(source.size or 0 for source in sources)
    while True:
        graph = Graph()
        shares = share_out(sources, share, whole)
        shared = options.for_tasks(len(shares), runner.threads)
        results = [graph.add(task, pieces, shared, *settings) for pieces in shares]
        try:
            return np.asarray(runner.run(graph, [graph.add_up(results)], label, total, "B")[0])
        except Unsplittable:
            whole = set(sources)  # which gives either the exact fault or the right sum


def _sample(pieces: list[Piece], options: ReadOptions, spec: Spec, stride: int) -> Ints:
    counts = np.zeros(1 << spec.bits * spec.m, np.int64)
    at = 0
    for letters, size in chunks(pieces, options, spec):
        for start in range(at, size, stride):
            spec.kernels("ranked").count_mmers(
                letters[start:], min(WINDOW, size - start), spec.m, counts
            )
        at = (at - size) % stride
    return counts


def sample_frequencies(
    spec: Spec, sources: list[Source], options: ReadOptions, runner: Runner
) -> Spec:
    """Give `spec` the frequencies of m-mers in windows spread evenly over all of the input."""
    text = sum(source.likely_text_size for source in sources)
    stride = int(WINDOW * min(max(text / LEAST_SAMPLE, 1), 1 / SAMPLED_SHARE))
    counts = survey(_sample, sources, options, runner, SAMPLING, spec, stride)
    frequencies = ranks.pack_frequencies(counts, spec.m, spec.canonical)
    return replace(spec, ordering=replace(spec.ordering, frequencies=frequencies))
