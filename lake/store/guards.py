"""Refuse the paths that a command may not write to, even with --force."""

import contextlib
import getpass
import os

from omicwb.errors import ConflictError, StorageError
from omicwb.lake.fs import files
from omicwb.lake.store import leases, manifest
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.names import LOADED_ZONES

FIXED_ZONES = *LOADED_ZONES, "master"
TABLES_SAMPLED = 8  # of a folder that has a zone's name, to tell whether it is a lake's


def user() -> str:
    """Name the owner of what this process writes."""
    try:
        return os.environ.get("OMICWB_OWNER") or getpass.getuser()
    except (KeyError, OSError):  # a container may have no name for its user
        return str(os.getuid())


def check_owner(name: str, old: Manifest, owner: str) -> None:
    """Refuse to replace or remove another user's table."""
    if (theirs := old.provenance.get("owner")) not in (None, owner):
        raise ConflictError(f"{name} belongs to {theirs}; to act for them, give --owner {theirs}")


def _parents(url: str) -> list[str]:
    """List the folders above a path, up to the root or the bucket."""
    scheme, separator, path = url.rpartition("://")
    words = path.split("/")
    return [scheme + separator + "/".join(words[:count]) for count in range(len(words) - 1, 0, -1)]


def _is_table(folder: str) -> bool:
    if not files.is_remote(folder):
        return os.path.isdir(f"{folder}/{manifest.FOLDER}")
    try:
        with files.explained(f"read {folder}"):
            return bool(files.names_in(f"{folder}/{manifest.FOLDER}"))
    except StorageError:  # keys are often good for one prefix only
        return False


def refuse_inside_table(url: str) -> None:
    """Refuse a path in a table's folder, where other tools would take any file for data."""
    for folder in filter(_is_table, _parents(url)):
        raise ConflictError(
            files.redact(f"{url} is inside the table {folder}; choose a name outside it")
        )


def _is_in_a_catalog(table: str) -> bool:
    with contextlib.suppress(OSError, StorageError):
        number = manifest.current_number(table)
        return bool(number and manifest.read_head(table, number).name)
    return False


def fixed_zone_of(url: str) -> str | None:
    """Name the zone that a table's folder is in, if that is a lake's raw, landing or master.

    People have folders named `raw` too, so there must be another sign of a lake.
    """
    folder = url.rpartition("/")[0]
    lake, _, zone = folder.rpartition("/")
    if zone not in FIXED_ZONES:
        return None
    named = os.environ.get("OMICWB_LAKE")
    if (named and files.resolve(named) == lake) or files.exists(f"{lake}/{leases.WRITERS}"):
        return zone
    others = [f"{folder}/{name}" for name in files.names_in(folder)[:TABLES_SAMPLED]]
    return zone if any(map(_is_in_a_catalog, [url, *others])) else None
