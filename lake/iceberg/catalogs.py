"""Connect to an Iceberg catalog through pyiceberg."""

import contextlib
from collections.abc import Iterator

from pyiceberg.catalog import Catalog, list_catalogs, load_catalog
from pyiceberg.io import FileIO, InputFile, OutputFile
from pyiceberg.io.fsspec import FsspecInputFile, FsspecOutputFile

from omicwb.errors import OmicwbError, StorageError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.iceberg.publications import GLUE, Publication

CATALOG_NAME = "omicwb"  # under which a SQL catalog that was given by its URL lists the tables


class LakeFiles(FileIO):
    """Lets pyiceberg reach files as the lake does, with the same endpoint and keys."""

    def new_input(self, location: str) -> InputFile:
        """Name a file to read."""
        return FsspecInputFile(location, files.store(location))

    def new_output(self, location: str) -> OutputFile:
        """Name a file to write."""
        files.make_folder(url_of(location).rpartition("/")[0])
        return FsspecOutputFile(location, files.store(location))

    def delete(self, location: str | InputFile | OutputFile) -> None:
        """Remove a file."""
        files.remove(url_of(location if isinstance(location, str) else location.location))


def location_of(url: str) -> str:
    """Spell a file's URL or path as Iceberg does."""
    return url if files.is_remote(url) else f"file://{url}"


def url_of(location: str) -> str:
    """Undo `location_of`."""
    return location.removeprefix("file://")


def _load(address: str) -> Catalog:
    settings = {"py-io-impl": f"{__name__}.{LakeFiles.__name__}"}
    if "://" in address:
        return load_catalog(CATALOG_NAME, uri=address, **settings)
    if address.lower() in list_catalogs():
        return load_catalog(address, **settings)
    if address == GLUE:
        return load_catalog(GLUE, type=GLUE, **settings)
    raise UsageError(f"no .pyiceberg.yaml names a catalog {address}; check --catalog")


@contextlib.contextmanager
def connected(publication: Publication) -> Iterator[Catalog]:
    """Open a publication's catalog. Each kind has its own errors, which become one of ours."""
    try:
        with _load(publication.catalog) as catalog:
            yield catalog
    except OmicwbError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        message = f"cannot use {publication.table} in the catalog {publication.catalog}: {cause}"
        raise StorageError(files.redact(message)) from None
