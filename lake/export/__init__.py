"""Write results to the files that users name.

- `outputs` opens such a file, and decides what it may replace.
- `row_files` writes tables, and `plot_files` figures.
"""
