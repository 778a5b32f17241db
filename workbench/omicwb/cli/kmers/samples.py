"""Define `omicwb kmers matrix` and `compare`, the commands on many samples."""

from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show
from omicwb.cli.kmers import kmer_options
from omicwb.cli.kmers.tables import kmers

tables_argument = click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
min_count = click.option(
    "--min-count", type=int, default=1, help="A sample has a k-mer only if seen this often."
)


@kmers.command()
@tables_argument
@click.option("-o", "--output", metavar="MATRIX", help="Folder or URL to make; NAME.zarr is Zarr.")
@click.option("--min-samples", metavar="N|N%", help="Leave out k-mers that fewer samples have.")
@click.option("--max-samples", metavar="N|N%", help="Leave out k-mers that more samples have.")
@min_count
@click.option("--scaled", metavar="N", type=int, default=1, help="Keep one k-mer in N, by hash.")
@options.job
def matrix(tables: tuple[str, ...], output: str | None, **settings: Any) -> None:
    """Store the count of each k-mer in each sample.

    TABLE is a k-mer table or a set. Without -o, print a row for each k-mer and a column for each
    sample. A stored matrix, given alone, is printed or saved as Zarr.
    """
    from omicwb.kmers.samples.matrix_writer import save_or_stream

    given = {name: value for name, value in settings.items() if value is not None}
    with save_or_stream(tables, output, **given) as rows:
        if rows is not None:
            show.show(rows)


@kmers.command()
@tables_argument
@click.option(
    "--metric",
    type=click.Choice(["jaccard", "containment", "bray-curtis", "mash"], case_sensitive=False),
    help="Print this one measure as a square, and plot it.",
)
@click.option("--plot", metavar="FILE", help="Draw a clustered heat map, as .png, .svg or .pdf.")
@min_count
@show.output
@options.job
def compare(
    tables: tuple[str, ...],
    metric: str | None,
    plot: str | None,
    output: str | None,
    force: bool,
    **settings: Any,
) -> None:
    """Print exact Jaccard, containment, Bray-Curtis and Mash for each pair of samples.

    TABLE is a k-mer table or a set.
    """
    kmer_options.check_outputs(force, plot, output)
    result = ow.kmers.compare(tables, **settings)
    show.show(result.to_arrow(metric), output, force)
    if plot is not None:
        result.plot(plot, metric or "mash", force=force)
