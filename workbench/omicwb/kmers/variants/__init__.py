"""Find the SNPs between samples from split k-mers, without a reference.

A split k-mer is the two flanks of a middle base, and stands for one site. Two samples differ by a
SNP where they have the same flanks, and each has one middle there, but not the same one.
"""
