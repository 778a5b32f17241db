"""`omicwb kmers`."""

import dataclasses
import json
import sys
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options

table_argument = click.argument("table")


@click.group()
def kmers() -> None:
    """Count k-mers, and read the tables that result."""


COMMANDS = [kmers]


@kmers.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("-k", type=int, required=True, help="K-mer length: up to 256, or 32 for proteins.")
@click.option("-o", "--output", metavar="TABLE", required=True, help="Folder or URL to make.")
@click.option(
    "--alphabet",
    type=click.Choice(["dna", "protein"], case_sensitive=False),
    default="dna",
    show_default=True,
)
@click.option(
    "--canonical/--no-canonical",
    default=None,
    help="Count both strands as one.  [default: yes for DNA]",
)
@click.option("--min-count", type=int, default=1, help="Leave out k-mers seen fewer times.")
@click.option("--max-count", type=int, help="Leave out k-mers seen more times.")
@click.option("--min-quality", type=int, default=0, help="A base of lower quality ends a k-mer.")
@click.option("--reference", metavar="FASTA", help="The reference of a CRAM input.")
@options.threads
@options.memory
@options.scratch
@options.force
@options.quiet
@options.cluster
def count(**settings: Any) -> None:
    """Count every k-mer exactly.

    INPUT is a FASTA, FASTQ, BAM or CRAM file, compressed or not; a glob; a URL; or - for
    standard input.
    """
    table = ow.kmers.count(**settings)
    if settings["progress"] and sys.stderr.isatty():
        stats = table.stats()
        click.echo(
            f"Stored {stats.distinct:,} distinct of {stats.total:,} {stats.k}-mers.",
            err=True,
        )


@kmers.command()
@table_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def stats(table: str, as_json: bool) -> None:
    """Print a table's totals."""
    values = dataclasses.asdict(ow.kmers.open(table).stats())
    if as_json:
        click.echo(json.dumps(values))
        return
    values["canonical"] = json.dumps(values["canonical"])
    if sys.stdout.isatty():
        for name, value in values.items():
            click.echo(f"{name:<12}{value:>16{',' if isinstance(value, int) else ''}}")
    else:
        click.echo("\t".join(values) + "\n" + "\t".join(map(str, values.values())))


@kmers.command()
@table_argument
@click.option("--plot", metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")
@options.force
def histo(table: str, plot: str | None, force: bool) -> None:
    """Print count<TAB>n: how many k-mers have each count."""
    opened = ow.kmers.open(table)
    if plot is not None:
        opened.plot_histogram(plot, force=force)
    click.echo("".join(f"{count}\t{n}\n" for count, n in opened.spectrum().items()), nl=False)


@kmers.command()
@table_argument
@click.option("-n", type=int, default=10, show_default=True, help="How many k-mers.")
@options.threads
@options.quiet
@options.cluster
def top(table: str, n: int, threads: int | None, progress: bool) -> None:
    """Print the most frequent k-mers, as dump does."""
    from omicwb.clusters.runner import Runner
    from omicwb.kmers.export import write_rows

    rows = ow.kmers.open(table).top_rows(n, Runner.current(threads, None, progress))
    write_rows([rows], sys.stdout.buffer)


@kmers.command()
@table_argument
@click.option(
    "-o", "--output", metavar="FILE", help="Write here; .gz, .bz2, .xz and .zst compress."
)
@click.option("--sorted", is_flag=True, help="In alphabetical order.")
@click.option(
    "--format", type=click.Choice(["tsv", "fasta", "kff"]), help="[default: tsv, or kff for .kff]"
)
@options.threads
@options.memory
@options.scratch
@options.force
@options.quiet
def dump(table: str, **settings: Any) -> None:
    """Print KMER<TAB>count for every k-mer."""
    ow.kmers.open(table).dump(**settings)
