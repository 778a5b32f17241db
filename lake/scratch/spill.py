"""Keep Arrow batches to read later: in memory while they are few, and then in a scratch file.

`Spill` is for one process. Tasks that pass batches to other tasks use `write_batches` and
`read_batches`, on a shared disk or S3. Every batch that is written has a checksum.
"""

import itertools
import os
import tempfile
import threading
import weakref
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from omicwb.lake.fs import files
from omicwb.lake.scratch import checksummed
from omicwb.lake.scratch.receipts import SCRATCH_REMEDY

IN_MEMORY = 4 << 20


class MemoryAllowance:
    """The bytes of batches that the threads of one process may keep, so that few need no file."""

    def __init__(self, size: int) -> None:
        self._left = size
        self._lock = threading.Lock()

    def claim(self, size: int) -> bool:
        """Take `size` bytes, and tell whether there were as many. After one refusal, none fit."""
        with self._lock:
            self._left -= size
            return self._left >= 0


class SpilledBatch(NamedTuple):
    """Where a batch is: all that a task needs to read it."""

    url: str
    start: int
    size: int
    checksum: int
    rows: int
    in_memory: pa.RecordBatch | None = None
    """The batch itself, if it was never written."""

    def read(self) -> pa.RecordBatch:
        """Read the batch, which `write_batches` wrote."""
        return next(read_batches([self]))


def _serialize(batch: pa.RecordBatch) -> pa.Buffer:
    """Encode a batch with its schema and dictionaries."""

    def write_to(sink: Any) -> Any:
        with pa.ipc.new_stream(sink, batch.schema) as stream:
            stream.write_batch(batch)
        return sink

    # The size is found first, since a growing buffer is copied often.
    data = pa.allocate_buffer(write_to(pa.MockOutputStream()).size())
    write_to(pa.FixedSizeBufferWriter(data))
    return data


def _append(batch: pa.RecordBatch, url: str, file: IO[bytes]) -> SpilledBatch:
    data, start = _serialize(batch), file.tell()
    file.write(data)
    return SpilledBatch(url, start, len(data), checksummed.checksum(url, data), len(batch))


def _decode(url: str, data: Any, checksum: int) -> pa.RecordBatch:
    checksummed.check(url, checksummed.checksum(url, data) == checksum)
    return pa.ipc.open_stream(data).read_next_batch()


def write_batches(
    url: str, batches: Iterable[pa.RecordBatch], allowance: MemoryAllowance | None = None
) -> list[SpilledBatch]:
    """Write batches, whose schemas may differ, to one file, and say where each is.

    Those that fit the `allowance` stay in memory. If all do, no file is made.
    """
    spilled, file = [], None
    with files.explained(f"write {url}", SCRATCH_REMEDY), ExitStack() as stack:
        for batch in batches:
            if allowance and allowance.claim(batch.nbytes):
                spilled.append(SpilledBatch(url, 0, batch.nbytes, 0, len(batch), batch))
                continue
            if file is None:
                file = stack.enter_context(files.open_write(url))
            spilled.append(_append(batch, url, file))
    return spilled


def read_batches(spilled: Sequence[SpilledBatch]) -> Iterator[pa.RecordBatch]:
    """Read batches that `write_batches` wrote, from any files, all at once and in this order."""
    written = [one for one in spilled if one.in_memory is None]
    buffers = [pa.allocate_buffer(one.size) for one in written]
    if written:
        requests = [
            (one.url, one.start, memoryview(buffer).cast("B"))
            for one, buffer in zip(written, buffers, strict=True)
        ]
        with checksummed.using(written[0].url):
            files.read_ranges(requests)
    decoded = (
        _decode(one.url, data, one.checksum) for one, data in zip(written, buffers, strict=True)
    )
    return (next(decoded) if one.in_memory is None else one.in_memory for one in spilled)


def partitioned(batch: pa.RecordBatch, numbers: npt.NDArray[Any]) -> dict[int, pa.RecordBatch]:
    """Split a batch by each row's partition number, from 0 up. Rows keep their order."""
    if not len(batch):
        return {}
    # NumPy sorts integers of 16 bits or fewer by radix.
    order = np.argsort(numbers.astype(np.min_scalar_type(numbers.max())), kind="stable")
    # Given a NumPy array, `take` would import pandas.
    batch = batch.take(pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)]))
    numbers = numbers[order]
    edges = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(order)]
    return {int(numbers[start]): batch[start:stop] for start, stop in itertools.pairwise(edges)}


