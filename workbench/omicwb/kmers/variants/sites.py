"""Find the sites of some tables, and add up the sites and the SNPs of each pair of samples.

A block of 32 tables is walked side by side, so each k-mer goes to the shuffle once for the block,
with the samples that have it. There it meets the k-mers that have the same flanks. One walk over
all the tables could not hold a row group of each, and would read them again and again.
"""

import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import UsageError
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.samples import kmer_groups
from omicwb.kmers.scan.aligned_ranges import Walk
from omicwb.kmers.shuffle import plan, spill
from omicwb.kmers.shuffle.spill import Level, Records, Shuffle, SpillWriter, Stretch
from omicwb.kmers.shuffle.table_writer import sizes_for
from omicwb.kmers.variants import alignment, pair_sums
from omicwb.kmers.variants.pair_sums import Ints, Sets
from omicwb.lake.scratch.spill import SpilledBatch

BASES = 4
BLOCK_SAMPLES = 32
CELL_BYTES = 48  # two squares of sums, of two tasks and of their total
CHUNK_RECORDS = 1 << 14  # so that their index stays in the cache
CHUNK_BLOCKS = 1 << 18  # of samples, in the sets of one base at all the sites of a chunk
MEMORY_PER_WINDOW_ROW = 1024  # bytes, of which grouping the row takes about an eighth
ROWS_PER_RECORD = 4  # a guess for sizing buckets: 1 for unrelated samples, and 32 for an outbreak


class Totals(NamedTuple):
    """Squares of the sites that each pair shares and of its SNPs, and any alignment's tiles."""

    shared: Ints
    snps: Ints
    tiles: list[SpilledBatch]


@dataclass(frozen=True)
class _Sums:
    """What some tasks found. `pairs` has the sums of shared sites, and then those of SNPs."""

    pairs: Ints
    tiles: list[SpilledBatch]

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.pairs + other.pairs, self.tiles + other.tiles)


def _with_one_middle(middles: Sets) -> Sets:
    """Find the samples that have one middle at each site. Several mean a repeat or a mixture."""
    a, c, g, t = middles
    several = (a & c) | (g & t) | ((a | c) & (g | t))
    single: Sets = (a | c | g | t) & ~several
    return single


