"""Run a planned query: evaluate its scopes, and move rows between engines.

`executor` walks the tree, `migrator` moves one cast's rows, and `hints` fits the planner's filters
to a source, with the values that `constants` reads from a query.
"""
