"""A matrix as a lazy xarray Dataset, and as a Zarr store."""

import contextlib
import json
import logging
import os
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import Task
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.progress import advance
from omicwb.clusters.resources import DEFAULT_TASK_MEMORY
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.samples.matrix_cells import Block, CellReader
from omicwb.lake.export.outputs import check_replaceable
from omicwb.lake.fs import files
from omicwb.lake.scratch import temporary
from omicwb.lake.store.guards import refuse_inside_table
from omicwb.lake.store.trees import files_under

if TYPE_CHECKING:
    from omicwb.kmers.samples.matrices import KmerMatrix

log = logging.getLogger("omicwb")

ROOT, HIDDEN_ROOT = "zarr.json", "_zarr.json"
CHUNK_CELLS = 1 << 22
MOST_CHUNK_KMERS = 1 << 18
KMER_BYTES, CELL_BYTES = 600, 48  # to write a chunk, with room for xarray and zarr themselves
MOST_INDEXED = 4_000_000  # stored rows
SOFTWARE = "omicwb"
_TEXT = np.dtypes.StringDType()


@dataclass(frozen=True)
class _Chunk:
    """`size` k-mers from number `skip` of the blocks, or else the `asked` ones, at `places`."""

    reader: CellReader
    blocks: list[Block]
    size: int
    skip: int = 0
    asked: NDArray[Any] | None = None
    places: NDArray[np.uint64] | None = None

    def read(self, spread: bool = True) -> tuple[NDArray[Any], NDArray[np.int64]]:
        kmers = np.empty(self.size, self.reader.spec.dtype) if self.asked is None else self.asked
        counts, at = np.zeros((self.size * spread, len(self.reader.chosen)), np.int64), -self.skip
        for block in self.blocks if spread or self.asked is None else ():
            cells = self.reader.read(block)
            if self.places is None:
                numbers = np.arange(max(-at, 0), min(block.kmers, self.size - at))
                rows, at = numbers + at, at + block.kmers
                kmers[rows] = cells.kmers[numbers]
            else:
                rows = np.flatnonzero((block.first <= self.places) & (self.places <= block.last))
                order = np.argsort(cells.kmers)
                numbers = order[
                    np.searchsorted(cells.kmers, kmers[rows], sorter=order) % len(order)
                ]
                found = cells.kmers[numbers] == kmers[rows]
                rows, numbers = rows[found], numbers[found]
            if spread:
                self.reader.spread(cells, numbers, counts, rows)
        return kmers, counts

    def spell(self, kmers: NDArray[Any]) -> NDArray[Any]:
        spec = self.reader.spec
        text = Rows(spec, kmers, np.empty(self.size, np.int64)).to_arrow(False)["kmer"].chunk(0)
        return np.frombuffer(text.buffers()[2], f"S{spec.k}", self.size).astype(_TEXT)

    def text(self) -> NDArray[Any]:
        return self.spell(self.read(spread=False)[0])

    def counts(self) -> NDArray[np.int64]:
        return self.read()[1]


