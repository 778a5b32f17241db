"""Define `omicwb cluster`, which shows and tries a cluster's jobs."""

from typing import Any

import click

from omicwb.cli import options
from omicwb.clusters import profiles
from omicwb.clusters.jobs import driver_job
from omicwb.errors import ClusterError

profile_argument = click.argument("name", metavar="PROFILE")


@click.group()
def cluster() -> None:
    """Look at a cluster's job script, and try it out.

    PROFILE is a kind of cluster, such as slurm, or a name in ~/.config/omicwb/clusters.toml.

    A profile has its `kind`, and may set the following.

    The size is `jobs`, and each job's `cores`, `memory` and `walltime`. `min_jobs` lets the cluster
    shrink to that size when it is idle. `driver_memory` and `driver_walltime` are for the job of
    --submit, by default 4 GiB for 12 hours.

    The script's header has the `queue` and the `account`. `directives` are lines to add to it, and
    `skip_directives` is text that drops a line from it. `resources` is the `-l` request of PBS or
    Grid Engine, or LSF's `-R`. For Grid Engine it must ask for the memory; LSF's is booked unless
    this does so. `parallel_environment` is for Grid Engine, by default `smp`. A job runs the lines
    of `setup`, and then starts the interpreter `python`.

    `interface` and `worker_interface` choose the network, and `host` and `port` say where the
    driver listens. `dashboard` starts Dask's dashboard, and needs the `dashboard` extra. For a
    scheduler of your own, give its `address`, and its TLS files as `tls_ca_file`, `tls_cert` and
    `tls_key`.

    `folder` is one that all nodes share, by default `~/.cache/omicwb-clusters`. `logs` keeps the
    jobs' logs, and `local_directory` Dask's own files.

    From dask-jobqueue's `jobqueue.yaml` come any missing job size, queue, account, resources,
    directives, prologue, Python, interface and folders.
    """


COMMANDS = [cluster]


@cluster.command()
@profile_argument
@click.option("--driver", is_flag=True, help="The script of --submit, instead of a worker's.")
@options.threads
@options.memory
def script(name: str, driver: bool, threads: int | None, memory: str | None) -> None:
    """Print the job script that a worker would run."""
    profile = profiles.find(name, cores=threads, memory=memory)
    click.echo(driver_job.script(profile, driver), nl=False)


@cluster.command()
@profile_argument
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@options.threads
@options.memory
@options.scratch
@options.lake
def check(name: str, threads: int | None, memory: str | None, **places: Any) -> None:
    """Try a new site with one job, and name the remedy for each failure.

    The job must start, connect, run the same omicwb, see each PATH, and write to --scratch, which
    is by default this folder. File locks are tried too, and the store of --lake. Any failure
    gives the exit status 1.
    """
    from omicwb.lake.admin.cluster_check import probe

    failures = 0
    for verdict, text in probe(profiles.find(name, cores=threads, memory=memory), **places):
        click.echo(f"{verdict}: {text}", err=verdict == "failed")
        failures += verdict == "failed"
    if failures:
        raise ClusterError(f"{failures} of the checks failed")
