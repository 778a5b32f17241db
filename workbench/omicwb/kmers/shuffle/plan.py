"""Size the pieces, buffers and tasks of a count from its input, its threads and its memory."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from omicwb.kernels.layout import BLOCK, KEY_BITS, TALLY_PAGES
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle.spill import Ints, Shuffle, Stretch
from omicwb.lake.readers.sequences.sources import BLOCK_SIZE

MIB = 1 << 20
MOST_TASKS_PER_THREAD = 10
LEAST_TASKS_PER_THREAD = 2
LEAST_INDEX_BITS = 32 - KEY_BITS
WORTHWHILE_READ = MIB
LEAST_DISK_READ = 32 << 10  # below these, reads cost more than copying the spill once would
LEAST_REMOTE_READ = 512 << 10
LEAST_DISK_FILE = 16 * MIB
LEAST_REMOTE_FILE = 64 * MIB  # each counting task makes requests for each file, which cost more
MOST_MERGED = 64
MOST_INDEX_BITS = 18
MOST_BIN_BITS = 22
LARGE_TASK_RECORDS = 8_000_000
LARGE_PIECE = 1 << 30  # bytes of text
GROUP_ROWS = 1 << 17  # for k-mers of one word; wider ones get fewer
TALLIED_LETTERS_PER_RECORD = 64  # a guess, for k-mers that are first counted in an array
CACHED_TALLY = MIB
SMALL_TALLY = 16 * MIB  # which fits any task's memory, and is quick to empty
LARGEST_TALLY = 64 * MIB
TEXT_PER_COUNTER = 8  # bytes that a thread must read, to repay emptying a larger tally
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
    tally_bytes: int = 0
    """If not 0, k-mers are first counted in an array that has a byte for every possible one."""
    least_task_records: int = 100_000
    block_bytes: int = BLOCK_SIZE


def _run_records(spec: Spec, records: float, most: int, remote: bool = False) -> int:
    """Size a spill file. It and the batch grow as the root of the spill, to keep reads large."""
    least = LEAST_REMOTE_FILE if remote else LEAST_DISK_FILE
    wanted = max(math.sqrt(records * spec.record_bytes * WORTHWHILE_READ), least)
    return min(int(wanted) // spec.record_bytes, most)


def sorting_rows(spec: Spec, rows: int, task_memory: int) -> int:
    """Choose the rows of a spill file or a sorted batch, which sorting holds six times over."""
    most = (task_memory - FIXED_MEMORY) // (6 * spec.record_bytes)
    return _run_records(spec, rows, most)


def _share(total: int, threads: int, full_buffer: int) -> int:
    """Size a task. Many tasks end evenly, but those that do not fill a buffer make reads small."""
    rounds = total // (threads * max(full_buffer, 1))
    rounds = min(max(rounds, LEAST_TASKS_PER_THREAD), MOST_TASKS_PER_THREAD)
    return -(-total // (threads * rounds))


def tally_queue_room(tally_bytes: int) -> int:
    """Size the queues of a tally's pages, in k-mers. One that fits the cache has none."""
    return tally_bytes // 8 + TALLY_PAGES * BLOCK if tally_bytes > CACHED_TALLY else 0


def _tally_memory(tally_bytes: int) -> int:
    return tally_bytes + 4 * tally_queue_room(tally_bytes)


def _tally_bytes(spec: Spec, thread_text: int, memory: int) -> int:
    """Size an array of all possible k-mers, or give 0 if k-mers are to go in super-mers."""
    size = max(1 << spec.bits * spec.k, 64)
    if size > LARGEST_TALLY or not spec.hashed or spec.scaled > 1:
        return 0
    pays = thread_text >= TEXT_PER_COUNTER * size and 2 * _tally_memory(size) <= memory
    return size if size <= SMALL_TALLY or pays else 0


def letters_per_record(spec: Spec, tally_bytes: int = 0) -> float:
    """Estimate how many letters of input make one spilled record."""
    if spec.scaled > 1:
        return spec.scaled  # each k-mer that a sketch keeps is a record
    if tally_bytes:
        return TALLIED_LETTERS_PER_RECORD
    return min(spec.k - spec.m + 2, 2 * spec.longest_supermer) / 2


