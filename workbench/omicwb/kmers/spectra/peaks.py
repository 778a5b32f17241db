"""Find a spectrum's main peak, and the valley between the errors and the genome's k-mers.

A spectrum here is `kmers[count]`, an array. Heights are those of count x k-mers, which weighs each
peak by its share of the reads.
"""

import math
from dataclasses import dataclass

import numpy as np

from omicwb.errors import InputError
from omicwb.kmers.spectra.histograms import Spectrum
from omicwb.kmers.spectra.topologies import Floats

HIGHEST_PEAK = 100_000
LOWEST_PEAK = 5  # one below this cannot be told from errors, or from an assembly's repeats
LEAST_SOLID = 0.05  # the share of the k-mers read that a peak must have above its valley
FULL_ROW = 20  # k-mers. A spectrum that begins or ends with so many was cut.
MOST_RECOUNTS = 12  # how many times over the same reads may have been counted


class NoPeakError(InputError):
    """A spectrum has no whole peak for a model to fit."""


@dataclass(frozen=True)
class Counts:
    """A spectrum up to its cutoff. `kmers[count]` holds the part that is fitted."""

    kmers: Floats
    total: float
    """All k-mers read, with those of a last row that stands for the higher counts."""
    in_last_row: float
    recounts: int
    """How many times over each read was counted. All counts here are divided by it."""
    first: int
    """The lowest count that occurs."""
    peak: int
    valley: int

    @property
    def is_filtered(self) -> bool:
        """Whether the rarest k-mers were left out."""
        return self.first > 1 and bool(self.kmers[self.first] >= FULL_ROW)


def _first_count(kmers: Floats) -> int:
    """Find where a search for troughs and peaks may begin.

    Errors that fall slowly rise at first when weighed by their count, and that is no peak.
    """
    count = int(np.argmax(kmers > 0))
    while count + 1 < len(kmers):
        here, after = kmers[count : count + 2]
        if not count * here / (count + 1) < after < here:
            break
        count += 1
    return count


def find_peak(kmers: Floats) -> int | None:
    """Find the count that rises most above the lowest point before it, if any clearly does."""
    first = _first_count(kmers)
    counts = np.arange(first, len(kmers))
    # Means over a window that widens with the count, so that a lone repeat is no peak.
    low = np.maximum(counts - counts // 20, first)
    high = np.minimum(counts + counts // 20 + 1, len(kmers))
    sums = np.concatenate([[0], np.cumsum(kmers)])
    held = sums[high] - sums[low]
    height = counts * held / (high - low)
    floor = np.minimum.accumulate(height)
    rise = np.where((height - floor) * np.sqrt(held) > 5 * height, height - floor, 0)
    if not rise.any():
        return None
    near = int(np.argmax(rise))
    peak = counts[near + np.argmax(height[near:] * (counts[near:] <= 1.5 * counts[near]))]
    return int(peak) if peak >= LOWEST_PEAK else None


def trough_before(kmers: Floats, count: float) -> int:
    """Find the count, up to `count`, at which the fewest k-mers were read."""
    first = _first_count(kmers)
    counts = np.arange(first, min(max(int(count), first) + 1, len(kmers)))
    return int(counts[np.argmin(counts * kmers[counts])])


def _valley(kmers: Floats, peak: int) -> int:
    """Find the trough before the first of the peaks up to `peak`."""
    trough = trough_before(kmers, peak)
    lower = find_peak(kmers[: trough + 1])
    return _valley(kmers, lower) if lower and lower < trough else trough


def _recounts(rows: dict[int, int]) -> int:
    """Find the number of which nearly all counts are multiples, as when reads are given twice."""
    total = sum(count * n for count, n in rows.items())
    for step in range(MOST_RECOUNTS, 1, -1):
        multiples = [count * n for count, n in rows.items() if count % step == 0]
        if len(multiples) >= 10 and sum(multiples) > 0.9 * total:
            return step
    return 1


def counts_of(spectrum: Spectrum, cutoff: int | None) -> Counts:
    """Take a spectrum up to `cutoff` as an array, and find its main peak."""
    refusal = f"cannot profile {spectrum.name}:"
    rows = {count: n for count, n in spectrum.rows.items() if count <= (cutoff or math.inf)}
    if not rows:
        limit = f" with a count up to {cutoff}" if cutoff else ""
        raise NoPeakError(f"{refusal} it has no k-mers{limit}")
    recounts, last = _recounts(rows), max(rows)
    in_last_row = 0.0
    if last == spectrum.catch_all:
        n = rows.pop(last)
        in_last_row = 0 if last == cutoff else last * n / recounts  # they lie above such a cutoff
        end = last
    elif rows[last] >= FULL_ROW:
        end = last + 1
    else:
        end = min(cutoff or 4 * last, 4 * last) + 1  # that no k-mers lie here is evidence too
    total = sum(count * n for count, n in rows.items()) / recounts + in_last_row

    kmers = np.zeros(min(math.ceil(end / recounts), 8 * HIGHEST_PEAK))
    for count, n in rows.items():
        if (once := math.ceil(count / recounts)) < len(kmers):
            kmers[once] += n
    first = int(np.argmax(kmers > 0))

    peak = find_peak(kmers[: HIGHEST_PEAK + 1])
    valley = _valley(kmers, peak) if peak else 0
    if not peak or np.arange(valley) @ kmers[:valley] > (1 - LEAST_SOLID) * total:
        is_filtered = first > 1 or (end < 1000 and (cutoff or spectrum.catch_all))
        limits = f". Its counts run only from {first} to {last}, so a count filter may be the cause"
        raise NoPeakError(
            f"{refusal} its spectrum has no coverage peak. The model needs accurate reads of one"
            " genome, at about 10x or more for each haplotype, and not an assembly, a metagenome"
            f" or RNA{limits if is_filtered else ''}"
        )
    if len(kmers) < 1.2 * peak:
        raise NoPeakError(
            f"{refusal} its counts are cut at {end - 1}, inside the peak; keep counts to"
            f" {10 * peak * recounts} or more"
        )
    return Counts(kmers, total, in_last_row, recounts, first, peak, valley)
