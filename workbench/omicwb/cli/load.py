"""Define `omicwb lake load` and `omicwb lake fetch`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

import omicwb as ow
from omicwb.cli import options
from omicwb.cli.lake import lake as group
from omicwb.cli.show import show

if TYPE_CHECKING:
    from omicwb.lake.stored import LakeTable


class _WithLoaders(click.Command):
    def format_epilog(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        from omicwb.lake.loaders.registry import LOADERS

        with formatter.section("Sources"):
            formatter.write_dl([(name, loader.summary) for name, loader in LOADERS.items()])


def _report(tables: "Sequence[LakeTable]") -> None:
    import pyarrow as pa

    rows = []
    for table in tables:
        counts = table.provenance.get("counts", {})
        rows.append(
            {
                "table": table.id,
                "taxon": table.taxon,
                "read": counts.get("read"),
                "rejected": counts.get("rejected"),
                "left_out": sum(counts.get("left_out", {}).values()),
                "merged": counts.get("merged"),
                "rows": table.rows,
                "set_aside": counts.get("set_aside"),
            }
        )
    show(pa.Table.from_pylist(rows))


@group.command(cls=_WithLoaders)
@click.argument("source")
@click.argument("inputs", metavar="FILE...", nargs=-1, required=True)
@options.lake
@click.option("--version", required=True, help="The release, such as 12.0 or 2020-10-04.")
@click.option("--name", help="The table's name.  [default: the source's]")
@click.option(
    "--taxon", type=int, help="The species, as an NCBI number.  [default: as the file says]"
)
@options.table_format
@click.option("--allow-rejects", is_flag=True, help="Keep malformed rows aside, and go on.")
@click.option("--sha256", metavar="HEX", help="Refuse a file with another checksum.")
@click.option("--md5", metavar="HEX", help="The same, for a publisher that gives MD5.")
@click.option("--licence", metavar="TEXT", help="Terms of use, to keep with the table.")
@click.option("--id-type", help="sif, bed: the type of the ids, such as entrez.")
@click.option("--to-taxon", type=int, help="oma: the species of the second column.")
@options.table
@options.columns("--sort", "table: sort by these.")
@options.threads
@options.memory
@options.scratch
@options.quiet
@options.cluster
def load(source: str, inputs: tuple[str, ...], lake: str | None, **settings: Any) -> None:
    """Take files or URLs through the raw, landing and master zones.

    SOURCE says what the files are, such as omnipath, or table for your own. --help lists them all.

    The report accounts for every row: how many were read, rejected, merged with another, or left
    out. dbsnp keeps the names of chromosomes as they are. A BED file gives rows whose
    `entity_type` is region, transcript, exon or intron, and whose `number` counts along the strand.
    Mappings have id types such as uniprot, symbol, synonym, entrez, ensembl_gene and
    ensembl_protein.

    The attributes of gff and gtf are text. `parent`, `dbxref`, `tag` and the like are lists, and
    other repeats are joined by commas. A record of vcf reaches to any END, and its INFO is typed as
    the header says. `sample_gt`, `sample_dp` and so on are lists in the order of `samples`. A row
    of genbank has the numbers of its `feature` and its `part`, and its qualifiers.

    taxonomy is read in memory. Each taxon has its `merged` ids, its `lineage` from the root, and
    the columns `domain` to `species`.
    """
    _report([ow.Lake(lake).load(source, *inputs, **settings)])


@group.command()
@click.argument("name", metavar="SPECIES")
@options.lake
@click.option(
    "--table", "only", metavar="TABLE", multiple=True, help="Fetch this table, and no others."
)
@click.option("--mirror", metavar="URL", help="A folder or server with each file as HOST/PATH.")
@click.option("--list", "listing", is_flag=True, help="Print the addresses, and fetch nothing.")
@options.table_format
@options.threads
@options.memory
@options.scratch
@options.quiet
@options.cluster
def fetch(name: str, lake: str | None, listing: bool, **settings: Any) -> None:
    """Download and load id mappings, interactions, tissues and GO. SPECIES is `human`."""
    from omicwb.lake.loaders import starter

    if listing:
        show(starter.listing(name))
    else:
        _report(ow.Lake(lake).fetch(name, **settings))
