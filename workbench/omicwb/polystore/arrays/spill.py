"""Gather rows that may be too many for memory, and read arrays whose chunks wait in scratch."""

import contextlib
import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from typing_extensions import override

from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.scratch import spill, temporary
from omicwb.lake.scratch.spill import SpilledBatch
from omicwb.polystore.arrays import blocks, chunking
from omicwb.polystore.arrays.blocks import Block, Region, Values
from omicwb.polystore.arrays.chunking import Edges
from omicwb.polystore.arrays.model import Array, Attribute, Chunked, Dimension, InMemory
from omicwb.polystore.arrays.plans import Execution, Plan

PLACE = "\0place"
"""The column that gives a spilled row's flat place in its chunk."""


class Folder:
    """A scratch folder that lasts until its `Execution` ends, or nothing here refers to it."""

    def __init__(self, execution: Execution) -> None:
        self._numbers = itertools.count()
        stack = contextlib.ExitStack()
        parent = temporary.default_parent(execution.scratch, None, execution.runner())
        self.url = stack.enter_context(temporary.scratch_folder(parent))
        execution.stack.callback(weakref.finalize(self, stack.close))

    def __getstate__(self) -> dict[str, Any]:
        return {"url": self.url}

    def write(self, batches: Iterable[pa.RecordBatch]) -> list[SpilledBatch]:
        """Write batches to a new file."""
        return spill.write_batches(f"{self.url}/{next(self._numbers)}", batches)


def _one_batch(table: pa.Table) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(frames.whole, table.columns)), schema=table.schema)


class RowBuffer:
    """All the rows of `batches`: in `table` if they fit in memory, or else in scratch files."""

    def __init__(
        self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], execution: Execution
    ) -> None:
        self.schema, self.execution = schema, execution
        self.rows = self.bytes = 0
        self.with_nulls: set[str] = set()
        self._run_rows = chunking.cells_within(execution.resources, schema.types, len(schema))
        self._spilled: list[SpilledBatch] = []
        self._folder: Folder | None = None
        pending: list[pa.RecordBatch] = []
        for batch in batches:
            pending.append(batch)
            self.rows += len(batch)
            self.bytes += batch.nbytes  # of a slice, and not of all that it was cut from
            pending_rows = self.rows - len(self._spilled) * self._run_rows
            if pending_rows >= self._run_rows and not execution.fits_in_memory(self.bytes):
                table = pa.Table.from_batches(pending, schema)
                in_whole_runs = pending_rows - pending_rows % self._run_rows
                self._spill(table[:in_whole_runs])
                pending = table[in_whole_runs:].to_batches()
        self.table = pa.Table.from_batches(pending, schema)
        self._note_nulls(self.table)
        if self._spilled:
            self._spill(self.table)
            self.table = None

    @property
    def folder(self) -> Folder:
        """Its scratch folder, which is made when it is first needed."""
        self._folder = self._folder or Folder(self.execution)
        return self._folder

    def _note_nulls(self, table: pa.Table) -> None:
        self.with_nulls.update(name for name in table.column_names if table[name].null_count)

    def _cut(self, table: pa.Table) -> Iterator[pa.Table]:
        return (table[at : at + self._run_rows] for at in range(0, len(table), self._run_rows))

    def _spill(self, table: pa.Table) -> None:
        self._note_nulls(table)
        for run in self._cut(table):
            self._spilled += self.folder.write([_one_batch(run)])

    def attributes(self, without: Iterable[Dimension] = ()) -> dict[str, Attribute]:
        """Describe the columns that are not these dimensions."""
        axes = {dim.name for dim in without}
        return {
            field.name: Attribute(field.type, field.name in self.with_nulls)
            for field in self.schema
            if field.name not in axes
        }

    def runs(self) -> Iterator[pa.Table]:
        """Read the rows, as many at a time as a chunk has cells."""
        if self.table is None:
            return (pa.Table.from_batches([spilled.read()]) for spilled in self._spilled)
        return self._cut(self.table)

    def discard(self) -> None:
        """Remove the files of rows that have been copied elsewhere."""
        for spilled in self._spilled:
            files.remove(spilled.url)

    def numbered(self, dim: Dimension) -> Array:
        """Make a cell of each row, in order."""
        if self.table is not None:
            columns = dict(zip(self.schema.names, self.table.columns, strict=True))
            return InMemory([dim], Block((self.rows,), columns))
        edges = chunking.edges_of([self.rows], [self._run_rows])
        chunks = {number: [spilled] for number, spilled in enumerate(self._spilled)}
        return Spilled([dim], edges, self.attributes(), self.folder, chunks, has_places=False)

    def partition(
        self, route: Callable[[pa.Table], tuple[pa.Table, Values]]
    ) -> dict[int, list[SpilledBatch]]:
        """Move the rows into chunks. `route` gives a run's new rows, and the chunk of each."""
        chunks = defaultdict(list)
        for rows, numbers in map(route, self.runs()):
            batches = spill.partitioned(_one_batch(rows), numbers)
            for number, spilled in zip(batches, self.folder.write(batches.values()), strict=True):
                chunks[number].append(spilled)
        self.discard()
        return chunks


def read_rows(spilled: Sequence[SpilledBatch], types: Mapping[str, pa.DataType]) -> Block:
    """Read these columns of spilled batches, end to end."""
    batches = list(spill.read_batches(spilled))
    columns = {
        name: blocks.concatenate([batch[name] for batch in batches], kind)
        for name, kind in types.items()
    }
    return Block((sum(map(len, batches)),), columns)


def _load(
    folder: Folder,  # so that a graph keeps the files
    spilled: Sequence[SpilledBatch],
    types: Mapping[str, pa.DataType],
    shape: tuple[int, ...],
) -> Block:
    rows = read_rows(spilled, types)
    if PLACE not in types:
        return Block(shape, rows.columns)
    places = blocks.raw(rows.columns.pop(PLACE))
    return blocks.scatter(rows, places, shape)


class Spilled(Chunked):
    """An array in scratch files, whose chunks are numbered in row-major order.

    Rows either have a `PLACE` column, or are their chunk's cells in order.
    """

    def __init__(
        self,
        dims: Sequence[Dimension],
        edges: Edges,
        attributes: Mapping[str, Attribute],
        folder: Folder,
        chunks: Mapping[int, Sequence[SpilledBatch]],
        has_places: bool,
    ) -> None:
        super().__init__(dims, attributes, edges=edges)
        self._folder, self._chunks, self._has_places = folder, chunks, has_places
        self.needs = (folder.url,)

    @override
    def load(self, plan: Plan, chunk: Region, names: Sequence[str]) -> Any:
        grid = [len(edges) - 1 for edges in self.edges]
        spilled = self._chunks.get(int(np.ravel_multi_index(self.index(chunk), grid)), [])
        types = self.types(names)
        if self._has_places:
            types[PLACE] = pa.int64()
        return plan.add(_load, self._folder, spilled, types, blocks.shape_of(chunk))
