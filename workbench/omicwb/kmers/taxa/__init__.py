"""Say which taxa reads come from, with Kraken 2's databases, method and outputs.

`pipeline` checks a request and runs one of the `passes` over its `samples`. A pass finds the taxa
of the reads' minimizers in the `database`, and `calls` makes those into a taxon for each read.
"""
