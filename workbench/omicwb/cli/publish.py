"""Define `omicwb lake publish` and `omicwb lake unpublish`."""

from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show
from omicwb.cli.lake import lake as group


@group.command()
@click.argument("tables", nargs=-1)
@options.lake
@click.option(
    "--catalog",
    metavar="CATALOG",
    help="A SQLite file such as catalog.db, glue, the URL of a REST or PostgreSQL catalog, or a"
    " name in .pyiceberg.yaml.",
)
@click.option("--namespace", help="The namespace in the catalog.  [default: the table's own]")
@options.quiet
@options.cluster
def publish(tables: tuple[str, ...], lake: str | None, **settings: Any) -> None:
    """Show TABLES to Trino, Spark or Polars, as Iceberg tables.

    They follow later commits. Without --catalog, update and list those that are published.

    A SQL catalog lists the tables under the catalog name `omicwb`.
    """
    if published := ow.Lake(lake).publish(*tables, **settings):
        show.few(published[0]._fields, published)
    else:
        click.echo("No table is published; name some, and give --catalog.", err=True)


@group.command()
@click.argument("table")
@options.lake
@click.option("--force", is_flag=True, help="Go on even if the catalog cannot be reached.")
def unpublish(table: str, lake: str | None, force: bool) -> None:
    """Drop a table from its Iceberg catalog, but not from the lake."""
    ow.Lake(lake).unpublish(table, force=force)
