"""Add a sample's reads up by clade, and write them as Kraken 2's report."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.kmers.taxa import ties
from omicwb.kmers.taxa.database.taxonomy import NO_TAXON, ROOT, Taxonomy

RANKS = "domain", "kingdom", "phylum", "class", "order", "family", "genus", "species"
_RANK_LETTERS = {rank: rank[0].upper() for rank in RANKS} | {"superkingdom": "D"}
_NEVER_HIT = -1


@dataclass(frozen=True)
class Counts:
    """What a sample's reads came to, in values that a receipt can hold."""

    nodes: list[int]
    """Those that got a read, or only a minimizer."""
    reads: list[int]
    """How many reads, or pairs, each of them got."""
    sequences: int
    """With a pair as two."""
    letters: int

    @property
    def total(self) -> int:
        """The number of reads, with a pair as one."""
        return sum(self.reads)

    @property
    def classified(self) -> int:
        """How many of them got a taxon."""
        return sum(reads for node, reads in zip(self.nodes, self.reads, strict=True) if node)


class Row(NamedTuple):
    """A line of a report."""

    node: int
    depth: int
    code: str
    """The first letter of the nearest main rank, and the steps down from that, as in `S1`."""
    clade_reads: int
    reads: int


def _clade_reads(counts: Counts, taxonomy: Taxonomy) -> NDArray[np.int64]:
    """Add up the reads in and below each node. One with no minimizer either gets `_NEVER_HIT`."""
    totals = np.zeros(len(taxonomy), np.int64)
    was_hit = np.zeros(len(taxonomy), np.bool_)
    nodes, reads = np.array(counts.nodes, np.int64), np.array(counts.reads, np.int64)
    while (is_taxon := nodes != NO_TAXON).any():
        nodes, reads = nodes[is_taxon], reads[is_taxon]
        np.add.at(totals, nodes, reads)
        was_hit[nodes] = True
        nodes = taxonomy.parents[nodes].astype(np.int64)
    return np.where(was_hit, totals, _NEVER_HIT)


def rows_of(counts: Counts, taxonomy: Taxonomy) -> Iterator[Row]:
    """List the unclassified reads, and then each taxon with reads before its children."""
    own = dict(zip(counts.nodes, counts.reads, strict=True))
    if unclassified := own.get(NO_TAXON):
        yield Row(NO_TAXON, 0, "U", unclassified, unclassified)
    clades = _clade_reads(counts, taxonomy)
    waiting = [(ROOT, 0, "R", 0)] if clades[ROOT] > 0 else []
    while waiting:
        node, depth, letter, steps = waiting.pop()
        if own_letter := _RANK_LETTERS.get(taxonomy.rank(node)):
            letter, steps = own_letter, 0
        yield Row(node, depth, f"{letter}{steps or ''}", int(clades[node]), own.get(node, 0))
        children = taxonomy.children(node)
        reads = clades[children.start : children.stop].tolist()
        for place in reversed(ties.order([-count for count in reads])):
            if reads[place] > 0:
                waiting.append((children[place], depth + 1, letter, steps + 1))


def report_text(counts: Counts, taxonomy: Taxonomy) -> bytes:
    """Write a sample's report."""
    total = counts.total
    lines = (
        f"{100 * row.clade_reads / total:6.2f}\t{row.clade_reads}\t{row.reads}\t{row.code}"
        f"\t{taxonomy.ids[row.node]}\t{'  ' * row.depth}{taxonomy.name(row.node)}\n"
        for row in rows_of(counts, taxonomy)
    )
    return "".join(lines).encode(errors="surrogateescape")
