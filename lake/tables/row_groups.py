"""Read some row groups of a Parquet part, or some stripes of an ORC part."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.store.table import PartFile
from omicwb.lake.store.verified_file import CheckedFile
from omicwb.lake.tables import key_ranges

TAIL = 1 << 14  # an ORC reader begins with this much of the file's end
ORC_SHARE = 0.25  # from which it is cheaper to verify a whole file than its many small streams


@functools.lru_cache(512)
def _footer_slot(url: str, size: int, checksum: int) -> list[Any]:
    return []


def _parquet(
    file: PartFile, source: CheckedFile, groups: Sequence[int] | None, names: list[str]
) -> Any:
    import pyarrow.parquet as pq

    slot = _footer_slot(file.url, file.part.bytes, file.part.crc32)
    if not slot and (tail := file.part.properties.get("footer")):  # Arrow would read 64 KB
        source.seek(file.part.bytes - tail)
        slot[:] = [pq.read_metadata(pa.BufferReader(b"PAR1" + source.read(tail)))]
    parquet = pq.ParquetFile(source, metadata=slot[0] if slot else None, pre_buffer=False)
    slot[:] = [footer := parquet.metadata]
    if groups is None or "groups" not in file.part.properties:
        groups = range(footer.num_row_groups)
    if source.is_remote:
        paths = [footer.schema.column(at).path for at in range(footer.num_columns)]
        wanted = set(names)
        leaves = [at for at, x in enumerate(paths) if x in wanted or x.partition(".")[0] in wanted]
        chunks = [footer.row_group(group).column(leaf) for group in groups for leaf in leaves]
        starts = [x.dictionary_page_offset or x.data_page_offset for x in chunks]
        source.fetch(
            [(a, a + x.total_compressed_size) for a, x in zip(starts, chunks, strict=True)]
        )
    return parquet.read_row_groups(groups, names, use_threads=False)


def _orc(
    file: PartFile, source: CheckedFile, groups: Sequence[int] | None, names: list[str]
) -> Any:
    from pyarrow import orc

    size, listed = file.part.bytes, file.part.properties.get("groups", {})
    edges = [0, *listed["ends"], size] if "ends" in listed else []
    if source.is_remote:
        wanted = [(0, size)] if groups is None else [edges[at : at + 2] for at in groups]
        source.fetch([*(wanted if edges else ()), (size - TAIL, size)])
    reader = orc.ORCFile(source)
    # Asked for by name, a column with a dot in its name is taken for a field of another.
    columns = None if any("." in name for name in names) else names
    if groups is None or not listed:
        return reader.read(columns)
    share = len(groups) / len(listed["rows"]) * len(names) / len(reader.schema)
    if share >= ORC_SHARE and not source.is_remote:
        file.verify_once()
        reader = orc.ORCFile(pa.OSFile(os.fsencode(file.url)))
    return pa.Table.from_batches([reader.read_stripe(at, columns) for at in groups])


def read_groups(
    file: PartFile, groups: Sequence[int] | None, schema: pa.Schema, format: str
) -> pa.Table:
    """The columns in `schema`, of every group if `groups` is None."""
    constants = file.part.properties.get("constants", {})
    names = [name for name in schema.names if name not in constants]
    sizes = key_ranges.group_rows(file.part)
    count = file.part.rows if groups is None else sum(sizes[at] for at in groups)
    if not count:
        return frames.empty(schema)
    rows = None
    if names:
        with file.reading() as source:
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
