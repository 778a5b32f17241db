"""Find the count of every k-mer of some reads, and act on each read.

A value is one byte, 1 for a k-mer that the table has, or else, if `width` is 8, the whole count.
Read i starts at `offsets[i] + i + 1` in its letters, and so do its values once they are spread.
"""

from omicwb.kernels import rules as R
from omicwb.kernels.bits import Bits, number
from omicwb.kernels.buckets import sizes_to_starts
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.joins import Index, Rows, count_of, head_of, link, rows_of, shift_for
from omicwb.kernels.records import (
    Records,
    first_kmer,
    key_of,
    length_of,
    reverse_complement,
    write_stored,
)
from omicwb.kernels.spans import Bytes, Ints, U32s, load, store, view
from omicwb.kernels.stored import put_number
from omicwb.kernels.variant import BITS

TAB, LINE_FEED, SPACE, DOT, SLASH, COLON, UNDERSCORE, ZERO = b"\t\n ./:_0"
BASE_A, BASE_C, BASE_G, BASE_T, BASE_N = b"ACGTN"


@step
def copy(source: Bytes, start: int, size: int, out: Bytes, to: int) -> int:
    """Copy `size` bytes, and give their end in `out`. It reads and writes up to 31 too many."""
    for i in range(0, size, 32):
        store(out, to + i, load(source, start + i, 8, 32))
    return to + size


@kernel
def make_trail(records: Records, keys: U32s, key_bits: int, trail: U32s) -> int:
    """Note each super-mer's bucket and length, in the order of the text."""
    for i in range(len(trail)):
        trail[i] = keys[i] >> key_bits << 8 | length_of(records[i])
    return 0


@kernel
def number_kmers(records: Records, starts: Ints) -> int:
    """Note where each super-mer's k-mers start among all of them. Returns how many there are."""
    total = 0
    for i in range(len(records)):
        starts[i] = total
        total += length_of(records[i])
    starts[len(records)] = total
    return total


@step
def answer_supermer(
    forward: Bits,
    k: int,
    canonical: int,
    rows: Rows,
    index: Index,
    width: int,
    values: Bytes,
) -> None:
    """Look up each k-mer of a super-mer. A minimizer can span two runs, so a set value stays."""
    reverse = reverse_complement(forward)
    for to in range(length_of(forward)):
        kmer = first_kmer(forward, reverse, k, canonical)
        count = count_of(kmer, head_of(kmer, index), rows, k, index)
        if width == 1:
            values[to] |= count > 0
        else:
            store(values, 8 * to, load(values, 8 * to, 64, 1) | count)
        forward <<= BITS
        reverse >>= BITS


@kernel
def answer(
    records: Records,
    starts: Ints,
    bounds_by_bucket: Ints,
    files: int,
    key_bits: int,
    stored: Bytes,
    counts: Ints,
    edges: Ints,
    lows: Ints,
    highs: Ints,
    k: int,
    canonical: int,
    slots: U32s,
    links: U32s,
    width: int,
    values: Bytes,
) -> int:
    """Look up super-mers in a table's rows, one run at a time. `slots` starts as zeros.

    Run r starts at row `edges[r]`, and has the keys `lows[r]` to `highs[r]`, reckoned from the
    batch's first bucket. A run within one key is left to the caller.
    """
    mask = (1 << key_bits) - 1
    for run in range(len(lows)):
        low, high, size = lows[run], highs[run], edges[run + 1] - edges[run]
        if low == high or not size:
            continue
        rows = rows_of(stored, counts, k, edges[run], edges[run + 1])
        index = shift_for(size), 1 + edges[run], slots, links
        link(rows, 0, size, k, index)
        for bucket in range(low >> key_bits, (high >> key_bits) + 1):
            for at in range(bucket * files, (bucket + 1) * files):
                for i in range(bounds_by_bucket[at], bounds_by_bucket[at + files]):
                    if low <= bucket << key_bits | key_of(records[i]) & mask <= high:
                        own = view(values, starts[i] * width, starts[i + 1] * width)
                        answer_supermer(records[i], k, canonical, rows, index, width, own)
    return 0


@kernel
def list_kmers(
    records: Records,
    starts: Ints,
    picks: Ints,
    k: int,
    canonical: int,
    stored: Bytes,
    numbers: Ints,
) -> int:
    """Store the k-mers of some super-mers, each with the number of its value."""
    rows = 0
    for i in range(len(picks)):
        forward = records[picks[i]]
        reverse = reverse_complement(forward)
        for to in range(starts[picks[i]], starts[picks[i] + 1]):
            write_stored(stored, rows, k, first_kmer(forward, reverse, k, canonical))
            numbers[rows] = to
            rows += 1
            forward <<= BITS
            reverse >>= BITS
    return rows


@kernel
def follow_trail(trail: U32s, values: Bytes, width: int, bounds: Ints, out: Bytes, to: int) -> int:
    """Put values that are in bucket order back into the order of the text, from byte `to`."""
    for i in range(len(trail)):
        bounds[1 + (trail[i] >> 8)] += (trail[i] & 255) * width
    sizes_to_starts(bounds)
    for i in range(len(trail)):
        bucket, size = 1 + (trail[i] >> 8), (trail[i] & 255) * width
        to = copy(values, bounds[bucket], size, out, to)
        bounds[bucket] += size
    return to


@kernel
def spread(letters: Bytes, k: int, codes: Bytes, values: Bytes, width: int, out: Bytes) -> int:
    """Move each value to where its k-mer starts. `letters` ends with a break, and `out` is 0."""
    start = taken = 0
    while start < len(letters):
        end = start
        while codes[letters[end]] != R.NO_CODE:
            end += 1
        size = max(end - start - k + 1, 0) * width
        copy(values, taken, size, out, start * width)
        store(out, start * width + size, load(values, 0, 8, 32) & 0)
        start, taken = end + 1, taken + size
    return taken


