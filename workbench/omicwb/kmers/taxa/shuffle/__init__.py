"""Send minimizers through scratch files to ranges of a hash table, so that none holds it whole.

Linear probing keeps a search within one range, but for a few cells after its end.
"""
