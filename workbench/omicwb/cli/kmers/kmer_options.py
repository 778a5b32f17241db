"""Define the options that several `omicwb kmers` commands share."""

from typing import Any

import click

k = click.option("-k", type=int, required=True, help="K-mer length: up to 256, or 32 for proteins.")
alphabet = click.option(
    "--alphabet",
    type=click.Choice(["dna", "protein"], case_sensitive=False),
    default="dna",
    show_default=True,
    help="What the sequences are.",
)
canonical = click.option(
    "--canonical/--no-canonical",
    default=None,
    help="Count both strands as one.  [default: yes for DNA]",
)
scaled = click.option(
    "--scaled",
    metavar="N",
    type=int,
    default=1,
    help="Make a sketch: keep one k-mer in N, by hash.",
)
phred = click.option(
    "--phred",
    type=click.Choice(["33", "64", "solexa"], case_sensitive=False),
    help="How FASTQ qualities are written.  [default: told from each file]",
)
plot = click.option("--plot", metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")
min_count = click.option(
    "--min-count", type=int, default=1, help="Leave out k-mers seen fewer times."
)
max_count = click.option("--max-count", type=int, help="Leave out k-mers seen more times.")
min_count_in_sample = click.option(
    "--min-count", type=int, default=1, help="A sample has a k-mer only if seen this often."
)
sheet = click.option("--samples", metavar="SHEET", help="Samples, from columns sample, r1 and r2.")
tree = click.option(
    "--tree",
    "trees",
    metavar="FILE",
    multiple=True,
    help="Write a neighbour-joining tree: .nwk is Newick, and .png, .svg or .pdf a plot.",
)
table_output = click.option(
    "-o", "--output", metavar="TABLE", required=True, help="Folder or URL to make."
)


def k_of_files(usual: int) -> Any:
    """Make the option -k of a command that takes both tables and sequence files."""
    return click.option("-k", type=int, help=f"K-mer length.  [default: the tables', or {usual}]")


def check_outputs(force: bool, plot: str | None, output: str | None = None) -> None:
    """Refuse outputs that cannot be written before the long work starts, and not after it."""
    from omicwb.lake.export import plot_files, row_files

    if plot is not None:
        plot_files.check(plot, force)
    if output not in (None, "-"):
        row_files.check(str(output), force)
