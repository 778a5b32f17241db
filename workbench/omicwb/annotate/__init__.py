"""Annotate proteins with profile-HMM libraries, as InterProScan does."""

from omicwb.annotate.fetching import fetch
from omicwb.annotate.results import IncompleteError, Matches, Summary
from omicwb.annotate.scanning import scan

__all__ = ["IncompleteError", "Matches", "Summary", "fetch", "scan"]
