"""Talk to batch systems: write a job script's header, and submit, list and cancel jobs."""

import contextlib
import math
import os
import pwd
import re
import subprocess
import tempfile
from dataclasses import dataclass
from typing import Any

from omicwb.clusters.profiles import Profile
from omicwb.errors import ClusterError, UsageError

COMMAND_TIMEOUT = 300
_CANCELLED_AT_ONCE = 200


@dataclass(frozen=True)
class Dialect:
    """How one batch system's commands and listings differ from the others'."""

    job_class: str
    """In dask-jobqueue, which writes the header and names the commands."""
    log: tuple[str, ...]
    """The directives that send a job's output to the file `{}`."""
    listing: tuple[str, ...]
    """The command that lists the jobs of the user `{}`."""
    state_column: int
    ended: str
    """A pattern for the states of a job that will never run again."""
    suspended: str
    walltime: str
    """A pattern for the directive that sets a walltime."""


_PBS = Dialect(
    job_class="pbs.PBSJob",
    log=("-j oe", "-o {}"),
    listing=("qstat",),
    state_column=-2,
    ended="[CFX]",
    suspended="[SU]",
    walltime="walltime=",
)
DIALECTS = {
    "slurm": Dialect(
        job_class="slurm.SLURMJob",
        log=("-o {}",),
        listing=("squeue", "-ah", "-u", "{}", "-o", "%i %t"),
        state_column=1,
        ended="$^",  # squeue lists none
        suspended="S|ST",
        walltime=r"(^|\s)(-t|--time[= ])",
    ),
    "pbs": _PBS,
    "torque": _PBS,
    "sge": Dialect(
        job_class="sge.SGEJob",
        log=("-S /bin/bash", "-o {}"),
        listing=("qstat", "-u", "{}"),
        state_column=4,
        ended="E.*",
        suspended="R?[sST].*",
        walltime="h_rt=",
    ),
    "lsf": Dialect(
        job_class="lsf.LSFJob",
        log=("-o {}",),
        listing=("bjobs", "-w"),
        state_column=2,
        ended="DONE|EXIT",
        suspended="[US]SUSP",
        walltime=r"(^|\s)-W\s",
    ),
}


def _settings(profile: Profile, cores: int, memory: int, walltime: int) -> dict[str, Any]:
    """Spell a job's size as the arguments of its class in dask-jobqueue."""
    minutes = math.ceil(walltime / 60)
    clock = f"{walltime // 3600:02d}:{walltime // 60 % 60:02d}:{walltime % 60:02d}"
    if profile.kind == "slurm":
        return {"account": profile.account, "walltime": clock}
    if profile.kind == "lsf":
        extra = [f'-R "{profile.resources}"'] if profile.resources else []
        clock = f"{minutes // 60}:{minutes % 60:02d}"
        return {"project": profile.account, "walltime": clock, "extra": extra}
    settings: dict[str, Any] = {"walltime": clock, "resource_spec": profile.resources}
    if profile.kind == "sge":
        if not profile.resources:
            each = math.ceil(memory / cores / 2**20)
            raise UsageError(
                "Grid Engine sites name memory differently, and count it by the core; set"
                f' `resources` to match `memory`, as in "h_vmem={each}M"'
            )
        extra = [f"-pe {profile.parallel_environment} {cores}"] if cores > 1 else []
        return settings | {"project": profile.account, "extra": extra}
    if profile.kind == "torque" and not profile.resources:
        settings["resource_spec"] = f"nodes=1:ppn={cores},mem={math.ceil(memory / 2**20)}mb"
    return settings | {"account": profile.account}


def _environment() -> dict[str, str]:
    """Copy the environment without filters that would hide our jobs, or an outer job's layout."""
    kept = "SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT"
    unwanted: tuple[str, ...] = "SQUEUE_", "SCANCEL_"
    if "SLURM_JOB_ID" in os.environ:
        unwanted += "SLURM_", "SRUN_"
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(kept) or not name.startswith(unwanted)
    }


def call(*command: str, text: str = "", folder: str | None = None) -> str:
    """Run a scheduler's command in a session of its own, where Ctrl-C cannot lose a job's id."""
    try:
        done = subprocess.run(
            command, input=text, cwd=folder, env=_environment(), capture_output=True, text=True,
            errors="replace", timeout=COMMAND_TIMEOUT, start_new_session=True,
        )  # fmt: skip
    except OSError as error:
        raise ClusterError(
            f"cannot run {command[0]}: {error.strerror}; is this the login node of such a cluster?"
        ) from None
    except subprocess.TimeoutExpired:
        raise ClusterError(f"{command[0]} did not answer in {COMMAND_TIMEOUT} s") from None
    if done.returncode:
        raise ClusterError(f"{command[0]} refused: {(done.stderr + done.stdout).strip()}")
    return done.stdout


