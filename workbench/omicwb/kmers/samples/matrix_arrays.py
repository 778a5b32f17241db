"""Cut a matrix into dense chunks, and present those as a lazy xarray Dataset."""

import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.resources import DEFAULT_TASK_MEMORY
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.samples.matrix_cells import Block, CellReader, Ints, StoredMatrix

if TYPE_CHECKING:
    import dask.array as da
    import xarray as xr

CHUNK_CELLS = 1 << 22
MOST_CHUNK_KMERS = 1 << 18
KMER_BYTES, CELL_BYTES = 600, 48  # to write a chunk, with room for the libraries themselves
MOST_INDEXED = 4_000_000  # stored rows
SOFTWARE = "omicwb"
RESERVED_NAMES = "kmer", "count", "zarr.json", "_zarr.json"
TEXT = np.dtypes.StringDType()


@dataclass(frozen=True)
class Chunk:
    """`size` k-mers from number `skip` of the blocks, or else the `asked` ones, at `places`."""

    reader: CellReader
    blocks: list[Block]
    size: int
    skip: int = 0
    asked: NDArray[Any] | None = None
    places: NDArray[np.uint64] | None = None

    def read(self, with_counts: bool = True) -> tuple[NDArray[Any], Ints]:
        """Read the packed k-mers, and their counts with a column for each chosen sample."""
        kmers = np.empty(self.size, self.reader.spec.dtype) if self.asked is None else self.asked
        counts = np.zeros((self.size if with_counts else 0, len(self.reader.chosen)), np.int64)
        if self.asked is not None and not with_counts:
            return kmers, counts
        start = -self.skip  # the row of the chunk at which a block's first k-mer would be
        for block in self.blocks:
            cells = self.reader.read(block)
            if self.places is None:
                numbers = np.arange(max(-start, 0), min(block.kmers, self.size - start))
                rows = numbers + start
                kmers[rows] = cells.kmers[numbers]
                start += block.kmers
            else:
                rows = np.flatnonzero((block.first <= self.places) & (self.places <= block.last))
                order = np.argsort(cells.kmers)
                ranks = np.searchsorted(cells.kmers, kmers[rows], sorter=order)
                numbers = order[ranks % len(order)]
                is_present = cells.kmers[numbers] == kmers[rows]
                rows, numbers = rows[is_present], numbers[is_present]
            if with_counts:
                self.reader.spread(cells, numbers, counts, rows)
        return kmers, counts

    def spell(self, kmers: NDArray[Any]) -> NDArray[Any]:
        """Spell packed k-mers as an array of text."""
        spec = self.reader.spec
        return spec.spell(kmers).view(f"S{spec.k}").ravel().astype(TEXT)

    def text(self) -> NDArray[Any]:
        """Read only the k-mers, as text."""
        kmers, _ = self.read(with_counts=False)
        return self.spell(kmers)

    def counts(self) -> Ints:
        """Read only the counts."""
        return self.read()[1]


def _chunks_of_all(reader: CellReader, blocks: list[Block], step: int) -> Iterator[Chunk]:
    edges = np.cumsum([0, *(block.kmers for block in blocks)])
    for start in range(0, edges[-1], step):
        stop = min(start + step, int(edges[-1]))
        low = np.searchsorted(edges, start, "right") - 1
        high = np.searchsorted(edges, stop)
        yield Chunk(reader, blocks[low:high], stop - start, skip=start - int(edges[low]))


def _chunks_of_asked(
    reader: CellReader, blocks: list[Block], step: int, kmers: Iterable[str]
) -> Iterator[Chunk]:
    packed = reader.spec.pack(kmers)
    places = Rows(reader.spec, packed, np.empty(len(packed), np.int64)).places()
    block_of = np.searchsorted(np.array([block.last for block in blocks], np.uint64), places)
    for start in range(0, len(packed), step):
        own = slice(start, start + step)
        wanted = [blocks[i] for i in np.unique(block_of[own]) if i < len(blocks)]
        yield Chunk(reader, wanted, len(places[own]), asked=packed[own], places=places[own])


def plan_chunks(
    matrix: StoredMatrix,
    reader: CellReader,
    kmers: Iterable[str] | None,
    memory: int = DEFAULT_TASK_MEMORY,
) -> list[Chunk]:
    """Cut all k-mers, or those given, into equal chunks as Zarr needs. There is at least one."""
    samples = max(len(reader.chosen), 1)
    fitting = memory // (KMER_BYTES + 8 * reader.spec.k + CELL_BYTES * samples)
    step = max(min(CHUNK_CELLS // samples, MOST_CHUNK_KMERS, fitting), 1)
    if kmers is None:
        chunks = _chunks_of_all(reader, matrix.blocks(), step)
    else:
        chunks = _chunks_of_asked(reader, matrix.blocks(), step, kmers)
    return list(chunks) or [Chunk(reader, [], 0)]


def sample_coordinates(
    matrix: StoredMatrix, samples: list[str], barred: str = "/"
) -> dict[str, NDArray[Any]]:
    """Give the samples' names and metadata as arrays, whose own names lack the `barred` pattern."""
    coordinates = {"sample": np.array(samples, object)}
    for title, column in matrix.metadata.loc[samples].items():
        values = column.to_numpy()
        if values.dtype.kind not in "biuf":
            values = np.array([str(cell) for cell in column.astype(object).fillna("")], object)
        name = re.sub(barred, "_", title)
        if name in RESERVED_NAMES or name in coordinates or name.startswith((".", "__")):
            name = f"sample_{name}"
        coordinates[name] = values
    return coordinates


def attributes(matrix: StoredMatrix) -> dict[str, Any]:
    """Give the attributes of a matrix's Dataset."""
    settings = {name: getattr(matrix, name) for name in ("k", "alphabet", "canonical", "scaled")}
    return settings | {"software": SOFTWARE}


def _lazy(chunks: list[Chunk], method: Any, dtype: Any, *width: int) -> "da.Array":
    """Stack what a method gives for each chunk, as a Dask array."""
    import dask.array as da
    from dask.task_spec import Task

    name = f"kmer-{method.__name__}-{uuid.uuid4().hex}"
    keys = [(name, i, *[0] * len(width)) for i in range(len(chunks))]
    graph = {key: Task(key, method, chunk) for key, chunk in zip(keys, chunks, strict=True)}
    sizes = tuple(chunk.size for chunk in chunks), *((size,) for size in width)
    return da.Array(graph, name, sizes, meta=np.empty((0,) * len(sizes), dtype))


def to_xarray(
    matrix: StoredMatrix, reader: CellReader, kmers: Iterable[str] | None
) -> "xr.Dataset":
    """Make the Dataset that `KmerMatrix.to_xarray` describes."""
    import xarray as xr

    chunks = plan_chunks(matrix, reader, kmers)
    text = _lazy(chunks, Chunk.text, TEXT)
    if kmers is None and sum(part.rows for part in matrix.table.manifest.parts) > MOST_INDEXED:
        # With an index, the k-mers would have to be in memory.
        labels = xr.Coordinates({"kmer": ("kmer", text)}, indexes={})
    else:
        labels = xr.Coordinates({"kmer": text.compute(scheduler="synchronous").astype(object)})
    counts = _lazy(chunks, Chunk.counts, np.int64, len(reader.chosen))
    dataset = xr.Dataset({"count": (("kmer", "sample"), counts)}, labels, attributes(matrix))
    by_sample = sample_coordinates(matrix, reader.chosen)
    return dataset.assign_coords({name: ("sample", values) for name, values in by_sample.items()})
