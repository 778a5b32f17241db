"""Register a folder of Parquet or ORC files that other tools wrote, where it lies."""

from collections.abc import Sequence

import pyarrow as pa

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.fs import files
from omicwb.lake.layout import Layout
from omicwb.lake.store import commit, manifest
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables import registered
from omicwb.lake.tables.registered import Listed, Survey


def _survey(folder: str, path: str, listed: Listed, ids: Sequence[str] | None) -> Survey:
    survey = registered.survey(folder, path, listed, ids)
    advance(listed.size)
    return survey


def _locate(url: str) -> tuple[str, str | None]:
    """Find the folder to register and, if `url` is a file, its name."""
    with files.explained(f"read {url}", kind=InputError):
        if not files.is_folder(url):
            folder, _, name = url.rpartition("/")
            return folder, name
        if manifest.current_number(url):
            raise InputError(f"{files.redact(url)} is an omicwb table; use `omicwb lake save`")
    return url, None


def register(
    folder: files.PathLike,
    writer: Writer,
    ids: Sequence[str] | None,
    threads: int | None,
    progress: bool,
) -> LakeTable:
    """Commit a table that lists the files in a folder, or the one file, without copying them."""
    location, only = _locate(files.resolve(folder))
    listing = registered.data_files(location, only)
    for url in (f"{location}/{path}" for path in listing):
        if any(map(commit.RUN.fullmatch, url.split("/"))):
            raise InputError(
                f"{files.redact(url)} belongs to an omicwb table, and goes when that is replaced"
                " or removed; copy it with `omicwb lake save`"
            )
    with writer:
        graph, paths = Graph(), list(listing)
        tasks = [graph.add(_survey, location, path, listing[path], ids) for path in paths]
        runner = Runner.current(threads, None, progress)
        total = sum(listed.size for listed in listing.values())
        surveys: list[Survey] = runner.run(graph, tasks, "Reading", total, "B")
        first = surveys[0]
        for path, survey in zip(paths, surveys, strict=True):
            if (survey.format, survey.schema) != (first.format, first.schema):
                raise InputError(
                    f"{paths[0]} and {path} differ in format or columns; register each alone"
                )
        Layout(ids=ids or ()).check(first.schema.names)
        keys = registered.partitions(paths, first.schema.names)
        added = keys.schema if keys else pa.schema([])
        id_columns = registered.id_columns(first.schema, ids)
        with_capitals = {column for survey in surveys for column in survey.with_capitals}
        lower = [column for column in id_columns if column not in with_capitals]
        return writer.finish(
            registered.placed([survey.part for survey in surveys], keys),
            pa.schema([*first.schema, *added]),
            layout=Layout(partition=added.names, ids=id_columns, format=first.format),
            properties={
                "location": location,
                "is_folder": only is None,
                "constant_columns": added.names,
                "lower_case": lower,
            },
            provenance={"registered_from": files.redact(location)},
        )
