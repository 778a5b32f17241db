"""Check BAM records as htslib does, and write their reads as FASTA or FASTQ."""

from omicwb.kernels import bam_layout as B
from omicwb.kernels.bits import number
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.spans import Bytes, Ints, load, view

# Where a record's fields are. The name is followed by the CIGAR, the bases and the qualities.
REFERENCE, NAME_BYTES, OPERATIONS, FLAG, BASES, MATE_REFERENCE, NAME = 4, 12, 16, 18, 20, 24, 36
SIZE_BYTES = 4
LARGEST_SIZE = (1 << 31) - 1
NO_REFERENCE = (1 << 32) - 1
UNMAPPED, REVERSED, FIRST_MATE, LAST_MATE = 0x4, 0x10, 0x40, 0x80
SECONDARY_OR_SUPPLEMENTARY = 0x900
USES_BASES = 0b110010011  # a bit for each of the CIGAR operations M, I, S, = and X
NO_SCORE, HIGHEST_SCORE = 0xFF, 93
LINE_FEED, SPACE, DELETE, ZERO_SCORE, SLASH, ONE, TWO, PLUS_SIGN = b"\n \x7f!/12+"
FASTA_MARKER, FASTQ_MARKER = b">@"
CONVINCING_RECORDS = 3


@step
def short_at(data: Bytes, at: int) -> int:
    """Read an unsigned number of 16 bits."""
    return number(load(data, at, 16, 1))


@step
def word_at(data: Bytes, at: int) -> int:
    """Read an unsigned number of 32 bits."""
    return number(load(data, at, 32, 1))


@step
def bases_start(record: Bytes) -> int:
    """Find where the bases begin, which are packed two to a byte."""
    return NAME + record[NAME_BYTES] + 4 * short_at(record, OPERATIONS)


@step
def scores_start(record: Bytes) -> int:
    """Find where the qualities begin."""
    return bases_start(record) + (word_at(record, BASES) + 1) // 2


@step
def has_sound_fields(record: Bytes, references: int) -> bool:
    """Check the fields before the name, which need be all that there is of `record`."""
    own, mates = word_at(record, REFERENCE), word_at(record, MATE_REFERENCE)
    if references <= own != NO_REFERENCE or references <= mates != NO_REFERENCE:
        return False
    size = word_at(record, 0)
    needed = scores_start(record) + word_at(record, BASES)
    return record[NAME_BYTES] > 0 and needed - SIZE_BYTES <= size <= LARGEST_SIZE


@step
def has_sound_cigar(record: Bytes) -> bool:
    """Check that the alignment, if there is one, is as long as the read."""
    operations, bases = short_at(record, OPERATIONS), word_at(record, BASES)
    if not operations or not bases or short_at(record, FLAG) & UNMAPPED:
        return True
    aligned = 0
    for i in range(operations):
        operation = word_at(record, NAME + record[NAME_BYTES] + 4 * i)
        aligned += (operation >> 4) * (USES_BASES >> (operation & 15) & 1)
    return aligned == bases


@step
def write_name(record: Bytes, out: Bytes, to: int) -> int:
    """Write the name, with /1 or /2 for a mate. Returns where it ends, or -1 if it is not text."""
    for i in range(record[NAME_BYTES]):
        byte = record[NAME + i]
        if byte == 0:
            break
        if byte < SPACE or byte == DELETE:
            return -1
        out[to] = byte
        to += 1
    mate = short_at(record, FLAG) & (FIRST_MATE | LAST_MATE)
    if mate == FIRST_MATE or mate == LAST_MATE:
        out[to], out[to + 1] = SLASH, ONE if mate == FIRST_MATE else TWO
        to += 2
    return to


