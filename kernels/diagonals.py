"""Find the best ungapped score of proteins against profiles, which lie side by side in SIMD lanes.

This is the score by which HMMER's first filter turns away most pairs. Scores are signed bytes,
kept so that -128 stands for zero: saturation then restarts a diagonal at no cost.
"""

from omicwb.kernels.bits import Bits
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.lanes import ZERO, filled
from omicwb.kernels.saturating import add, larger
from omicwb.kernels.spans import Bytes, Ints, load, store, view
from omicwb.kernels.variant import WORDS

LANES = 8 * WORDS
# Both as in annotate/hmm/screen.py. A tile's state fits the 16 vector registers of x86.
TILE = 12
LETTERS = 26
ROW = TILE * LANES


@step
def extend(row: Bytes, column: int, a: Bits, b: Bits, c: Bits) -> tuple[Bits, Bits, Bits]:
    """Move three neighbouring diagonals on by one residue."""
    at = column * LANES
    return (
        add(a, load(row, at, 8, LANES)),
        add(b, load(row, at + LANES, 8, LANES)),
        add(c, load(row, at + 2 * LANES, 8, LANES)),
    )


@step
def sweep(tile: Bytes, protein: Bytes, edge: Bytes, zero: Bits, best: Bits) -> Bits:
    """Run a protein past one tile. `edge` carries diagonals in from the last tile, and out."""
    a = b = c = d = e = f = g = h = i = j = k = last = other = zero
    for at in range(len(protein)):
        row = view(tile, protein[at] * ROW, protein[at] * ROW + ROW)
        entering = load(edge, at * LANES, 8, LANES)
        store(edge, at * LANES, last)
        j, k, last = extend(row, 9, i, j, k)
        g, h, i = extend(row, 6, f, g, h)
        d, e, f = extend(row, 3, c, d, e)
        a, b, c = extend(row, 0, entering, a, b)
        best = larger(best, larger(larger(larger(a, b), larger(c, d)), larger(e, f)))
        other = larger(other, larger(larger(larger(g, h), larger(i, j)), larger(k, last)))
    return larger(best, other)


@kernel
def best_scores(
    tiles: Bytes, cuts: Ints, resets: Bytes, residues: Bytes, starts: Ints, edge: Bytes, out: Bytes
) -> int:
    """Fill `out[protein, stretch, lane]`, given `tiles[tile, letter, column, lane]`.

    A stretch is the tiles between two `cuts`. `resets[stretch, lane]` is -128 where a lane's
    profile gives way to another after the stretch, and 0 where its best score is kept.
    `residues` count from A. `edge` needs a vector for each residue of the longest protein.
    """
    zero = filled(ZERO, LANES)
    for number in range(len(starts) - 1):
        protein, best = view(residues, starts[number], starts[number + 1]), zero
        for at in range(len(protein)):
            store(edge, at * LANES, zero)
        for stretch in range(len(cuts) - 1):
            for tile in range(cuts[stretch], cuts[stretch + 1]):
                at = tile * LETTERS * ROW
                best = sweep(view(tiles, at, at + LETTERS * ROW), protein, edge, zero, best)
            store(out, (number * (len(cuts) - 1) + stretch) * LANES, best ^ zero)
            reset = load(resets, stretch * LANES, 8, LANES)
            best = add(add(best, reset), reset)
    return 0
