"""An array in a lake: a Zarr store whose every file is a part of a manifest.

Chunks are read and written here and not by the zarr library, which takes a lost chunk for zeros,
and takes longer to open a small array than this takes to read it.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.lake.fs import files
from omicwb.lake.store.manifest import Manifest, Part
from omicwb.lake.store.parts import Destination, write_file
from omicwb.lake.stored import LakeTable
from omicwb.polystore.arrays import blocks, model
from omicwb.polystore.arrays.blocks import Block, Region, Values
from omicwb.polystore.arrays.convert import numpy_columns
from omicwb.polystore.arrays.model import Array, Attribute
from omicwb.polystore.arrays.plans import Means, Plan

if TYPE_CHECKING:
    from omicwb.lake.catalog.writer import Writer

KIND = "array"
VERSION = 1
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
ZSTD = pa.Codec("zstd", 1)


class _Variable(NamedTuple):
    """An attribute: the folders of its values and of its nulls, and its type as it is stored."""

    folder: str
    nulls: str | None
    type: pa.DataType


def chunk_key(index: Sequence[int]) -> str:
    return ".".join(["c", *map(str, index)])


def _stored_type(kind: pa.DataType, has_gaps: bool) -> pa.DataType:
    """Short whole numbers are widened, so that their fill value is none of their values."""
    if has_gaps and (dtype := numpy_columns.dtype_of(kind)).kind in "biu" and dtype.itemsize < 8:
        return pa.type_for_alias(f"int{16 * dtype.itemsize}")
    return pa.string() if pa.types.is_decimal(kind) else kind


def _fill(kind: pa.DataType) -> int:
    """What stands for a missing whole number, and other tools read as NaN."""
    if not pa.types.is_integer(kind):
        return 0
    limits = np.iinfo(numpy_columns.dtype_of(kind))
    return limits.min or limits.max


def _encode(values: Values, steps: Sequence[int]) -> pa.Buffer:
    """Zarr pads the chunks at the far edges to the size of the others."""
    if values.shape != tuple(steps):
        padded = (
            np.full(steps, "", object) if values.dtype == object else np.zeros(steps, values.dtype)
        )
        padded[tuple(map(slice, values.shape))] = values
        values = padded
    if values.dtype != object:
        return ZSTD.compress(np.ravel(values).view(np.uint8))
    from numcodecs import VLenUTF8

    return ZSTD.compress(VLenUTF8().encode(values.ravel().copy()))


def _write_chunk(
    block: Block,
    destination: Destination,
    variables: Mapping[str, _Variable],
    empty: str | None,
    key: str,
    steps: Sequence[int],
) -> tuple[list[Part], int]:
    """A mask's chunk that has nothing to mark is left out."""
    found = {empty: ~block.present} if empty and block.present is not None else {}
    for name, (folder, nulls, kind) in variables.items():
        column = block.columns[name]
        column = column if column.type == kind else column.cast(kind)
        found[folder] = numpy_columns.to_numpy(column, block.present, _fill(kind))
        if nulls and (valid := blocks.both(blocks.validity(column), block.present)) is not None:
            found[nulls] = ~valid
    parts, own = [], {x.folder for x in variables.values()}
    for folder, values in found.items():
        if folder in own or values.any():
            with write_file(destination, f"{folder}/{key}") as sink:
                sink.write(_encode(values.reshape(block.shape), steps))
            parts.append(sink.part())
    return parts, block.count


def _plain(notes: Mapping[str, Any]) -> dict[str, Any]:
    def simple(value: Any) -> Any:
        return (
            value.tolist() if getattr(value, "dtype", np.dtype("O")).kind in "biuf" else str(value)
        )

    return json.loads(json.dumps({str(x): y for x, y in notes.items()}, default=simple))  # type: ignore[no-any-return]


def _metadata(array: Array, steps: Sequence[int], kind: pa.DataType, notes: Any) -> dict[str, Any]:
    dtype, notes = numpy_columns.dtype_of(kind), dict(notes)
    if numpy_columns.type_of(dtype) != kind:
        notes[numpy_columns.TYPE] = str(kind)
    if dtype.kind in "mM":
        since = " since 1970-01-01" * (dtype.kind == "M")
        notes |= {"units": _UNITS[np.datetime_data(dtype)[0]] + since}
        notes |= {"calendar": "proleptic_gregorian"} if since else {"dtype": str(dtype)}
    first = {"name": "bytes", "configuration": {"endian": "little"}}
    return {
        "node_type": "array",
        "shape": array.shape,
        "dimension_names": array.axes,
        "data_type": {"O": "string", "m": "int64", "M": "int64"}.get(dtype.kind, dtype.name),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": steps}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": {"O": "", "b": False, "f": "NaN"}.get(dtype.kind, 0),
        "codecs": [
            {"name": "vlen-utf8", "configuration": {}} if dtype.kind == "O" else first,
            {"name": "zstd", "configuration": {"level": 1, "checksum": False}},
        ],
        "attributes": notes,
    }


