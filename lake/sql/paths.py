"""Open what a FROM names by its path, if omicwb reads it: users' tables, and folders of k-mers.

DuckDB keeps the rest: Parquet, JSON, globs, and any call such as `read_csv`.
"""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from omicwb.clusters.resources import Resources
from omicwb.errors import InputError
from omicwb.lake.engine import syntax
from omicwb.lake.engine.connections import identifier, literal
from omicwb.lake.engine.syntax import Edit, Node
from omicwb.lake.fs import files
from omicwb.lake.readers import tabular
from omicwb.lake.scratch.spill import Spill, held_rows
from omicwb.lake.sql import kmer_folders
from omicwb.lake.store.names import Name
from omicwb.lake.stored import LakeTable

_TABLE = re.compile(r"\.((csv|tsv|txt)(\.(gz|zst|bz2|xz))?|xls[xm]?|ods)$", re.I)
_DUCKDBS = re.compile(r"\.(parquet|(nd)?json\w*)\b[^/]*$|^(?!s3:|file:)\w+://", re.I)
_GLOB = re.compile(r"[*?\[{]")
_QUOTED = re.compile(rb"""'(?:[^']|'')*'|"(?:[^"]|"")*\"""")


@dataclass
class Paths:
    """What a query's paths hold. Each has a schema of its own in SQL, and its file's name."""

    kmers: dict[tuple[str, str], list[LakeTable]] = field(default_factory=dict)
    rows: dict[str, Any] = field(default_factory=dict)
    inputs: list[dict[str, Any]] = field(default_factory=list)
    """For the lineage of the result."""
    edits: list[Edit] = field(default_factory=list)
    """They put those names in the query."""


def _read(path: str, resources: Resources, scratch: files.PathLike | None) -> Any:
    """Read a user's table once, as `lake save` does."""
    spill = Spill(scratch)
    try:
        with tabular.stream_table(
            path, scratch=files.on_disk(scratch), resources=resources
        ) as rows:
            spill.extend(rows.batches)
            return held_rows(rows.batches.schema, spill)
    except InputError as error:
        if " --" not in str(error):
            raise
        remedy = "`omicwb lake save` has that option, and SQL's read_csv has DuckDB's own"
        raise InputError(f"{error}. {remedy}") from None


def _is_file(url: str) -> bool:
    """Tell a file from a glob, and from a pipe."""
    return files.exists(url) if files.is_remote(url) else os.path.isfile(url)


def _is_missing(path: str, url: str) -> bool:
    """Tell whether a path on disk names nothing. A bare word may be a table, and a glob many."""
    if files.is_remote(url) or _GLOB.search(path) or not re.search("[./]", path):
        return False
    return not os.path.lexists(url)


def _open(
    path: str, key: Name, resources: Resources, scratch: files.PathLike | None, found: Paths
) -> bool:
    """Add what a path holds to those `found`, and tell whether it is ours to read."""
    file = tabular.split_sheet(path)[0]
    url = files.resolve(file)
    with files.explained(f"read {path}"):
        if _TABLE.search(file) and _is_file(url):
            found.rows[key.id] = _read(path, resources, scratch)
        elif files.is_folder(url) and (table := kmer_folders.as_table(url, key)):
            found.kmers[key.namespace, key.name] = [table]
        elif _is_missing(file, url):
            raise InputError(f"cannot read {files.redact(path)}: no such file or folder")
        else:
            return False
    found.inputs.append({"file": files.redact(url + path.removeprefix(file))})
    return True


def _quoted_paths(
    query: str, tree: Node | None, own: Collection[str]
) -> Iterator[tuple[str, tuple[int, int]]]:
    """Find the paths that a query reads from, each with the bytes that it spans."""
    taken = {*map(str.lower, own), *syntax.withs(tree or {})}
    for source in syntax.of_type(tree, "BASE_TABLE"):
        path = source["table_name"]
        token = _QUOTED.match(query.encode(), min(source.get("query_location", 0), len(query) * 4))
        is_path = token and (token[0].startswith(b"'") or re.search("[./]", path))
        if token and is_path and "schema_name" not in source and path.lower() not in taken:
            yield path, token.span()


def made_absolute(query: str, tree: Node | None, own: Collection[str]) -> str:
    """Spell out the paths of a query that will be read later, perhaps in a worker's folder."""
    edits = [
        Edit(*span, literal(os.path.abspath(path)))
        for path, span in _quoted_paths(query, tree, own)
        if os.path.exists(tabular.split_sheet(path)[0])
    ]
    return syntax.edit(query, edits)


def opened(
    query: str,
    tree: Node | None,
    own: Collection[str],
    resources: Resources,
    scratch: files.PathLike | None,
) -> Paths:
    """Open the paths in a query, other than any that name one of the user's `own` tables."""
    found, keys = Paths(), dict[str, Name | None]()
    for path, span in _quoted_paths(query, tree, own):
        if _DUCKDBS.search(path):
            continue
        if path not in keys:
            stem = os.path.basename(path.rstrip("/")).lstrip(".").partition(".")[0].lower()
            key = Name(f"_path{len(keys) + 1}", stem or "file")
            keys[path] = key if _open(path, key, resources, scratch, found) else None
        if known := keys[path]:
            found.edits.append(Edit(*span, f"{known.namespace}.{identifier(known.name)}"))
    return found
