"""Write one Parquet file of a table."""

import contextlib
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


class _Sink:
    """Measures and checksums the bytes on their way to a file."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size, self.crc32 = file, 0, 0

    def write(self, data: Any) -> None:
        self._file.write(data)
        self.size += len(data)
        self.crc32 = crc32(data, self.crc32)


class PartWriter:
    def __init__(self, path: str, sink: _Sink, parquet: Any) -> None:
        self._path, self._sink, self._parquet = path, sink, parquet
        self._rows = 0

    def write(self, rows: "pa.Table") -> None:
        """Write one row group."""
        self._parquet.write_table(rows, row_group_size=max(len(rows), 1))
        self._rows += len(rows)

    def finish(self, footer: dict[str, str], properties: dict[str, Any]) -> Part:
        """Close the file with `footer` as its key-value metadata; describe it for the manifest."""
        self._parquet.add_key_value_metadata(footer)
        self._parquet.close()
        return Part(self._path, self._sink.size, self._rows, self._sink.crc32, properties)


@contextlib.contextmanager
def write_part(
    destination: Destination, number: int, schema: "pa.Schema", **options: Any
) -> Iterator[PartWriter]:
    """Writing a part again replaces it. `options` go to pyarrow's `ParquetWriter`."""
    import pyarrow.parquet as pq

    name = f"part-{number:06d}.parquet"
    url = f"{destination.folder}/{name}"
    with files.explained(f"write {url}"), files.open_write(url, destination.durable) as file:
        sink = _Sink(file)
        parquet = pq.ParquetWriter(sink, schema, **options)
        try:
            yield PartWriter(f"{destination.final_name}/{name}", sink, parquet)
        finally:
            with contextlib.suppress(Exception):
                parquet.close()
