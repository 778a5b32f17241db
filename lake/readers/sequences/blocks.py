"""Read the bytes of a source as blocks, inflated if they are compressed."""

import bz2
import codecs
import contextlib
import io
import lzma
import os
import platform
import re
import select
import struct
import sys
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from itertools import chain
from typing import Any, NamedTuple

from isal import igzip, isal_zlib
from zlib_ng import gzip_ng, zlib_ng

from omicwb.clusters.graphs.tasks import borrowing_threads, never_repeat
from omicwb.clusters.piping import ProgramError, ProgramOutput, widen
from omicwb.clusters.prefetch import read_ahead
from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences import mapped
from omicwb.lake.readers.sequences.sources import BLOCK_SIZE as BLOCK_SIZE
from omicwb.lake.readers.sequences.sources import STDIN, Source, warn_if_cut
from omicwb.lake.scratch import checksummed

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Blocks = Generator[bytes, None, None]

_EDGE_BYTES = 32  # kept of the start and the end of a file, which show its format
_POLL_SECONDS = 0.2
BLOCKS_AHEAD = 8
BGZF_BLOCK = 1 << 16
_SLICE = 1 << 15  # the end of each stream copies the rest of a slice, and streams can be tiny
# ISA-L is tuned for x86. On Arm, zlib-ng inflates FASTQ about 1.5 times as fast.
_GZIP: Any = igzip if platform.machine() == "x86_64" else gzip_ng
_CORRUPTION: Any = OSError, isal_zlib.IsalError, zlib_ng.error, lzma.LZMAError, zstd.ZstdError

# rapidgzip takes two to three times the CPU time of one thread that inflates, and has to start.
LEAST_INFLATING_THREADS = 6
MOST_INFLATING_THREADS = 16  # more would wait for the pipe that brings their text
LEAST_PARALLEL_BYTES = 32 << 20  # of a gzip file
_RAPIDGZIP = "import sys, rapidgzip; sys.exit(rapidgzip.cli())"
_RAPIDGZIP_OPTIONS = ["-d", "-c", "--verify", "--chunk-size=1024"]  # under 60 MB for each thread
_SEAL_BYTES = 32
_HELD_BYTES = 1 << 17  # more than a seal can inflate to, if it is taken for part of a cut file


