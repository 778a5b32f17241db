"""Keep unrelated data from passing for a newer release of a table."""

import logging
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from omicwb.errors import UsageError
from omicwb.lake.catalog import Catalog
from omicwb.lake.store.names import Name

log = logging.getLogger("omicwb")

FORMATS = ("sif", "mitab", "bed", "gaf", "gmt")
"""The loaders that read a format, in which anyone's data may come, and not one source."""


class Label(NamedTuple):
    """The name, version and taxon that the tables of one load share."""

    name: str
    version: object
    taxon: int | None


def _undated(urls: Iterable[str]) -> set[str]:
    """Strip the names of files of their extensions, and the numbers that a release changes."""
    names = (os.path.basename(url.partition("?")[0]).lower() for url in urls)
    unnumbered = (re.sub(r"v?\d+(\.\d+)*", "", name) for name in names)
    return {re.sub(r"[\W_]", "", name.partition(".")[0]) for name in unnumbered}


def check_same_data(lake: Catalog, loader: str, label: Label, urls: Iterable[str]) -> None:
    """Check a load that has no --name against the table that it would be a version of.

    Only a table's newest version is searched, so a second network under the first one's name
    would hide it.
    """
    name, version, taxon = label
    for table in lake.tables(f"master.{name}"):
        if table.taxon != taxon or table.id == Name.of(f"master.{name}", version, taxon).id:
            continue
        earlier = [source["url"] for source in table.provenance.get("sources", ())]
        if loader in FORMATS and _undated(earlier) != _undated(urls):
            raise UsageError(
                f"{table.id} came from another file, and only the newest version of a table is"
                " searched; give other data its own --name, or say that this is a release of the"
                f" same data with --name {name}"
            )
        log.warning(
            "loading as another version of %s, of which only the newest is searched; other data"
            " needs its own --name",
            table.id,
        )
