"""Blocks in scratch files, between the stages of a load."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.lake import files, sealed
from omicwb.lake.loaders import texts
from omicwb.lake.loaders.blocks import Block

SAMPLE_STEP = 1024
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


def _serialized(batch: pa.RecordBatch) -> pa.Buffer:
    """With its dictionaries. The size is found first, since a growing buffer is copied often."""

    def write_to(sink: Any) -> Any:
        with pa.ipc.new_stream(sink, batch.schema) as stream:
            stream.write_batch(batch)
        return sink

    data = pa.allocate_buffer(write_to(pa.MockOutputStream()).size())
    write_to(pa.FixedSizeBufferWriter(data))
    return data


def write(url: str, blocks: Iterable[Block], sampled: Sequence[str] = ()) -> list[Slice]:
    slices, start = [], 0
    with files.explained(f"write {url}", "choose another --scratch"), files.open_write(url) as file:
        for block in blocks:
            arrays = {name: texts.compact(x) for name, x in block.arrays.items()}
            data = _serialized(pa.record_batch(arrays))
            file.write(data)
            constants = {x: y for x, y in block.values.items() if x not in arrays}
            some = np.random.default_rng(0).integers(block.rows, size=-(-block.rows // SAMPLE_STEP))
            few = block.select(sampled)[some]
            few |= {name: few.column(name) for name in few.arrays}
            sample = few if sampled and len(some) else None
            where = url, start, len(data), sealed.checksum(url, data)
            slices.append(Slice(*where, block.rows, tuple(arrays), constants, sample))
            start += len(data)
    return slices


def read(slices: Sequence[Slice], schema: pa.Schema, defaults: dict[str, Any]) -> list[Block]:
    """Each block with all the columns of `schema`. `defaults` stand in for those with no value."""
    buffers = [pa.allocate_buffer(x.size) for x in slices]
    with files.explained(f"read {slices[0].url}"):
        pairs = zip(slices, buffers, strict=True)
        files.read_ranges([(x.url, x.start, memoryview(y).cast("B")) for x, y in pairs])
    absent = {x.name: pa.scalar(defaults.get(x.name), x.type) for x in schema}
    blocks = []
    for one, buffer in zip(slices, buffers, strict=True):
        sealed.check(one.url, sealed.checksum(one.url, buffer) == one.checksum)
        batch = pa.ipc.open_stream(buffer).read_next_batch()
        constants = {x: y for x, y in one.constants.items() if y.is_valid}
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        blocks.append(
            Block(absent, one.rows) | one.view(Block(constants | arrays, one.rows)).values
        )
    return blocks
