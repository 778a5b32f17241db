"""Find which known sequences a sample holds.

- `gather` explains a sample by whole references, from sketches.
- `search` finds genes in whole tables.
- `findings` holds the rows that both give.
"""
