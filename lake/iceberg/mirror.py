"""Make an Iceberg table hold the rows that a name has in the lake.

An update loads the Iceberg table before it looks at the lake, and commits only if that table is
still unchanged. So of two writers at once, the one with the older rows cannot come last.
"""

import contextlib
import random
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.conversions import to_bytes
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import Schema
from pyiceberg.table import Table, Transaction
from pyiceberg.typedef import Record

from omicwb.errors import ConflictError
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.iceberg import data_files
from omicwb.lake.iceberg.catalogs import connected, location_of, url_of
from omicwb.lake.iceberg.data_files import Source
from omicwb.lake.iceberg.publications import Publication
from omicwb.lake.stored import LakeTable
from omicwb.version import __version__

ATTEMPTS = 10
LONGEST_PAUSE = 0.5  # seconds between attempts
WRITER = "omicwb.version"  # marks our snapshots
COLUMNS = "omicwb.columns"
PROPERTIES = {
    "gc.enabled": "false",  # or an engine's DROP TABLE would delete the lake's files
    "commit.retry.num-retries": "0",  # a blind retry would add another writer's files again
    "commit.manifest-merge.enabled": "true",
    "write.metadata.delete-after-commit.enabled": "true",
}


class Published(NamedTuple):
    """What an Iceberg table holds. `metadata` opens it without the catalog, until it changes."""

    table: str
    catalog: str
    iceberg_table: str
    rows: int
    files: int
    copied: int
    metadata: str


def _is_ours(table: Table, publication: Publication) -> bool:
    return table.location().rstrip("/") == location_of(publication.folder)


def _open(catalog: Catalog, publication: Publication, columns: Callable[[], pa.Schema]) -> Table:
    """Load the Iceberg table, or make it. Refuse one that has rows which are not the lake's."""
    try:
        table = catalog.load_table(publication.table)
    except NoSuchTableError:
        schema, location = columns(), location_of(publication.folder)
        catalog.create_namespace_if_not_exists(publication.table.rpartition(".")[0])
        properties = PROPERTIES | {COLUMNS: frames.encode_schema(schema)}
        return catalog.create_table(publication.table, schema, location, properties=properties)
    if not _is_ours(table, publication):
        raise ConflictError(
            f"{publication.catalog} has another table named {publication.table}; publish"
            f" {publication.name} under another --namespace"
        )
    snapshot = table.current_snapshot()
    if snapshot and not (snapshot.summary and snapshot.summary.get(WRITER)):
        raise ConflictError(
            f"another engine has written to {publication.table}; copy what it wrote, drop the"
            " table from the catalog, and publish again"
        )
    return table


def _set_columns(change: Transaction, columns: pa.Schema) -> None:
    """Replace every column, since Iceberg can neither reorder nor widen them in all our ways."""
    if change.table_metadata.properties[COLUMNS] != frames.encode_schema(columns):
        with change.update_schema(allow_incompatible_changes=True) as update:
            for old in change.table_metadata.schema().fields:
                update.delete_column(old.name)
        with change.update_schema() as update:
            update.union_by_name(columns)
    # Our files have no field ids, so readers match their columns by name.
    mapping = change.table_metadata.schema().name_mapping.model_dump_json()
    encoded = frames.encode_schema(columns)
    change.set_properties({"schema.name-mapping.default": mapping, COLUMNS: encoded})


def _data_file(source: Source, schema: Schema) -> DataFile:
    """Describe a file from the lake's manifest, whose ranges let engines skip it too."""
    part, lower, upper = source.file.part, {}, {}
    for name, (low, high) in part.properties.get("ranges", {}).items():
        is_in_capitals = name in source.table.layout.ids
        if low is not None and not is_in_capitals and not source.is_copy:
            field: Any = next(field for field in schema.fields if field.name == name)
            lower[field.field_id] = to_bytes(field.field_type, low)
            upper[field.field_id] = to_bytes(field.field_type, high)
    return DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=location_of(source.url),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=part.rows,
        file_size_in_bytes=files.size(source.url) if source.is_copy else part.bytes,
        lower_bounds=lower,
        upper_bounds=upper,
        spec_id=0,
    )


