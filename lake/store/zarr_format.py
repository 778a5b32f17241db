"""Encode the files of a Zarr 3 store: the metadata of its nodes, and its chunks.

The caller puts the bytes where they belong. The zarr library is not used for this: it takes a lost
chunk for zeros, and takes longer to open a small array than it takes here to read one.
"""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

METADATA = "zarr.json"
"""The file that describes a node: the root's group, or the folder of one variable."""

_ZSTD_LEVEL = 1
_ZSTD = pa.Codec("zstd", _ZSTD_LEVEL)
_TEXT_KINDS = "OTU"
_TIME_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def group_metadata(attributes: Mapping[str, Any]) -> bytes:
    """Describe the root of a store."""
    return _node({"node_type": "group", "attributes": dict(attributes)})


def array_metadata(
    dimensions: Mapping[str, int],
    chunk_shape: Sequence[int],
    dtype: DTypeLike,
    attributes: Mapping[str, Any] | None = None,
) -> bytes:
    """Describe a variable, given the size of each of its `dimensions`, so that xarray opens it."""
    dtype = np.dtype(dtype)
    attributes = dict(attributes or {})
    data_type = dtype.name
    fill_value: Any = {"b": False, "f": "NaN"}.get(dtype.kind, 0)
    serializer = {"name": "bytes", "configuration": {"endian": "little"}}
    if dtype.kind in _TEXT_KINDS:
        data_type, fill_value = "string", ""
        serializer = {"name": "vlen-utf8", "configuration": {}}
    elif dtype.kind in "mM":
        data_type = "int64"
        attributes |= _time_attributes(dtype)
    compressor = {"name": "zstd", "configuration": {"level": _ZSTD_LEVEL, "checksum": False}}
    return _node(
        {
            "node_type": "array",
            "shape": list(dimensions.values()),
            "dimension_names": list(dimensions),
            "data_type": data_type,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunk_shape)}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": fill_value,
            "codecs": [serializer, compressor],
            "attributes": attributes,
        }
    )


def _time_attributes(dtype: np.dtype[Any]) -> dict[str, str]:
    """Say what the ticks of times or durations mean, in the CF conventions."""
    unit = _TIME_UNITS[np.datetime_data(dtype)[0]]
    if dtype.kind == "M":
        return {"units": f"{unit} since 1970-01-01", "calendar": "proleptic_gregorian"}
    return {"units": unit, "dtype": str(dtype)}


def _node(fields: Mapping[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, **fields}).encode()


def chunk_key(index: Sequence[int]) -> str:
    """Name the file of the chunk at this place of the grid, within its variable's folder."""
    return ".".join(["c", *map(str, index)])


def encode_chunk(values: NDArray[Any], chunk_shape: Sequence[int]) -> bytes:
    """Compress a chunk. One at a far edge is padded to the size of the others, as Zarr asks."""
    is_text = values.dtype.kind in _TEXT_KINDS
    if values.shape != tuple(chunk_shape):
        padded = (
            np.full(chunk_shape, "", object) if is_text else np.zeros(chunk_shape, values.dtype)
        )
        padded[tuple(map(slice, values.shape))] = values
        values = padded
    if is_text:
        from numcodecs import VLenUTF8

        data = VLenUTF8().encode(values.ravel().astype(object))
    else:
        data = np.ravel(values).view(np.uint8)
    compressed: bytes = _ZSTD.compress(data, asbytes=True)
    return compressed


def decode_chunk(data: bytes, dtype: np.dtype[Any], chunk_shape: Sequence[int]) -> NDArray[Any]:
    """Decompress a chunk, with its padding."""
    values: NDArray[Any]
    if dtype.kind in _TEXT_KINDS:
        from numcodecs import VLenUTF8, Zstd

        values = VLenUTF8().decode(Zstd().decode(data))
    else:
        size = math.prod(chunk_shape) * dtype.itemsize
        values = np.frombuffer(_ZSTD.decompress(data, size), dtype)
    return values.reshape(chunk_shape)
