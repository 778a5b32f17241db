"""Read users' files.

- `sequences` reads FASTA, FASTQ, BAM and CRAM, and finds and inflates any input file.
- `tabular` reads CSV, TSV, workbooks and JSON Lines.
- `id_lists` reads lists of ids.
- `sample_sheets` reads sheets that name each sample's files.
- `formulas` keeps text in a CSV file from being run by a spreadsheet.
"""
