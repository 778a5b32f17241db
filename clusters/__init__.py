"""Decide where graphs run, with how many threads and how much memory, and show their progress.

`launch` opens a cluster, `graphs` runs work on it, `resources` knows this process's threads and
memory, and `progress` reports on the work.
"""
