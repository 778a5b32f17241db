"""Define `omicwb kmers assess` and `report`, which judge a genome and its assembly."""

import json
import sys
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show
from omicwb.cli.kmers import kmer_options
from omicwb.cli.kmers.tables import kmers

_k = click.option("-k", type=int, help="K-mer length for reads.  [default: a table's, or 21]")
_maternal = click.option("--maternal", metavar="TABLE|READS", help="The mother's, for phasing.")
_paternal = click.option("--paternal", metavar="TABLE|READS", help="The father's.")
_solid = click.option(
    "--solid", type=int, help="The least count of a real k-mer.  [default: from the spectrum]"
)


@kmers.command()
@click.argument("reads", metavar="TABLE|READS")
@click.argument("assemblies", metavar="ASSEMBLY...", nargs=-1, required=True)
@_k
@_maternal
@_paternal
@_solid
@click.option("--bed", metavar="FILE", help="Write the stretches that no read supports.")
@click.option(
    "--scaffolds", metavar="FILE", help="Write each scaffold's measures, as .tsv or such."
)
@click.option("--blocks", metavar="FILE", help="Write the phase blocks, as .tsv or such.")
@options.json
@kmer_options.plot
@options.job
def assess(
    reads: str,
    assemblies: tuple[str, ...],
    scaffolds: str | None,
    blocks: str | None,
    as_json: bool,
    plot: str | None,
    **settings: Any,
) -> None:
    """Measure an assembly's QV, completeness and phasing.

    The first argument is the reads' k-mer table, or the reads: one file, or a pattern in quotes.
    ASSEMBLY is one FASTA file, or one for each of two haplotypes.

    Phase blocks end at gaps. A run of one parent's hap-mers starts a block if it covers 5 times k
    bases or spans 20 kb. Shorter runs inside a block are switches, and `switch_error_rate` is their
    share of the bases that hap-mers cover. `maternal_completeness` and `paternal_completeness` are
    fractions of that parent's hap-mers, as in Merqury.

    \b
    Assess two haplotypes against paired reads:
      omicwb kmers assess 'R[12].fq.gz' hap1.fa hap2.fa --plot spectra.png
    """
    from omicwb.kmers.assembly.assessment import in_words

    force = settings["force"]
    if blocks is not None and settings["maternal"] is None:
        raise click.UsageError("--blocks needs --maternal and --paternal")
    kmer_options.check_outputs(force, plot, scaffolds)
    kmer_options.check_outputs(force, None, blocks)
    result = ow.kmers.assess(reads, *assemblies, **settings)
    if as_json:
        click.echo(json.dumps(result.to_dict()))
    else:
        rows = result.summary
        if sys.stdout.isatty():
            rows = [{"Assembly": row["assembly"]} | in_words(row) for row in rows]
        show.few(list(rows[0]), [list(row.values()) for row in rows])
        if result.solid_threshold:
            threshold = f"Solid {result.k}-mers have a count of {result.solid_threshold} or more."
            show.remark(threshold, settings["progress"])
    if scaffolds is not None:
        show.show(result.scaffolds, scaffolds, force)
    if blocks is not None:
        show.show(result.phase_blocks, blocks, force)
    if plot is not None:
        result.plot(plot, force=force)


@kmers.command()
@click.argument("reads", metavar="READS...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", required=True, help="The page, as .html.")
@click.option("--assembly", metavar="FILE", multiple=True, help="Twice for two haplotypes.")
@_k
@click.option("--ploidy", type=int, help="From 1 to 6.  [default: as the reads show, or 2]")
@click.option("--coverage", type=float, help="A guess of one haplotype's k-mer coverage.")
@_maternal
@_paternal
@_solid
@click.option("--name", help="The sample's name.  [default: from the first file]")
@options.json
@options.job
def report(as_json: bool, **settings: Any) -> None:
    """Write a page on a genome's ploidy, size and assembly.

    READS are one individual's, or their k-mer table. A file for MultiQC, ending in _mqc.json, is
    written beside the page.
    """
    result = ow.kmers.report(**settings)
    click.echo(json.dumps(result.to_dict()) if as_json else "\n".join(result.verdicts))
