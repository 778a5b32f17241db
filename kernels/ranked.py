"""Look up each m-mer's rank in an ordering's table, and measure any ordering's bins."""

from omicwb.kernels.bits import cast, number
from omicwb.kernels.jit import kernel
from omicwb.kernels.letters import BLOCK, BREAK_WORDS, ROOM, encode, spread_breaks
from omicwb.kernels.records import Records, length_of, minimizer_key, read_stored, second_hash
from omicwb.kernels.spans import Bytes, Ints, U32s, local, view
from omicwb.kernels.supermers import cut_blocks
from omicwb.kernels.variant import BITS

KEY_INVERSE = pow(0x85EBCA6B, -1, 1 << 32)  # undoes the product in `minimizer_key`


@kernel
def cut(
    letters: Bytes,
    size: int,
    k: int,
    m: int,
    table: U32s,
    masks: Records,
    records: Records,
    keys: U32s,
    state: Ints,
) -> int:
    """Cut super-mers as `supermers.cut` does. The table gives both strands one rank."""
    return cut_blocks(letters, size, k, m, 0, 1, table, masks, records, keys, state)


@kernel
def find_places(stored: Bytes, k: int, m: int, table: U32s, places: Ints) -> int:
    """Work out the place of each stored k-mer, under the ordering in `table`."""
    for row in range(len(places)):
        rest = kmer = read_stored(stored, row, k)
        least = 1 << 32
        for _ in range(k - m + 1):
            least = min(least, table[number(rest) & len(table) - 1])
            rest >>= BITS
        places[row] = minimizer_key(least) << 32 | second_hash(kmer)
    return 0


@kernel
def count_mmers(letters: Bytes, size: int, m: int, counts: Ints) -> int:
    """Add the m-mers of `letters[:size]`, as read, to `counts`."""
    codes, breaks = local(8, ROOM), local(64, BREAK_WORDS)
    for at in range(0, size - m + 1, BLOCK):
        count = min(BLOCK, size - m + 1 - at)
        encode(view(letters, at, len(letters)), count + m - 1, codes, breaks)
        spread_breaks(breaks, count, m)
        mmer = 0
        for i in range(m - 1):
            mmer = mmer << BITS | codes[i]
        for i in range(count):
            mmer = (mmer << BITS | codes[i + m - 1]) & len(counts) - 1
            counts[mmer] += ~breaks[i >> 6] >> (i & 63) & 1
    return 0


@kernel
def weigh_bins(records: Records, keys: U32s, by_rank: int, sizes: Ints) -> int:
    """Add each record's k-mers to a bin: by its rank's low bits, or else by its key's high bits."""
    for i in range(len(records)):
        key = keys[i]
        if by_rank:
            key = number(cast(key, 32) * KEY_INVERSE)
            key ^= key >> 15 ^ key >> 30
        else:
            key >>= 12
        sizes[key & len(sizes) - 1] += length_of(records[i])
    return 0
