"""Give reads their taxa from those of their minimizers, and write Kraken 2's lines.

Taxa are numbered from the root down, so an ancestor has the lower number. 0 is no taxon.
A stretch is neighbouring k-mers of one taxon. With pairs, all second mates follow all first ones.
"""

from omicwb.kernels.fastx import copy_range, is_blank, skip_range
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.kraken_scan import AMBIGUOUS, ASKED, KIND_BITS, KIND_MASK, SKIPPED, U16s
from omicwb.kernels.spans import Bytes, Ints, U32s, view
from omicwb.kernels.stored import put_number

UNREADABLE = -1  # the taxon of ambiguous k-mers
NO_STRETCH = -2
TAB, LINE_FEED, SPACE, COLON, BAR, SLASH, ZERO, ONE, TWO = b"\t\n :|/012"
LETTER_A, LETTER_C, LETTER_U = b"ACU"


@step
def common_ancestor(parents: U32s, one: int, other: int) -> int:
    """Find the lowest taxon that holds two others."""
    while one != other:
        one, other = min(one, other), parents[max(one, other)]
    return one


@step
def heaviest_path(parents: U32s, hits: Ints, found: U32s) -> int:
    """Find the taxon with the most hits on its way to the root, or the ancestor of all such."""
    if len(found) == 1:
        return found[0]
    highest = len(parents)
    for at in range(len(found)):
        highest = min(highest, found[at])
    best = best_weight = 0
    for at in range(len(found)):
        taxon, weight = found[at], 0
        while taxon >= highest:
            weight += hits[taxon]
            taxon = parents[taxon]
        if weight > best_weight:
            best, best_weight = found[at], weight
        elif weight == best_weight:
            best = common_ancestor(parents, best, found[at])
    return best


@step
def clade_hits(parents: U32s, hits: Ints, found: U32s, clade: int) -> int:
    """Add up the hits of a taxon and of all below it."""
    total = 0
    for at in range(len(found)):
        taxon = found[at]
        while taxon > clade:
            taxon = parents[taxon]
        if taxon == clade:
            total += hits[found[at]]
    return total


@kernel
def find_stretches(
    runs: U16s,
    run_edges: Ints,
    answers: U32s,
    taxa: Ints,
    ends: Ints,
    edges: Ints,
    groups: Ints,
) -> int:
    """Join each read's runs into stretches, and count its minimizers that have a taxon.

    A stretch ends after `ends` k-mers of its read. `answers` has a taxon for each run that asked.
    """
    stretch, asked = -1, 0
    edges[0] = 0
    for read in range(len(groups)):
        previous = NO_STRETCH
        last = kmers = known = 0
        for at in range(run_edges[read], run_edges[read + 1]):
            kind = runs[at] & KIND_MASK
            if kind == ASKED:
                last = answers[asked]
                asked += 1
                known += last != 0
            elif kind == SKIPPED:
                last = 0
            taxon = UNREADABLE if kind == AMBIGUOUS else last
            kmers += runs[at] >> KIND_BITS
            stretch += taxon != previous
            taxa[stretch], ends[stretch] = taxon, kmers
            previous = taxon
        edges[read + 1], groups[read] = stretch + 1, known
    return stretch + 1


@kernel
def call_reads(
    taxa: Ints,
    ends: Ints,
    edges: Ints,
    needed: Ints,
    parents: U32s,
    hits: Ints,
    found: U32s,
    was_hit: Bytes,
    calls: U32s,
) -> int:
    """Give each read or pair the lowest taxon on its heaviest path that has the `needed` hits.

    `hits`, which is all zeros before and after, and `found` have room for every taxon.
    """
    mates = 2 if len(edges) - 1 > len(calls) else 1
    for read in range(len(calls)):
        count = 0
        for mate in range(mates):
            row, start = read + mate * len(calls), 0
            for at in range(edges[row], edges[row + 1]):
                taxon = taxa[at]
                if taxon > 0:
                    found[count] = taxon
                    count += hits[taxon] == 0
                    hits[taxon] += ends[at] - start
                start = ends[at]
        own = view(found, 0, count)
        call = heaviest_path(parents, hits, own)
        while call and needed[read] and clade_hits(parents, hits, own, call) < needed[read]:
            call = parents[call]
        calls[read] = call
        for at in range(count):
            hits[found[at]] = 0
            was_hit[found[at]] = 1
    return 0


