"""Choose the Parquet files of an Iceberg table: the lake's own where it can read them, else copies.

Iceberg has no unsigned integers, and counts time in microseconds.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import InputError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.kmer_codec import KmerCodec
from omicwb.lake.layout import PLAIN_GROUP_ROWS
from omicwb.lake.scratch.temporary import with_access_check
from omicwb.lake.store.table import PartFile
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables import key_ranges, lookup

KMER_KINDS = ("kmers", "kmer-samples", "kmer-matrix")
_SIGNED = {8: pa.int32(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}
_AS_THEY_ARE = (
    *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()),
    *(pa.string(), pa.binary(), pa.date32()),
)


def _iceberg_type(kind: pa.DataType) -> pa.DataType:
    """Find the nearest type that Iceberg has. Raise TypeError if none keeps the values."""
    if kind in _AS_THEY_ARE or pa.types.is_decimal128(kind):
        return kind
    if pa.types.is_unsigned_integer(kind):
        return _SIGNED[kind.bit_width]
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_time(kind):
        return pa.time64("us")
    if pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    if pa.types.is_list(kind):
        return pa.list_(_iceberg_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _iceberg_type(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_iceberg_type(kind.key_type), _iceberg_type(kind.item_type))
    raise TypeError(kind)


def _columns_of(table: LakeTable) -> pa.Schema:
    if table.kind not in ("table", *KMER_KINDS):
        raise UsageError(
            f"{table.key} is of the kind {table.kind}, which Iceberg cannot show; save a query of"
            " it as a table, and publish that"
        )
    # Other engines cannot unpack k-mers, and no count comes near the sign bit.
    of_kmers = {"kmer": pa.string(), "count": pa.int64()} if table.kind in KMER_KINDS else {}
    columns = []
    for field in table.schema:
        try:
            columns.append((field.name, of_kmers.get(field.name) or _iceberg_type(field.type)))
        except TypeError:
            raise InputError(
                f"Iceberg has no type for the column {field.name} of {table.key}, which holds"
                f" {field.type}; cast it, and save the table again"
            ) from None
    return pa.schema(columns)


def columns_of(tables: Sequence[LakeTable]) -> pa.Schema:
    """Give the columns of the Iceberg table that has the rows of these, one for each species."""
    try:
        schema = pa.unify_schemas(list(map(_columns_of, tables)), promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the species of {tables[0].id} have different columns: {error}") from None
    return frames.stored_schema(schema)


@dataclass(frozen=True)
class Source:
    """A part of a lake's table, and the file in which Iceberg reads its rows."""

    table: LakeTable
    file: PartFile
    url: str

    @property
    def is_copy(self) -> bool:
        """Whether that file is not the part itself."""
        return self.url != self.file.url


def _is_readable_in_place(table: LakeTable, file: PartFile, columns: pa.Schema) -> bool:
    is_own_parquet = table.layout.format == "parquet" and "location" not in table.properties
    if table.kind != "table" or not is_own_parquet:
        return False
    stored = table.schema
    if table.manifest.has_grown:
        with file.open() as parquet:
            stored = frames.stored_schema(parquet.schema_arrow)
    return all(field.type == columns.field(field.name).type for field in stored)


def sources_of(tables: Sequence[LakeTable], columns: pa.Schema, folder: str) -> list[Source]:
    """List the parts. A copy in `folder` is named by what it is made from, and so is made once."""
    sources = []
    for table in tables:
        head = replace(table, manifest=replace(table.manifest, parts=[]))  # small enough for tasks
        for file in table.parts():
            url = file.url
            if not _is_readable_in_place(table, file, columns):
                origin = file.url, file.part.crc32, frames.encode_schema(columns)
                url = f"{folder}/data/{hashlib.sha256(repr(origin).encode()).hexdigest()}.parquet"
            sources.append(Source(head, file, url))
    return [source for source in sources if source.file.part.rows]


def _spelled(kmers: pa.Array, properties: dict[str, Any]) -> pa.Array:
    codec = KmerCodec(properties["k"], properties["alphabet"])
    packed = np.frombuffer(kmers.buffers()[1], codec.dtype)[kmers.offset :][: len(kmers)]
    return frames.from_numpy(codec.spell(packed), pa.binary(codec.k)).cast(pa.string())


def _converted(rows: pa.RecordBatch, table: LakeTable, field: pa.Field) -> pa.Array:
    if field.name not in rows.schema.names:
        return pa.nulls(len(rows), field.type)
    if field.name == "kmer" and table.kind in KMER_KINDS:
        return _spelled(rows["kmer"], table.properties)
    try:
        return rows[field.name].cast(field.type)
    except pa.ArrowException as error:
        message = f"Iceberg cannot hold the column {field.name} of {table.key}: {error}"
        raise InputError(message) from None


def _copy(source: Source, columns: pa.Schema) -> None:
    table, file = source.table, source.file
    whole = lookup.Piece(file, list(range(len(key_ranges.group_rows(file.part)))))
    with (
        files.explained(f"write {source.url}"),
        files.open_write(source.url, durable=True) as output,
        pq.ParquetWriter(output, columns, compression="zstd", write_page_checksum=True) as writer,
    ):
        for piece in lookup.split([whole]):
            rows = lookup.read_piece(piece, table, table.schema).combine_chunks()
            for batch in rows.to_batches(PLAIN_GROUP_ROWS):
                arrays = [_converted(batch, table, field) for field in columns]
                writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=columns))
                advance(len(batch))


def make_copies(sources: Sequence[Source], columns: pa.Schema, progress: bool) -> None:
    """Write the copies among `sources`, on the current cluster."""
    copies = [source for source in sources if source.is_copy]
    if not copies:
        return
    files.make_folder(copies[0].url.rpartition("/")[0])
    runner = with_access_check(Runner.current(progress=progress), [copies[0].file.url])
    graph = Graph()
    tasks = [graph.add(_copy, source, columns) for source in copies]
    runner.run(graph, tasks, "Copying", sum(source.file.part.rows for source in copies), " rows")
