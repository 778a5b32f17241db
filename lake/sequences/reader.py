"""The letters of a piece of input, in chunks."""

import contextlib
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.lake import files
from omicwb.lake.sequences import alignments, blocks, ranges
from omicwb.lake.sequences.parser import FASTA, FASTQ, Parser, marker_of
from omicwb.lake.sequences.sources import Piece, Source

Chunks = Generator[tuple[NDArray[np.uint8], int], None, None]

_HEAD = 512
_MISTAKEN_FOR_READS = {
    rb"@(HD|SQ|RG|PG)\t": "is SAM text; convert it with `samtools fastq` or `samtools view -b`",
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text; save it as UTF-8",
    rb"PK\x03\x04": "is a zip archive; unpack it first",
    rb"(?s).{257}ustar[\0 ].*\0": "is a tar archive; unpack it first",
    rb"\x1f\x8b": "is compressed twice; unpack it once first",
}


@dataclass(frozen=True)
class ReadOptions:
    overlap: int = 0
    """Letters that each chunk, and each piece of a long sequence, shares with the next."""
    min_quality: int = 0
    reference: str | None = None
    spare_thread: bool = False
    block_size: int = blocks.BLOCK_SIZE


@contextlib.contextmanager
def open_text(
    source: Source, options: ReadOptions, whole_records: bool = False
) -> Iterator[tuple[int | None, Iterator[bytes]]]:
    """A source's record marker, or None if it is blank, and its FASTA or FASTQ in lent blocks."""
    with contextlib.ExitStack() as stack:
        raw = stack.enter_context(blocks.Raw(source, report=True))
        text = blocks.whole(raw, options.block_size, options.spare_thread)
        stack.callback(text.close)
        head = blocks.take(text, _HEAD)
        if head.startswith(alignments.MAGIC):
            quality = None if whole_records else options.min_quality > 0
            text = alignments.read_alignments(
                raw, chain([head], text), quality, options.reference, options.block_size
            )
            stack.callback(text.close)
            head = b""
        stack.callback(raw.abandon)
        while (marker := marker_of(head)) is None:
            if not (more := blocks.take(text, _HEAD + len(head))):
                yield None, text
                return
            head += more
        for magic, problem in _MISTAKEN_FOR_READS.items():
            if re.match(magic, head):
                raise InputError(f"{source.name} {problem}")
        if marker not in (FASTA, FASTQ):
            start = head.lstrip()[:24].splitlines()[0].decode("latin-1")
            raise InputError(
                f"{source.name}, line {head[: head.index(marker)].count(10) + 1}: not FASTA or"
                f" FASTQ, since it starts with {start!a} and not with '>' or '@'"
            )
        if not blocks.codec_of(raw.head) and not raw.head.startswith(alignments.MAGIC):
            text = stack.enter_context(contextlib.closing(raw.lend(options.block_size)))
        yield marker, chain([head], text)
        if blocks.BGZF_HEADER.match(raw.head):
            blocks.check_bgzf_end(raw)


class Reader:
    """Yields `(letters, size)`, where `letters[:size]` has each sequence after a line feed.

    The array is padded, and is reused for the next chunk. Letters of low quality become `*`.
    Afterwards `records` and `symbols` say how much this piece held.
    """

    def __init__(self, piece: Piece, options: ReadOptions) -> None:
        self._piece, self._options = piece, options
        self.records = self.symbols = 0

    def __iter__(self) -> Chunks:
        source = self._piece.source
        with files.explained(f"read {source.name}", kind=InputError):
            if self._piece.marker is None:
                yield from self._whole()
                return
            try:
                yield from self._range(self._piece.marker)
            except InputError:
                raise ranges.Unsplittable(source) from None

    def _parser(self, marker: int, mode: int = 0) -> Parser:
        name = self._piece.source.name
        if self._options.min_quality and marker == FASTA:
            raise InputError(f"{name} is FASTA, which has no qualities; leave out --min-quality")
        return Parser(name, marker, mode, self._options.min_quality)

    def _parse(self, parser: Parser, text: Iterator[bytes], final: bool) -> Chunks:
        for block in chain(filter(None, text), [b""]):
            parser.feed(block)
            if final and not block:
                parser.finish()
            if (ready := parser.ready) > self._options.overlap:
                yield parser.letters, ready
                parser.drop(ready - self._options.overlap)
        self.records, self.symbols = parser.records, parser.symbols

    def _whole(self) -> Chunks:
        with open_text(self._piece.source, self._options) as (marker, text):
            if marker:
                yield from self._parse(self._parser(marker), text, True)

    def _range(self, marker: int) -> Chunks:
        piece, size = self._piece, self._options.block_size
        first, last = ranges.find_edge(piece, piece.start), ranges.find_edge(piece, piece.stop)
        body = ranges.text_of(piece, first.offset, last.offset, size, is_body=True)
        after = ranges.text_of(piece, last.offset, piece.source.size or 0, min(size, 1 << 14))
        with contextlib.closing(body), contextlib.closing(after):
            near = blocks.take(after, last.skip)
            text = _skipping(chain(body, [near[: last.skip]]), first.skip)
            parser = self._parser(marker, first.mode)
            yield from self._parse(parser, text, last.at_end)
            if last.at_end:
                return
            if parser.mode != last.mode:
                raise ranges.Unsplittable(piece.source)
            if marker == FASTA:
                end = parser.filled + self._options.overlap
                for block in chain([near[last.skip :]], after):
                    parser.feed(block)
                    if parser.filled >= end:
                        break
                yield parser.letters, min(parser.filled, end)


def _skipping(text: Iterator[bytes], count: int) -> Iterator[bytes]:
    for block in text:
        if count < len(block):
            yield block[count:]
        count = max(count - len(block), 0)
    if count:
        raise InputError("the piece ends before it begins")
