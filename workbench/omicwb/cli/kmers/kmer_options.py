"""Define the options that several `omicwb kmers` commands share."""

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
plot = click.option("--plot", metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")
min_count = click.option(
    "--min-count", type=int, default=1, help="Leave out k-mers seen fewer times."
)
max_count = click.option("--max-count", type=int, help="Leave out k-mers seen more times.")
table_output = click.option(
    "-o", "--output", metavar="TABLE", required=True, help="Folder or URL to make."
)


def check_outputs(force: bool, plot: str | None, output: str | None = None) -> None:
    """Refuse outputs that cannot be written before the long work starts, and not after it."""
    from omicwb.lake.export import plot_files, row_files

    if plot is not None:
        plot_files.check(plot, force)
    if output not in (None, "-"):
        row_files.check(str(output), force)