class Queue:
    """A launcher of batch jobs of one size."""

    def __init__(self, profile: Profile, cores: int, memory: int, walltime: int) -> None:
        from unittest import mock

        # On import it makes Ctrl-C exit with status 0, or fails if this is not the main thread.
        with mock.patch("signal.signal"):
            import dask_jobqueue

        self._profile, self._dialect = profile, DIALECTS[profile.kind]
        for line in profile.directives:
            if re.search(self._dialect.walltime, line):
                raise UsageError(f"set `walltime`, by which workers retire, in place of {line}")
            if profile.kind == "slurm" and re.search(r"(^|\s)(-M|--clusters?\b)", line):
                raise UsageError(f"set SLURM_CLUSTERS, which squeue heeds too, in place of {line}")
        module, name = self._dialect.job_class.split(".")
        self._job = getattr(getattr(dask_jobqueue, module), name)
        self._settings = _settings(profile, cores, memory, walltime)
        self._extra = self._settings.pop("extra", [])
        self._settings |= {"cores": cores, "memory": memory, "queue": profile.queue}

    def header(self, name: str, log: str) -> str:
        """Write the directives of a job script.

        `log` is a bare name in the folder of the submission, and so needs no quoting.
        """
        skipped = self._profile.skip_directives
        ours = [*self._extra, *(line.format(log) for line in self._dialect.log)]
        extra = [line for line in ours if not any(text in line for text in skipped)]
        extra += [re.sub(r"^\s*#(SBATCH|PBS|BSUB|\$)\s*", "", x) for x in self._profile.directives]
        job = self._job(
            "", name, job_name=name, processes=1, job_directives_skip=skipped,
            job_extra_directives=extra, **self._settings,
        )  # fmt: skip
        return str(job.job_header)

    def submit(self, name: str, script: str, folder: str) -> str:
        """Submit a script from `folder`, and give the job's id."""
        with tempfile.NamedTemporaryFile("w", suffix=".sh", errors="surrogateescape") as file:
            file.write(script)
            file.flush()
            # bsub reads directives only from its input; the others copy the file that they get.
            args, text = ([], script) if self._profile.kind == "lsf" else ([file.name], "")
            reply = call(self._job.submit_command, *args, text=text, folder=folder)
        # Sites print banners and warnings too, and PBS needs the whole of an id like 12.server.
        if found := re.search(r"[Jj]ob <?(\d+)|^(\d+[\w.-]*)\s*$", reply, re.MULTILINE):
            return found[1] or found[2]
        raise ClusterError(f"{self._job.submit_command} gave no job id: {reply.strip()}")

    def _states(self, ids: list[str]) -> dict[str, str]:
        """List the state of each of these jobs that the scheduler knows, or "" if it is unknown."""
        # Not $USER or $LOGNAME, which may name someone else.
        user = os.getuid() if self._profile.kind == "slurm" else pwd.getpwuid(os.getuid()).pw_name
        try:
            listing = call(*(word.format(user) for word in self._dialect.listing))
        except ClusterError as error:
            return {} if "No unfinished job" in str(error) else dict.fromkeys(ids, "")
        rows = [row for row in map(str.split, listing.splitlines()) if row and row[0][0].isdigit()]
        column = self._dialect.state_column
        states = {}
        for row in rows:
            number = row[0].split(".")[0]
            states[number] = row[column] if len(row) > abs(column) else ""
        return {job: states[number] for job in ids if (number := job.split(".")[0]) in states}

    def living(self, ids: list[str]) -> set[str]:
        """Find which of these jobs wait or run. A scheduler that does not answer has ended none."""
        states, ended = self._states(ids), self._dialect.ended
        return {job for job, state in states.items() if not (state and re.fullmatch(ended, state))}

    def suspended(self, ids: list[str]) -> set[str]:
        """Find which of these jobs the scheduler has suspended."""
        states = self._states(ids)
        return {job for job in states if re.fullmatch(self._dialect.suspended, states[job])}

    def cancel(self, ids: list[str]) -> None:
        """Cancel these jobs, some of which may have ended already."""
        for at in range(0, len(ids), _CANCELLED_AT_ONCE):
            try:
                call(self._job.cancel_command, *ids[at : at + _CANCELLED_AT_ONCE])
            except ClusterError:  # as it is for a job that has ended, which may stop the rest
                for job in self.living(ids[at : at + _CANCELLED_AT_ONCE]):
                    with contextlib.suppress(ClusterError):
                        call(self._job.cancel_command, job)
