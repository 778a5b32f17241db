"""Build Dask graphs, and run them on the current cluster with retries and progress.

`graph` builds a graph, and `runner` runs one at once. `collection` hands one to the user instead,
and `unrolling` makes a single graph of work in several stages. `tasks` wraps each task,
and `sharing` lets one use idle threads.
"""
