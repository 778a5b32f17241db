"""Keep blocks between the stages of a load, with the samples by which their sort is planned."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.lake.loaders import texts
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.scratch.spill import MemoryAllowance, SpilledBatch, read_batches, write_batches

SAMPLE_STEP = 1024  # rows for each one that is sampled
GOLDEN = (5**0.5 - 1) / 2  # whose multiples fall evenly, and in step with no pattern of rows
SORT_BYTES = 40  # for each row, beside the row itself


@dataclass(frozen=True)
class Slice:
    """A spilled block: where its arrays lie, and what the driver needs to plan with it."""

    batch: SpilledBatch
    rows: int
    names: tuple[str, ...]
    constants: dict[str, Any]
    """The columns that have one value, which are not in `batch`."""
    sample: Block | None
    renamed: dict[str, str] = field(default_factory=dict)

    @property
    def memory(self) -> int:
        """The bytes that it takes to sort."""
        return 2 * self.batch.size + SORT_BYTES * self.rows

    def view(self, block: Block) -> Block:
        """Give some of this slice's rows under the column names that they are to have."""
        values = {self.renamed.get(name, name): value for name, value in block.values.items()}
        return Block(values, block.rows)

    def mirrored(self) -> "Slice":
        """Give the same rows, with each `from_` column in the place of its `to_` column."""
        renamed: dict[str, str] = {}
        for name in self.names:
            if name.startswith("from_"):
                twin = "to_" + name.removeprefix("from_")
                renamed |= {name: twin, twin: name}
        return replace(self, renamed=renamed)


def _sample(block: Block, names: Sequence[str]) -> Block | None:
    if not names or not block.rows:
        return None
    spread = (np.arange(block.rows / SAMPLE_STEP) + 1) * GOLDEN % 1
    sample = block.select(names)[(spread * block.rows).astype(np.int64)]
    return sample | {name: sample.column(name) for name in sample.arrays}


def write(
    url: str,
    blocks: Iterable[Block],
    sampled: Sequence[str] = (),
    allowance: MemoryAllowance | None = None,
) -> list[Slice]:
    """Spill blocks to one file, and keep a sample of the columns `sampled`."""
    facts = []

    def batches() -> Iterator[pa.RecordBatch]:
        for block in blocks:
            facts.append(
                (block.rows, tuple(block.values), block.constants, _sample(block, sampled))
            )
            arrays = {name: texts.compact(array) for name, array in block.arrays.items()}
            yield pa.record_batch(arrays)

    spilled = write_batches(url, batches(), allowance)
    return [Slice(batch, *fact) for batch, fact in zip(spilled, facts, strict=True)]


def read(slices: Sequence[Slice], schema: pa.Schema, defaults: dict[str, Any]) -> list[Block]:
    """Read blocks with all the columns of `schema`. `defaults` fill those that have no value."""
    absent = {field.name: pa.scalar(defaults.get(field.name), field.type) for field in schema}
    blocks = []
    for one, batch in zip(slices, read_batches([one.batch for one in slices]), strict=True):
        values = {name: value for name, value in one.constants.items() if value.is_valid}
        values |= dict(zip(batch.schema.names, batch.columns, strict=True))
        blocks.append(Block(absent, one.rows) | one.view(Block(values, one.rows)).values)
    return blocks
