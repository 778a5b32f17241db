"""Define `omicwb lake`, which queries a lake and looks after it."""

import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show
from omicwb.errors import StorageError

pattern = click.argument("pattern", required=False)
explain = click.option(
    "--explain", is_flag=True, help="Only say what a cluster's workers would run, and why."
)
MOST_LISTED = 12


@click.group()
def lake() -> None:
    """Load, query and look after a data lake."""


COMMANDS = [lake]


@lake.command()
@click.argument("query")
@options.lake
@options.taxon
@show.output
@show.format
@options.threads
@options.memory
@options.scratch
@options.force
@options.quiet
@explain
@options.cluster
def sql(
    query: str,
    lake: str | None,
    output: str | None,
    format: str | None,
    force: bool,
    explain: bool,
    **settings: Any,
) -> None:
    """Run a query, or with - the one on standard input.

    Tables are named like master.omnipath_2020_10_04, or master.omnipath for the newest version.
    Arrays, texts and linked tables are named alike, and a file or k-mer folder as 'its/path'.
    search(project.reports, 'words') searches a text.
    """
    options.spare_memory(settings["memory"])
    result = ow.Lake(lake).sql(sys.stdin.read() if query == "-" else query, **settings)
    if explain:
        click.echo(result.explain())
        return
    show.show(result, output, force, format)
    if settings["progress"]:
        show.used(result.tables)


@lake.command()
@pattern
@options.lake
@click.option(
    "--with-column", "column", metavar="TEXT", help="Only those with this in a column's name."
)
@click.option("--source", metavar="TEXT", help="Only those made from such a file, URL or table.")
@show.output
@options.force
def ls(lake: str | None, output: str | None, force: bool, **wanted: str | None) -> None:
    """List tables: all, or those of a zone, a namespace, a name or a glob."""
    from omicwb.lake.admin.reports import found, listing

    if output:
        show.show(listing(ow.Lake(lake), **wanted), output, force)
    else:
        headings, entries = found(ow.Lake(lake), **wanted)
        show.few(headings, [[entry.get(name) for name in headings] for entry in entries])


def _outline(value: Any, whole: bool = False) -> Iterator[str]:
    """Write nested facts as indented lines. A long list is cut short, unless it is wanted whole."""
    if isinstance(value, dict):
        yield from _outline_of_dict(value)
    elif isinstance(value, list):
        listed = value if whole else value[:MOST_LISTED]
        for item in listed:
            lines = [", ".join(map(str, item))] if isinstance(item, list) else list(_outline(item))
            yield from (f"- {line}" for line in lines[:1])
            yield from (f"  {line}" for line in lines[1:])
        if len(value) > len(listed):
            yield f"- and {len(value) - len(listed):,} more"
    else:
        yield from str(value).strip().splitlines()


def _outline_of_dict(facts: dict[str, Any]) -> Iterator[str]:
    for key, value in facts.items():
        if value in (None, [], {}):
            continue
        lines = list(_outline(value, whole=key in ("inputs", "files")))
        if len(lines) == 1 and not isinstance(value, dict):
            yield f"{key}: {lines[0].removeprefix('- ')}"
        elif lines:
            yield f"{key}:"
            yield from (f"  {line}" for line in lines)


@lake.command("show")
@click.argument("table")
@options.lake
@options.taxon
@options.json
def show_table(table: str, lake: str | None, taxon: int | None, as_json: bool) -> None:
    """Print a table's columns, versions, layout and lineage."""
    facts = ow.Lake(lake).show(table, taxon)
    click.echo(json.dumps(facts) if as_json else "\n".join(_outline(facts)))


