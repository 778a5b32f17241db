"""Describe what the jobs of one cluster share, and start a job that is the driver's own child.

Nothing here loads Dask, so local workers can be started first, and load it while the driver does.
"""

import contextlib
import os
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from omicwb.clusters.jobs.scripts import worker_script
from omicwb.clusters.profiles import Profile
from omicwb.errors import ClusterError, redact

TOUCH_INTERVAL = 3600.0  # the folder's time tells other machines that the driver lives
LOG_LINES = 15
LOG_TAIL_BYTES = 16384

Process = subprocess.Popen[bytes]


def _is_telling(line: str) -> bool:
    return bool(line.strip()) and " - INFO - " not in line


@dataclass
class Workplace:
    """A `sized` profile, with its cluster's private folder and the folder for logs."""

    profile: Profile
    folder: str
    logs: str
    early: dict[str, Process] = field(default_factory=dict)
    """The workers that started before the scheduler, by name, until their jobs take them over."""
    free_nodes: list[str] = field(default_factory=list)
    """The nodes of an allocation that have no worker. The first has been free longest."""

    def job_name(self, number: int) -> str:
        """Name a job, and so its worker and its logs. Older PBS allows 15 letters."""
        return f"ow-{self.folder[-6:]}-{number}"

    def script(self, name: str, header: str = "") -> str:
        """Write the script of a job."""
        return worker_script(self.profile, header, name, self.folder, self.logs)

    def spawn(self, name: str, *launcher: str) -> Process:
        """Run a job's script as a child process, through the command `launcher` if there is one."""
        with open(f"{self.logs}/{name}.out", "ab") as log:
            try:
                # In a session of its own, Ctrl-C reaches only the driver, which clears up in order.
                return subprocess.Popen(
                    [*launcher, "bash", "-c", self.script(name)], stdin=subprocess.DEVNULL,
                    stdout=log, stderr=log, start_new_session=True,
                )  # fmt: skip
            except OSError as error:
                raise ClusterError(f"cannot run {error.filename}: {error.strerror}") from None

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

    def start_early(self) -> None:
        """Start the workers that a local cluster always keeps."""
        for name in map(self.job_name, range(self.profile.least_jobs)):
            self.early[name] = self.spawn(name)

    def kill_early(self) -> None:
        """Kill the early workers that no job has taken over."""
        while self.early:
            kill(self.early.popitem()[1])


def kill(process: Process) -> None:
    """Kill a child, with any processes that it started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
