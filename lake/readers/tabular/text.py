"""Cut a file into pieces of whole lines, and a piece into records."""

import codecs
import contextlib
import csv
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences import blocks
from omicwb.lake.readers.sequences.sources import Source

PIECE_BYTES = 8 << 20
WIDE_LINE = 8 << 10  # bytes, above which a piece grows to hold FEWEST_LINES
FEWEST_LINES = 128
WIDE_PIECE_BYTES = 32 << 20
MOST_QUOTED_LINES = 1000  # in one cell
PEEK_BYTES = 512
LONGEST_LINE = 64 << 20
NO_SEPARATOR = "\x1f"  # what a file of one column is cut at
ZIP = b"PK\x03\x04"
WORKBOOK = (ZIP, b"\xd0\xcf\x11\xe0")  # the second begins an xls file

Record = tuple[int, list[str]]
"""The number of a row's line, and its cells."""


class Fault(NamedTuple):
    """A line that is malformed or set aside, and why."""

    line: int
    cause: str
    text: str

    def message(self, name: str) -> str:
        """Say what is wrong, and where in the file `name`."""
        return f"{name}, line {self.line:,}: {self.cause}"


@dataclass(frozen=True)
class Text:
    """Whole lines that end in line feeds, and the number of the first."""

    first: int
    data: bytes

    def from_line(self, line: int) -> "Text":
        """Leave out the lines above this one."""
        parts = self.data.split(b"\n", line - self.first)
        return Text(line, parts[-1] if len(parts) > line - self.first else b"")

    def lines(self, faults: list[Fault]) -> list[str]:
        """Decode every line. One that is not UTF-8 goes to `faults`, and is given as empty."""
        with contextlib.suppress(UnicodeDecodeError):
            return self.data.decode().split("\n")[:-1]
        lines = []
        for number, line in enumerate(self.data.split(b"\n")[:-1], self.first):
            try:
                lines.append(line.decode())
            except UnicodeDecodeError:
                lines.append("")
                cause = "the text is not UTF-8; save the file as UTF-8"
                faults.append(Fault(number, cause, line.decode(errors="backslashreplace")))
        return lines


def _unzipped(source: Source, archive: zipfile.ZipFile) -> Iterator[bytes]:
    names = [x for x in archive.namelist() if x[-1:] != "/" and not x.startswith("__MACOSX/")]
    if len(names) != 1:
        raise InputError(
            f"{source.name} holds {len(names)} files ({', '.join(names[:3])});"
            " unpack it, and name those that you want"
        )
    with archive.open(names[0]) as file:
        while block := file.read(blocks.BLOCK_SIZE):
            yield block
    advance(source.size or 0)


def content(source: Source) -> Generator[bytes, None, None]:
    """Read a file's bytes, inflated. A zip of one file gives that file; a workbook, itself."""
    with files.explained(f"read {source.name}", kind=InputError), contextlib.ExitStack() as stack:
        raw = stack.enter_context(blocks.Raw(source, report=True))
        data = stack.enter_context(contextlib.closing(blocks.whole(raw, blocks.BLOCK_SIZE)))
        if raw.head.startswith(ZIP) and source.size:
            try:
                file = stack.enter_context(files.open_read(source.url, sequential=True))
                archive = zipfile.ZipFile(file)
                if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                    yield from _unzipped(source, archive)
                    return
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
                raise InputError(
                    f"{source.name} cannot be unzipped ({error}); copy or download it again"
                ) from None
        yield from data


def pieces(
    name: str, data: Iterator[bytes], quoted: bool, size: int | None = None
) -> Iterator[Text]:
    """Cut a file's bytes at line ends, and outside quotes if cells may be `quoted`."""
    rest = blocks.unmarked(name, blocks.take(data, 4))
    if b"\0\0" in rest[:PEEK_BYTES] or rest.startswith(b"PAR1"):
        raise InputError(f"{name} is not text; give a table as CSV, TSV, xlsx or JSON Lines")
    size = _piece_size(rest, min(size or PIECE_BYTES, PIECE_BYTES))
    first = 1
    while True:
        wanted = len(rest) + size
        rest = blocks.take(chain([rest] if rest else [], data), wanted)
        is_last = len(rest) < wanted
        end = len(rest) if is_last else _end_of_rows(rest, quoted)
        piece, rest = rest[:end], rest[end:]
        if len(rest) > LONGEST_LINE:
            raise InputError(f"{name}, line {first:,}: a line is over {LONGEST_LINE >> 20} MB long")
        if b"\r" in piece:
            piece = _with_line_feeds(piece, quoted)
        if b"\xef" in piece:  # files that were joined have a byte-order mark each
            piece = (b"\n" + piece).replace(b"\n" + codecs.BOM_UTF8, b"\n")[1:]
        if (zero := piece.find(0)) >= 0:
            line = first + piece.count(b"\n", 0, zero)
            raise InputError(
                f"{name}, line {line:,}: a zero byte, the sign of a damaged copy; copy or save the"
                " file again"
            )
        if piece:
            yield Text(first, piece if piece.endswith(b"\n") else piece + b"\n")
        if is_last:
            return
        first += _count_lines(piece)


