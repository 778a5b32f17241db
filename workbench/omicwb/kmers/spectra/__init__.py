"""Estimate a genome's size and heterozygosity from a k-mer spectrum."""
