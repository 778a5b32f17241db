"""Give DuckDB the parts of a table, verified. It checks no checksum itself, not even Parquet's."""

import contextlib
import datetime
import functools
import glob
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from omicwb.errors import StorageError
from omicwb.lake.fs import files
from omicwb.lake.store.table import PartFile
from omicwb.lake.store.verified_file import CheckedFile

PROTOCOL = "lake"
SMALL_TABLE_BYTES = 128 << 20
"""Local parts up to this total are verified whole, which costs less than serving their ranges."""

_numbers = itertools.count()
_served: dict[str, tuple[PartFile, list[StorageError]]] = {}
"""By path, each part that a running query may read, and the failures of that query's reads."""


@functools.cache
def _file_system() -> Any:
    from fsspec import AbstractFileSystem

    class ServedFiles(AbstractFileSystem):
        """Opens the served parts, and answers from the manifest what s3fs would ask the store."""

        protocol = PROTOCOL
        cachable = False

        def _find(self, path: str) -> tuple[PartFile, list[StorageError]]:
            try:
                return _served[self._strip_protocol(path)]
            except KeyError:
                raise FileNotFoundError(path) from None

        def info(self, path: str, **options: Any) -> dict[str, Any]:
            file, _ = self._find(path)
            return {"name": self._strip_protocol(path), "type": "file", "size": file.part.bytes}

        def modified(self, path: str) -> datetime.datetime:
            return datetime.datetime.fromtimestamp(0, datetime.UTC)

        def _open(self, path: str, mode: str = "rb", *args: Any, **options: Any) -> CheckedFile:
            if mode != "rb":
                raise PermissionError(f"{path} can only be read")
            file, failures = self._find(path)
            try:
                return CheckedFile(file.url, file.part, failures)
            except StorageError as error:
                failures.append(error)
                raise

    return ServedFiles()


@contextlib.contextmanager
def served(connection: Any, parts: Sequence[PartFile], lazily: bool = False) -> Iterator[list[str]]:
    """Give the URLs by which a query reads `parts`. Leaving raises any failure to read them.

    `lazily` verifies each read as it happens, however small the parts are.
    """
    is_small = sum(file.part.bytes for file in parts) <= SMALL_TABLE_BYTES
    if is_small and not lazily and not any(files.is_remote(file.url) for file in parts):
        for file in parts:
            file.verify_once()
        yield [glob.escape(file.url) for file in parts]
        return
    if not connection.filesystem_is_registered(PROTOCOL):
        connection.register_filesystem(_file_system())
    failures: list[StorageError] = []
    paths = {f"{next(_numbers)}/{file.part.path}": (file, failures) for file in parts}
    _served.update(paths)
    try:
        yield [f"{PROTOCOL}://{path}" for path in paths]
    except Exception:
        if failures:
            raise failures[0] from None
        raise
    finally:
        for path in paths:
            del _served[path]
