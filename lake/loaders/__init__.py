"""Take each kind of download through the raw, landing and master zones.

- `pipeline.load` runs a load, and `starter.fetch` loads a pinned set of releases.
- `registry` lists the loaders by name, and `databases` declares them.
- `loader` has what a declaration is made of, and `schemas` the tables that loaders make.
"""
