"""Carry out the stages of a load, from landing to the master zone."""
