"""Name a lake's objects by zone and version, and commit them under their zone's rules."""
