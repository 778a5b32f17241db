"""Start a scheduler, and keep the jobs that serve it running, with dask-jobqueue.

`scheduler` hosts a `fleet`, which is dask-jobqueue's cluster. Its kinds of `job` are in `queues`
and `child_processes`. `driver_job` submits a whole command.
"""
