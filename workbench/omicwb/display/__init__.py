"""Draw figures, and show results in a notebook."""
