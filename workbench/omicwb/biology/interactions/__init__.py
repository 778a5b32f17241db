"""Read several interaction tables as one network.

`tables` walks them and selects the edges, `edges` has the SQL that renames and merges edges, and
`node_ids` decides which node each stored id is. `numbered` reads whole tables for a matrix.
"""
