"""Read and fill a range of Kraken 2's hash table, and send hashes to such ranges.

A cell has 4 or 5 bytes: the top bits of a hash, above a taxon. A cell of taxon 0 is empty. The
search for a hash starts at its home, the hash modulo the capacity, and goes from cell to cell.
"""

from omicwb.kernels.bits import cast, choose, invert, number, smaller, trailing_zeros
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.kraken_calls import common_ancestor
from omicwb.kernels.kraken_scan import U16s
from omicwb.kernels.spans import Bytes, Ints, U32s, load, local, prefetch, store

AHEAD = 32  # searches whose cells are on their way from memory
PROBE = 8  # narrow cells that are compared at once
SURVEY = 16  # narrow cells that are checked at once
NARROW = 4  # bytes
STRAY_TAXON, STRAY_KEY, NO_ROOM = -1, -2, -3


@step
def home_of(hashed: int, capacity: int, reciprocal: int) -> int:
    """Take a hash modulo the capacity, by multiplying with `(2**64 - 1) // capacity`."""
    quotient = number(cast(hashed, 128) * cast(reciprocal, 128) >> 64)
    rest = hashed - quotient * capacity
    return choose(rest >= capacity, rest - capacity, rest)


@step
def key_of(hashed: int, width: int, taxon_bits: int) -> int:
    """Give the bits of a hash that a cell of `width` bytes keeps."""
    return number(cast(hashed, 64) >> 64 - 8 * width + taxon_bits)


@step
def cell_at(cells: Bytes, index: int, width: int) -> int:
    """Read a cell. A few bytes must follow it."""
    return number(load(cells, index * width, 64, 1)) & (1 << 8 * width) - 1


@step
def search(cells: Bytes, index: int, key: int, width: int, taxon_bits: int) -> int:
    """Find the first cell from `index` that is empty or has this key."""
    taxon_mask = (1 << taxon_bits) - 1
    while width == NARROW:
        some = load(cells, index * NARROW, 32, PROBE)
        stops = ((some & taxon_mask) == 0) | (some >> taxon_bits == key)
        if stops:
            return index + trailing_zeros(stops)
        index += PROBE
    while True:
        cell = cell_at(cells, index, width)
        if cell & taxon_mask == 0 or cell >> taxon_bits == key:
            return index
        index += 1


@kernel
def look_up(
    hashes: Ints,
    cells: Bytes,
    first: int,
    capacity: int,
    reciprocal: int,
    width: int,
    taxon_bits: int,
    taxa: U32s,
) -> int:
    """Find each hash's taxon, or 0. `cells` start at cell `first`, and end in empty ones."""
    homes = local(64, AHEAD)
    for coming in range(len(hashes) + AHEAD):
        at, slot = coming - AHEAD, coming & AHEAD - 1
        if at >= 0:
            key = key_of(hashes[at], width, taxon_bits)
            index = search(cells, homes[slot], key, width, taxon_bits)
            taxa[at] = load(cells, index * width, 32, 1) & (1 << taxon_bits) - 1
        if coming < len(hashes):
            homes[slot] = home = home_of(hashes[coming], capacity, reciprocal) - first
            prefetch(cells, home * width)
            prefetch(cells, (home + PROBE) * width - 1)
    return 0


