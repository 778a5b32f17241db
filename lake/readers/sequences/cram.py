"""Read CRAM, whole or by its containers, as BAM.

htslib converts it in another process, since pysam's objects would hold the GIL for every read.
"""

import contextlib
import importlib.util
import re
import zlib
from collections.abc import Iterator
from itertools import chain

from omicwb.clusters.piping import ProgramError, ProgramOutput
from omicwb.errors import InputError
from omicwb.lake.readers.sequences.blocks import BLOCK_SIZE, Blocks, Raw, gunzip, inflate
from omicwb.lake.readers.sequences.sources import Piece, Source

MAGIC = b"CRAM"
MARKER = MAGIC[0]
"""Of a piece of CRAM."""

_VERSION = 4  # the place of the major version in a file
_FIRST_CONTAINER = 26  # its place
_END = bytes.fromhex("0100ee63014b")  # the last bytes of the end container of CRAM 3
_END_BYTES = 38  # of that whole container
# A container of reads has a header that ends in its own checksum, and then this start of a block:
# not compressed, of the kind that describes the compression, and with the id 0.
_FIRST_BLOCK = re.compile(rb"(?=\x00\x01\x00)")
_FIRST_BLOCK_BYTES = 3
_CHECKSUM_BYTES = 4
_HEADER_BYTES = range(12, 128)  # that a container usually has before its checksum
_NEEDS_REFERENCE = ", or --reference must name the very FASTA it was made with, plain or BGZF"
_TO_BAM = """
import contextlib, fcntl, sys, pysam
options = ["-u", "--no-PG"]
for reference in sys.argv[1:]:
    options += ["-T", reference]
    with contextlib.suppress(OSError, ValueError), open(reference, "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # so that one process alone writes a missing index
        pysam.FastaFile(reference).close()
try:
    pysam.view(*options, "-", catch_stdout=False)
except pysam.SamtoolsError:
    sys.exit("htslib cannot decode it")
"""


def _to_bam(name: str, data: Iterator[bytes], reference: str | None, size: int) -> Blocks:
    if not importlib.util.find_spec("pysam"):
        raise InputError(f"{name} is CRAM, which needs the `bam` extra: pip install pysam")
    try:
        with ProgramOutput(_TO_BAM, [reference] if reference else [], data) as output:
            yield from gunzip(output, size)
    except (ProgramError, EOFError) as error:
        raise InputError(
            f"{name}: {error}; the file is damaged or cut short{_NEEDS_REFERENCE}"
        ) from None


def whole_as_bam(raw: Raw, data: Iterator[bytes], reference: str | None, size: int) -> Blocks:
    """Convert `data`, which comes from `raw`, to inflated BAM."""
    yield from _to_bam(raw.source.name, data, reference, size)
    if raw.head.startswith(MAGIC) and raw.head[_VERSION] >= 3 and not raw.tail.endswith(_END):
        raise InputError(
            f"{raw.source.name}, byte {raw.position:,}: the end marker is missing, so the file is"
            " cut short; copy or download it again"
        )


def _bytes_of(source: Source, start: int, stop: int, report: bool = False) -> Blocks:
    with Raw(source, start, stop, report) as raw:
        yield from inflate(raw, None, BLOCK_SIZE)


def can_split(source: Source, head: bytes) -> bool:
    """Tell whether a file is CRAM whose containers have checksums, and which has its end."""
    size = source.size or 0
    if not head.startswith(MAGIC + b"\x03") or size < _END_BYTES:
        return False
    return b"".join(_bytes_of(source, size - _END_BYTES, size)).endswith(_END)


def _is_checksum_at(data: bytes, start: int, end: int) -> bool:
    """Tell whether `data[start:end]` is followed by its checksum."""
    checksum = zlib.crc32(data[start:end]).to_bytes(_CHECKSUM_BYTES, "little")
    return data.startswith(checksum, end)


def _header_end(source: Source) -> int:
    """Find the end of the first container, which holds the SAM header."""
    with Raw(source, _FIRST_CONTAINER, source.size) as raw:
        data = raw.read(_HEADER_BYTES.stop + _CHECKSUM_BYTES)
    for size in _HEADER_BYTES:
        if _is_checksum_at(data, 0, size):
            body_bytes = int.from_bytes(data[:4], "little")
            return _FIRST_CONTAINER + size + _CHECKSUM_BYTES + body_bytes
    raise InputError(f"{source.name}: its header is damaged")


def _next_container(source: Source, cut: int, stop: int) -> int:
    """Guess where a container of reads starts, from `cut` on. Gives `stop` if none does before."""
    held, offset = b"", cut
    with contextlib.closing(_bytes_of(source, cut, source.size or 0)) as blocks:
        for block in blocks:
            held += block
            for match in _FIRST_BLOCK.finditer(held):
                end = match.start() - _CHECKSUM_BYTES
                for start in (end - size for size in _HEADER_BYTES if size <= end):
                    if _is_checksum_at(held, start, end):
                        return min(offset + start, stop)
            kept = held[-(_HEADER_BYTES.stop + _CHECKSUM_BYTES + _FIRST_BLOCK_BYTES) :]
            held, offset = kept, offset + len(held) - len(kept)
    return stop


def piece_as_bam(piece: Piece, reference: str | None, size: int) -> Blocks:
    """Convert the containers that start in a piece, between the file's own header and end.

    htslib refuses a container that is not whole, so a wrong guess at an edge cannot pass.
    """
    source, file_size = piece.source, piece.source.size or 0
    end = file_size - _END_BYTES
    header_end = _header_end(source)
    start, stop = (
        _next_container(source, cut, end) if cut > header_end else header_end
        for cut in (piece.start, piece.stop)
    )
    data = chain(
        _bytes_of(source, 0, header_end),
        _bytes_of(source, start, stop, report=True),
        _bytes_of(source, end, file_size),
    )
    yield from _to_bam(source.name, data, reference, size)
