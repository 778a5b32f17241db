"""Exchange k-mer tables with other tools, as KFF, text and Arrow.

- `export`: writing a table as text or KFF, and converting it to Arrow and Dask.
- `dumps`, `kff`: reading what other counters wrote.
- `kmer_lists`: answering a list of k-mers.
- `sinks`: opening an output, which may be a path, an open file or standard output.
"""
