"""Read some row groups of a Parquet part, or some stripes of an ORC part."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.store.table import PartFile
from omicwb.lake.store.verified_file import CheckedFile
from omicwb.lake.tables import key_ranges

ORC_TAIL = 1 << 14  # an ORC reader begins with this much of the file's end
ORC_SHARE = 0.25  # from which it is cheaper to verify a whole file than its many small streams
REMEMBERED_FOOTERS = 512


@dataclass
class _Remembered:
    footer: Any = None


@functools.lru_cache(REMEMBERED_FOOTERS)
def _remembered(url: str, size: int, checksum: int) -> _Remembered:
    return _Remembered()


def _open_parquet(file: PartFile, source: CheckedFile) -> Any:
    import pyarrow.parquet as pq

    known = _remembered(file.url, file.part.bytes, file.part.crc32)
    footer_bytes = file.part.properties.get("footer")
    if known.footer is None and footer_bytes:  # Arrow would read 64 KB to find it
        source.seek(file.part.bytes - footer_bytes)
        known.footer = pq.read_metadata(pa.BufferReader(b"PAR1" + source.read(footer_bytes)))
    parquet = pq.ParquetFile(source, metadata=known.footer, pre_buffer=False)
    known.footer = parquet.metadata
    return parquet


def _chunk_ranges(footer: Any, groups: Sequence[int], names: set[str]) -> list[tuple[int, int]]:
    """Find the bytes of some columns in some groups. A nested column has several leaves."""
    ranges = []
    for leaf in range(footer.num_columns):
        path = footer.schema.column(leaf).path
        if path in names or path.partition(".")[0] in names:
            for group in groups:
                chunk = footer.row_group(group).column(leaf)
                start = chunk.dictionary_page_offset or chunk.data_page_offset
                ranges.append((start, start + chunk.total_compressed_size))
    return ranges


def _read_parquet(
    file: PartFile, source: CheckedFile, groups: Sequence[int] | None, names: list[str]
) -> pa.Table:
    parquet = _open_parquet(file, source)
    if groups is None or "groups" not in file.part.properties:
        groups = range(parquet.num_row_groups)
    if source.is_remote:
        source.fetch(_chunk_ranges(parquet.metadata, groups, set(names)))
    return parquet.read_row_groups(groups, names, use_threads=False)


def _read_orc(
    file: PartFile, source: CheckedFile, groups: Sequence[int] | None, names: list[str]
) -> pa.Table:
    from pyarrow import orc

    size = file.part.bytes
    stripes = file.part.properties.get("groups", {})
    if source.is_remote:
        ranges = [(size - ORC_TAIL, size)]
        if "ends" in stripes and groups is None:
            ranges.append((0, size))
        elif "ends" in stripes and groups:
            edges = [0, *stripes["ends"], size]
            ranges += [(edges[group], edges[group + 1]) for group in groups]
        source.fetch(ranges)
    reader = orc.ORCFile(source)
    names = [name for name in names if name in reader.schema.names] or reader.schema.names[:1]
    # Asked for by name, a column with a dot in its name is taken for a field of another.
    columns = None if any("." in name for name in names) else names
    if groups is None or not stripes:
        return reader.read(columns)
    share = len(groups) / len(stripes["rows"]) * len(names) / len(reader.schema)
    if share >= ORC_SHARE and not source.is_remote:
        file.verify_once()
        reader = orc.ORCFile(pa.OSFile(os.fsencode(file.url)))
    return pa.Table.from_batches([reader.read_stripe(group, columns) for group in groups])


def read_groups(
    file: PartFile, groups: Sequence[int] | None, schema: pa.Schema, format: str
) -> pa.Table:
    """Read the columns in `schema` from some groups, or from all if `groups` is None.

    A column that the table gained after this part was written is null.
    """
    sizes = key_ranges.group_rows(file.part)
    count = file.part.rows if groups is None else sum(sizes[group] for group in groups)
    if not count:
        return frames.empty(schema)
    constants = file.part.properties.get("constants", {})
    if names := [name for name in schema.names if name not in constants]:
        read = _read_orc if format == "orc" else _read_parquet
        with file.reading() as source:
            rows = read(file, source, groups, names)
        stored = set(rows.schema.names)
        is_registered = "file" in file.part.properties
        if len(rows) != count or (is_registered and not set(names) <= stored):
            raise file.damaged("it is not the file that the manifest lists")
    columns = []
    for field in schema:
        if field.name in constants:
            columns.append(frames.repeated(constants[field.name], field.type, count))
        elif field.name in stored:
            columns.append(rows[field.name])
        else:
            columns.append(pa.nulls(count, field.type))
    return frames.conform(pa.Table.from_arrays(columns, schema.names), schema)