def choose_sizes(
    spec: Spec, text_bytes: int, threads: int, task_memory: int, remote: bool = False
) -> Sizes:
    """Choose the sizes for counting this much text. `remote` says that scratch is on S3."""
    usable = task_memory - FIXED_MEMORY
    tally = _tally_bytes(spec, text_bytes // threads, usable)
    records = max(text_bytes / 2 / letters_per_record(spec, tally), 1)  # as if FASTQ
    bin_rows = 1 << min(int(math.log2(usable / 8 / (8 * spec.words + 16))), MOST_BIN_BITS)
    most = int(usable * 0.8) // (2 * spec.record_bytes + 8)
    beside_tally = max(most - most * _tally_memory(tally) // usable, most // 4)
    run = _run_records(spec, records, beside_tally, remote)
    run_text = int(run * text_bytes / records)
    piece = min(_share(text_bytes, threads, run_text), max(LARGE_PIECE, 8 * run_text))
    # Emptying a tally takes as long as reading a few hundred bytes for each of its counters.
    least_piece = max(min(256 * tally, text_bytes // threads + 1), 4 * MIB)
    return Sizes(
        piece_bytes=max(piece, least_piece),
        index_bits=min(
            max(math.ceil(math.log2(8 * records / most)), LEAST_INDEX_BITS), MOST_INDEX_BITS
        ),
        run_records=run,
        batch_records=run,
        bucket_records=most,
        bin_rows=bin_rows,
        group_rows=GROUP_ROWS // (1 << (spec.words - 1).bit_length() // 2),
        tally_bytes=tally,
    )


def _bucket_sizes(stretch: Stretch, shuffle: Shuffle) -> Ints:
    return shuffle.sizes[stretch.first : stretch.stop]


def records_in(stretches: list[tuple[Stretch, Shuffle]]) -> int:
    """Count the records in some stretches of shuffles."""
    return sum(int(_bucket_sizes(*pair).sum()) for pair in stretches)


def task_records(total: int, threads: int, sizes: Sizes) -> int:
    """Choose how many of `total` records one task should count."""
    even = _share(total, threads, sizes.batch_records)
    return max(
        min(even, max(2 * sizes.batch_records, LARGE_TASK_RECORDS)), sizes.least_task_records
    )


def files_per_merge(count: int, batch_bytes: int, remote: bool) -> int:
    """Choose how many spill files to make into one, so that a batch reads enough from each."""
    least = LEAST_REMOTE_READ if remote else LEAST_DISK_READ
    if count <= MOST_MERGED or batch_bytes // count >= least:
        return 1
    return min(math.ceil(4 * least * count / max(batch_bytes, 1)), MOST_MERGED)


def crowded_buckets(shuffle: Shuffle, per_task: int, sizes: Sizes) -> list[int]:
    """Find the buckets that would not fit in memory, or would make one task much the longest."""
    if not shuffle.level.can_split:
        return []
    usual = 4 * int(shuffle.sizes.mean()) if shuffle.level.is_top else 0
    limit = min(max(per_task // 4, usual, sizes.least_task_records), sizes.bucket_records)
    return [int(bucket) for bucket in np.flatnonzero(shuffle.sizes > limit)]


def even_tasks(stretches: list[tuple[Stretch, Shuffle]], per_task: int) -> list[list[Stretch]]:
    """Cut buckets, given in place order, into tasks with nearly equal numbers of records."""
    sizes = np.concatenate([_bucket_sizes(*pair) for pair in stretches])
    ends = np.cumsum(sizes)
    count = max(math.ceil(ends[-1] / per_task), 1)
    cuts = np.searchsorted(ends - sizes / 2, np.arange(1, count) * (ends[-1] / count))
    # These number the buckets of all the stretches together.
    task_starts = sorted({0, *cuts.tolist(), len(sizes)})
    starts = list(accumulate((stretch.stop - stretch.first for stretch, _ in stretches), initial=0))
    tasks = []
    for low, high in pairwise(task_starts):
        task = []
        for i in range(bisect_right(starts, low) - 1, bisect_left(starts, high)):
            stretch, _ = stretches[i]
            shift = stretch.first - starts[i]
            first, stop = max(low, starts[i]), min(high, starts[i + 1])
            task.append(Stretch(stretch.level, first + shift, stop + shift))
        tasks.append(task)
    return tasks
