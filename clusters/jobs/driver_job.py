"""Run the driver itself as a batch job, and print the scripts that would be submitted."""

import logging
import os
import re
import shlex
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from omicwb.clusters.jobs import sizes
from omicwb.clusters.jobs.scheduler import parent_folder
from omicwb.clusters.jobs.scripts import holds_secret, job_script
from omicwb.clusters.jobs.workplace import Workplace
from omicwb.clusters.profiles import BATCH, Profile
from omicwb.errors import UsageError, redact

if TYPE_CHECKING:
    from omicwb.clusters.jobs.queues import QueueJob

log = logging.getLogger("omicwb")

DRIVER_WALLTIME = 12 * 3600  # it also spends the time that its workers wait in the queue


def _job(place: Workplace, name: str, output: str = "") -> "QueueJob":
    from omicwb.clusters.jobs.queues import QUEUE_JOBS  # loads `distributed`

    return QUEUE_JOBS[place.profile.kind](name=name, place=place, output=output)


def _driver(profile: Profile, args: Sequence[str], name: str) -> tuple["QueueJob", str]:
    if profile.kind not in BATCH:
        raise UsageError(f"--submit needs a --cluster of one of the kinds {', '.join(BATCH)}")
    for word in (*args, os.environ.get("OMICWB_LAKE", "")):
        if holds_secret(word):
            raise UsageError(f"{redact(word)} holds a secret, which a job script would show")
        path = word.rpartition("=")[2] if word.startswith("--") else word
        if re.fullmatch(r"-|/dev/stdin|/(dev|proc/\w+)/fd/\d+", path):
            raise UsageError(f"a submitted job cannot use this shell's pipe {path}; name a file")
    if profile.host and not profile.host.startswith("127."):
        raise UsageError("a submitted driver runs on any node, so set `interface`, and not `host`")
    needs_s3 = any("s3://" in word for word in (*args, os.environ.get("OMICWB_LAKE", "")))
    if needs_s3 and profile.kind != "slurm" and "AWS_SECRET_ACCESS_KEY" in os.environ:
        log.warning("The job will not get the S3 keys of this shell; it needs them in ~/.aws.")
    walltime = profile.driver_walltime or max(sizes.sized(profile).walltime or 0, DRIVER_WALLTIME)
    # `resources` give a worker's size, except on Grid Engine, where they are for each core.
    small = profile if profile.kind == "sge" else replace(profile, resources=None)
    small = replace(small, cores=1, memory=profile.driver_memory, walltime=walltime)
    job = _job(Workplace(small, "", ""), name, output=f"{name}.job")
    before = [f"cd {shlex.quote(os.getcwd())} || exit 1", f"exec >{name}.out 2>>{name}.log"]
    return job, job_script(profile, job.job_header, before, "omicwb", args)


def submit(profile: Profile, args: Sequence[str]) -> tuple[str, str]:
    """Submit `omicwb ARGS`. Returns the job's id, and the stem of its files in this folder."""
    name = f"omicwb-{uuid.uuid4().hex[:6]}"
    job, script = _driver(profile, args, name)
    return job.submit_script(script, os.getcwd()), name


def script(profile: Profile, driver: bool = False) -> str:
    """Write a worker's job script, or that of `--submit`. A real run has its own names."""
    if driver:
        return _driver(profile, ["ARGUMENTS"], "omicwb-RUN")[1]
    if profile.kind in ("threads", "scheduler"):
        raise UsageError(f"a cluster of kind {profile.kind} starts no jobs")
    folder, name = f"{parent_folder(profile)}/omicwb-cluster-RUN", "ow-RUN-0"
    place = Workplace(sizes.sized(profile), folder, profile.logs or folder)
    return _job(place, name).job_script() if profile.kind in BATCH else place.script(name)
