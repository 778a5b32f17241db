"""The task that counts a range of places and writes it as one part."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.kernels import layout as L
from omicwb.kmers.model.rows import GroupWriter, Rows
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle.plan import Sizes
from omicwb.kmers.shuffle.spill import Ints, Level, Records, Stretch, collapse_tables, read_batches
from omicwb.lake.scratch.receipts import Receipt, keep_part, recover_part
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination


@dataclass(frozen=True)
class Counted:
    """`kmers` is all that were counted; `histogram` has only those that were kept."""

    parts: list[Part]
    kmers: int
    histogram: Counter[int]


def merge_counted(*results: Counted) -> Counted:
    histogram: Counter[int] = Counter()
    for result in results:
        histogram.update(result.histogram)
    parts = [part for result in results for part in result.parts]
    return Counted(parts, sum(result.kmers for result in results), histogram)


class _BinCounter:
    """The work arrays of the counting kernel, which fills one row group at a time."""

    def __init__(self, spec: Spec, sizes: Sizes, kept: tuple[int, int], out: GroupWriter) -> None:
        self._spec, self._sizes, self._kept, self._out = spec, sizes, kept, out
        self._kernels = spec.kernels("bins")
        self._state = np.zeros(L.RECORD_STAMP + 1, np.int64)
        self._kmers = np.empty((sizes.group_rows + sizes.bin_rows, spec.words), np.uint64)
        self._counts = np.empty(len(self._kmers), np.int64)
        self._bucket = spec.new_records(0)
        bounds, slots = np.empty(L.MOST_BINS + 1, np.int64), np.zeros(2 * sizes.bin_rows, np.uint32)
        self._state[L.STAMP] = 1  # `slots` is clear, and its pages stay untouched until needed
        self._tables = bounds, *collapse_tables(spec), slots
        self._low_counts = np.zeros(4 * (L.HISTOGRAM_ROWS + 1), np.int64)
        self._high_counts: Counter[int] = Counter()
        self._total = np.zeros(1, np.int64)
        self._order = 32  # rows come bin by bin, so the widest bin says how far they are in order

    def count(self, level: Level, first_bucket: int, records: Records, bounds: Ints) -> None:
        sizes = np.diff(bounds.sum(axis=1))
        largest = int(sizes.max())
        bins = min(int(sizes[sizes > 0].min(initial=largest)) // L.BIN_RECORDS, L.MOST_BINS)
        self._order = min(self._order, 64 - level.place_bits + max(bins - 1, 0).bit_length())
        if largest > len(self._bucket):
            self._bucket = self._spec.new_records(largest)
        state, spec = self._state, self._spec
        state[L.BUCKET] = 0
        while status := self._kernels.count_buckets(
            records, bounds.reshape(-1), bounds.shape[1], level.key_bits, spec.k, spec.canonical,
            self._sizes.group_rows, self._bucket, *self._tables, self._kmers, self._counts, state,
        ):  # fmt: skip
            place = level.place(first_bucket + int(state[L.BUCKET]), int(state[L.OFFSET]))
            if status < 0:
                raise InputError(f"too many k-mers share the place {place:016x}; raise --memory")
            self.write_group(place - 1)

    def write_group(self, last: int) -> None:
        size, spec = int(self._state[L.ROWS]), self._spec
        stored = self._kmers.reshape(-1).view(np.uint8)
        highs = self._low_counts[-4:]
        size = self._kernels.finish_rows(
            self._kmers,
            self._counts[:size],
            spec.k,
            *self._kept,
            stored,
            self._low_counts,
            self._total,
        )
        counts = self._counts[:size]
        if highs.any():
            values, numbers = np.unique(counts[counts >= L.HISTOGRAM_ROWS], return_counts=True)
            self._high_counts.update(dict(zip(values.tolist(), numbers.tolist(), strict=True)))
            highs[:] = 0
        kmers = stored[: size * spec.stored_bytes].view(spec.dtype)
        self._out.write(Rows(spec, kmers, counts, self._order), last)
        self._state[L.ROWS] = 0
        advance(0)

    def finish(self, last: int) -> Counted:
        self.write_group(last)
        low = self._low_counts.reshape(-1, 4).sum(axis=1)
        histogram = Counter({int(count): int(low[count]) for count in np.flatnonzero(low)})
        histogram.update(self._high_counts)
        part = self._out.finish(last, max(histogram, default=0))
        return Counted([part], int(self._total[0]), histogram)


def count_range(
    stretches: list[Stretch],
    spilled: dict[Level, list[str]],
    spec: Spec,
    sizes: Sizes,
    kept: tuple[int, int],
    destination: Destination,
    number: int,
    scratch: str,
) -> Counted:
    """`kept` is the least and the greatest count that the table keeps."""
    start, end = stretches[0], stretches[-1]
    first, last = start.level.place(start.first), end.level.place(end.stop) - 1
    # A range's counts do not depend on which spill files they came from.
    receipt = Receipt.of(scratch, "count", first, last, number)
    if (done := receipt.read()) and (part := recover_part(done["part"], receipt, destination)):
        advance(done["records"])
        return Counted([part], done["kmers"], Counter(dict(done["histogram"])))
    total = 0
    with GroupWriter(spec, destination, number, first) as out:
        counter = _BinCounter(spec, sizes, kept, out)
        for stretch in stretches:
            for bucket, records, bounds in read_batches(
                spec, spilled[stretch.level], stretch, sizes.batch_records
            ):
                counter.count(stretch.level, bucket, records, bounds)
                advance(len(records))
                total += len(records)
        counted = counter.finish(last)
    done = {"kmers": counted.kmers, "histogram": list(counted.histogram.items()), "records": total}
    receipt.write(done | {"part": keep_part(counted.parts[0], receipt, destination)})
    return counted
