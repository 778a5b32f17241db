"""Start a scheduler, and keep the jobs that serve it running.

`scheduler` hosts a cluster, `fleet` supervises its jobs, and `driver_job` submits a whole command.
"""
