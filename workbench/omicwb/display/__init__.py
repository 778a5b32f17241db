"""Draw figures, and show results in a notebook.

`figure` has the class that plots are drawn on, and `reprs` writes HTML tables.
"""
