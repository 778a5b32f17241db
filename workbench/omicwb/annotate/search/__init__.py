"""Search each distinct protein once, and keep the results in the lake.

Other packages use `distinct` (collapse equal proteins, and give each record its matches),
`lookup` (the lake's tables), `attempts` (one task) and `job` (batches, retries and commits).
"""
