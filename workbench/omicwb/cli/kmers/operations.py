"""Define the `omicwb kmers` commands that look up, combine, filter by and import tables."""

import os
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show
from omicwb.cli.kmers import kmer_options
from omicwb.cli.kmers.tables import kmers, table_argument

RULES = ["sum", "min", "max", "left", "right", "diff"]


def _report(table: Any, progress: bool) -> None:
    show.remark(f"Stored {len(table):,} distinct {table.k}-mers.", progress)


@kmers.command()
@table_argument
@click.argument("asked", metavar="[KMER]...", nargs=-1)
@click.option("--kmers", "listed", metavar="FILE", help="A k-mer on each line; - is stdin.")
@click.option(
    "--sequences", metavar="FILE", multiple=True, help="Look up every position of FASTA or FASTQ."
)
@click.option("--positions", is_flag=True, help="With --sequences, add the name and position.")
@click.option("-o", "--output", metavar="FILE", help="Write here; .gz and the like compress.")
@options.job
def query(
    table: str,
    asked: tuple[str, ...],
    listed: str | None,
    sequences: tuple[str, ...],
    positions: bool,
    **settings: Any,
) -> None:
    """Print `KMER<TAB>count` in the order asked, with 0 for an absent k-mer."""
    from omicwb.kmers.formats.kmer_lists import write_counts

    if [bool(asked), listed is not None, bool(sequences)].count(True) != 1:
        raise click.UsageError("give k-mers, --kmers FILE or --sequences FILE: one of the three")
    if asked and "." in asked[0] and os.path.isfile(asked[0]):
        raise click.UsageError(f"{asked[0]} is a file; write --sequences or --kmers before it")
    if sequences:
        ow.kmers.KmerTable.open(table).query_sequences(sequences, positions=positions, **settings)
    elif positions:
        raise click.UsageError("--positions needs --sequences")
    else:
        del settings["scratch"]
        write_counts(ow.kmers.KmerTable.open(table), asked, listed, **settings)


def _operation(name: str, rules: list[str], usual: str, summary: str) -> None:
    """Add the command for one set operation."""

    @kmers.command(name, help=f"{summary}\n\nA set of samples stands for all its tables.")
    @click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
    @kmer_options.table_output
    @click.option(
        "--rule",
        type=click.Choice(rules, case_sensitive=False),
        default=usual,
        show_default=True,
        help="The count of a k-mer that several tables have. left is the first table's count, "
        "right is the last one's, and diff is the first less the others.",
    )
    @kmer_options.min_count
    @kmer_options.max_count
    @options.job
    def command(
        tables: tuple[str, ...], rule: str, min_count: int, max_count: int | None, **settings: Any
    ) -> None:
        expression = getattr(ow.kmers, name)(*tables, rule=rule).where(min_count, max_count)
        if len(expression.tables) < 2:
            raise click.UsageError("give two tables or more; `where` filters one by count")
        _report(expression.save(**settings), settings["progress"])


_operation("union", RULES, "sum", "Store the k-mers of any of the tables.")
_operation("intersect", RULES, "min", "Store the k-mers that all the tables have.")
_operation(
    "subtract",
    ["left", "diff"],
    "left",
    "Store the first table without the others' k-mers.\n\n--rule diff takes their counts away.",
)


@kmers.command()
@table_argument
@kmer_options.table_output
@kmer_options.min_count
@kmer_options.max_count
@options.job
def where(table: str, min_count: int, max_count: int | None, **settings: Any) -> None:
    """Store the k-mers whose counts are within limits."""
    kept = ow.kmers.union(table).where(min_count, max_count)
    _report(kept.save(**settings), settings["progress"])


@kmers.command()
@table_argument
@click.argument("reads", metavar="READS...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    multiple=True,
    help="Twice for pairs; .gz and the like compress.  [default: stdout]",
)
@click.option(
    "--mode",
    type=click.Choice(["keep", "drop", "trim", "mask"]),
    default="keep",
    show_default=True,
    help="What to do with the reads.",
)
@click.option("--min-hits", type=int, default=1, show_default=True, help="K-mers for a match.")
@click.option("--min-fraction", type=float, default=0, help="Share of k-mers for a match, 0 to 1.")
@click.option("--both", is_flag=True, help="A pair matches only if both mates do.")
@click.option("--present", is_flag=True, help="Trim or mask the k-mers that the table has.")
@click.option("--min-count", type=int, default=1, help="Take lower counts as absent.")
@click.option("--max-count", type=int, help="Take higher counts as absent.")
@options.job
def filter(output: tuple[str, ...], **settings: Any) -> None:
    """Keep, drop, trim or mask reads by their k-mers.

    keep and drop act on reads that match TABLE, which may be a set of samples. trim ends a read
    before its first k-mer that TABLE lacks, and mask turns every such k-mer to N.

    The names of mates must be equal, apart from endings such as /1 and /2. That is also how pairs
    are recognised in an interleaved file. Reads are filtered in rounds of up to 34 GB, and scratch
    space holds three times one round.

    \b
    Remove a host from pairs:
      omicwb kmers filter host.kmers R1.fq R2.fq --mode drop -o 1.fq -o 2.fq
    """
    done = ow.kmers.filter(output=output or None, **settings)
    is_edit = settings["mode"] in ("trim", "mask")
    changed = f", {done.changed:,} of them changed" if is_edit else ""
    show.remark(f"Wrote {done.written:,} of {done.reads:,} reads{changed}.", settings["progress"])


@kmers.command("import")
@click.argument("inputs", metavar="FILE...", nargs=-1, required=True)
@kmer_options.table_output
@click.option("-k", type=int, help="Needed only if there are no k-mers.")
@kmer_options.alphabet
@click.option(
    "--canonical/--no-canonical",
    default=None,
    help="Add up both strands, or keep k-mers as written.  [default: a dump must be canonical]",
)
@kmer_options.scaled
@options.job
def load(**settings: Any) -> None:
    """Make a table from KFF, or from a text dump of KMC or Jellyfish."""
    _report(ow.kmers.load(**settings), settings["progress"])
