"""Run jobs as children of the driver: on this machine, or on the nodes of its allocation."""

import contextlib
import subprocess
from collections.abc import Sequence
from typing import Self

import psutil

from omicwb.clusters.jobs.job import Job, State
from omicwb.clusters.jobs.sizes import allocated_nodes
from omicwb.clusters.jobs.workplace import Process, kill

GRACE = 10  # seconds for srun to end its step


class Child(Job):
    """A local process."""

    process: Process

    def submit(self) -> str:
        """Start the job's script, unless it started early, and give its process id."""
        early = self.place.early.pop(self.name, None)
        self.process = early or self.place.spawn(self.name)
        return str(self.process.pid)

    def _state(self) -> State:
        if self.process.poll() is not None:
            return State.ENDED
        with contextlib.suppress(psutil.Error):
            if psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED:
                return State.SUSPENDED
        return State.LIVING

    @classmethod
    def states(cls, jobs: Sequence[Self]) -> list[State]:
        """Find which of these processes have ended, and which a signal has stopped."""
        return [job._state() for job in jobs]

    @classmethod
    def cancel(cls, jobs: Sequence[Self]) -> None:
        """Kill these jobs."""
        for job in jobs:
            kill(job.process)


class Step(Child):
    """A job step on one node, so that a lost node takes no other worker along."""

    node: str

    def submit(self) -> str:
        """Start the job's script on the node that has been free longest."""
        self.node = self.place.free_nodes[0]
        self.process = self.place.spawn(
            self.name, "srun", "--nodes=1", "--ntasks=1", f"--nodelist={self.node}",
            f"--cpus-per-task={allocated_nodes()[self.node]}", "--overlap", "--cpu-bind=none",
            "--export=ALL", "--mpi=none", f"--job-name={self.name}",
        )  # fmt: skip
        self.place.free_nodes.remove(self.node)
        return str(self.process.pid)

    @classmethod
    def cancel(cls, jobs: Sequence[Self]) -> None:
        """Ask these steps to end, and then kill them."""
        for job in jobs:
            job.process.terminate()
        for job in jobs:
            with contextlib.suppress(subprocess.TimeoutExpired):
                job.process.wait(GRACE)
            job.place.free_nodes.append(job.node)
        super().cancel(jobs)