@kernel
def survey(cells: Bytes, count: int, width: int, taxon_bits: int, taxa: int, least: int) -> int:
    """Count the cells in use, or give a fault for a taxon too high or a cell below `least`."""
    taxon_mask = (1 << taxon_bits) - 1
    used = stray_taxa = stray_keys = 0
    whole = count - count % SURVEY if width == NARROW else 0
    if whole:
        tallies = load(cells, 0, 32, SURVEY) & 0
        lowest_spare = lowest_cell = invert(tallies)
        for block in range(whole // SURVEY):
            some = load(cells, block * SURVEY * NARROW, 32, SURVEY)
            tallies += smaller(some & taxon_mask, 1)
            lowest_spare = smaller(lowest_spare, invert(some) & taxon_mask)  # of the highest taxon
            lowest_cell = smaller(lowest_cell, some - 1)  # an empty cell wraps to the top
        stray_taxa = lowest_spare < taxon_mask - (taxa - 1)
        stray_keys = lowest_cell < least - 1
        lanes = local(32, SURVEY)
        store(lanes, 0, tallies)
        for lane in range(SURVEY):
            used += lanes[lane]
    for index in range(whole, count):
        cell = cell_at(cells, index, width)
        used += cell & taxon_mask != 0
        stray_taxa |= cell & taxon_mask >= taxa
        stray_keys |= (cell != 0) & (cell < least)
    if stray_taxa:
        return STRAY_TAXON
    return STRAY_KEY if stray_keys else used


@step
def put(cells: Bytes, home: int, key: int, taxon: int, taxon_bits: int, parents: U32s) -> bool:
    """Store a key in narrow cells, and tell if there was room. The last few cells stay empty."""
    index = search(cells, home, key, NARROW, taxon_bits)
    if (index + PROBE) * NARROW >= len(cells):
        return False
    known = number(load(cells, index * NARROW, 32, 1)) & (1 << taxon_bits) - 1
    shared = common_ancestor(parents, choose(known == 0, taxon, known), taxon)
    store(cells, index * NARROW, cast(key << taxon_bits | shared, 32))
    return True


@kernel
def insert(
    hashes: Ints,
    taxa: U32s,
    parents: U32s,
    cells: Bytes,
    first: int,
    capacity: int,
    reciprocal: int,
    taxon_bits: int,
) -> int:
    """Give each hash the common ancestor of its taxon and any that it had. Returns 0 or a fault."""
    for at in range(len(hashes)):
        coming = hashes[min(at + AHEAD, len(hashes) - 1)]
        prefetch(cells, (home_of(coming, capacity, reciprocal) - first) * NARROW)
        home = home_of(hashes[at], capacity, reciprocal) - first
        key = key_of(hashes[at], NARROW, taxon_bits)
        if not put(cells, home, key, taxa[at], taxon_bits, parents):
            return NO_ROOM
    return 0


@kernel
def carry_over(overflow: U32s, parents: U32s, cells: Bytes, taxon_bits: int) -> int:
    """Insert the cells that ran over the end of the range before. Returns 0 or a fault."""
    for at in range(len(overflow)):
        key, taxon = overflow[at] >> taxon_bits, overflow[at] & (1 << taxon_bits) - 1
        if not put(cells, 0, key, taxon, taxon_bits, parents):
            return NO_ROOM
    return 0


@kernel
def find_ranges(
    hashes: Ints, first: int, capacity: int, reciprocal: int, bits: int, trail: U16s, sizes: Ints
) -> int:
    """Note in `trail` the range that holds each hash's home, and count each range's hashes.

    The ranges have `2 ** bits` cells, and start at cell `first`.
    """
    for at in range(len(hashes)):
        trail[at] = own = home_of(hashes[at], capacity, reciprocal) - first >> bits
        sizes[own] += 1
    return 0


@kernel
def scatter_hashes(hashes: Ints, trail: U16s, places: Ints, by_range: Ints) -> int:
    """Sort hashes by range. `places` say where each range starts, and are used up."""
    for at in range(len(trail)):
        by_range[places[trail[at]]] = hashes[at]
        places[trail[at]] += 1
    return 0


@kernel
def scatter_taxa(taxa: U32s, trail: U16s, places: Ints, by_range: U32s) -> int:
    """Sort the taxa of hashes, as `scatter_hashes` sorts those."""
    for at in range(len(trail)):
        by_range[places[trail[at]]] = taxa[at]
        places[trail[at]] += 1
    return 0


@kernel
def gather_taxa(by_range: U32s, trail: U16s, places: Ints, taxa: U32s) -> int:
    """Put the taxa of sorted hashes back in the order that the hashes had."""
    for at in range(len(trail)):
        taxa[at] = by_range[places[trail[at]]]
        places[trail[at]] += 1
    return 0
