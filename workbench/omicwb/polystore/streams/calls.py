from omicwb.polystore.streams.procedures import *  # noqa  # SHIM
