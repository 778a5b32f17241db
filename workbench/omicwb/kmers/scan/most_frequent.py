"""Find the most frequent k-mers of a table."""

import sys
from collections.abc import Iterable, Iterator

import numpy as np

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import whole_number
from omicwb.kmers.model.rows import Rows, read_parts
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.scan.alphabetical import sorted_rows
from omicwb.kmers.scan.lookup import Counts
from omicwb.lake.fs.files import PathLike
from omicwb.lake.scratch.spill import Spill
from omicwb.lake.store.table import PartFile

COUNT_BYTES = 8
COPIES = 8  # of the best rows, as a task keeps, merges and sorts them


def _best(spec: Spec, least: int, ties: int, *many: Rows) -> Rows:
    """Keep the rows above count `least`, and the alphabetically first `ties` of those at it."""
    tied = np.concatenate([rows.kmers[rows.counts == least] for rows in many])
    if len(tied) > ties:
        tied.partition(ties)
        tied = tied[:ties]
    above = [rows[rows.counts > least] for rows in many]
    return Rows.join(spec, *above, Rows(spec, tied, np.full(len(tied), least, np.int64)))


def _best_of_parts(spec: Spec, least: int, ties: int, parts: list[PartFile]) -> Rows:
    best = Rows.join(spec)
    newer: list[Rows] = []
    for rows in read_parts(spec, parts):
        newer.append(_best(spec, least, ties, rows))
        if sum(map(len, newer)) > len(best):
            best = _best(spec, least, ties, best, *newer)
            newer = []
        advance(len(rows))
    return _best(spec, least, ties, best, *newer)


def _cutoff(spectrum: dict[int, int], n: int) -> tuple[int, int]:
    """Find the lowest count among the top `n` k-mers, and how many of them may have it."""
    counts = sorted(spectrum, reverse=True)
    for count in counts[:-1]:
        if spectrum[count] >= n:
            return count, n
        n -= spectrum[count]
    return counts[-1], n


def _parts_with(table: StoredKmers, least: int) -> list[PartFile]:
    return [file for file in table.parts if file.part.properties["max_count"] >= least]


def top(table: StoredKmers, n: int, runner: Runner) -> Rows:
    """Find the `n` most frequent k-mers, highest first, with ties in alphabetical order.

    The histogram gives the lowest count that qualifies, so most parts are never read.
    """
    n = whole_number("-n", n, 0, sys.maxsize)
    spec = table.spec
    if not n or not len(table):
        return Rows.join(spec)
    least, ties = _cutoff(table.spectrum(), n)
    parts = _parts_with(table, least)
    graph = Graph()
    # Each task's result may hold `n` rows, so there is just one for each thread.
    tasks = min(runner.threads, len(parts))
    results = [graph.add(_best_of_parts, spec, least, ties, parts[i::tasks]) for i in range(tasks)]
    best = graph.reduce(_best, results, spec, least, ties)
    total = sum(file.part.rows for file in parts)
    rows: Rows = runner.run(graph, [best], "Ranking", total, " k-mers")[0]
    return rows[np.lexsort((rows.kmers, -rows.counts))]


def top_batches(
    table: StoredKmers, n: int, runner: Runner, scratch: PathLike | None = None
) -> Iterator[Rows]:
    """Yield the rows of `top` in batches, within the runner's memory however large `n` is."""
    n = min(whole_number("-n", n, 0, sys.maxsize), len(table))
    spec = table.spec
    most_rows = runner.task_memory // (COPIES * (spec.stored_bytes + COUNT_BYTES))
    if n <= most_rows:
        yield top(table, n, runner)
        return
    least, _ = _cutoff(table.spectrum(), n)
    counts, band_of = _bands(table.spectrum(), least, most_rows)
    if runner.client is not None:
        runner = Runner.local(progress=runner.progress)  # as for a sorted dump
    parts = _parts_with(table, least)
    with Spill(scratch) as spill:
        for kept in sorted_rows(spec, parts, runner, scratch, min_count=least):
            for batch in kept.to_arrow().to_batches():  # one, or none if no row is kept
                spill.distribute(batch, band_of[np.searchsorted(counts, kept.counts)])
        for band in spill.partitions:
            batches: Iterable[Rows] = (Rows.from_arrow(spec, batch) for batch in spill.read(band))
            if np.count_nonzero(band_of == band) > 1:
                whole = Rows.join(spec, *batches)
                batches = [whole[np.argsort(-whole.counts, kind="stable")]]
            for rows in batches:
                yield rows[:n]
                n = max(n - len(rows), 0)


def _bands(spectrum: dict[int, int], least: int, most_rows: int) -> tuple[Counts, Counts]:
    """Group the counts from `least` up into bands, which are numbered from the highest down.

    A band either fits in memory, or has only one count and so needs no sorting by count.
    Returns the counts in rising order, and the band of each.
    """
    counts = sorted(count for count in spectrum if count >= least)
    bands = []
    band = rows = 0
    for count in reversed(counts):
        if rows + spectrum[count] > most_rows:
            band += 1
            rows = 0
        rows += spectrum[count]
        bands.append(band)
    return np.array(counts), np.array(bands[::-1])
