"""The cores and memory that this process was given, which may be less than its machine has."""

import os
from collections.abc import Iterator
from pathlib import Path

from omicwb.errors import UsageError

MIB = 1 << 20
PROCESS_MEMORY = 150 * MIB  # the interpreter and its libraries
LEAST_TASK_MEMORY = 60 * MIB
DEFAULT_TASK_MEMORY = 380 * MIB
WORKER_SHARE = 0.6  # above this share of its limit, a Dask worker starts to spill and then pauses

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
# Many sites book cores without enforcing them. Each scheduler's most exact variable comes first.
_BOOKED_CORES = (
    "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN", "NSLOTS",
    "LSB_DJOB_NUMPROC",
)  # fmt: skip


def size_in_bytes(memory: int | str, option: str = "--memory") -> int:
    import dask

    try:
        return dask.utils.parse_bytes(memory)
    except (ValueError, OverflowError, AttributeError):
        raise UsageError(f"{option} {memory} is not a size; write it like 2GB") from None


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and its ancestors: SLURM limits the job, and runs it further down."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / folder for folder in (own, *own.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The positive numbers in those of the files that exist. `max` and -1 mean no limit."""
    paths = [folder / name for name in names]
    words = [
        word for path in paths if os.access(path, os.R_OK) for word in path.read_text().split()
    ]
    return [int(word) for word in words if word.isdecimal()]


def _booked(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0


def cpu_count() -> int:
    allowed = getattr(os, "sched_getaffinity", None)  # macOS has none
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def given_cores() -> int:
    limits = [cpu_count(), next(filter(None, map(_booked, _BOOKED_CORES)), 0)]
    for folder in _cgroup_folders("cpu"):
        quota = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:
            limits.append(-(-quota[0] // quota[1]))
    return min(filter(None, limits))


def machine_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def given_memory() -> int:
    limits = [
        machine_memory(),
        _booked("SLURM_MEM_PER_NODE") * MIB,
        _booked("SLURM_MEM_PER_CPU") * _booked("SLURM_CPUS_ON_NODE") * MIB,
    ]
    for folder in _cgroup_folders("memory"):
        limits += _numbers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(filter(None, limits))


def worker_task_memory(limit: int, threads: int, chosen: int = 0) -> int:
    """What each task may use on a worker with this `limit`, or with none if it is 0."""
    usable = min(filter(None, [int(limit * WORKER_SHARE), chosen]), default=0)
    share = (usable - PROCESS_MEMORY) // threads if usable else DEFAULT_TASK_MEMORY
    return max(share, LEAST_TASK_MEMORY)


def least_worker_memory(threads: int) -> int:
    return int((PROCESS_MEMORY + threads * LEAST_TASK_MEMORY) / WORKER_SHARE)
