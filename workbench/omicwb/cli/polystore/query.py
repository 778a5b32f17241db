"""Define `omicwb query`, which runs a polystore query."""

import sys
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show


@click.command()
@click.argument("text", metavar="QUERY")
@options.lake
@options.taxon
@show.output
@show.format
@click.option(
    "--save", metavar="NAME", help="Store the result with its lineage, as project.NAME or so."
)
@click.option(
    "--to",
    type=click.Choice(["relational", "array", "text", "stream", "postgres"]),
    help="The island to save in.  [default: array for bdarray, else relational]",
)
@click.option("--schema", help="The schema to save under, as in a cast.")
@click.option("--explain", is_flag=True, help="Show the plan, its reason and times, not the rows.")
@click.option("--train", is_flag=True, help="Time every candidate plan first, and keep the times.")
@options.job
def query(
    text: str,
    lake: str | None,
    output: str | None,
    format: str | None,
    save: str | None,
    to: str | None,
    schema: str | None,
    explain: bool,
    train: bool,
    force: bool,
    progress: bool,
    **settings: Any,
) -> None:
    """Run one query across tables, arrays, text and streams.

    A query is bdrel(SQL), bdarray(...), bdtext(...), bdstream(...) or bdcatalog(...). Inside one,
    bdcast(bdrel(...), name) stands for another's result. A QUERY of - is standard input.

    The columns of a cast's schema are matched by name, or by position where they are renamed. Types
    have their usual SQL or Arrow names, and `datetime` and `datetimetz` are timestamps without and
    with a zone.

    --explain names each scope's plan. An array scope runs in your own thread (`local`), as a Dask
    graph (`dask`), or either way by size (`auto`).

    A join with PostgreSQL has three plans. `pull` lets the server filter its tables, and joins them
    locally. `keys` also sends the local join keys, so that only matching rows come back. `postgres`
    sends the local rows, and the server joins and aggregates. The local side can move if it has at
    most 500,000 rows and 16 MB.
    """
    if sum(map(bool, (output or format, save, explain))) > 1:
        raise click.UsageError("give only one of -o or --format, --save and --explain")
    if (to or schema) and not save:
        raise click.UsageError("--to and --schema need --save")
    text = sys.stdin.read() if text == "-" else text
    result = ow.polystore.query(lake, text, train=train and not explain, **settings)
    if explain:
        click.echo(result.explain(train))
    elif save:
        saved = result.save(save, to, schema, force=force)
        if progress:
            click.echo(f"Saved {saved.key}.", err=True)
    else:
        show.show(result, output, force, format)
    if progress:
        show.used(result.tables)


COMMANDS = [query]
