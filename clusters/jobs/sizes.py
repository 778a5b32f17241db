"""Fill in how many jobs a profile has, and how large."""

import functools
import os
import re
from dataclasses import replace

from omicwb.clusters import resources
from omicwb.clusters.jobs.commands import call
from omicwb.clusters.profiles import Profile
from omicwb.errors import UsageError

BATCH_CORES = 4
BATCH_MEMORY_PER_CORE = 2 << 30
BATCH_WALLTIME = 3600


@functools.cache
def _node_names(node_list: str) -> list[str]:
    return call("scontrol", "show", "hostnames", node_list).split()


def allocated_nodes() -> dict[str, int]:
    """Count the cores that the driver's SLURM job has on each node."""
    if "SLURM_JOB_NODELIST" not in os.environ:
        raise UsageError("the cluster `allocation` works only inside a job of sbatch or salloc")
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_JOB_CPUS_PER_NODE"])
    cores = [int(number) for number, repeats in runs for _ in range(int(repeats or 1))]
    return dict(zip(_node_names(os.environ["SLURM_JOB_NODELIST"]), cores, strict=True))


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