def _chunks(
    matrix: "KmerMatrix",
    reader: CellReader,
    kmers: Iterable[str] | None,
    memory: int = DEFAULT_TASK_MEMORY,
) -> list[_Chunk]:
    """Chunks are equal, as Zarr needs, so they do not follow the row groups."""
    samples = max(len(reader.chosen), 1)
    fitting = memory // (KMER_BYTES + 8 * reader.spec.k + CELL_BYTES * samples)
    step = max(min(CHUNK_CELLS // samples, MOST_CHUNK_KMERS, fitting), 1)
    blocks, chunks = matrix._blocks(), []
    if kmers is None:
        ends = np.cumsum([0, *(block.kmers for block in blocks)])
        for at in range(0, ends[-1], step):
            stop = min(at + step, int(ends[-1]))
            low, high = np.searchsorted(ends, at, "right") - 1, np.searchsorted(ends, stop)
            chunks.append(_Chunk(reader, blocks[low:high], stop - at, at - int(ends[low])))
    else:
        packed = reader.spec.pack(kmers)
        places = Rows(reader.spec, packed, np.empty(len(packed), np.int64)).places()
        holders = np.searchsorted(np.array([block.last for block in blocks], np.uint64), places)
        for some in (slice(at, at + step) for at in range(0, len(packed), step)):
            wanted = [blocks[i] for i in np.unique(holders[some]) if i < len(blocks)]
            chunks.append(_Chunk(reader, wanted, len(places[some]), 0, packed[some], places[some]))
    return chunks or [_Chunk(reader, [], 0)]


def _dataset(matrix: "KmerMatrix", chunks: list[_Chunk], stored: bool = False) -> xr.Dataset:
    def lazy(method: Any, dtype: Any, *width: int) -> da.Array:
        name = f"kmer-{method.__name__}-{uuid.uuid4().hex}"
        keys = [(name, i, *[0] * len(width)) for i in range(len(chunks))]
        graph = {key: Task(key, method, x) for key, x in zip(keys, chunks, strict=True)}
        sizes = tuple(chunk.size for chunk in chunks), *((size,) for size in width)
        return da.Array(graph, name, sizes, meta=np.empty((0,) * len(sizes), dtype))

    samples = chunks[0].reader.chosen
    # With an index, the k-mers would have to be in memory.
    kmers = xr.Coordinates({"kmer": ("kmer", lazy(_Chunk.text, _TEXT))}, indexes={})
    coordinates = {"sample": ("sample", np.array(samples, object))}
    for name, column in matrix.metadata.loc[samples].items():
        values = column.to_numpy()
        if values.dtype.kind not in "biuf":
            values = np.array([str(x) for x in column.astype(object).fillna("")], object)
        # To Zarr a name is a path, and xarray stores its coordinates' names with blanks between.
        name = re.sub(r"[/\s]" if stored else "/", "_", name)
        taken = name in ("kmer", "count", ROOT, HIDDEN_ROOT, *coordinates) or name.startswith(
            (".", "__")
        )
        coordinates[f"sample_{name}" if taken else name] = "sample", values
    attributes = {x: getattr(matrix, x) for x in ("k", "alphabet", "canonical", "scaled")}
    counts = ("kmer", "sample"), lazy(_Chunk.counts, np.int64, len(samples))
    dataset = xr.Dataset({"count": counts}, kmers, attributes | {"software": SOFTWARE})
    return dataset.assign_coords(coordinates)


def to_xarray(matrix: "KmerMatrix", reader: CellReader, kmers: Iterable[str] | None) -> xr.Dataset:
    dataset = _dataset(matrix, _chunks(matrix, reader, kmers))
    if kmers is None and sum(part.rows for part in matrix._table.manifest.parts) > MOST_INDEXED:
        return dataset
    text = dataset["kmer"].data.compute(scheduler="synchronous")
    return dataset.assign_coords(kmer=text.astype(object))


def _options(url: str) -> dict[str, Any] | None:
    return files.store_options(url) if files.is_remote(url) else None


def _write_chunk(chunk: _Chunk, url: str, at: int) -> None:
    import zarr

    kmers, counts = chunk.read()
    with files.explained(f"write {url}"):
        for name, values in ("kmer", chunk.spell(kmers)), ("count", counts):
            array = zarr.open_array(f"{url}/{name}", mode="r+", storage_options=_options(url))
            array[at : at + chunk.size] = values
    advance(chunk.size)


def check_free(output: files.PathLike, force: bool) -> None:
    url, name = files.resolve(output), files.redact(os.fspath(output))
    refuse_inside_table(url)
    with files.explained(f"write {name}"):
        if files.exists(url):
            _check_replaceable(url, name, force)


def _check_replaceable(url: str, name: str, force: bool) -> None:
    marks = f"{url}/{ROOT}", f"{url}/{HIDDEN_ROOT}"
    texts = (files.read_bytes(mark) for mark in marks if files.exists(mark))
    signature = json.dumps({"software": SOFTWARE})[1:-1].encode()
    check_replaceable(name, force, lambda: any(signature in text for text in texts))


def to_zarr(
    matrix: "KmerMatrix",
    reader: CellReader,
    kmers: Iterable[str] | None,
    output: files.PathLike,
    force: bool,
    runner: Runner,
) -> None:
    """Zarr reads a missing chunk as zeros, so the store's root file is put in place last."""
    url, name = files.resolve(output), files.redact(os.fspath(output))
    check_free(output, force)
    chunks = _chunks(matrix, reader, kmers, runner.task_memory)
    is_remote = files.is_remote(url)
    with files.explained(f"write {name}"):
        # S3 cannot rename, so there only a replacement is worth a draft.
        is_direct = is_remote and not files.exists(url)
        folder = temporary.new_name(os.path.dirname(url))
        draft = url if is_direct else f"{folder}/new.zarr"
        try:
            if not is_direct:
                temporary.hold(folder)
            _dataset(matrix, chunks, stored=True).to_zarr(
                draft,
                compute=False,
                zarr_format=3,
                consolidated=False,
                storage_options=_options(url),
            )
            _move_root(draft, ROOT, HIDDEN_ROOT)
            graph, step, total = Graph(), chunks[0].size, sum(chunk.size for chunk in chunks)
            writes = [graph.add(_write_chunk, x, draft, i * step) for i, x in enumerate(chunks)]
            temporary.with_access_check(runner, [draft]).run(
                graph, writes, "Writing", total, " k-mers"
            )
            _move_root(draft, HIDDEN_ROOT, ROOT)
            if is_direct:
                return
            check_free(output, force)
            if not is_remote:
                _rename_over(draft, url, f"{folder}/old.zarr")
        except BaseException:
            if is_direct:
                files.remove_tree(draft)
            temporary.release(folder)
            raise
    try:
        if is_remote:
            with files.explained(f"write {name}"):
                _copy_over(draft, url)
    except BaseException:
        message = "%s was not replaced. The new store is whole at %s, until the next run there."
        log.warning(message, name, files.redact(draft))
        raise
    temporary.release(folder)


def _move_root(store: str, old: str, new: str) -> None:
    files.write_bytes(f"{store}/{new}", files.read_bytes(f"{store}/{old}"))
    files.remove(f"{store}/{old}")


def _rename_over(draft: str, url: str, old: str) -> None:
    """Move the store at `url` to `old`, and give its place and its permissions to `draft`."""
    for folder, _, names in os.walk(draft, topdown=False):
        for name in names:
            files.keep_access(f"{url}/{ROOT}", f"{folder}/{name}")
        files.keep_access(url, folder)
    try:
        with contextlib.suppress(FileNotFoundError):
            os.rename(url, old)
        os.rename(draft, url)
    except BaseException:
        if os.path.exists(old) and not os.path.exists(url):
            os.rename(old, url)
        raise


def _copy_over(draft: str, url: str) -> None:
    """While it mixes two stores, `url` does not open, but can still be replaced."""
    if files.exists(f"{url}/{ROOT}"):
        _move_root(url, ROOT, HIDDEN_ROOT)
    new = files_under(draft).keys() - {ROOT}
    stale = files_under(url).keys() - new - {HIDDEN_ROOT}
    list(map_ahead(lambda path: files.copy(f"{draft}/{path}", f"{url}/{path}"), new, 16, 64))
    list(map_ahead(files.remove, [f"{url}/{path}" for path in stale], 16, 64))
    files.copy(f"{draft}/{ROOT}", f"{url}/{ROOT}")
    files.remove(f"{url}/{HIDDEN_ROOT}")
