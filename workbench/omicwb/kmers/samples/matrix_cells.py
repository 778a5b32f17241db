"""Store and read the cells of a matrix: k-mer, sample and count, in row groups by place."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from omicwb.clusters.prefetch import map_ahead
from omicwb.errors import StorageError, refuse_newer
from omicwb.kmers.model.rows import FOOTER_KEY, Rows
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.samples.kmer_groups import Grouped
from omicwb.kmers.samples.sets import known_samples, metadata_frame
from omicwb.lake.arrow import frames
from omicwb.lake.fs.files import redact
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination, write_part
from omicwb.lake.store.table import PartFile, Table

if TYPE_CHECKING:
    import pandas as pd

Ints = NDArray[np.int64]

KIND = "kmer-matrix"
VERSION = 1

_SAMPLE = pa.dictionary(pa.int32(), pa.string())
_PARQUET_OPTIONS: dict[str, Any] = {
    "compression": "none",
    "use_dictionary": ["sample", "count"],
    "write_statistics": False,
    "write_batch_size": 1 << 14,
    "store_schema": False,  # so that every reader gives `sample` as plain text
}


def schema(spec: Spec, sample: pa.DataType = _SAMPLE) -> pa.Schema:
    """Give the columns of a matrix's files."""
    return spec.schema.insert(1, pa.field("sample", sample, False))


def write_cells(
    spec: Spec,
    names: Sequence[str],
    groups: Iterable[tuple[int, Grouped]],
    places: tuple[int, int],
    destination: Destination,
    number: int,
) -> Part:
    """Write a part, with a row group for each of `groups`, which come after their last places."""
    listing = []
    first = places[0]
    kmers = 0
    dictionary = frames.array(names, pa.string())
    with write_part(destination, number, schema(spec), **_PARQUET_OPTIONS) as part:
        for last, group in groups:
            size = len(group.counts)
            if not size:
                continue
            rows = Rows(spec, np.repeat(group.kmers, np.diff(group.starts)), group.counts)
            buffers = [None, pa.py_buffer(group.samples)]
            samples = pa.DictionaryArray.from_buffers(_SAMPLE, size, buffers, dictionary)
            part.write(rows.to_arrow().add_column(1, schema(spec).field(1), samples))
            checksum = crc32(group.samples, rows.checksum())
            listing.append([f"{first:016x}", f"{last:016x}", size, checksum, len(group.kmers)])
            first = last + 1
            kmers += len(group.kmers)
        properties = {"first": f"{places[0]:016x}", "last": f"{places[1]:016x}"}
        return part.finish({FOOTER_KEY: json.dumps(listing)}, properties | {"kmers": kmers})


class Block(NamedTuple):
    """A row group: all cells of the `kmers` k-mers from place `first` to `last`."""

    file: PartFile
    number: int
    first: int
    last: int
    kmers: int


def list_blocks(file: PartFile) -> list[Block]:
    """List the row groups of a part, from its footer."""
    with file.open() as parquet:
        try:
            listing = json.loads(parquet.metadata.metadata[FOOTER_KEY.encode()])
            blocks = [
                Block(file, number, int(first, 16), int(last, 16), kmers)
                for number, (first, last, _, _, kmers) in enumerate(listing)
            ]
            if sum(block.kmers for block in blocks) != file.part.properties["kmers"]:
                raise ValueError("it is not the file that the manifest lists")
        except (ValueError, KeyError, TypeError) as error:
            raise file.damaged(error) from None
    return blocks


@dataclass(frozen=True)
class CellReader:
    """A reader of blocks, which spreads them over the columns of the `chosen` samples."""

    spec: Spec
    names: list[str]
    chosen: list[str]

    def read(self, block: Block) -> Grouped:
        """Read a block's cells, with each sample as its number in `names`."""
        with block.file.open() as parquet:
            table = parquet.read_row_group(block.number, use_threads=False)
        rows = Rows.from_arrow(self.spec, table)
        column = table["sample"].combine_chunks().dictionary_encode()
        numbers = {name: i for i, name in enumerate(self.names)}
        known = [numbers[name] for name in column.dictionary.to_pylist()]
        indices: NDArray[Any] = np.from_dlpack(column.indices)
        samples = np.array(known, np.uint32)[indices]
        starts = np.flatnonzero(np.r_[True, rows.kmers[1:] != rows.kmers[:-1], True])
        return Grouped(rows.kmers[starts[:-1]], starts, samples, rows.counts)

    def spread(self, cells: Grouped, kmers: Ints, dense: Ints, rows: Ints) -> None:
        """Put the counts of some of a block's k-mers, given by number, into `rows` of `dense`."""
        numbers = {name: i for i, name in enumerate(self.names)}
        column_of = np.full(len(self.names), -1)
        column_of[[numbers[name] for name in self.chosen]] = range(len(self.chosen))
        starts: Ints = cells.starts[kmers]
        sizes = cells.starts[kmers + 1] - starts
        # The cells of each k-mer in turn: its range of cells, end to end with the others'.
        offsets = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        picks: Ints = np.arange(len(offsets)) + offsets
        columns = column_of[cells.samples[picks]]
        wanted = columns >= 0
        dense[np.repeat(rows, sizes)[wanted], columns[wanted]] = cells.counts[picks[wanted]]


class StoredMatrix:
    """A matrix as of one commit: the base of `KmerMatrix`, and what its converters take."""

    def __init__(self, table: Table) -> None:
        name = redact(table.url)
        if table.manifest.kind != KIND:
            raise StorageError(f"{name} holds {table.manifest.kind}, not a matrix")
        properties = table.manifest.properties
        refuse_newer(f"the matrix {name}", properties["version"], VERSION)
        self.table = table
        self.path = table.url
        self.spec = Spec.of(properties, name)
        self.k = self.spec.k
        self.alphabet = self.spec.alphabet
        self.canonical = self.spec.canonical
        self.scaled: int = properties["scaled"]
        self._metadata = {sample["name"]: sample["metadata"] for sample in properties["samples"]}
        self.samples: list[str] = list(self._metadata)

    @property
    def metadata(self) -> "pd.DataFrame":
        """The sheet's other columns, with a row for each sample."""
        return metadata_frame(self._metadata)

    def blocks(self) -> list[Block]:
        """List every row group, in the order of their places."""
        return list(chain.from_iterable(map_ahead(list_blocks, self.table.parts, 16, 64)))

    def reader(self, samples: Iterable[str] | None) -> CellReader:
        """Make a reader for some samples, or for all."""
        asked = self.samples if samples is None else samples
        return CellReader(self.spec, self.samples, known_samples(asked, self.samples, self.path))
