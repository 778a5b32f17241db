"""A load commits raw, landing and master one by one, yet they appear together or not at all.

Master's commit is the last, and decides. A load holds its leases until after it, and a killed one
leaves them behind. So a table of raw or landing counts once its lease is gone, or its master is
there; a backup of one zone, which has neither, opens whole.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from omicwb.lake.catalog.names import Name
from omicwb.lake.fs import files
from omicwb.lake.store import leases, manifest
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    from omicwb.lake.facade import Lake

LOADED = "raw", "landing"


def awaits_master(lake: "Lake", table: LakeTable) -> bool:
    key, notes = table.key, table.provenance
    if key.namespace not in LOADED or "loader" not in notes:
        return False
    if not files.exists(leases.path_of(lake.url, notes["run"])):
        return False
    try:
        made = lake.open(replace(key, namespace="master", name=key.name.removesuffix("_rejects")))
    except manifest.DamagedManifestError:
        return False
    return made is None or any(
        made.provenance.get(x) != notes.get(x) for x in ("sources", "counts")
    )


def hidden(lake: "Lake", key: Name) -> LakeTable | None:
    """What a load has committed under this name, if it is still running or was killed."""
    url = f"{lake.url}/{key.folder}"
    if key.namespace in LOADED and (number := manifest.current_number(url)):
        try:
            table = LakeTable(key, url, manifest.read(url, number))
        except (FileNotFoundError, manifest.DamagedManifestError):
            return None
        return table if awaits_master(lake, table) else None
    return None


def is_table(lake: "Lake", key: Name) -> bool:
    """Whether a folder holds a table, be it damaged."""
    return bool(manifest.current_number(f"{lake.url}/{key.folder}")) and not hidden(lake, key)


def withdraw(table: LakeTable) -> None:
    """Remove a hidden table's manifests, the newest last, so that no older one comes to light."""
    for number in range(1, table.manifest.number + 1):
        files.remove(manifest.path_of(table.url, number))
