"""Translate a gene's coding sequence."""

from omicwb.annotate.inputs import orfs
from omicwb.annotate.inputs.gene import Gene

STANDARD_CODE = 1
_OTHER_STARTS = {"GTG", "TTG", "CTG", "ATT", "ATC", "ATA", "TTA"}


def _coding_bases(gene: Gene, contig: str) -> str:
    """Join a gene's pieces. On a circular contig, a position past the end counts from the start."""
    pieces = []
    for left, right in gene.pieces:
        bases = contig[left - 1 : right]
        if right > len(contig):
            bases += contig[max(left - 1 - len(contig), 0) : right - len(contig)]
        pieces.append(bases if gene.strand == "+" else orfs.reverse_complement(bases))
    return "".join(pieces)[gene.phase :]


def _recoded(gene: Gene, residues: str) -> str:
    """Read as a residue each stop codon that the gene model says is one."""
    letters, recoded = list(residues), dict(gene.recoded)
    for number, letter in enumerate(residues, 1):
        if letter == "*":
            codon = gene.spans(number, number)
            letters[number - 1] = recoded.get(codon[0][0], "*")
    return "".join(letters)


def translate(gene: Gene, contig: str) -> tuple[Gene, str]:
    """Give a gene, with what its sequence shows of its ends, and its protein without the stop."""
    bases = _coding_bases(gene, contig)
    residues = orfs.translate(bases, gene.code)
    if gene.recoded:
        residues = _recoded(gene, residues)
    lacks_start = gene.lacks_start or gene.phase > 0
    # Prokaryotes and organelles begin with methionine at other codons too. In a nucleus that is
    # rare, and such a codon mostly shows that the model is incomplete.
    may_start = not lacks_start and gene.code != STANDARD_CODE
    if may_start and bases[:3].replace("U", "T") in _OTHER_STARTS:
        residues = "M" + residues[1:]
    gene = gene._replace(
        lacks_start=lacks_start or not residues.startswith("M"),
        lacks_stop=not residues.endswith("*"),
    )
    return gene, residues.removesuffix("*")
