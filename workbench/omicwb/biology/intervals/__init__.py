"""Compare sets of genomic intervals. `inputs` reads them, and `analysis` joins them in SQL."""
