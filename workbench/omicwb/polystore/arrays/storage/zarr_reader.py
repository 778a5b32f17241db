"""Read an array of a lake. Each file is checked against the manifest as it is read."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32

from omicwb.errors import refuse_newer
from omicwb.lake.fs import files
from omicwb.lake.store import zarr_format
from omicwb.lake.store.table import PartFile
from omicwb.lake.stored import LakeTable
from omicwb.polystore.arrays import blocks, chunking
from omicwb.polystore.arrays.blocks import Block, Region, Values
from omicwb.polystore.arrays.convert import numpy_columns
from omicwb.polystore.arrays.model import Array, Attribute, Chunked, Dimension
from omicwb.polystore.arrays.plans import Plan
from omicwb.polystore.arrays.storage.zarr_writer import VERSION


class _ColumnFiles(NamedTuple):
    """The files of one attribute in one chunk."""

    values: PartFile
    nulls: PartFile | None
    stored_type: pa.DataType
    type: pa.DataType


def _read_chunk(
    columns: Mapping[str, _ColumnFiles],
    empty: PartFile | None,
    steps: Sequence[int],
    shape: tuple[int, ...],
) -> Block:
    inside: Any = (*map(slice, shape), ...)

    def read(file: PartFile, dtype: np.dtype[Any]) -> Values:
        remedy = "the array was damaged, or replaced since it was opened"
        with files.explained(f"read {file.url}", remedy):
            data = files.read_bytes(file.url)
        if crc32(data) != file.part.crc32:
            raise file.damaged("its checksum does not match")
        padded = zarr_format.decode_chunk(data, dtype, steps)
        return np.ravel(padded[inside])

    block = Block(shape, {}, None if empty is None else ~read(empty, np.dtype(bool)))
    for name, (file, nulls, stored_type, kind) in columns.items():
        values = read(file, numpy_columns.dtype_of(stored_type))
        mask = None if nulls is None else read(nulls, np.dtype(bool))
        column = numpy_columns.from_numpy(values, stored_type, mask)
        block.columns[name] = column if stored_type == kind else column.cast(kind)
    return block


def _attribute(entry: Mapping[str, Any]) -> Attribute:
    kind = numpy_columns.parse_type(entry["type"])
    nullable = bool(entry["nulls"]) or numpy_columns.has_own_null(kind)
    return Attribute(kind, nullable, entry["notes"])


class _Stored(Chunked):
    """An array or a coordinate, whose `layout` is its entry in the manifest."""

    def __init__(
        self,
        dims: Mapping[str, Dimension],
        layout: Mapping[str, Any],
        parts: Mapping[str, PartFile],
    ) -> None:
        self._layout, self._parts = layout, parts
        self._entries = {entry["name"]: entry for entry in layout["attributes"]}
        own_dims = [dims[name] for name in layout["axes"]]
        super().__init__(
            own_dims,
            {name: _attribute(entry) for name, entry in self._entries.items()},
            edges=chunking.edges_of([dim.size for dim in own_dims], layout["chunk"]),
            sparse=bool(layout["empty"]),
        )
        self.needs = (parts[zarr_format.METADATA].url,)

    def load(self, plan: Plan, chunk: Region, names: Sequence[str]) -> Any:
        key = zarr_format.chunk_key(self.index(chunk))

        def mask(folder: str | None) -> PartFile | None:
            return self._parts.get(f"{folder}/{key}") if folder else None

        columns = {}
        for name, kind in self.types(names).items():
            entry = self._entries[name]
            values = self._parts[f"{entry['folder']}/{key}"]
            stored_type = numpy_columns.parse_type(entry["stored"])
            columns[name] = _ColumnFiles(values, mask(entry["nulls"]), stored_type, kind)
        empty, steps = mask(self._layout["empty"]), self._layout["chunk"]
        return plan.add(_read_chunk, columns, empty, steps, blocks.shape_of(chunk))


def open_stored(stored: LakeTable) -> Array:
    """Open an array from its manifest, without reading any chunk."""
    properties = stored.properties
    refuse_newer(stored.id, properties["version"], VERSION)
    parts = {file.part.path.partition("/")[2]: file for file in stored.all_parts}
    dims = {entry["name"]: Dimension(**entry) for entry in properties["dimensions"]}
    array = _Stored(dims, properties, parts)
    array.notes = properties["notes"]
    for layout in properties["coordinates"]:
        array.coords[layout["attributes"][0]["name"]] = _Stored(dims, layout, parts)
    return array
