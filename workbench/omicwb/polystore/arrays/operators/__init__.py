"""Compute the array island's operators and expressions."""
