"""Read a committed table."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from omicwb.errors import StorageError
from omicwb.lake.fs import files
from omicwb.lake.store import manifest, verified_file
from omicwb.lake.store.manifest import Manifest, Part
from omicwb.lake.store.parts import measure

if TYPE_CHECKING:
    import pyarrow.parquet as pq

TRUSTED_SECONDS = 60  # after which a disk may have damaged a file without changing its stamp
CLOCK_TICK_SECONDS = 0.05  # within which a file may be written again and keep its stamp

_verified: dict[tuple[object, ...], float] = {}
"""When this process last verified each file, by its URL, checksum and stamp."""


@dataclass(frozen=True)
class PartFile:
    """A part and where it is: all that a task needs to read it."""

    url: str
    part: Part

    def damaged(self, cause: object) -> StorageError:
        """Make the error that says that this file is damaged."""
        return verified_file.damaged(self.url, cause)

    @contextlib.contextmanager
    def reading(self) -> Iterator[verified_file.CheckedFile]:
        """Open the file for Arrow, with every read verified."""
        import pyarrow as pa

        failures: list[StorageError] = []
        try:
            with verified_file.CheckedFile(self.url, self.part, failures) as source:
                yield source
        except (pa.ArrowException, OSError) as error:
            raise (failures[0] if failures else self.damaged(error)) from None

    @contextlib.contextmanager
    def open(self) -> Iterator["pq.ParquetFile"]:
        """Open a Parquet part, with every read verified."""
        import pyarrow.parquet as pq

        with self.reading() as source:
            yield pq.ParquetFile(source, pre_buffer=source.is_remote)

    def verify(self) -> None:
        """Read the whole file, and raise unless it is what was committed."""
        tally = measure(self.url)
        if (tally.size, tally.crc32) != (self.part.bytes, self.part.crc32):
            raise self.damaged(verified_file.MISMATCH)

    def verify_once(self) -> None:
        """Verify a file that a library opens itself, unless that was done a moment ago."""
        with files.explained(f"read {self.url}", verified_file.REMEDY):
            stamp: Any = files.stamp(self.url)
        state, now = (self.url, self.part.crc32, stamp), time.time()
        if now - _verified.get(state, 0) < TRUSTED_SECONDS:
            return
        self.verify()
        if files.is_remote(self.url) or now - stamp[-1] / 1e9 > CLOCK_TICK_SECONDS:
            _verified[state] = now


@dataclass(frozen=True)
class Table:
    """A table as of one commit."""

    url: str
    manifest: Manifest

    @classmethod
    def open(cls, path: files.PathLike) -> "Table":
        """Open a table's newest commit, or say why the path is no table."""
        url, name = files.resolve(path), files.redact(os.fspath(path))
        with files.explained(f"read {name}"):
            if table := committed(url):
                return table
            if files.exists(url) and not files.is_folder(url):
                raise StorageError(
                    f"{name} is a file, not a table; `omicwb kmers count` makes a table of"
                    " sequences, and `omicwb kmers import` of counts"
                )
            if files.exists(url):
                raise StorageError(f"{name} is not a finished omicwb table: it has no manifest")
        raise StorageError(f"{name} does not exist")

    @property
    def parts(self) -> list[PartFile]:
        """Its files. Those of a registered table lie outside its folder."""
        parts = self.manifest.parts
        if location := self.manifest.properties.get("location"):
            return [PartFile(f"{location}/{part.properties['file']}", part) for part in parts]
        return [PartFile(f"{self.url}/{part.path}", part) for part in parts]


def committed(url: str) -> Table | None:
    """Open the table in a folder, or give None if nothing has been committed there."""
    with files.explained(f"read {url}"):
        number = manifest.current_number(url)
        return Table(url, manifest.read(url, number)) if number else None
