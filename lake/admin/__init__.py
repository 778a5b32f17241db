"""Look after a lake.

`reports` lists and describes tables, `registration` adopts other tools' files, `verification` finds
damage, `backups` copies tables, `cleanup` removes them and what dead runs left, and `cluster_check`
tries a cluster with one job.
"""
