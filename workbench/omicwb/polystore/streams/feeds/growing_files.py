"""Take the whole lines that a text file has gained since the position that its stream holds."""

import codecs
import logging
import time
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import pyarrow as pa
from isal.isal_zlib import crc32

from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers.tabular import cells, evidence, headers, margins, text
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.readers.tabular.text import Text
from omicwb.polystore.streams import batch_schema
from omicwb.polystore.streams.appends import Batch
from omicwb.polystore.streams.feeds import lines, repeats
from omicwb.polystore.streams.feeds.lines import LineError, Lines
from omicwb.polystore.streams.snapshot import Snapshot

log = logging.getLogger("omicwb")

BATCH_BYTES = 8 << 20
HEAD_BYTES = 1 << 20  # in which the header is looked for
WITNESS_BYTES = 1 << 16
CHECK_SHARE = 0.01
"""The most of its time that a follower spends reading again what it has, to notice an edit."""
_PACKED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", *text.WORKBOOK)


def _read(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def _witness(file: BinaryIO, offset: int) -> int:
    """Checksum both ends of what was read, to tell another file from a longer one."""
    size = min(offset, WITNESS_BYTES)
    return int(crc32(_read(file, 0, size) + _read(file, offset - size, size)))


def _checksum(file: BinaryIO, offset: int) -> int:
    checksum = 0
    for start in range(0, offset, BATCH_BYTES):
        checksum = crc32(_read(file, start, min(BATCH_BYTES, offset - start)), checksum)
    return checksum


def _only(read: Lines, keep: Any) -> Lines:
    return replace(read, columns=read.columns.filter(keep), lines=read.lines[keep])


@dataclass
class Follower:
    """A reader of a growing file. Calling it gives the next batch for a stream, or None."""

    url: str
    time: str | None
    options: TableOptions
    changed: str
    skip_bad: bool
    waits: bool
    """Whether a missing file is awaited, and not an error."""
    piece_bytes: int | None = None
    """How much of the file a batch may take under a limit on memory."""
    unfinished: bool = False
    """Whether the file ended within a line when it was last read."""
    check_at: float = 0
    """When all that was read is next compared with the file."""

    @property
    def name(self) -> str:
        """The file's URL, without any secret."""
        return files.redact(self.url)

    def stamp(self) -> object:
        """Give a value that changes with the file, or None while there is no file."""
        with files.explained(f"read {self.name}", kind=InputError):
            try:
                return files.stamp(self.url)
            except FileNotFoundError:
                return None

    def _is_same(self, file: BinaryIO, place: dict[str, Any]) -> bool:
        if _witness(file, place["offset"]) != place["witness"]:
            return False
        if (began := time.monotonic()) >= self.check_at:
            if _checksum(file, place["offset"]) != place["crc32"]:
                return False
            self.check_at = began + (time.monotonic() - began) / CHECK_SHARE
        return True

    def _layout(self, piece: Text, stream: Snapshot | None) -> headers.Layout:
        source = text.pieces(self.name, iter([piece.data[:HEAD_BYTES]]), quoted=False)
        top = headers.head_of(next(source).from_line(1 + (self.options.skip or 0)))
        separator = headers.find_separator(top)
        rows = list(text.records(top, separator, True, []))
        expect = stream.schema.names if stream else ()
        options = self.options
        # Every row of a stream has a time, so an instrument has written only its header so far.
        has_values = any(evidence.is_value(cell) for _, row in rows for cell in row)
        if options.header is None and not has_values:
            options = replace(options, header=True)
        layout = headers.find_header(self.name, rows, separator, options, expect)
        headers.warn_if_unnamed(self.name, layout, options)
        return layout

    def _rows(
        self, piece: Text, layout: headers.Layout, stream: Snapshot | None, before: int
    ) -> tuple[pa.Table | None, int | None]:
        """Read the rows above the first bad line, and its number. It raises once it is first."""
        # An instrument that starts again may write its header again.
        heading = layout.heading or layout.names
        layout = replace(layout, heading=heading, escaped=layout.separator == ",")
        found, stop = cells.cut(piece, layout), None
        if piece.first == layout.start:
            found = margins.without_units(self.name, found, layout, self.options)
        headers.report_set_aside(self.name, found.aside)
        found = margins.without_empty_columns(found)
        read = Lines(self.name, found.columns, found.lines, layout, [], self.options)
        columns = batch_schema.Columns.of(stream) if stream else None
        for line, cause, _ in sorted(found.faults):
            if self.skip_bad:
                log.warning("%s, line %d: left out, as %s", self.name, line, cause)
            elif len(read) and read.lines[0] < line:
                read, stop = _only(read, read.lines < line), line
                break
            else:
                text.refuse(self.name, found.faults)
        while len(read):
            try:
                rows = lines.typed(read, columns, self.time)
                break
            except LineError as error:
                if self.skip_bad:
                    log.warning("left out %s", error)
                    read = _only(read, read.lines != error.line)
                elif read.lines[0] < error.line:
                    read, stop = _only(read, read.lines < error.line), error.line
                else:
                    raise
        else:
            return None, stop
        new = repeats.sift(rows, read, stream, before, self.changed) if stream else rows
        if stream and len(new) < len(rows):
            repeats.warn_left_out(self.name, len(rows) - len(new), stream.name)
        return new, stop

    def _batch(self, file: BinaryIO, stream: Snapshot | None) -> Batch | None:
        place = stream.state["files"].get(self.name) if stream else None
        if not place or not self._is_same(file, place):
            # A new file or another one. Rows that the stream has by now are not taken again.
            place = {
                "offset": 0,
                "line": 1,
                "witness": 0,
                "crc32": 0,
                "before": stream.table.rows if stream else 0,
            }
        start = place["offset"]
        data = _read(file, start, min(self.piece_bytes or BATCH_BYTES, BATCH_BYTES))
        if b"\n" not in data:  # the longest line is the same under any limit on memory
            data = _read(file, start, BATCH_BYTES)
        if not start and data.startswith(_PACKED):
            raise UsageError(f"{self.name} is packed, so it cannot grow; add it with `load`")
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        self.unfinished = bool(data[end:].strip())
        if not end:
            if len(data) == BATCH_BYTES:
                raise InputError(f"{self.name}, line {place['line']:,}: the line is over 8 MB long")
            return None
        whole = data[:end] if start else data[:end].removeprefix(codecs.BOM_UTF8)
        if b"\r" in whole:
            whole = whole.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        piece = Text(place["line"], whole)
        if start:
            layout = headers.Layout(tuple(place["names"]), place["separator"])
        elif (layout := self._layout(piece, stream)).names:
            piece = piece.from_line(layout.start)
        else:
            return None
        rows, stop = self._rows(piece, layout, stream, place["before"])
        if rows is None:
            if not stream or not start:
                return None
            rows = stream.schema.empty_table()
        if not start and stream:
            lines.warn_of_columns(self.name, layout.names, stream)
        if stop is not None:
            end = sum(map(len, data.splitlines(keepends=True)[: stop - place["line"]]))
        moved = {
            "offset": start + end,
            "line": stop or place["line"] + whole.count(b"\n"),
            "witness": _witness(file, start + end),
            "crc32": crc32(data[:end], place["crc32"]),
            "names": list(layout.names),
            "separator": layout.separator,
        }
        if _witness(file, start) != place["witness"] or _read(file, start, end) != data[:end]:
            return self._batch(file, stream)  # it was written over as we read it
        return Batch(rows, files={self.name: place | moved})

    def __call__(self, stream: Snapshot | None) -> Batch | None:
        """Read the lines that follow the stream's position in the file, if there are any."""
        with files.explained(f"read {self.name}", kind=InputError):
            try:
                file = files.open_read(self.url)
            except FileNotFoundError:
                if self.waits:  # a file that is being replaced may be gone for a moment
                    return None
                raise
            with file:
                return self._batch(file, stream)
