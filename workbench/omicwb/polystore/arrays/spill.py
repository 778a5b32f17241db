"""Rows that may be too many for memory, and arrays whose chunks wait in scratch files."""

import collections
import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from omicwb.lake.fs import files
from omicwb.lake.scratch import checksummed, temporary
from omicwb.polystore.arrays import blocks
from omicwb.polystore.arrays.blocks import Block, Region, Values
from omicwb.polystore.arrays.model import Attribute, Chunked, Dimension, Edges, cells_within
from omicwb.polystore.arrays.plans import Means, Plan


class Piece(NamedTuple):
    """Where a batch is in a scratch file."""

    url: str
    start: int
    size: int
    checksum: int
    schema: pa.Schema

    def read(self) -> pa.RecordBatch:
        data = pa.allocate_buffer(self.size)
        with checksummed.using(self.url):
            files.read_ranges([(self.url, self.start, memoryview(data).cast("B"))])
        checksummed.check(self.url, checksummed.checksum(self.url, data) == self.checksum)
        return pa.ipc.read_record_batch(data, self.schema)


class Folder:
    """Lasts until the stack of its `Means` closes, or no array or graph here refers to it."""

    def __init__(self, means: Means) -> None:
        stack, self._numbers = contextlib.ExitStack(), itertools.count()
        parent = temporary.default_parent(means.scratch, None, means.runner())
        self.url = stack.enter_context(temporary.scratch_folder(parent))
        self.close = weakref.finalize(self, stack.close)
        means.stack.callback(self.close)

    def __getstate__(self) -> dict[str, Any]:
        return {"url": self.url}

    def write(self, batches: Iterable[pa.RecordBatch]) -> list[Piece]:
        url, pieces, start = f"{self.url}/{next(self._numbers)}", [], 0
        with checksummed.using(url), files.open_write(url) as file:
            for batch in batches:
                file.write(data := memoryview(batch.serialize()).cast("B"))
                pieces.append(
                    Piece(url, start, len(data), checksummed.checksum(url, data), batch.schema)
                )
                start += len(data)
        return pieces


def one_batch(table: pa.Table) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(blocks.whole, table.columns)), schema=table.schema)


class Pile:
    """Takes all of `batches`. `table` has them if they fit in memory, and else is None."""

    def __init__(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], means: Means) -> None:
        self.schema, self.means, self.bytes = schema, means, 0
        self.nulls = dict.fromkeys(schema.names, False)
        self.pieces: list[Piece] = []
        self.edges = [0]
        self._folder: Folder | None = None
        self.step = step = cells_within(means, schema.types, len(schema))
        held: list[pa.RecordBatch] = []
        rows = 0
        for batch in batches:
            held.append(batch)
            rows, self.bytes = rows + len(batch), self.bytes + batch.get_total_buffer_size()
            if rows >= step and not means.holds(self.bytes):
                table, rows = pa.Table.from_batches(held, schema), rows % step
                self._spill(table[: len(table) - rows], step)
                held = table[len(table) - rows :].to_batches()
        self.table = pa.Table.from_batches(held, schema)
        self.rows = self.edges[-1] + rows
        if self.pieces:
            self._spill(self.table, step)
            self.table = None
        else:
            self.nulls = {
                x: y.null_count > 0 for x, y in zip(schema.names, self.table.columns, strict=True)
            }

    @property
    def folder(self) -> Folder:
        self._folder = self._folder or Folder(self.means)
        return self._folder

    def _spill(self, table: pa.Table, step: int) -> None:
        for at in range(0, len(table), step):
            batch = one_batch(table[at : at + step])
            self.nulls = {x: y or batch[x].null_count > 0 for x, y in self.nulls.items()}
            self.pieces += self.folder.write([batch])
            self.edges.append(self.edges[-1] + len(batch))

    def runs(self) -> Iterator[pa.Table]:
        if self.table is None:
            return (pa.Table.from_batches([x.read()]) for x in self.pieces)
        return (self.table[at : at + self.step] for at in range(0, self.rows, self.step))

    def deal(
        self, route: Callable[[pa.Table], tuple[pa.Table, Values]]
    ) -> tuple[dict[int, list[Piece]], collections.Counter[int]]:
        """Move the rows into buckets. `route` gives a run's rows to keep, and the bucket of each.

        Returns each bucket's pieces and its number of rows.
        """
        buckets, sizes = collections.defaultdict(list), collections.Counter[int]()
        for rows, numbers in map(route, self.runs()):
            order = np.argsort(numbers.astype(np.min_scalar_type(numbers.max())), kind="stable")
            batch, numbers = one_batch(rows).take(blocks.arrow(order)), numbers[order]
            cuts = list(itertools.pairwise([0, *np.flatnonzero(np.diff(numbers)) + 1, len(order)]))
            pieces = self.folder.write(batch[x:y] for x, y in cuts)
            for piece, (start, stop) in zip(pieces, cuts, strict=True):
                buckets[number := int(numbers[start])].append(piece)
                sizes[number] += int(stop - start)
        for piece in self.pieces:
            files.remove(piece.url)
        return buckets, sizes


def collect(pieces: Sequence[Piece], types: Mapping[str, pa.DataType]) -> Block:
    batches = [x.read() for x in pieces]
    columns = {x: blocks.joined([z[x] for z in batches], y) for x, y in types.items()}
    return Block((sum(map(len, batches)),), columns)


class Spilled(Chunked):
    """Chunks are numbered in row-major order. `arrange` makes a block of a chunk's rows.

    It is given the rows, with the columns in `keys`, and the shape of the chunk.
    """

    def __init__(
        self,
        dims: Sequence[Dimension],
        edges: Edges,
        attributes: Mapping[str, Attribute],
        folder: Folder,
        buckets: Mapping[int, Sequence[Piece]],
        arrange: Callable[[Block, tuple[int, ...]], Block] | None = None,
        keys: Mapping[str, pa.DataType] | None = None,
    ) -> None:
        super().__init__(dims, attributes, edges=edges)
        self._folder, self._buckets, self._arrange = folder, buckets, arrange
        self._keys, self.needs = dict(keys or {}), (folder.url,)

    def load(self, plan: Plan, chunk: Region, names: Sequence[str]) -> Any:
        number = np.ravel_multi_index(self.index(chunk), [len(x) - 1 for x in self.edges])
        pieces, shape = self._buckets.get(int(number), []), tuple(map(len, chunk))
        types = self.types(names) | self._keys
        return plan.add(_load, self._folder, pieces, types, self._arrange, shape, names)


def _load(
    folder: Folder,
    pieces: Sequence[Piece],
    types: Mapping[str, pa.DataType],
    arrange: Callable[[Block, tuple[int, ...]], Block] | None,
    shape: tuple[int, ...],
    names: Sequence[str],
) -> Block:
    """It takes the `folder` so that a graph keeps the files."""
    block = collect(pieces, types)
    block = arrange(block, shape) if arrange else block
    return Block(shape, {x: block.columns[x] for x in names}, block.present)
