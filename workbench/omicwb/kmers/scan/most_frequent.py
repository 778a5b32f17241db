"""The most frequent k-mers of a table."""

import sys

import numpy as np

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import whole_number
from omicwb.kmers.model.rows import Rows, read_groups
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.lake.store.table import PartFile


def _best(spec: Spec, least: int, ties: int, *many: Rows) -> Rows:
    """The rows above count `least`, and the alphabetically first `ties` of those at it."""
    level = np.concatenate([rows.kmers[rows.counts == least] for rows in many])
    if len(level) > ties:
        level.partition(ties)
        level = level[:ties]
    above = [rows[rows.counts > least] for rows in many]
    return Rows.join(spec, *above, Rows(spec, level, np.full(len(level), least, np.int64)))


def _best_of_parts(spec: Spec, least: int, ties: int, parts: list[PartFile]) -> Rows:
    kept: list[Rows] = [Rows.join(spec)]
    for file in parts:
        for rows in read_groups(spec, file):
            kept.append(_best(spec, least, ties, rows))
            if sum(map(len, kept[1:])) > len(kept[0]):
                kept = [_best(spec, least, ties, *kept)]
            advance(len(rows))
    return _best(spec, least, ties, *kept)


def top(table: StoredKmers, n: int, runner: Runner) -> Rows:
    n = whole_number("-n", n, 0, sys.maxsize)
    spec, parts, spectrum = table.spec, table.parts, table.spectrum()
    if not n or not spectrum:
        return Rows.join(spec)
    above = 0
    for least in sorted(spectrum, reverse=True):
        ties = n - above
        above += spectrum[least]
        if above >= n:
            break
    parts = [file for file in parts if file.part.properties["max_count"] >= least]
    graph = Graph()
    # Each task's result may hold `n` rows, so there is just one for each thread.
    tasks = min(runner.threads, len(parts))
    results = [graph.add(_best_of_parts, spec, least, ties, parts[i::tasks]) for i in range(tasks)]
    total = sum(file.part.rows for file in parts)
    rows: Rows = runner.run(
        graph, [graph.reduce(_best, results, spec, least, ties)], "Ranking", total, " k-mers"
    )[0]
    return rows[np.lexsort((rows.kmers, -rows.counts))]
