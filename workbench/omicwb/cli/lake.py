"""`omicwb lake`."""

import sys
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show

taxon = click.option("--taxon", type=int, help="NCBI taxon number, such as 9606.")


@click.group()
def lake() -> None:
    """Load, query and look after a data lake."""


COMMANDS = [lake]


@lake.command()
@click.argument("query")
@options.lake
@taxon
@show.output
@click.option("--format", type=click.Choice(["tsv", "csv", "jsonl", "parquet", "orc", "xlsx"]))
@options.threads
@options.memory
@options.scratch
@options.force
@options.quiet
def sql(
    query: str,
    lake: str | None,
    output: str | None,
    format: str | None,
    force: bool,
    progress: bool,
    **settings: Any,
) -> None:
    """Run a query, or with - the one on standard input.

    Tables are named like master.omnipath_2020_10_04, or master.omnipath for the newest version.
    """
    result = ow.Lake(lake).sql(sys.stdin.read() if query == "-" else query, **settings)
    show.show(result, output, force, format)
    if progress:
        show.used(result.tables)
