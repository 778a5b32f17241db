"""Fill in how many jobs a profile has, and how large, and find what launches them."""

from dataclasses import replace

from omicwb.clusters import resources
from omicwb.clusters.jobs.child_processes import Children, Steps, allocated_nodes
from omicwb.clusters.jobs.queues import Queue
from omicwb.clusters.profiles import Profile
from omicwb.errors import UsageError

BATCH_CORES = 4
BATCH_MEMORY_PER_CORE = 2 << 30
BATCH_WALLTIME = 3600

Launcher = Queue | Children


def sized(profile: Profile) -> Profile:
    """Fill in the sizes that a profile leaves out.

    In an allocation, cores and memory stay unset, and each worker takes what its node has.
    """
    if profile.kind == "allocation":
        return replace(profile, jobs=len(allocated_nodes()))
    if profile.kind == "processes":
        given, usable = resources.given_cores(), resources.given_memory() - resources.PROCESS_MEMORY
        cores = profile.cores or max(given // (profile.jobs or given), 1)
        fed = usable // resources.least_worker_memory(cores)
        jobs = profile.jobs or max(min(given // cores, fed), 1)
        memory, walltime = profile.memory or usable // jobs, profile.walltime
    else:
        jobs, cores = profile.jobs or 1, profile.cores or BATCH_CORES
        memory = profile.memory or cores * BATCH_MEMORY_PER_CORE
        walltime = profile.walltime or BATCH_WALLTIME
    if memory < (least := resources.least_worker_memory(cores)):
        unit = "core" if cores == 1 else "cores"
        raise UsageError(
            f"a job of {cores} {unit} needs --memory {least // 10**6 + 1}MB or"
            f" more, but would have {memory // 10**6}MB"
        )
    return replace(profile, jobs=jobs, cores=cores, memory=memory, walltime=walltime)


def launcher_of(profile: Profile) -> Launcher:
    """Make what submits and cancels the jobs of a `sized` profile."""
    if profile.kind in ("processes", "allocation"):
        return Children() if profile.kind == "processes" else Steps()
    assert profile.cores and profile.memory and profile.walltime
    return Queue(profile, profile.cores, profile.memory, profile.walltime)
