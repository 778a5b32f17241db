"""Estimate a genome's size and heterozygosity from its k-mer spectrum.

`profile` is the entry. It reads `histograms` and finds their `peaks`. `fitting` then fits a
`mixture`, whose weights come from the `topologies`. `solid` tells errors from the genome's k-mers.
"""
