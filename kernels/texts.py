"""Sort and gather texts. Text i is `letters[offsets[i] : offsets[i + 1]]`."""

from omicwb.kernels.jit import kernel
from omicwb.kernels.spans import Bytes, Ints, U32s, load, store

STRIDE = 32  # bytes that one step copies


@kernel
def note_letters(offsets: U32s, letters: Bytes, rows: U32s, depth: int, seen: Bytes) -> int:
    """Set `seen[256 * at + letter]` for the letters from `depth` on.

    Returns the most that a text has left, and above 32 bits the fewest.
    """
    longest, shortest = 0, 1 << 30
    for i in range(len(rows)):
        start = offsets[rows[i]] + depth
        left = offsets[rows[i] + 1] - start
        longest, shortest = max(longest, left), min(shortest, left)
        for at in range(min(left, len(seen) >> 8)):
            seen[at << 8 | letters[start + at]] = 1
    return max(shortest, 0) << 32 | longest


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


@kernel
def locate(offsets: U32s, rows: U32s, starts: U32s, ends: U32s) -> int:
    """Where each row's text starts, and where it will end once they are in a row from 0."""
    end = 0
    for i in range(len(rows)):
        starts[i] = offsets[rows[i]]
        end += offsets[rows[i] + 1] - offsets[rows[i]]
        ends[i] = end
    return end


@kernel
def gather(letters: Bytes, starts: U32s, ends: U32s, out: Bytes) -> int:
    """Copy what `locate` found. `out` has `STRIDE` bytes to spare."""
    at = 0
    for i in range(len(starts)):
        start, size = starts[i], ends[i] - at
        if start + size + STRIDE <= len(letters):
            for done in range(0, size, STRIDE):
                store(out, at + done, load(letters, start + done, 8, STRIDE))
        else:
            for done in range(size):
                out[at + done] = letters[start + done]
        at += size
    return 0
