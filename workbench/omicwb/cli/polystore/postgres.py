"""Define `omicwb postgres`, which links and queries a PostgreSQL database."""

import sys
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show

env = click.option("--env", metavar="NAME", help="The environment variable with the address.")
service = click.option("--service", metavar="NAME", help="An entry of ~/.pg_service.conf.")
schema = click.option(
    "--db-schema", "schema", help="PostgreSQL's schema.  [default: usually public]"
)


@click.group()
def postgres() -> None:
    """Use a PostgreSQL database's tables beside the lake's."""


COMMANDS = [postgres]


@postgres.command()
@click.argument("namespace")
@click.argument("tables", nargs=-1)
@options.lake
@env
@service
@schema
@click.option("--writable", is_flag=True, help="Allow new and temporary tables in the database.")
@options.owner
@options.force
def link(lake: str | None, **settings: Any) -> None:
    """Name a database's tables, or only TABLES, as NAMESPACE.table. No rows are copied.

    A query refuses a `numeric` that is not finite or has over 38 digits, and an array of several
    dimensions; convert these in a view.
    """
    for table in ow.polystore.postgres.link(lake, **settings):
        click.echo(table.id)


@postgres.command()
@click.argument("query")
@options.lake
@click.option("--on", metavar="NAMESPACE", help="Whose database.  [default: the first table's]")
@show.output
@options.scratch
@options.force
def sql(query: str, lake: str | None, output: str | None, force: bool, **settings: Any) -> None:
    """Run a read-only query in PostgreSQL's own SQL, or with - the one on standard input."""
    result = ow.polystore.postgres.sql(
        lake, sys.stdin.read() if query == "-" else query, **settings
    )
    show.show(result, output, force)


@postgres.command()
@click.argument("data", metavar="SOURCE")
@click.argument("name")
@options.lake
@env
@service
@schema
@options.owner
@options.force
def write(lake: str | None, **settings: Any) -> None:
    """Copy SOURCE, a lake object or a query, to a new table in PostgreSQL, linked as NAME.

    Nanoseconds, structs, nested lists and text with NUL are refused.
    """
    click.echo(ow.polystore.postgres.write(lake, **settings).id)
