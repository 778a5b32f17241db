"""Define `omicwb kmers classify` and `library`."""

import os
import sys
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show
from omicwb.cli.kmers import kmer_options
from omicwb.cli.kmers.results import Results
from omicwb.cli.kmers.tables import SHEET_OPTIONS, kmers
from omicwb.clusters.resources import size_in_bytes

AMPLE_MEMORY = 1 << 30  # beside the table. With less, memory matters more than a fifth of the time
_METHOD = "rank", "read_length", "threshold"
_RANKS = "domain", "kingdom", "phylum", "class", "order", "family", "genus", "species"


def _run(reads: tuple[str, ...], samples: str | None, **settings: Any) -> Any:
    """Classify one sample or a sheet, refusing the options that are for the other."""
    for_sheet = {name: settings.pop(name) for name in (*SHEET_OPTIONS, "lines")}
    for_reads = {name: settings.pop(name) for name in ("report", "extract")}
    if samples is None:
        if any(for_sheet[name] not in (None, ()) for name in SHEET_OPTIONS):
            raise click.UsageError("the options for reading a table need --samples SHEET")
        if not for_sheet["lines"] and settings["output"]:
            raise click.UsageError("-o is for the lines; give it or --no-lines, not both")
        return ow.kmers.classify(reads, **for_reads, **settings)
    if any(for_reads.values()) or settings["output"] in (None, "-"):
        raise click.UsageError(
            "with --samples, give -o FOLDER: it gets each sample's report and extracted reads,"
            " in place of --report and --extract"
        )
    return ow.kmers.classify_samples(samples, **for_sheet, **settings)


@kmers.command()
@click.argument("reads", metavar="READS...", nargs=-1)
@click.option("--db", metavar="FOLDER", required=True, help="A Kraken 2 database, or its URL.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="For a line on each read; with --samples, a folder.  [default: stdout]",
)
@click.option("--lines/--no-lines", default=True, help="Whether to write those lines.")
@click.option("--report", metavar="FILE", help="For the reads of each clade.")
@click.option("--samples", metavar="SHEET", help="Many samples, in columns sample, r1 and r2.")
@click.option("--paired", is_flag=True, help="READS are R1 and R2 in turn.")
@click.option(
    "--confidence", type=float, default=0, help="Share of k-mers that a clade needs, 0 to 1."
)
@click.option(
    "--minimum-hit-groups",
    type=int,
    default=2,
    show_default=True,
    help="Minimizers with a taxon that a read needs.",
)
@click.option("--min-quality", type=int, default=0, help="A base of lower quality is ambiguous.")
@click.option("--extract", metavar="FILE", multiple=True, help="For chosen reads; twice for pairs.")
@click.option(
    "--keep",
    metavar="TAXON",
    multiple=True,
    help="Extract this clade: an id, a name or unclassified.",
)
@click.option("--drop", metavar="TAXON", multiple=True, help="Extract all but this clade.")
@click.option("--abundance", metavar="FILE", help="For Bracken's estimates: .tsv, .xlsx or so on.")
@click.option("--save", metavar="TABLE", help="Store those in the lake, as project.NAME.")
@click.option("--plot", metavar="FILE", help="Draw those as stacked bars: .png, .svg or .pdf.")
@click.option(
    "--rank",
    type=click.Choice(_RANKS, case_sensitive=False),
    metavar="RANK",
    help="Of the estimates, from domain to species.  [default: species]",
)
@click.option("--read-length", type=int, help="Of the estimates.  [default: nearest to the reads']")
@click.option("--threshold", type=int, help="Reads that an estimated taxon needs.  [default: 10]")
@click.option("--save-reports", metavar="TABLE", help="Store the reports' rows in the lake.")
@options.lake
@options.table
@options.job
def classify(
    reads: tuple[str, ...],
    abundance: str | None,
    save: str | None,
    plot: str | None,
    save_reports: str | None,
    lake: str | None,
    **settings: Any,
) -> None:
    """Give each read a taxon, with Kraken 2's databases and outputs.

    READS are FASTQ, FASTA or BAM files of one sample, compressed or not. The database may be larger
    than --memory. With --samples, a second run classifies only the samples that are new.

    \b
    Classify pairs, and remove the human ones:
      omicwb kmers classify R1.fq.gz R2.fq.gz --paired --db standard -o reads.kraken \\
        --report reads.kreport --drop 9606 --extract 1.fq.gz --extract 2.fq.gz
    """
    from omicwb.kmers.taxa.database.folder import Database
    from omicwb.kmers.taxa.results import check_abundance

    if bool(reads) == (settings["samples"] is not None):
        raise click.UsageError("give either READS, which is - for a pipe, or --samples SHEET")
    force = settings["force"]
    method = {name: value for name in _METHOD if (value := settings.pop(name)) is not None}
    estimates = abundance or save or plot
    if method and not estimates:
        raise click.UsageError(
            "--rank, --read-length and --threshold need --abundance, --save or --plot"
        )
    if reads and settings["lines"] and settings["output"] is None:
        has_other = estimates or save_reports or settings["report"] or settings["extract"]
        is_taken = "-" in (abundance, settings["report"], *settings["extract"])
        if not is_taken and not (has_other and sys.stdout.isatty()):
            settings["output"] = "-"
    settings["db"] = Database.open(settings["db"])
    memory = settings["memory"]
    if memory and size_in_bytes(memory) < settings["db"].table.size + AMPLE_MEMORY:
        options.spare_memory(memory)
    if estimates:
        check_abundance(settings["db"], **method)
    kmer_options.check_outputs(force, plot)
    written = [abundance, plot, settings["output"], settings["report"], *settings["extract"]]
    for names in (
        [os.path.normpath(x) for x in written if x],
        [x for x in (save, save_reports) if x],
    ):
        if len(set(names)) < len(names):
            raise click.UsageError("two outputs have the same name; give each its own")
    common = {"lake": lake, "force": force}
    for_estimates = Results.taken_from({"output": abundance, "save": save, **common})
    for_reports = Results.taken_from({"output": None, "save": save_reports, **common})
    result = _run(reads, **settings)
    if settings["progress"]:
        click.echo(result.summary, err=True)
    if save_reports:
        for_reports.write(result)
    if estimates:
        estimated = result.abundance(**method)
        if abundance or save:
            for_estimates.write(estimated)
        if plot:
            estimated.plot(plot, force=force)


