"""Save a matrix as a Zarr store, which appears whole or not at all.

Zarr reads a missing chunk as zeros, so a store's root file is hidden until all else is in place.
"""

import contextlib
import json
import logging
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.progress import advance
from omicwb.kmers.samples import matrix_arrays
from omicwb.kmers.samples.matrix_arrays import SOFTWARE, Chunk
from omicwb.kmers.samples.matrix_cells import CellReader, StoredMatrix
from omicwb.lake.export.outputs import check_replaceable
from omicwb.lake.fs import files
from omicwb.lake.scratch import temporary
from omicwb.lake.store import zarr_format
from omicwb.lake.store.guards import refuse_inside_table
from omicwb.lake.store.trees import files_under

log = logging.getLogger("omicwb")

ROOT = zarr_format.METADATA
HIDDEN_ROOT = f"_{ROOT}"


def _declare(url: str, dimensions: dict[str, int], chunk_shape: list[int], dtype: Any) -> None:
    files.make_folder(url)
    metadata = zarr_format.array_metadata(dimensions, chunk_shape, dtype)
    files.write_bytes(f"{url}/{zarr_format.METADATA}", metadata)


def _put(url: str, index: list[int], values: NDArray[Any], chunk_shape: list[int]) -> None:
    if values.size:
        data = zarr_format.encode_chunk(values, chunk_shape)
        files.write_bytes(f"{url}/{zarr_format.chunk_key(index)}", data)


def _write_chunk(chunk: Chunk, url: str, number: int, chunk_shape: list[int]) -> None:
    kmers, counts = chunk.read()
    with files.explained(f"write {url}"):
        _put(f"{url}/kmer", [number], chunk.spell(kmers), chunk_shape[:1])
        _put(f"{url}/count", [number, 0], counts, chunk_shape)
    advance(chunk.size)


def _write_store(matrix: StoredMatrix, chunks: list[Chunk], url: str, runner: Runner) -> None:
    samples = chunks[0].reader.chosen
    # To Zarr a name is a path, and xarray lists its coordinates' names with blanks between.
    coordinates = matrix_arrays.sample_coordinates(matrix, samples, barred=r"[/\s]")
    attributes = matrix_arrays.attributes(matrix)
    if metadata := [name for name in coordinates if name != "sample"]:
        attributes["coordinates"] = " ".join(metadata)
    files.make_folder(url)
    files.write_bytes(f"{url}/{HIDDEN_ROOT}", zarr_format.group_metadata(attributes))

    total = sum(chunk.size for chunk in chunks)
    height, width = max(chunks[0].size, 1), max(len(samples), 1)
    for name, values in coordinates.items():
        _declare(f"{url}/{name}", {"sample": len(samples)}, [width], values.dtype)
        _put(f"{url}/{name}", [0], values, [width])
    _declare(f"{url}/kmer", {"kmer": total}, [height], matrix_arrays.TEXT)
    _declare(f"{url}/count", {"kmer": total, "sample": len(samples)}, [height, width], np.int64)

    graph = Graph()
    writes = [
        graph.add(_write_chunk, chunk, url, number, [height, width])
        for number, chunk in enumerate(chunks)
    ]
    temporary.with_access_check(runner, [url]).run(graph, writes, "Writing", total, " k-mers")
    _move_root(url, HIDDEN_ROOT, ROOT)


def check_free(output: files.PathLike, force: bool) -> None:
    """Refuse an output that exists, unless it is a store of ours and `force` is given."""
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
    matrix: StoredMatrix,
    reader: CellReader,
    kmers: Iterable[str] | None,
    output: files.PathLike,
    force: bool,
    runner: Runner,
) -> None:
    """Write a store as a draft beside `output`, and then put it in place."""
    url, name = files.resolve(output), files.redact(os.fspath(output))
    check_free(output, force)
    chunks = matrix_arrays.plan_chunks(matrix, reader, kmers, runner.task_memory)
    is_remote = files.is_remote(url)
    with files.explained(f"write {name}"):
        # S3 cannot rename, so there only a replacement is worth a draft.
        is_direct = is_remote and not files.exists(url)
        folder = temporary.new_name(os.path.dirname(url))
        draft = url if is_direct else f"{folder}/new.zarr"
        try:
            if not is_direct:
                temporary.hold(folder)
            _write_store(matrix, chunks, draft, runner)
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
    """Copy a store over another. Meanwhile `url` does not open, but can still be replaced."""
    if files.exists(f"{url}/{ROOT}"):
        _move_root(url, ROOT, HIDDEN_ROOT)
    new = files_under(draft).keys() - {ROOT}
    stale = files_under(url).keys() - new - {HIDDEN_ROOT}
    list(map_ahead(lambda path: files.copy(f"{draft}/{path}", f"{url}/{path}"), new, 16, 64))
    list(map_ahead(files.remove, [f"{url}/{path}" for path in stale], 16, 64))
    files.copy(f"{draft}/{ROOT}", f"{url}/{ROOT}")
    files.remove(f"{url}/{HIDDEN_ROOT}")
