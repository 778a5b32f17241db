"""Search proteins with profile HMMs.

The libraries use `hmmer3` and `hmmer2`, which search, and `hits`, which holds their raw results.
"""
