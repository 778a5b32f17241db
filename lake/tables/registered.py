"""Find the parts of a registered folder, whose files other tools may add, rewrite or remove."""

import functools
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.store.manifest import Manifest, Part
from omicwb.lake.store.parts import measure
from omicwb.lake.tables import key_ranges

log = logging.getLogger("omicwb")

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
REMEMBERED_FILES = 1 << 14
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}")  # which int64 holds, and spells the same
_REMEDY = "register the folder again"


class Listed(NamedTuple):
    """A data file. Its `stamp` changes whenever it is written.

    It was `modified` when its bytes were written, and `changed` then or when it was put in place.
    """

    size: int
    stamp: str
    modified: float
    changed: float


class Survey(NamedTuple):
    """What reading a file has shown. `with_capitals` are its id columns that have any."""

    format: str
    schema: pa.Schema
    part: Part
    with_capitals: set[str]


def _listed(url: str, info: dict[str, Any]) -> Listed:
    if files.is_remote(url):
        modified = info["LastModified"].timestamp()
        return Listed(info["size"], str(info.get("ETag", modified)), modified, modified)
    size, modified_ns, changed_ns = cast(tuple[int, int, int], files.stamp(url))
    return Listed(size, f"{modified_ns} {changed_ns}", modified_ns / 1e9, changed_ns / 1e9)


def _is_hidden(path: str) -> bool:
    return any(re.match(r"[_.][^=]*$", word) for word in path.split("/"))


def data_files(folder: str, only: str | None = None) -> dict[str, Listed]:
    """List the files of a folder that are not hidden, empty or markers, or `only` the one."""
    store = files.store(folder)
    root = store._strip_protocol(folder)
    with files.explained(f"read {folder}/{only or ''}", kind=InputError):
        if only:
            return {only: _listed(f"{folder}/{only}", store.info(f"{root}/{only}"))}
        under = store.find(root, detail=True)
        infos = {path.removeprefix(f"{root}/"): under[path] for path in sorted(under)}
        if any("_delta_log" in path.split("/") for path in infos):
            raise InputError(
                f"{files.redact(folder)} is a Delta table, whose folder also holds deleted rows;"
                " export it as plain Parquet"
            )
        listing = {
            path: _listed(f"{folder}/{path}", info)
            for path, info in infos.items()
            if info["size"] and not path.endswith("/") and not _is_hidden(path)
        }
    if not listing:
        raise InputError(f"{files.redact(folder)} has no Parquet or ORC files")
    return listing


def id_columns(schema: pa.Schema, given: Sequence[str] | None) -> list[str]:
    """Choose the text columns that hold ids: those `given`, or else those named as ids."""
    texts = [field.name for field in schema if field.type == pa.string()]
    if given is None:
        return [name for name in texts if name == "id" or name.endswith("_id")]
    return [name for name in texts if name in given]


def _open(url: str, file: Any) -> tuple[str, pa.Schema, Iterator[Any]]:
    """Tell the format by content, as Hive and Presto give their files no extension."""
    import pyarrow.parquet as pq
    from pyarrow import orc

    magic = file.read(4)
    if magic == b"PAR1":
        parquet = pq.ParquetFile(file, page_checksum_verification=True)
        groups = map(parquet.read_row_group, range(parquet.num_row_groups))
        return "parquet", parquet.schema_arrow, groups
    if magic.startswith(b"ORC"):
        reader = orc.ORCFile(file)
        return "orc", reader.schema, map(reader.read_stripe, range(reader.nstripes))
    raise InputError(
        f"{files.redact(url)} is neither Parquet nor ORC; move it away, or read it with"
        " `omicwb lake load table`"
    )


def survey(folder: str, path: str, listed: Listed, given_ids: Sequence[str] | None) -> Survey:
    """Read a file for its checksums, and for the ranges by which queries skip its groups."""
    url = f"{folder}/{path}"
    sizes, ranges, capitals = [], defaultdict(list), set[str]()
    with files.explained(f"read {url}"), files.open_read(url, sequential=True) as file:
        try:
            format, schema, groups = _open(url, file)
            schema = frames.stored_schema(schema)
            ids = id_columns(schema, given_ids)
            for rows in (frames.conform(rows, schema) for rows in groups):
                sizes.append(len(rows))
                for name in (field.name for field in schema if key_ranges.has_ranges(field.type)):
                    ranges[name].append(key_ranges.measure(rows[name], name in ids))
                for name in set(ids) - capitals:
                    if pc.any(pc.not_equal(pc.utf8_lower(rows[name]), rows[name])).as_py():
                        capitals.add(name)
                advance(0)
        except pa.ArrowException as error:
            raise InputError(f"{files.redact(url)} is damaged: {error}") from None
    tally = measure(url)
    if data_files(folder, path)[path].stamp != listed.stamp:
        raise InputError(f"{files.redact(url)} changed while it was read; try again")
    properties = key_ranges.describe(sizes, ranges) | tally.properties()
    properties |= {"file": path, "stamp": listed.stamp}
    part = Part("", tally.size, sum(sizes), tally.crc32, properties)
    return Survey(format, schema, part, capitals)


def _folder_values(path: str) -> dict[str, str]:
    pairs = [folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder]
    return {unquote(key): unquote(value) for key, value in pairs}


