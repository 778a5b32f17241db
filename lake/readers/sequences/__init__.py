"""Read FASTA, FASTQ, BAM and CRAM, whole or in pieces that workers can take side by side.

- `sources` finds input files, and `collections` writes a DataFrame or a bag out as such files.
- `blocks` reads any file's bytes, inflated, and `spooling` copies pipes to scratch.
- `ranges` shares files out among tasks, and `reader` gives each task the letters of its piece.
- `bam` turns alignments into text, and `cram` into BAM.
- `records` gives whole records, with their titles and qualities.
- `qualities` tells Phred+33 from Phred+64.
"""
