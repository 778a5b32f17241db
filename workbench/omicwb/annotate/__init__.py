"""Annotate proteins with profile-HMM libraries, as InterProScan does."""

from omicwb.annotate.downloads import fetch
from omicwb.annotate.pipeline import scan
from omicwb.annotate.results import IncompleteError, Matches, Summary

__all__ = ["IncompleteError", "Matches", "Summary", "fetch", "scan"]
