"""Find the families and domains of proteins, as InterProScan does."""

from omicwb.annotate.analysis import Analysis, Match
from omicwb.annotate.annotations import Summary
from omicwb.annotate.downloads import fetch
from omicwb.annotate.family_counts import families, family_table
from omicwb.annotate.pipeline import scan
from omicwb.annotate.results import IncompleteError, Matches

__all__ = [
    "Analysis",
    "IncompleteError",
    "Match",
    "Matches",
    "Summary",
    "families",
    "family_table",
    "fetch",
    "scan",
]
