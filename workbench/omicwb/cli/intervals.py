"""Define `omicwb overlap`."""

import json
from typing import Any

import click

from omicwb.cli import options, show


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--nearest", is_flag=True, help="Print the nearest of B, with ties, and how far.")
@click.option("--count", is_flag=True, help="Print each row of A once, with its overlaps counted.")
@click.option(
    "--zero-based",
    type=click.Choice(["a", "b"], case_sensitive=False),
    multiple=True,
    help="This table's starts count from 0, as in BED; repeatable.",
)
@options.table
@options.lake
@options.taxon
@show.output
@options.force
@options.threads
@options.memory
@options.scratch
def overlap(a: str, b: str, output: str | None, force: bool, **settings: Any) -> None:
    """Print the intervals of B that overlap each interval of A.

    Each is a .bed file, a table with the columns chr, start and end, or a lake table such as
    master.genes. Positions are printed from 1, with both ends included; -o FILE.bed writes BED.
    """
    from omicwb.biology.intervals import analysis
    from omicwb.lake.catalog.lineage import INPUTS
    from omicwb.lake.export.outputs import format_of

    with analysis.streamed(a, b, **settings) as rows:
        used = [table["table"] for table in json.loads(rows.schema.metadata[INPUTS])]
        if output and format_of(output) == "bed":
            analysis.write_bed(rows, output, force)
        else:
            show.show(rows, output, force)
    if used:
        click.echo(f"Used {', '.join(used)}.", err=True)


COMMANDS = [overlap]
