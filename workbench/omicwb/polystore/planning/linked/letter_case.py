"""Refuse a join to a linked table whose ids, in any row, fail only by their letter case."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections
from omicwb.lake.engine.syntax import Node, Scope
from omicwb.lake.sql.case_joins import check_joins
from omicwb.lake.sql.comparisons import Column, Given, comparisons, stored_columns
from omicwb.lake.sql.id_columns import Stored, has_ids
from omicwb.lake.sql.probes import Probe
from omicwb.lake.sql.views import Views
from omicwb.lake.stored import LakeTable
from omicwb.polystore.planning import blocks
from omicwb.polystore.planning.linked.joins import Query
from omicwb.polystore.planning.linked.sides import Request

MOST_ASKED = 100_000


def _few(ids: list[Stored]) -> pa.Table | None:
    """Gather the lake's ids that the query may join, unless they are too many to send."""
    found: set[str | None] = set()
    for values in (values for column in ids for values in column.filtered()):
        found.update(values.unique()[: MOST_ASKED + 1].to_pylist())
        if len(found) > MOST_ASKED:
            return None
    sendable = [text for text in found if text and "\0" not in text]
    return pa.table({"k": frames.array(sendable, pa.string())})


def _suspects(table: str, pull: Request, column: str, ids: list[Stored]) -> Iterator[Any]:
    """Read the different values of a linked column, or just those that are like an id."""
    text = f'{connections.identifier(column)}::text COLLATE "C"'
    where = pull.scan.where if pull.scan else "true"
    sql = f"SELECT DISTINCT {text} FROM {table} WHERE ({where})"
    sent = {}
    if (keys := _few(ids)) is not None:
        sql += f' AND lower({text}) IN (SELECT lower(k COLLATE "C") FROM keys)'
        sent = {"keys": keys}
    yield frames.to_table(Request(pull.server, sql, pull.context, sent=sent))[0]


def check(query: Query, pulls: Mapping[str, Request]) -> None:
    """Check each join of the lake's ids to a linked table, whose rows `pulls` would bring."""
    context = query.context
    not_stored = {*context.given, *(cast.name.lower() for cast in query.scope.casts)}

    def tables_of(source: Node) -> list[LakeTable]:
        name = blocks.name_of(source)
        if not blocks.is_lake_name(name) or name in not_stored:
            return []
        return [table for table in context.stored(name) if table.kind == "table"]

    def select(name: str, column: str, ids: list[Stored]) -> str:
        table = query.remote[name].linked.sql_name
        return probe.select_of(functools.partial(_suspects, table, pulls[name], column, ids))

    def columns_of(scope: Scope, source: Node) -> list[Column]:
        name = blocks.name_of(source)
        if name not in query.remote:
            return stored_columns(tables_of(source), scope, source)
        columns = []
        for word, column in query.remote[name].columns.items():
            values = Given(column.name, functools.partial(select, name, column.name))
            columns.append(Column(word, [values] if column.type == pa.string() else []))
        return columns

    sources = [source for block in query.blocks for source in block.sources]
    if not any(has_ids(table) for source in sources for table in tables_of(source)):
        return
    with (
        connections.borrow(context.resources, context.scratch) as connection,
        Views(connection) as views,
    ):
        probe = Probe(connection, views, query.scope.text.value)
        check_joins(probe, comparisons(query.tree, columns_of))