class _Store:
    def __init__(self, destination: Destination, names: Sequence[str], means: Means) -> None:
        self._destination, self._means = destination, means
        self.parts: list[Part] = []
        self.masks: list[str] = []
        self.folders: dict[Any, str] = {}
        for name in names:
            self._folder(name, name)

    def _folder(self, key: Any, name: str) -> str:
        """Its name is safe on any disk, even one that ignores case."""
        word = re.sub(r"\W", "_", name, flags=re.A)[:100]
        word = f"x{word}" if word.startswith("__") else word
        self.folders[key] = model.unused(word, self.folders.values())
        return self.folders[key]

    def describe(self, folder: str, content: dict[str, Any]) -> None:
        with write_file(self._destination, f"{folder}zarr.json") as sink:
            sink.write(json.dumps({"zarr_format": 3, **content}).encode())
        self.parts.append(sink.part())

    def _variable(self, name: str, attribute: Attribute, sparse: bool) -> _Variable:
        dtype = numpy_columns.dtype_of(
            kind := _stored_type(attribute.type, sparse or attribute.nullable)
        )
        if dtype.kind == "O" and kind != pa.string():
            raise UsageError(
                f"{name} holds {kind}, which Zarr cannot; leave it out, or save a table"
            )
        nulls = None if dtype.kind in "fmM" else self._folder((name,), f"{name}_null")
        return _Variable(self.folders[name], nulls, kind)

    def add(self, array: Array, coordinate: str | None = None) -> dict[str, Any]:
        """Write the attributes of an array or of a coordinate, and say where they are."""
        own = {
            x: self._variable(coordinate or x, y, array.sparse) for x, y in array.attributes.items()
        }
        empty = self._folder((), "empty") if array.sparse and not coordinate else None
        units = [max(map(len, model.spans(x))) for x in array.edges]
        most = model.cells_within(self._means, (x.type for x in own.values()), len(own))
        steps = model.chunk_shape(array.shape, len(own), units, most)
        grid = array.changed(edges=model.edges_of(array.shape, steps))

        def write(plan: Plan, chunk: Region) -> Any:
            key = chunk_key([x.start // y for x, y in zip(chunk, steps, strict=True)])
            block = array.block(plan, chunk, list(own))
            return plan.add(_write_chunk, block, self._destination, own, empty, key, steps)

        url = self._destination.folder
        needs = [*array.needs, *([] if files.is_remote(url) else [url])]
        chunks = grid.regions() if array.size else ()
        results = list(self._means.each(write, chunks, array.work, needs, "Writing"))
        self.parts += (parts := [part for some, _ in results for part in some])
        written = {part.path.split("/")[1] for part in parts}

        def mask(folder: str | None, of: str) -> str | None:
            if folder is None or folder not in written:
                return None
            self.describe(
                f"{folder}/", _metadata(array, steps, pa.bool_(), {numpy_columns.MASK: of})
            )
            self.masks.append(folder)
            return folder

        attributes = []
        for name, (folder, nulls, kind) in own.items():
            notes, given = _plain(array.attributes[name].notes), array.attributes[name].type
            fill = {"_FillValue": _fill(kind)} if nulls in written and _fill(kind) else {}
            shown = kind if pa.types.is_integer(kind) else given
            self.describe(f"{folder}/", _metadata(array, steps, shown, notes | fill))
            types = {"type": str(given), "stored": str(kind)}
            where = {"folder": folder, "nulls": mask(nulls, folder), "notes": notes}
            attributes.append({"name": coordinate or name, **types, **where})
        return {
            "axes": array.axes,
            "chunk": steps,
            "cells": sum(count for _, count in results),
            "empty": mask(empty, numpy_columns.CELLS),
            "attributes": attributes,
        }


def save(writer: "Writer", array: Array, means: Means, provenance: Mapping[str, Any]) -> LakeTable:
    store = _Store(writer.destination, array.names, means)
    properties = {"version": VERSION, "dimensions": [x._asdict() for x in array.dims]}
    properties |= store.add(array) | {"notes": (notes := _plain(array.notes))}
    properties["coordinates"] = [store.add(y, x) for x, y in array.coords.items()]
    for dim in array.dims:
        if dim.low and dim.name not in array.coords:  # for other tools, which count from 0
            store.add(model.Numbers(dim), dim.name)
    listed = " ".join([*(store.folders[x] for x in array.coords), *store.masks])
    notes = notes | ({"coordinates": listed} if listed else {})
    store.describe("", {"node_type": "group", "attributes": notes})
    columns = [{"name": x, "type": str(y)} for x, y in array.types(array.names).items()]
    content = Manifest(KIND, columns, store.parts, properties, provenance=dict(provenance))
    return LakeTable(writer.key, writer.url, writer.publish(content))
