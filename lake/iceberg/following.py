"""Keep published tables in step with the lake, and keep the files that they need.

pyiceberg is imported only for a name that is published.
"""

import logging
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

from omicwb.errors import OmicwbError, UsageError
from omicwb.lake.iceberg import publications
from omicwb.lake.iceberg.publications import Publication
from omicwb.lake.store.names import Name
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    from omicwb.lake.iceberg.mirror import Published

log = logging.getLogger("omicwb")

Opener = Callable[[str], list[LakeTable]]
"""Opens the tables that a name now means."""


def load_mirror() -> ModuleType:
    """Import the module that needs pyiceberg, or say how to install that."""
    try:
        from omicwb.lake.iceberg import mirror
    except ImportError:
        raise UsageError("Iceberg tables need pyiceberg: pip install '.[iceberg]'") from None
    return mirror


def update(publication: Publication, open_tables: Opener, progress: bool) -> "Published":
    """Bring one Iceberg table up to date."""
    published: Published = load_mirror().update(
        publication, lambda: open_tables(publication.name), progress
    )
    return published


def follow(lake: str, key: Name, open_tables: Opener) -> None:
    """Update the Iceberg tables that show a table which has just been committed.

    That commit stands whatever befalls them, so a failure is only reported.
    """
    try:
        for name in publications.names(lake, key):
            update(Publication.read(lake, name), open_tables, progress=False)
    except OmicwbError as error:
        log.warning(
            "%s is stored, but its Iceberg table still has the older rows: %s. Afterwards, run"
            " `omicwb lake publish`.",
            key,
            error,
        )


def needed_files(lake: str, name: str) -> set[str] | None:
    """List the files that a published name's Iceberg table needs, or None if that is unknown."""
    try:
        needed: set[str] = load_mirror().needed_files(Publication.read(lake, name))
    except OmicwbError as error:
        log.warning("The older files of %s are kept, as Iceberg may need them: %s.", name, error)
        return None
    return needed


def unneeded(lake: str, key: Name, folders: list[str]) -> list[str]:
    """Pick those of a table's folders in which no Iceberg table has a file."""
    for name in publications.names(lake, key) if folders else ():
        needed = needed_files(lake, name)
        if needed is None:
            return []
        in_use = {url.rpartition("/")[0] for url in needed}
        folders = [folder for folder in folders if folder not in in_use]
    return folders
