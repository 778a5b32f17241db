"""`omicwb array`."""

from typing import Any

import click

from omicwb.cli import options
from omicwb.cli.lake import owner, taxon, version
from omicwb.cli.show import show


@click.group()
def array() -> None:
    """Keep arrays in a lake, for bdarray queries."""


@array.command()
@click.argument("inputs", metavar="FILE...", nargs=-1, required=True)
@click.argument("name")
@options.lake
@click.option("--schema", help="The dimensions, such as '[station, depth]'.")
@click.option("--variable", "variables", metavar="NAME", multiple=True, help="Load only this.")
@click.option("--group", metavar="PATH", help="The group of a NetCDF 4 file or a Zarr store.")
@click.option("--encoding", help="Of NetCDF's text, if it is not UTF-8 and does not say.")
@options.table
@version
@taxon
@owner
@options.job
def load(inputs: tuple[str, ...], name: str, lake: str | None, **settings: Any) -> None:
    """Store NetCDF, Zarr, a k-mer matrix or a table as the array NAME, such as project.ctd."""
    import pyarrow as pa

    from omicwb.polystore.arrays.calls import save

    stored = save(lake, inputs, name, **settings)
    found = stored.properties
    row = {
        "array": stored.id,
        "dimensions": ", ".join(f"{x['name']}={x['size']}" for x in found["dimensions"]),
        "attributes": ", ".join(x["name"] for x in found["attributes"]),
        "cells": found["cells"],
    }
    show(pa.Table.from_pylist([row]))


COMMANDS = [array]
