"""Add to dask-jobqueue's jobs what each batch system needs: a listing, and a whole booking.

Their own way to submit is not used. It takes a banner's first number for the job's id, drops the
server from a PBS id, hides why LSF refused, and passes on an outer job's environment.
"""

import contextlib
import functools
import math
import os
import pwd
import re
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import dask

from omicwb.clusters.jobs.commands import Refusal, call
from omicwb.clusters.jobs.job import Job, State, dask_jobqueue
from omicwb.clusters.resources import MIB
from omicwb.errors import ClusterError, UsageError

CANCELLED_AT_ONCE = 200
HTCONDOR_DISK = "1GB"  # for Dask's own files; scratch is on a shared disk


def _number(job_id: str) -> str:
    """Cut the server's name from an id, since listings shorten it."""
    return job_id.split(".")[0]


class QueueJob(Job):
    """A job of a batch system. Each subclass also has that system's class in dask-jobqueue."""

    log_directives: tuple[str, ...] = ("-o {}",)
    """These send the job's output to `{}`, a bare name in the folder of the submission."""
    walltime_directive: str
    """A pattern for a directive that sets the walltime."""
    state_column: int
    ended_states: str
    """A pattern for the states of a job that will never run again."""
    suspended_states: str
    id_pattern = r"[Jj]ob <?(\d+)|^(\d+[\w.@-]*)\s*$"

    @property
    def walltime(self) -> str:
        """The walltime as hours, minutes and seconds."""
        seconds = self.profile.walltime or 0
        return f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"

    def users_directives(self) -> list[str]:
        """List the profile's `directives`, without any prefix that was typed before them."""
        for line in self.profile.directives:
            if re.search(self.walltime_directive, line):
                raise UsageError(f"set `walltime`, by which workers retire, in place of {line}")
        prefix = r"^\s*#(SBATCH|PBS|BSUB|CONDOR|\$)\s*"
        return [re.sub(prefix, "", line) for line in self.profile.directives]

    def _directives(self, ours: Sequence[str]) -> list[str]:
        ours = [*ours, *(line.format(self.output) for line in self.log_directives)]
        skipped = self.profile.skip_directives
        kept = [line for line in ours if not any(text in line for text in skipped)]
        return kept + self.users_directives()

    def options_with(self, *directives: str, **options: Any) -> dict[str, Any]:
        """Join the options that all systems share with one system's own."""
        return {
            "queue": self.profile.queue,
            "walltime": self.walltime,
            "job_directives_skip": self.profile.skip_directives,
            "job_extra_directives": self._directives(directives),
            **options,
        }

    def submit(self) -> str:
        """Submit the worker's script, and give the job's id."""
        return self.submit_script(self.job_script(), self.place.logs)

    def submit_script(self, script: str, folder: str) -> str:
        """Submit a script with this job's header from `folder`, and give the job's id."""
        try:
            reply = self.send(script, folder)
        except Refusal as refusal:
            raise ClusterError(
                f"{refusal}\nMend the profile's `queue`, `account`, size or `directives`;"
                " `omicwb cluster script` shows what was asked for."
            ) from None
        if found := re.search(self.id_pattern, reply, re.MULTILINE):
            return next(filter(None, found.groups()))
        raise ClusterError(f"{self.submit_command} gave no job id: {reply.strip()}")

    def send(self, script: str, folder: str, *flags: str) -> str:
        """Give a script to the scheduler, which copies it, and return the reply."""
        with tempfile.NamedTemporaryFile("w", suffix=".sh", errors="surrogateescape") as file:
            file.write(script)
            file.flush()
            return call(self.submit_command, *flags, file.name, folder=folder)

    def listing(self) -> str:
        """Ask for a table that has the user's jobs, each with its id first."""
        raise NotImplementedError

    @classmethod
    def _state(cls, row: list[str] | None) -> State:
        if row is None:
            return State.UNLISTED
        word = row[cls.state_column] if len(row) > abs(cls.state_column) else ""
        if re.fullmatch(cls.ended_states, word):
            return State.ENDED
        return State.SUSPENDED if re.fullmatch(cls.suspended_states, word) else State.LIVING

    @classmethod
    def states(cls, jobs: Sequence[Self]) -> list[State]:
        """Find these jobs in the scheduler's listing."""
        try:
            listing = jobs[0].listing()
        except ClusterError:
            return [State.UNKNOWN] * len(jobs)
        rows = {_number(row[0]): row for row in map(str.split, listing.splitlines()) if row}
        return [cls._state(rows.get(_number(job.job_id))) for job in jobs]

    @classmethod
    def cancel(cls, jobs: Sequence[Self]) -> None:
        """Cancel these jobs, many to a command."""
        for at in range(0, len(jobs), CANCELLED_AT_ONCE):
            some = jobs[at : at + CANCELLED_AT_ONCE]
            try:
                call(cls.cancel_command, *(job.job_id for job in some))
            except ClusterError:  # as it is for a job that has ended, which may stop the rest
                for job, state in zip(some, cls.states(some), strict=True):
                    if state is not State.ENDED:
                        with contextlib.suppress(ClusterError):
                            call(cls.cancel_command, job.job_id)


