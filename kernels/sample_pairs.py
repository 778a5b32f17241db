"""Count, for every two samples, the sets that hold both.

A set has a bit for each sample, in blocks of 32. `sums` is a square with a side of one more than
the samples, of which only the lower triangle is used.
"""

from omicwb.kernels.bits import count_ones, trailing_zeros
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.spans import Ints, U32s, view

BLOCK_SAMPLES = 32
WORD_SETS = 64


@step
def list_members(bits: U32s, samples: int, flip: int, members: Ints) -> int:
    """List the samples in a set or, if `flip` is -1, those outside it. Returns how many."""
    size = 0
    for block in range(len(bits)):
        first = block * BLOCK_SAMPLES
        left = (bits[block] ^ flip) & (1 << min(samples - first, BLOCK_SAMPLES)) - 1
        while left:
            members[size] = first + trailing_zeros(left)
            size += 1
            left &= left - 1
    return size


@kernel
def add_by_members(sets: U32s, sizes: Ints, weight: int, members: Ints, sums: Ints) -> int:
    """Add each set to its pairs, one pair at a time. `members` is as long as a side of `sums`.

    A set of most samples is instead added to the pairs of those that it lacks, and of an extra
    last sample, which thus counts such sets and each sample's absences from them.
    """
    side = len(members)
    samples = side - 1
    blocks = (samples + BLOCK_SAMPLES - 1) // BLOCK_SAMPLES
    for i in range(len(sizes)):
        is_most = int(2 * sizes[i] > samples)
        size = list_members(view(sets, i * blocks, (i + 1) * blocks), samples, -is_most, members)
        members[size] = samples
        for a in range(size + is_most):
            row = members[a] * side
            for b in range(a + 1):
                sums[row + members[b]] += weight
    return 0


@kernel
def add_by_columns(sets: U32s, weight: int, members: Ints, columns: Ints, sums: Ints) -> int:
    """Add the sets to all pairs, 64 at a time. `columns[sample, word]` starts as zeros."""
    side = len(members)
    samples = side - 1
    blocks = (samples + BLOCK_SAMPLES - 1) // BLOCK_SAMPLES
    words = len(columns) // samples
    for i in range(len(sets) // blocks):
        for at in range(
            list_members(view(sets, i * blocks, (i + 1) * blocks), samples, 0, members)
        ):
            columns[members[at] * words + i // WORD_SETS] |= 1 << i % WORD_SETS
    for a in range(samples):
        for b in range(a + 1):
            both = 0
            for word in range(words):
                both += count_ones(columns[a * words + word] & columns[b * words + word])
            sums[a * side + b] += weight * both
    return 0