@kmers.command()
@click.argument("genomes", metavar="GENOMES...", nargs=-1, required=True)
@click.option(
    "--taxonomy",
    metavar="FOLDER",
    required=True,
    help="Has nodes.dmp and names.dmp; or taxdump.tar.gz.",
)
@click.option("-o", "--output", metavar="DB", required=True, help="Folder or URL to make.")
@click.option("--map", metavar="FILE", help="Two columns: a sequence's or file's name, its taxon.")
@click.option(
    "--read-length",
    type=int,
    multiple=True,
    help="Prepare estimates of abundance for such reads. May be repeated.",
)
@click.option(
    "--mask/--no-mask", default=True, help="Leave out DNA of low complexity.  [default: yes]"
)
@click.option("-k", type=int, default=35, show_default=True, help="K-mer length.")
@click.option("--minimizer-length", type=int, help="Up to k and 31.  [default: the most]")
@click.option("--minimizer-spaces", type=int, help="Bases to ignore.  [default: a quarter]")
@click.option("--max-db-size", metavar="SIZE", help="Leave out minimizers to fit, such as in 8GB.")
@options.job
def library(**settings: Any) -> None:
    """Build a Kraken 2 database from genomes.

    GENOMES are FASTA files. A sequence's taxon comes from kraken:taxid|562 in its name, from --map,
    or from NCBI's accession2taxid files in the taxonomy's folder.
    """
    options.spare_memory(settings["memory"])
    database = ow.kmers.library(**settings)
    taxa = len(database.taxonomy) - 1
    text = f"Stored {database.table.used:,} minimizers, in a tree of {taxa:,} taxa."
    show.remark(text, settings["progress"])
