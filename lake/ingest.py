"""Store what a user has in hand as a table of a lake."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa

from omicwb.clusters.resources import Resources
from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Catalog
from omicwb.lake.catalog.lineage import lineage
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.cluster_sql.result import ClusterResult
from omicwb.lake.fs import files
from omicwb.lake.layout import Layout
from omicwb.lake.readers import tabular
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.scratch.temporary import scratch_folder
from omicwb.lake.sql import kmer_folders
from omicwb.lake.store import sample_sets, trees
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination, write_file
from omicwb.lake.store.sample_sets import TableSet
from omicwb.lake.store.table import PartFile, Table, committed
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables import sorted_parts, widening

QUERY_SHARE = 0.85  # of the memory; the rest is for writing the query's rows
TABLE = re.compile(r"[a-z]\w*\.[a-z]\w*")
QUERY = re.compile(r"\s*(\(|--|/\*|(select|with|from|values|pivot|unpivot|summarize)[\s(*])", re.I)


@dataclass(frozen=True)
class SaveOptions:
    """The arguments of `Lake.save` that say how to read the data and how to store it."""

    layout: Layout
    reading: TableOptions
    role: str | None
    properties: dict[str, Any]
    provenance: dict[str, Any]
    threads: int | None
    memory: int | str | None
    scratch: files.PathLike | None
    progress: bool

    @property
    def limits(self) -> dict[str, Any]:
        """The keyword arguments of work that runs on the current cluster."""
        return {"threads": self.threads, "memory": self.memory, "scratch": self.scratch}


def save(
    lake: Catalog,
    data: Any,
    writer: Writer,
    options: SaveOptions,
    planned: Callable[..., ClusterResult],
) -> LakeTable:
    """Commit rows, k-mers, a query, a table's name, or the path of a file or of k-mers.

    `planned` makes the result of a query.
    """
    old = writer.base if writer.operation == "append" else None
    if old and (old.kind != "table" or "location" in old.properties):
        raise UsageError(f"{old.key} takes no more rows; save them under another name")
    resources = Resources.given(options.threads, options.memory)
    provenance = dict(options.provenance)
    with contextlib.ExitStack() as stack:
        if query := query_for(lake, data):
            if resources.limit is not None:
                resources = replace(resources, limit=int(resources.limit * QUERY_SHARE))
            data = planned(query, None, writer.key.taxon, {}, resources, options.scratch)
            data.progress = options.progress
        elif isinstance(data, str | os.PathLike):
            provenance["source"] = files.redact(files.resolve(data))
            # Rows that join a text column are not taken for numbers, which would respell them.
            texts = [field.name for field in old.schema if field.type == pa.string()] if old else []
            reading = asdict(options.reading) | {"known_texts": texts}
            rows = opened(data, provenance, options.scratch, resources, **reading)
            data = stack.enter_context(rows)
        stack.enter_context(writer)
        if _is_kmers(data):
            return _copy_kmers(writer, data, options)
        options = replace(options, provenance=provenance | lineage(data))
        return _write_rows(writer, data, old, options, resources)


def _write_rows(
    writer: Writer, data: Any, old: LakeTable | None, options: SaveOptions, resources: Resources
) -> LakeTable:
    """Write rows as a new table, or as more of the table `old`."""
    layout, role, properties = options.layout, options.role, options.properties
    if old:
        writer.may_grow = True
        layout = old.layout if layout == Layout() else layout
        role, properties = role or old.role, properties or old.properties
    written = None
    if isinstance(data, ClusterResult):
        written = data.parts_by_workers(writer.destination, layout, old.schema if old else None)
    if written:
        schema, parts = written
    elif frames.is_from(data, "dask"):
        from omicwb.lake.tables.dask_frames import write_partitions  # which loads dask.dataframe

        fit = functools.partial(widening.fitted, old.key, old.schema) if old else None
        schema, parts = write_partitions(
            writer.destination, data, layout, fit, options.progress, **options.limits
        )
    else:
        with contextlib.ExitStack() as stack:
            if old:
                fitting = widening.all_fitted(old.key, old.schema, data, options.scratch)
                data = stack.enter_context(fitting)
            if isinstance(data, pa.RecordBatchReader):
                data = pa.RecordBatchReader.from_batches(data.schema, writer.counted(data))
            schema, parts = sorted_parts.write_table(
                writer.destination, 0, data, layout, resources, options.scratch
            )
    return writer.finish(
        parts,
        schema,
        layout=layout,
        role=role,
        properties=properties,
        provenance=options.provenance,
    )


def is_query(text: str) -> bool:
    """Tell a query from the name of a file, which may begin as one does: `from 2024.tsv`."""
    if not QUERY.match(text):
        return False
    return not os.path.lexists(tabular.split_sheet(text)[0])


def query_for(lake: Catalog, data: Any) -> str | None:
    """Give the SQL that `data` is, or that reads the table which it names. A file comes first."""
    if not isinstance(data, str) or os.path.lexists(data):
        return None
    namespace, _, word = data.partition(".")
    if TABLE.fullmatch(data) and namespace in lake.namespaces():
        return f'FROM "{namespace}"."{word}"'
    return data if is_query(data) else None


@contextlib.contextmanager
def opened(
    path: files.PathLike,
    provenance: dict[str, Any],
    scratch: files.PathLike | None = None,
    resources: Resources | None = None,
    **reading: Any,
) -> Iterator[Any]:
    """Open a folder of k-mers, a Parquet file, or a table as people save them.

    The lines of a table that are not rows are noted in `provenance`.
    """
    url = files.resolve(path)
    with files.explained(f"read {os.fspath(path)}"):
        is_folder = files.is_folder(url)
    if is_folder:
        yield _open_kmers(path)
    elif url.lower().endswith(".parquet"):
        yield [url]
    else:
        disk = files.on_disk(scratch)
        with tabular.stream_table(path, scratch=disk, resources=resources, **reading) as rows:
            if rows.aside:
                provenance["set_aside"] = rows.aside
            yield rows.batches


def _open_kmers(path: files.PathLike) -> Table | TableSet:
    if sample_sets.is_set(path):
        return TableSet.open(path)
    url = files.resolve(path)
    table = committed(url)
    if table is None:
        raise UsageError(f"{files.redact(url)} is a folder; name a file, or use `lake register`")
    if not table.manifest.kind.startswith("kmer"):
        raise UsageError(f"{files.redact(url)} holds no k-mers; save a query of it instead")
    return table


def _stored_kmers(data: Any) -> Table | TableSet | None:
    """Find the stored files of a table, a set or a matrix of k-mers."""
    candidates = data, getattr(data, "table_set", None), getattr(data, "table", None)
    return next((one for one in candidates if isinstance(one, Table | TableSet)), None)


def _is_kmers(data: Any) -> bool:
    """Tell k-mers, stored or yet to be computed, from rows and from measures of k-mers.

    Their classes are in a layer above the lake, so they are known by their attributes.
    """
    if not type(data).__module__.startswith("omicwb.kmers"):
        return isinstance(data, Table | TableSet)
    return hasattr(data, "save") or _stored_kmers(data) is not None


def _copy_kmers(writer: Writer, data: Any, options: SaveOptions) -> LakeTable:
    """Copy the files of k-mers as they are, so that `ow.kmers.open` reads the copy too."""
    if options.layout != Layout() or writer.operation == "append":
        raise UsageError("k-mers keep their own layout; leave out sort, partition, format, append")
    stored = _stored_kmers(data)
    if isinstance(stored, TableSet):
        return _copy_set(writer, stored)
    if isinstance(stored, Table):
        return _copy_table(writer, stored)
    with scratch_folder(options.scratch or writer.lake) as folder:
        computed = data.save(f"{folder}/kmers", progress=options.progress, **options.limits)
        return _copy_table(writer, computed.table)


def _copy_part(destination: Destination, number: int, file: PartFile) -> Part:
    with write_file(destination, f"part-{number:06d}.parquet") as sink:
        trees.copy(file, sink)
    return sink.part(file.part.rows, **file.part.properties)


def _copy_table(writer: Writer, table: Table) -> LakeTable:
    parts = [_copy_part(writer.destination, *numbered) for numbered in enumerate(table.parts)]
    provenance = table.manifest.provenance | {"copied_from": files.redact(table.url)}
    content = replace(table.manifest, parts=parts, provenance=provenance)
    return LakeTable(writer.key, writer.url, writer.publish(content))


def _copy_set(writer: Writer, samples: TableSet) -> LakeTable:
    """Make one table of a set."""
    whole = kmer_folders.stacked(samples, writer.key)
    return writer.finish(
        [_copy_part(writer.destination, *numbered) for numbered in enumerate(whole.parts)],
        whole.schema,
        kind=kmer_folders.SET_KIND,
        properties=whole.properties,
        provenance={"copied_from": files.redact(samples.url)},
    )
