"""Define the options that mean the same in every command."""

import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any

import click

from omicwb import clusters

MAPPED_BLOCK_BYTES = 1 << 20
_M_MMAP_THRESHOLD = -3  # from glibc's malloc.h

threads = click.option(
    "-t", "--threads", type=int, help="Threads to use.  [default: all that the job has]"
)
memory = click.option("--memory", metavar="SIZE", help="Memory limit, such as 2GB.")
scratch = click.option("--scratch", metavar="FOLDER", help="Where temporary files go.")
force = click.option("--force", is_flag=True, help="Replace the output if it exists.")
json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
quiet = click.option(
    "-q", "--quiet", "progress", flag_value=False, default=True, type=bool, help="Show no progress."
)
lake = click.option(
    "--lake", metavar="URL", envvar="OMICWB_LAKE", show_envvar=True, help="A folder or s3:// URL."
)
taxon = click.option("--taxon", type=int, help="NCBI taxon number, such as 9606.")
version = click.option("--version", help="Such as 12.0 or 2020-10-04. Master tables need one.")
owner = click.option("--owner", help="Whose table it is.  [default: OMICWB_OWNER, or your login]")
table_format = click.option(
    "--format",
    type=click.Choice(["parquet", "orc"]),
    default="parquet",
    show_default=True,
    help="How the table is stored.",
)
header = click.option(
    "--header/--no-header",
    default=None,
    help="Whether the first row names the columns.  [default: as the file shows]",
)
skip = click.option("--skip", type=int, metavar="N", help="Lines above the table, to leave out.")
text = click.option(
    "--text",
    metavar="[COLUMN]",
    multiple=True,
    is_flag=False,
    flag_value="*",
    help="Keep a column as it is written; without a name, every column.",
)
decimal = click.option("--decimal", metavar=".|,", help="The decimal mark.")
dates = click.option("--dates", metavar="dmy|mdy", help="The order of dates such as 3/4/10.")
suspect_rows = click.option(
    "--suspect-rows",
    metavar="keep|drop",
    help="What to do with rows that look like units or totals.  [default: stop]",
)


def spare_memory(memory: str | None) -> None:
    """Under a limit, have freed memory go back to the system.

    Arrow's own allocator holds on to some 50 MB. So does glibc's for each thread, once it has
    raised the size from which a block is mapped on its own; fixing that size stops it.
    """
    if memory is None:
        return
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # read as Arrow is imported
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # macOS has none
        mallopt(_M_MMAP_THRESHOLD, MAPPED_BLOCK_BYTES)


def columns(flag: str, help: str, *name: str) -> Any:
    """Make an option for a list of columns, parted by commas or given by repeating it."""

    def split(context: object, option: object, texts: tuple[str, ...]) -> list[str]:
        return [column.strip() for text in texts if text for column in text.split(",")]

    return click.option(flag, *name, metavar="COLUMN,...", multiple=True, callback=split, help=help)


def table(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of a command that reads a user's table: the fields of `TableOptions`."""
    return header(skip(text(decimal(dates(suspect_rows(command))))))


def _submit(where: str, sizes: dict[str, Any]) -> None:
    """Submit the running command as a batch job, without its `--submit`."""
    args = list(click.get_current_context().obj)
    args.remove("--submit")
    job, name = clusters.submit(clusters.find(where, **sizes), args)
    click.echo(job)
    click.echo(f"Submitted. Results go to {name}.out, and messages to {name}.log.", err=True)


def cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that choose a cluster, and run the command on it.

    This goes next to the function, under `threads` and `memory`, which then describe each job.
    """

    @click.option(
        "--cluster",
        "where",
        metavar="PROFILE|ADDRESS",
        help="Run on processes, slurm, pbs, torque, sge, lsf, htcondor, allocation, a profile or"
        " a Dask scheduler. Threads and memory are then per job.",
    )
    @click.option("--jobs", type=int, help="How many jobs the cluster has.")
    @click.option("--submit", is_flag=True, help="Run this command itself as a batch job.")
    @functools.wraps(command)
    def on_cluster(where: str | None, jobs: int | None, submit: bool, **settings: Any) -> None:
        if where is None:
            if submit or jobs is not None:
                raise click.UsageError("--jobs and --submit need --cluster")
            return command(**settings)
        sizes = {"jobs": jobs}
        # Workers that are not ours have their size already, but tasks can still be made smaller.
        if clusters.find(where).kind != "scheduler":
            sizes |= {"cores": settings.get("threads"), "memory": settings.get("memory")}
            settings |= {name: None for name in ("threads", "memory") if name in settings}
        if submit:
            return _submit(where, sizes)
        with clusters.cluster(where, **sizes):
            return command(**settings)

    return on_cluster


def job(command: Callable[..., None]) -> Callable[..., None]:
    """Add all the options of a command that runs a graph and writes something.

    This goes next to the function.
    """
    return threads(memory(scratch(force(quiet(cluster(command))))))