class Slurm(QueueJob, dask_jobqueue.slurm.SLURMJob):
    """A SLURM job."""

    walltime_directive = r"(^|\s)(-t|--time[= ])"
    state_column = 1
    ended_states = "BF|CA|CD|DL|F|NF|OOM|PR|TO"
    suspended_states = "S|ST"

    def header_options(self) -> dict[str, Any]:
        """Name the account, and refuse to send the job where squeue would not look."""
        for line in self.profile.directives:
            if re.search(r"(^|\s)(-M|--clusters?\b)", line):
                raise UsageError(f"set SLURM_CLUSTERS, which squeue heeds too, in place of {line}")
        return self.options_with(account=self.profile.account)

    def send(self, script: str, folder: str, *flags: str) -> str:
        """Repeat the header on the command line, since only that outranks `SBATCH_*` variables."""
        for line in self.job_header.splitlines():
            try:
                flags += tuple(shlex.split(line.removeprefix("#SBATCH"), comments=True))
            except ValueError as error:
                raise ClusterError(f"cannot read the directive {line}: {error}") from None
        return super().send(script, folder, *flags)

    def listing(self) -> str:
        """List the user's jobs in every partition, with those that have lately ended."""
        return call("squeue", "-ah", "--states=all", "-u", str(os.getuid()), "-o", "%i %t")


class Pbs(QueueJob, dask_jobqueue.pbs.PBSJob):
    """A job of PBS Professional or OpenPBS."""

    log_directives = "-j oe", "-o {}"
    walltime_directive = "walltime="
    state_column = -2
    ended_states = "[CFX]"
    suspended_states = "[SU]"

    def header_options(self) -> dict[str, Any]:
        """Name the account and the resources."""
        return self.options_with(account=self.profile.account, resource_spec=self.profile.resources)

    def listing(self) -> str:
        """List the jobs of the server that was given this one. No other server shows it."""
        servers = re.findall(r"\s-q\s*[^\s@]*(@\S+)", self.job_header)
        return call("qstat", *servers[-1:])


class Torque(Pbs):
    """A Torque job."""

    def header_options(self) -> dict[str, Any]:
        """Ask for the job's size in Torque's words."""
        size = f"nodes=1:ppn={self.cores},mem={math.ceil(self.memory / MIB)}mb"
        return super().header_options() | {"resource_spec": self.profile.resources or size}


class GridEngine(QueueJob, dask_jobqueue.sge.SGEJob):
    """A Grid Engine job."""

    log_directives = "-S /bin/bash", "-o {}"
    walltime_directive = "h_rt="
    state_column = 4
    ended_states = "E.*"
    suspended_states = "R?[sST].*"

    def header_options(self) -> dict[str, Any]:
        """Ask for the cores. Only the user knows how to ask for the memory."""
        profile = self.profile
        if not profile.resources:
            each = math.ceil(self.memory / self.cores / MIB)
            raise UsageError(
                "Grid Engine sites name memory differently, and count it by the core; set"
                f' `resources` to match `memory`, as in "h_vmem={each}M"'
            )
        cores = [f"-pe {profile.parallel_environment} {self.cores}"] if self.cores > 1 else []
        return self.options_with(*cores, project=profile.account, resource_spec=profile.resources)

    def listing(self) -> str:
        """List the user's jobs. $USER and $LOGNAME may name someone else."""
        return call("qstat", "-u", pwd.getpwuid(os.getuid()).pw_name)


