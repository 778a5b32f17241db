"""Gene models, and sheets of genomes."""

import os

from fuzzing import source_of, target
from omicwb.annotate.genes import genomes
from omicwb.annotate.genes.gff import GeneModels
from omicwb.annotate.genes.translation import translate
from simulated_genes import DIALECTS, decode, eukaryote, gff_lines, other_strand

CONTIG, GENES = eukaryote(1, 2)
CIRCULAR = (
    "chr\tx\tregion\t1\t9\t.\t+\t.\tID=c;Is_circular=true\n"
    f"chr\tx\tCDS\t{len(CONTIG) - 5}\t{len(CONTIG) + 9}\t.\t-\t1\tID=p;transl_table=11;partial=01;"
    "transl_except=(pos:complement(7..9)%2Caa:Sec)\n"
)


@target(CIRCULAR, *("".join(gff_lines(GENES, dialect)) for dialect in DIALECTS))
def gene_models(data, path):
    """Each residue lies on three bases, which encode it."""
    for model in GeneModels(source_of(path), None).take("chr", len(CONTIG)):
        gene, residues = translate(model, CONTIG)
        for number, residue in enumerate(residues, 1):
            spans = gene.spans(number, number)
            codon = "".join((CONTIG * 2)[left - 1 : right] for left, right in spans)
            assert len(codon) == 3
            if gene.code == 1 and not gene.recoded and len(spans) == 1:
                assert decode(codon if gene.strand == "+" else other_strand(codon)) == residue


@target("sample,fasta,gff,depth\na,input,,5\nb,input,input,7\n")
def genome_sheets(data, path):
    # A cell is a path, and must lead no further than the sheet's own folder.
    if not any(sign in data for sign in (b"/", b":", b"~", b"\\", b"-", b"\0")):
        found = genomes.of_sheet(os.fspath(path))
        assert len({genome.name for genome in found}) == len(found) > 0