class _Partition:
    """The batches that stayed in memory, and the places of the later ones.

    A place is a few numbers in an array, as there may be millions of small batches.
    """

    def __init__(self) -> None:
        self.in_memory: list[pa.RecordBatch] = []
        self.rows = array("q")
        self.starts, self.sizes, self.checksums = array("q"), array("q"), array("I")


class Spill:
    """Batches in numbered partitions, which this process can read any number of times.

    The first `in_memory` bytes stay in memory. The rest go to a file on the disk of `scratch`,
    which has no name, so nothing is left even if the process is killed. One thread adds batches;
    any may read them.
    """

    def __init__(self, scratch: files.PathLike | None = None, in_memory: int = IN_MEMORY) -> None:
        self._folder = files.on_disk(scratch) or tempfile.gettempdir()
        self._name = f"in {self._folder}"
        self._allowance = MemoryAllowance(in_memory)
        self._file: IO[bytes] | None = None
        self._partitions: dict[int, _Partition] = defaultdict(_Partition)

    @property
    def has_file(self) -> bool:
        """Whether the batches have outgrown memory."""
        return self._file is not None

    @property
    def partitions(self) -> list[int]:
        """The numbers of the partitions that have batches, in order."""
        return sorted(self._partitions)

    def add(self, batch: pa.RecordBatch, partition: int = 0) -> None:
        """Put a batch at the end of a partition."""
        target = self._partitions[partition]
        if self._allowance.claim(batch.nbytes):
            target.in_memory.append(batch)
        else:
            written = self._write(batch)
            target.starts.append(written.start)
            target.sizes.append(written.size)
            target.checksums.append(written.checksum)
        target.rows.append(len(batch))

    def _write(self, batch: pa.RecordBatch) -> SpilledBatch:
        with files.explained(f"write a temporary file in {self._folder}", SCRATCH_REMEDY):
            if self._file is None:
                files.make_folder(self._folder)
                self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            written = _append(batch, self._name, self._file)
            self._file.flush()
        return written

    def extend(self, batches: Iterable[pa.RecordBatch], partition: int = 0) -> None:
        """Put batches at the end of a partition."""
        for batch in batches:
            self.add(batch, partition)

    def distribute(self, batch: pa.RecordBatch, numbers: npt.NDArray[Any]) -> None:
        """Put each row of a batch at the end of the partition that `numbers` gives for it."""
        for partition, rows in partitioned(batch, numbers).items():
            self.add(rows, partition)

    def sizes(self, partition: int = 0) -> list[int]:
        """Give the number of rows in each batch of a partition."""
        return self._partitions[partition].rows.tolist() if partition in self._partitions else []

    def batch(self, index: int, partition: int = 0) -> pa.RecordBatch:
        """Read one batch of a partition. They are numbered from 0."""
        source = self._partitions.get(partition) or _Partition()
        if self._file is None or index < len(source.in_memory):
            return source.in_memory[index]
        index -= len(source.in_memory)
        with checksummed.using(self._name):
            data = os.pread(self._file.fileno(), source.sizes[index], source.starts[index])
        return _decode(self._name, pa.py_buffer(data), source.checksums[index])

    def read(self, partition: int = 0) -> Iterator[pa.RecordBatch]:
        """Read a partition's batches one at a time, in the order in which they were added."""
        for index in range(len(self.sizes(partition))):
            yield self.batch(index, partition)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return itertools.chain.from_iterable(map(self.read, self.partitions))

    def close(self) -> None:
        """Free the file now, rather than when nothing refers to the spill."""
        if self._file is not None:
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@dataclass(frozen=True)
class Spilled:
    """Rows that are too many for memory."""

    schema: pa.Schema
    spill: Spill

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """Read the rows from their start."""
        return iter(self.spill)

    @contextmanager
    def reading(self) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        """Give the schema and the rows."""
        yield self.schema, self.to_batches()

    def __reduce__(self) -> tuple[Any, ...]:
        """Go to another process as a table in memory, since only this one can read the file."""
        return pa.Table.from_batches, (list(self.spill), self.schema)


def held_rows(schema: pa.Schema, spill: Spill) -> pa.Table | Spilled:
    """Give a spill's rows so that SQL can scan them often: as a table, if they are in memory."""
    return Spilled(schema, spill) if spill.has_file else pa.Table.from_batches(spill, schema)
