"""Define `omicwb kmers gather` and `search`, which find known sequences in samples."""

from typing import Any

import click

import omicwb as ow
from omicwb.cli import options
from omicwb.cli.kmers import kmer_options
from omicwb.cli.kmers.results import Results, results
from omicwb.cli.kmers.tables import kmers


@kmers.command()
@click.argument("inputs", metavar="SAMPLE REFERENCE...", nargs=-1, required=True)
@kmer_options.sheet
@kmer_options.k_of_files(31)
@click.option(
    "--scaled",
    metavar="N",
    type=int,
    help="Use one k-mer in N.  [default: 1000, or less for references under 1 Mbp]",
)
@click.option("--min-shared", default=50, show_default=True, help="K-mers a reference must add.")
@results
@options.job
def gather(inputs: tuple[str, ...], **settings: Any) -> None:
    """Find few references that explain a sample, with their ANI and abundance.

    SAMPLE and REFERENCE are tables, sets or sequence files. Give a pair or many samples as one
    quoted glob, such as 'gut_R?.fq.gz'. With --samples, all the inputs are references.
    """
    out = Results.taken_from(settings)
    sample, references = (None, inputs) if settings["samples"] else (inputs[0], inputs[1:])
    out.write(ow.kmers.gather(sample, references, **settings).to_arrow())


@kmers.command()
@click.argument("genes")
@click.argument("tables", metavar="SAMPLE...", nargs=-1)
@kmer_options.sheet
@kmer_options.k_of_files(31)
@click.option(
    "--min-containment",
    default=0.5,
    show_default=True,
    help="The share of a gene's k-mers that a sample must have.",
)
@kmer_options.min_count_in_sample
@results
@options.job
def search(genes: str, tables: tuple[str, ...], **settings: Any) -> None:
    """Find which samples carry which genes, with the fraction covered and the depth.

    GENES is a FASTA file of genes or plasmids. SAMPLE is a table, a set or a sequence file. With
    31-mers, the default finds a gene down to about 98% identity.

    Only the row groups that could hold the genes' k-mers are read. That spares most of a large
    table, but little of one bacterial genome's.
    """
    out = Results.taken_from(settings)
    out.write(ow.kmers.search(genes, tables, **settings).to_arrow())
