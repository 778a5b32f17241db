"""Score the best local alignment of a protein and a profile that stays near one diagonal.

The profile is walked column by column, and each lane follows one diagonal. Lanes come in two
halves, `low` and `high`; a higher lane is further along the protein.
"""

from omicwb.kernels.bits import Bits, invert, number
from omicwb.kernels.jit import step
from omicwb.kernels.lanes import TABLE, ZERO, filled, lanes_from, largest, look_up
from omicwb.kernels.saturating import add, larger
from omicwb.kernels.spans import Bytes, load, view

BAND = 2 * TABLE
# A column has a score for each code of a residue, and then for its transitions, in HMMER's order.
CODES = 2 * TABLE
MM, MI, MD, IM, II, DM, DD = range(CODES, CODES + 7)
COLUMN = CODES + 8  # with a spare byte


@step
def emitted(column: Bytes, residues: Bytes, at: int) -> Bits:
    """Score the residues from `at` on, one to a lane."""
    codes = load(residues, at, 8, TABLE)
    first = look_up(load(column, 0, 8, TABLE), codes)
    second = look_up(load(column, TABLE, 8, TABLE), codes)
    is_first = (codes >> 4) - 1
    return (first & is_first) | (second & invert(is_first))


@step
def moved(state: Bits, column: Bytes, transition: int) -> Bits:
    """Add the score of one of a column's transitions to each lane."""
    return add(state, filled(column[transition], TABLE))


@step
def inserted(column: Bytes, low: Bits, high: Bits) -> tuple[Bits, Bits]:
    """Score the insertions after a column's matches. Each round doubles their greatest length.

    Taking `lanes_from` 15 moves scores one lane up, 14 two, 12 four and 8 eight.
    """
    zero, cost = filled(ZERO, TABLE), filled(column[II], TABLE)
    low, high = lanes_from(zero, low, 15), lanes_from(low, high, 15)
    low, high = moved(low, column, MI), moved(high, column, MI)
    high = larger(high, add(lanes_from(low, high, 15), cost))
    low = larger(low, add(lanes_from(zero, low, 15), cost))
    cost = add(cost, cost)
    high = larger(high, add(lanes_from(low, high, 14), cost))
    low = larger(low, add(lanes_from(zero, low, 14), cost))
    cost = add(cost, cost)
    high = larger(high, add(lanes_from(low, high, 12), cost))
    low = larger(low, add(lanes_from(zero, low, 12), cost))
    cost = add(cost, cost)
    high = larger(high, add(lanes_from(low, high, 8), cost))
    low = larger(low, add(lanes_from(zero, low, 8), cost))
    return low, high


@step
def arriving(column: Bytes, match: Bits, insert: Bits, delete: Bits) -> Bits:
    """Score the best way from a column's three states into the next match."""
    gapped = larger(moved(insert, column, IM), moved(delete, column, DM))
    return larger(moved(match, column, MM), gapped)


@step
def deleting(column: Bytes, match: Bits, delete: Bits) -> Bits:
    """Score the best way from a column into the next deletion."""
    return larger(moved(match, column, MD), moved(delete, column, DD))


@step
def band_score(columns: Bytes, residues: Bytes) -> int:
    """Give the Viterbi score, up to 255. Lane j pairs column k with `residues[k + j]`."""
    zero = best = entry_low = entry_high = delete_low = delete_high = filled(ZERO, TABLE)
    for at in range(len(columns) // COLUMN):
        column = view(columns, at * COLUMN, (at + 1) * COLUMN)
        low = add(entry_low, emitted(column, residues, at))
        high = add(entry_high, emitted(column, residues, at + TABLE))
        best = larger(best, larger(low, high))
        insert_low, insert_high = inserted(column, low, high)
        entry_low = arriving(column, low, insert_low, delete_low)
        entry_high = arriving(column, high, insert_high, delete_high)
        low, high = deleting(column, low, delete_low), deleting(column, high, delete_high)
        delete_low, delete_high = lanes_from(low, high, 1), lanes_from(high, zero, 1)
    return int(number(largest(best) - ZERO))
