"""Estimate a genome's size and heterozygosity from its k-mer spectrum.

`profile` is the entry. It reads `histograms`, fits a `mixture`, and interprets its `peaks`.
"""