def partitions(paths: list[str], inside: Sequence[str]) -> pa.Table | None:
    """Take each file's values from folders like `tax_id=9606`, unless it has that column."""
    rows = list(map(_folder_values, paths))
    for path, row in zip(paths, rows, strict=True):
        if row.keys() != rows[0].keys():
            raise InputError(
                f"{paths[0]} and {path} are not partitioned alike; register each alone"
            )
    columns = {}
    for key in rows[0]:
        if key in inside:
            continue
        texts = pa.array([None if row[key] == HIVE_NULL else row[key] for row in rows], pa.string())
        are_numbers = all(map(_WHOLE_NUMBER.fullmatch, texts.drop_null().to_pylist()))
        columns[key] = texts.cast(pa.int64()) if are_numbers else texts
    return pa.table(columns) if columns else None


def placed(parts: Sequence[Part], keys: pa.Table | None) -> list[Part]:
    """Give surveyed parts their numbers, and each its row of `keys` as constant columns."""
    numbered = []
    for number, part in enumerate(parts):
        constants = keys[number : number + 1].to_pylist()[0] if keys else {}
        ranges = {key: [value, value] for key, value in constants.items()}
        added = {"constants": constants, "ranges": part.properties["ranges"] | ranges}
        numbered.append(
            replace(part, path=f"elsewhere-{number}", properties=part.properties | added)
        )
    return numbered


def _time_of(content: Manifest) -> float:
    return datetime.fromisoformat(content.provenance["time"]).timestamp()


def _is_unchanged(content: Manifest, part: Part, listed: Listed) -> bool:
    if "stamp" in part.properties:
        return part.bytes == listed.size and part.properties["stamp"] == listed.stamp
    return part.bytes == listed.size and listed.changed < _time_of(content)


def _has_only_newer_siblings(folder: str, name: str, time: float) -> bool:
    """Tell whether `name` has siblings with its extension, all written since `time`."""
    extension = os.path.splitext(name)[1]
    with files.explained(f"read {folder}", kind=InputError):
        siblings = [
            data_files(folder, other)[other]
            for other in files.names_in(folder)
            if other != name and not _is_hidden(other) and os.path.splitext(other)[1] == extension
            if not files.is_folder(f"{folder}/{other}")
        ]
    return bool(siblings) and all(sibling.modified >= time for sibling in siblings)


def _files_of(content: Manifest) -> dict[str, Listed]:
    location, first = content.properties["location"], content.parts[0].properties["file"]
    if "is_folder" in content.properties:
        return data_files(location, None if content.properties["is_folder"] else first)
    if len(content.parts) > 1 or "/" in first:
        return data_files(location)
    # This manifest does not say whether a file was registered, or a folder with only that file.
    if _has_only_newer_siblings(location, first, _time_of(content)):
        raise InputError(
            f"{files.redact(location)} has gained files since {first} was registered; register"
            " that file or the folder again"
        )
    return data_files(location, first)


@functools.lru_cache(REMEMBERED_FILES)
def _survey_again(folder: str, path: str, listed: Listed, ids: tuple[str, ...]) -> Survey:
    return survey(folder, path, listed, ids)


@functools.cache
def _warn_of_change(folder: str) -> None:
    log.warning(
        "Reading the files in %s that changed since it was registered. Register it again, and"
        " queries will start sooner.",
        files.redact(folder),
    )


def _changed_part(content: Manifest, inside: pa.Schema, path: str, listed: Listed) -> Part:
    location, layout = content.properties["location"], content.properties["layout"]
    _warn_of_change(location)
    surveyed = _survey_again(location, path, listed, tuple(layout["ids"]))
    url = files.redact(f"{location}/{path}")
    if (surveyed.format, surveyed.schema) != (layout["format"], inside):
        raise InputError(f"{url} has another format or columns than were registered; {_REMEDY}")
    if columns := surveyed.with_capitals & set(content.properties.get("lower_case", ())):
        raise InputError(
            f"{url} has capitals in {min(columns)}, which was registered as lower case; {_REMEDY}"
        )
    return surveyed.part


def current_parts(content: Manifest) -> list[Part]:
    """List a registered folder's parts as they are now. Files that have changed are read anew."""
    listing = _files_of(content)
    unchanged = {
        path: part
        for part in content.parts
        if (path := part.properties["file"]) in listing
        if _is_unchanged(content, part, listing[path])
    }
    if len(unchanged) == len(listing) == len(content.parts):
        return content.parts
    schema = frames.decode_schema(content.properties["arrow_schema"])
    added = pa.schema(map(schema.field, content.properties["constant_columns"]))
    inside = pa.schema([field for field in schema if field.name not in added.names])
    parts = [
        unchanged.get(path) or _changed_part(content, inside, path, listed)
        for path, listed in listing.items()
    ]
    keys = partitions(list(listing), inside.names)
    current = keys.schema if keys else pa.schema([])
    # Numbers may stand in a column of text, but no text in one of numbers.
    if current.names != added.names or any(
        new.type not in (old.type, pa.int64()) for new, old in zip(current, added, strict=True)
    ):
        location = files.redact(content.properties["location"])
        raise InputError(f"{location} has other partitions than were registered; {_REMEDY}")
    return placed(parts, keys.cast(added) if keys else None)
