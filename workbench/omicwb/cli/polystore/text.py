"""Define `omicwb text`, which indexes and searches texts."""

from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show

stem = click.option("--stem", is_flag=True, help="Match English words in any form.")
prefix = click.option("--prefix", help="Only what begins with this.")


@click.group()
def text() -> None:
    """Load and search reports, logs and other text.

    In a query, bdtext has four ops. `search` takes `query`, and optionally `syntax`, `limit`,
    `columns`, `snippet` and `marks`. `terms` gives each word with its frequency, and `rows` gives
    the rows.

    `scan` takes a `prefix` of keys, or a `range` with a `start` and an `end`, both included. It
    gives each value as a cell with `row` (the key), `family` (the column's number), `qualifier`
    (its name) and `value`.
    """


COMMANDS = [text]


@text.command()
@click.argument("folder")
@click.argument("name")
@options.lake
@click.option("--exclude", metavar="GLOB", multiple=True, help="Leave out these paths.")
@click.option("--encoding", default="UTF-8", show_default=True, help="Of plain text files.")
@click.option("--skip-bad", is_flag=True, help="Go on without the files that cannot be read.")
@stem
@options.version
@options.owner
@options.threads
@options.memory
@options.scratch
@options.force
@options.quiet
@options.cluster
def load(lake: str | None, **settings: Any) -> None:
    """Index the text, Markdown, HTML, PDF and docx files in FOLDER as NAME."""
    stored = ow.polystore.text.load(lake, **settings).stored
    if settings["progress"]:
        click.echo(f"Loaded {stored.rows:,} files as {stored.key}.", err=True)


@text.command()
@click.argument("data", metavar="SOURCE")
@click.argument("name")
@options.lake
@click.option("--key", metavar="COLUMN", help="What `scan` goes by.  [default: the row's number]")
@options.columns("--search", "Index only these.  [default: all that hold text]")
@stem
@options.version
@options.owner
@options.memory
@options.scratch
@options.force
def save(lake: str | None, **settings: Any) -> None:
    """Index the rows of SOURCE, a lake table or a query, as NAME."""
    stored = ow.polystore.text.save(lake, **settings).stored
    click.echo(f"Saved {stored.rows:,} rows as {stored.key}.", err=True)


@text.command()
@click.argument("name")
@click.argument("words", nargs=-1, required=True)
@options.lake
@click.option(
    "--syntax",
    type=click.Choice(["all", "any", "fts5"]),
    default="all",
    help="Match all of the words (the default), any of them, or a query in FTS5's syntax.",
)
@click.option("-n", "--limit", type=int, help="Only the best N.")
@options.columns("--columns", "Print these, which may include score and snippet.")
@click.option("--snippet", default=16, show_default=True, help="How many words a snippet has.")
@show.output
@options.force
def search(
    name: str, words: list[str], lake: str | None, output: str | None, force: bool, **settings: Any
) -> None:
    """Print the rows of NAME that have WORDS, best first. '"A phrase"' and prefix* work too."""
    from omicwb.polystore.fulltext import ranking
    from omicwb.polystore.text import open

    show.show(ranking.search(open(lake, name), " ".join(words), **settings), output, force)


@text.command()
@click.argument("name")
@options.lake
@click.option("--start", metavar="KEY", help="The first row's key.")
@click.option("--end", metavar="KEY", help="The last row's key.")
@prefix
@show.output
@options.force
def scan(name: str, lake: str | None, output: str | None, force: bool, **settings: Any) -> None:
    """Print the cells of a range of keys."""
    from omicwb.polystore.fulltext import cells
    from omicwb.polystore.text import open

    show.show(cells.scan(open(lake, name), **settings), output, force)


@text.command()
@click.argument("name")
@options.lake
@prefix
@show.output
@options.force
def terms(name: str, lake: str | None, prefix: str | None, output: str | None, force: bool) -> None:
    """Print each word, with how many rows have it and how often."""
    from omicwb.polystore.fulltext import ranking
    from omicwb.polystore.text import open

    show.show(ranking.terms(open(lake, name), prefix or ""), output, force)
