"""Read some row groups of a Parquet part, or some stripes of an ORC part."""

import contextlib
import functools
import io
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from omicwb.lake import files, frames, ranges
from omicwb.lake.table import PartFile

GAP = 1 << 13  # bytes that are worth reading to save a request
SCAN_GAP, SCAN_SPANS = 1 << 17, 32  # and where there would be many requests
TAIL = 1 << 14  # an ORC reader begins with this much of the file's end


class Fetched(io.RawIOBase):
    """An object of known size, whose ranges are fetched together before a library asks for them."""

    def __init__(self, url: str, size: int) -> None:
        self._url, self._size, self._at = url, size, 0
        self._held: list[tuple[int, memoryview]] = []

    def fetch(self, spans: Sequence[Sequence[int]]) -> None:
        joined: list[list[int]] = []
        gap = GAP if len(spans) < SCAN_SPANS else SCAN_GAP
        for start, stop in sorted(map(tuple, spans)):
            if joined and start <= joined[-1][1] + gap and stop - joined[-1][0] < 16 << 20:
                joined[-1][1] = max(joined[-1][1], stop)
            else:
                joined.append([max(start, 0), stop])
        wanted = [(a, memoryview(bytearray(min(b, self._size) - a))) for a, b in joined]
        files.read_ranges([(self._url, start, buffer) for start, buffer in wanted if buffer])
        self._held += wanted

    def read(self, size: int = -1) -> Any:
        start = min(self._at, self._size)
        self._at = stop = self._size if size < 0 else min(start + size, self._size)
        for first, held in self._held:
            if first <= start and stop <= first + len(held):
                return bytes(held[start - first : stop - first])
        buffer = bytearray(max(stop - start, 0))
        files.read_ranges([(self._url, start, memoryview(buffer))] if buffer else [])
        return bytes(buffer)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def tell(self) -> int:
        return self._at

    def readable(self) -> bool:
        return True

    seekable = readable


@contextlib.contextmanager
def opened(file: PartFile) -> Iterator[Any]:
    remedy = "the table was damaged, or replaced since it was opened"
    with files.explained(f"read {file.url}", remedy):
        remote = files.is_remote(file.url)
        source = Fetched(file.url, file.part.bytes) if remote else pa.OSFile(os.fsencode(file.url))
        try:
            with source:
                # Others can write to files that were registered where they lie.
                foreign = "file" in file.part.properties
                if (not remote or foreign) and files.size(file.url) != file.part.bytes:
                    raise file.damaged("its size is not the one in the manifest")
                yield source
        except pa.ArrowException as error:
            raise file.damaged(error) from None


@functools.lru_cache(512)
def _footer_slot(url: str, size: int, checksum: int) -> list[Any]:
    return []


def _parquet(file: PartFile, source: Any, groups: Sequence[int] | None, names: list[str]) -> Any:
    import pyarrow.parquet as pq

    slot = _footer_slot(file.url, file.part.bytes, file.part.crc32)
    if not slot and (tail := file.part.properties.get("footer")):  # Arrow would read 64 KB
        source.seek(file.part.bytes - tail)
        slot[:] = [pq.read_metadata(pa.BufferReader(b"PAR1" + source.read(tail)))]
    parquet = pq.ParquetFile(
        source,
        metadata=slot[0] if slot else None,
        pre_buffer=False,
        page_checksum_verification=True,
    )
    slot[:] = [footer := parquet.metadata]
    if groups is None or "groups" not in file.part.properties:
        groups = range(footer.num_row_groups)
    if isinstance(source, Fetched):
        paths = [footer.schema.column(at).path for at in range(footer.num_columns)]
        leaves = [at for at, x in enumerate(paths) if x in names or x.partition(".")[0] in names]
        chunks = [footer.row_group(group).column(leaf) for group in groups for leaf in leaves]
        starts = [x.dictionary_page_offset or x.data_page_offset for x in chunks]
        source.fetch(
            [(a, a + x.total_compressed_size) for a, x in zip(starts, chunks, strict=True)]
        )
    return parquet.read_row_groups(groups, names, use_threads=False)


def _orc(file: PartFile, source: Any, groups: Sequence[int] | None, names: list[str]) -> Any:
    from pyarrow import orc

    size, listed = file.part.bytes, file.part.properties.get("groups", {})
    if isinstance(source, Fetched):
        ends = [0, *listed.get("ends", ()), size]
        known = groups is not None and "ends" in listed
        stripes = [ends[at : at + 2] for at in groups or ()] if known else []
        stripes = [[0, size]] if groups is None and "ends" in listed else stripes
        source.fetch([*stripes, (size - TAIL, size)])
    reader = orc.ORCFile(source)
    # Asked for by name, a column with a dot in its name is taken for a field of another.
    columns = None if any("." in name for name in names) else names
    if groups is None or not listed:
        return reader.read(columns)
    return pa.Table.from_batches([reader.read_stripe(at, columns) for at in groups])


def read_groups(
    file: PartFile, groups: Sequence[int] | None, schema: pa.Schema, format: str
) -> pa.Table:
    """The columns in `schema`, of every group if `groups` is None."""
    constants = file.part.properties.get("constants", {})
    names = [name for name in schema.names if name not in constants]
    sizes = ranges.group_rows(file.part)
    count = file.part.rows if groups is None else sum(sizes[at] for at in groups)
    if not count:
        return frames.empty(schema)
    rows = None
    if names:
        with opened(file) as source:
            rows = (_orc if format == "orc" else _parquet)(file, source, groups, names)
        if len(rows) != count or not set(names) <= set(rows.schema.names):
            raise file.damaged("it is not the file that the manifest lists")
    columns = [
        frames.repeated(constants[x.name], x.type, count)
        if x.name in constants or rows is None
        else rows[x.name]
        for x in schema
    ]
    return frames.conform(pa.Table.from_arrays(columns, schema.names), schema)
