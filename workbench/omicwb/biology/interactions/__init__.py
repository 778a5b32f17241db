"""Read several interaction tables as one network.

`tables` looks up the edges around some nodes, and `edges` has the SQL that renames and merges them.
"""