@step
def put_name(titles: Bytes, start: int, stop: int, is_paired: bool, text: Bytes, to: int) -> int:
    """Write a title's first word, less the /1 or /2 of a mate, and give its end in `text`."""
    title = view(titles, 0, stop)
    end = skip_range(title, start, SPACE + 1, 255)
    while end < stop and not is_blank(title[end]):
        end = skip_range(title, end + 1, SPACE + 1, 255)
    if is_paired and end - start > 2 and title[end - 2] == SLASH and ONE <= title[end - 1] <= TWO:
        end -= 2
    return copy_range(titles, start, end, text, to)


@step
def put_stretches(taxa: Ints, ends: Ints, ids: Ints, text: Bytes, to: int) -> int:
    """Write `taxon:k-mers` and a space for each stretch, and give their end in `text`."""
    start = 0
    for at in range(len(taxa)):
        if taxa[at] == UNREADABLE:
            text[to] = LETTER_A
            to += 1
        else:
            to = put_number(ids[taxa[at]], text, to)
        text[to] = COLON
        to = put_number(ends[at] - start, text, to + 1)
        text[to] = SPACE
        to += 1
        start = ends[at]
    return to


@step
def put_around_colon(sign: int, text: Bytes, to: int) -> int:
    """Write `|:|` or `0:0` and a space, and give their end in `text`."""
    text[to], text[to + 1], text[to + 2], text[to + 3] = sign, COLON, sign, SPACE
    return to + 4


@kernel
def format_lines(
    titles: Bytes,
    title_offsets: Ints,
    lengths: Ints,
    taxa: Ints,
    ends: Ints,
    edges: Ints,
    calls: U32s,
    ids: Ints,
    text: Bytes,
) -> int:
    """Write a line for each read or pair, and give the length of the text."""
    is_paired = len(lengths) > len(calls)
    mates = 2 if is_paired else 1
    to = 0
    for read in range(len(calls)):
        text[to], text[to + 1] = LETTER_C if calls[read] else LETTER_U, TAB
        to = put_name(titles, title_offsets[read], title_offsets[read + 1], is_paired, text, to + 2)
        text[to] = TAB
        to = put_number(ids[calls[read]], text, to + 1)
        for mate in range(mates):
            text[to] = BAR if mate else TAB
            to = put_number(lengths[read + mate * len(calls)], text, to + 1)
        text[to] = TAB
        to += 1
        first = stop = 0
        for mate in range(mates):
            if mate:
                to = put_around_colon(BAR, text, to)
            row = read + mate * len(calls)
            first, stop = edges[row], edges[row + 1]
            to = put_stretches(view(taxa, first, stop), view(ends, first, stop), ids, text, to)
        if first == stop and not is_paired:
            to = put_around_colon(ZERO, text, to)
        if first < stop and taxa[stop - 1] == UNREADABLE:
            to += 1  # Kraken 2 keeps the space after ambiguous k-mers
        text[to - 1] = LINE_FEED
    return to


@step
def add_hits(hits: Ints, found: U32s, count: int, taxon: int, change: int) -> int:
    """Add a k-mer to a window, or take one out, and give the number of taxa in `found`."""
    if taxon <= 0:
        return count
    hits[taxon] += change
    if hits[taxon] == change:
        found[count] = taxon
        return count + 1
    if hits[taxon] == 0:
        at = 0
        while found[at] != taxon:
            at += 1
        found[at] = found[count - 1]
        return count - 1
    return count


@kernel
def call_windows(
    taxa: Ints, ends: Ints, first: int, window: int, parents: U32s, hits: Ints, found: U32s,
    called: Ints,
) -> int:  # fmt: skip
    """Count in `called` the taxa of all reads of `window` k-mers, from k-mer `first` of a sequence.

    `taxa` and `ends` are its stretches. `hits` and `found` are as for `call_reads`.
    """
    kmers = ends[len(ends) - 1]
    if kmers - first < window:
        return 0
    entering = leaving = count = call = 0
    for at in range(first, kmers + window):
        while at < kmers and ends[entering] <= at:
            entering += 1
        while at - window >= first and ends[leaving] <= at - window:
            leaving += 1
        new = taxa[entering] if at < kmers else 0
        old = taxa[leaving] if at - window >= first else 0
        if new != old:
            count = add_hits(hits, found, count, old, -1)
            count = add_hits(hits, found, count, new, 1)
            call = heaviest_path(parents, hits, view(found, 0, count))
        if first + window - 1 <= at < kmers:
            called[call] += 1
    return 0
