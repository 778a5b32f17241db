"""Hide a load's raw and landing tables until its master table is there.

A load commits the three one by one, yet they appear together or not at all. Master's commit is the
last, and decides. A load holds its leases until after it, and a killed one leaves them behind. So a
table of raw or landing counts once its lease is gone, or its master is there; a backup of one zone,
which has neither, opens whole.
"""

from dataclasses import replace

from omicwb.lake.fs import files
from omicwb.lake.store import leases, manifest
from omicwb.lake.store.names import LOADED_ZONES, Name
from omicwb.lake.store.table import committed
from omicwb.lake.stored import LakeTable


def awaits_master(lake: str, table: LakeTable) -> bool:
    """Tell whether a table belongs to a load that is still running, or was killed."""
    key, provenance = table.key, table.provenance
    if key.namespace not in LOADED_ZONES or "loader" not in provenance:
        return False
    if not files.exists(leases.path_of(lake, provenance["run"])):
        return False
    master_key = replace(key, namespace="master", name=key.name.removesuffix("_rejects"))
    try:
        master = committed(f"{lake}/{master_key.folder}")
    except manifest.DamagedManifestError:
        return False
    if master is None:
        return True
    of_master = master.manifest.provenance
    return any(of_master.get(fact) != provenance.get(fact) for fact in ("sources", "counts"))


def hidden(lake: str, key: Name) -> LakeTable | None:
    """Open what a running or killed load has committed under this name, if anything."""
    url = f"{lake}/{key.folder}"
    number = manifest.current_number(url) if key.namespace in LOADED_ZONES else 0
    content = manifest.read_if_sound(url, number) if number else None
    if content is None:
        return None
    table = LakeTable(key, url, content)
    return table if awaits_master(lake, table) else None


def is_table(lake: str, key: Name) -> bool:
    """Tell whether a folder holds a table, even a damaged one."""
    return bool(manifest.current_number(f"{lake}/{key.folder}")) and not hidden(lake, key)


def withdraw(table: LakeTable) -> None:
    """Remove a hidden table's manifests, the newest last, so that no older one comes to light."""
    for number in range(1, table.manifest.number + 1):
        files.remove(manifest.path_of(table.url, number))
