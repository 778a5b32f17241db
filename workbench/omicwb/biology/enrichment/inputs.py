"""Tell a user's file from a lake table, and record which data an enrichment was given."""

import hashlib
import json
import os
import re
from typing import Any

import pyarrow as pa

from omicwb.biology.sources.tables import Sources
from omicwb.errors import InputError, OmicwbError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.store.names import ZONES
from omicwb.lake.stored import LakeTable

_TABLE_NAME = r"(?:(\w+)\.)?\w+"


def _names_table(sources: Sources, text: str) -> bool:
    """Tell `lab.sets`, in a lake that has that namespace, from a missing file such as `a.gmt`."""
    match = re.fullmatch(_TABLE_NAME, text)
    if match is None or os.path.isfile(text):
        return False
    namespace = (match[1] or "master").lower()
    try:
        return namespace in ZONES or namespace in sources.lake.namespaces()
    except UsageError:  # no lake was named
        return False


def lake_table(sources: Sources, given: Any) -> LakeTable | None:
    """Open the table that `given` is or names. A file of that name comes first."""
    if isinstance(given, LakeTable):
        return given
    if not isinstance(given, str) or not _names_table(sources, given):
        return None
    try:
        return sources.lake.table(given if "." in given else f"master.{given}", taxon=sources.taxon)
    except OmicwbError as error:
        raise InputError(f"there is no file {given}, and {error}") from None


def is_path(given: Any) -> bool:
    """Tell whether an input is a file's path or URL."""
    return isinstance(given, str | os.PathLike)


def fingerprint(given: Any, rows: pa.Table) -> dict[str, Any]:
    """Identify data that has no version, by its file and a digest of the values that were read."""
    digest = hashlib.sha256(json.dumps(rows.to_pydict()).encode()).hexdigest()
    return {"file": files.redact(os.fspath(given)) if is_path(given) else None, "digest": digest}