@step
def write_bases(packed: Bytes, letters: Bytes, out: Bytes, to: int, way: int) -> bool:
    """Fill `out` from `to`, in the direction `way`. Returns whether no base is hidden by `=`."""
    is_hidden = False
    for i in range(len(out) // 2):
        first, second = packed[i] >> 4, packed[i] & 15
        out[to], out[to + way] = letters[first], letters[second]
        is_hidden |= first * second == 0
        to += 2 * way
    if len(out) % 2:
        last = packed[len(out) // 2] >> 4
        out[to] = letters[last]
        is_hidden |= last == 0
    return not is_hidden


@step
def write_scores(scores: Bytes, out: Bytes, to: int, way: int) -> bool:
    """Fill `out` from `to`, in the direction `way`. Returns whether FASTQ can hold all scores."""
    highest = 0
    for i in range(len(out)):
        out[to + way * i] = scores[i] + ZERO_SCORE
        highest = max(highest, scores[i])
    return highest <= HIGHEST_SCORE


@step
def write_read(record: Bytes, letters: Bytes, keeps_name: int, out: Bytes, state: Ints) -> int:
    """Append a read as it left the sequencer. Returns 0, or the fault."""
    bases = word_at(record, BASES)
    packed = view(record, bases_start(record), len(record))
    scores = view(record, scores_start(record), len(record))
    if state[B.FORM] == B.AS_FIRST_READ:
        state[B.FORM] = B.FASTA if scores[0] == NO_SCORE else B.FASTQ
    first, way = 0, 1
    if short_at(record, FLAG) & REVERSED:
        first, way, letters = bases - 1, -1, view(letters, 16, 32)

    to = state[B.FILLED]
    out[to] = FASTA_MARKER if state[B.FORM] == B.FASTA else FASTQ_MARKER
    to = write_name(record, out, to + 1) if keeps_name else to + 1
    if to < 0:
        return B.BAD_NAME
    out[to] = LINE_FEED
    to += 1
    if not write_bases(packed, letters, view(out, to, to + bases), first, way):
        return B.HIDDEN_BASES
    to += bases
    if state[B.FORM] == B.FASTQ:
        if scores[0] == NO_SCORE:
            return B.NO_QUALITIES
        out[to], out[to + 1], out[to + 2] = LINE_FEED, PLUS_SIGN, LINE_FEED
        to += 3
        if not write_scores(scores, view(out, to, to + bases), first, way):
            return B.DAMAGED
        to += bases
    out[to] = LINE_FEED
    state[B.FILLED] = to + 1
    return 0


@kernel
def decode(
    data: Bytes, references: int, letters: Bytes, keeps_names: int, out: Bytes, state: Ints
) -> int:
    """Write the primary reads of the whole records in `data`. Returns 0, or the next one's fault.

    `out` needs room for 4/3 of `data`.
    """
    at = state[B.USED] = state[B.FILLED] = 0
    while at + NAME <= len(data):
        if not has_sound_fields(view(data, at, at + NAME), references):
            return B.DAMAGED
        end = at + SIZE_BYTES + word_at(data, at)
        if end > len(data):
            break
        record = view(data, at, end)
        if not has_sound_cigar(record):
            return B.DAMAGED
        if word_at(record, BASES) and not short_at(record, FLAG) & SECONDARY_OR_SUPPLEMENTARY:
            fault = write_read(record, letters, keeps_names, out, state)
            if fault:
                return fault
        state[B.RECORDS] += 1
        at = state[B.USED] = end
    return 0


@step
def begins_records(data: Bytes, at: int, references: int, is_all: int) -> bool:
    """Tell whether a few sound records follow `at`, or all that the file has left."""
    for _ in range(CONVINCING_RECORDS):
        if at + NAME > len(data) or not has_sound_fields(view(data, at, at + NAME), references):
            return False
        end = at + SIZE_BYTES + word_at(data, at)
        if end > len(data) or data[at + NAME + data[at + NAME_BYTES] - 1] != 0:
            return False
        if is_all and end == len(data):
            break
        at = end
    return True


@kernel
def find_record(data: Bytes, references: int, is_all: int) -> int:
    """Guess where a record begins, or return `len(data)`. `is_all` if the file ends with `data`."""
    for at in range(len(data)):
        if begins_records(data, at, references, is_all):
            return at
    return len(data)
