"""Batch systems: the header of a job script, and the commands that submit, list and cancel."""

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
    job_class: str
    """In dask-jobqueue, which writes the header and names the commands."""
    log: tuple[str, ...]
    listing: tuple[str, ...]
    state_column: int
    ended: str
    suspended: str
    walltime: str


_PBS = Dialect("pbs.PBSJob", ("-j oe", "-o {}"), ("qstat",), -2, "[CFX]", "[SU]", "walltime=")
DIALECTS = {
    "slurm": Dialect(
        "slurm.SLURMJob",
        ("-o {}",),
        ("squeue", "-ah", "-u", "{}", "-o", "%i %t"),
        1,
        "$^",
        "S|ST",
        r"(^|\s)(-t|--time[= ])",
    ),
    "pbs": _PBS,
    "torque": _PBS,
    "sge": Dialect(
        "sge.SGEJob",
        ("-S /bin/bash", "-o {}"),
        ("qstat", "-u", "{}"),
        4,
        "E.*",
        "R?[sST].*",
        "h_rt=",
    ),
    "lsf": Dialect(
        "lsf.LSFJob", ("-o {}",), ("bjobs", "-w"), 2, "DONE|EXIT", "[US]SUSP", r"(^|\s)-W\s"
    ),
}


def _settings(profile: Profile, cores: int, memory: int, walltime: int) -> dict[str, Any]:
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
    """Without a user's filters, which would hide our jobs, nor an outer job's layout."""
    kept = "SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT"
    unwanted = ("SQUEUE_", "SCANCEL_", *("SLURM_", "SRUN_") * ("SLURM_JOB_ID" in os.environ))
    return {k: v for k, v in os.environ.items() if k.startswith(kept) or not k.startswith(unwanted)}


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
    """Submits jobs of one size."""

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
        """`log` is a bare name in the folder of the submission, and so needs no quoting."""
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
        """Returns the job's id."""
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
        states = {x[0].split(".")[0]: x[column] if len(x) > abs(column) else "" for x in rows}
        return {job: states[number] for job in ids if (number := job.split(".")[0]) in states}

    def living(self, ids: list[str]) -> set[str]:
        """Those that wait or run. A scheduler that does not answer has ended none."""
        states, ended = self._states(ids), self._dialect.ended
        return {job for job, state in states.items() if not (state and re.fullmatch(ended, state))}

    def suspended(self, ids: list[str]) -> set[str]:
        states = self._states(ids)
        return {job for job in states if re.fullmatch(self._dialect.suspended, states[job])}

    def cancel(self, ids: list[str]) -> None:
        for at in range(0, len(ids), _CANCELLED_AT_ONCE):
            try:
                call(self._job.cancel_command, *ids[at : at + _CANCELLED_AT_ONCE])
            except ClusterError:  # as it is for a job that has ended, which may stop the rest
                for job in self.living(ids[at : at + _CANCELLED_AT_ONCE]):
                    with contextlib.suppress(ClusterError):
                        call(self._job.cancel_command, job)
