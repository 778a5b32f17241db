"""Turn sequences into spill files of super-mers."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.sharing import share_with_idle_threads
from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.kernels.layout import PADDING, TALLY_PAGES
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle.plan import Sizes, tally_queue_room
from omicwb.kmers.shuffle.spill import Level, Shuffle, SpillWriter, read_bucket
from omicwb.lake.readers.sequences.ranges import uncut_size
from omicwb.lake.readers.sequences.reader import Chunks, Reader, ReadOptions
from omicwb.lake.readers.sequences.sources import Piece, Source
from omicwb.lake.scratch.receipts import Receipt

SAMPLE_LETTERS = 1 << 16
MOST_STREAM_THREADS = 16  # which split faster than any stream can be inflated and parsed
STREAM_BLOCK_FACTOR = 2  # larger blocks pass between threads, since each passage has a cost
MOST_BLOCKS_AHEAD = 64
QUEUE_SHARE = 1 / 3  # of the largest bucket, which makes a tenth of a task's memory


class AmountRead(NamedTuple):
    """What one piece of the source with this number held."""

    source: int
    records: int
    letters: int


@dataclass(frozen=True)
class Split:
    """What splitting made, and how many records and letters it read from each source."""

    shuffle: Shuffle
    kmers: int
    read: list[AmountRead]


def merge_splits(*splits: Split) -> Split:
    """Join the results of splitting tasks."""
    shuffle = Shuffle.merge(*(split.shuffle for split in splits))
    read = [amount for split in splits for amount in split.read]
    return Split(shuffle, sum(split.kmers for split in splits), read)


def refuse_protein(name: str, sample: bytes) -> None:
    """Refuse proteins that were given as DNA.

    A stray letter in DNA only ends a k-mer. In proteins, a third are no nucleotide code.
    """
    letters = sample.upper().translate(None, b"\n-.*~?")
    residues = len(letters) - len(letters.translate(None, b"EFIJLOPQZ"))
    bases = len(letters) - len(letters.translate(None, b"ACGTUNX"))
    if residues > len(letters) / 10 and bases < len(letters) * 0.6:
        raise InputError(f"{name} holds proteins, not DNA; count it with --alphabet protein")


def chunks(
    pieces: list[Piece],
    options: ReadOptions,
    spec: Spec,
    read: list[AmountRead] | None = None,
) -> Chunks:
    """Yield what `Reader` does, unless DNA begins like proteins. Each piece adds to `read`."""
    for piece in pieces:
        reader = Reader(piece, options)
        name = piece.source.name
        sample = b""
        is_sampling = spec.alphabet == "dna" and piece.start == 0
        for letters, size in reader:
            if is_sampling:
                new_letters = letters[options.overlap if sample else 0 : size]
                sample += new_letters[:SAMPLE_LETTERS].tobytes()
                is_sampling = len(sample) < SAMPLE_LETTERS
                if not is_sampling:
                    refuse_protein(name, sample[:SAMPLE_LETTERS])
            yield letters, size
        if is_sampling:
            refuse_protein(name, sample)
        if read is not None:
            read.append(AmountRead(piece.source.number, reader.records, reader.symbols))


def new_tally(size: int) -> tuple[NDArray[np.uint8], NDArray[np.uint32], NDArray[np.int64]]:
    """Allocate a tally's counters, the queues of its pages, and the length of each queue."""
    queues = np.empty(tally_queue_room(size), np.uint32)
    return np.zeros(size, np.uint8), queues, np.zeros(TALLY_PAGES if len(queues) else 0, np.int64)


def _spill(
    spec: Spec,
    sizes: Sizes,
    prefix: str,
    number: int,
    text: Iterator[tuple[NDArray[np.uint8], int]],
) -> Split:
    """Spill the super-mers of some chunks, into files named by `prefix` and `number`."""
    spill = SpillWriter(spec, Level.top(sizes.index_bits), f"{prefix}-{number}", sizes.run_records)
    if sizes.tally_bytes:
        kernel = spec.kernels("tally").tally
        settings = [spec.k, spec.m, spec.canonical, *new_tally(sizes.tally_bytes)]
    else:
        kernel, *settings = spec.cutter()
    for letters, size in text:
        spill.fill(kernel, letters, size, *settings)
    if sizes.tally_bytes:
        spill.fill(spec.kernels("tally").empty_tally, *settings)
    return Split(spill.close(), spill.kmers, [])


def _split_afresh(
    pieces: list[Piece], spec: Spec, options: ReadOptions, sizes: Sizes, prefix: str
) -> Split:
    """Split some pieces. One that is long because it could not be cut goes to idle threads too."""
    read: list[AmountRead] = []
    spill = partial(_spill, spec, sizes, prefix)
    threads = min(math.ceil(uncut_size(pieces[0]) / sizes.piece_bytes), MOST_STREAM_THREADS)
    if threads < 2 or options.threads < 2:
        return replace(spill(0, chunks(pieces, options, spec, read)), read=read)
    block_size = STREAM_BLOCK_FACTOR * options.block_size
    # Inflating is the slowest step, so it must not wait while spill files are written.
    room = int(QUEUE_SHARE * sizes.bucket_records * spec.record_bytes)
    ahead = min(max(room // block_size, options.blocks_ahead), MOST_BLOCKS_AHEAD)
    options = replace(options, block_size=block_size, blocks_ahead=ahead)
    with contextlib.closing(chunks(pieces, options, spec, read)) as lent:
        copies = ((letters[: size + PADDING].copy(), size) for letters, size in lent)
        splits = share_with_idle_threads(spill, copies, threads)
    return replace(merge_splits(*splits), read=read)


def split_pieces(
    pieces: list[Piece], spec: Spec, options: ReadOptions, sizes: Sizes, receipt: Receipt
) -> Split:
    """Spill the super-mers of some pieces, unless `receipt` shows that this is done."""
    level = Level.top(sizes.index_bits)
    if done := receipt.read():
        advance(sum(piece.stop - piece.start or piece.source.size or 0 for piece in pieces))
        spilled, kmers, amounts = done
        shuffle = Shuffle.decode(level, receipt, spilled)
        return Split(shuffle, kmers, [AmountRead(*amount) for amount in amounts])
    split = _split_afresh(pieces, spec, options, sizes, receipt.prefix)
    receipt.write([split.shuffle.encode(), split.kmers, split.read])
    return split


def check_source(source: Source, options: ReadOptions) -> None:
    """Read a source from its start, which finds its first fault and the line that it is on."""
    for _ in Reader(Piece(source), replace(options, overlap=0)):
        pass


def split_bucket(
    urls: list[str], spec: Spec, level: Level, bucket: int, sizes: Sizes, receipt: Receipt
) -> Shuffle:
    """Spill one bucket of some files again, over the buckets of the level inside it."""
    inner, kernels = level.inside(bucket), spec.kernels("buckets")
    if done := receipt.read():
        return Shuffle.decode(inner, receipt, done)
    capacity = max(sizes.run_records // 2, spec.longest_supermer)
    spill = SpillWriter(spec, inner, receipt.prefix, capacity)
    for records in read_bucket(spec, urls, level, bucket, sizes.run_records // 2):
        if inner.by_second_hash:
            spill.fill(kernels.shatter, records, spec.k, spec.canonical)
        else:
            spill.fill(kernels.copy_records, records)
        advance(len(records))
    shuffle = spill.close()
    receipt.write(shuffle.encode())
    return shuffle
