"""Look up a list of k-mers, and write the answers as text."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import InputError
from omicwb.kernels.layout import PADDING
from omicwb.kernels.rules import NO_CODE
from omicwb.kmers.formats import export, sinks
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.scan import lookup
from omicwb.lake.fs.files import PathLike, redact
from omicwb.lake.kmer_codec import LINE_FEED, BadKmerError
from omicwb.lake.readers.sequences.blocks import open_blocks, take, unmarked
from omicwb.lake.readers.sequences.sources import Source, find_sources

Lines = NDArray[np.uint8]

LONGEST_HEADER = 2000
LONGEST_LINE = 1 << 24
LONGEST_ANSWER = 22  # a tab, a count and a line feed
MOST_TITLE_LINES = 10
_COLUMN_NAME = re.compile(rb'[ "]*(k[-_ ]?mers?|sequences?)\b', re.I)
_COMMENT = re.compile(rb"[#>][^\r\n]*")
_GAPS = bytes.maketrans(b',;"', b"   ")


@dataclass(frozen=True)
class _Column:
    """Where the k-mers are, in a table of several columns."""

    number: int
    separator: str

    def words(self, text: bytes) -> list[str]:
        lines = (line for line in text.splitlines() if not _COMMENT.match(line))
        # A line at a time, so that a stray quote cannot swallow the rows below it.
        rows = (next(csv.reader([_decoded(line)], delimiter=self.separator)) for line in lines)
        filled = (row for row in rows if "".join(row).strip())
        return [row[self.number].strip() if self.number < len(row) else "" for row in filled]


def _decoded(text: bytes) -> str:
    return text.decode(errors="replace")


def _is_kmer(spec: Spec, word: bytes) -> bool:
    return len(word) == spec.k and NO_CODE not in spec.letter_codes[list(word)]


def _without_header(spec: Spec, text: bytes) -> tuple[bytes, _Column | None]:
    """Cut off a row that names the k-mers' column, and any titles above it, but never a k-mer."""
    end = 0
    for line in text[:LONGEST_HEADER].splitlines(keepends=True)[: MOST_TITLE_LINES + 1]:
        end += len(line)
        if any(_is_kmer(spec, word) for word in line.translate(_GAPS).split()[:1]):
            break
        separator = max(b"\t,;", key=line.count)
        cells = line.split(bytes([separator]))
        named = [number for number, cell in enumerate(cells) if _COLUMN_NAME.match(cell)]
        if named and not line.startswith((b"#", b">")):
            is_one_of_several = len(named) == 1 < len(cells)
            return text[end:], _Column(named[0], chr(separator)) if is_one_of_several else None
    return text, None


def _whole_words(name: str, blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut text at line ends or, in a long line with no comment, between words."""
    rest = b""
    for block in blocks:
        text = rest + block
        end = 1 + max(text.rfind(b"\n"), text.rfind(b"\r"))
        if not end and not _COMMENT.search(text):
            end = 1 + max(map(text.rfind, b" \t,;"))
        rest = text[end:]
        if len(rest) > LONGEST_LINE:
            raise InputError(f"{name} has a line of over 16 MB; give a k-mer on each line")
        yield text[:end]
    yield rest


def _kmers_in(spec: Spec, text: bytes, before: int) -> Lines:
    """Take the k-mers of some text, without any comments, or numbers such as a dump's counts."""
    lines = np.frombuffer(text, np.uint8)
    width = spec.k + 1
    is_even = len(lines) % width == 0 and (lines[spec.k :: width] == LINE_FEED).all()
    if is_even and np.count_nonzero(lines < ord("A")) == len(lines) // width:
        return lines.reshape(-1, width)
    words = _COMMENT.sub(b"", text).translate(_GAPS).split()
    return spec.as_lines([word for word in words if not word.isdigit()], before)


def _read_list(spec: Spec, source: Source) -> Iterator[Lines]:
    """Read the k-mers of a file, a block at a time."""
    before = 0
    with open_blocks(source) as stream:
        head, column = _without_header(spec, unmarked(source.name, take(stream, LONGEST_HEADER)))
        for text in _whole_words(source.name, chain([head], stream)):
            if column:
                lines = spec.as_lines(column.words(text), before)
            else:
                lines = _kmers_in(spec, text, before)
            before += len(lines)
            yield lines


def _batches(spec: Spec, kmers: Sequence[str], sources: list[Source], size: int) -> Iterator[Lines]:
    """Gather all that is asked in batches of up to `size`. Each reuses the last one's memory."""
    batch = np.empty((size, spec.k + 1), np.uint8)
    filled = 0
    listed = (lines for source in sources for lines in _read_list(spec, source))
    for lines in chain([spec.as_lines(kmers)], listed):
        while len(lines):
            if filled == size:
                yield batch
                filled = 0
            taken, lines = lines[: size - filled], lines[size - filled :]
            batch[filled : filled + len(taken)] = taken
            filled += len(taken)
    yield batch[:filled]


def _write(spec: Spec, lines: Lines, counts: lookup.Counts, sink: Any) -> None:
    step = export.TEXT_BYTES // (spec.k + LONGEST_ANSWER)
    text = np.empty(export.TEXT_BYTES + PADDING, np.uint8)
    kernels = spec.kernels("stored")
    for at in range(0, len(lines), step):
        size = kernels.format_asked(lines[at:].ravel(), counts[at : at + step], spec.k, text)
        sink.write(text[:size].data)


def write_counts(
    table: StoredKmers,
    kmers: Sequence[str],
    listed: PathLike | None,
    output: Any,
    force: bool,
    **settings: Any,
) -> None:
    """Write `KMER<TAB>count` for `kmers`, or for those in the file `listed`, as they were asked."""
    spec = table.spec
    runner = Runner.current(**settings)
    sources = [] if listed is None else find_sources(listed)
    sinks.refuse_inputs(sources, output)
    size = lookup.batch_size(spec, runner, more_bytes=spec.k + 1)
    with sinks.open_text(output, force) as sink:
        try:
            for number, lines in enumerate(_batches(spec, kmers, sources, size)):
                counts = lookup.look_up(spec, table.parts, lines, runner, number * size)
                _write(spec, lines, counts, sink)
        except (BadKmerError, csv.Error) as error:
            if listed is None:
                raise
            raise InputError(f"{redact(os.fspath(listed))}: {error}") from None
