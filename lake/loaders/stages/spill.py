"""Blocks between the stages of a load: in scratch files, or the first few in memory."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.lake.fs import files
from omicwb.lake.loaders import texts
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.scratch import checksummed

SAMPLE_STEP = 1024
GOLDEN = (5**0.5 - 1) / 2  # whose multiples fall evenly, and in step with no pattern of rows
SORT_BYTES = 40  # for each row, beside the row itself


@dataclass(frozen=True)
class Slice:
    """Where a block lies, and what the driver needs to plan with it."""

    url: str
    start: int
    size: int
    checksum: int
    rows: int
    stored: tuple[str, ...]
    constants: dict[str, Any]
    sample: Block | None
    held: pa.RecordBatch | None = None
    """Its arrays, if they were never written."""
    renamed: dict[str, str] = field(default_factory=dict)

    @property
    def memory(self) -> int:
        return 2 * self.size + SORT_BYTES * self.rows

    def view(self, block: Block) -> Block:
        return Block({self.renamed.get(x, x): y for x, y in block.values.items()}, block.rows)

    def mirrored(self) -> "Slice":
        """The same rows, with each `from_` column in the place of its `to_` column."""
        ends = [x[5:] for x in (*self.stored, *self.constants) if x.startswith("from_")]
        pairs = {f"from_{x}": f"to_{x}" for x in ends}
        return replace(self, renamed=pairs | {b: a for a, b in pairs.items()})


class Room:
    """Bytes that the threads of one machine may keep. A small load then needs no spill file."""

    def __init__(self, size: int) -> None:
        self._left, self._lock = size, threading.Lock()

    def claim(self, size: int) -> bool:
        with self._lock:
            self._left -= size
            return self._left >= 0


def _serialized(batch: pa.RecordBatch) -> pa.Buffer:
    """With its dictionaries. The size is found first, since a growing buffer is copied often."""

    def write_to(sink: Any) -> Any:
        with pa.ipc.new_stream(sink, batch.schema) as stream:
            stream.write_batch(batch)
        return sink

    data = pa.allocate_buffer(write_to(pa.MockOutputStream()).size())
    write_to(pa.FixedSizeBufferWriter(data))
    return data


def write(
    url: str, blocks: Iterable[Block], sampled: Sequence[str] = (), room: Room | None = None
) -> list[Slice]:
    slices, start, file = [], 0, None
    with contextlib.ExitStack() as stack:
        stack.enter_context(files.explained(f"write {url}", "choose another --scratch"))
        for block in blocks:
            batch = pa.record_batch({name: texts.compact(x) for name, x in block.arrays.items()})
            stored = tuple(batch.schema.names)
            constants = {x: y for x, y in block.values.items() if x not in block.arrays}
            spread = (np.arange(block.rows / SAMPLE_STEP) + 1) * GOLDEN % 1
            few = block.select(sampled)[(spread * block.rows).astype(np.int64)]
            few |= {name: few.column(name) for name in few.arrays}
            facts = block.rows, stored, constants, few if sampled and few.rows else None
            if room and room.claim(batch.get_total_buffer_size()):
                slices.append(Slice(url, 0, batch.nbytes, 0, *facts, batch))
                continue
            file = file or stack.enter_context(files.open_write(url))
            file.write(data := _serialized(batch))
            slices.append(Slice(url, start, len(data), checksummed.checksum(url, data), *facts))
            start += len(data)
    return slices


def _batches(slices: Sequence[Slice]) -> Iterator[pa.RecordBatch]:
    buffers = [pa.allocate_buffer(x.size) for x in slices]
    pairs = list(zip(slices, buffers, strict=True))
    with files.explained(f"read {slices[0].url}"):
        files.read_ranges([(x.url, x.start, memoryview(y).cast("B")) for x, y in pairs])
    for one, buffer in pairs:
        checksummed.check(one.url, checksummed.checksum(one.url, buffer) == one.checksum)
        yield pa.ipc.open_stream(buffer).read_next_batch()


def read(slices: Sequence[Slice], schema: pa.Schema, defaults: dict[str, Any]) -> list[Block]:
    """Each block with all the columns of `schema`. `defaults` stand in for those with no value."""
    absent = {x.name: pa.scalar(defaults.get(x.name), x.type) for x in schema}
    blocks, written = [], _batches([x for x in slices if x.held is None])
    for one in slices:
        batch = next(written) if one.held is None else one.held
        constants = {x: y for x, y in one.constants.items() if y.is_valid}
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        blocks.append(
            Block(absent, one.rows) | one.view(Block(constants | arrays, one.rows)).values
        )
    return blocks
