"""Going away: use omicwb.lake.arrow.time_limits."""

from omicwb.lake.arrow.time_limits import guarded as guarded
