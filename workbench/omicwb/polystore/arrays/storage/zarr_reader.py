"""Read an array of a lake. Each file is checked against the manifest as it is read."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32

from omicwb.errors import refuse_newer
from omicwb.lake.fs import files
from omicwb.lake.store.table import PartFile
from omicwb.lake.stored import LakeTable
from omicwb.polystore.arrays import blocks, model
from omicwb.polystore.arrays.blocks import Block, Region, Values
from omicwb.polystore.arrays.convert import numpy_columns
from omicwb.polystore.arrays.model import Array, Attribute, Chunked, Dimension
from omicwb.polystore.arrays.plans import Plan
from omicwb.polystore.arrays.storage.zarr_writer import VERSION, ZSTD, chunk_key


def _decode(
    file: PartFile, dtype: np.dtype[Any], steps: Sequence[int], shape: Sequence[int]
) -> Values:
    with files.explained(
        f"read {file.url}", "the array was damaged, or replaced since it was opened"
    ):
        data = files.read_bytes(file.url)
    if crc32(data) != file.part.crc32:
        raise file.damaged("its checksum does not match")
    if dtype.kind == "O":
        from numcodecs import VLenUTF8, Zstd

        values = VLenUTF8().decode(Zstd().decode(data))
    else:
        values = np.frombuffer(ZSTD.decompress(data, math.prod(steps) * dtype.itemsize), dtype)
    return np.ravel(values.reshape(steps)[(*map(slice, shape), ...)])


def _read_chunk(
    columns: Mapping[str, tuple[PartFile, PartFile | None, pa.DataType, pa.DataType]],
    empty: PartFile | None,
    steps: Sequence[int],
    shape: tuple[int, ...],
) -> Block:
    def mask(file: PartFile | None) -> blocks.Mask:
        return None if file is None else _decode(file, np.dtype(bool), steps, shape)

    block = Block(shape, {}, None if (gaps := mask(empty)) is None else ~gaps)
    for name, (file, nulls, stored, kind) in columns.items():
        values = _decode(file, numpy_columns.dtype_of(stored), steps, shape)
        column = numpy_columns.from_numpy(values, stored, mask(nulls))
        block.columns[name] = column if stored == kind else column.cast(kind)
    return block


class _Stored(Chunked):
    def __init__(
        self,
        dims: Mapping[str, Dimension],
        layout: Mapping[str, Any],
        parts: Mapping[str, PartFile],
    ) -> None:
        self._layout, self._parts = layout, parts
        self._own = {x["name"]: x for x in layout["attributes"]}
        own = [dims[x] for x in layout["axes"]]
        edges = model.edges_of([x.size for x in own], layout["chunk"])
        super().__init__(own, dict(self._attributes()), edges=edges, sparse=bool(layout["empty"]))
        self.needs = (parts["zarr.json"].url,)

    def _attributes(self) -> Iterator[tuple[str, Attribute]]:
        for name, x in self._own.items():
            kind = numpy_columns.parse_type(x["type"])
            nullable = bool(x["nulls"]) or numpy_columns.dtype_of(kind).kind in "fmM"
            yield name, Attribute(kind, nullable, x["notes"])

    def load(self, plan: Plan, chunk: Region, names: Sequence[str]) -> Any:
        key, parts = chunk_key(self.index(chunk)), self._parts

        def mask(folder: str | None) -> PartFile | None:
            return parts.get(f"{folder}/{key}") if folder else None

        columns = {}
        for name, kind in self.types(names).items():
            own = self._own[name]
            file, stored = parts[f"{own['folder']}/{key}"], numpy_columns.parse_type(own["stored"])
            columns[name] = file, mask(own["nulls"]), stored, kind
        empty, steps = mask(self._layout["empty"]), self._layout["chunk"]
        return plan.add(_read_chunk, columns, empty, steps, tuple(map(len, chunk)))


def open_stored(stored: LakeTable) -> Array:
    properties = stored.properties
    refuse_newer(stored.id, properties["version"], VERSION)
    parts = {x.part.path.partition("/")[2]: x for x in stored.all_parts}
    dims = {x["name"]: Dimension(**x) for x in properties["dimensions"]}
    array = _Stored(dims, properties, parts)
    array.notes = properties["notes"]
    array.coords = {
        x["attributes"][0]["name"]: _Stored(dims, x, parts) for x in properties["coordinates"]
    }
    return array
