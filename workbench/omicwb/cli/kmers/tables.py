"""Define `omicwb kmers`, with the commands that count a table and print it."""

import dataclasses
import json
import sys
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show
from omicwb.cli.kmers import kmer_options
from omicwb.errors import redact
from omicwb.kmers.model.stored import StoredKmers
from omicwb.lake.store.sample_sets import is_set

SHEET_OPTIONS = "header", "skip", "text", "decimal", "dates", "suspect_rows"

table_argument = click.argument("table")


@click.group()
def kmers() -> None:
    """Count k-mers, and read the tables that result."""


COMMANDS = [kmers]


def _open(table: str) -> "ow.kmers.KmerTable":
    return ow.kmers.KmerTable.open(table)


@kmers.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@kmer_options.k
@kmer_options.table_output
@click.option("--samples", metavar="SHEET", help="Make a set, from columns sample, r1 and r2.")
@click.option("--per-sample", is_flag=True, help="Make a set, pairing the files by their names.")
@click.option("--per-record", is_flag=True, help="Make a set, of each FASTA record.")
@click.option(
    "--at-once", metavar="N", type=int, help="Samples counted at a time; fewer need less scratch."
)
@kmer_options.alphabet
@kmer_options.canonical
@kmer_options.min_count
@kmer_options.max_count
@kmer_options.scaled
@click.option("--min-quality", type=int, default=0, help="A base of lower quality ends a k-mer.")
@kmer_options.phred
@click.option("--reference", metavar="FASTA", help="The reference of a CRAM input.")
@click.option(
    "--ordering",
    metavar="NAME",
    default="random",
    show_default=True,
    help="Of minimizers; also lexicographic, signature, frequency and universal-frequency.",
)
@options.table
@options.job
def count(
    inputs: tuple[str, ...],
    samples: str | None,
    per_sample: bool,
    per_record: bool,
    at_once: int | None,
    **settings: Any,
) -> None:
    """Count every k-mer exactly, into a table or into a set with a table for each sample.

    INPUT is a FASTA, FASTQ, BAM or CRAM file, compressed or not; a glob; a URL; or - for
    standard input.
    """
    sheet_options = {name: settings.pop(name) for name in SHEET_OPTIONS}
    asked = {"sheet": samples is not None, "name": per_sample, "record": per_record}
    groupings = [grouping for grouping, is_asked in asked.items() if is_asked]
    if len(groupings) > 1:
        raise click.UsageError("give only one of --samples, --per-sample and --per-record")
    if bool(inputs) == (samples is not None):
        raise click.UsageError("give either INPUT, which is - for a pipe, or --samples SHEET")
    if samples is None and any(value not in (None, ()) for value in sheet_options.values()):
        raise click.UsageError("the options for reading a table need --samples SHEET")
    if groupings:
        tables = ow.kmers.count_samples(
            inputs or samples, by=groupings[0], at_once=at_once, **sheet_options, **settings
        )
        show.remark(f"The set has {len(tables):,} samples.", settings["progress"])
        return
    if at_once is not None:
        raise click.UsageError("--at-once needs --samples, --per-sample or --per-record")
    table = ow.kmers.count(inputs, **settings)
    stats = table.stats()
    text = (
        f"Stored {stats.distinct:,} distinct of {stats.total:,} {stats.k}-mers in the folder"
        f" {redact(settings['output'])}. `omicwb kmers dump` prints them."
    )
    if (counted := len(table.provenance["inputs"])) > 1:
        text += f"\nThe {counted:,} inputs are added up; --per-sample keeps samples apart."
    show.remark(text, settings["progress"])


@kmers.command()
@table_argument
@options.json
def stats(table: str, as_json: bool) -> None:
    """Print a table's totals, or those of each sample of a set."""
    try:
        values = dataclasses.asdict(StoredKmers.open(table).stats())
    except ow.StorageError:
        if not is_set(table):
            raise
        samples = ow.kmers.open_set(table).items()
        rows = [{"sample": name, **dataclasses.asdict(one.stats())} for name, one in samples]
        if as_json:
            click.echo(json.dumps({row.pop("sample"): row for row in rows}))
        else:
            import pyarrow as pa

            show.show(pa.Table.from_pylist(rows))
        return
    if as_json:
        click.echo(json.dumps(values))
        return
    values["canonical"] = json.dumps(values["canonical"])
    if sys.stdout.isatty():
        for name, value in values.items():
            shown = f"{value:,}" if isinstance(value, int) else value
            click.echo(f"{name:<12}{shown:>16}")
    else:
        click.echo("\t".join(values) + "\n" + "\t".join(map(str, values.values())))


@kmers.command()
@table_argument
@kmer_options.plot
@options.force
def histo(table: str, plot: str | None, force: bool) -> None:
    """Print `count<TAB>n`: how many k-mers have each count."""
    stored = StoredKmers.open(table)
    stored.warn_if_sketch()
    spectrum = stored.spectrum()
    if plot is not None:
        _open(table).plot_histogram(plot, force=force)
    click.echo("".join(f"{count}\t{n}\n" for count, n in spectrum.items()), nl=False)


@kmers.command()
@table_argument
@click.option(
    "-n", "--limit", "n", type=int, default=10, show_default=True, help="How many k-mers."
)
@click.option("--plot", metavar="FILE", help="Draw count against rank, as .png, .svg or .pdf.")
@options.force
@options.threads
@options.memory
@options.scratch
@options.quiet
@options.cluster
def top(
    table: str, n: int, plot: str | None, force: bool, scratch: str | None, **settings: Any
) -> None:
    """Print the most frequent k-mers, as dump does."""
    from omicwb.clusters.graphs.runner import Runner
    from omicwb.kmers.formats.export import write_rows
    from omicwb.kmers.scan.most_frequent import top_batches

    opened = _open(table)
    opened.warn_if_sketch()
    if plot is not None:
        opened.plot_ranks(plot, max(n, 400), force=force)
    write_rows(top_batches(opened, n, Runner.current(**settings), scratch), sys.stdout.buffer)


@kmers.command()
@table_argument
@click.option(
    "-o", "--output", metavar="FILE", help="Write here; .gz, .bz2, .xz and .zst compress."
)
@click.option("--sorted", is_flag=True, help="In alphabetical order.")
@click.option(
    "--format",
    type=click.Choice(["tsv", "fasta", "kff"]),
    help="The layout of the dump.  [default: tsv, or kff for .kff]",
)
@options.threads
@options.memory
@options.scratch
@options.force
@options.quiet
def dump(table: str, **settings: Any) -> None:
    """Print `KMER<TAB>count` for every k-mer."""
    _open(table).dump(**settings)
