"""Keep a cluster's jobs running: submit them, replace them, and say why one died.

dask-jobqueue's own clusters only log a refusal, and replace jobs late or never.
"""

import contextlib
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omicwb.clusters import patience, resources
from omicwb.clusters.jobs.child_processes import Children, Steps
from omicwb.clusters.jobs.scripts import worker_script
from omicwb.clusters.jobs.sizes import Launcher
from omicwb.clusters.patience import TRIES
from omicwb.clusters.profiles import Profile
from omicwb.errors import ClusterError, redact

log = logging.getLogger("omicwb")

TICK = 0.25
LONGEST_POLL = 30.0  # seconds between listings of a queue, once nothing has changed for a while
IDLE_TIME = 60.0  # before an adaptive cluster gives a job back
REFUSAL_PAUSE = 60.0
WAIT_NOTICE = 30.0
TOUCH_INTERVAL = 3600.0  # the folder's time tells other machines that the driver lives
LOG_LINES = 15
LOG_TAIL_BYTES = 16384


@dataclass
class Job:
    """One submitted job, and what is known of its worker."""

    name: str
    id: str
    busy_at: float
    has_connected: bool = False
    is_leaving: bool = False
    is_silent: bool = False


@dataclass(frozen=True)
class Workload:
    """What the scheduler knows. `workers` has each one's status and tasks, by name."""

    workers: dict[str, tuple[str, int]]
    tasks: int


def _is_telling(line: str) -> bool:
    return bool(line.strip()) and " - INFO - " not in line


