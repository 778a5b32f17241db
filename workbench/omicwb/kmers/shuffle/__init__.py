"""Bring equal k-mers together: split the input, spill it by place, and balance it."""
