"""Run the steps of a shuffle as graphs, whose tasks leave receipts so that a rerun skips them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.kmers.filtering.record_output import Mates, SpilledRecords, write_chunk
from omicwb.kmers.taxa.database.minimizers import Scheme
from omicwb.lake.readers.sequences.records import Records
from omicwb.lake.scratch.receipts import Receipt
from omicwb.lake.scratch.spill import SpilledBatch

LEAST_CHUNK_BYTES, MOST_CHUNK_BYTES = 1 << 20, 256 << 20
CHUNKS_PER_THREAD = 4
# What a task holds: for each byte of its chunk, and for each minimizer there.
TEXT_COPIES, MINIMIZER_BYTES = 5, 28

Chunk = list[SpilledRecords]
"""Some consecutive records of a file, and those of their mates if they have any."""


def chunk_size(scheme: Scheme, text_bytes: int, runner: Runner) -> int:
    """Choose the bytes of a chunk: as many as memory allows, while every thread has work."""
    affordable = int(runner.task_memory / (TEXT_COPIES + MINIMIZER_BYTES * scheme.density))
    fair = text_bytes // (CHUNKS_PER_THREAD * runner.threads)
    return max(min(affordable, fair, MOST_CHUNK_BYTES), LEAST_CHUNK_BYTES)


def write_chunks(prefix: str, batches: Iterator[Mates], size: int, mates: int) -> list[Chunk]:
    """Write records to chunks of about `size` bytes, in files whose names start with `prefix`."""
    written = (write_chunk(batches, f"{prefix}-{number}", size, mates) for number in count())
    return list(takewhile(bool, written))


def chunks_from(recorded: Iterable[Any]) -> list[Chunk]:
    """Make chunks again from the lists that a receipt holds."""
    return [
        [SpilledRecords(url, [SpilledBatch(*batch) for batch in spilled]) for url, spilled in chunk]
        for chunk in recorded
    ]


def read_chunk(chunk: Chunk) -> list[Records]:
    """Read the records of each mate."""
    return [spilled.read() for spilled in chunk]


def _once(
    task: Callable[..., Any], receipt: Receipt, shared: tuple[Any, ...], item: Any, work: int
) -> Any:
    if done := receipt.read():
        advance(work)
        return done["result"]
    result = task(receipt.prefix, *shared, item)
    receipt.write({"result": result})
    return result


@dataclass(frozen=True)
class Steps:
    """A runner and a scratch folder, whose name stands for all that decides the work."""

    runner: Runner
    folder: str

    def run(
        self,
        label: str,
        task: Callable[..., Any],
        items: Sequence[Any],
        *shared: Any,
        sizes: Sequence[int] | None = None,
    ) -> list[Any]:
        """Call `task(prefix, *shared, item)` for each item, and give what JSON makes of results.

        A task's files are named `prefix`, a hyphen and more. Its `label` must be the folder's only
        one. It reports its progress: its share of `sizes` in bytes, or else 1.
        """
        if not items:
            return []
        graph = Graph()
        held_once = graph.share(shared)
        results = []
        for number, item in enumerate(items):
            receipt = Receipt.of(self.folder, "task", label, number)
            work = sizes[number] if sizes else 1
            results.append(graph.add(_once, task, receipt, held_once, graph.share(item), work))
        total, unit = (sum(sizes), "B") if sizes else (len(items), " chunks")
        return self.runner.run(graph, results, label, total or None, unit)
