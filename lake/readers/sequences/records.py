"""Read whole records, with their titles and qualities, in batches of Arrow arrays."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.clusters.prefetch import read_ahead
from omicwb.errors import InputError
from omicwb.kernels import layout as L
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.parser import FASTA, WholeParser
from omicwb.lake.readers.sequences.reader import ReadOptions, open_text
from omicwb.lake.readers.sequences.sources import Source

BATCH_BYTES = 4 << 20
_BATCHES_AHEAD = 1
_DEFAULTS = ReadOptions()


def pack(offsets: NDArray[np.int64], data: NDArray[np.uint8]) -> pa.Array:
    """Make an Arrow array over offsets and bytes, with no copy."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data[: offsets[-1]])]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def unpack(column: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Give the offsets, from 0, and the bytes of a column."""
    _, ends, data = column.buffers()
    offsets = np.frombuffer(ends, np.int64, len(column) + 1, 8 * column.offset)
    return offsets - offsets[0], np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]


def _joined(*parts: bytes | pa.Array) -> NDArray[np.uint8]:
    # `pa.scalar` would import pandas, which takes longer than a small job.
    columns = [
        pack(np.array([0, len(p)]), np.frombuffer(p, np.uint8))[0] if isinstance(p, bytes) else p
        for p in (*parts, b"")
    ]
    return unpack(pc.binary_join_element_wise(*columns))[1]


@dataclass(frozen=True)
class Records:
    """Consecutive records of one source. Each column is a `large_binary` array."""

    titles: pa.Array
    sequences: pa.Array
    qualities: pa.Array | None = None
    first: int = 0
    """How many records of the source came before these."""
    starts: pa.Array | None = None
    """If long sequences are cut, the place of each piece's first letter in its sequence."""

    def __len__(self) -> int:
        return len(self.titles)

    def _changed(self, change: Callable[[pa.Array], pa.Array]) -> "Records":
        qualities = None if self.qualities is None else change(self.qualities)
        starts = None if self.starts is None else change(self.starts)
        return Records(change(self.titles), change(self.sequences), qualities, self.first, starts)

    def __getitem__(self, rows: slice) -> "Records":
        first = self.first + rows.indices(len(self))[0]
        return replace(self._changed(lambda column: column[rows]), first=first)

    def filter(self, mask: NDArray[np.bool_]) -> "Records":
        """Keep the records that `mask` marks."""
        kept = frames.from_numpy(mask)
        return self._changed(lambda column: column.filter(kept))

    def _title_part(self, pattern: str) -> pa.Array:
        part = pc.extract_regex(self.titles, pattern).field(0)
        try:
            return part.cast(pa.large_string())
        except pa.ArrowInvalid:
            text = [title.decode(errors="replace") for title in part.to_pylist()]
            return pa.array(text, pa.large_string())

    def ids(self) -> pa.Array:
        """Give each title up to its first blank, as text."""
        return self._title_part(r"^\s*(?P<id>\S*)")

    def descriptions(self) -> pa.Array:
        """Give each title after its id, as text."""
        return self._title_part(r"^\s*\S*\s*(?P<rest>.*?)\s*$")

    def letters(self) -> tuple[NDArray[np.uint8], int]:
        """Give the sequences as `Reader` does: each after a line feed, then padding."""
        text = _joined(b"\n", self.sequences)
        return np.concatenate([text, np.zeros(L.PADDING, np.uint8)]), len(text)

    def text(self) -> pa.Buffer:
        """Write FASTQ if there are qualities, or else FASTA with a line for each sequence."""
        parts: list[Any] = [b">", self.titles, b"\n", self.sequences]
        if self.qualities is not None:
            parts = [b"@", *parts[1:], b"\n+\n", self.qualities]
        return pa.py_buffer(_joined(*parts, b"\n"))


def read_records(
    source: Source, options: ReadOptions = _DEFAULTS, batch_bytes: int = BATCH_BYTES
) -> Generator[Records, None, None]:
    """Read the records of a source in order. A batch is never empty."""
    with (
        files.explained(f"read {source.name}", kind=InputError),
        open_text(source, options, whole_records=True) as text,
    ):
        if text.marker is None:
            return
        parser = WholeParser(source.name, text.marker, batch_bytes + 2 * options.block_size)
        may_cut = options.cuts_records and text.marker == FASTA
        first = start = 0
        for block in chain(filter(None, text.blocks), [b""]):
            if block:
                parser.feed(block)
            else:
                parser.finish()
            if block and parser.size < batch_bytes:
                continue
            held = parser.unfinished_letters
            cuts = may_cut and bool(block) and held > batch_bytes + options.overlap
            if not (columns := parser.take(not block, options.overlap if cuts else None)):
                continue
            batch = replace(Records(*(pack(*column) for column in columns)), first=first)
            first += len(batch) - 1 if cuts else len(batch)  # a record that is cut comes again
            if options.cuts_records:
                starts = np.zeros(len(batch), np.int64)
                starts[0] = start
                start = int(starts[-1]) + held - options.overlap if cuts else 0
                batch = replace(batch, qualities=None, starts=frames.from_numpy(starts))
            yield batch


def _parsed_ahead(
    source: Source, options: ReadOptions, batch_bytes: int
) -> Generator[Records, None, None]:
    """Read records, on another thread if there is one. None could be called off a silent pipe."""
    is_ahead = options.threads > 1 and source.size is not None
    with contextlib.closing(read_records(source, options, batch_bytes)) as batches:
        yield from read_ahead(batches, _BATCHES_AHEAD) if is_ahead else batches


def in_step(
    sources: Sequence[Source], options: ReadOptions = _DEFAULTS, batch_bytes: int = BATCH_BYTES
) -> Generator[tuple[Records, ...], None, None]:
    """Read files of mates together, as batches of equal length."""
    with contextlib.ExitStack() as stack:
        readers = [
            stack.enter_context(contextlib.closing(_parsed_ahead(source, options, batch_bytes)))
            for source in sources
        ]
        held: list[Any] = [()] * len(sources)
        done = 0
        while True:
            held = [batch or next(reader, ()) for batch, reader in zip(held, readers, strict=True)]
            lengths = [len(batch) for batch in held]
            if not any(lengths):
                return
            count = min(lengths)
            if not count:
                short = sources[lengths.index(0)].name
                long = sources[lengths.index(max(lengths))].name
                raise InputError(
                    f"{short} ends after {done:,} records, but {long} has more;"
                    " give files that hold the two mates of the same reads"
                )
            yield tuple(batch[:count] for batch in held)
            held = [batch[count:] for batch in held]
            done += count