@lake.command()
@click.argument("source")
@click.argument("name")
@options.lake
@options.version
@options.taxon
@options.columns("--sort", "Sort by these, for fast look-ups of the first.")
@options.columns("--partition", "Give each value of these its own files.")
@options.columns(
    "--id-columns", "These hold ids, which queries may then write in lower case.", "ids"
)
@options.table_format
@click.option("--append", "mode", flag_value="append", default="create", help="Add the rows.")
@options.table
@options.owner
@options.threads
@options.memory
@options.scratch
@options.force
@options.quiet
@explain
@options.cluster
def save(source: str, name: str, lake: str | None, explain: bool, **settings: Any) -> None:
    """Store SOURCE as the table NAME, such as project.my_genes.

    SOURCE is a query, a lake table, a CSV, TSV, xlsx or Parquet file, or a k-mer table or set.
    """
    options.spare_memory(settings["memory"])
    if explain:
        from omicwb.lake.ingest import query_for  # which loads Arrow

        opened = ow.Lake(lake)
        if not (query := query_for(opened, source)):
            raise click.UsageError("--explain needs a query or a lake table as SOURCE")
        click.echo(opened.sql(query, taxon=settings["taxon"]).explain(saved=True))
        return
    table = ow.Lake(lake).save(source, name, **settings)
    if settings["progress"]:
        click.echo(f"Saved {table.key}: {table.rows:,} rows.", err=True)


@lake.command()
@click.argument("folder")
@click.argument("name")
@options.lake
@options.version
@options.taxon
@options.columns(
    "--id-columns", "These hold ids.  [default: text columns named id or ..._id]", "ids"
)
@options.owner
@options.threads
@options.force
@options.quiet
@options.cluster
def register(folder: str, name: str, lake: str | None, ids: list[str], **settings: Any) -> None:
    """Make the Parquet or ORC files in FOLDER the table NAME, where they lie."""
    table = ow.Lake(lake).register(folder, name, ids=ids or None, **settings)
    if settings["progress"]:
        click.echo(f"Registered {table.key}: {table.rows:,} rows.", err=True)


@lake.command()
@click.argument("name")
@options.lake
@options.taxon
@options.owner
def rm(name: str, lake: str | None, **settings: Any) -> None:
    """Delete a table of the project zone."""
    ow.Lake(lake).remove(name, **settings)


@lake.command()
@pattern
@options.lake
@options.threads
@options.quiet
@options.cluster
def verify(pattern: str | None, lake: str | None, **settings: Any) -> None:
    """Check every file against its checksum, and list the faults."""
    if faults := ow.Lake(lake).verify(pattern, **settings):
        show.few(["table", "fault"], faults)
        damaged = ", ".join(dict.fromkeys(fault.table for fault in faults[:MOST_LISTED]))
        raise StorageError(f"there is damage in {damaged}; `omicwb lake restore` can mend it")
    if settings["progress"]:
        click.echo("Every file matches its checksum.", err=True)


def _report(outcomes: Sequence[Any]) -> None:
    show.few(["table", "status", "note"], outcomes)
    if failed := [outcome for outcome in outcomes if outcome.status == "failed"]:
        raise StorageError(f"{len(failed)} not copied, first {failed[0].table}: {failed[0].note}")


@lake.command()
@click.argument("target")
@pattern
@options.lake
@click.option("--catalog-only", is_flag=True, help="Copy the manifests, and not the data.")
@options.threads
@options.force
@options.quiet
@options.cluster
def backup(lake: str | None, **settings: Any) -> None:
    """Copy to the folder or URL TARGET whatever it lacks."""
    _report(ow.Lake(lake).backup(**settings))


@lake.command()
@click.argument("source")
@pattern
@options.lake
@options.threads
@click.option("--force", is_flag=True, help="Also put back tables that have changed since.")
@options.quiet
@options.cluster
def restore(lake: str | None, **settings: Any) -> None:
    """Put back what is missing or damaged, from the backup SOURCE."""
    _report(ow.Lake(lake).restore(**settings))


@lake.command()
@options.lake
@click.option(
    "--older-than",
    metavar="HOURS",
    default=24.0,
    show_default=True,
    help="The silence after which a writer on another machine counts as dead.",
)
@click.option("--dry-run", is_flag=True, help="Only list what would go.")
def clean(lake: str | None, older_than: float, dry_run: bool) -> None:
    """Remove the files that killed writers left."""
    show.few(["path", "bytes"], ow.Lake(lake).clean(older_than, dry_run))
