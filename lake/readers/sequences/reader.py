"""Read the letters of a piece of input, in chunks."""

import contextlib
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences import alignments, blocks, qualities, ranges
from omicwb.lake.readers.sequences.parser import FASTA, FASTQ, Parser, marker_of
from omicwb.lake.readers.sequences.sources import Piece, Source

Chunks = Generator[tuple[NDArray[np.uint8], int], None, None]

_HEAD = 512  # bytes, which show what kind of file it is
_BLOCK_PAST_EDGE = 1 << 14  # bytes: only the start of the next piece is needed
_LONGEST_QUALITY_SAMPLE = 8 << 20  # bytes of text
_MISTAKEN_FOR_READS = {
    rb"@(HD|SQ|RG|PG)\t": "is SAM text; convert it with `samtools fastq` or `samtools view -b`",
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text; save it as UTF-8",
    rb"PK\x03\x04": "is a zip archive; unpack it first",
    rb"(?s).{257}ustar[\0 ].*\0": "is a tar archive; unpack it first",
    rb"\x1f\x8b": "is compressed twice; unpack it once first",
}


@dataclass(frozen=True)
class ReadOptions:
    """How sequences are to be read."""

    overlap: int = 0
    """Letters that each chunk, and each piece of a long sequence, shares with the next."""
    min_quality: int = 0
    reference: str | None = None
    spare_thread: bool = False
    block_size: int = blocks.BLOCK_SIZE
    encoding: str | None = None
    """Of a FASTQ file's qualities. By default it is told from the start of each file."""
    cuts_records: bool = False
    """Whether `read_records` gives a long FASTA sequence in pieces, and leaves out qualities."""


@dataclass(frozen=True)
class Text:
    """FASTA or FASTQ in lent blocks. `marker` starts each record, and is None for a blank file."""

    marker: int | None
    blocks: Iterator[bytes]
    is_from_alignments: bool = False


@contextlib.contextmanager
def open_text(source: Source, options: ReadOptions, whole_records: bool = False) -> Iterator[Text]:
    """Open any source of sequences as text."""
    with contextlib.ExitStack() as stack:
        raw = stack.enter_context(blocks.Raw(source, report=True))
        text = blocks.whole(raw, options.block_size, options.spare_thread)
        stack.callback(text.close)
        head = blocks.take(text, _HEAD)
        if is_from_alignments := head.startswith(alignments.MAGIC):
            quality = None if whole_records else options.min_quality > 0
            text = alignments.read_alignments(
                raw, chain([head], text), quality, options.reference, options.block_size
            )
            stack.callback(text.close)
            head = b""
        stack.callback(raw.abandon)
        while (marker := marker_of(head)) is None:
            if not (more := blocks.take(text, _HEAD + len(head))):
                yield Text(None, text)
                return
            head += more
        for magic, problem in _MISTAKEN_FOR_READS.items():
            if re.match(magic, head):
                raise InputError(f"{source.name} {problem}")
        if marker not in (FASTA, FASTQ):
            start = head.lstrip()[:24].splitlines()[0].decode("latin-1")
            line = head[: head.index(marker)].count(b"\n") + 1
            raise InputError(
                f"{source.name}, line {line}: not FASTA or"
                f" FASTQ, since it starts with {start!a} and not with '>' or '@'"
            )
        if not blocks.codec_of(raw.head) and not raw.head.startswith(alignments.MAGIC):
            text = stack.enter_context(contextlib.closing(raw.lend(options.block_size)))
        yield Text(marker, chain([head], text), is_from_alignments)


def _find_encoding(name: str, text: Iterator[bytes]) -> tuple[str, list[bytes]]:
    """Read FASTQ until its qualities show their encoding. Returns it, and the blocks read."""
    parser = Parser(name, FASTQ, floor=1)
    sample, size = [], 0
    for block in text:
        sample.append(bytes(block))
        size += len(block)
        parser.feed(block)
        parser.drop(parser.ready)
        is_enough = parser.symbols >= qualities.ENOUGH_SCORES
        if (is_enough and parser.score_range.evident_encoding) or size >= _LONGEST_QUALITY_SAMPLE:
            break
    if encoding := parser.score_range.likely_encoding:
        return encoding, sample
    raise InputError(
        f"{name}: its first qualities run from {parser.score_range}, which may be Phred+33 or"
        " Phred+64; say which, with --phred 33 or --phred 64"
    )


