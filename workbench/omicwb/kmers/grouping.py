"""The rows of many samples, gathered by k-mer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.kmers.rows import Rows
from omicwb.kmers.spec import Spec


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


def group(spec: Spec, tables: Sequence[Rows], filters: Filters) -> Grouped:
    kernels, bounds = spec.kernels("grouping"), np.cumsum([0, *map(len, tables)]).tolist()
    size = bounds[-1]
    slots = np.zeros(1 << (2 * size + 1).bit_length(), np.uint32)
    kmers, sizes = np.empty((size + 1, spec.words), np.uint64), np.zeros(size + 1, np.uint32)
    numbers, used = np.empty(size, np.uint32), 0
    present = [
        (sample, rows, numbers[start:stop])
        for sample, (rows, (start, stop)) in enumerate(zip(tables, pairwise(bounds), strict=True))
        if start < stop
    ]
    wanted = filters.min_count, (1 << 32) // filters.scaled
    for _, rows, own in present:
        used = kernels.number_kmers(
            rows.stored, rows.counts, spec.k, *wanted, slots, kmers, sizes, used, own
        )
    stored, starts = np.empty(kmers[: used + 1].nbytes, np.uint8), np.empty(used + 1, np.int64)
    kept = kernels.keep_kmers(
        kmers[:used], spec.k, filters.min_samples, filters.max_samples, sizes, stored, starts
    )
    samples, counts = (np.empty(starts[kept] + 1, kind) for kind in (np.uint32, np.int64))
    for sample, rows, own in present:
        kernels.deal_rows(own, rows.counts, sample, sizes, samples, counts)
    packed = stored[: kept * spec.stored_bytes].view(spec.dtype).copy()
    return Grouped(packed, starts[: kept + 1].copy(), samples[1:], counts[1:])
