"""The stored cells of a matrix: rows of k-mer, sample and count, in row groups by place."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from omicwb.kmers.model.rows import FOOTER_KEY, Rows
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.samples.kmer_groups import Grouped
from omicwb.lake.arrow import frames
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination, write_part
from omicwb.lake.store.table import PartFile

Ints = NDArray[np.int64]

_SAMPLE = pa.dictionary(pa.int32(), pa.string())


def schema(spec: Spec, sample: pa.DataType = _SAMPLE) -> pa.Schema:
    return spec.schema.insert(1, pa.field("sample", sample, False))


def _checksum(rows: Rows, samples: NDArray[np.uint32]) -> int:
    return crc32(samples, rows.checksum())


def write_cells(
    spec: Spec,
    names: Sequence[str],
    groups: Iterable[tuple[int, Grouped]],
    places: tuple[int, int],
    destination: Destination,
    number: int,
) -> Part:
    """`groups` come with their last places, in order."""
    listing: list[list[Any]] = []
    first, dictionary = places[0], frames.array(names, pa.string())
    options = {
        "compression": "none",
        "use_dictionary": ["sample", "count"],
        "write_statistics": False,
        "write_batch_size": 1 << 14,
        "store_schema": False,  # so that every reader gives `sample` as plain text
    }
    with write_part(destination, number, schema(spec), **options) as part:
        for last, group in groups:
            if size := len(group.counts):
                rows = Rows(spec, np.repeat(group.kmers, np.diff(group.starts)), group.counts)
                buffers = [None, pa.py_buffer(group.samples)]
                samples = pa.DictionaryArray.from_buffers(_SAMPLE, size, buffers, dictionary)
                part.write(rows.to_arrow().add_column(1, schema(spec).field(1), samples))
                checksum = _checksum(rows, group.samples)
                listing.append([f"{first:016x}", f"{last:016x}", size, checksum, len(group.kmers)])
                first = last + 1
        properties = {"first": f"{places[0]:016x}", "last": f"{places[1]:016x}"}
        kmers = sum(row[-1] for row in listing)
        return part.finish({FOOTER_KEY: json.dumps(listing)}, properties | {"kmers": kmers})


class Block(NamedTuple):
    """A row group: all cells of the `kmers` k-mers from place `first` to `last`."""

    file: PartFile
    number: int
    first: int
    last: int
    crc32: int
    kmers: int


def list_blocks(file: PartFile) -> list[Block]:
    with file.open() as parquet:
        try:
            listing = json.loads(parquet.metadata.metadata[FOOTER_KEY.encode()])
            blocks = [
                Block(file, number, int(first, 16), int(last, 16), checksum, kmers)
                for number, (first, last, _, checksum, kmers) in enumerate(listing)
            ]
            if sum(block.kmers for block in blocks) != file.part.properties["kmers"]:
                raise ValueError("it is not the file that the manifest lists")
        except (ValueError, KeyError, TypeError) as error:
            raise file.damaged(error) from None
    return blocks


@dataclass(frozen=True)
class CellReader:
    """Reads blocks, and spreads them out over the columns of the `chosen` samples."""

    spec: Spec
    names: list[str]
    chosen: list[str]

    def read(self, block: Block) -> Grouped:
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
        columns, numbers = np.full(len(self.names), -1), {x: i for i, x in enumerate(self.names)}
        columns[[numbers[name] for name in self.chosen]] = range(len(self.chosen))
        starts: Ints = cells.starts[kmers]
        sizes = cells.starts[kmers + 1] - starts
        at: Ints = np.arange(int(sizes.sum())) + np.repeat(
            starts - (np.cumsum(sizes) - sizes), sizes
        )
        to = columns[cells.samples[at]]
        wanted = to >= 0
        dense[np.repeat(rows, sizes)[wanted], to[wanted]] = cells.counts[at[wanted]]
