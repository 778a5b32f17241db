"""Read k-mers from text and from KFF blocks. `codes` gives each byte's symbol, or NO_CODE."""

from omicwb.kernels import rules as R
from omicwb.kernels.bits import Bits, cast, invert, smaller
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.records import DNA, KMER_BITS, reverse_complement, spare_bits, write_stored
from omicwb.kernels.spans import Bytes, Ints
from omicwb.kernels.variant import BITS

LINE_FEED, RETURN, HASH, ZERO, TITLE = b"\n\r#0>"
GAPS = sum(1 << byte for byte in b'\t ",;')
MOST_DIGITS = 19


@step
def turned(kmer: Bits, k: int, canonical: int) -> Bits:
    """Turn a k-mer to its smaller strand, if it is to be canonical."""
    if DNA and canonical:
        return smaller(kmer, reverse_complement(kmer) >> spare_bits(k))
    return kmer


@step
def clipped(kmer: Bits, k: int) -> Bits:
    """Clear the bits above a k-mer's own."""
    return kmer & invert(kmer & 0) >> spare_bits(k)


@step
def kmer_at(text: Bytes, at: int, k: int, codes: Bytes) -> tuple[Bits, bool]:
    """Read one k-mer, and tell whether all its letters are symbols."""
    kmer, seen = cast(0, KMER_BITS), 0
    for i in range(at, at + k):
        kmer = kmer << BITS | codes[text[i]]
        seen |= codes[text[i]]
    return kmer, seen != R.NO_CODE


@kernel
def pack_kmers(
    text: Bytes, stride: int, k: int, canonical: int, codes: Bytes, stored: Bytes, rows: int
) -> int:
    """Store a k-mer from every `stride` bytes. Returns how many come before the first bad one."""
    for row in range(rows):
        kmer, is_good = kmer_at(text, row * stride, k, codes)
        if not is_good:
            return row
        write_stored(stored, row, k, turned(kmer, k, canonical))
    return rows


@kernel
def roll_kmers(
    text: Bytes, k: int, canonical: int, codes: Bytes, stored: Bytes, starts: Ints
) -> int:
    """Store every k-mer of `text`, and where it starts. Returns how many."""
    kmer, run, rows = cast(0, KMER_BITS), 0, 0
    for at in range(len(text)):
        code = codes[text[at]]
        kmer = clipped(kmer << BITS | code, k)
        run = 0 if code == R.NO_CODE else run + 1
        if run >= k:
            write_stored(stored, rows, k, turned(kmer, k, canonical))
            starts[rows] = at - k + 1
            rows += 1
    return rows


@step
def is_gap(byte: int) -> bool:
    """Tell whether a byte parts the columns of a dump."""
    return byte < 64 and GAPS >> byte & 1 == 1


@step
def after_gap(text: Bytes, at: int) -> int:
    """Skip the bytes that part two columns."""
    while is_gap(text[at]):
        at += 1
    return at


@step
def ends_line(byte: int) -> bool:
    """Tell whether a byte is a line feed or a carriage return."""
    return (byte == LINE_FEED) | (byte == RETURN)


@step
def next_row(text: Bytes, at: int, state: Ints) -> int:
    """Skip line ends, empty rows and comments."""
    while at < len(text):
        byte = text[at]
        if byte == HASH:
            while not ends_line(text[at]):
                at += 1
        elif ends_line(byte) or is_gap(byte):
            at += 1
            state[R.LINES] += byte == LINE_FEED or (
                byte == RETURN and (at == len(text) or text[at] != LINE_FEED)
            )
        else:
            break
    return at


@step
def count_at(text: Bytes, at: int) -> tuple[int, int]:
    """Read the number that ends this line, or -1 if there is none, and find the line's end."""
    start = at = after_gap(text, at)
    count = 0
    while 0 <= text[at] - ZERO < 10:
        count = 10 * count + text[at] - ZERO
        at += 1
    end = after_gap(text, at)
    return count if 0 < at - start <= MOST_DIGITS and ends_line(text[end]) else -1, end


