"""Find the proteins of genomes, by calling their genes or from existing gene models.

`genomes` says which files make each genome, `calling` runs Prodigal, `gff` reads gene models,
and `translation` turns the genes of either into proteins. `reading` joins these steps.

The driver reads the contigs and translates. Tasks call the genes, and return only coordinates.
"""
