"""Define `omicwb kmers matrix` and `compare`, the commands on many samples."""

from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show
from omicwb.cli.kmers import kmer_options
from omicwb.cli.kmers.results import Results, results
from omicwb.cli.kmers.tables import kmers

tables_argument = click.argument("tables", metavar="TABLE...", nargs=-1, required=True)


@kmers.command()
@tables_argument
@click.option("-o", "--output", metavar="MATRIX", help="Folder or URL to make; NAME.zarr is Zarr.")
@click.option("--min-samples", metavar="N|N%", help="Leave out k-mers that fewer samples have.")
@click.option("--max-samples", metavar="N|N%", help="Leave out k-mers that more samples have.")
@kmer_options.min_count_in_sample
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
@click.argument("tables", metavar="SAMPLE...", nargs=-1)
@kmer_options.sheet
@click.option(
    "--metric",
    type=click.Choice(
        ["jaccard", "containment", "bray-curtis", "mash", "ani"], case_sensitive=False
    ),
    help="Print this one measure as a square, and use it for the plot and the tree.",
)
@click.option("--plot", metavar="FILE", help="Draw a clustered heat map, as .png, .svg or .pdf.")
@kmer_options.tree
@kmer_options.k_of_files(21)
@click.option(
    "--scaled",
    metavar="N",
    type=int,
    help="Use one k-mer in N; 1 is exact.  [default: the tables', or 1000 for files from 1 Mbp]",
)
@kmer_options.min_count_in_sample
@results
@options.job
def compare(
    tables: tuple[str, ...],
    metric: str | None,
    plot: str | None,
    trees: tuple[str, ...],
    **settings: Any,
) -> None:
    """Print Jaccard, containment, Bray-Curtis, Mash and ANI for each pair of samples.

    SAMPLE is a k-mer table, a set, or a sequence file, which is sketched.

    `shared` is the number of k-mers that both samples have. `jaccard`, or J, is that as a fraction
    of those in either sample, and the containments `a_in_b` and `b_in_a` as a fraction of one
    sample's. `bray_curtis` is half the summed differences between relative counts. `mash` is -ln(2J
    / (1 + J)) / k, at most 1. `ani` is the greater containment to the power 1/k.

    The plot is a heat map of Mash distances under an average-linkage tree.
    """
    from omicwb.kmers.trees import check_output

    out = Results.taken_from(settings)
    kmer_options.check_outputs(out.force, plot)
    for path in trees:
        check_output(path, out.force)
    result = ow.kmers.compare(tables, **settings)
    out.write(result.to_arrow(metric))
    if result.scaled > 1:
        basis = f"These are estimates, from one {result.k}-mer in {result.scaled:,}."
        show.remark(basis, settings["progress"])
    if plot is not None:
        result.plot(plot, metric or "mash", force=out.force)
    if trees:
        tree = result.tree(metric or "mash")
        for path in trees:
            tree.save(path, force=out.force)
