"""Exchange k-mer tables with other tools, as KFF, text and Arrow."""
