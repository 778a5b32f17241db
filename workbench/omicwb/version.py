"""Hold the version of omicwb, where any layer may read it."""

__version__ = "0.7.0"