class Raw(io.RawIOBase):
    """A range of a source's own bytes. A read is short only at the end, even from a pipe."""

    def __init__(
        self, source: Source, start: int = 0, stop: int | None = None, report: bool = False
    ) -> None:
        self.source = source
        self.position = start
        self.head = self.tail = b""
        self._stop = stop
        self._report = report
        self._is_pipe = source.size is None
        self._abandoned = False
        if self._is_pipe:
            never_repeat()
        if source.url == STDIN:
            self._file: Any = open(0, "rb", buffering=0, closefd=False)  # noqa: SIM115
        elif self._is_pipe:
            self._file = open(os.open(source.url, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)  # noqa: SIM115
        else:
            self._file = (
                checksummed.Pages(source.url, source.size or 0, report, start, stop)
                if source.is_sealed
                else files.open_read(source.url, report, start, stop)
            )
            if start:
                self._file.seek(start)
        if self._is_pipe:
            widen(self._file)
        self._must_check_end = not source.is_end_checked and not start
        self.head = self._fetch(_EDGE_BYTES)
        self._unread = self.head

    def _fetch(self, size: int) -> bytes:
        if self._stop is not None:
            size = min(size, self._stop - self.position)
        chunks = []
        while size > 0:
            # Waiting in slices lets a run be cancelled while its pipe is silent.
            while self._is_pipe and not select.select([self._file], [], [], _POLL_SECONDS)[0]:
                advance(0)
                if self._abandoned:
                    raise CancelledError
            if not (chunk := self._file.read(size)):
                if self._stop is not None:
                    raise InputError(f"{self.source.name} shrank while it was being read")
                break
            chunks.append(chunk)
            size -= len(chunk)
        data = b"".join(chunks)
        self.position += len(data)
        self.tail = (self.tail + data[-_EDGE_BYTES:])[-_EDGE_BYTES:]
        if size > 0 and self._must_check_end:  # the file has ended
            self._must_check_end = False
            warn_if_cut(self.source.name, self.head or data, self.tail)
        advance(len(data) if self._report else 0)
        return data

    def read(self, size: int = -1) -> bytes:
        """Read `size` bytes, or all that are left if they are fewer."""
        if not self._unread:
            return self._fetch(size)
        data, self._unread = self._unread[:size], self._unread[size:]
        return data + self._fetch(size - len(data))

    def lend(self, size: int) -> Generator[Any, None, None]:
        """Give the rest, in blocks that last only until the next is asked for."""
        if self._unread:
            yield self.read(len(self._unread))
        if isinstance(self._file, io.FileIO) and not self._is_pipe:
            stop = self._stop if self._stop is not None else self.source.size or 0
            # With no copy to keep in the cache, larger blocks only save calls.
            with contextlib.closing(
                mapped.views(self._file.fileno(), self.position, stop, 4 * size)
            ) as views:
                for view in views:
                    self.position += len(view)
                    advance(len(view) if self._report else 0)
                    yield view
            self._file.seek(self.position)
        yield from _copied(self, size)

    def readinto(self, buffer: Any) -> int:
        """Fill a buffer, and return the number of bytes read."""
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def abandon(self) -> None:
        """Release another thread that is waiting for this pipe."""
        self._abandoned = True

    def readable(self) -> bool:
        """Tell `io` that this file can be read."""
        return True

    def close(self) -> None:
        """Close the file, if it was ever opened."""
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


def _copied(raw: Raw, size: int) -> Blocks:
    while block := raw.read(size):
        yield block


def gunzip(file: io.IOBase, size: int) -> Blocks:
    """Inflate all the gzip members of a file, in blocks of `size` bytes."""
    with _GZIP.open(file) as text:
        while block := text.read(size):
            yield block


def _members(start: Callable[[], Any]) -> Callable[[Raw, int], Blocks]:
    """Read joined streams. `bz2.open` and `lzma.open` stop silently at a damaged later one."""

    def pieces(raw: Raw, size: int) -> Blocks:
        data = b""
        while data := data or raw.read(min(size, _SLICE)):
            if not (data := data.lstrip(b"\0")):
                continue
            member = start()
            while not member.eof:
                if member.needs_input and not (data := data or raw.read(min(size, _SLICE))):
                    raise EOFError
                if block := member.decompress(data, size):
                    yield block
                data = b""
            data = member.unused_data

    def inflate(raw: Raw, size: int) -> Blocks:
        small = pieces(raw, size)
        while block := take(small, size):
            yield block

    return inflate


def _zstd() -> Any:
    window = zstd.DecompressionParameter.window_log_max
    return zstd.ZstdDecompressor(options={window: window.bounds()[1]})


class _Codec(NamedTuple):
    magic: bytes
    inflate: Callable[[Raw, int], Blocks]


_CODECS = {
    "gzip": _Codec(rb"\x1f\x8b", gunzip),
    "bzip2": _Codec(rb"BZh", _members(bz2.BZ2Decompressor)),
    "xz": _Codec(rb"\xfd7zXZ\x00", _members(lzma.LZMADecompressor)),
    "zstd": _Codec(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _members(_zstd)),
}


def codec_of(head: bytes) -> str | None:
    """Name the compression of a file that begins with `head`, if it has any."""
    return next((name for name, codec in _CODECS.items() if re.match(codec.magic, head)), None)


def inflate(raw: Raw, codec: str | None, size: int) -> Blocks:
    """Inflate with `codec`, in blocks of about `size` bytes. Damage is an `InputError`."""
    if codec is None:
        yield from _copied(raw, size)
        return
    try:
        yield from _CODECS[codec].inflate(raw, size)
    except EOFError:
        raise InputError(
            f"{raw.source.name}, byte {raw.position:,}: the {codec} data is cut short;"
            " copy or download the file again"
        ) from None
    except _CORRUPTION as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(
            f"{raw.source.name}, before byte {raw.position:,}: the {codec} data is corrupt"
            f" ({error}); copy or download the file again"
        ) from None


def _bgzf_block(text: bytes) -> bytes:
    """Make a gzip member that may follow either a plain one or a block of BGZF."""
    body = zlib_ng.compress(text, wbits=-15) + struct.pack("<II", zlib_ng.crc32(text), len(text))
    header = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
    return header + struct.pack("<H", len(header) + len(body) + 1) + body


def _rapidgzip(raw: Raw, size: int, threads: int) -> Blocks:
    """Inflate on many threads, and raise `ProgramError` in any doubt.

    rapidgzip takes a file that is cut short for a whole one. So it is fed one more member, of
    random bytes, which it can reach only by passing the checksum of the file's last.
    """
    seal = os.urandom(_SEAL_BYTES)
    sealed = chain(_copied(raw, BLOCK_SIZE), [_bgzf_block(seal), _bgzf_block(b"")])
    with ProgramOutput(_RAPIDGZIP, [*_RAPIDGZIP_OPTIONS, f"-P{threads}"], sealed) as output:
        held = b""
        while block := output.read(max(size, _HELD_BYTES)):
            if len(block) < _HELD_BYTES:
                held += block
                continue
            yield held
            held = block
    if not held.endswith(seal):
        raise ProgramError("the last member is not whole")
    yield held.removesuffix(seal)


def _gunzip_in_parallel(raw: Raw, size: int, most_threads: int) -> Blocks:
    """Inflate a gzip file on idle threads, if there are enough.

    If that fails, one thread reads the file again. It alone judges damage, and names it.
    """
    given = 0
    with borrowing_threads(most_threads) as threads, contextlib.suppress(ProgramError):
        if threads >= LEAST_INFLATING_THREADS:
            with contextlib.closing(_rapidgzip(raw, size, threads)) as blocks:
                for block in filter(None, blocks):
                    given += len(block)
                    yield block
            return
    with Raw(raw.source, report=True) as again:
        yield from skipping(inflate(again, "gzip", size), given)


def inflating_threads(threads: int) -> int:
    """Choose how many of a reader's threads inflate a large gzip file together, if any do."""
    wanted = min(threads * 3 // 4, MOST_INFLATING_THREADS)
    return wanted if wanted >= LEAST_INFLATING_THREADS else 0


def whole(raw: Raw, size: int, threads: int = 1, ahead: int = BLOCKS_AHEAD) -> Blocks:
    """Read all of a source. Given `threads`, others read and inflate so many blocks `ahead`."""
    source, codec = raw.source, codec_of(raw.head)
    is_large_gzip = codec == "gzip" and (source.size or 0) >= LEAST_PARALLEL_BYTES
    if is_large_gzip and inflating_threads(threads):
        blocks = _gunzip_in_parallel(raw, size, inflating_threads(threads))
    else:
        blocks = inflate(raw, codec, size)
    is_slow = codec is not None or source.size is None
    overlaps = threads > 1 and is_slow and source.likely_text_size > 4 * size
    with contextlib.closing(blocks):
        yield from read_ahead(blocks, ahead) if overlaps else blocks


@contextlib.contextmanager
def open_blocks(source: Source, report: bool = False) -> Iterator[Iterator[bytes]]:
    """Open a file as blocks of bytes, inflated if they are compressed."""
    with (
        files.explained(f"read {source.name}", kind=InputError),
        Raw(source, report=report) as raw,
        contextlib.closing(whole(raw, BLOCK_SIZE)) as stream,
    ):
        yield stream


def unmarked(name: str, head: bytes) -> bytes:
    """Remove the byte-order mark from the start of a text, and refuse UTF-16."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{name} is UTF-16 text; save it as UTF-8")
    return head.removeprefix(codecs.BOM_UTF8)


def skipping(text: Iterator[bytes], count: int) -> Blocks:
    """Pass on all but the first `count` bytes."""
    for block in text:
        if count < len(block):
            yield block[count:]
        count = max(count - len(block), 0)
    if count:
        raise InputError("the piece ends before it begins")


def take(blocks: Iterator[bytes], size: int) -> bytes:
    """Join whole blocks until there are `size` bytes, or no more."""
    taken = []
    while size > 0 and (block := next(blocks, b"")):
        taken.append(block)
        size -= len(block)
    return b"".join(taken)
