"""Measure how much of a score a protein may owe to its composition, as HMMER's bias filter does."""

from omicwb.kernels.jit import kernel
from omicwb.kernels.spans import Bytes, Ints

ONE = 2.0**24  # odds are passed in fixed point, as in annotate/hmm/screen.py


@kernel
def bias_odds(
    residues: Bytes, starts: Ints, chosen: Ints, odds: Ints, columns: int, out: Ints
) -> int:
    """Sum over the paths of a model with two states: the background, and a profile's composition.

    `odds` has the second state's odds for each letter. Sums above 2**38 are given as that.
    """
    leave = 1 / (columns / 8 + 1)
    for number in range(len(chosen)):
        start, stop = starts[chosen[number]], starts[chosen[number] + 1]
        enter = 1 / (stop - start + 1)
        plain, biased = 0.999, 0.001 * odds[residues[start]] / ONE
        for at in range(start + 1, stop):
            emitted = odds[residues[at]] / ONE
            plain, biased = (
                plain * (1 - enter) + biased * leave,
                plain * (enter * emitted) + biased * ((1 - leave) * emitted),
            )
        total = plain + biased
        out[number] = int((total if total < 2.0**38 else 2.0**38) * ONE)
    return 0
