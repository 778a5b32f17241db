"""Decide where graphs run, with how many threads and how much memory, and show their progress.

`launch` opens a cluster, `graphs` runs work on it, `resources` knows this process's threads and
memory, and `progress` reports on the work.
"""

from typing import TYPE_CHECKING

from omicwb.lazy import on_first_use

if TYPE_CHECKING:
    from omicwb.clusters.jobs.driver_job import submit
    from omicwb.clusters.launch import Cluster, cluster
    from omicwb.clusters.profiles import find

__all__ = ["Cluster", "cluster", "find", "submit"]
_HOMES = {"Cluster": "launch", "cluster": "launch", "find": "profiles", "submit": "jobs.driver_job"}
__getattr__, __dir__ = on_first_use(__name__, __all__, _HOMES)
