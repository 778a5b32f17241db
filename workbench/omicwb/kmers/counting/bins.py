"""Count a range of places, and write it as one part."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.kernels import layout as L
from omicwb.kmers.model.hash_join import LARGEST_COUNT
from omicwb.kmers.model.rows import GroupWriter, Rows
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle.plan import Sizes
from omicwb.kmers.shuffle.spill import Ints, Level, Records, Stretch, collapse_tables, read_batches
from omicwb.kmers.shuffle.table_writer import Written
from omicwb.lake.scratch.receipts import Receipt, keep_part, recover_part
from omicwb.lake.store.parts import Destination


@dataclass(frozen=True)
class Counted(Written):
    """Written parts, and the number of all `kmers` that were counted, whether kept or not."""

    kmers: int


def merge_counted(*results: Counted) -> Counted:
    """Join the results of tasks, which are given in place order."""
    written = Written.merge(*results)
    return Counted(written.parts, written.histogram, sum(result.kmers for result in results))


class _BinCounter:
    """The work arrays of the counting kernel, which fills one row group at a time."""

    def __init__(self, spec: Spec, sizes: Sizes, kept: tuple[int, int], out: GroupWriter) -> None:
        self._spec = spec
        self._sizes = sizes
        self._kept = kept
        self._out = out
        self._kernels = spec.kernels("bins")
        self._state = np.zeros(L.RECORD_STAMP + 1, np.int64)
        self._kmers = np.empty((sizes.group_rows + sizes.bin_rows, spec.words), np.uint64)
        self._counts = np.empty(len(self._kmers), np.int64)
        self._bucket = spec.new_records(0)
        bounds = np.empty(L.MOST_BINS + 1, np.int64)
        slots = np.zeros(2 * sizes.bin_rows, np.uint32)
        self._state[L.STAMP] = 1  # `slots` is clear, and its pages stay untouched until needed
        self._tables = bounds, *collapse_tables(spec), slots
        self._dropped = np.zeros(1, np.int64)
        self._order = 32  # rows come bin by bin, so the widest bin says how far they are in order

    def count(self, level: Level, first_bucket: int, records: Records, bounds: Ints) -> None:
        """Count a batch from `read_batches`, and write each row group that fills."""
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
        if self._kept != (1, LARGEST_COUNT):
            counts = self._counts[:size]
            size = self._kernels.keep_rows(self._kmers, counts, *self._kept, self._dropped)
        stored = self._kmers.reshape(-1).view(np.uint8)
        self._kernels.store_kmers(self._kmers[:size], spec.k, stored)
        kmers = stored[: size * spec.stored_bytes].view(spec.dtype)
        self._out.write(Rows(spec, kmers, self._counts[:size], self._order), last)
        self._state[L.ROWS] = 0
        advance(0)

    def finish(self, last: int) -> Counted:
        self.write_group(last)
        part, histogram = self._out.finish(last)
        kept = sum(count * kmers for count, kmers in histogram.items())
        return Counted([part], histogram, kept + int(self._dropped[0]))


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
    """Count some stretches into part `number`. `kept` is the least and greatest count to keep."""
    first, last = stretches[0].first_place, stretches[-1].last_place
    # A range's counts do not depend on which spill files they came from.
    receipt = Receipt.of(scratch, "count", first, last, number)
    if (done := receipt.read()) and (part := recover_part(done["part"], receipt, destination)):
        advance(done["records"])
        return Counted([part], Counter(dict(done["histogram"])), done["kmers"])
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
