"""Bring equal k-mers together: split the input, spill it by place, and balance it.

`split` cuts sequences into super-mers, `spill` writes and reads them by bucket, and `plan` sizes
the tasks. `repartition` makes a table of rows in any order, and `table_writer` of rows in order.
`mmer_counts` samples the input for an ordering, and `recovery` deals with lost spill files.
"""
