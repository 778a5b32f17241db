"""Read and write Bracken's files, which say where each genome's reads are classified.

A line has a taxon's id, a tab, and `genome:reads:all` for each genome that gives it reads: of all
the reads of one length that the genome has, so many go to this taxon.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from omicwb.errors import InputError

FILE_NAME = re.compile(r"database([1-9]\d{0,8})mers\.kmer_distrib", re.ASCII)
HEADER = b"mapped_taxid\tgenome_taxids:kmers_mapped:total_genome_kmers"
_SHARE = re.compile(rb"(\d{1,18}):([1-9]\d{0,17}):([1-9]\d{0,17})")

Shares = dict[int, dict[int, float]]
"""By a taxon's id and then a genome's, the share of the genome's reads that go to the taxon."""


def file_name(read_length: int) -> str:
    """Name the file for reads of one length."""
    return f"database{read_length}mers.kmer_distrib"


def parse(data: bytes, name: str) -> Shares:
    """Read the bytes of the file called `name`, and check that each genome has all its reads."""

    def damaged(cause: str) -> InputError:
        return InputError(f"{name}{cause}; download or build it again")

    header, *lines = data.splitlines() or [b""]
    if header.strip() != HEADER:
        raise damaged(" is not a distribution of Bracken's")
    shares: Shares = defaultdict(dict)
    unplaced: dict[int, int] = {}
    for number, line in enumerate(lines, 2):
        taxon, *words = line.split() or [b"0"]
        for word in words:
            if not (found := _SHARE.fullmatch(word)) or not re.fullmatch(rb"\d{1,18}", taxon):
                raise damaged(f", line {number:,}: this is not a taxon and its genomes")
            genome, reads, total = map(int, found.groups())
            shares[int(taxon)][genome] = reads / total
            unplaced[genome] = unplaced.get(genome, total) - reads
    for genome, reads in unplaced.items():
        if reads:
            raise damaged(f" is cut short or damaged: the reads of taxon {genome} do not add up")
    return dict(shares)


def to_bytes(reads: Mapping[tuple[int, int], int]) -> bytes:
    """Write a file from the number of reads for each pair of ids: a taxon's and a genome's."""
    totals = Counter[int]()
    for (_, genome), count in reads.items():
        totals[genome] += count
    lines: dict[int, bytes] = defaultdict(bytes)
    for (taxon, genome), count in sorted(reads.items()):
        lines[taxon] += b"%d:%d:%d " % (genome, count, totals[genome])
    return b"".join([HEADER, b"\n", *(b"%d\t%b\n" % line for line in lines.items())])
