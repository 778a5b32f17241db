"""Size the pieces, buffers and tasks of a count from its input, its threads and its memory."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from omicwb.kernels.layout import KEY_BITS
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle.spill import Shuffle, Stretch
from omicwb.lake.readers.sequences.sources import BLOCK_SIZE

MIB = 1 << 20
MOST_TASKS_PER_THREAD = 10
LEAST_TASKS_PER_THREAD = 2
LEAST_INDEX_BITS = 32 - KEY_BITS
WORTHWHILE_READ = MIB
LEAST_DISK_READ = 32 << 10  # below these, reads cost more than copying the spill once would
LEAST_REMOTE_READ = 512 << 10
MOST_MERGED = 64
FIXED_MEMORY = 24 * MIB  # of one task: blocks of text, hash tables and Parquet's buffers


@dataclass(frozen=True)
class Sizes:
    """Sizes change speed and memory, never counts. Tests shrink them to reach every edge."""

    piece_bytes: int
    """Text per splitting task."""
    index_bits: int
    """A spill file has 2**index_bits buckets."""
    run_records: int
    """Records per spill file."""
    batch_records: int
    """Records that a counting task reads at once."""
    bucket_records: int
    """The most that a counting task can hold of one bucket. A larger one is split again."""
    bin_rows: int
    """The most distinct k-mers in a bin, a power of two."""
    group_rows: int
    """Rows per Parquet row group."""
    least_task_records: int = 100_000
    block_bytes: int = BLOCK_SIZE


def _run_records(spec: Spec, records: float, most: int) -> int:
    """Reads number files x batches. Growing both as the root of the spill keeps each read large."""
    wanted = max(math.sqrt(records * spec.record_bytes * WORTHWHILE_READ), 16 * MIB)
    return min(int(wanted) // spec.record_bytes, most)


def sorting_rows(spec: Spec, rows: int, task_memory: int) -> int:
    """Rows per spill file and per sorted batch. Sorting holds a batch up to six times over."""
    most = (task_memory - FIXED_MEMORY) // (6 * spec.record_bytes)
    return _run_records(spec, rows, most)


def _share(total: int, threads: int, full_buffer: int) -> int:
    """Many tasks end evenly, but tasks that do not fill their buffers make reads small."""
    rounds = total // (threads * max(full_buffer, 1))
    rounds = min(max(rounds, LEAST_TASKS_PER_THREAD), MOST_TASKS_PER_THREAD)
    return -(-total // (threads * rounds))


def letters_per_record(spec: Spec) -> float:
    return 64 if spec.tally_size else min(spec.k - spec.m + 2, 2 * spec.longest_supermer) / 2


def choose_sizes(spec: Spec, text_bytes: int, threads: int, task_memory: int) -> Sizes:
    usable = task_memory - FIXED_MEMORY
    records = max(text_bytes / 2 / letters_per_record(spec), 1)  # as if FASTQ
    bin_rows = 1 << min(int(math.log2(usable / 8 / (8 * spec.words + 16))), 22)
    most = int(usable * 0.8) // (2 * spec.record_bytes + 8)
    run = _run_records(spec, records, most)
    run_text = int(run * text_bytes / records)
    piece = min(_share(text_bytes, threads, run_text), max(1 << 30, 8 * run_text))
    # Emptying a tally takes as long as reading a few hundred bytes for each of its counters.
    least_piece = max(min(256 * spec.tally_size, text_bytes // threads + 1), 4 * MIB)
    return Sizes(
        piece_bytes=max(piece, least_piece),
        index_bits=min(max(math.ceil(math.log2(8 * records / most)), LEAST_INDEX_BITS), 18),
        run_records=run,
        batch_records=run,
        bucket_records=most,
        bin_rows=bin_rows,
        group_rows=(1 << 17) // (1 << (spec.words - 1).bit_length() // 2),
    )


def records_in(stretches: list[tuple[Stretch, Shuffle]]) -> int:
    return sum(int(shuffle.sizes[s.first : s.stop].sum()) for s, shuffle in stretches)


def task_records(total: int, threads: int, sizes: Sizes) -> int:
    even = _share(total, threads, sizes.batch_records)
    return max(min(even, max(2 * sizes.batch_records, 8_000_000)), sizes.least_task_records)


def files_per_merge(count: int, batch_bytes: int, remote: bool) -> int:
    """How many spill files to make into one, so that a batch reads enough from each."""
    least = LEAST_REMOTE_READ if remote else LEAST_DISK_READ
    if count <= MOST_MERGED or batch_bytes // count >= least:
        return 1
    return min(math.ceil(4 * least * count / max(batch_bytes, 1)), MOST_MERGED)


def crowded_buckets(shuffle: Shuffle, per_task: int, sizes: Sizes) -> list[int]:
    """The buckets that would not fit in memory, or would make one task much the longest."""
    if not shuffle.level.can_split:
        return []
    usual = 4 * int(shuffle.sizes.mean()) if shuffle.level.is_top else 0
    limit = min(max(per_task // 4, usual, sizes.least_task_records), sizes.bucket_records)
    return [int(bucket) for bucket in np.flatnonzero(shuffle.sizes > limit)]


def even_tasks(stretches: list[tuple[Stretch, Shuffle]], per_task: int) -> list[list[Stretch]]:
    """Cut buckets, given in place order, into tasks with nearly equal numbers of records."""
    ends = np.cumsum(np.concatenate([shuffle.sizes[s.first : s.stop] for s, shuffle in stretches]))
    middles = ends - np.diff(ends, prepend=0) / 2
    count = max(math.ceil(ends[-1] / per_task), 1)
    cuts = np.searchsorted(middles, np.arange(1, count) * (ends[-1] / count))
    bounds = sorted({0, *cuts.tolist(), len(ends)})
    starts = np.cumsum([0] + [s.stop - s.first for s, _ in stretches]).tolist()
    tasks = []
    for low, high in pairwise(bounds):
        task = []
        for i in range(
            int(np.searchsorted(starts, low, "right")) - 1, int(np.searchsorted(starts, high))
        ):
            stretch, shift = stretches[i][0], stretches[i][0].first - starts[i]
            task.append(
                Stretch(
                    stretch.level, max(low, starts[i]) + shift, min(high, starts[i + 1]) + shift
                )
            )
        tasks.append(task)
    return tasks
