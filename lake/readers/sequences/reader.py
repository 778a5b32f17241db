"""Read the letters of a piece of input, in chunks."""

import contextlib
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.resources import LEAST_TASK_MEMORY
from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences import bam, blocks, cram, qualities, ranges
from omicwb.lake.readers.sequences.parser import FASTA, FASTQ, Parser, marker_of
from omicwb.lake.readers.sequences.sources import Piece, Source

Chunks = Generator[tuple[NDArray[np.uint8], int], None, None]

_HEAD = 512  # bytes, which show what kind of file it is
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
    threads: int = 1
    """The most that may read and inflate one source, counting the caller's."""
    block_size: int = blocks.BLOCK_SIZE
    blocks_ahead: int = blocks.BLOCKS_AHEAD
    """How far inflating may go on while the caller is busy."""
    encoding: str | None = None
    """Of a FASTQ file's qualities. By default it is told from the start of each file."""
    cuts_records: bool = False
    """Whether `read_records` gives a long FASTA sequence in pieces, and leaves out qualities."""

    def for_tasks(self, tasks: int, threads: int) -> "ReadOptions":
        """Divide threads among tasks. Each may inflate on a second, since tasks end unevenly."""
        return replace(self, threads=max(threads // tasks, min(threads, 2)))


def set_aside_for_reading(runner: Runner, sources: int) -> tuple[Runner, int]:
    """Choose `ReadOptions.threads` for a driver that itself reads this many sources side by side.

    Also gives the runner without the memory that those threads take.
    """
    threads = max(runner.threads // sources, min(runner.threads, 2))
    taken = sources * blocks.inflating_threads(threads) * LEAST_TASK_MEMORY
    left = runner.task_memory - taken // runner.threads
    if runner.client is not None or left < LEAST_TASK_MEMORY:
        return runner, min(threads, 2)
    return replace(runner, task_memory=left), threads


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
        text = blocks.whole(raw, options.block_size, options.threads, options.blocks_ahead)
        stack.callback(text.close)
        head = blocks.take(text, _HEAD)
        if is_from_alignments := head.startswith((bam.MAGIC, cram.MAGIC)):
            data: Iterator[bytes] = chain([head], text)
            if head.startswith(cram.MAGIC):
                data = cram.whole_as_bam(raw, data, options.reference, options.block_size)
                stack.callback(data.close)
            with_quality = None if whole_records else options.min_quality > 0
            text, head = bam.as_text(source.name, data, with_quality), b""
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
        if source.size and not blocks.codec_of(raw.head) and not is_from_alignments:
            text = stack.enter_context(contextlib.closing(raw.lend(options.block_size)))
        yield Text(marker, chain([head], text), is_from_alignments)


def has_qualities(source: Source) -> bool | None:
    """Tell whether a file is FASTQ, BAM or CRAM.

    An empty one gives None, and so does a pipe, which a look would use up.
    """
    if source.size is None:
        return None
    with (
        files.explained(f"read {source.name}", kind=InputError),
        open_text(source, ReadOptions(block_size=1 << 16)) as text,
    ):
        return text.is_from_alignments or (None if text.marker is None else text.marker == FASTQ)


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
                if self._piece.marker in (bam.MARKER, cram.MARKER):
                    yield from self._alignments()
                else:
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
        parser = self._parser(marker, first.mode)
        with contextlib.closing(ranges.text_between(piece, first, last, size)) as text:
            yield from self._parse(parser, text, last.at_end)
        if last.at_end:
            return
        if parser.mode != last.mode:
            raise ranges.Unsplittable(piece.source)
        if marker == FASTA:
            end = parser.filled + self._options.overlap
            with contextlib.closing(ranges.text_after(piece, last, size)) as after:
                while parser.filled < end and (block := next(after, None)):
                    parser.feed(block)
            yield parser.letters, min(parser.filled, end)

    def _alignments(self) -> Chunks:
        """Read a piece of BAM or CRAM. One that does not end with a whole record is refused."""
        piece, options = self._piece, self._options
        with_quality = options.min_quality > 0
        if piece.marker == cram.MARKER:
            data = cram.piece_as_bam(piece, options.reference, options.block_size)
            text = bam.as_text(piece.source.name, data, with_quality)
        else:
            first, last = ranges.find_edge(piece, piece.start), ranges.find_edge(piece, piece.stop)
            data = ranges.text_between(piece, first, last, options.block_size)
            records = data if piece.start else bam.read_header(piece.source.name, data)[1]
            text = bam.decode(piece.source.name, records, piece.references, with_quality)
        self._encoding = qualities.PHRED_33
        with contextlib.closing(data):
            yield from self._parse(self._parser(FASTQ if with_quality else FASTA), text, True)