class Reader:
    """Yields `(letters, size)`, where `letters[:size]` has each sequence after a line feed.

    The array is padded, and is reused for the next chunk. Letters of low quality become `*`.
    Afterwards `records` and `symbols` say how much this piece held.
    """

    def __init__(self, piece: Piece, options: ReadOptions) -> None:
        self._piece, self._options = piece, options
        self.records = self.symbols = 0
        self._encoding = options.encoding or qualities.PHRED_33
        self._is_guessed = False
        self._checked_symbols = 0

    def __iter__(self) -> Chunks:
        """Read the piece. A fault in a part of a file raises `Unsplittable`."""
        source = self._piece.source
        with files.explained(f"read {source.name}", kind=InputError):
            if self._piece.marker is None:
                yield from self._whole()
                return
            try:
                yield from self._range(self._piece.marker)
            except InputError:
                raise ranges.Unsplittable(source) from None

    def _settle_encoding(self, text: Text) -> Iterator[bytes]:
        """Find the encoding of the qualities, if they matter. Returns all the blocks of `text`."""
        options = self._options
        if text.is_from_alignments:
            self._encoding = qualities.PHRED_33
        elif options.min_quality and options.encoding is None and text.marker == FASTQ:
            self._encoding, sample = _find_encoding(self._piece.source.name, text.blocks)
            self._is_guessed = True
            return chain(sample, text.blocks)
        return text.blocks

    def _check_encoding(self, parser: Parser, is_last: bool) -> None:
        """Refuse a stretch of qualities that disproves what the start of the file showed."""
        scores = parser.symbols - self._checked_symbols
        if scores < qualities.ENOUGH_SCORES and not is_last:
            return
        if parser.score_range.contradicts(self._encoding, scores):
            raise InputError(
                f"{parser.name}, up to record {parser.records}: the qualities run from"
                f" {parser.score_range}, so the file seems to mix Phred+33 and Phred+64; give its"
                " parts as separate files, or say which it is with --phred"
            )
        parser.forget_scores()
        self._checked_symbols = parser.symbols

    def _parser(self, marker: int, mode: int = 0) -> Parser:
        name, min_quality = self._piece.source.name, self._options.min_quality
        if not min_quality:
            return Parser(name, marker, mode)
        if marker == FASTA:
            raise InputError(f"{name} is FASTA, which has no qualities; leave out --min-quality")
        return Parser(name, marker, mode, qualities.lowest_good_byte(min_quality, self._encoding))

    def _parse(self, parser: Parser, text: Iterator[bytes], final: bool) -> Chunks:
        for block in chain(filter(None, text), [b""]):
            parser.feed(block)
            if final and not block:
                parser.finish()
            if self._is_guessed:
                self._check_encoding(parser, is_last=not block)
            if (ready := parser.ready) > self._options.overlap:
                yield parser.letters, ready
                parser.drop(ready - self._options.overlap)
        self.records, self.symbols = parser.records, parser.symbols

    def _whole(self) -> Chunks:
        with open_text(self._piece.source, self._options) as text:
            if text.marker:
                all_blocks = self._settle_encoding(text)
                yield from self._parse(self._parser(text.marker), all_blocks, True)

    def _range(self, marker: int) -> Chunks:
        """Read the records between two edges, and prove that the second is a true one."""
        piece, size = self._piece, self._options.block_size
        # Every piece judges by the start of the file, so that all agree.
        start = ranges.text_of(piece, 0, piece.source.size or 0, size)
        with contextlib.closing(start):
            self._settle_encoding(Text(marker, start))
        first, last = ranges.find_edge(piece, piece.start), ranges.find_edge(piece, piece.stop)
        body = ranges.text_of(piece, first.offset, last.offset, size, is_body=True)
        after = ranges.text_of(
            piece, last.offset, piece.source.size or 0, min(size, _BLOCK_PAST_EDGE)
        )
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
