"""PostgreSQL as an engine of the polystore. A value is a linked table, a query, or rows to send."""

import contextlib
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.stored import LakeTable
from omicwb.polystore import types
from omicwb.polystore.islands import Context, Inputs, Rows
from omicwb.polystore.postgres import links, native
from omicwb.polystore.spool import Spool
from omicwb.polystore.tree import Condition, Scope, Text


def open(stored: LakeTable, context: Context) -> links.Linked:
    return links.Linked.of(stored)


def names(text: Text) -> list[str]:
    return list(dict.fromkeys(x for x, _, _ in native.mentions(text.value) if "." in x))


def run(scope: Scope, inputs: Inputs, context: Context) -> native.Query:
    named = {x.name.lower() for x in scope.casts} | native.lake_names(
        scope.text.value, context.lake
    )
    return native.Query(scope.text, named, inputs, scratch=context.scratch)


def read(
    value: Any,
    context: Context,
    columns: Sequence[str] | None = None,
    where: Sequence[Condition] = (),
) -> contextlib.AbstractContextManager[Rows]:
    if not isinstance(value, links.Linked):
        return frames.reading(value)
    known = columns and all(x in value.types for x in columns)
    return value.reading(columns if known else None, scratch=context.scratch)


def write(rows: pa.RecordBatchReader, schema: Text | None, context: Context) -> tuple[Any, int]:
    """The rows go to the server with the query that names them, in its transaction."""
    rows, held = (
        types.conformed(rows, schema),
        context.enter_context(Spool(context.scratch, context.memory)),
    )
    held.extend(rows)
    return frames.Stream(rows.schema, held.__iter__), sum(held.sizes)


def save(
    rows: pa.RecordBatchReader, schema: Text | None, context: Context, name: str, **options: Any
) -> LakeTable:
    options = {x: y for x, y in options.items() if y is not None}
    return links.write(context.lake, types.conformed(rows, schema), name, **options)
