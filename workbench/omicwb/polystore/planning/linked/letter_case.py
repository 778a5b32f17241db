"""Refuse a join to a linked table whose ids, in any row, fail only by their letter case."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections
from omicwb.lake.engine.syntax import Node, Scope
from omicwb.lake.sql import spelling
from omicwb.lake.sql.comparisons import Column, Given, comparisons, stored_columns
from omicwb.lake.sql.id_columns import Stored, has_ids
from omicwb.lake.sql.views import Views
from omicwb.lake.stored import LakeTable
from omicwb.polystore.planning import blocks
from omicwb.polystore.planning.linked.joins import Query
from omicwb.polystore.planning.linked.sides import Request

MOST_ASKED = 100_000


def _few(ids: list[Stored]) -> pa.Table | None:
    """The lake's ids that the query may join, unless they are too many to send."""
    found: set[str | None] = set()
    for values in (values for column in ids for values in column.filtered()):
        found.update(values.unique()[: MOST_ASKED + 1].to_pylist())
        if len(found) > MOST_ASKED:
            return None
    return pa.table([frames.array([x for x in found if x and "\0" not in x], pa.string())], ["k"])


def _suspects(table: str, pull: Request, column: str, ids: list[Stored]) -> Iterator[Any]:
    """Read the different values of a linked column, or just those that are like an id."""
    text = f'{connections.identifier(column)}::text COLLATE "C"'
    sql = f"SELECT DISTINCT {text} FROM {table} WHERE ({pull.scan[2] if pull.scan else 'true'})"
    sent = {}
    if (keys := _few(ids)) is not None:
        sql += f' AND lower({text}) IN (SELECT lower(k COLLATE "C") FROM keys)'
        sent = {"keys": keys}
    yield frames.to_table(Request(pull.server, sql, pull.context, sent=sent))[0]


def check(query: Query, pulls: Mapping[str, Request]) -> None:
    context, casts = query.context, {x.name.lower() for x in query.scope.casts}

    def tables_of(source: Node) -> list[LakeTable]:
        name = blocks.name_of(source)
        is_stored = blocks.is_lake_name(name) and name not in (*casts, *context.given)
        return [x for x in context.stored(name) if x.kind == "table"] if is_stored else []

    def select(name: str, column: str, ids: list[Stored]) -> str:
        table = query.remote[name].linked.sql_name
        return speller.select_of(functools.partial(_suspects, table, pulls[name], column, ids))

    def columns_of(scope: Scope, source: Node) -> list[Column]:
        if (name := blocks.name_of(source)) not in query.remote:
            return stored_columns(tables_of(source), scope, source)
        return [
            Column(word, [Given(x.name, functools.partial(select, name, x.name))])
            if x.type == pa.string()
            else Column(word, [])
            for word, x in query.remote[name].columns.items()
        ]

    if any(has_ids(x) for block in query.blocks for y in block.sources for x in tables_of(y)):
        limits = context.threads, context.memory, context.scratch
        with connections.borrow(*limits) as connection, Views(connection) as views:
            speller = spelling.Speller(connection, views, query.scope.text.value)
            speller.check_joins(comparisons(query.tree, columns_of))
