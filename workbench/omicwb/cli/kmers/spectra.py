"""Define `omicwb kmers profile` and `balance`, which describe an input's k-mers."""

import json
import sys
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show
from omicwb.cli.kmers import kmer_options
from omicwb.cli.kmers.tables import kmers

_PROFILE_LINES = {
    "genome_size": ("Genome size", "{:,} bases"),
    "unique_size": ("  unique", "{:,} bases"),
    "repeat_size": ("  repeats", "{:,} bases"),
    "heterozygosity": ("Heterozygosity", "{:.3%}"),
    "coverage": ("Coverage", "{:.1f} for each haplotype"),
    "error_rate": ("Error rate", "{:.3%}"),
    "fit": ("Fit", "{:.1%}"),
    "k": ("k", "{}"),
    "ploidy": ("Ploidy", "{}"),
    "max_count": ("Cutoff", "{:,}"),
}


@kmers.command()
@click.argument("source", metavar="TABLE|HISTOGRAM")
@click.option("-k", type=int, help="The k of a histogram.")
@click.option("--ploidy", type=int, default=2, show_default=True, help="From 1 to 6.")
@kmer_options.max_count
@click.option("--coverage", type=float, help="A guess of one haplotype's k-mer coverage.")
@click.option(
    "--topology", type=int, default=0, help="One of GenomeScope 2's topologies, by number."
)
@options.table
@options.json
@kmer_options.plot
@options.force
def profile(source: str, as_json: bool, plot: str | None, force: bool, **settings: Any) -> None:
    """Estimate a genome's size, heterozygosity and repeats from its reads' k-mers.

    HISTOGRAM is any counter's file of counts and numbers of k-mers, FastK's binary .hist, or - for
    text on standard input.

    Where a heterozygous diploid and an inbred genome of twice its size both fit exactly, the inbred
    reading wins above 7% heterozygosity. A polyploid gets an `alternative_size` only if it is
    plausible.
    """
    result = ow.kmers.profile(source, **settings)
    if plot is not None:
        result.plot(plot, force=force)
    values = result.to_dict()
    if as_json:
        click.echo(json.dumps(values))
    elif sys.stdout.isatty():
        for key, (label, form) in _PROFILE_LINES.items():
            absent = "none" if key == "max_count" else "unknown"
            click.echo(f"{label:<16}{absent if values[key] is None else form.format(values[key])}")
            if key == "genome_size" and result.alternative:
                click.echo(f"{'  or':<16}{result.other_reading}")
            if key == "heterozygosity" and result.ploidy > 2:
                for name, rate in result.forms.items():
                    click.echo(f"  {name:<14}{rate:.3%}")
    else:
        del values["warnings"]
        values["forms"] = ",".join(f"{name}={rate}" for name, rate in result.forms.items())
        row = ("" if value is None else str(value) for value in values.values())
        click.echo("\t".join(values) + "\n" + "\t".join(row))


@kmers.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@kmer_options.k
@kmer_options.alphabet
@kmer_options.canonical
@options.json
@kmer_options.plot
@options.job
def balance(as_json: bool, plot: str | None, force: bool, **settings: Any) -> None:
    """Measure how evenly each ordering bins the k-mers of INPUT.

    The default ordering, random, is a fixed hash. It counts fastest, because a hash needs no
    look-up and omicwb evens out its tasks anyway. The others are lexicographic, KMC's signature,
    and frequency and universal-frequency, which prefer minimizers that are rare in a 1% sample of
    the input.
    """
    kmer_options.check_outputs(force, plot)
    result = ow.kmers.balance(**settings)
    if as_json:
        click.echo(json.dumps(result.rows))
    else:
        show.show(result.to_arrow())
    if plot is not None:
        result.plot(plot, force=force)
