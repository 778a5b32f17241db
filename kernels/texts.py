"""Sort keys for texts. Text i is `letters[offsets[i] : offsets[i + 1]]`."""

from omicwb.kernels.jit import kernel
from omicwb.kernels.spans import Bytes, Ints, U32s


@kernel
def note_letters(offsets: U32s, letters: Bytes, rows: U32s, depth: int, seen: Bytes) -> int:
    """Set `seen[256 * at + letter]` for the letters from `depth` on. Returns the most left."""
    longest = 0
    for i in range(len(rows)):
        start = offsets[rows[i]] + depth
        left = offsets[rows[i] + 1] - start
        longest = max(longest, left)
        for at in range(min(left, len(seen) >> 8)):
            seen[at << 8 | letters[start + at]] = 1
    return longest


@kernel
def add_weights(
    offsets: U32s, letters: Bytes, rows: U32s, depth: int, weights: Ints, keys: Ints
) -> int:
    """Add to each row's key the `weights[256 * at + letter]` of its letters from `depth` on."""
    for i in range(len(rows)):
        start = offsets[rows[i]] + depth
        key = keys[i]
        for at in range(min(offsets[rows[i] + 1] - start, len(weights) >> 8)):
            key += weights[at << 8 | letters[start + at]]
        keys[i] = key
    return 0
