"""Store what a user has in hand as a table of a lake."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from omicwb.clusters.resources import size_in_bytes
from omicwb.errors import InputError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Catalog, Taxon
from omicwb.lake.catalog.lineage import lineage as lineage
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.fs import files
from omicwb.lake.layout import Layout
from omicwb.lake.readers import tabular
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.scratch.temporary import scratch_folder
from omicwb.lake.sql.query import Result
from omicwb.lake.store import sample_sets, trees
from omicwb.lake.store.commit import Mode
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.names import Name, refuse_loaded_zone
from omicwb.lake.store.parts import Destination, write_file
from omicwb.lake.store.table import PartFile, Table
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables import sorted_parts

QUERY_SHARE = 0.85  # of the memory; the rest is for writing the query's rows
TABLE = re.compile(r"[a-z]\w*\.[a-z]\w*")
QUERY = re.compile(r"\s*(\(|--|/\*|(select|with|from|values|pivot|unpivot|summarize)[\s(*])", re.I)


def is_query(text: str) -> bool:
    """Tell a query from the name of a file, which may begin as one does: `from 2024.tsv`."""
    if not QUERY.match(text):
        return False
    return not os.path.lexists(tabular.split_sheet(text)[0])


def save(
    lake: Catalog,
    data: Any,
    name: str,
    *,
    version: object = None,
    taxon: Taxon = None,
    sort: Sequence[str] = (),
    partition: Sequence[str] = (),
    ids: Sequence[str] = (),
    format: str = "parquet",
    layout: Layout | None = None,
    mode: Mode = "create",
    force: bool = False,
    owner: str | None = None,
    role: str | None = None,
    properties: dict[str, Any] | None = None,
    provenance: dict[str, Any] | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    progress: bool = True,
    **reading: Any,
) -> LakeTable:
    """Store rows, k-mers, a query, a table's name, or the path of a file or of k-mers.

    `sort`, `partition`, `ids` and `format` are a short way to give a `layout`.
    `force` replaces a table, and `mode="append"` adds rows to one, in the layout that it has.
    `header`, `skip`, `text`, `decimal`, `dates` and `suspect_rows` settle what a file leaves in
    doubt.
    """
    refuse_loaded_zone(name)
    if force and mode == "append":
        raise UsageError("give --force to replace a table or --append to add to it, not both")
    limits: dict[str, Any] = {"threads": threads, "memory": memory, "scratch": scratch}
    layout, provenance = layout or Layout([sort], partition, ids, format), dict(provenance or {})
    reading_options = TableOptions(**reading)
    with contextlib.ExitStack() as stack:
        mode = "replace" if force else mode
        writer = lake.writer(name, version, taxon, mode, owner)
        old = writer.base if mode == "append" else None
        if old and (old.kind != "table" or "location" in old.properties):
            raise UsageError(f"{old.key} takes no more rows; save them under another name")
        if query := _query_for(lake, data):
            if memory is not None:
                limits["memory"] = int(size_in_bytes(memory) * QUERY_SHARE)
            data = Result(lake, query, None, taxon, {}, (threads, limits["memory"], scratch))
        elif isinstance(data, str | os.PathLike):
            provenance["source"] = files.redact(files.resolve(data))
            # Rows that join a text column are not taken for numbers, which would respell them.
            texts = [x.name for x in old.schema if x.type == pa.string()] if old else []
            reading |= {"text": [*reading_options.text, *texts]}
            data = stack.enter_context(opened(data, provenance, scratch, **reading))
        stack.enter_context(writer)
        if (
            table := _copy_kmers(writer, data, layout, mode, progress=progress, **limits)
        ) is not None:
            return table
        provenance |= lineage(data)
        fit = None
        if old:
            layout = old.layout if layout == Layout() else layout
            role, properties = role or old.role, properties or old.properties
            fit = functools.partial(_fit, old.key, old.schema)
        if frames.is_from(data, "dask"):
            from omicwb.lake.tables.dask_frames import write_partitions

            schema, parts = write_partitions(
                writer.destination, data, layout, fit, progress, **limits
            )
        else:
            data = _fitted(data, old) if old else data
            if isinstance(data, pa.RecordBatchReader):
                data = pa.RecordBatchReader.from_batches(data.schema, writer.counted(data))
            schema, parts = sorted_parts.write_table(writer.destination, 0, data, layout, **limits)
        return writer.finish(
            parts, schema, layout=layout, role=role, properties=properties, provenance=provenance
        )


def _query_for(lake: Catalog, data: Any) -> str | None:
    """Give the SQL that `data` is, or that reads the table which it names. A file comes first."""
    if not isinstance(data, str) or os.path.lexists(data):
        return None
    if TABLE.fullmatch(data) and data.partition(".")[0] in lake.namespaces():
        return 'FROM "{}"."{}"'.format(*data.split("."))
    return data if is_query(data) else None


def _kmers_in(path: files.PathLike) -> Table | sample_sets.TableSet:
    if sample_sets.is_set(path):
        return sample_sets.TableSet.open(path)
    if not (table := sample_sets.committed(url := files.resolve(path))):
        raise UsageError(f"{files.redact(url)} is a folder; name a file, or use `lake register`")
    if not table.manifest.kind.startswith("kmer"):
        raise UsageError(f"{files.redact(url)} holds no k-mers; save a query of it instead")
    return table


@contextlib.contextmanager
def opened(
    path: files.PathLike,
    provenance: dict[str, Any],
    scratch: files.PathLike | None = None,
    **reading: Any,
) -> Iterator[Any]:
    """Open a folder of k-mers, a Parquet file, or a table as people save them.

    The lines of a table that are not rows are noted in `provenance`.
    """
    with files.explained(f"read {os.fspath(path)}"):
        is_folder = files.is_folder(url := files.resolve(path))
    if is_folder:
        yield _kmers_in(path)
    elif url.lower().endswith(".parquet"):
        yield [url]
    else:
        with tabular.stream_table(path, scratch=files.on_disk(scratch), **reading) as rows:
            provenance |= {"set_aside": rows.aside} if rows.aside else {}
            yield rows.batches


def _is_kept(given: Any, stored: Any) -> bool:
    """Arrow's casts round to a decimal, cut a time from its day, and take any number for true."""
    lossy = pa.types.is_boolean, pa.types.is_date, pa.types.is_decimal
    if given.type in (stored.type, pa.string()) or not any(test(stored.type) for test in lossy):
        return True
    if pa.types.is_decimal(stored.type) and pa.types.is_floating(given.type):
        stored = stored.cast(pa.string())  # the direct way is not exact
    return bool(stored.cast(given.type).equals(given))


