"""Write one file of a table."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO

from omicwb.lake.fs import files
from omicwb.lake.store.checksums import Tally
from omicwb.lake.store.manifest import Part

if TYPE_CHECKING:
    import pyarrow as pa

UNCOMMITTED = ".uncommitted"
MEASURED_SPAN = 1 << 16


@dataclass(frozen=True)
class Destination:
    """Where a run's parts are written, and the name that the folder has once committed."""

    folder: str
    final_name: str
    durable: bool

    def url_of(self, name: str) -> str:
        """Give the URL at which the file `name` lies until the run is committed.

        In a hidden run folder it lacks its extension, by which other tools' globs would find it.
        """
        is_hidden = os.path.basename(self.folder) == f"_{self.final_name}"
        is_rows = name.endswith((".parquet", ".orc"))
        return f"{self.folder}/{name}{UNCOMMITTED if is_hidden and is_rows else ''}"

    def reveal(self) -> None:
        """Give a local run's finished files their own names, just before its commit."""
        for folder, _, names in os.walk(self.folder):
            for name in names:
                if name.endswith(UNCOMMITTED):
                    os.rename(f"{folder}/{name}", f"{folder}/{name.removesuffix(UNCOMMITTED)}")


class Sink(Tally):
    """A file that measures and checksums the bytes on their way to `url`."""

    closed = False

    def __init__(self, file: BinaryIO, url: str, path: str) -> None:
        super().__init__()
        self._file, self.url, self._path = file, url, path

    def write(self, data: Any, cuts: Iterable[int] = ()) -> int:
        """Write `data`. `cuts` are the offsets in it at which a reader may start or stop."""
        self._file.write(data)
        self.add(data, cuts)
        return len(data)

    def flush(self) -> None:
        """Do nothing, as the file is flushed when it is whole."""

    def close(self) -> None:
        """Do nothing. Libraries close what they write to, but `write_file` closes this file."""

    def part(self, rows: int = 0, **properties: Any) -> Part:
        """Describe what was written, for the manifest."""
        return Part(self._path, self.size, rows, self.crc32, self.properties() | properties)


@contextlib.contextmanager
def write_file(destination: Destination, name: str) -> Iterator[Sink]:
    """Open any file of a run for writing. Writing it again replaces it."""
    name = "/".join(re.sub(r"^\W|[^\w.=-]", "_", word, flags=re.A) for word in name.split("/"))
    url = destination.url_of(name)
    with files.explained(f"write {url}"):
        if "/" in name and os.path.isdir(destination.folder):
            files.make_folder(url.rpartition("/")[0])
        with files.open_write(url, destination.durable) as file:
            yield Sink(file, url, f"{destination.final_name}/{name}")


def measure(url: str, copy: BinaryIO | None = None) -> Tally:
    """Read a file for its size and checksums, and write it to `copy` if there is one."""
    tally = Tally()
    with files.explained(f"read {url}"), files.open_read(url, sequential=True) as file:
        while block := file.read(4 * MEASURED_SPAN):
            tally.add(block, range(MEASURED_SPAN, len(block), MEASURED_SPAN))
            if copy:
                copy.write(block)
    return tally


def part_name(number: int) -> str:
    """Name a Parquet part."""
    return f"part-{number:06d}.parquet"


class PartWriter:
    """A Parquet part that is being written."""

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
    """Open a Parquet part for writing. `options` go to pyarrow's `ParquetWriter`."""
    import pyarrow.parquet as pq

    with write_file(destination, part_name(number)) as sink:
        parquet = pq.ParquetWriter(sink, schema, **options)
        try:
            yield PartWriter(sink, parquet)
        finally:
            with contextlib.suppress(Exception):
                parquet.close()
