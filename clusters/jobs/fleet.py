"""Extend dask-jobqueue's cluster, so that a refusal is raised and a job that ends is replaced.

Dask decides which jobs to submit and to cancel. It never asks the batch system about them, so it
would wait for ever for one that died before its worker connected.

Listings can lag, so a job counts as lost only once it has been missing from them for ten seconds,
or for two minutes if none has shown it yet.
"""

import asyncio
import contextlib
import itertools
import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from distributed import Adaptive
from distributed.core import Status
from distributed.deploy.cluster import Cluster

from omicwb.clusters import patience, resources
from omicwb.clusters.jobs.child_processes import Child, Step
from omicwb.clusters.jobs.job import Job, State, dask_jobqueue
from omicwb.clusters.jobs.queues import QUEUE_JOBS
from omicwb.clusters.jobs.servers import Arrivals
from omicwb.clusters.jobs.sizes import allocated_nodes
from omicwb.clusters.jobs.workplace import TOUCH_INTERVAL, Workplace
from omicwb.clusters.patience import TRIES
from omicwb.errors import ClusterError

log = logging.getLogger("omicwb")

JOBS: dict[str, type[Job]] = {"processes": Child, "allocation": Step, **QUEUE_JOBS}
TICK = 0.25
LONGEST_POLL = 30.0  # seconds between listings of a queue, once nothing has changed for a while
IDLE_TIME = 60.0  # before a job is given back; a run would lose its place between its stages
REFUSAL_PAUSE = 60.0
WAIT_NOTICE = 30.0


class Demand(Adaptive):
    """Dask's `adapt`, by the number of tasks. Its own guess at how long ours take is far short."""

    cluster: "Fleet"

    async def target(self) -> int:
        """Count the jobs that the tasks need, or whose workers are busy or hold results."""
        fleet, scheduler = self.cluster, self.cluster.scheduler
        spare = set(scheduler.workers_to_close())
        needed = [worker for worker in scheduler.running if worker.address not in spare]
        for_tasks = math.ceil(fleet.count_tasks() / (fleet.profile.cores or 1))
        return max(len(needed), for_tasks, *fleet.users)

    async def safe_target(self) -> int:
        """Add a successor for each worker that is retiring, and grow only if the fleet may."""
        fleet = self.cluster
        target = await super().safe_target() + sum(job.is_leaving for job in list(fleet.jobs))
        return target if fleet.may_grow() else min(target, len(self.plan))

    async def scale_up(self, n: Any) -> None:
        """Ask for more jobs, and keep the limits."""
        dask_jobqueue.JobQueueCluster.scale(self.cluster, jobs=n)


