"""Refuse a join to a linked table whose ids, in any row, fail only by their letter case."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.lake import frames, mismatches
from omicwb.lake.comparisons import comparisons
from omicwb.lake.engine import identifier
from omicwb.lake.holders import has_ids, is_lower
from omicwb.lake.origins import Given, Origin, Origins
from omicwb.lake.stored import LakeTable
from omicwb.lake.syntax import Node
from omicwb.polystore.planning import blocks
from omicwb.polystore.planning.joins import Query
from omicwb.polystore.planning.sides import Request

MOST_ASKED = 100_000


def _lowered(holders: list[Origin]) -> pa.Table | None:
    """How the lake's ids would be misspelled, if those ways are few."""
    found: list[Any] = []
    for holder in holders:
        for ids in mismatches.texts_in(mismatches.kept(holder)):
            found.append(pc.ascii_lower(ids).unique().drop_null().cast(pa.string()))
            if is_lower(holder) or sum(map(len, found)) > MOST_ASKED:
                return None
    keys = pa.chunked_array(found, pa.string())
    return pa.table([keys.filter(pc.invert(pc.match_substring(keys, "\0")))], ["k"])


def _suspects(table: str, pull: Request, column: str, holders: list[Origin]) -> Iterator[Any]:
    """Asking for certain texts lets the server use its index. Otherwise it reads the column."""
    text = f'{identifier(column)}::text COLLATE "C"'
    if (keys := _lowered(holders)) is not None:
        test = f"t.{identifier(column)} IN (SELECT k FROM keys)"
    else:
        signs = sorted({"<>" if is_lower(x) else "=" for x in holders})
        test = " OR ".join(f"{text} {sign} lower({text})" for sign in signs)
    where = pull.scan[2] if pull.scan else "true"
    sql = f"SELECT DISTINCT {text} FROM {table} AS t WHERE ({where}) AND ({test})"
    sent = {} if keys is None else {"keys": keys}
    yield frames.to_table(Request(pull.server, sql, pull.context, sent=sent))[0]


def check(query: Query, pulls: Mapping[str, Request]) -> None:
    casts = {x.name.lower() for x in query.scope.casts}

    def tables_of(source: Node) -> list[LakeTable]:
        name = blocks.name_of(source)
        is_stored = blocks.is_lake_name(name) and name not in (*casts, *query.context.given)
        return [x for x in query.context.stored(name) if x.kind == "table"] if is_stored else []

    def columns_of(source: Node) -> list[Given] | None:
        if not (side := query.remote.get(name := blocks.name_of(source))):
            return None
        read = functools.partial(_suspects, side.linked.sql_name, pulls[name])
        return [
            Given(
                x.name,
                functools.partial(read, x.name) if x.type == pa.string() else lambda _: iter(()),
            )
            for x in side.columns.values()
        ]

    if any(has_ids(x) for block in query.blocks for y in block.sources for x in tables_of(y)):
        origins = Origins(query.tree, tables_of, columns_of)
        mismatches.check_joins(comparisons(query.tree, origins), Given)
