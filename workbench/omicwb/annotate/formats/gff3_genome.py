"""Write the features of a genome for a browser: genes and their matches, sorted by position."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from omicwb.annotate.analysis import Match
from omicwb.annotate.annotations import Annotations
from omicwb.annotate.formats.common import layouts_of, main_score, status
from omicwb.annotate.formats.gff3_lines import escaped, line, links, seqid
from omicwb.annotate.inputs.gene import Gene
from omicwb.annotate.search.distinct import Result
from omicwb.annotate.spans import Span, size

_Isoform = tuple[Gene, list[Match]]


def _extent(spans: Iterable[Span]) -> Span:
    starts, ends = zip(*spans, strict=True)
    return min(starts), max(ends)


def _genes(results: Iterable[Result]) -> Iterable[list[_Isoform]]:
    """Group the isoforms of each gene."""
    genes = defaultdict(list)
    for result in results:
        gene = result.protein.gene
        assert gene is not None
        genes[gene.id, gene.strand].append((gene, result.hits))
    return genes.values()


class _Features:
    """Makes the lines of one contig after another.

    IDs are numbers, since two genes may have one name, and a gene often has its protein's.
    """

    def __init__(self, annotations: Annotations) -> None:
        self._interpro, self._layouts = annotations.interpro, layouts_of(annotations)
        self._numbers = itertools.count(1)
        self._contig = ""
        self._lines: list[tuple[int, str]] = []

    def of(self, contig: str, results: Iterable[Result]) -> list[str]:
        """List the lines of a contig by their starts, with each parent before its children."""
        self._contig, self._lines = contig, []
        for isoforms in _genes(results):
            self._add_gene(isoforms)
        return [text for _, text in sorted(self._lines, key=lambda pair: pair[0])]

    def _add(
        self, source: str, kind: str, span: Span, strand: str, score: str = ".", **about: Any
    ) -> None:
        text = line(self._contig, escaped(source), kind, *span, score, strand, **about)
        self._lines.append((span[0], text))

    def _add_gene(self, isoforms: list[_Isoform]) -> None:
        gene, feature = isoforms[0][0], f"gene{next(self._numbers)}"
        span = _extent(piece for isoform, _ in isoforms for piece in isoform.pieces)
        about = {"ID": feature, "Name": gene.name or gene.id, "gene_id": gene.id}
        self._add(gene.source, "gene", span, gene.strand, **about)
        for isoform, matches in isoforms:
            is_plain = len(isoforms) == len(isoform.pieces) == 1 and not isoform.transcript
            parent = feature if is_plain else self._add_transcript(isoform, feature)
            self._add_cds(isoform, matches, parent)
            for match in matches:
                self._add_match(isoform, match)

    def _add_transcript(self, gene: Gene, parent: str) -> str:
        feature = f"mRNA{next(self._numbers)}"
        about = {"ID": feature, "Parent": parent, "Name": gene.transcript or gene.protein_id}
        self._add(gene.source, "mRNA", _extent(gene.pieces), gene.strand, **about)
        return feature

    def _add_cds(self, gene: Gene, matches: list[Match], parent: str) -> None:
        about: dict[str, Any] = {
            "ID": f"cds{next(self._numbers)}",
            "Parent": parent,
            "Name": gene.protein_id,
            "gene_id": gene.id,
            "product": gene.product,
            "partial": gene.partial,
            "transl_table": str(gene.code),
            **links(*(self._interpro.of(match).entry for match in matches)),
        }
        phase = gene.phase
        for piece in gene.pieces:
            self._add(gene.source, "CDS", piece, gene.strand, phase=phase, **about)
            phase = (phase - size(piece)) % 3

    def _add_match(self, gene: Gene, match: Match) -> None:
        """Add a match. If introns or other domains divide it, add its parts too."""
        signature, feature = self._interpro.of(match), f"match{next(self._numbers)}"
        parts = [span for residues in match.spans for span in gene.spans(*residues)]
        about: dict[str, Any] = {
            "ID": feature,
            "Name": match.accession,
            "Target": f"{gene.protein_id} {match.start} {match.end}",
            "signature_desc": signature.description or signature.name,
            "status": status(match),
            **links(signature.entry),
        }
        score = main_score(match, self._layouts[match.library], absent=".")
        self._add(match.library, "protein_match", _extent(parts), gene.strand, score, **about)
        if len(parts) > 1:
            for part in parts:
                self._add(match.library, "match_part", part, gene.strand, Parent=feature)


def lines(annotations: Annotations) -> Iterator[str]:
    """Yield the features of a genome, which has no sequences after them."""
    (genome,) = annotations.summary.genomes
    features, circular = _Features(annotations), set(genome.circular)
    for contig, results in annotations.contigs():
        length = len(contig.sequence)
        yield f"##sequence-region {seqid(contig.id)} 1 {length}\n"
        if contig.id in circular:  # which lets a gene end past the last base
            yield line(contig.id, ".", "region", 1, length, ".", "+", Is_circular="true")
        yield from features.of(contig.id, results)
