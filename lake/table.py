"""Read a committed table."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from omicwb.errors import StorageError
from omicwb.lake import files, manifest
from omicwb.lake.manifest import Manifest, Part

if TYPE_CHECKING:
    import pyarrow.parquet as pq


@dataclass(frozen=True)
class PartFile:
    """A part and where it is: all that a task needs to read it."""

    url: str
    part: Part

    def damaged(self, cause: object) -> StorageError:
        return StorageError(
            files.redact(f"{self.url} is damaged ({cause}); restore the table or make it again")
        )

    @contextlib.contextmanager
    def open(self) -> Iterator["pq.ParquetFile"]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with files.explained(
            f"read {self.url}", "the table was damaged, or replaced since it was opened"
        ):
            source = (
                files.open_read(self.url)
                if files.is_remote(self.url)
                else pa.OSFile(os.fsencode(self.url))
            )
            try:
                with source:
                    yield pq.ParquetFile(source, pre_buffer=files.is_remote(self.url))
            except pa.ArrowException as error:
                raise self.damaged(error) from None

    def verify(self) -> None:
        from omicwb.lake.parts import measure

        if measure(self.url) != (self.part.bytes, self.part.crc32):
            raise self.damaged("its checksum does not match")


@dataclass(frozen=True)
class Table:
    """A table as of one commit."""

    url: str
    manifest: Manifest

    @classmethod
    def open(cls, path: files.PathLike) -> "Table":
        url, name = files.resolve(path), files.redact(os.fspath(path))
        with files.explained(f"read {name}"):
            if number := manifest.current_number(url):
                return cls(url, manifest.read(url, number))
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
        if location := self.manifest.properties.get("location"):  # registered where they lie
            return [PartFile(f"{location}/{x.properties['file']}", x) for x in self.manifest.parts]
        return [PartFile(f"{self.url}/{part.path}", part) for part in self.manifest.parts]
