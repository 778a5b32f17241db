"""Infer a genome's ploidy from the pairs of k-mers that differ at one base."""