def _commit_sources(
    table: Table, sources: list[Source], columns: pa.Schema, progress: bool
) -> list[str]:
    """Make `sources` the table's files, in one commit. List the files that it no longer has."""
    listed = {url_of(task.file.file_path): task.file for task in table.scan().plan_files()}
    wanted = {source.url for source in sources}
    is_new = table.current_snapshot() is None
    has_columns = not is_new and table.properties[COLUMNS] == frames.encode_schema(columns)
    if has_columns and wanted == listed.keys():
        return []
    kept = wanted & listed.keys() if has_columns else set()
    added = [source for source in sources if source.url not in kept]
    dropped = [file for url, file in listed.items() if url not in kept]
    data_files.make_copies(added, columns, progress)
    with table.transaction() as change:
        if not has_columns:
            _set_columns(change, columns)
        snapshots = change.update_snapshot({WRITER: __version__})
        with snapshots.overwrite() if dropped else snapshots.merge_append() as snapshot:
            for file in dropped:
                snapshot.delete_data_file(file)
            for source in added:
                snapshot.append_data_file(_data_file(source, change.table_metadata.schema()))
    return [url for url in listed if url not in wanted]


def _forget_history(table: Table) -> None:
    """Drop the older snapshots, as the lake keeps no older rows. A tagged one stays."""
    in_use = {reference.snapshot_id for reference in table.refs().values()}
    if older := [one.snapshot_id for one in table.snapshots() if one.snapshot_id not in in_use]:
        with contextlib.suppress(CommitFailedException):  # a later update has them to drop
            table.maintenance.expire_snapshots().by_ids(older).commit()


def _files_of(table: Table) -> Iterator[str]:
    for snapshot in table.snapshots():
        yield snapshot.manifest_list
        for manifest in snapshot.manifests(table.io):
            yield manifest.manifest_path
            for entry in manifest.fetch_manifest_entry(table.io):
                yield entry.data_file.file_path


def _update(
    catalog: Catalog,
    publication: Publication,
    current: Callable[[], list[LakeTable]],
    progress: bool,
) -> Published:
    table = _open(catalog, publication, lambda: data_files.columns_of(current()))
    tables = current()
    columns = data_files.columns_of(tables)
    sources = data_files.sources_of(tables, columns, publication.folder)
    dropped = _commit_sources(table, sources, columns, progress)
    _forget_history(table)
    if old_copies := {url for url in dropped if url.startswith(f"{publication.folder}/")}:
        for url in old_copies - set(map(url_of, _files_of(table))):
            files.remove(url)
    return Published(
        publication.name,
        publication.catalog,
        publication.table,
        rows=sum(source.file.part.rows for source in sources),
        files=len(sources),
        copied=sum(source.is_copy for source in sources),
        metadata=url_of(table.metadata_location),
    )


def update(
    publication: Publication, current: Callable[[], list[LakeTable]], progress: bool
) -> Published:
    """Make or update the Iceberg table. `current` opens what the name now means in the lake."""
    with connected(publication) as catalog:
        for _ in range(ATTEMPTS - 1):
            with contextlib.suppress(CommitFailedException, TableAlreadyExistsError):
                return _update(catalog, publication, current, progress)
            time.sleep(random.uniform(0, LONGEST_PAUSE))
        return _update(catalog, publication, current, progress)


def needed_files(publication: Publication) -> set[str]:
    """List the data files and manifests of every snapshot that the Iceberg table has."""
    with connected(publication) as catalog, contextlib.suppress(NoSuchTableError):
        return set(map(url_of, _files_of(catalog.load_table(publication.table))))
    return set()


def drop(publication: Publication) -> None:
    """Take the Iceberg table out of its catalog, and delete no file."""
    with connected(publication) as catalog, contextlib.suppress(NoSuchTableError):
        if _is_ours(catalog.load_table(publication.table), publication):
            catalog.drop_table(publication.table)
