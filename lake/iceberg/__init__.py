"""Publish a lake's tables as Apache Iceberg tables, for Trino, Spark, Athena and Polars.

`publications` records what is published, and loads no library. `mirror` makes an Iceberg table
hold what the lake does, and needs pyiceberg.
"""
