"""Run a batch system's commands, in an environment that cannot change what they do."""

import os
import subprocess

from omicwb.errors import ClusterError

COMMAND_TIMEOUT = 300
_KEPT = "SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT"
# These would hide our jobs, turn one into an array, or make sbatch wait for its end.
_UNWANTED = "SQUEUE_", "SCANCEL_", "SBATCH_ARRAY_INX", "SBATCH_WAIT"
_OF_AN_OUTER_JOB = "SLURM_", "SRUN_", "SBATCH_MEM_BIND"


class Refusal(ClusterError):
    """A command ran, and reported a failure."""


def _environment() -> dict[str, str]:
    unwanted = _UNWANTED + _OF_AN_OUTER_JOB if "SLURM_JOB_ID" in os.environ else _UNWANTED
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_KEPT) or not name.startswith(unwanted)
    }
    if clusters := environment.pop("SBATCH_CLUSTERS", None):  # squeue and scancel must go there too
        environment["SLURM_CLUSTERS"] = clusters
    return environment


def call(*command: str, text: str = "", folder: str | None = None) -> str:
    """Run a scheduler's command in a session of its own, where Ctrl-C cannot lose a job's id."""
    try:
        done = subprocess.run(
            command, input=text, cwd=folder, env=_environment(), capture_output=True, text=True,
            errors="surrogateescape", timeout=COMMAND_TIMEOUT, start_new_session=True,
        )  # fmt: skip
    except OSError as error:
        raise ClusterError(
            f"cannot run {command[0]}: {error.strerror}; is this the login node of such a cluster?"
        ) from None
    except subprocess.TimeoutExpired:
        raise ClusterError(f"{command[0]} did not answer in {COMMAND_TIMEOUT} s") from None
    if done.returncode:
        raise Refusal(f"{command[0]} refused: {(done.stderr + done.stdout).strip()}")
    return done.stdout
