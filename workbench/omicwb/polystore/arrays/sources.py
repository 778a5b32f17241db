"""Arrays from wherever users have them, and into a lake."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from omicwb.errors import InputError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.catalog.names import Name, refuse_loaded_zone
from omicwb.lake.facade import Lake, Taxon
from omicwb.lake.fs import files
from omicwb.lake.store import sample_sets
from omicwb.lake.stored import LakeTable
from omicwb.polystore.arrays import engine
from omicwb.polystore.arrays.convert import from_rows as building
from omicwb.polystore.arrays.model import Array
from omicwb.polystore.arrays.plans import Means
from omicwb.polystore.arrays.storage import zarr_writer
from omicwb.polystore.tree import Text

_ARRAY_ENDINGS = ".nc", ".nc3", ".nc4", ".cdf", ".netcdf", ".h5", ".zarr"


def from_rows(data: Any, schema: str | None, means: Means) -> Array:
    from omicwb.polystore.arrays.syntax import parse_schema

    text = Text(schema or "")
    spec = parse_schema(text) if schema else None
    with frames.reading(data) as (given, batches):
        simple = frames.stored_schema(given)
        return building.build(
            simple, (frames.conform(x, simple) for x in batches), means, spec, text
        )[0]


def paths_of(given: files.PathLike | Sequence[files.PathLike]) -> list[str]:
    """With patterns expanded. What matches nothing is left for its reader to explain."""
    paths = []
    for path in map(str, [given] if isinstance(given, str | os.PathLike) else given):
        with files.explained(f"read {path}", kind=InputError):
            paths += [path] if files.exists(path) else files.expand(path) or [path]
    if not paths:
        raise UsageError("name at least one file")
    return paths


def _is_array(url: str) -> bool:
    if url.lower().endswith(_ARRAY_ENDINGS) or files.is_folder(url):
        return True
    if not files.exists(url) or files.size(url) is None:  # a sheet of a workbook, or a pipe
        return False
    with files.open_read(url) as file:
        return file.read(4) in (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


def opened(
    paths: Sequence[str],
    variables: Sequence[str],
    group: str | None,
    provenance: dict[str, Any],
    means: Means,
    encoding: str | None = None,
    **table_options: Any,
) -> Any:
    """NetCDF, Zarr, a folder that omicwb wrote, or rows. `table_options` are for rows."""
    urls = list(map(files.resolve, paths))
    provenance["source"] = files.redact(urls[0]) if len(urls) == 1 else [*map(files.redact, urls)]
    with files.explained(f"read {paths[0]}", kind=InputError):
        is_array = _is_array(urls[0])
        table = sample_sets.committed(urls[0]) if files.is_folder(urls[0]) else None
    if is_array and not table:
        from omicwb.polystore.arrays.storage.foreign_files import Choices, open_files

        return open_files(urls, Choices(variables, group, encoding))
    if len(urls) > 1 or variables or group or encoding:
        raise UsageError(
            "several files, --variable, --group and --encoding are only for NetCDF and Zarr"
        )
    if table:
        key = Name("project", os.path.basename(table.url), "", None)
        return engine.open(LakeTable(key, table.url, table.manifest))
    from omicwb.lake import ingest

    rows = ingest.opened(paths[0], provenance, means.scratch, **table_options)
    return means.stack.enter_context(rows)


def reshaped(array: Array, schema: str | None, means: Means) -> Array:
    from omicwb.polystore.arrays.syntax import parse_schema

    if not schema:
        return array
    return building.redimension(array, parse_schema(Text(schema)), Text(schema), means)


def is_array_query(data: Any) -> bool:
    """The rows of its result would not tell its dimensions."""
    from omicwb.polystore.results import Result

    return isinstance(data, Result) and getattr(data._source, "island", None) == "array"


def array_of(data: Any, means: Means, schema: str | None = None) -> Array:
    """A Dataset, a DataArray, a k-mer matrix, an array of a lake, or any table."""
    if isinstance(data, LakeTable) and data.kind in engine.KINDS:
        data = engine.open(data)
    elif type(data).__name__ == "KmerMatrix" or is_array_query(data):
        data = data.to_xarray()
    if isinstance(data, Array) or frames.is_from(data, "xarray"):
        return reshaped(engine.as_array(data), schema, means)
    if isinstance(data, str | os.PathLike):
        raise UsageError(f"give an array and not the name {data}; arrays.open reads one")
    return from_rows(data, schema, means)


def store(
    lake: Lake,
    make: Callable[[], Array],
    name: str,
    means: Means,
    *,
    version: object = None,
    taxon: Taxon = None,
    force: bool = False,
    owner: str | None = None,
    provenance: Mapping[str, Any] | None = None,
) -> LakeTable:
    """The array is made only once its name is known to be free."""
    refuse_loaded_zone(name)
    with lake.writer(name, version, taxon, "replace" if force else "create", owner) as writer:
        return zarr_writer.save(writer, make(), means, provenance or {})
