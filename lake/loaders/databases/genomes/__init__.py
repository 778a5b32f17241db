"""Load the formats that annotate genomes: GFF3, GTF, VCF, GenBank and NCBI's taxonomy."""
