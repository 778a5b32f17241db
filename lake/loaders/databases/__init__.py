"""Declare the loaders, one module for each family of public databases."""
