"""`omicwb stream`."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from omicwb.cli import options, show

if TYPE_CHECKING:
    from omicwb.polystore.streams import Stream


@click.group()
def stream() -> None:
    """Feed a stream from files, and read its windows."""


COMMANDS = [stream]


def _stream(lake: str | None, name: str, *settings: Any) -> "Stream":
    from omicwb.polystore.streams import Stream

    return Stream(lake, name, *settings)


def _feeding(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        options.quiet,
        click.option(
            "--changed",
            type=click.Choice(["stop", "skip", "add"]),
            default="stop",
            show_default=True,
            help="For a row whose time the stream has with other values.",
        ),
        options.table,
        click.option(
            "--lateness", metavar="SPAN", help="How far behind a row may be on time.  [default: 0]"
        ),
        click.option("--time", metavar="COLUMN", help="The event time, if several hold times."),
        options.lake,
    ):
        command = option(command)
    return command


@stream.command()
@click.argument("name")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@_feeding
@options.memory
@options.scratch
def load(
    name: str,
    paths: tuple[str, ...],
    lake: str | None,
    time: str | None,
    lateness: str | None,
    progress: bool,
    **settings: Any,
) -> None:
    """Add the rows of finished files that the stream NAME lacks. - is standard input."""
    for path in paths:
        _say_added(name, progress, _stream(lake, name, time, lateness).load(path, **settings))


def _say_added(name: str, progress: bool, added: int) -> None:
    if progress:
        click.echo(f"Added {added:,} new rows to {name}.", err=True)


@stream.command()
@click.argument("name")
@click.argument("path", metavar="FILE")
@click.option("--once", is_flag=True, help="Take what the file has now, and end.")
@click.option("--every", metavar="SPAN", default="1s", show_default=True, help="How often to look.")
@click.option("--skip-bad", is_flag=True, help="Warn of a malformed line, and go on without it.")
@_feeding
def follow(
    name: str,
    path: str,
    lake: str | None,
    time: str | None,
    lateness: str | None,
    progress: bool,
    **settings: Any,
) -> None:
    """Add each line that a growing file gains. After a stop or a crash, run it again."""
    say = functools.partial(_say_added, name, progress)
    if not _stream(lake, name, time, lateness).follow(path, on_batch=say, **settings):
        say(0)


@stream.command()
@click.argument("name")
@click.argument("size")
@click.argument("aggregates", metavar="[AGGREGATE]...", nargs=-1)
@click.option("--step", metavar="SPAN", help="Slide by this much.  [default: SIZE]")
@click.option("--group-by", "by", metavar="SQL", multiple=True, help="A window for each value.")
@click.option("--where", metavar="SQL", help="Only the rows that meet this.")
@click.option(
    "--late",
    type=click.Choice(["include", "exclude"]),
    default="include",
    show_default=True,
    help="Whether late rows count.",
)
@click.option("--start", metavar="TIME", help="Only windows that end after this.")
@click.option("--end", metavar="TIME", help="Only windows that begin before this.")
@click.option("--last", metavar="SPAN", help="Only windows within this of the newest row.")
@options.lake
@show.output
@options.force
def windows(
    name: str,
    size: str,
    aggregates: tuple[str, ...],
    step: str | None,
    lake: str | None,
    output: str | None,
    force: bool,
    **settings: Any,
) -> None:
    """Windows of SIZE, such as 1h, with aggregates like 'avg(salinity)', or with every mean."""
    show.show(_stream(lake, name).windows(size, step, *aggregates, **settings), output, force)


@stream.command()
@click.argument("name")
@options.lake
def status(name: str, lake: str | None) -> None:
    """Count a stream's rows and late rows, and give its times and its watermark."""
    from omicwb.polystore.streams import snapshot

    show.show(snapshot.status(_stream(lake, name).snapshot()))
