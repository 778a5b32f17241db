"""Find the genes that a tissue expresses.

`analysis` has the public functions, and `expression` the query for the genes.
"""
