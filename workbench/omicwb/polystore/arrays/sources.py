"""Make arrays from wherever users have them, and store them in a lake.

xarray is slow to import, so the modules that need it are imported when they are first used.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from omicwb.errors import InputError, UsageError
from omicwb.lake import ingest
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Catalog, Taxon
from omicwb.lake.fs import files
from omicwb.lake.store.names import Name, refuse_loaded_zone
from omicwb.lake.store.table import Table, committed
from omicwb.lake.stored import LakeTable
from omicwb.polystore.arrays.convert import from_rows
from omicwb.polystore.arrays.model import Array
from omicwb.polystore.arrays.plans import Execution
from omicwb.polystore.arrays.storage import zarr_reader, zarr_writer
from omicwb.polystore.arrays.syntax import parse_schema
from omicwb.polystore.tree import Text

if TYPE_CHECKING:
    import xarray as xr

KINDS = "array", "kmer-matrix"
"""The kinds of lake object that open as arrays."""
_ARRAY_ENDINGS = ".nc", ".nc3", ".nc4", ".cdf", ".netcdf", ".h5", ".zarr"
_NETCDF_SIGNATURES = b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF"


def as_array(value: Any) -> Array:
    """Convert an xarray object, or leave an array as it is."""
    if isinstance(value, Array):
        return value
    from omicwb.polystore.arrays.convert.from_xarray import from_xarray

    return from_xarray(value)


def to_dataset(array: Array, lazy: bool | None = None, exact: bool = False) -> "xr.Dataset":
    """Convert an array to xarray. By default it is lazy, unless it is small or in memory."""
    from omicwb.polystore.arrays.convert.to_xarray import to_xarray

    return to_xarray(array, lazy, exact)


def open_stored(stored: LakeTable) -> Array:
    """Open an array or a k-mer matrix of a lake."""
    if stored.kind == zarr_writer.KIND:
        return zarr_reader.open_stored(stored)
    if stored.kind not in KINDS:
        raise UsageError(f"{stored.id} is a {stored.kind}, not an array; see arrays.from_table")
    from omicwb.kmers.samples.matrices import KmerMatrix  # which imports Dask and pandas

    array = as_array(KmerMatrix(Table(stored.url, stored.manifest)).to_xarray())
    return array.changed(needs=tuple(stored.files[:1]))


def from_table(data: Any, schema: str | None, execution: Execution) -> Array:
    """Make a cell of each row of any table."""
    text = Text(schema or "")
    spec = parse_schema(text) if schema else None
    with frames.reading(data) as (given, batches):
        simple = frames.stored_schema(given)
        conformed = (frames.conform(batch, simple) for batch in batches)
        array, _ = from_rows.build(simple, conformed, execution, spec, text)
    return array


def _expand(given: files.PathLike | Sequence[files.PathLike]) -> list[str]:
    """Expand patterns. What matches nothing is left for its reader to explain."""
    paths = []
    for path in map(str, [given] if isinstance(given, str | os.PathLike) else given):
        with files.explained(f"read {path}", kind=InputError):
            paths += [path] if files.exists(path) else files.expand(path) or [path]
    if not paths:
        raise UsageError("name at least one file")
    return paths


def _is_array_file(url: str) -> bool:
    if url.lower().endswith(_ARRAY_ENDINGS) or files.is_folder(url):
        return True
    if not files.exists(url) or files.size(url) is None:  # a sheet of a workbook, or a pipe
        return False
    with files.open_read(url) as file:
        return file.read(len(_NETCDF_SIGNATURES[0])) in _NETCDF_SIGNATURES


def open_paths(
    given: files.PathLike | Sequence[files.PathLike],
    variables: Sequence[str],
    group: str | None,
    encoding: str | None,
    provenance: dict[str, Any],
    execution: Execution,
    **table_options: Any,
) -> Any:
    """Open NetCDF, Zarr, a folder that omicwb wrote, or a table, and note it in `provenance`."""
    paths = _expand(given)
    urls = list(map(files.resolve, paths))
    shown = list(map(files.redact, urls))
    provenance["source"] = shown[0] if len(shown) == 1 else shown
    with files.explained(f"read {paths[0]}", kind=InputError):
        is_array = _is_array_file(urls[0])
        table = committed(urls[0]) if files.is_folder(urls[0]) else None
    if is_array and not table:
        from omicwb.polystore.arrays.storage.foreign_files import Choices, open_files

        return open_files(urls, Choices(variables, group, encoding))
    if len(urls) > 1 or variables or group or encoding:
        raise UsageError(
            "several files, --variable, --group and --encoding are only for NetCDF and Zarr"
        )
    if table:
        key = Name("project", os.path.basename(table.url), "", None)
        return open_stored(LakeTable(key, table.url, table.manifest))
    rows = ingest.opened(
        paths[0], provenance, execution.scratch, execution.resources, **table_options
    )
    return execution.stack.enter_context(rows)


def is_array_query(data: Any) -> bool:
    """Tell whether this is the result of `bdarray`, whose rows would not tell its dimensions."""
    return hasattr(type(data), "island") and data.island == "array"


def array_of(data: Any, execution: Execution, schema: str | None = None) -> Array:
    """Make an array of a Dataset, a DataArray, a k-mer matrix, a lake's array, or any table."""
    if isinstance(data, str | os.PathLike):
        raise UsageError(f"give an array and not the name {data}; arrays.open reads one")
    if isinstance(data, LakeTable) and data.kind in KINDS:
        data = open_stored(data)
    elif type(data).__name__ == "KmerMatrix" or is_array_query(data):
        data = data.to_xarray()
    if not isinstance(data, Array) and not frames.is_from(data, "xarray"):
        return from_table(data, schema, execution)
    return redimension(as_array(data), schema, execution)


def redimension(array: Array, schema: str | None, execution: Execution) -> Array:
    """Give an array the dimensions and attributes of a schema, if there is one."""
    if not schema:
        return array
    return from_rows.redimension(array, parse_schema(Text(schema)), Text(schema), execution)


def store(
    lake: Catalog,
    make: Callable[[], Array],
    name: str,
    execution: Execution,
    *,
    version: object = None,
    taxon: Taxon = None,
    force: bool = False,
    owner: str | None = None,
    provenance: Mapping[str, Any] | None = None,
) -> LakeTable:
    """Store an array, which is made only once its name is known to be free."""
    refuse_loaded_zone(name)
    with lake.writer(name, version, taxon, "replace" if force else "create", owner) as writer:
        return zarr_writer.save(writer, make(), execution, provenance or {})
