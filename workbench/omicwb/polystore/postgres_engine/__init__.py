"""Read and write a user's PostgreSQL, as an engine of the polystore.

`engine` has the engine's functions, `links` the lake objects that stand for tables, `native`
queries in the server's own SQL, and `server` the database itself.
Users call `ow.polystore.postgres`.
"""
