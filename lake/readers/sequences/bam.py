"""Read BAM as FASTA or FASTQ text: each read once, as it left the sequencer."""

import struct
from collections.abc import Iterator
from itertools import chain

import numpy as np

from omicwb.errors import InputError
from omicwb.kernels import bam_layout as B
from omicwb.kernels.loader import load
from omicwb.lake.readers.sequences.blocks import Blocks, take

MAGIC = b"BAM\x01"
MARKER = MAGIC[0]
"""Of a piece of BAM."""

_NUMBER = struct.Struct("<I")
_LETTERS = np.frombuffer(B.LETTERS, np.uint8)
_DAMAGED = "the file is damaged or cut short"


def read_header(name: str, data: Iterator[bytes]) -> tuple[int, Iterator[bytes]]:
    """Pass over the header. Returns the number of references, and the blocks of the records."""
    held = memoryview(b"")

    def number_after(skip: int) -> int:
        nonlocal held
        while len(held) < skip + _NUMBER.size:
            passed = min(skip, len(held))
            if not (block := next(data, b"")):
                raise InputError(f"{name}, in its header: {_DAMAGED}")
            skip, held = skip - passed, memoryview(bytes(held[passed:]) + block)
        [number] = _NUMBER.unpack_from(held, skip)
        held = held[skip + _NUMBER.size :]
        return int(number)

    text_bytes = number_after(len(MAGIC))
    references = number_after(text_bytes)
    for _ in range(references):
        if not (name_bytes := number_after(0)):
            raise InputError(f"{name}, in its header: {_DAMAGED}")
        number_after(name_bytes)
    return references, chain([bytes(held)], data)


def _cause(fault: int, keeps_names: bool) -> str:
    remedy = "convert the file with `samtools fasta`" if keeps_names else "leave out --min-quality"
    return {
        B.DAMAGED: _DAMAGED,
        B.BAD_NAME: "its name is damaged; copy it again",
        B.HIDDEN_BASES: "`=` hides bases; use the original",
        B.NO_QUALITIES: f"the read has no qualities; {remedy}",
    }[fault]


def decode(
    name: str, records: Iterator[bytes], references: int, with_quality: bool | None
) -> Blocks:
    """Turn blocks of records, which may end anywhere but at the last, into blocks of text.

    If `with_quality` is None, reads keep their names, and qualities if the first has them.
    """
    keeps_names = with_quality is None
    state = np.zeros(B.FORM + 1, np.int64)
    state[B.FORM] = {None: B.AS_FIRST_READ, False: B.FASTA, True: B.FASTQ}[with_quality]
    kernel, records = load("bam").decode, filter(None, records)
    held, fault = b"", 0
    # Taking as much again as is held keeps the copying of a long record linear.
    while not fault and (more := take(records, len(held) + 1)):
        data = np.concatenate([np.frombuffer(part, np.uint8) for part in (held, more)])
        out = np.empty(len(data) * 4 // 3, np.uint8)
        fault = kernel(data, references, _LETTERS, keeps_names, out, state)
        held = data[state[B.USED] :].tobytes()
        if state[B.FILLED] and not fault:
            yield out[: state[B.FILLED]].data  # type: ignore[misc]  # a copy would hold the GIL
    if held:
        cause = _cause(fault or B.DAMAGED, keeps_names)
        raise InputError(f"{name}, record {state[B.RECORDS] + 1}: {cause}")


def as_text(name: str, data: Iterator[bytes], with_quality: bool | None) -> Blocks:
    """Turn inflated BAM, from the start of its header, into blocks of text."""
    references, records = read_header(name, data)
    yield from decode(name, records, references, with_quality)


def find_record(data: bytes, references: int, is_all: bool) -> int | None:
    """Guess where a record begins in inflated BAM, or give None if more is needed."""
    at = load("bam").find_record(np.frombuffer(data, np.uint8), references, is_all)
    return at if is_all or at < len(data) else None
