"""Divide a contig into phase blocks, each of one parent, by MerquryFK's rules.

Hap-mers that overlap make a site, which weighs the bases that it covers. Sites of one parent in
a row make a run. A long or heavy run is an anchor, and starts or extends a block. The lighter
runs between anchors are short switches, and join whichever block leaves the fewest misplaced.
"""

from dataclasses import dataclass
from itertools import accumulate

from omicwb.kmers.assembly.copy_numbers import MATERNAL, PATERNAL

ANCHOR_BASES = 20_000
ANCHOR_WEIGHT_IN_KMERS = 5
LEAST_MARGIN = 1 / 4  # of a site's hap-mers, by which one parent must lead


@dataclass(slots=True)
class Block:
    """Bases `start` to `end`, with the weight of `parent`'s sites and that of the other's."""

    parent: int
    start: int
    end: int
    weight: int = 0
    switched: int = 0

    def absorb(self, runs: "list[Block]") -> None:
        """Widen the block over runs that lie next to it."""
        for run in runs:
            self.start = min(self.start, run.start)
            self.end = max(self.end, run.end)
            if run.parent == self.parent:
                self.weight += run.weight
            else:
                self.switched += run.weight


def _other(parent: int) -> int:
    return PATERNAL if parent == MATERNAL else MATERNAL


def _divide(runs: list[Block], left: Block, right: Block) -> None:
    """Share out the runs between two blocks of different parents. A tie goes to the heavier."""
    gains = (run.weight if run.parent == left.parent else -run.weight for run in runs)
    totals = list(accumulate(gains, initial=0))
    most = max(totals)
    best = [cut for cut, total in enumerate(totals) if total == most]
    cut = best[-1] if left.weight > right.weight else best[0]
    left.absorb(runs[:cut])
    right.absorb(runs[cut:])


class Phaser:
    """A taker of one contig's hap-mers, in order, that then gives its blocks."""

    def __init__(self, k: int) -> None:
        self._k = k
        self._runs: list[Block] = []
        self._site_start = self._site_end = 0
        self._site_hapmers = {MATERNAL: 0, PATERNAL: 0}

    def add(self, parent: int, start: int, stop: int) -> None:
        """Take a parent's hap-mers that begin at each position from `start` to before `stop`."""
        if start >= self._site_end:
            self._close_site()
            self._site_start = start
        self._site_end = stop - 1 + self._k
        self._site_hapmers[parent] += stop - start

    def _close_site(self) -> None:
        fewer, more = sorted(self._site_hapmers.values())
        parent = MATERNAL if self._site_hapmers[MATERNAL] == more else PATERNAL
        self._site_hapmers = {MATERNAL: 0, PATERNAL: 0}
        if not more or more - fewer < LEAST_MARGIN * (more + fewer):
            return
        start, end = self._site_start, self._site_end
        site = Block(parent, start, end, weight=end - start - fewer)
        if self._runs and self._runs[-1].parent == parent:
            self._runs[-1].absorb([site])
        else:
            self._runs.append(site)

    def _is_anchor(self, run: Block) -> bool:
        return run.end - run.start >= ANCHOR_BASES or run.weight >= ANCHOR_WEIGHT_IN_KMERS * self._k

    def blocks(self, start: int, end: int) -> list[Block]:
        """Give the blocks, of which the outer ones reach the contig's `start` and `end`."""
        self._close_site()
        if not self._runs:
            return []
        anchors: list[Block] = []
        between: list[list[Block]] = [[]]  # the light runs before each anchor, and after the last
        for run in self._runs:
            if not self._is_anchor(run):
                between[-1].append(run)
            elif anchors and anchors[-1].parent == run.parent:
                anchors[-1].absorb([*between[-1], run])
                between[-1] = []
            else:
                anchors.append(run)
                between.append([])
        # An empty block at each end lets the light runs there make a block of their own.
        last_parent = _other(anchors[-1].parent) if anchors else self._runs[0].parent
        blocks = [*anchors, Block(last_parent, end, end)]
        blocks.insert(0, Block(_other(blocks[0].parent), start, start))
        for runs, left, right in zip(between, blocks, blocks[1:], strict=False):
            _divide(runs, left, right)
        blocks = [block for block in blocks if block.weight]
        blocks[0].start = start
        blocks[-1].end = end
        return blocks
