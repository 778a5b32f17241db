"""Write one file of a table."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO

from isal.isal_zlib import crc32

from omicwb.lake import files
from omicwb.lake.manifest import Part

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Destination:
    """Where a run's parts are written, and the name that the folder has once committed."""

    folder: str
    final_name: str
    durable: bool


class Sink:
    """Measures and checksums the bytes on their way to the file at `url`."""

    closed = False

    def __init__(self, file: BinaryIO, url: str, path: str) -> None:
        self._file, self.url, self._path = file, url, path
        self.size = self.crc32 = 0

    def write(self, data: Any) -> int:
        self._file.write(data)
        self.size += len(data)
        self.crc32 = crc32(data, self.crc32)
        return len(data)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        """Libraries close what they write to, but the file is `write_file`'s to close."""

    def part(self, rows: int = 0, **properties: Any) -> Part:
        return Part(self._path, self.size, rows, self.crc32, properties)


@contextlib.contextmanager
def write_file(destination: Destination, name: str) -> Iterator[Sink]:
    """Any file of a run. Writing it again replaces it."""
    name = "/".join(re.sub(r"^\W|[^\w.=-]", "_", word, flags=re.A) for word in name.split("/"))
    url = f"{destination.folder}/{name}"
    with files.explained(f"write {url}"):
        if "/" in name and os.path.isdir(destination.folder):
            files.make_folder(url.rpartition("/")[0])
        with files.open_write(url, destination.durable) as file:
            yield Sink(file, url, f"{destination.final_name}/{name}")


def measure(url: str) -> tuple[int, int]:
    """The size and checksum of a file."""
    size = checksum = 0
    with files.explained(f"read {url}"), files.open_read(url, sequential=True) as file:
        while block := file.read(1 << 20):
            size, checksum = size + len(block), crc32(block, checksum)
    return size, checksum


class PartWriter:
    def __init__(self, sink: Sink, parquet: Any) -> None:
        self._sink, self._parquet = sink, parquet
        self._rows = 0

    def write(self, rows: "pa.Table") -> None:
        """Write one row group."""
        self._parquet.write_table(rows, row_group_size=max(len(rows), 1))
        self._rows += len(rows)

    def finish(self, footer: dict[str, str], properties: dict[str, Any]) -> Part:
        """Close the file with `footer` as its key-value metadata; describe it for the manifest."""
        self._parquet.add_key_value_metadata(footer)
        self._parquet.close()
        return self._sink.part(self._rows, **properties)


@contextlib.contextmanager
def write_part(
    destination: Destination, number: int, schema: "pa.Schema", **options: Any
) -> Iterator[PartWriter]:
    """Writing a part again replaces it. `options` go to pyarrow's `ParquetWriter`."""
    import pyarrow.parquet as pq

    with write_file(destination, f"part-{number:06d}.parquet") as sink:
        parquet = pq.ParquetWriter(sink, schema, **options)
        try:
            yield PartWriter(sink, parquet)
        finally:
            with contextlib.suppress(Exception):
                parquet.close()
