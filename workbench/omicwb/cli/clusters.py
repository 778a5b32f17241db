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
    is by default this folder. File locks are tried too, and the store of --lake.
    """
    from omicwb.lake.admin.cluster_check import probe

    failures = 0
    for verdict, text in probe(profiles.find(name, cores=threads, memory=memory), **places):
        click.echo(f"{verdict}: {text}", err=verdict == "failed")
        failures += verdict == "failed"
    if failures:
        raise ClusterError(f"{failures} of the checks failed")
