"""Keep Python records in a spill, so that a scan's memory does not grow with its input."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

import pyarrow as pa

from omicwb.lake.fs import files
from omicwb.lake.scratch.spill import Spill, SpilledBatch, write_batches

T = TypeVar("T")

_IN_MEMORY = 1 << 18  # bytes. A scan has several spills at once.


def _encode(records: list[T]) -> pa.RecordBatch:
    """Pack records as a batch of bytes. Only Python reads them, and pickling is quickest."""
    data = pickle.dumps(records, pickle.HIGHEST_PROTOCOL)
    column = pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])
    return pa.RecordBatch.from_arrays([column], ["pickle"])


def _decode(batch: pa.RecordBatch) -> list[T]:
    records: list[T] = pickle.loads(batch.column(0).buffers()[1])
    return records


class Records(Generic[T]):
    """Records in numbered partitions, private to this process until `share` is called."""

    def __init__(self, scratch: files.PathLike | None) -> None:
        self.partitions = 0
        self._spill: Spill | None = Spill(scratch, _IN_MEMORY)
        self._newest: dict[int, list[T]] = {}
        """The last list that was added. It stays as it is, so a small input is never packed."""
        self._shared: list[SpilledBatch] = []

    @property
    def is_shared(self) -> bool:
        """Whether the records can go to another process."""
        return self._spill is None

    def add(self, partition: int, records: list[T]) -> None:
        """Put records at the end of a partition."""
        assert self._spill is not None
        for number, earlier in self._newest.items():
            self._spill.add(_encode(earlier), number)
        self._newest = {partition: records}
        self.partitions = max(self.partitions, partition + 1)

    def append(self, records: list[T]) -> None:
        """Make records a new partition, after the last."""
        self.add(self.partitions, records)

    def distribute(self, numbered: Iterable[tuple[int, T]]) -> None:
        """Put each record at the end of the partition whose number it comes with."""
        groups = defaultdict(list)
        for partition, record in numbered:
            groups[partition].append(record)
        for partition, records in groups.items():
            self.add(partition, records)

    def read(self, partition: int) -> Iterator[T]:
        """Read a partition, in the order in which it was filled."""
        if self._spill is not None:
            for batch in self._spill.read(partition):
                yield from _decode(batch)
            yield from self._newest.get(partition, ())
        elif partition < self.partitions:
            yield from _decode(self._shared[partition].read())

    def __iter__(self) -> Iterator[T]:
        for partition in range(self.partitions):
            yield from self.read(partition)

    def share(self, url: str) -> None:
        """Move the records to a file that other processes reach. No more can then be added."""
        batches = (_encode(list(self.read(number))) for number in range(self.partitions))
        self._shared = write_batches(url, batches)
        self._spill = None
        self._newest = {}
