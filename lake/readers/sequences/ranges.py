"""Cut plain files, BGZF, BAM and CRAM at record edges.

The tasks on both sides of a cut find the same edge, by looking at the text after the cut. That
is a guess, since a quality line can look like a title. The earlier task has parsed its way
there, so it proves the guess or raises `Unsplittable`. The first task starts at a true edge, so
if none raises, all edges are true.
"""

import contextlib
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import chain

from omicwb.errors import InputError
from omicwb.kernels import layout as L
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences import bam, blocks, cram
from omicwb.lake.readers.sequences.blocks import BGZF_BLOCK, Blocks, Raw
from omicwb.lake.readers.sequences.parser import FASTA, FASTQ, Parser, marker_of
from omicwb.lake.readers.sequences.sources import BGZF_HEADER, Piece, Source, byte_ranges

_FIRST_LOOK = 1 << 14
_LONGEST_LOOK = 1 << 24
_LONGEST_TITLE = 16 * _FIRST_LOOK
_LONG_RECORDS = 1 << 20  # of text that has fewer than three records
_LENT_BLOCK_FACTOR = 4  # each block costs some Python, for which it holds the GIL
_FILE_COST = 1 << 17  # opening a file takes as long as reading this many bytes


class Unsplittable(Exception):
    """A piece did not parse. Either the file is bad or it must be read from its start."""

    lasting = True


@dataclass(frozen=True)
class Edge:
    """Where a piece begins: `skip` bytes into the text that starts at byte `offset` of the file."""

    offset: int
    skip: int
    mode: int
    at_end: bool = False


def _pattern_of(raw: Raw) -> Piece | None:
    """Describe the pieces of a file but for their ranges, or give None if it cannot be cut."""
    source = raw.source
    if cram.can_split(source, raw.head):
        return Piece(source, marker=cram.MARKER)
    bgzf = BGZF_HEADER.match(raw.head) is not None
    if blocks.codec_of(raw.head) and not bgzf:
        return None
    text = blocks.whole(raw, _FIRST_LOOK)
    head = blocks.take(text, _FIRST_LOOK)
    if head.startswith(bam.MAGIC):
        references, _ = bam.read_header(source.name, chain([head], text))
        return Piece(source, marker=bam.MARKER, bgzf=bgzf, references=references)
    marker = marker_of(head)
    return Piece(source, marker=marker, bgzf=bgzf) if marker in (FASTA, FASTQ) else None


def _split(source: Source, target: int) -> list[Piece]:
    with files.explained(f"read {source.name}", kind=InputError), Raw(source) as raw:
        pattern = _pattern_of(raw)
    count = -(-source.likely_text_size // target)
    return list(byte_ranges(pattern, count)) if pattern else [Piece(source)]


def uncut_size(piece: Piece) -> int:
    """Guess how much text a piece has if it is a whole source. Otherwise give 0."""
    return piece.source.likely_text_size if piece.marker is None else 0


def share_out(
    sources: list[Source], target: int, whole: Container[Source] = ()
) -> list[list[Piece]]:
    """Give each task pieces of about `target` bytes of text. Long streams come first.

    Sources in `whole` are not split.
    """
    tasks: list[list[Piece]] = []
    small: list[list[Piece]] = []
    room = 0
    for source in sources:
        size = source.likely_text_size
        if source.size is None or size > target:
            may_split = source.size and source not in whole
            pieces = _split(source, target) if may_split else [Piece(source)]
            tasks += [[piece] for piece in pieces]
            continue
        if size > room or not small:
            small.append([])
            room = target
        small[-1].append(Piece(source))
        room -= size + _FILE_COST
    tasks.sort(key=lambda task: uncut_size(task[0]), reverse=True)
    return tasks + small


def text_of(piece: Piece, start: int, stop: int, size: int, is_body: bool = False) -> Blocks:
    """Read the text of a byte range. A piece's body counts as progress, and is only lent."""
    with Raw(piece.source, start, stop, is_body) as raw:
        if is_body and not piece.bgzf:
            yield from raw.lend(_LENT_BLOCK_FACTOR * size)
        else:
            yield from blocks.inflate(raw, "gzip" if piece.bgzf else None, size)


def _next_member(source: Source, offset: int) -> int:
    """Find the first BGZF block that starts at or after `offset`."""
    with Raw(source, offset, source.size) as raw:
        if header := BGZF_HEADER.search(raw.read(BGZF_BLOCK + 16)):
            return offset + header.start()
        if raw.position == source.size:
            return raw.position
    raise Unsplittable(source)


def _fastq_edge(text: bytes, is_all: bool) -> int | None:
    """Find the first `@` from which `text` parses, or None if more text is needed."""
    for title in re.finditer(rb"[\r\n]@", text):
        parser = Parser("", FASTQ)
        with contextlib.suppress(InputError):
            parser.feed(memoryview(text)[title.start() + 1 :])
            if is_all:
                parser.finish()
            # Two whole records, or one if they are long, and the start of another.
            enough = parser.records >= (3 if len(text) < _LONG_RECORDS else 2)
            return title.start() + 1 if is_all or enough else None
    return len(text) if is_all else None


def _edge_in(offset: int, piece: Piece, following: Iterator[bytes]) -> Edge:
    text, look = b"", _FIRST_LOOK
    while look <= _LONGEST_LOOK:
        text += blocks.take(following, look - len(text))
        is_all = len(text) < look
        if piece.marker != FASTA:
            if piece.marker == FASTQ:
                skip = _fastq_edge(text, is_all)
            else:
                skip = bam.find_record(text, piece.references, is_all)
            if skip is not None:
                return Edge(offset, skip, L.BETWEEN, at_end=is_all and skip == len(text))
        elif line_end := re.search(rb"[\r\n]", text):
            return Edge(offset, line_end.end(), L.LINE_START)
        elif is_all or look > _LONGEST_TITLE:
            # A line this long is taken for a sequence, not a title.
            return Edge(offset, len(text), L.SEQUENCE, at_end=is_all)
        look *= 2
    raise InputError("no record starts near the cut")


def find_edge(piece: Piece, cut: int) -> Edge:
    """Find the edge that stands for a cut at the byte `cut`."""
    if cut == 0:
        return Edge(0, 0, L.BETWEEN)
    offset = _next_member(piece.source, cut) if piece.bgzf else cut
    with contextlib.closing(text_of(piece, offset, piece.source.size or 0, _FIRST_LOOK)) as text:
        return _edge_in(offset, piece, text)


def text_between(piece: Piece, first: Edge, last: Edge, size: int) -> Blocks:
    """Read the text from one edge to another, in lent blocks."""
    body = text_of(piece, first.offset, last.offset, size, is_body=True)
    after = text_of(piece, last.offset, piece.source.size or 0, min(size, _FIRST_LOOK))
    with contextlib.closing(body), contextlib.closing(after):
        rest = blocks.take(after, last.skip)[: last.skip]
        yield from blocks.skipping(chain(body, [rest]), first.skip)


def text_after(piece: Piece, edge: Edge, size: int) -> Blocks:
    """Read on from an edge, in small blocks, since only the start of the next piece is needed."""
    text = text_of(piece, edge.offset, piece.source.size or 0, min(size, _FIRST_LOOK))
    with contextlib.closing(text):
        yield from blocks.skipping(text, edge.skip)
