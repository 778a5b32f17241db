"""Define `omicwb kmers snps`."""

from typing import Any

import click

import omicwb as ow
from omicwb.cli import options
from omicwb.cli.kmers import kmer_options
from omicwb.cli.kmers.results import Results, results
from omicwb.cli.kmers.tables import kmers


@kmers.command()
@click.argument("inputs", metavar="GENOMES_OR_READS...", nargs=-1)
@kmer_options.sheet
@kmer_options.k_of_files(31)
@click.option(
    "--min-count",
    type=int,
    help="Trust a k-mer of reads if seen this often.  [default: 4, or a tenth of the depth]",
)
@click.option(
    "--min-quality", default=10, show_default=True, help="A base of lower quality ends a k-mer."
)
@kmer_options.phred
@click.option(
    "--min-overlap",
    default=0.5,
    show_default=True,
    help="A pair that shares less of its sites gets no distance.",
)
@click.option("--alignment", metavar="FILE", help="Write the variable sites as FASTA.")
@click.option(
    "--min-presence",
    default=0.9,
    show_default=True,
    help="The share of samples that must have a site for it to be in the alignment.",
)
@kmer_options.tree
@results
@options.job
def snps(inputs: tuple[str, ...], trees: tuple[str, ...], **settings: Any) -> None:
    """Count the SNPs between close relatives, from split k-mers.

    Each sample is an assembly, a file or pair of files of reads, or a k-mer table. `shared` is the
    number of sites that a pair could be compared at, and `overlap` is that as a share of the
    larger sample's sites.
    """
    from omicwb.kmers.trees import check_output

    out = Results.taken_from(settings)
    for path in trees:
        check_output(path, out.force)
    result = ow.kmers.snps(inputs, force=out.force, **settings)
    out.write(result.to_arrow())
    if trees:
        tree = result.tree()
        for path in trees:
            tree.save(path, force=out.force)
