"""A user's PostgreSQL: its tables under the lake's names, and its own SQL."""

from omicwb.polystore.postgres.links import Linked, link, write
from omicwb.polystore.postgres.native import Query, sql
from omicwb.polystore.postgres.server import Server

__all__ = ["Linked", "Query", "Server", "link", "sql", "write"]
