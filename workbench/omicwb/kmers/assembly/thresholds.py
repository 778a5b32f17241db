"""Choose the least count of a solid k-mer, which is one that is taken for real and not an error.

MerquryFK takes the count at which the spectrum turns upwards. That is kept wherever it lies in
the valley of the fitted spectrum, so that the figures compare. On amplified or repeated reads it
lies far outside, and the fitted valley is taken.
"""

import operator
from collections.abc import Callable, Mapping

from omicwb.kmers.model.stored import StoredKmers
from omicwb.kmers.spectra.histograms import read_spectrum
from omicwb.kmers.spectra.solid import Solid, find_solid

MOST_ERRORS_LET_IN = 0.02  # as a share of the solid k-mers
LEAST_SOLID_SHARE = 0.5  # of all the k-mers read, for a peak that the model does not fit

Rows = Mapping[int, int]


def _turn(rows: Rows, has_turned: Callable[[int, int], bool]) -> int:
    """Find the first count whose k-mers, against those of the count before, pass a test."""
    beyond = max(rows, default=1) + 1
    for count in range(2, beyond):
        if has_turned(rows.get(count, 0), rows.get(count - 1, 0)):
            return count
    return beyond


def kmers_from(rows: Rows, least: int) -> int:
    """Count the distinct k-mers with a count of `least` or more."""
    return sum(kmers for count, kmers in rows.items() if count >= least)


def _in_valley(rows: Rows, turn: int, fitted: Solid) -> int:
    """Keep `turn` unless it lies beyond the first peak, or before many more errors."""
    below = [count for count in rows if turn - 1 <= count < fitted.threshold]
    bottom = min(below, key=rows.__getitem__, default=turn - 1)
    solid = kmers_from(rows, bottom + 1)
    lets_errors_in = kmers_from(rows, turn) - solid > MOST_ERRORS_LET_IN * solid
    is_past_peak = turn > max(fitted.coverage, fitted.threshold + 1)
    return fitted.threshold if lets_errors_in or is_past_peak else turn


def solid_of(table: StoredKmers) -> Solid | None:
    """Find the threshold and the coverage of some reads, or None if they show no peak."""
    rows = table.spectrum()
    turn = _turn(rows, operator.ge)
    if fitted := find_solid(read_spectrum(table, None)):
        return Solid(_in_valley(rows, turn, fitted), fitted.coverage)
    above = {count: kmers for count, kmers in rows.items() if count >= turn}
    total_above = sum(count * kmers for count, kmers in above.items())
    if total_above > LEAST_SOLID_SHARE * table.stats().total:
        return Solid(turn, max(above, key=above.__getitem__))
    return None


def subset_threshold(subset: StoredKmers, whole: Solid) -> int:
    """Find the threshold for some of a table's k-mers, whose errors may weigh more or less.

    The spectrum must rise, and not only level off, since its lowest counts may be empty.
    """
    rows = subset.spectrum()
    return _in_valley(rows, _turn(rows, operator.gt), whole)
