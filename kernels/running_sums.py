"""Walk down a ranking of genes for gene set enrichment, and draw sets with high scores.

A gene is its rank. The running sum rises by each member's share of the set's `weights`, and falls
by an equal step for every other gene. Tied genes are passed in one step: `starts` and `ends` have
the first rank of each gene's tie, and the rank after its last. Scores are in fixed point.
"""

from omicwb.kernels.bits import count_ones, trailing_zeros
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.spans import Ints

ONE = 2.0**40  # as in biology/enrichment/multilevel.py


@step
def _height(weight: int, misses: int, rise: float, fall: float) -> int:
    """Give the running sum after members of this weight, and so many other genes."""
    return int(weight * rise - misses * fall)


@kernel
def extremes(
    draws: Ints,
    sizes: Ints,
    weights: Ints,
    starts: Ints,
    ends: Ints,
    tops: Ints,
    bottoms: Ints,
) -> int:
    """Find the running sum's top and bottom, for the first genes of each row of `draws`.

    There is a result for each row and each of the rising `sizes`. The rows end up sorted.
    """
    width = sizes[len(sizes) - 1]
    result = 0
    for number in range(len(draws) // width):
        row = number * width
        count = total = 0
        for which in range(len(sizes)):
            size = sizes[which]
            while count < size:
                gene, at = draws[row + count], row + count
                while at > row and draws[at - 1] > gene:
                    draws[at] = draws[at - 1]
                    at -= 1
                draws[at] = gene
                total += weights[gene]
                count += 1
            rise, fall = ONE / total, ONE / (len(weights) - size)
            top = bottom = weight = 0
            for hits in range(size):
                gene = draws[row + hits]
                bottom = min(bottom, _height(weight, starts[gene] - hits, rise, fall))
                weight += weights[gene]
                top = max(top, _height(weight, ends[gene] - hits - 1, rise, fall))
            tops[result], bottoms[result] = top, bottom
            result += 1
    return 0


@step
def _toggle(bitmap: Ints, word_weights: Ints, gene: int, weight: int) -> None:
    """Add a gene to a set, or with a negative weight, remove it."""
    bitmap[gene >> 6] ^= 1 << (gene & 63)
    word_weights[gene >> 6] += weight


@step
def _peak(
    bitmap: Ints, word_weights: Ints, weights: Ints, ends: Ints, total: int, fall: float, least: int
) -> tuple[int, int, int, int]:
    """Find the top, its gene, and the weight and number of the members down to that.

    The gene is -1 if the top is under `least`. Words that cannot reach so high are skipped.
    """
    rise = ONE / total
    best = least - 1, -1, 0, 0
    weight = hits = 0
    for word in range(len(bitmap)):
        members, misses = bitmap[word], 64 * word - hits
        weight_after = weight + word_weights[word]
        if _height(weight_after, misses, rise, fall) > best[0]:
            while members:
                bit = trailing_zeros(members)
                members ^= 1 << bit
                gene = 64 * word + bit
                weight += weights[gene]
                hits += 1
                height = _height(weight, ends[gene] - hits, rise, fall)
                if height > best[0]:
                    best = height, gene, weight, hits
        elif _height(total, misses, rise, fall) <= best[0]:
            break
        weight = weight_after
        hits += count_ones(members)
    return best


@kernel
def swap_members(
    sample: Ints,
    places: Ints,
    newcomers: Ints,
    least: Ints,
    weights: Ints,
    ends: Ints,
    bitmap: Ints,
    word_weights: Ints,
    tops: Ints,
) -> int:
    """Try swaps on each set of a sample, and keep those that leave its top at `least` or above.

    A swap puts one of `newcomers` at one of `places`. Most are settled at once, since the sum
    is still high enough where it last peaked. Returns how many were kept.
    """
    size, tries = len(sample) // len(tops), len(places) // len(tops)
    fall = ONE / (len(weights) - size)
    kept = 0
    for row in range(len(tops)):
        for word in range(len(bitmap)):
            bitmap[word] = word_weights[word] = 0
        total, floor = 0, least[row]
        for at in range(row * size, (row + 1) * size):
            _toggle(bitmap, word_weights, sample[at], weights[sample[at]])
            total += weights[sample[at]]
        _, peak, weight, hits = _peak(bitmap, word_weights, weights, ends, total, fall, floor)
        for swap in range(row * tries, (row + 1) * tries):
            at = row * size + places[swap]
            old, new = sample[at], newcomers[swap]
            if bitmap[new >> 6] >> (new & 63) & 1:
                continue
            _toggle(bitmap, word_weights, old, -weights[old])
            _toggle(bitmap, word_weights, new, weights[new])
            new_total = total - weights[old] + weights[new]
            new_weight = weight - weights[old] * (old <= peak) + weights[new] * (new <= peak)
            new_hits = hits - (old <= peak) + (new <= peak)
            new_peak = peak
            if _height(new_weight, ends[peak] - new_hits, ONE / new_total, fall) < floor:
                _, new_peak, new_weight, new_hits = _peak(
                    bitmap, word_weights, weights, ends, new_total, fall, floor
                )
            if new_peak < 0:
                _toggle(bitmap, word_weights, old, weights[old])
                _toggle(bitmap, word_weights, new, -weights[new])
            else:
                sample[at] = new
                total, peak, weight, hits = new_total, new_peak, new_weight, new_hits
                kept += 1
        tops[row] = _peak(bitmap, word_weights, weights, ends, total, fall, floor)[0]
    return kept
