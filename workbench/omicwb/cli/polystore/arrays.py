"""Define `omicwb array`, which stores arrays in a lake."""

from typing import Any

import click

import omicwb as ow
from omicwb.cli import options
from omicwb.cli.show import show


@click.group()
def array() -> None:
    """Keep arrays in a lake, for bdarray queries.

    The aggregates of bdarray are `count`, `sum`, `avg`, `min`, `max`, and the sample `var` and
    `stdev`. Without `as`, `avg(a)` is named `a_avg`. An integer overflow is an error.

    Expressions have the usual mathematical functions, and `iif`, `coalesce`, `least` and
    `greatest`. For text there are `strlen`, `lower`, `upper`, `regex`, and `substr`, which counts
    from 0. For times there are `year`, `month`, `day`, `hour`, `minute`, `day_of_year` and
    `seconds`. The conversions are `double`, `int64`, `string`, `date` and `datetime`.
    """


@array.command()
@click.argument("inputs", metavar="FILE...", nargs=-1, required=True)
@click.argument("name")
@options.lake
@click.option("--schema", help="The dimensions, such as '[station, depth]'.")
@click.option("--variable", "variables", metavar="NAME", multiple=True, help="Load only this.")
@click.option("--group", metavar="PATH", help="The group of a NetCDF 4 file or a Zarr store.")
@click.option("--encoding", help="Of NetCDF's text, if it is not UTF-8 and does not say.")
@options.table
@options.version
@options.taxon
@options.owner
@options.job
def load(inputs: tuple[str, ...], name: str, lake: str | None, **settings: Any) -> None:
    """Store NetCDF, Zarr, a k-mer matrix or a table as the array NAME, such as project.ctd.

    Of a NetCDF file's variables, those with the most dimensions become attributes, and those along
    only some of them become coordinates. If the file has unrelated variables or groups, choose with
    --variable and --group. Fill values, and integers outside their valid range, become missing
    values. Times become UTC timestamps, or text if they use a calendar such as 360_day.
    """
    import pyarrow as pa

    stored = ow.polystore.arrays.save(lake, inputs, name, **settings)
    dimensions = [f"{axis['name']}={axis['size']}" for axis in stored.properties["dimensions"]]
    attributes = [attribute["name"] for attribute in stored.properties["attributes"]]
    row = {
        "array": stored.id,
        "dimensions": ", ".join(dimensions),
        "attributes": ", ".join(attributes),
        "cells": stored.properties["cells"],
    }
    show(pa.Table.from_pylist([row]))


COMMANDS = [array]
