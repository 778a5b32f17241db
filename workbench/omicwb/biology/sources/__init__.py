"""Choose the lake tables that an analysis reads, and query them.

`tables` finds and reads them, `sql` writes and runs an analysis' query, and `sherlock` declares
the columns of the tables that Sherlock wrote.
"""
