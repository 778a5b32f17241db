"""Read BAM and CRAM as FASTA or FASTQ text: each read once, as it left the sequencer."""

import contextlib
import contextvars
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from omicwb.errors import InputError
from omicwb.lake.readers.sequences.blocks import Blocks, Raw

MAGIC = (b"BAM\x01", b"CRAM")
_SECONDARY_OR_SUPPLEMENTARY = 0x900
_NEEDS_REFERENCE = ", or --reference must name the very FASTA it was made with, plain or BGZF"
_REVERSED = 0x10
_FIRST_OR_LAST = 0xC0
_MATE = {0x40: "/1", 0x80: "/2"}
_COMPLEMENT = str.maketrans("ACGTMRWSYKVHDB", "TGCAKYWSRMBDHV")
_CRAM_VERSION = 4  # the place of the major version in a file
_CRAM_END = bytes.fromhex("0100ee63014b")  # the last bytes of the end container of CRAM 3


def _write_to_pipe(data: Iterator[bytes], descriptor: int) -> None:
    with contextlib.suppress(BrokenPipeError), open(descriptor, "wb") as pipe:
        pipe.writelines(data)


def _as_text(reads: Any, name: str, with_quality: bool | None, size: int) -> Blocks:
    """Write reads as text, in blocks of about `size` letters."""
    lines, title = [], ""
    pending = number = 0
    keeps_names = with_quality is None
    remedy = "convert the file with `samtools fasta`" if keeps_names else "leave out --min-quality"
    try:
        for number, read in enumerate(reads, 1):
            flag, letters = read.flag, read.query_sequence
            if flag & _SECONDARY_OR_SUPPLEMENTARY or not letters:
                continue
            if "=" in letters:
                raise InputError(f"{name}, record {number}: `=` hides bases; use the original")
            step = -1 if flag & _REVERSED else 1
            if step < 0:
                letters = letters.translate(_COMPLEMENT)[::-1]
            if keeps_names:
                title = read.query_name + _MATE.get(flag & _FIRST_OR_LAST, "")
                if not title.isprintable():  # a line break would begin another record
                    raise InputError(f"{name}, record {number}: its name is damaged; copy it again")
                if with_quality is None:
                    with_quality = read.query_qualities is not None
            if not with_quality:
                lines.append(f">{title}\n{letters}\n")
            elif quality := read.query_qualities_str:
                lines.append(f"@{title}\n{letters}\n+\n{quality[::step]}\n")
            else:
                raise InputError(f"{name}, record {number}: the read has no qualities; {remedy}")
            pending += len(letters)
            if pending >= size:
                yield "".join(lines).encode()
                lines, pending = [], 0
    except OSError as error:
        raise OSError(f"after record {number}: {error}") from None
    if lines:
        yield "".join(lines).encode()


def read_alignments(
    raw: Raw, data: Iterator[bytes], with_quality: bool | None, reference: str | None, size: int
) -> Blocks:
    """Decode `data`. It reaches htslib through a pipe, so all sources are read alike.

    If `with_quality` is None, reads keep their names, and qualities if the first has them.
    """
    name, is_cram = raw.source.name, raw.head.startswith(b"CRAM")
    try:
        import pysam
    except ImportError:
        raise InputError(
            f"{name} is BAM or CRAM, which needs the `bam` extra: pip install pysam"
        ) from None
    outlet, inlet = os.pipe()
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
        stack.callback(raw.abandon)
        writing = pool.submit(contextvars.copy_context().run, _write_to_pipe, data, inlet)
        try:
            with open(outlet, "rb") as pipe:
                verbosity = pysam.set_verbosity(0)  # it would complain that a pipe has no index
                try:
                    reads = pysam.AlignmentFile(pipe, check_sq=False, reference_filename=reference)
                finally:
                    pysam.set_verbosity(verbosity)
                with reads:
                    yield from _as_text(reads.fetch(until_eof=True), name, with_quality, size)
        except (OSError, ValueError) as error:
            cause = error.__context__ if isinstance(error.__context__, OSError) else error
            writing.result()
            remedy = _NEEDS_REFERENCE if is_cram else ""
            raise InputError(f"{name}: {cause}; the file is damaged or cut short{remedy}") from None
        writing.result()
    if is_cram and raw.head[_CRAM_VERSION] >= 3 and not raw.tail.endswith(_CRAM_END):
        raise InputError(
            f"{name}, byte {raw.position:,}: the end marker is missing, so the file is cut short;"
            " copy or download it again"
        )
