"""Write and read indexed spill files, which are the shuffle between splitting and counting.

Files hold their own bucket bounds, so the driver needs only their names and each bucket's total.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.progress import advance
from omicwb.kernels import layout as L
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import spillfile
from omicwb.kmers.shuffle.spillfile import BOUND, SUM
from omicwb.lake.fs import files
from omicwb.lake.scratch.receipts import Receipt

Records = NDArray[np.uint64]
Ints = NDArray[np.int64]

_SUB_BITS = 32 - L.KEY_BITS


@dataclass(frozen=True)
class Level:
    """A range of places, cut into 2**index_bits buckets of 2**place_bits places each.

    Records are keyed by the high half of their place, the minimizer's hash, until a level
    lies within one minimizer. From there on they are single k-mers, keyed by the low half.
    """

    index_bits: int
    place_bits: int
    first_place: int = 0

    @classmethod
    def top(cls, index_bits: int) -> "Level":
        """Make the level that covers every place."""
        return cls(index_bits, 64 - index_bits)

    @property
    def is_top(self) -> bool:
        """Whether this level covers every place."""
        return self.index_bits + self.place_bits == 64

    @property
    def by_second_hash(self) -> bool:
        """Whether this level lies within one minimizer."""
        return self.place_bits < 32

    @property
    def key_bits(self) -> int:
        """The bits of a key that vary within one bucket."""
        return self.place_bits % 32

    @property
    def can_split(self) -> bool:
        """Whether a bucket has more than one place."""
        return self.place_bits > 0

    def place(self, bucket: int, offset: int = 0) -> int:
        """Work out the place of an offset within a bucket, as `count_buckets` reckons it."""
        within = offset >> 32 if self.by_second_hash else offset
        return self.first_place + (bucket << self.place_bits) + within

    def inside(self, bucket: int) -> "Level":
        """Make the level that divides one bucket of this one."""
        bits = min(self.key_bits or 32, _SUB_BITS)
        return Level(bits, self.place_bits - bits, self.place(bucket))


@dataclass(frozen=True)
class Stretch:
    """Buckets `first` to `stop` of a level."""

    level: Level
    first: int
    stop: int

    @property
    def first_place(self) -> int:
        """The first place of the first bucket."""
        return self.level.place(self.first)

    @property
    def last_place(self) -> int:
        """The last place of the last bucket."""
        return self.level.place(self.stop) - 1


@dataclass(frozen=True)
class Shuffle:
    """The spill files of a level, and the records in each bucket over all of them."""

    level: Level
    files: list[str]
    sizes: Ints

    @classmethod
    def merge(cls, *shuffles: "Shuffle") -> "Shuffle":
        """Join what several tasks have spilled at one level."""
        urls = [url for shuffle in shuffles for url in shuffle.files]
        return cls(shuffles[0].level, urls, np.sum([shuffle.sizes for shuffle in shuffles], axis=0))

    def encode(self) -> list[Any]:
        """Describe the files for a receipt."""
        return [names(self.files), self.sizes.tolist()]

    @classmethod
    def decode(cls, level: Level, receipt: Receipt, content: list[Any]) -> "Shuffle":
        """Read what `encode` gave, for the files beside `receipt`."""
        file_names, sizes = content
        urls = [f"{receipt.folder}/{name}" for name in file_names]
        return cls(level, urls, np.array(sizes, np.int64))


def collapse_tables(spec: Spec) -> tuple[NDArray[np.uint32], Records, Ints]:
    """Allocate the work arrays with which kernels collapse identical super-mers."""
    slots = np.empty(8 * L.COLLAPSE_SLICE, np.uint32)
    return slots, spec.new_records(L.COLLAPSE_SLICE), np.empty(L.COLLAPSE_SLICE, np.int64)


class SpillWriter:
    """Gathers records, and writes a spill file whenever it has `capacity` of them."""

    def __init__(
        self, spec: Spec, level: Level, prefix: str, capacity: int, supermers: bool = True
    ) -> None:
        self._supermers = supermers
        self._spec = spec
        self._level = level
        self._prefix = prefix
        self._records = spec.new_records(capacity)
        self._keys = np.empty(capacity, np.uint32)
        self._spare = np.empty_like(self._records), np.empty_like(self._keys)
        self._state = np.zeros(3, np.int64)
        self._files: list[str] = []
        self._sizes = np.zeros(1 << level.index_bits, np.int64)

    @property
    def kmers(self) -> int:
        """The number of k-mers that kernels have cut so far."""
        return int(self._state[L.CUT_KMERS])

    def fill(self, kernel: Callable[..., int], *args: Any) -> None:
        """Run a kernel that appends records until it has no more."""
        self._state[L.CUT_AT] = 0
        while kernel(*args, self._records, self._keys, self._state):
            self._flush()

    def _flush(self) -> None:
        count = int(self._state[L.CUT_RECORDS])
        bounds = np.empty(len(self._sizes) + 1, np.int64)
        sums = np.empty_like(self._sizes)
        # Only a bucket well over the mean size is likely to hold repeats that can be collapsed.
        crowded = 3 * count // (2 * len(self._sizes)) + 16 if self._supermers else -1
        count = self._spec.kernels("buckets").sort_into_buckets(
            self._records[:count], self._keys, self._level.key_bits, *self._spare,
            crowded, *collapse_tables(self._spec), bounds, sums,
        )  # fmt: skip
        prefix = f"{self._prefix}-{len(self._files)}"
        index = spillfile.make_index(bounds, sums)
        self._files.append(spillfile.write(prefix, index, [self._records[:count]]))
        self._sizes += np.diff(bounds)
        self._state[L.CUT_RECORDS] = 0

    def close(self) -> Shuffle:
        """Write the records that are left, and describe all the files."""
        if self._state[L.CUT_RECORDS]:
            self._flush()
        return Shuffle(self._level, self._files, self._sizes)


def cut_batches(bounds: Ints, limit: int) -> Iterator[tuple[int, int, int]]:
    """Yield `(first, stop, records)` for runs of buckets. One over `limit` is a single bucket."""
    first = 0
    while first < len(bounds) - 1:
        stop = max(int(np.searchsorted(bounds, bounds[first] + limit, "right")) - 1, first + 1)
        yield first, stop, int(bounds[stop] - bounds[first])
        first = stop


def read_batches(
    spec: Spec, urls: Sequence[str], stretch: Stretch, batch_records: int
) -> Iterator[tuple[int, Records, Ints]]:
    """Yield a stretch in batches of whole buckets, as `(first bucket, records, bounds)`.

    `bounds[b, f]` is where the batch's bucket b of file f starts in `records`. The memory of
    `records` is used again for the next batch.
    """
    indexes = spillfile.read_indexes(urls, stretch.first, stretch.stop)
    index = indexes[..., BOUND]
    batches = list(cut_batches(index.sum(axis=0), batch_records))
    memory = spec.new_records(max(size for _, _, size in batches))
    for first, stop, size in batches:
        lengths = index[:, stop] - index[:, first]
        starts = np.cumsum(lengths) - lengths
        buckets = 1 << stretch.level.index_bits
        spillfile.read_records(urls, buckets, index[:, first], lengths, memory[:size])
        spillfile.check(spec, urls, indexes[:, first : stop + 1], memory[:size])
        bounds = index[:, first : stop + 1].T + (starts - index[:, first])
        yield stretch.first + first, memory[:size], np.ascontiguousarray(bounds)


def read_bucket(
    spec: Spec, urls: Sequence[str], level: Level, bucket: int, limit: int
) -> Iterator[Records]:
    """Read one bucket of any size, `limit` records at a time. Damage may show only at its end."""
    for url, index in zip(urls, spillfile.read_indexes(urls, bucket, bucket + 1), strict=True):
        start, end = index[:, BOUND].tolist()
        unseen = np.diff(index[:, SUM])
        for at in range(start, end, limit):
            records = spec.new_records(min(limit, end - at))
            firsts, counts = np.array([[at], [len(records)]])
            spillfile.read_records([url], 1 << level.index_bits, firsts, counts, records)
            unseen -= spillfile.bucket_sums(spec, records, np.array([0, len(records)]))
            if at + limit >= end and unseen.any():
                raise spillfile.lost(url)
            yield records


def _in_bucket_order(
    spec: Spec, urls: list[str], stretch: Stretch, limit: int
) -> Iterator[Records]:
    if stretch.stop - stretch.first == 1:
        yield from read_bucket(spec, urls, stretch.level, stretch.first, limit)
        return
    for _, records, bounds in read_batches(spec, urls, stretch, limit):
        out = np.empty_like(records)
        spec.kernels("buckets").interleave(records, bounds.reshape(-1), len(urls), out)
        yield out


def merge_files(
    spec: Spec, level: Level, urls: list[str], batch_records: int, receipt: Receipt
) -> str:
    """Make one spill file of several, and remove those."""

    def in_order(bounds: Ints) -> Iterator[Records]:
        for first, stop, size in cut_batches(bounds, batch_records):
            yield from _in_bucket_order(spec, urls, Stretch(level, first, stop), batch_records)
            advance(size)

    if not (done := receipt.read()):
        buckets = 1 << level.index_bits
        index = np.zeros((buckets + 1, 2), np.int64)
        for url in urls:
            index += spillfile.read_indexes([url], 0, buckets)[0]
        merged = spillfile.write(receipt.prefix, index, in_order(index[:, BOUND]))
        done = {"merged": merged.removeprefix(receipt.prefix), "inputs": names(urls)}
        receipt.write(done)
    with files.explained("remove scratch files"):
        for url in urls:
            files.remove(url)
    return receipt.prefix + str(done["merged"])


def names(urls: Sequence[str]) -> list[str]:
    """Give the files' own names for a receipt, which must not hold a password from a URL."""
    return [url.rsplit("/", 1)[1] for url in urls]
