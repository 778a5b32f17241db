"""Begin, renew and end the publication of tables in an Iceberg catalog."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from omicwb.errors import ConflictError, OmicwbError, StorageError, UsageError
from omicwb.lake.catalog import Catalog
from omicwb.lake.fs.files import PathLike, redact
from omicwb.lake.iceberg import following, publications
from omicwb.lake.iceberg.publications import Publication
from omicwb.lake.store import names

if TYPE_CHECKING:
    from omicwb.lake.iceberg.mirror import Published


def _checked(name: str) -> str:
    namespace, word = names.split(name)
    if namespace in names.LOADED_ZONES:
        raise UsageError(f"{namespace} is not for queries; publish master.{word}")
    return f"{namespace}.{word}"


def _recorded(lake: Catalog, name: str) -> Publication:
    if name not in publications.names(lake.url):
        raise UsageError(f"{name} is not published; to publish it, give --catalog")
    return Publication.read(lake.url, name)


def _begin(lake: Catalog, publication: Publication, progress: bool) -> "Published":
    """Record the publication first, so that no commit removes a file that it is about to list."""
    name = publication.name
    lake.current(name)
    is_new = publication.create()
    if not is_new and (old := _recorded(lake, name)) != publication:
        raise ConflictError(
            f"{name} is already published as {old.table} in {redact(old.catalog)}; end that with"
            f" `omicwb lake unpublish {name}`"
        )
    try:
        return following.update(publication, lake.current, progress)
    except Exception:
        if is_new:
            _undo(publication)
        raise


def _undo(publication: Publication) -> None:
    """Leave no trace of a publication that could not begin."""
    with contextlib.suppress(OmicwbError):
        following.load_mirror().drop(publication)
    publication.delete()


def publish(
    lake: Catalog,
    tables: Sequence[str],
    catalog: PathLike | None,
    namespace: str | None,
    progress: bool,
) -> list["Published"]:
    """Publish tables in `catalog` or, without one, update those that are published."""
    lake.require()
    following.load_mirror()
    chosen = list(map(_checked, tables))
    if catalog is None:
        if namespace is not None:
            raise UsageError("--namespace is for a new publication; give --catalog too")
        known = [_recorded(lake, name) for name in chosen or publications.names(lake.url)]
        return [following.update(publication, lake.current, progress) for publication in known]
    if not chosen:
        raise UsageError("name the tables to publish, such as master.omnipath")
    address = publications.catalog_address(catalog)
    published = []
    for name in chosen:
        table = name if namespace is None else _checked(f"{namespace}.{name.partition('.')[2]}")
        published.append(_begin(lake, Publication(lake.url, name, address, table), progress))
    return published


def unpublish(lake: Catalog, name: str, force: bool) -> None:
    """Drop a name's Iceberg table. With `force`, end the publication even if that fails."""
    publication = _recorded(lake, _checked(name))
    try:
        following.load_mirror().drop(publication)
    except OmicwbError as error:
        if not force:
            raise StorageError(f"{error}; if the catalog is gone for good, use --force") from None
    publication.delete()
