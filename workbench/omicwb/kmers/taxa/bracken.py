"""Estimate abundance by Bracken's method (Lu and others, 2017).

Reads that were classified above a rank are shared among the genomes below it. By Bayes' rule a
genome's share is its likely number of reads, times the part of those that would go to that taxon.
"""

from collections.abc import Iterable
from typing import NamedTuple

from omicwb.kmers.taxa.database.distributions import Shares
from omicwb.kmers.taxa.database.taxonomy import NO_TAXON, Taxonomy
from omicwb.kmers.taxa.report import Row


class Estimate(NamedTuple):
    """The reads that a taxon's clade was given, and those that it likely has in all."""

    node: int
    assigned: int
    reads: float


def _divided(rows: Iterable[Row], code: str) -> tuple[list[Row], list[list[Row]]]:
    """Divide a report into the rows above a rank, and the rows of each clade of that rank."""
    above: list[Row] = []
    clades: list[list[Row]] = []
    is_inside = False
    for row in rows:
        is_inside = is_inside and row.depth > clades[-1][0].depth
        if is_inside:
            clades[-1].append(row)
        elif row.code == code:
            clades.append([row])
            is_inside = True
        elif row.node != NO_TAXON:
            above.append(row)
    return above, clades


def estimate(
    rows: Iterable[Row], taxonomy: Taxonomy, shares: Shares, code: str, threshold: int
) -> list[Estimate]:
    """Estimate the taxa whose rank has this `code`, and whose clades have `threshold` reads.

    Sums are taken in Bracken's order, since rounding them down makes their last digits matter.
    """

    def id_of(row: Row) -> int:
        return int(taxonomy.ids[row.node])

    above, clades = _divided(rows, code)
    clades = [clade for clade in clades if clade[0].clade_reads >= threshold]
    # A genome's own reads are only the part of all its reads that no other genome shares.
    likely_reads = {
        id_of(row): row.reads / shares.get(id_of(row), {}).get(id_of(row), 1)
        for clade in clades
        for row in clade
    }
    added = dict.fromkeys(likely_reads, 0.0)
    for row in sorted(above, key=lambda row: row.depth):
        givers = shares.get(id_of(row), {}) if row.reads else {}
        genomes = [genome for genome in givers if likely_reads.get(genome)]
        all_reads = _plain_sum(likely_reads[genome] for genome in genomes)
        weights = [givers[genome] * (likely_reads[genome] / all_reads) for genome in genomes]
        all_weights = _plain_sum(weights)
        for genome, weight in zip(genomes, weights, strict=True):
            added[genome] += weight / all_weights * row.reads
    estimates = []
    for clade in clades:
        more = _plain_sum(added[id_of(row)] for row in clade)
        estimates.append(Estimate(clade[0].node, clade[0].clade_reads, clade[0].clade_reads + more))
    return estimates


def _plain_sum(values: Iterable[float]) -> float:
    """Add from left to right. From Python 3.12, `sum` corrects its rounding."""
    total = 0.0
    for value in values:
        total += value
    return total
