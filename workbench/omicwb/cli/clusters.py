"""Define `omicwb cluster`, which shows and tries a cluster's jobs."""

from typing import Any

import click

from omicwb.cli import options
from omicwb.clusters import profiles
from omicwb.clusters.jobs import driver_job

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
def check(name: str, threads: int | None, memory: str | None, **places: Any) -> None:
    """Send one probe job, and say what is wrong.

    It must start, connect, run the same omicwb, see each PATH, and write to --scratch, which is
    by default this folder.
    """
    from omicwb.lake.admin.cluster_check import probe

    for finding in probe(profiles.find(name, cores=threads, memory=memory), **places):
        click.echo(f"ok: {finding}")
