"""Judge an assembly by the k-mers of its reads, with Merqury's measures.

`pipeline` runs two passes. `copy_numbers` walks the reads' table beside the assemblies' tables,
and marks the k-mers whose positions matter. `scaffolds` then finds those in the sequences.
"""
