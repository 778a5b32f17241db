"""Run jobs as children of the driver: on this machine, or on the nodes of its allocation."""

import contextlib
import os
import re
import signal
import subprocess

from omicwb.clusters.jobs.queues import call
from omicwb.errors import ClusterError, UsageError

GRACE = 10  # seconds for srun to end its step


class Children:
    """A launcher of local processes, with the methods of a `Queue`."""

    def __init__(self) -> None:
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def header(self, name: str, log: str) -> str:
        """Give the head of a job script, which is empty, as no scheduler reads it."""
        return ""

    def _start(self, name: str, script: str, folder: str, *launcher: str) -> str:
        with open(f"{folder}/{name}.out", "ab") as log:
            try:
                # In a session of its own, Ctrl-C reaches only the driver, which clears up in order.
                process = subprocess.Popen(
                    [*launcher, "bash", "-c", script], stdin=subprocess.DEVNULL, stdout=log,
                    stderr=log, start_new_session=True,
                )  # fmt: skip
            except OSError as error:
                raise ClusterError(f"cannot run {error.filename}: {error.strerror}") from None
        self._processes[str(process.pid)] = process
        return str(process.pid)

    def submit(self, name: str, script: str, folder: str) -> str:
        """Start a job's script, and give its process id."""
        return self._start(name, script, folder)

    def living(self, ids: list[str]) -> set[str]:
        """Find which of these jobs still run."""
        return {
            job for job in ids if job in self._processes and self._processes[job].poll() is None
        }

    def suspended(self, ids: list[str]) -> set[str]:
        """Find which of these jobs a signal has stopped."""
        import psutil

        stopped = set()
        for job in ids:
            with contextlib.suppress(psutil.Error):
                if psutil.Process(int(job)).status() == psutil.STATUS_STOPPED:
                    stopped.add(job)
        return stopped

    def cancel(self, ids: list[str]) -> None:
        """Kill these jobs, with any processes that they started."""
        for process in filter(None, (self._processes.pop(job, None) for job in ids)):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def allocated_nodes() -> dict[str, int]:
    """Count the cores that the driver's SLURM job has on each node."""
    if "SLURM_JOB_NODELIST" not in os.environ:
        raise UsageError("the cluster `allocation` works only inside a job of sbatch or salloc")
    nodes = call("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_JOB_CPUS_PER_NODE"])
    cores = [int(number) for number, repeats in runs for _ in range(int(repeats or 1))]
    return dict(zip(nodes, cores, strict=True))


class Steps(Children):
    """A launcher of one job step on each node, so that a lost node takes no other worker along."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes = allocated_nodes()
        self._node_of: dict[str, str] = {}
        self._turns = list(self.nodes)

    def submit(self, name: str, script: str, folder: str) -> str:
        """Start a job's script on the node that has been free longest."""
        busy = set(self._node_of.values())
        node = next((node for node in self._turns if node not in busy), self._turns[0])
        self._turns.remove(node)
        self._turns.append(node)
        job = self._start(
            name, script, folder, "srun", "--nodes=1", "--ntasks=1", f"--nodelist={node}",
            f"--cpus-per-task={self.nodes[node]}", "--overlap", "--cpu-bind=none", "--export=ALL",
            "--mpi=none", f"--job-name={name}",
        )  # fmt: skip
        self._node_of[job] = node
        return job

    def cancel(self, ids: list[str]) -> None:
        """Ask these steps to end, and then kill them."""
        steps = [self._processes[job] for job in ids if self._node_of.pop(job, None)]
        for step in steps:
            step.terminate()
        for step in steps:
            with contextlib.suppress(subprocess.TimeoutExpired):
                step.wait(GRACE)
        super().cancel(ids)
