"""Register a folder of Parquet or ORC files that other tools wrote, where it lies."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.clusters.progress import advance
from omicwb.clusters.runner import Graph, Runner
from omicwb.errors import InputError
from omicwb.lake import commit, files, frames, manifest, ranges, trees
from omicwb.lake.layout import Layout
from omicwb.lake.manifest import Part
from omicwb.lake.names import refuse_loaded_zone
from omicwb.lake.parts import measure
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    from omicwb.lake.catalog import Lake, Taxon

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class _Survey(NamedTuple):
    format: str
    schema: pa.Schema
    size: int
    crc32: int
    properties: dict[str, Any]
    with_capitals: set[str]


def _ids(schema: pa.Schema, given: Sequence[str] | None) -> list[str]:
    texts = [field.name for field in schema if field.type == pa.string()]
    return [x for x in texts if (re.search("(^|_)id$", x) if given is None else x in given)]


def _open(url: str, file: Any) -> tuple[str, pa.Schema, Iterator[Any]]:
    """By content, as Hive and Presto give their files no extension."""
    import pyarrow.parquet as pq
    from pyarrow import orc

    magic = file.read(4)
    if magic == b"PAR1":
        parquet = pq.ParquetFile(file)
        groups = map(parquet.read_row_group, range(parquet.num_row_groups))
        return "parquet", parquet.schema_arrow, groups
    if magic.startswith(b"ORC"):
        reader = orc.ORCFile(file)
        return "orc", reader.schema, map(reader.read_stripe, range(reader.nstripes))
    raise InputError(
        f"{files.redact(url)} is neither Parquet nor ORC; move it away, or read it with"
        " `omicwb lake load table`"
    )


def _survey(url: str, given_ids: Sequence[str] | None) -> _Survey:
    """Read a file once, for the ranges by which every later query skips its groups."""
    sizes, found, capitals = [], defaultdict(list), set[str]()
    with files.explained(f"read {url}"), files.open_read(url, sequential=True) as file:
        try:
            format, schema, groups = _open(url, file)
            schema = frames.stored_schema(schema)
            ids = _ids(schema, given_ids)
            for rows in (frames.conform(rows, schema) for rows in groups):
                sizes.append(len(rows))
                for name in (field.name for field in schema if ranges.has_ranges(field.type)):
                    found[name].append(ranges.measure(rows[name], name in ids))
                for name in set(ids) - capitals:
                    if pc.any(pc.not_equal(pc.utf8_lower(rows[name]), rows[name])).as_py():
                        capitals.add(name)
                advance(0)
        except pa.ArrowException as error:
            raise InputError(f"{files.redact(url)} is damaged: {error}") from None
    tally = measure(url)
    size, checksum = tally.size, tally.crc32
    advance(size)
    return _Survey(format, schema, size, checksum, ranges.describe(sizes, found), capitals)


def _partitions(paths: list[str], inside: Sequence[str]) -> pa.Table | None:
    """The values in folders like `tax_id=9606`, for each file."""
    pairs = [[x.split("=", 1) for x in path.split("/")[:-1] if "=" in x] for path in paths]
    values = [{unquote(key): unquote(value) for key, value in some} for some in pairs]
    for path, own in zip(paths, values, strict=True):
        if own.keys() != values[0].keys():
            raise InputError(
                f"{paths[0]} and {path} are not partitioned alike; register each alone"
            )
    columns = {}
    for key in (key for key in values[0] if key not in inside):
        texts = pa.array([None if x[key] == HIVE_NULL else x[key] for x in values], pa.string())
        whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", x) for x in texts.drop_null().to_pylist())
        columns[key] = texts.cast(pa.int64()) if whole else texts
    return pa.table(columns) if columns else None


def _data_files(url: str) -> tuple[str, dict[str, int]]:
    """The folder, and the size of each file in it that is not hidden, empty or a marker."""
    with files.explained(f"read {url}", kind=InputError):
        if not files.is_folder(url):
            folder, _, name = url.rpartition("/")
            return folder, {name: files.size(url) or 0}
        if manifest.current_number(url):
            raise InputError(f"{files.redact(url)} is an omicwb table; use `omicwb lake save`")
        listed = trees.files_under(url)
    if any("_delta_log" in path.split("/") for path in listed):
        raise InputError(
            f"{files.redact(url)} is a Delta table, whose folder also holds deleted rows;"
            " export it as plain Parquet"
        )
    found = {
        path: file.size
        for path, file in sorted(listed.items())
        if file.size and not any(re.match(r"[_.][^=]*$", word) for word in path.split("/"))
    }
    if not found:
        raise InputError(f"{files.redact(url)} has no Parquet or ORC files")
    return url, found


def register(
    lake: "Lake",
    folder: files.PathLike,
    name: str,
    *,
    version: object = None,
    taxon: "Taxon" = None,
    ids: Sequence[str] | None = None,
    owner: str | None = None,
    force: bool = False,
    threads: int | None = None,
    progress: bool = True,
) -> LakeTable:
    """Make a table of Parquet or ORC files, which the lake never copies, changes or removes.

    `ids` are the columns that hold ids: by default, those of text named `id` or `..._id`.
    """
    refuse_loaded_zone(name)
    location, sizes = _data_files(files.resolve(folder))
    for url in (f"{location}/{path}" for path in sizes):
        if any(map(commit.RUN.fullmatch, url.split("/"))):
            raise InputError(
                f"{files.redact(url)} belongs to an omicwb table, and goes when that is replaced"
                " or removed; copy it with `omicwb lake save`"
            )
    with lake.writer(name, version, taxon, "replace" if force else "create", owner) as writer:
        graph, paths = Graph(), list(sizes)
        tasks = [graph.add(_survey, f"{location}/{path}", ids) for path in paths]
        runner = Runner.current(threads, None, progress)
        surveys: list[_Survey] = runner.run(graph, tasks, "Reading", sum(sizes.values()), "B")
        first = surveys[0]
        for path, survey in zip(paths, surveys, strict=True):
            if (survey.format, survey.schema) != (first.format, first.schema):
                raise InputError(
                    f"{paths[0]} and {path} differ in format or columns; register each alone"
                )
        Layout(ids=ids or ()).check(first.schema.names)
        keys = _partitions(paths, first.schema.names)
        parts = []
        for at, (path, survey) in enumerate(zip(paths, surveys, strict=True)):
            constants = keys[at : at + 1].to_pylist()[0] if keys else {}
            properties: dict[str, Any] = survey.properties | {"file": path, "constants": constants}
            properties["ranges"] |= {key: [value, value] for key, value in constants.items()}
            rows = sum(properties["groups"]["rows"])
            parts.append(Part(f"elsewhere-{at}", survey.size, rows, survey.crc32, properties))
        id_columns, added = _ids(first.schema, ids), keys.schema if keys else pa.schema([])
        lower = [x for x in id_columns if not any(x in survey.with_capitals for survey in surveys)]
        return writer.finish(
            parts,
            pa.schema([*first.schema, *added]),
            layout=Layout(partition=added.names, ids=id_columns, format=first.format),
            properties={"location": location, "constant_columns": added.names, "lower_case": lower},
            provenance={"registered_from": files.redact(location)},
        )