@kernel
def count_hits(values: Bytes, offsets: Ints, hits: Ints) -> int:
    """Count the k-mers of each read that the table has."""
    for read in range(len(hits)):
        total, end = 0, offsets[read + 1] + read + 1
        for at in range(offsets[read] + read + 1, end, 8):
            word = load(values, at, 64, 1) << 8 * max(at + 8 - end, 0)
            total += number(word * 0x0101010101010101 >> 56)
        hits[read] = total
    return 0


@kernel
def find_trims(values: Bytes, offsets: Ints, k: int, bad: int, lengths: Ints) -> int:
    """Find what stays of each read: up to its first present k-mer, or its first run of them."""
    for read in range(len(lengths)):
        start, size = offsets[read] + read + 1, offsets[read + 1] - offsets[read]
        good = 0
        while good <= size - k and values[start + good] != bad:
            good += 1
        if bad:
            lengths[read] = good if good <= size - k else size
        else:
            lengths[read] = good + k - 1 if good else 0
    return 0


@kernel
def take_prefixes(data: Bytes, offsets: Ints, new_offsets: Ints, out: Bytes) -> int:
    """Copy the start of each read, as long as `new_offsets` says."""
    for read in range(len(offsets) - 1):
        shift = offsets[read] - new_offsets[read]
        for to in range(new_offsets[read], new_offsets[read + 1]):
            out[to] = data[to + shift]
    return 0


@kernel
def mask(values: Bytes, offsets: Ints, k: int, bad: int, letter: int, sequences: Bytes) -> int:
    """Overwrite every k-mer whose value is `bad`. Returns how many reads have one."""
    changed = 0
    for read in range(len(offsets) - 1):
        done = 0
        for at in range(offsets[read], offsets[read + 1] - k + 1):
            if values[at + read + 1] == bad:
                for to in range(max(at, done), at + k):
                    sequences[to] = letter
                done = at + k
        changed += done > 0
    return changed


@step
def name_length(titles: Bytes, start: int, end: int) -> int:
    """Measure the first word of a title."""
    at = start
    while at < end and titles[at] > SPACE:
        at += 1
    return at - start


@step
def is_mate_number(byte: int) -> bool:
    """Tell whether a byte is 1, 2 or 3, the numbers that mates have."""
    return 0 < byte - ZERO <= 3


@step
def is_base(byte: int) -> bool:
    """Tell whether a byte is A, C, G, T or N."""
    return byte == BASE_A or byte == BASE_C or byte == BASE_G or byte == BASE_T or byte == BASE_N


@step
def are_mates(titles: Bytes, one: int, others: Bytes, two: int, size: int, loose: int) -> bool:
    """Compare two names of `size` bytes, which start at `one` and `two`."""
    at = 0
    while at < size and titles[one + at] == others[two + at]:
        at += 1
    if at == size:
        return True
    if at < 2 or not is_mate_number(titles[one + at]) or not is_mate_number(others[two + at]):
        return False
    joint = titles[one + at - 1]
    is_loose_joint = joint == DOT or joint == COLON or joint == UNDERSCORE
    if joint != SLASH and not (loose > 0 and is_loose_joint):
        return False
    # In PacBio's m64/1/ccs and SRA's SRR7.1.2, or before a digit, the number is that of a read.
    if at + 1 < size and (titles[one + at + 1] == joint or 0 <= titles[one + at + 1] - ZERO <= 9):
        return False
    for i in range(at + 1, size):
        # Each mate may have a UMI of its own.
        is_umi = joint == SLASH and is_base(titles[one + i]) and is_base(others[two + i])
        if titles[one + i] != others[two + i] and not is_umi:
            return False
    return True


@kernel
def match_names(
    titles: Bytes, offsets: Ints, others: Bytes, other_offsets: Ints, loose: int, alike: Bytes
) -> int:
    """Tell if names differ by no more than /1 and /2 or, if `loose`, .1 and .2 and the like.

    A suffix, such as a UMI, may follow that number.
    """
    for read in range(len(alike)):
        one, two = offsets[read], other_offsets[read]
        size = name_length(titles, one, offsets[read + 1])
        same_size = size == name_length(others, two, other_offsets[read + 1])
        alike[read] = int(same_size and are_mates(titles, one, others, two, size, loose))
    return 0


@kernel
def format_positions(
    letters: Bytes,
    counts: Ints,
    offsets: Ints,
    k: int,
    titles: Bytes,
    title_offsets: Ints,
    named: int,
    text: Bytes,
    state: Ints,
) -> int:
    """Write lines from read `state[ROWS]` and position `state[AT]`, while they fit."""
    to = 0
    for read in range(state[R.ROWS], len(offsets) - 1):
        start, title = offsets[read] + read + 1, title_offsets[read]
        name = name_length(titles, title, title_offsets[read + 1]) * named
        for at in range(state[R.AT], offsets[read + 1] - offsets[read] - k + 1):
            if to + k + name + 96 > len(text):
                state[R.ROWS], state[R.AT] = read, at
                return to
            for i in range(0, k, 32):
                lanes = load(letters, start + at + i, 8, 32)
                store(text, to + i, lanes - (lanes >> 1 & lanes & 32))
            text[to + k] = TAB
            to = put_number(counts[start + at], text, to + k + 1)
            if named:
                text[to] = text[to + name + 1] = TAB
                for i in range(name):
                    text[to + 1 + i] = titles[title + i]
                to = put_number(at + 1, text, to + name + 2)
            text[to] = LINE_FEED
            to += 1
        state[R.AT] = 0
    state[R.ROWS] = len(offsets) - 1
    return to
