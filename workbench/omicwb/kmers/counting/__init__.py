"""Count the k-mers of sequence files into a table.

`count` is the entry point, `request` holds its options, and `stages` has its graphs, which
`lazy_count` makes into a Dask collection. `balance` compares orderings.

A piece is the stretch of an input file that one task splits. A bucket is a range of places in a
spill file, and a task divides it into bins that fit the processor's cache. For k up to 12,
super-mers are too short to save any work, so k-mers are counted in a plain array. Rows are stored
unsorted and uncompressed, since joins by place need no order and packed k-mers do not compress.

A lazy count has the same stages. Their plans depend on the data, so each is made by a task, and a
fixed number of tasks share it out.

If the guess of where a piece's records begin proves wrong, the file is read from its start. A
stream cannot be cut at all, so its task takes idle threads, which parse in turn and split side by
side. Spill files are named by their checksums, so a repeated task does no harm.
"""
