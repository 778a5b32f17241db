"""See a folder of k-mers, or a set of samples, as one table of rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.store import sample_sets
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.names import Name
from omicwb.lake.store.sample_sets import TableSet
from omicwb.lake.store.table import PartFile, committed
from omicwb.lake.stored import LakeTable

SET_KIND = "kmer-samples"


class Stacked(NamedTuple):
    """All the samples of a set. In each part, the sample and its metadata are constants."""

    parts: list[PartFile]
    schema: pa.Schema
    properties: dict[str, Any]


def _sample_sheet(samples: TableSet, taken_names: list[str]) -> pa.Table:
    """Tabulate the samples' names and metadata, without the columns whose names are taken."""
    metadata = samples.metadata
    columns: dict[str, list[Any]] = {"sample": list(metadata)}
    for name in dict.fromkeys(name for row in metadata.values() for name in row):
        if name.lower() not in taken_names:
            columns[name] = [row.get(name) for row in metadata.values()]
    sheet = frames.in_memory(columns)
    return frames.conform(sheet, frames.stored_schema(sheet.schema))


def stacked(samples: TableSet, key: Name) -> Stacked:
    """Describe the finished samples of a set as one table, which is known as `key`."""
    if not samples.members:
        raise InputError(f"{files.redact(samples.url)} has no finished sample")
    first = next(iter(samples.members.values()))
    kmer_columns = LakeTable(key, first.url, first.manifest).schema
    sheet = _sample_sheet(samples, kmer_columns.names)
    parts = []
    for row, table in zip(sheet.to_pylist(), samples.members.values(), strict=True):
        added = {"constants": row, "ranges": {"sample": [row["sample"], row["sample"]]}}
        for file in table.parts:
            part = replace(file.part, properties=file.part.properties | added)
            parts.append(PartFile(file.url, part))
    sample_column, *metadata_columns = sheet.schema
    shared = {name: first.manifest.properties[name] for name in ("k", "alphabet", "canonical")}
    if "scaled" in samples.manifest.properties:
        shared["scaled"] = samples.manifest.properties["scaled"]
    schema = pa.schema([sample_column, *kmer_columns, *metadata_columns])
    return Stacked(parts, schema, shared | {"constant_columns": sheet.schema.names})


def as_table(url: str, key: Name) -> LakeTable | None:
    """Open a folder where it lies, or give None if it holds no k-mers."""
    if not sample_sets.is_set(url):
        table = committed(url)
        is_kmers = table and table.manifest.kind.startswith("kmer")
        return LakeTable(key, url, table.manifest) if table and is_kmers else None
    found = stacked(TableSet.open(url), key)
    parts = [replace(file.part, path=file.url.removeprefix(f"{url}/")) for file in found.parts]
    properties = found.properties | {"arrow_schema": frames.encode_schema(found.schema)}
    return LakeTable(key, url, Manifest(SET_KIND, [], parts, properties))
