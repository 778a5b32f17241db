"""Read users' files.

- `sequences` reads FASTA, FASTQ, BAM and CRAM, and finds and inflates any input file.
- `tabular` reads CSV, TSV, workbooks and JSON Lines.
- `id_lists` reads lists of ids.
- `formulas` keeps text in a CSV file from being run by a spreadsheet.
"""
