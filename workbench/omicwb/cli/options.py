"""Options that mean the same in every command."""

from collections.abc import Callable

import click

threads = click.option(
    "-t", "--threads", type=int, help="Threads to use.  [default: all that the job has]"
)
memory = click.option("--memory", metavar="SIZE", help="Memory limit, such as 2GB.")
scratch = click.option("--scratch", metavar="FOLDER", help="Where temporary files go.")
force = click.option("--force", is_flag=True, help="Replace the output if it exists.")
quiet = click.option(
    "-q", "--quiet", "progress", flag_value=False, default=True, type=bool, help="Show no progress."
)
lake = click.option(
    "--lake", metavar="URL", envvar="OMICWB_LAKE", show_envvar=True, help="A folder or s3:// URL."
)


def cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Goes next to the function, under `threads` and `memory`, which then describe each job."""
    return command
