"""Gather the rows of many samples by k-mer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Runner
from omicwb.kernels.rules import ROOMY_SLOTS
from omicwb.kmers.model import runs
from omicwb.kmers.model.rows import Rows, pooled
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.scan.aligned_ranges import Walk, plan_walks
from omicwb.kmers.shuffle.plan import FIXED_MEMORY

GROUPING_COPIES = 5  # of each row of a window
INDEX_BYTES = 40  # for each row, in the arrays that number its k-mer


@dataclass(frozen=True)
class Filters:
    """Which k-mers to keep. A sample has one if its count there is `min_count` or more."""

    min_count: int = 1
    min_samples: int = 1
    max_samples: int = 1 << 31
    scaled: int = 1


@dataclass(frozen=True)
class Grouped:
    """K-mer i has the rows from `starts[i]` to `starts[i + 1]`, in the order of the samples."""

    kmers: NDArray[Any]
    starts: NDArray[np.int64]
    samples: NDArray[np.uint32]
    counts: NDArray[np.int64]


def plan(
    tables: Sequence[StoredKmers], runner: Runner, reserved: int = 0, wide: bool = False
) -> list[Walk]:
    """Plan walks that give all memory to row groups, but for a window's and `reserved` bytes."""
    walks = plan_walks(tables, runner)
    if wide:
        walks = [walk.widened((runner.task_memory - reserved) // 2) for walk in walks]
    row_bytes = walks[0].spec.stored_bytes + 8
    window_bytes = walks[0].window_rows * (GROUPING_COPIES * row_bytes + INDEX_BYTES)
    room = runner.task_memory - FIXED_MEMORY - reserved - window_bytes
    held_rows = max(room, runner.task_memory // 4) // row_bytes // len(tables)
    return [replace(walk, held_rows=held_rows) for walk in walks]


def grouped_windows(walk: Walk, filters: Filters) -> Iterator[tuple[int, Grouped]]:
    """Yield each window's last place, and its rows as `group` gathers them."""
    first = walk.first
    for last, tables in walk:
        yield last, group(walk.spec, tables, filters, runs.ready_bounds(tables, first, last))
        first = last + 1


def group(
    spec: Spec, tables: Sequence[Rows], filters: Filters, bounds: runs.Edges | None = None
) -> Grouped:
    """Gather one window's rows of each sample by k-mer, leaving out what `filters` reject.

    `bounds` are those of runs, from `runs.ready_bounds`. Without them all rows are one run.
    """
    if bounds is None:
        edges = np.cumsum([0, *map(len, tables)])
        bounds = np.array([edges[:-1], edges[1:]])
    kernels = spec.kernels("grouping")
    rows = Rows.join(spec, *tables)
    size = len(rows)

    # Number the distinct k-mers, and count the samples of each in `sizes`.
    longest_run = int(np.diff(bounds.sum(axis=1)).max())
    wanted = max(min(4 * longest_run, ROOMY_SLOTS), 3 * longest_run // 2, 1)
    slots = pooled(1 << wanted.bit_length(), np.uint32)
    sizes = pooled(size + 1, np.uint32)
    slots[:] = sizes[:] = 0
    kmers = pooled((size + 1) * spec.words, np.uint64).reshape(-1, spec.words)
    numbers = pooled(size, np.uint32)
    min_count, hash_limit = filters.min_count, (1 << 32) // filters.scaled
    used = kernels.number_kmers(
        rows.stored, rows.counts, bounds.ravel(), len(tables), spec.k, min_count, hash_limit,
        slots, kmers, sizes, numbers,
    )  # fmt: skip

    stored = pooled(kmers[: used + 1].nbytes, np.uint8)
    starts = pooled(used + 1, np.int64)
    kept = kernels.keep_kmers(
        kmers[:used], spec.k, filters.min_samples, filters.max_samples, sizes, stored, starts
    )

    # The first cell takes the rows of the k-mers that are left out.
    cells = int(starts[kept]) + 1
    samples, counts = pooled(cells, np.uint32), pooled(cells, np.int64)
    kernels.deal_rows(numbers, rows.counts, bounds.ravel(), len(tables), sizes, samples, counts)
    packed = stored[: kept * spec.stored_bytes].view(spec.dtype).copy()
    return Grouped(packed, starts[: kept + 1].copy(), samples[1:], counts[1:])