class Fleet:
    """The jobs of a cluster.

    Those that end are replaced only while there is work, so a forgotten notebook runs out.
    """

    def __init__(self, profile: Profile, launcher: Launcher, folder: str, logs: str) -> None:
        self.profile, self.launcher, self.folder, self.logs = profile, launcher, folder, logs
        self.jobs: list[Job] = []
        self._dask: Any = None
        self._most = profile.jobs or 1
        self._least = self._most if profile.min_jobs is None else profile.min_jobs
        self._submitted = self._failed_starts = 0
        self._users: list[int] = []
        self._ids: list[str] = []
        self._start_failure = ""
        self._failure: BaseException | None = None
        self._has_worked = False
        self._short_at = self._changed_at = self._polled_at = self._submit_at = self._touch_at = (
            time.monotonic()
        )
        self._closing, self._begun = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="omicwb-fleet", daemon=True)

    def start_early(self) -> None:
        """Submit before there is a scheduler, so that workers import Dask while the driver does."""
        for _ in range(self._least):
            self._submit()

    def start(self, dask: Any) -> None:
        """Begin to supervise, and return once the first job is accepted.

        Ctrl-C never reaches the thread that submits.
        """
        self._dask = dask
        self._thread.start()
        self._begun.wait()
        self.raise_failure()

    def close(self) -> None:
        """Stop supervising, and cancel every job."""
        self._closing.set()
        for _ in range(TRIES):  # an impatient second Ctrl-C must not leave jobs behind
            with contextlib.suppress(KeyboardInterrupt):
                if self._thread.ident:
                    self._thread.join()
                self.launcher.cancel([job.id for job in self.jobs])
                if len(self._ids) > len(
                    self.jobs
                ):  # a listing may have missed one that we took for ended
                    self.launcher.cancel(list(self.launcher.living(self._ids)))
                self.jobs = []
                return

    def raise_failure(self) -> None:
        """Raise the error that keeps the fleet from working, if there is one."""
        if self._closing.is_set():
            raise ClusterError("the cluster is closed")
        if self._failure:
            raise self._failure

    @contextlib.contextmanager
    def in_use(self, workers: int = 1) -> Iterator[None]:
        """Keep at least this many jobs running while the block lasts."""
        self._users.append(workers)
        try:
            yield
        except ClusterError as error:
            if error is self._failure and len(self._users) == 1:
                self._failed_starts, self._submit_at = 0, 0.0
                self._failure = None  # it has been told; the next run may try
            raise
        finally:
            self._users.remove(workers)

    def wait_for(self, workers: int, check: Callable[[], object] = int) -> None:
        """Block until this many workers have connected. `check` may raise to end the wait."""
        notice_at = time.monotonic() + WAIT_NOTICE
        with self.in_use(workers):
            while len(self._dask.scheduler.workers) < workers:
                self.raise_failure()
                if workers > 1 and self._failed_starts >= TRIES and len(self.jobs) < workers:
                    raise ClusterError(self._start_failure)
                check()
                if time.monotonic() > notice_at and self.jobs:
                    notice_at = math.inf
                    log.warning("Waiting for job %s to start.", self.jobs[-1].id)
                time.sleep(0.01)

    def give_up_on(self, name: str) -> None:
        """Have the job of a worker that does not answer replaced. Any thread may call this."""
        for job in list(self.jobs):
            if job.name == name:
                job.is_silent = True

    def expected_workers(self) -> list[tuple[int, int]]:
        """List the threads and memory of each worker, whether or not its job has started."""
        cores, memory = self.profile.cores, self.profile.memory
        if isinstance(self.launcher, Steps):
            self.wait_for(1)
            limits = [w.memory_limit for w in list(self._dask.scheduler.workers.values())]
            least = min(limits, default=resources.given_memory())
            return [(cores or given, least) for given in self.launcher.nodes.values()]
        return [(cores or 1, memory or 0)] * self._most

    def last_words(self, name: str) -> str:
        """Quote the last lines that a job wrote, for a message."""
        lines = []
        for path in sorted(Path(self.logs).glob(f"{name}.*")):
            with contextlib.suppress(OSError), path.open("rb") as file:
                file.seek(max(os.path.getsize(path) - LOG_TAIL_BYTES, 0))
                text = redact(file.read().decode(errors="replace"))
                lines += [line for line in text.splitlines() if _is_telling(line)]
        if not lines:
            return (
                f" Its log in {self.logs} is empty, so it was cancelled, or its node cannot see"
                " that folder; set `folder` to one that all nodes share."
            )
        return " The end of its log:" + "".join(f"\n  {line}" for line in lines[-LOG_LINES:])

    def _supervise(self) -> None:
        while True:
            try:
                workload = self._dask.sync(self._count)
                self._follow(workload)
                self._resize(workload)
            except Exception as error:
                self._failure = error
            self._begun.set()
            if time.monotonic() > self._touch_at:
                self._touch_at = time.monotonic() + TOUCH_INTERVAL
                with contextlib.suppress(OSError):
                    os.utime(self.folder)
            if self._closing.wait(TICK):
                return

    async def _count(self) -> Workload:
        scheduler = self._dask.scheduler
        workers = {w.name: (w.status.name, len(w.processing)) for w in scheduler.workers.values()}
        waiting = len(scheduler.queued) + len(scheduler.unrunnable)
        return Workload(workers, waiting + sum(tasks for _, tasks in workers.values()))

    def _has_arrived(self, job: Job) -> bool:
        return job.name in self._dask.scheduler.plugins["omicwb-arrivals"].names

    def _follow(self, workload: Workload) -> None:
        """Note which jobs have connected, and drop those that have ended."""
        now = time.monotonic()
        for job in self.jobs:
            status, tasks = workload.workers.get(job.name, (None, 0))
            if self._has_arrived(job) and not job.has_connected:
                job.has_connected = self._has_worked = True
                self._failed_starts, job.busy_at = 0, now
            job.is_leaving = status not in ("init", "running") if status else job.is_leaving
            job.busy_at = now if tasks else job.busy_at
        for job in [job for job in self.jobs if job.is_silent]:
            self._drop(job)
        absent = [job for job in self.jobs if job.name not in workload.workers]
        if not absent:
            self._changed_at = now
        pause = min(1 + (now - self._changed_at) / 10, LONGEST_POLL)
        if absent and (isinstance(self.launcher, Children) or now > self._polled_at + pause):
            self._polled_at, living = now, self.launcher.living([job.id for job in absent])
            for job in absent:
                if job.id not in living:
                    self._note_ended(job)
            self._drop_suspended([job for job in absent if job.id in living])

    def _drop_suspended(self, absent: list[Job]) -> None:
        """Replace jobs that were suspended before they connected, and so cannot fall silent."""
        overdue = [
            job for job in absent if time.monotonic() > job.busy_at + patience.LONGEST_SILENCE
        ]
        suspended = self.launcher.suspended([job.id for job in overdue]) if overdue else set()
        for job in overdue:
            if job.id in suspended:
                log.warning(
                    "Job %s is suspended. It is cancelled, and another takes its place.", job.id
                )
                self._drop(job)

    def _drop(self, job: Job) -> None:
        self.jobs.remove(job)
        self.launcher.cancel([job.id])  # Grid Engine keeps a job that is in error

    def _note_ended(self, job: Job) -> None:
        self._drop(job)
        if self._has_arrived(job):
            return
        self._failed_starts += 1
        self._start_failure = (
            f"job {job.id} ended before its worker connected.{self.last_words(job.name)}"
        )
        if self._failed_starts >= TRIES:  # perhaps a bad node, which takes every job that it can
            self._submit_at = time.monotonic() + REFUSAL_PAUSE
        if self._failed_starts == 1 and (self.jobs or self._has_worked):
            log.warning("%s", self._start_failure)

    def _wanted(self, workload: Workload) -> int:
        needed = math.ceil(workload.tasks / (self.profile.cores or 1))
        return min(max(needed, self._least, *self._users), self._most)

    def _shrink(self, staying: list[Job], wanted: int, workload: Workload) -> None:
        """Give idle jobs back, but not between a run's stages, which would lose their places."""
        now = time.monotonic()
        if len(staying) <= wanted:
            self._short_at = now
        idle = [job for job in staying if now > max(job.busy_at, self._short_at) + IDLE_TIME]
        for job in sorted(idle, key=lambda job: job.has_connected)[: len(staying) - wanted]:
            if job.name in workload.workers:
                # This moves its results away first, and leaves it be if they can go nowhere.
                job.busy_at, retire = now, self._dask.scheduler.retire_workers
                if not self._dask.sync(retire, names=[job.name], close_workers=True):
                    continue
            self._drop(job)

    def _resize(self, workload: Workload) -> None:
        """Submit or cancel jobs until there are as many as the work needs."""
        staying, wanted = [job for job in self.jobs if not job.is_leaving], self._wanted(workload)
        self._shrink(staying, wanted, workload)
        if self._failure or not (self._users or workload.tasks or self._submitted < self._least):
            return
        if not self.jobs and self._failed_starts >= (TRIES if self._has_worked else 1):
            raise ClusterError(self._start_failure)
        if time.monotonic() < self._submit_at or (self._failed_starts and not self._has_worked):
            return
        for _ in range(wanted - len(staying)):
            if self._closing.is_set() or not self._submit():
                return

    def _submit(self) -> bool:
        name = f"ow-{self.folder[-6:]}-{self._submitted}"  # older PBS allows 15 letters
        header = self.launcher.header(name, f"{name}.out")
        script = worker_script(self.profile, header, name, self.folder, self.logs)
        try:
            job = self.launcher.submit(name, script, self.logs)
        except ClusterError as error:
            if not self.jobs:
                raise
            # Most likely a limit on the jobs that one user may have.
            log.warning("Going on with %d jobs for now, since %s", len(self.jobs), error)
            self._submit_at = time.monotonic() + REFUSAL_PAUSE
            return False
        self._submitted, self._changed_at = self._submitted + 1, time.monotonic()
        self.jobs.append(Job(name, job, self._changed_at))
        self._ids.append(job)
        self._begun.set()
        return True