@dataclass(frozen=True)
class _Search:
    """The tasks on each side of the shuffle."""

    spec: Spec
    min_counts: Ints
    aligned_samples: int | None
    """How many samples must have a site for it to be in the alignment, if one is wanted."""
    batch_records: int
    scratch: str

    @property
    def _blocks(self) -> int:
        return math.ceil(len(self.min_counts) / BLOCK_SAMPLES)

    @property
    def chunk_records(self) -> int:
        """How many records are made into sites at once."""
        return min(CHUNK_RECORDS, CHUNK_BLOCKS // self._blocks)

    def split_kmers(self, block: int, walk: Walk, level: Level) -> Shuffle:
        """Spill the split k-mers of one walk over a block of tables."""
        prefix = f"{self.scratch}/{uuid.uuid4().hex}"
        writer = SpillWriter(self.spec, level, prefix, self.batch_records, supermers=False)
        append = self.spec.kernels("split_kmers").append
        min_counts = self.min_counts[block * BLOCK_SAMPLES :][:BLOCK_SAMPLES]
        filters = kmer_groups.Filters(int(min_counts.min()))
        for _, tables in walk:
            rows = kmer_groups.group(self.spec, tables, filters)
            columns = rows.kmers.view(np.uint8), rows.starts, rows.samples, rows.counts
            writer.fill(append, *columns, min_counts, block, self.spec.k)
        return writer.close()

    def _chunks(self, shuffle: Shuffle, stretch: Stretch) -> Iterator[Records]:
        """Yield the records of a few whole buckets at a time."""
        interleave = self.spec.kernels("buckets").interleave
        batches = spill.read_batches(self.spec, shuffle.files, stretch, self.batch_records)
        for _, batch, bounds in batches:
            for first, stop, size in spill.cut_batches(bounds.sum(axis=1), self.chunk_records):
                chunk = self.spec.new_records(size)
                interleave(batch, bounds[first : stop + 1].reshape(-1), len(shuffle.files), chunk)
                yield chunk
            advance(len(batch))

    def _sites(self, chunk: Records) -> tuple[NDArray[np.uint64], Sets]:
        """Give the flanks of each site, and the samples of each `middles[base, site]`."""
        kernels = self.spec.kernels("split_kmers")
        slots = np.zeros(1 << (4 * len(chunk)).bit_length(), np.uint32)
        flanks = np.empty((len(chunk), self.spec.words), np.uint64)
        sites = np.empty(len(chunk), np.uint32)
        count = kernels.number_sites(chunk, slots, flanks, sites)
        middles = np.zeros((BASES, count, self._blocks), np.uint32)
        kernels.mark_middles(chunk, sites, self._blocks, middles.reshape(-1))
        return flanks[:count], middles

    def _columns(self, flanks: NDArray[np.uint64], middles: Sets) -> alignment.Letters:
        """Spell some sites, in an order that does not depend on how the work was divided."""
        keys = np.empty(len(flanks), np.uint32)
        self.spec.kernels("split_kmers").find_keys(flanks, keys)
        order = np.lexsort([*flanks.T, keys])
        return alignment.spell(middles[:, order], len(self.min_counts))

    def _add_up(self, chunks: Iterator[Records], pairs: Ints) -> Iterator[alignment.Letters]:
        """Add each chunk to `pairs`, and yield its columns of the alignment."""
        shared, snps = pairs
        for chunk in chunks:
            flanks, middles = self._sites(chunk)
            single = _with_one_middle(middles)
            pair_sums.add_sets(shared, single)

            # Two samples differ at a site if both have it, and no allele has them both.
            alleles = middles & single
            variable = np.flatnonzero(alleles.any(axis=2).sum(axis=0, dtype=np.uint8) > 1)
            pair_sums.add_sets(snps, single[variable])
            pair_sums.add_sets(snps, np.concatenate(alleles[:, variable]), -1)

            if self.aligned_samples is not None:
                core = variable[pair_sums.sizes_of(single[variable]) >= self.aligned_samples]
                yield self._columns(flanks[core], middles[:, core])

    def compare_sites(self, shuffle: Shuffle, stretch: Stretch) -> _Sums:
        """Add up the sites of some buckets."""
        pairs = np.stack([pair_sums.new_sums(len(self.min_counts))] * 2)
        columns = self._add_up(self._chunks(shuffle, stretch), pairs)
        tiles = alignment.keep(columns, f"{self.scratch}/{uuid.uuid4().hex}")
        return _Sums(pairs, tiles)


def check_memory(samples: int, runner: Runner) -> None:
    """Refuse more samples than a thread has room for, before any is counted."""
    needed = 2 * CELL_BYTES * samples**2 + plan.FIXED_MEMORY
    if needed > runner.task_memory:
        raise UsageError(
            f"the SNPs of {samples:,} samples need {math.ceil(needed / 10**6):,} MB a thread;"
            " raise --memory, or lower --threads"
        )


def _narrowed(walk: Walk, runner: Runner) -> Walk:
    """Shrink a walk's windows if memory is short, since the spill needs its share beside them."""
    most_rows = runner.task_memory // (MEMORY_PER_WINDOW_ROW * walk.spec.words)
    return replace(walk, window_rows=min(walk.window_rows, most_rows))


def compare_tables(
    tables: list[StoredKmers],
    min_counts: list[int],
    aligned_samples: int | None,
    runner: Runner,
    scratch: str,
) -> Totals:
    """Compare `aligned` tables, each of which has some k-mer that reaches its `min_counts`."""
    spec, rows = tables[0].spec, sum(map(len, tables))
    likely_records = max(rows // ROWS_PER_RECORD, *map(len, tables))
    # The sums' memory is set aside throughout, since a process keeps much of what it frees.
    runner = replace(runner, task_memory=runner.task_memory - CELL_BYTES * len(tables) ** 2)
    spill_memory = (runner.task_memory - plan.FIXED_MEMORY) // 3  # the rest holds row groups
    sizes = sizes_for(spec, plan.FIXED_MEMORY + spill_memory, likely_records)
    search = _Search(spec, np.array(min_counts), aligned_samples, sizes.batch_records, scratch)
    bits = (likely_records // search.chunk_records).bit_length()
    level = Level.top(min(max(bits, 1), plan.MOST_INDEX_BITS))

    pa.default_memory_pool().release_unused()  # it may hold what counting used
    graph = Graph()
    writer_bytes = sizes.batch_records * (2 * spec.record_bytes + 8)
    blocks = [tables[at : at + BLOCK_SAMPLES] for at in range(0, len(tables), BLOCK_SAMPLES)]
    per_block = replace(runner, threads=math.ceil(runner.threads / len(blocks)))
    spills = [
        graph.add(search.split_kmers, number, _narrowed(walk, runner), level)
        for number, block in enumerate(blocks)
        for walk in kmer_groups.plan(block, per_block, writer_bytes)
    ]
    [shuffle] = runner.run(graph, [graph.reduce(Shuffle.merge, spills)], "Pairing", rows, " k-mers")
    if shuffle.sizes.max() > sizes.bucket_records:
        raise UsageError(
            "these samples have too many k-mers for one thread's memory; raise --memory, or lower"
            " --threads"
        )

    pa.default_memory_pool().release_unused()  # it held the row groups
    graph = Graph()
    records = int(shuffle.sizes.sum())
    everything = [(Stretch(level, 0, len(shuffle.sizes)), shuffle)]
    stretches = plan.even_tasks(everything, plan.task_records(records, runner.threads, sizes))
    spilled = graph.share(shuffle)
    results = [graph.add(search.compare_sites, spilled, stretch) for [stretch] in stretches]
    [sums] = runner.run(graph, [graph.add_up(results)], "Comparing", records, " k-mers")
    shared, snps = map(pair_sums.square_of, sums.pairs)
    return Totals(shared, snps, sums.tiles)