def _fit(key: Name, schema: pa.Schema, rows: Any) -> Any:
    """Rows to append, in the table's order of columns and its types."""
    if sorted(rows.schema.names) != sorted(schema.names):
        raise InputError(
            f"cannot append to {key}: it has the columns {', '.join(schema.names)},"
            f" and the rows have {', '.join(rows.schema.names)}"
        )
    rows = frames.conform(rows, frames.stored_schema(rows.schema))
    fitted = frames.conform(rows, schema)
    for field in schema:
        if not _is_kept(rows[field.name], fitted[field.name]):
            raise InputError(
                f"cannot append to {key}: its column {field.name} holds {field.type}, which would"
                " change these values; round or cast them first"
            )
    return fitted


def _fitted(data: Any, old: LakeTable) -> Any:
    data, fit = frames.in_memory(data), functools.partial(_fit, old.key, old.schema)

    def fitted() -> Any:
        with frames.reading(data) as (schema, batches):
            fit(frames.empty(schema))
            yield from map(fit, batches)

    if isinstance(data, pa.Table):
        return fit(data)
    return pa.RecordBatchReader.from_batches(old.schema, fitted())


def _copy(destination: Destination, number: int, file: PartFile, **properties: Any) -> Part:
    with write_file(destination, f"part-{number:06d}.parquet") as sink:
        trees.copy(file, sink)
    return sink.part(file.part.rows, **file.part.properties | properties)


def _of_kmers(data: Any) -> bool:
    """A table, a set, a matrix or an expression, and not what was measured from them."""
    held = any(hasattr(data, x) for x in ("_set", "_table", "save"))
    return held and type(data).__module__.startswith("omicwb.kmers")


def _copy_kmers(
    writer: Writer, data: Any, layout: Layout, mode: Mode, **limits: Any
) -> LakeTable | None:
    """K-mers keep their files as they are, so that `ow.kmers.open` reads the copy too."""
    data = getattr(data, "_set", None) or getattr(data, "_table", data) if _of_kmers(data) else data
    if not isinstance(data, Table | sample_sets.TableSet) and not _of_kmers(data):
        return None
    if layout != Layout() or mode == "append":
        raise UsageError("k-mers keep their own layout; leave out sort, partition, format, append")
    if isinstance(data, sample_sets.TableSet):
        return _copy_set(writer, data)
    if isinstance(data, Table):
        return _copy_table(writer, data)
    with scratch_folder(limits["scratch"] or writer.lake) as folder:
        return _copy_table(writer, data.save(f"{folder}/kmers", **limits)._table)


def _copy_table(writer: Writer, table: Table) -> LakeTable:
    parts = [_copy(writer.destination, *numbered) for numbered in enumerate(table.parts)]
    provenance = table.manifest.provenance | {"copied_from": files.redact(table.url)}
    content = replace(table.manifest, parts=parts, provenance=provenance)
    return LakeTable(writer.key, writer.url, writer.publish(content))


def _copy_set(writer: Writer, samples: sample_sets.TableSet) -> LakeTable:
    """One table of them all, in which a part's sample and its metadata are constants."""
    if not samples.members:
        raise InputError(f"{files.redact(samples.url)} has no finished sample")
    first = next(iter(samples.members.values()))
    kmers = LakeTable(Name("project", "kmers"), first.url, first.manifest).schema
    metadata = samples.metadata
    columns = {x: None for row in metadata.values() for x in row if x.lower() not in kmers.names}
    sheet = frames.in_memory(
        {"sample": list(metadata)}
        | {column: [row.get(column) for row in metadata.values()] for column in columns}
    )
    sheet = frames.conform(sheet, frames.stored_schema(sheet.schema))
    parts: list[Part] = []
    for row, table in zip(sheet.to_pylist(), samples.members.values(), strict=True):
        for file in table.parts:
            ranges = {"sample": [row["sample"]] * 2}
            parts.append(_copy(writer.destination, len(parts), file, constants=row, ranges=ranges))
    properties = {x: first.manifest.properties[x] for x in ("k", "alphabet", "canonical")}
    return writer.finish(
        parts,
        pa.schema([sheet.field(0), *kmers, *list(sheet.schema)[1:]]),
        kind="kmer-samples",
        properties=properties | {"constant_columns": sheet.schema.names},
        provenance={"copied_from": files.redact(samples.url)},
    )