def _lsf_unit() -> str | None:
    """Find the first letter of the site's unit of memory, if it has chosen one."""
    if unit := dask.config.get("jobqueue.lsf.lsf-units", None):
        return str(unit)[0].lower()
    with contextlib.suppress(OSError):
        text = Path(os.environ.get("LSF_ENVDIR", "/etc"), "lsf.conf").read_text(errors="replace")
        if units := re.findall(r'(?im)^\s*LSF_UNIT_FOR_LIMITS\s*=\s*"?([kmgtpe])', text):
            return str(units[-1]).lower()
    return None


@functools.cache
def _lsf_books_by_the_core() -> bool:
    try:
        settings = call("bparams", "-a")
    except ClusterError:
        return False
    return bool(re.search(r"(?i)RESOURCE_RESERVE_PER_(TASK|SLOT)\s*=\s*Y", settings))


class Lsf(QueueJob, dask_jobqueue.lsf.LSFJob):
    """An LSF job."""

    walltime_directive = r"(^|\s)-W\s"
    state_column = 2
    ended_states = "DONE|EXIT"
    suspended_states = "[US]SUSP"

    def header_options(self) -> dict[str, Any]:
        """Book the memory, unless the user has. `-M` only sets a limit.

        Where the site has chosen no unit, a limit is in KB and a booking in MB.
        """
        profile, unit = self.profile, _lsf_unit()
        requests = [profile.resources] if profile.resources else []
        if not re.search(r"rusage\[[^]]*\bmem\b", " ".join([*requests, *profile.directives])):
            shares = self.cores if _lsf_books_by_the_core() else 1
            unit_bytes = 1024 ** ("kmgtpe".index(unit or "m") + 1)
            requests.append(f"rusage[mem={math.ceil(self.memory / shares / unit_bytes)}]")
        hours, minutes = divmod(math.ceil((profile.walltime or 0) / 60), 60)
        return self.options_with(
            *(f'-R "{request}"' for request in requests),
            project=profile.account,
            walltime=f"{hours}:{minutes:02d}",
            lsf_units=unit or "k",
        )

    def send(self, script: str, folder: str, *flags: str) -> str:
        """Give the script as input, since only there does bsub read directives."""
        return call(self.submit_command, text=script, folder=folder)

    def listing(self) -> str:
        """List the user's jobs, with those that have lately ended."""
        try:
            return call("bjobs", "-a", "-w")
        except ClusterError as error:
            if "No job found" in str(error):
                return ""
            raise


class HTCondor(QueueJob, dask_jobqueue.htcondor.HTCondorJob):
    """An HTCondor job. Its submit description is shown in the script, as `#CONDOR` comments."""

    log_directives = "output = {}", "error = {}"
    walltime_directive = r"(?i)allowed_execute_duration"
    state_column = 1
    ended_states = "[345]"  # removed, completed, or held after a fault
    suspended_states = "7"
    id_pattern = r"submitted to cluster (\d+)"

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        ours = [f"{name} = {value}" for name, value in self.job_header_dict.items()]
        ours.append(f"allowed_execute_duration = {self.profile.walltime}")
        if self.profile.account:
            ours.append(f"accounting_group = {self.profile.account}")
        self.job_header = "\n".join(f"#CONDOR {line}" for line in self._directives(ours))

    def header_options(self) -> dict[str, Any]:
        """Ask for some disk, as HTCondor requires."""
        return {"disk": dask.config.get("jobqueue.htcondor.disk", None) or HTCONDOR_DISK}

    def send(self, script: str, folder: str, *flags: str) -> str:
        """Keep the script beside its log, since HTCondor reads it only when the job starts."""
        path = Path(folder, f"job-{self.name}.sh")
        path.write_text(script, errors="surrogateescape")
        path.chmod(0o700)
        lines = [line.removeprefix("#CONDOR ") for line in self.job_header.splitlines()]
        description = "\n".join([*lines, f"executable = {path.name}", "queue\n"])
        return call("condor_submit", text=description, folder=folder)

    def listing(self) -> str:
        """List the user's jobs."""
        return call("condor_q", "-autoformat", "ClusterId", "JobStatus")


QUEUE_JOBS: dict[str, type[QueueJob]] = {
    "slurm": Slurm,
    "pbs": Pbs,
    "torque": Torque,
    "sge": GridEngine,
    "lsf": Lsf,
    "htcondor": HTCondor,
}
