"""Define `omicwb stream`, which feeds streams and reads their windows."""

import functools
from collections.abc import Callable
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show


@click.group()
def stream() -> None:
    """Feed a stream from files, and read its windows."""


COMMANDS = [stream]


def _feed_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of the commands that feed a stream."""
    for option in (
        options.quiet,
        options.memory,
        click.option(
            "--changed",
            type=click.Choice(["stop", "skip", "add", "all"]),
            default="stop",
            show_default=True,
            help="For a row whose time the stream has with other values. all also takes repeats.",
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
@_feed_options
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
    """Add the rows of finished files that the stream NAME lacks. - is standard input.

    Later files may add columns or lack some, but not both at once, since that may be a renaming. A
    column of whole numbers becomes one of floats when it gets a fraction.
    """
    for path in paths:
        added = ow.polystore.streams.Stream(lake, name, time, lateness).load(path, **settings)
        _say_added(name, progress, added)


def _say_added(name: str, progress: bool, added: int) -> None:
    if progress:
        click.echo(f"Added {added:,} new rows to {name}.", err=True)


@stream.command()
@click.argument("name")
@click.argument("path", metavar="FILE")
@click.option("--once", is_flag=True, help="Take what the file has now, and end.")
@click.option("--every", metavar="SPAN", default="1s", show_default=True, help="How often to look.")
@click.option("--skip-bad", is_flag=True, help="Warn of a malformed line, and go on without it.")
@_feed_options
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
    fed = ow.polystore.streams.Stream(lake, name, time, lateness)
    if not fed.follow(path, on_batch=say, **settings):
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
    """Print windows of SIZE, such as 1h, with aggregates like 'avg(salinity)' or every mean."""
    rows = ow.polystore.streams.Stream(lake, name).windows(size, step, *aggregates, **settings)
    show.show(rows, output, force)


@stream.command()
@click.argument("name")
@options.lake
def status(name: str, lake: str | None) -> None:
    """Count a stream's rows and late rows, and give its times and its watermark."""
    from omicwb.polystore.streams import snapshot

    show.show(snapshot.status(ow.polystore.streams.Stream(lake, name).snapshot()))