def _end_of_rows(data: bytes, quoted: bool) -> int:
    """Find where the last whole row ends. A last carriage return may be half of a line end."""
    end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
    if quoted and b'"' in data and data.count(b'"', 0, end) % 2:
        return _before_open_quote(data, end)
    return end


def _with_line_feeds(piece: bytes, quoted: bool) -> bytes:
    """End every line with a line feed. A quoted carriage return that ends no line is text."""
    if piece[: piece.find(b"\n") + 1].endswith(b"\r\n"):
        piece = piece.replace(b"\r\n", b"\n")
    if b"\r" not in piece:
        return piece
    parts = piece.split(b'"') if quoted and b"\n" in piece else [piece]
    parts[::2] = (x.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for x in parts[::2])
    return b'"'.join(parts)


def _piece_size(start: bytes, size: int) -> int:
    """Give a wide table larger pieces, since each piece costs some time for every column."""
    line = len(start) // (start.count(b"\n") + start.count(b"\r") + 1)
    return max(size, min(line * FEWEST_LINES, WIDE_PIECE_BYTES)) if line > WIDE_LINE else size


def _count_lines(piece: bytes) -> int:
    """Count line feeds. `bytes.count` is slower, and would hold up the threads that parse."""
    return int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))


def _before_open_quote(data: bytes, end: int) -> int:
    """Find the line that opens the last quote. One far from the end is only a stray."""
    stop = end
    for _ in range(MOST_QUOTED_LINES):
        start = data.rfind(b"\n", 0, max(stop - 1, 0)) + 1
        if data.count(b'"', start, stop) % 2:
            return start
        stop = start
    return end


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Tell whether each line is a whole row, joined only by stray quotes such as ditto marks."""
    return width > 2 and all(line.count(separator) == width - 1 for line in lines)


def _cut_loosely(line: str, separator: str) -> list[str]:
    """Cut a line with text after a closing quote, which makes the quotes a part of that cell."""
    end = re.escape(separator)
    cell = rf' *+(?:"((?:[^"]|"")*+)" *|([^{end}]*+)){end}'
    cells = re.findall(cell, line.strip(" ") + separator)
    return [(quoted.replace('""', '"') or bare).strip() for quoted, bare in cells]


def records(text: Text, separator: str, quoted: bool, faults: list[Fault]) -> Iterator[Record]:
    """Give each row's line and its trimmed cells. A malformed row is given as empty."""
    lines = text.lines(faults)
    if not quoted or b'"' not in text.data:
        for number, line in enumerate(lines, text.first):
            cells = line.split(None if separator == " " else separator)
            yield number, [cell.strip() for cell in cells]
        return
    csv.field_size_limit(LONGEST_LINE)
    at = 0
    while at < len(lines):
        start = at
        rest = (lines[i].strip(" ") + "\n" for i in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                spanned = lines[at : start + reader.line_num]
                if len(spanned) > 1:
                    if _are_rows(spanned, separator, len(cells)):
                        raise csv.Error
                    # Spaces beside a line break inside a cell are a part of it.
                    [cells] = csv.reader(["\n".join(spanned).strip(" ")], reader.dialect)
                yield text.first + at, [cell.strip() for cell in cells]
                at = start + reader.line_num
        except csv.Error:
            if lines[at].count('"') % 2:
                cause = "a quote is opened and not closed; close it, or remove it"
                faults.append(Fault(text.first + at, cause, lines[at]))
                yield text.first + at, []
            else:
                yield text.first + at, _cut_loosely(lines[at], separator)
            at += 1


def refuse(name: str, faults: list[Fault]) -> None:
    """Raise an error for the first of any faults."""
    if faults:
        raise InputError(min(faults).message(name))


def peek(data: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Look at the first bytes. Return them, and all the data."""
    head = blocks.take(data, PEEK_BYTES)
    return head, chain([head] if head else [], data)
