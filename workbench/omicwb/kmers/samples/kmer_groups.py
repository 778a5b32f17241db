"""The rows of many samples, gathered by k-mer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Runner
from omicwb.kmers.model.rows import Rows, pooled
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.scan.aligned_ranges import Walk, plan_walks
from omicwb.kmers.shuffle.plan import FIXED_MEMORY
from omicwb.kmers.table import KmerTable


@dataclass(frozen=True)
class Filters:
    """A sample has a k-mer if its count there is `min_count` or more."""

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


def plan(tables: Sequence[KmerTable], runner: Runner, reserved: int = 0) -> list[Walk]:
    """Walks that give all memory to row groups, but for a window's and `reserved` bytes."""
    walks = plan_walks(tables, runner)
    row = walks[0].spec.stored_bytes + 8
    room = runner.task_memory - FIXED_MEMORY - reserved - walks[0].window_rows * (5 * row + 40)
    held = max(room, runner.task_memory // 4) // row // len(tables)
    return [replace(walk, held_rows=held) for walk in walks]


def group(spec: Spec, tables: Sequence[Rows], filters: Filters) -> Grouped:
    kernels, rows = spec.kernels("grouping"), Rows.join(spec, *tables)
    size, bounds = len(rows), np.cumsum([0, *map(len, tables)])
    slots, sizes = pooled(1 << (3 * size // 2).bit_length(), np.uint32), pooled(size + 1, np.uint32)
    kmers = pooled((size + 1) * spec.words, np.uint64).reshape(-1, spec.words)
    numbers, wanted = pooled(size, np.uint32), (filters.min_count, (1 << 32) // filters.scaled)
    slots[:] = sizes[:] = 0
    used = kernels.number_kmers(
        rows.stored, rows.counts, spec.k, *wanted, slots, kmers, sizes, numbers
    )
    stored, starts = pooled(kmers[: used + 1].nbytes, np.uint8), pooled(used + 1, np.int64)
    kept = kernels.keep_kmers(
        kmers[:used], spec.k, filters.min_samples, filters.max_samples, sizes, stored, starts
    )
    samples, counts = (pooled(int(starts[kept]) + 1, kind) for kind in (np.uint32, np.int64))
    kernels.deal_rows(numbers, rows.counts, bounds, sizes, samples, counts)
    packed = stored[: kept * spec.stored_bytes].view(spec.dtype).copy()
    return Grouped(packed, starts[: kept + 1].copy(), samples[1:], counts[1:])
