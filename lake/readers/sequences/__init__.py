"""Read FASTA, FASTQ, BAM and CRAM, whole or in pieces that workers can take side by side."""
