"""Read the user's `jobqueue.yaml`, whose settings stand in for those that a profile leaves out."""

import re
from typing import Any

_SECTIONS = {"torque": "pbs"}
_OUR_NAMES = {
    "cores": "cores",
    "memory": "memory",
    "walltime": "walltime",
    "queue": "queue",
    "project": "account",
    "account": "account",
    "resource-spec": "resources",
    "job-extra": "directives",
    "job-extra-directives": "directives",
    "header-skip": "skip_directives",
    "job-directives-skip": "skip_directives",
    "env-extra": "setup",
    "job-script-prologue": "setup",
    "python": "python",
    "interface": "interface",
    "local-directory": "local_directory",
    "log-directory": "logs",
    "shared-temp-directory": "folder",
}
"""Where dask-jobqueue has an old name and a new one, the new comes last, and wins."""


def from_jobqueue(kind: str, chosen: dict[str, Any]) -> dict[str, Any]:
    """Give the settings for a kind of cluster, but none that would clash with those `chosen`."""
    import dask.config

    # Not `dask.config.get`, which would add dask-jobqueue's own defaults once that is loaded.
    section = (dask.config.collect().get("jobqueue") or {}).get(_SECTIONS.get(kind, kind)) or {}
    section = {name.replace("_", "-"): value for name, value in section.items()}
    found = {ours: section[theirs] for theirs, ours in _OUR_NAMES.items() if section.get(theirs)}
    if isinstance(found.get("directives"), dict):  # as HTCondor's are
        found["directives"] = [f"{name} = {value}" for name, value in found["directives"].items()]
    if kind == "lsf" and re.fullmatch(r"\d+:\d\d", str(found.get("walltime"))):
        found["walltime"] += ":00"
    if "interface" in found and "interface" not in chosen:
        found["worker_interface"] = found.pop("interface")
        scheduler = section.get("scheduler-options") or {}
        if "host" not in chosen:
            found["interface"] = scheduler.get("interface", found["worker_interface"])
    if kind != "sge" and chosen.keys() & {"cores", "memory"}:
        found.pop("resources", None)  # it would book a job of another size
    return {name: value for name, value in found.items() if name not in chosen}
