"""Know the threads and memory at hand, which may be less than the machine has."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from omicwb.errors import UsageError

MIB = 1 << 20
PROCESS_MEMORY = 150 * MIB  # the interpreter and its libraries
LEAST_TASK_MEMORY = 60 * MIB
DEFAULT_TASK_MEMORY = 380 * MIB
MOST_THREADS = 4096
WORKER_SHARE = 0.6  # above this share of its limit, a Dask worker starts to spill and then pauses
JOB_SHARE = 0.8  # of a job's memory limit, which also has to hold files on their way to the disk

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
# Many sites book cores without enforcing them. Each scheduler's most exact variable comes first.
_BOOKED_CORES = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NCPUS",
    "PBS_NUM_PPN",
    "NSLOTS",
    "LSB_DJOB_NUMPROC",
)


class _Defaults(NamedTuple):
    threads: int | None = None
    memory: int | None = None


_defaults = [_Defaults()]
"""What each open cluster sets for the work in this process. The last is current."""


@dataclass(frozen=True)
class Resources:
    """The threads and memory that a piece of work may use in this process.

    A public function makes one from its `threads` and `memory` arguments, and passes it down.
    """

    threads: int
    limit: int | None = None
    """The bytes that the user allows the whole process, or None if they named no limit."""

    @classmethod
    def given(cls, threads: int | None = None, memory: int | str | None = None) -> "Resources":
        """Check a user's choices, and fill in the rest from `ow.cluster` or the job."""
        if threads is None:
            threads = _defaults[-1].threads or given_cores()
        if not isinstance(threads, int) or not 1 <= threads <= MOST_THREADS:
            raise UsageError(f"--threads must be from 1 to {MOST_THREADS}, not {threads!r}")
        limit = _defaults[-1].memory if memory is None else size_in_bytes(memory)
        return cls(threads, limit)

    @property
    def memory(self) -> int:
        """The bytes for the whole process: the user's limit, or else the job's or the machine's."""
        return given_memory() if self.limit is None else self.limit

    @property
    def working_memory(self) -> int:
        """The bytes that all tasks together should plan for, once the libraries are loaded."""
        if self.limit is not None:
            return max(self.limit - PROCESS_MEMORY, LEAST_TASK_MEMORY)
        booked = int(given_memory() * JOB_SHARE) - PROCESS_MEMORY
        available = max(min(machine_memory() // 2, booked), LEAST_TASK_MEMORY)
        return min(self.threads * DEFAULT_TASK_MEMORY, available)

    @property
    def task_threads(self) -> int:
        """The tasks that can run at once: fewer than `threads` if memory cannot feed them all."""
        return min(self.threads, self.working_memory // LEAST_TASK_MEMORY)

    @property
    def task_memory(self) -> int:
        """The bytes for each of those tasks."""
        return self.working_memory // self.task_threads

    def require_room_for_a_task(self) -> None:
        """Refuse a limit that even one task would overrun."""
        least = PROCESS_MEMORY + LEAST_TASK_MEMORY
        if self.limit is not None and self.limit < least:
            raise UsageError(
                f"--memory {self.limit // 10**6}MB is too little; give at least"
                f" {least // 10**6 + 1}MB"
            )


@contextlib.contextmanager
def by_default(threads: int | None, memory: int | None) -> Iterator[None]:
    """Use these sizes wherever the user names none, as `ow.cluster("threads", ...)` asks."""
    chosen = _Defaults(threads, memory)
    _defaults.append(chosen)
    try:
        yield
    finally:
        # Clusters may close in any order, and two may have equal sizes.
        _defaults[:] = [entry for entry in _defaults if entry is not chosen]


def size_in_bytes(memory: int | str, option: str = "--memory") -> int:
    """Read a size such as `2GB`, or refuse it under the name of its option."""
    import dask

    try:
        return dask.utils.parse_bytes(memory)
    except (ValueError, OverflowError, AttributeError):
        raise UsageError(f"{option} {memory} is not a size; write it like 2GB") from None


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Find this process's cgroup and its ancestors. SLURM limits a job, and runs it lower down."""
    if not MEMBERSHIP.exists():
        return
    for line in MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / folder for folder in (own, *own.parents))


def _cgroup_limits(folder: Path, *names: str) -> list[int]:
    """Read the numbers in those of the files that exist. `max` and -1 mean no limit."""
    words = []
    for name in names:
        if os.access(folder / name, os.R_OK):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdecimal()]


def _booked(name: str) -> int:
    """Read a scheduler's variable, or give 0 if it is not set."""
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0


def cpu_count() -> int:
    """Count the cores that the system lets this process run on."""
    allowed = getattr(os, "sched_getaffinity", None)  # macOS has none
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def given_cores() -> int:
    """Count the cores of this process: the least of the machine's, the job's and the cgroup's."""
    booked = [cores for cores in map(_booked, _BOOKED_CORES) if cores]
    limits = [cpu_count(), *booked[:1]]
    for folder in _cgroup_folders("cpu"):
        match _cgroup_limits(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(-(-quota // period))
    return min(filter(None, limits))


def machine_memory() -> int:
    """Give the machine's physical memory, in bytes."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def given_memory() -> int:
    """Give this process's memory: the least of the machine's, the job's and the cgroup's."""
    limits = [
        machine_memory(),
        _booked("SLURM_MEM_PER_NODE") * MIB,
        _booked("SLURM_MEM_PER_CPU") * _booked("SLURM_CPUS_ON_NODE") * MIB,
    ]
    for folder in _cgroup_folders("memory"):
        limits += _cgroup_limits(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(filter(None, limits))


def worker_task_memory(limit: int, threads: int, chosen: int = 0) -> int:
    """Work out what each task may use on a worker with this `limit`, or with none if it is 0."""
    usable = min(filter(None, [int(limit * WORKER_SHARE), chosen]), default=0)
    share = (usable - PROCESS_MEMORY) // threads if usable else DEFAULT_TASK_MEMORY
    return max(share, LEAST_TASK_MEMORY)


def least_worker_memory(threads: int) -> int:
    """Work out the smallest limit under which a worker can feed this many threads."""
    return int((PROCESS_MEMORY + threads * LEAST_TASK_MEMORY) / WORKER_SHARE)
