"""Write an array to a lake, as a Zarr store whose every file is a part of a manifest."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.fs import files
from omicwb.lake.store import zarr_format
from omicwb.lake.store.manifest import Manifest, Part
from omicwb.lake.store.parts import Destination, write_file
from omicwb.lake.stored import LakeTable
from omicwb.polystore.arrays import blocks, chunking, model
from omicwb.polystore.arrays.blocks import Block, Region
from omicwb.polystore.arrays.convert import numpy_columns
from omicwb.polystore.arrays.model import Array, Attribute
from omicwb.polystore.arrays.plans import Execution, Plan

KIND = "array"
VERSION = 1
LONGEST_FOLDER_NAME = 100
_WIDER = {1: pa.int16(), 2: pa.int32(), 4: pa.int64()}  # by the bytes of a whole number


class _Variable(NamedTuple):
    """An attribute: the folders of its values and of its nulls, and its type as it is stored."""

    folder: str
    nulls: str | None
    type: pa.DataType


def _stored_type(kind: pa.DataType, has_gaps: bool) -> pa.DataType:
    """Widen short whole numbers, so that their fill value is none of their values."""
    dtype = numpy_columns.dtype_of(kind)
    if has_gaps and dtype.kind in "biu":
        return _WIDER.get(dtype.itemsize, kind)
    return pa.string() if pa.types.is_decimal(kind) else kind


def _fill(kind: pa.DataType) -> int:
    """Choose what stands for a missing whole number, and other tools read as NaN."""
    if not pa.types.is_integer(kind):
        return 0
    limits = np.iinfo(numpy_columns.dtype_of(kind))
    return limits.min or limits.max


def _write(destination: Destination, path: str, data: bytes) -> Part:
    with write_file(destination, path) as sink:
        sink.write(data)
    return sink.part()


def _write_chunk(
    block: Block,
    destination: Destination,
    variables: Mapping[str, _Variable],
    empty: str | None,
    key: str,
    steps: Sequence[int],
) -> tuple[list[Part], int]:
    """Write the files of one chunk, and count its cells. A mask that marks nothing is left out."""
    by_folder = {}
    if empty and block.count < block.size:
        by_folder[empty] = ~blocks.presence(block)
    for name, (folder, nulls, kind) in variables.items():
        column = block.columns[name]
        column = column if column.type == kind else column.cast(kind)
        by_folder[folder] = numpy_columns.to_numpy(column, block.present, _fill(kind))
        valid = blocks.both(blocks.validity(column), block.present) if nulls else None
        if nulls and valid is not None and not valid.all():
            by_folder[nulls] = ~valid
    parts = []
    for folder, values in by_folder.items():
        data = zarr_format.encode_chunk(values.reshape(block.shape), steps)
        parts.append(_write(destination, f"{folder}/{key}", data))
    return parts, block.count


def _as_json(notes: Mapping[str, Any]) -> dict[str, Any]:
    def simple(value: Any) -> Any:
        is_numeric = hasattr(value, "dtype") and value.dtype.kind in "biuf"
        return value.tolist() if is_numeric else str(value)

    text = json.dumps({str(name): value for name, value in notes.items()}, default=simple)
    return dict(json.loads(text))


class _Store:
    """The files of a Zarr store, as they are written."""

    def __init__(self, destination: Destination, names: Sequence[str], execution: Execution):
        self._destination, self._execution = destination, execution
        self.parts: list[Part] = []
        self.masks: list[str] = []
        self._taken: list[str] = []
        self.folders = {name: self._new_folder(name) for name in names}

    def _new_folder(self, name: str) -> str:
        """Choose a name that is safe on any disk, even one that ignores case."""
        word = re.sub(r"\W", "_", name, flags=re.A)[:LONGEST_FOLDER_NAME]
        if word.startswith("__"):  # which Zarr keeps for itself
            word = f"x{word}"
        self._taken.append(model.unused(word, self._taken))
        return self._taken[-1]

    def _variable(self, name: str, attribute: Attribute, sparse: bool) -> _Variable:
        kind = _stored_type(attribute.type, sparse or attribute.nullable)
        if numpy_columns.dtype_of(kind).kind == "O" and kind != pa.string():
            raise UsageError(
                f"{name} holds {kind}, which Zarr cannot; leave it out, or save a table"
            )
        nulls = None if numpy_columns.has_own_null(kind) else self._new_folder(f"{name}_null")
        return _Variable(self.folders[name], nulls, kind)

    def _write_chunks(
        self, array: Array, variables: dict[str, _Variable], empty: str | None, steps: list[int]
    ) -> list[tuple[list[Part], int]]:
        grid = array.changed(edges=chunking.edges_of(array.shape, steps))

        def plan_write(plan: Plan, chunk: Region) -> Any:
            index = [span.start // step for span, step in zip(chunk, steps, strict=True)]
            key = zarr_format.chunk_key(index)
            block = array.block(plan, chunk, list(variables))
            return plan.add(_write_chunk, block, self._destination, variables, empty, key, steps)

        url = self._destination.folder
        needs = array.needs if files.is_remote(url) else (*array.needs, url)
        chunks = grid.regions() if array.size else ()
        return list(self._execution.map(plan_write, chunks, array.work, needs, "Writing"))

    def add(self, array: Array, coordinate: str | None = None) -> dict[str, Any]:
        """Write the attributes of an array or of a coordinate, and say where they are."""
        variables = {
            name: self._variable(coordinate or name, attribute, array.sparse)
            for name, attribute in array.attributes.items()
        }
        empty = self._new_folder("empty") if array.sparse and not coordinate else None
        stored_types = [variable.type for variable in variables.values()]
        most = chunking.cells_within(self._execution.resources, stored_types, len(variables))
        units = list(map(chunking.longest_span, array.edges))
        steps = chunking.chunk_shape(array.shape, len(variables), units, most)
        results = self._write_chunks(array, variables, empty, steps)
        parts = [part for chunk_parts, _ in results for part in chunk_parts]
        self.parts += parts
        written = {part.path.split("/")[1] for part in parts}

        def describe(folder: str, kind: pa.DataType, notes: Mapping[str, Any]) -> None:
            sizes = dict(zip(array.axes, array.shape, strict=True))
            notes = {**notes, **numpy_columns.type_note(kind)}
            data = zarr_format.array_metadata(sizes, steps, numpy_columns.dtype_of(kind), notes)
            self.parts.append(_write(self._destination, f"{folder}/{zarr_format.METADATA}", data))

        def mask(folder: str | None, of: str) -> str | None:
            if folder is None or folder not in written:
                return None
            describe(folder, pa.bool_(), {numpy_columns.MASK: of})
            self.masks.append(folder)
            return folder

        entries = []
        for name, (folder, nulls, kind) in variables.items():
            attribute = array.attributes[name]
            notes = _as_json(attribute.notes)
            fill = {"_FillValue": _fill(kind)} if nulls in written and _fill(kind) else {}
            describe(folder, kind if pa.types.is_integer(kind) else attribute.type, notes | fill)
            entry = {"name": coordinate or name, "type": str(attribute.type), "stored": str(kind)}
            entries.append(entry | {"folder": folder, "nulls": mask(nulls, folder), "notes": notes})
        return {
            "axes": array.axes,
            "chunk": steps,
            "cells": sum(count for _, count in results),
            "empty": mask(empty, numpy_columns.CELLS),
            "attributes": entries,
        }


def save(
    writer: Writer, array: Array, execution: Execution, provenance: Mapping[str, Any]
) -> LakeTable:
    """Write an array with its coordinates, and commit it."""
    store = _Store(writer.destination, array.names, execution)
    notes = _as_json(array.notes)
    properties = {
        "version": VERSION,
        "dimensions": [dim._asdict() for dim in array.dims],
        **store.add(array),
        "notes": notes,
        "coordinates": [store.add(coordinate, name) for name, coordinate in array.coords.items()],
    }
    for dim in array.dims:
        if dim.low and dim.name not in array.coords:  # for other tools, which count from 0
            store.add(model.Numbers(dim), dim.name)
    listed = " ".join([*(store.folders[name] for name in array.coords), *store.masks])
    group = zarr_format.group_metadata(notes | {"coordinates": listed} if listed else notes)
    parts = [*store.parts, _write(writer.destination, zarr_format.METADATA, group)]
    columns = [{"name": field.name, "type": str(field.type)} for field in array.schema]
    content = Manifest(KIND, columns, parts, properties, provenance=dict(provenance))
    return LakeTable(writer.key, writer.url, writer.publish(content))
