"""Classify every read that the genomes could give, which is what Bracken's method needs."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.progress import advance
from omicwb.kernels.loader import load
from omicwb.kmers.taxa.building.filling import Genomes
from omicwb.kmers.taxa.calls import find_stretches
from omicwb.kmers.taxa.database.minimizers import Scheme
from omicwb.kmers.taxa.database.table import Table
from omicwb.kmers.taxa.database.taxonomy import Taxonomy
from omicwb.kmers.taxa.shuffle import ranges
from omicwb.kmers.taxa.shuffle.steps import Steps, read_chunk

Tally = tuple[int, int, int, int]
"""A length of read, a node, a genome's node, and how many of the genome's reads go there."""


def overlap_for(k: int, read_lengths: Sequence[int]) -> int:
    """Give the letters that the pieces of a long sequence must share, to hold every read."""
    return max([k, *read_lengths]) - 1


def _call_all(
    _: str,
    k: int,
    read_lengths: list[int],
    parents: NDArray[np.uint32],
    answers: ranges.Answers,
    numbered: tuple[int, Genomes],
) -> list[Tally]:
    number, genomes = numbered
    [records] = read_chunk(genomes.chunk)
    assert records.starts is not None
    starts = records.starts.to_pylist()
    stretches = find_stretches(answers.read(number))[0]
    hits, found = np.zeros(len(parents), np.int64), np.empty(len(parents), np.uint32)
    tallies = []
    for length in read_lengths:
        # The piece before has had the reads that lie within the overlap.
        shared_reads = overlap_for(k, read_lengths) - length + 1
        for genome in np.unique(genomes.nodes).tolist():
            called = np.zeros(len(parents), np.int64)
            for piece in np.flatnonzero(genomes.nodes == genome).tolist():
                own = slice(*stretches.edges[piece : piece + 2])
                if own.start < own.stop:
                    load("kraken_calls").call_windows(
                        stretches.nodes[own], stretches.ends[own],
                        shared_reads if starts[piece] else 0, length - k + 1,
                        parents, hits, found, called,
                    )  # fmt: skip
            nodes = np.flatnonzero(called).tolist()
            tallies += [(length, node, genome, int(called[node])) for node in nodes]
    advance(1)
    return tallies


def simulate(
    genomes: Sequence[Genomes],
    read_lengths: list[int],
    scheme: Scheme,
    taxonomy: Taxonomy,
    table: Table,
    steps: Steps,
) -> dict[int, Counter[tuple[int, int]]]:
    """Count, for each length, the reads of each pair of ids: a taxon's and a genome's."""
    answers = ranges.look_up([own.chunk for own in genomes], scheme, table, steps)
    shared = scheme.k, read_lengths, taxonomy.parents, answers
    reads = {length: Counter[tuple[int, int]]() for length in read_lengths}
    ids = taxonomy.ids.tolist()
    for tallies in steps.run("Classifying", _call_all, list(enumerate(genomes)), *shared):
        for length, node, genome, count in tallies:
            reads[length][ids[node], ids[genome]] += count
    return reads
