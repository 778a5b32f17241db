"""Define `omicwb kmers ploidy`."""

import json
import sys
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options
from omicwb.cli.kmers import kmer_options
from omicwb.cli.kmers.tables import kmers

_COLUMNS = ["ploidy", "coverage", "k", "threshold", "pairs"]


@kmers.command()
@click.argument("table")
@click.option("-k", type=int, help="Refuse a table of another k.")
@options.json
@kmer_options.plot
@options.job
def ploidy(as_json: bool, plot: str | None, force: bool, **settings: Any) -> None:
    """Infer a genome's ploidy from the pairs of k-mers that differ at one base.

    TABLE holds the k-mers of one individual's reads. --plot draws the smudge plot. Give the ploidy
    and the coverage to `omicwb kmers profile`.

    The search spills up to about 60 bytes for each solid k-mer to --scratch, and more for k above
    32. Memory stays within --memory.
    """
    kmer_options.check_outputs(force, plot)
    result = ow.kmers.ploidy(**settings)
    if plot is not None:
        result.plot(plot, force=force)
    values = result.to_dict()
    if as_json:
        click.echo(json.dumps(values))
    elif sys.stdout.isatty():
        for label, words in result.summary().items():
            click.echo(f"{label:<10}{words}")
    else:
        click.echo("\t".join(_COLUMNS))
        click.echo("\t".join("" if values[key] is None else str(values[key]) for key in _COLUMNS))
