"""Search the libraries of profile HMMs whose matches must have certain residues."""
