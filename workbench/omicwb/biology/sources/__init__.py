"""Choose the lake tables that an analysis reads, and query them.

`tables` finds them and looks up rows, `sql` writes and runs an analysis' query, `options` checks
the shared options, and `sherlock` declares the columns of the tables that Sherlock wrote.
"""
