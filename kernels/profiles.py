"""Align proteins to PROSITE's generalised profiles: exactly, and as an upper bound in SIMD lanes.

annotate/prosite/aligner.py and screen.py lay the tables out, and explain their scores.
"""

from omicwb.kernels.bits import Bits
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.saturating import add, larger
from omicwb.kernels.spans import Bytes, Ints, load, store, view
from omicwb.kernels.variant import WORDS

LETTERS = 26

# A position's row, as in annotate/prosite/profiles.py.
MATCH, INSERT, DELETE = 0, LETTERS, 2 * LETTERS
BEGIN_0, BEGIN_1, END_0, END_1, TRANSITIONS = range(DELETE + 1, DELETE + 6)
TO_MATCH, TO_INSERT, TO_DELETE, TO_END = range(TRANSITIONS, TRANSITIONS + 16, 4)
WIDTH = TRANSITIONS + 16
NEVER = -(1 << 40)
SOURCE = 3
"""The low bits of a score, which tell the state that it came from, and so decide ties."""

# A position's vectors for the bound, as in annotate/prosite/screen.py.
LANES = 4 * WORDS
VECTOR = 2 * LANES  # bytes
FIRST_BEGIN, BEGIN, OPEN_INSERT, EXTEND_INSERT = range(LETTERS, LETTERS + 4)
OPEN_DELETE, EXTEND_DELETE, END, LAST_END = range(LETTERS + 4, LETTERS + 8)
POSITION = (LETTERS + 8) * VECTOR


@step
def best_way(row: Ints, to: int, inserted: int, matched: int, deleted: int, begun: int) -> int:
    """Score the best of the four transitions into one state."""
    with_residue = max(inserted + row[to], matched + row[to + 1])
    best: int = max(with_residue, max(deleted + row[to + 2], begun + row[to + 3]))
    return best


@step
def plain(score: int) -> int:
    """Drop a score's source, and keep an impossible one from drifting."""
    return score & ~SOURCE if score > NEVER // 2 else NEVER


@kernel
def fill_rows(
    scores: Ints,
    residues: Bytes,
    barred: Bytes,
    protected: Ints,
    first: int,
    stop: int,
    state: Ints,
    moves: Bytes,
    ends: Ints,
) -> int:
    """Fill the rows from `first` to `stop` of the alignment matrix. Row i follows residue i.

    `residues` and `barred` begin with a blank for row 0. A barred residue may not be aligned
    between the two `protected` positions. `state` carries each position's match and insert scores
    in and out. `moves[row, position]` gets the sources of its three states, in two bits each.
    `ends[row]` gets the best score that ends in the row, with its source, and then its position.
    """
    positions = len(scores) // WIDTH
    for i in range(first, stop):
        letter = residues[i]
        begin = BEGIN_1 if i else BEGIN_0
        end = END_0 if i == len(residues) - 1 else END_1
        low, high = protected[0], protected[1] if barred[i] else -1
        diagonal = left = best = NEVER
        best_position = 0
        for j in range(positions):
            row = view(scores, j * WIDTH, (j + 1) * WIDTH)
            matched = NEVER if low <= j <= high else diagonal + row[MATCH + letter]
            inserted = NEVER if low <= j < high else state[2 * j + 1] + row[INSERT + letter]
            deleted = left + row[DELETE]
            to_match = best_way(row, TO_MATCH, inserted, matched, deleted, row[begin])
            to_insert = best_way(row, TO_INSERT, inserted, matched, deleted, row[begin])
            to_delete = best_way(row, TO_DELETE, inserted, matched, deleted, row[begin])
            to_end = best_way(row, TO_END, inserted, matched, deleted, NEVER) + row[end]
            if to_end > best | SOURCE:
                best, best_position = to_end, j
            sources = (to_insert & SOURCE) | (to_match & SOURCE) << 2 | (to_delete & SOURCE) << 4
            moves[i * positions + j] = sources
            diagonal, left = state[2 * j], to_delete & ~SOURCE
            state[2 * j], state[2 * j + 1] = plain(to_match), plain(to_insert)
        ends[2 * i], ends[2 * i + 1] = best, best_position
    return 0


@step
def vector(span: Bytes, number: int) -> Bits:
    """Read one of a span's vectors of 16-bit scores."""
    return load(span, number * VECTOR, 16, LANES)


@step
def sweep(position: Bytes, protein: Bytes, cells: Bytes, lowest: Bits) -> tuple[Bits, Bits]:
    """Run a protein past one position. Give its best score, and that after its last residue.

    For each residue, `cells` carries a score and a deletion's in from the last position, and out.
    """
    open_insert, extend_insert = vector(position, OPEN_INSERT), vector(position, EXTEND_INSERT)
    open_delete, extend_delete = vector(position, OPEN_DELETE), vector(position, EXTEND_DELETE)
    begin = vector(position, BEGIN)
    entering = vector(position, FIRST_BEGIN)
    best = score = inserted = diagonal = lowest
    for i in range(len(protein) + 1):
        if i:
            entering = larger(begin, add(diagonal, vector(position, protein[i - 1])))
        diagonal, deleted = vector(cells, 2 * i), vector(cells, 2 * i + 1)
        entering = larger(entering, deleted)
        score = larger(entering, inserted)
        inserted = larger(add(entering, open_insert), add(inserted, extend_insert))
        deleted = larger(add(score, open_delete), add(deleted, extend_delete))
        store(cells, 2 * i * VECTOR, score)
        store(cells, (2 * i + 1) * VECTOR, deleted)
        best = larger(best, score)
    return best, score


@kernel
def upper_bounds(table: Bytes, residues: Bytes, starts: Ints, cells: Bytes, out: Bytes) -> int:
    """Fill `out[protein]` with two vectors: a bound on the score, and the highest score on the way.

    Scores saturate, so the bound holds only where the second is below the limit of 16 bits.
    `cells` needs two vectors for each residue of the longest protein, and two more.
    """
    lowest = vector(table, 0) & 0 | 0x8000
    for number in range(len(starts) - 1):
        protein = view(residues, starts[number], starts[number + 1])
        for at in range(2 * len(protein) + 2):
            store(cells, at * VECTOR, lowest)
        bound = peak = lowest
        for at in range(0, len(table), POSITION):
            position = view(table, at, at + POSITION)
            best, last = sweep(position, protein, cells, lowest)
            ending = larger(add(best, vector(position, END)), add(last, vector(position, LAST_END)))
            bound, peak = larger(bound, ending), larger(peak, best)
        store(out, 2 * number * VECTOR, bound)
        store(out, (2 * number + 1) * VECTOR, peak)
    return 0