@kernel
def parse_dump(
    text: Bytes,
    k: int,
    fasta: int,
    strand: int,
    codes: Bytes,
    stored: Bytes,
    counts: Ints,
    state: Ints,
) -> int:
    """Read `KMER count` lines, or `>count` and `KMER`, from text that ends with a line end."""
    at, rows, count = next_row(text, 0, state), 0, 0
    while at < len(text):
        state[R.AT] = at
        if fasta:
            if text[at] != TITLE:
                return R.BAD_COUNT
            count, at = count_at(text, at + 1)
            if count < 0:
                return R.BAD_COUNT
            state[R.AT] = at = next_row(text, at, state)
        if at + k >= len(text):
            return R.BAD_KMER
        kmer, is_good = kmer_at(text, at, k, codes)
        if not is_good or not (is_gap(text[at + k]) or ends_line(text[at + k])):
            return R.BAD_KMER
        if fasta:
            at = after_gap(text, at + k)
            if not ends_line(text[at]):
                return R.BAD_KMER
        else:
            count, at = count_at(text, at + k)
            if count < 0:
                return R.BAD_COUNT
        least = turned(kmer, k, strand)
        if strand == R.CHECKED and least != kmer:
            return R.NOT_CANONICAL
        write_stored(stored, rows, k, least)
        counts[rows] = count
        rows += count > 0
        at = next_row(text, at, state)
    state[R.ROWS] = rows
    return R.DONE


@step
def big_endian(data: Bytes, at: int, size: int) -> int:
    """Read a big-endian number of `size` bytes."""
    value = 0
    for i in range(at, at + size):
        value = value << 8 | data[i]
    return value


@step
def base_at(data: Bytes, start: int, bases: int, index: int, recoded: Bytes) -> int:
    """Read a base of a KFF sequence, whose first byte is padded at the top."""
    index += -bases & 3
    base: int = recoded[data[start + (index >> 2)]] >> 6 - 2 * (index & 3) & 3
    return base


@kernel
def decode_blocks(
    data: Bytes,
    k: int,
    canonical: int,
    recoded: Bytes,
    minimizer: Bytes,
    m: int,
    most: int,
    number_bytes: int,
    index_bytes: int,
    count_bytes: int,
    stored: Bytes,
    counts: Ints,
    state: Ints,
) -> int:
    """Append the k-mers of `state[BLOCKS]` KFF blocks. `recoded` turns a byte into our codes."""
    while state[R.BLOCKS]:
        at, rows = state[R.AT], state[R.ROWS]
        start = at + number_bytes + index_bytes
        state[R.NEEDED] = start - at
        if start > len(data):
            return R.NEEDS_BYTES
        kmers = big_endian(data, at, number_bytes) if number_bytes else 1
        index, bases = big_endian(data, at + number_bytes, index_bytes), kmers + k - 1 - m
        if not (0 < kmers <= most and 0 <= index <= bases):
            return R.BAD_BLOCK
        values = start + (bases + 3 >> 2)
        state[R.NEEDED] = values + kmers * count_bytes - at
        if at + state[R.NEEDED] > len(data):
            return R.NEEDS_BYTES
        if rows + kmers >= len(counts):
            state[R.NEEDED] = kmers
            return R.NEEDS_ROWS
        kmer, first = cast(0, KMER_BITS), 0
        if kmers == 1 and not m:
            for i in range(start, values):
                kmer = kmer << 8 | recoded[data[i]]
            first = k - 1
        for i in range(first, bases + m):
            if index <= i < index + m:
                kmer = kmer << 2 | base_at(minimizer, 0, m, i - index, recoded)
            elif not first:
                kmer = kmer << 2 | base_at(data, start, bases, i - m * (i >= index), recoded)
            if i >= k - 1:
                count = big_endian(data, values, count_bytes) if count_bytes else 1
                if count < 0:
                    return R.BAD_COUNT
                write_stored(stored, rows, k, turned(clipped(kmer, k), k, canonical))
                counts[rows] = count
                rows += count > 0
                values += count_bytes
        state[R.AT], state[R.ROWS] = values, rows
        state[R.BLOCKS] -= 1
    return R.DONE
