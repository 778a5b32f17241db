"""The text and key-value island: ranked search by SQLite's FTS5, and ranges of keys."""

from omicwb.polystore.text.calls import load, open, save, scan, search, terms

__all__ = ["load", "open", "save", "scan", "search", "terms"]
