"""Count k-mers exactly, and read the tables that result."""

from omicwb.kmers.counting import count
from omicwb.kmers.table import KmerTable, Stats, open

__all__ = ["KmerTable", "Stats", "count", "open"]