class Fleet(dask_jobqueue.JobQueueCluster):
    """A scheduler in this process, and the jobs that serve it.

    Jobs that end are replaced only while there is work, so a forgotten notebook runs out.
    """

    def __init__(self, place: Workplace, **options: Any) -> None:
        self.place, self.profile = place, place.profile
        self.jobs: list[Job] = []
        """Those that were accepted, and have not been cancelled."""
        self.users: list[int] = []
        """How many jobs each run that is under way needs."""
        self._numbers = itertools.count()
        self._failed_starts = 0
        self._start_failure = ""
        self._failure: Exception | None = None
        self._has_worked = self._is_closing = False
        self._changed_at = self._polled_at = self._submit_at = self._touch_at = time.monotonic()
        # A scheduler's commands run one at a time, on a thread that Ctrl-C never reaches.
        self._turn = asyncio.Lock()
        self._commands = ThreadPoolExecutor(1, "omicwb-jobs")
        super().__init__(
            job_cls=JOBS[self.profile.kind], silence_logs=False, cores=self.profile.cores,
            memory=self.profile.memory, place=place, on_start=self._submit, on_close=self._cancel,
            **options,
        )  # fmt: skip
        self.shutdown_on_close = False  # or the exit of a fork would cancel its parent's jobs

    def begin(self) -> None:
        """Submit the jobs that the profile always keeps, and return once one is accepted."""
        least = self.profile.least_jobs
        self.adapt(minimum=least, maximum=self.profile.jobs)
        self.loop.add_callback(self._supervise)
        while least and not self.jobs:
            self.raise_failure()
            time.sleep(0.01)

    def scale(self, *args: Any, **size: Any) -> None:
        """Keep this many jobs from now on."""
        super().scale(*args, **size)
        if self.status == Status.running:
            self.adapt(minimum=len(self.worker_spec), maximum=len(self.worker_spec))

    def adapt(self, **limits: Any) -> Any:
        """Grow and shrink with the work. Unlike Dask's, the `maximum` is never without bound."""
        usual = {"maximum": self.profile.jobs, "interval": TICK, "wait_count": IDLE_TIME / TICK}
        demand = super().adapt(Adaptive=Demand, **usual | limits)
        if demand.minimum > len(self.worker_spec):  # even while there is no work
            super().scale(jobs=demand.minimum)
        return demand

    @property
    def limits(self) -> tuple[int, int]:
        """The fewest jobs to keep, and the most."""
        return self._adaptive.minimum, self._adaptive.maximum

    def close(self, timeout: float | None = None) -> None:
        """Cancel every job, and stop the scheduler."""
        self._is_closing = True
        for _ in range(TRIES):  # an impatient second Ctrl-C must not leave jobs behind
            with contextlib.suppress(KeyboardInterrupt):
                self._commands.shutdown()  # a submission that is under way still gives its id
                self.job_cls.cancel(self.jobs)
                self.jobs = []
                break
        super().close(timeout)

    def raise_failure(self) -> None:
        """Raise the error that keeps the fleet from working, if there is one."""
        if self._is_closing:
            raise ClusterError("the cluster is closed")
        if self._failure:
            raise self._failure

    @contextlib.contextmanager
    def in_use(self, workers: int = 1) -> Iterator[None]:
        """Keep at least this many jobs running while the block lasts."""
        self.users.append(workers)
        try:
            yield
        except ClusterError as error:
            if error is self._failure and len(self.users) == 1:
                self._failed_starts, self._submit_at = 0, 0.0
                self._failure = None  # it has been told; the next run may try
            raise
        finally:
            self.users.remove(workers)

    def wait_for(self, workers: int, check: Callable[[], object] = int) -> None:
        """Block until this many workers have connected. `check` may raise to end the wait."""
        notice_at = time.monotonic() + WAIT_NOTICE
        with self.in_use(workers):
            while len(self.scheduler.workers) < workers:
                self.raise_failure()
                if workers > self.limits[1]:
                    raise ClusterError(f"the cluster is scaled to {self.limits[1]} jobs; add some")
                if workers > 1 and self._failed_starts >= TRIES and len(self.jobs) < workers:
                    raise ClusterError(self._start_failure)
                check()
                if time.monotonic() > notice_at and (newest := self.jobs[-1:]):
                    notice_at = math.inf
                    log.warning("Waiting for job %s to start.", newest[0].job_id)
                time.sleep(0.01)

    def give_up_on(self, name: str) -> None:
        """Have the job of a worker that does not answer replaced. Any thread may call this."""
        for job in list(self.jobs):
            if job.name == name:
                job.is_silent = True

    def expected_workers(self) -> list[tuple[int, int]]:
        """List the threads and memory of each worker, whether or not its job has started."""
        cores, memory = self.profile.cores, self.profile.memory
        if self.job_cls is Step:
            self.wait_for(1)
            limits = [worker.memory_limit for worker in list(self.scheduler.workers.values())]
            least = min(limits, default=resources.given_memory())
            return [(cores or given, least) for given in allocated_nodes().values()]
        return [(cores or 1, memory or 0)] * max(self.limits[1], 1)

    def last_words(self, name: str) -> str:
        """Quote the last lines that a job wrote, for a message."""
        return self.place.last_words(name)

    def count_tasks(self) -> int:
        """Count the tasks that run, or could. Only the scheduler's own thread may call this."""
        scheduler = self.scheduler
        running = sum(len(worker.processing) for worker in scheduler.workers.values())
        return running + len(scheduler.queued) + len(scheduler.unrunnable)

    def _has_work(self) -> bool:
        return bool(self.users or self.count_tasks())

    def _may_submit(self) -> bool:
        is_broken = self._failure or (self._failed_starts and not self._has_worked)
        return not (self._is_closing or is_broken or time.monotonic() < self._submit_at)

    def may_grow(self) -> bool:
        """Tell whether there is work, and reason to think that a new job would do it."""
        return self._has_work() and self._may_submit()

    def _new_worker_name(self, worker_number: int) -> str:
        """Give each job a new name. Dask would use that of an ended job again."""
        return self.place.job_name(next(self._numbers))

    def _update_worker_status(self, op: str, msg: Any) -> None:
        """Skip Dask's cancelling of a job whose worker is away for 15 s. It may be restarting."""
        Cluster._update_worker_status(self, op, msg)

    async def _in_turn(self, command: Callable[..., Any], *args: Any) -> Any:
        """Run a blocking command after those before it. Once closing, do nothing."""
        async with self._turn:
            try:
                running = self._commands.submit(command, *args)
            except RuntimeError:  # the fleet is closing, or Python is
                return None
            return await asyncio.wrap_future(running)

    def _submit_now(self, job: Job) -> None:
        if not self._may_submit():
            return
        try:
            job.job_id = job.submit()
        except Exception as error:
            if not self.jobs:
                self._failure = error
                return
            # Most likely a limit on the jobs that one user may have.
            log.warning("Going on with %d jobs for now, since %s", len(self.jobs), error)
            self._submit_at = time.monotonic() + REFUSAL_PAUSE
        else:
            self.jobs.append(job)
            self._changed_at = time.monotonic()

    async def _submit(self, job: Job) -> None:
        await self._in_turn(self._submit_now, job)
        if not job.job_id:
            self.worker_spec.pop(job.name, None)

    def _cancel_now(self, job: Job) -> None:
        if job in self.jobs:
            self.job_cls.cancel([job])  # even one that has ended: Grid Engine keeps it, in error
            self.jobs.remove(job)

    async def _cancel(self, job: Job) -> None:
        await self._in_turn(self._cancel_now, job)

    async def _drop(self, job: Job) -> None:
        """Cancel a job and forget it, so that `adapt` finds the fleet short."""
        await self._cancel(job)
        self.worker_spec.pop(job.name, None)
        job.status = Status.closed
        self.workers.pop(job.name, None)

    async def _supervise(self) -> None:
        while not self._is_closing:
            try:
                await self._follow()
            except Exception as error:
                self._failure = error
            if time.monotonic() > self._touch_at:
                self._touch_at = time.monotonic() + TOUCH_INTERVAL
                with contextlib.suppress(OSError):
                    await self._in_turn(os.utime, self.place.folder)
            await asyncio.sleep(TICK)

    def _note_arrival(self, job: Job) -> None:
        if not job.has_connected and job.name in self.scheduler.plugins[Arrivals.name].names:
            job.has_connected = self._has_worked = True
            self._failed_starts = 0

    async def _follow(self) -> None:
        """Note which jobs have connected, and drop those that will do no more work."""
        statuses = {worker.name: worker.status for worker in self.scheduler.workers.values()}
        for job in list(self.jobs):
            self._note_arrival(job)
            if job.name in statuses and self.profile.walltime:
                job.is_leaving = statuses[job.name] not in (Status.init, Status.running)
            if job.is_silent:
                await self._drop(job)
        now, absent = time.monotonic(), [job for job in self.jobs if job.name not in statuses]
        pause = min(1 + (now - self._changed_at) / 10, LONGEST_POLL)
        if not absent:
            self._changed_at = now
        elif issubclass(self.job_cls, Child) or now > self._polled_at + pause:
            self._polled_at = now
            states = await self._in_turn(self.job_cls.states, absent)
            for job, state in zip(absent, states or (), strict=False):
                await self._judge(job, state)
        is_hopeless = self._failed_starts >= (TRIES if self._has_worked else 1)
        if is_hopeless and not self.jobs and not self._failure and self._has_work():
            raise ClusterError(self._start_failure)

    async def _judge(self, job: Job, state: State) -> None:
        """Drop a job without a worker if it has ended, or was suspended before it connected."""
        self._note_arrival(job)
        if job.has_ended(state):
            if not job.has_connected:
                self._note_failed_start(job)
            await self._drop(job)
        elif state is State.SUSPENDED and time.monotonic() > job.made_at + patience.LONGEST_SILENCE:
            log.warning(
                "Job %s is suspended. It is cancelled, and another takes its place.", job.job_id
            )
            await self._drop(job)

    def _note_failed_start(self, job: Job) -> None:
        self._failed_starts += 1
        self._start_failure = (
            f"job {job.job_id} ended before its worker connected.{self.last_words(job.name)}"
        )
        if self._failed_starts >= TRIES:  # perhaps a bad node, which takes every job that it can
            self._submit_at = time.monotonic() + REFUSAL_PAUSE
        if self._failed_starts == 1 and (len(self.jobs) > 1 or self._has_worked):
            log.warning("%s", self._start_failure)
