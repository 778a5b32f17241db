"""Serve as an engine of the polystore. A value is a linked table, a query, or rows to send."""

import contextlib
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from omicwb.lake.arrow import frames
from omicwb.lake.stored import LakeTable
from omicwb.polystore import types
from omicwb.polystore.islands import Context, Inputs, Rows
from omicwb.polystore.postgres_engine import links, native
from omicwb.polystore.tree import Condition, Scope, Text


def open(stored: LakeTable, context: Context) -> links.Linked:
    """Open the table that a link stands for."""
    return links.Linked.of(stored)


def names(text: Text) -> list[str]:
    """List the dotted names in a query, any of which may be a lake object."""
    words = dict.fromkeys(mention.name for mention in native.mentions(text.value))
    return [name for name in words if "." in name]


def run(scope: Scope, inputs: Inputs, context: Context) -> native.Query:
    """Prepare a query in the server's own SQL."""
    named = {cast.name.lower() for cast in scope.casts}
    named |= native.lake_names(scope.text.value, context.lake)
    return native.Query(scope.text, named, inputs, scratch=context.scratch)


def read(
    value: Any,
    context: Context,
    columns: Sequence[str] | None = None,
    where: Sequence[Condition] = (),
) -> contextlib.AbstractContextManager[Rows]:
    """Read the rows of a linked table, of a query, or of a cast that waits to be sent."""
    if not isinstance(value, links.Linked):
        return frames.reading(value)
    known = columns and all(name in value.types for name in columns)
    return value.reading(columns if known else None, scratch=context.scratch)


def write(rows: pa.RecordBatchReader, schema: Text | None, context: Context) -> tuple[Any, int]:
    """Keep rows, which go to the server with the query that names them, in its transaction."""
    rows = types.conformed(rows, schema)
    spill = context.keep(rows)
    return frames.Stream(rows.schema, spill.__iter__), sum(spill.sizes())


def save(
    rows: pa.RecordBatchReader, schema: Text | None, context: Context, name: str, **options: Any
) -> LakeTable:
    """Copy rows to a new table on the server, and link it in the lake."""
    options = {option: value for option, value in options.items() if value is not None}
    return links.write(context.lake, types.conformed(rows, schema), name, **options)
