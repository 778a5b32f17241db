"""Write job scripts. Every path and argument is quoted, and no secret is written."""

import os
import shlex
import sys
from collections.abc import Sequence

from omicwb.clusters.profiles import Profile
from omicwb.errors import redact

SETTINGS = "cluster.json"  # the file in a cluster's folder from which its workers learn the rest
# PBS and Grid Engine start jobs with an empty environment. Passing all of it would show secrets.
PASSED_ON = (
    "PATH", "PYTHONPATH", "XDG_CONFIG_HOME", "OMICWB_CACHE", "OMICWB_CLUSTERS", "OMICWB_LAKE",
    "AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3",
    "AWS_EC2_METADATA_DISABLED", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_CA_BUNDLE",
)  # fmt: skip
# Dask needs strings to hash alike on all workers, and its threads to be the only ones.
_AS_A_NANNY = {"PYTHONHASHSEED": 6640, "OMP_NUM_THREADS": 1, "MKL_NUM_THREADS": 1}


def holds_secret(text: str) -> bool:
    """Tell whether a text has a URL with a password or a signed query."""
    return redact(text) != text


def job_script(
    profile: Profile, header: str, before: Sequence[str], module: str, args: Sequence[str]
) -> str:
    """Write a script that runs a module, after our shell code `before` and the `setup` lines."""
    values = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
    exports = [
        f"export {name}={shlex.quote(value)}"
        for name, value in values.items()
        if not holds_secret(value)
    ]
    # -P: a user's `random.py` in the working folder must not stand in for the library's.
    command = shlex.join([profile.python or sys.executable, "-P", "-m", module, *args])
    lines = ["#!/usr/bin/env bash", header, *before, *exports, *profile.setup, f"exec {command}"]
    return "".join(f"{line}\n" for line in lines if line)


def worker_script(profile: Profile, header: str, name: str, folder: str, logs: str) -> str:
    """Write the script of a job that serves the cluster in `folder`."""
    before = [
        # Some schedulers deliver their own log only once the job has ended.
        f"exec >>{shlex.quote(f'{logs}/{name}.log')} 2>&1",
        "export OMICWB_JOB_START=$(date +%s)",
        f"cd {shlex.quote(os.getcwd())}",
    ]
    if profile.kind == "processes":
        before += [f'export {name}="${{{name}:-{value}}}"' for name, value in _AS_A_NANNY.items()]
    return job_script(profile, header, before, "omicwb.clusters.worker", [folder, name])
