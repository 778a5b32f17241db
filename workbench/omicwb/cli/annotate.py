"""Define `omicwb annotate` and `omicwb lake fetch-pfam`."""

import re
import sys
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options
from omicwb.cli.lake import lake
from omicwb.cli.show import remark, show


def _by_library(_: Any, __: Any, texts: tuple[str, ...]) -> dict[str, dict[str, str]]:
    chosen: dict[str, dict[str, str]] = {}
    for text in texts:
        if not (parts := re.fullmatch(r"([^=]+)\.(\w+)=(.*)", text)):
            raise click.BadParameter(f"write it like pfam.overlap=clan, not {text}")
        chosen.setdefault(parts[1], {})[parts[2]] = parts[3]
    return chosen


def _check_families(path: str, settings: dict[str, Any]) -> None:
    """Refuse before the search what would keep the table of families from being written."""
    from omicwb.lake.export import row_files  # which loads Arrow

    if not any(settings[name] for name in ("genes", "meta", "gff", "samples")):
        raise click.UsageError("--families needs --genes, --meta, --gff or --samples")
    if ow.annotate.formats.GENOME in path:
        raise click.UsageError("--families writes one table of all genomes; leave out {genome}")
    if path != "-":
        row_files.check(path, settings["force"])


@click.command()
@click.argument("inputs", metavar="FASTA...", nargs=-1)
@click.option(
    "-l",
    "--library",
    "libraries",
    metavar="NAME=FOLDER",
    multiple=True,
    callback=lambda _, __, given: given or None,
    help="pfam, ncbifam, tigrfam, pirsf, pirsr, gene3d, funfam, superfamily, panther, smart, sfld,"
    " antifam, hamap, prosite-patterns, prosite-profiles or coils; or NAME=FILE for models of your"
    " own. May be repeated.  [default: the lake's Pfam]",
)
@click.option(
    "--data",
    metavar="FOLDER",
    help="Search all libraries in InterProScan's data folder, or those that -l NAME chooses.",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    multiple=True,
    help="Ending in .tsv, .gff3, .json, .xml or .faa (the proteins), and perhaps .gz. With"
    " {genome} in the name, each genome gets a file. May be repeated.",
)
@click.option(
    "--format",
    type=click.Choice(["tsv", "gff3", "json", "xml"], case_sensitive=False),
    help="Print this format of InterProScan's, in place of a table with a header.",
)
@click.option("--save", metavar="TABLE", help="Store the rows in the lake, as project.NAME.")
@click.option("--plot", nargs=2, metavar="ID FILE", help="Draw a protein: .png, .svg or .pdf.")
@click.option(
    "--option",
    "options",
    metavar="NAME.OPTION=VALUE",
    multiple=True,
    callback=_by_library,
    help="An option of a library, such as pfam.overlap=clan.",
)
@click.option(
    "--fast",
    is_flag=True,
    help="Search HMMER3 libraries several times as fast, and miss a few weak matches.",
)
@click.option("--interpro", metavar="FOLDER", help="InterPro's mappings.  [default: the lake's]")
@click.option("--goterms", is_flag=True, help="Fail unless GO terms can be given.")
@click.option("--pathways", is_flag=True, help="Fail unless pathways can be given.")
@click.option(
    "--type",
    "sequence_type",
    metavar="protein|nucleotide",
    help="What the sequences are.  [default: as they look]",
)
@click.option("--genes", is_flag=True, help="Call a prokaryote's genes. Each file is a genome.")
@click.option("--meta", is_flag=True, help="Call the genes of metagenomes.")
@click.option("--gff", metavar="FILE", help="Take the genome's genes from this GFF3 or GTF.")
@click.option(
    "--samples",
    metavar="SHEET",
    help="Genomes, in the columns sample, fasta and perhaps gff. Without a gff, genes are called.",
)
@click.option(
    "--families",
    metavar="FILE",
    help="Also write how many genes each genome has of each family: .tsv, .csv, .parquet or .xlsx.",
)
@click.option(
    "--genetic-code", type=int, help="NCBI's number of the code.  [default: 1; 11 with --genes]"
)
@click.option(
    "--mito-code", type=int, help="The code of mitochondrial gene models: 2 for vertebrates."
)
@click.option("--min-orf", type=int, help="The fewest residues in an ORF.  [default: 20]")
@click.option(
    "--lookup/--no-lookup", "use_lookup", default=True, help="Take and store known results."
)
@options.lake
@options.job
def annotate(format: str | None, save: str | None, families: str | None, **settings: Any) -> None:
    """Find the families and domains of proteins, as InterProScan does.

    FASTA holds proteins or nucleotides, compressed or not; - is standard input.
    """
    if format and settings["output"]:
        raise click.UsageError("--format is for standard output; a file's ending gives its format")
    settings["inputs"] = settings["inputs"] or None
    if families:
        _check_families(families, settings)
    home = ow.Lake(settings["lake"]) if save else None
    failure = None
    if home and save:
        # Only made, not entered: a refusal must come before the search.
        home.writer(save, mode="replace" if settings["force"] else "create")
    try:
        matches = ow.annotate.scan(**settings, one_genome=bool(format))
    except ow.annotate.IncompleteError as error:
        matches, failure = error.matches, error
    if settings["progress"]:
        click.echo(matches.summary, err=True)
        if not matches.interpro.files:
            click.echo("No InterPro entries or GO terms are given; see --interpro.", err=True)
    if format:
        ow.annotate.formats.write_to(sys.stdout.buffer, matches, format)
    elif not (settings["output"] or save or families or settings["plot"]):
        on_terminal = sys.stdout.isatty()
        show(matches.batches(matches.main_columns) if on_terminal else matches)
        remark(
            "These are the main columns; a pipe or --save gets all.",
            on_terminal and settings["progress"],
        )
    if home and save:
        home.save(matches, save, force=settings["force"])
    if families:
        show(ow.annotate.family_table(matches), families, settings["force"])
    if failure:
        raise failure


COMMANDS = [annotate]


@lake.command("fetch-pfam")
@click.option("--release", help="A release of InterPro, such as 105.0.  [default: the newest]")
@click.option("--mirror", metavar="URL", help="A copy of EMBL-EBI's folder for InterProScan 6.")
@options.lake
@options.scratch
@options.quiet
def fetch_pfam(mirror: str | None, **settings: Any) -> None:
    """Download Pfam, and the InterPro and GO mappings, for `omicwb annotate`."""
    for table in ow.annotate.fetch(mirror=mirror or ow.annotate.downloads.MIRROR, **settings):
        click.echo(table.id)
