"""Run the text island as an engine of the polystore. A value is a text, or a selection of one."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.lake.stored import LakeTable
from omicwb.polystore import types
from omicwb.polystore.fulltext import body, cells, ranking, snapshot
from omicwb.polystore.fulltext.corpus import Corpus, Selection, Shape, Temporary
from omicwb.polystore.fulltext.index import SearchError
from omicwb.polystore.fulltext.snapshot import Snapshot
from omicwb.polystore.islands import Context, Inputs, Rows
from omicwb.polystore.tree import Condition, Scope, Text

_FIELDS: dict[str, dict[str, Any]] = {
    "scan": {"range": dict, "prefix": str},
    "search": {
        "query": str | int,
        "syntax": str,
        "limit": int,
        "columns": list,
        "snippet": int,
        "marks": list,
    },
    "terms": {"prefix": str},
    "rows": {"columns": list},
}
_SPELLED = {dict: "an object in { }", list: "a list in [ ]", int: "a whole number"}
_KEY = re.compile(r'(?:^|(?<=\)))\s*key(?:\s*=\s*|\s+)(?:(\w+)|"([^"]+)")\s*$', re.IGNORECASE)


def open(stored: LakeTable, context: Context) -> Snapshot:
    """Open a text of the lake."""
    return Snapshot(stored, context.scratch)


def names(text: Text) -> list[str]:
    """List the text or table that an operation reads."""
    table = body.parse(text).value.get("table")
    return [str(table.value).lower()] if table else []


def _checked(text: Text, fields: dict[str, body.Item], kinds: dict[str, Any]) -> dict[str, Any]:
    for name, item in fields.items():
        if name not in kinds:
            raise text.error(f"there is no {name!r} here; there are {', '.join(kinds)}", item.at)
        if not isinstance(item.value, kinds[name] | None):
            raise text.error(f"{name} is {_SPELLED.get(kinds[name], 'text in quotes')}", item.at)
    return {name: item.plain for name, item in fields.items() if item.value is not None}


def _apply(op: str, corpus: Corpus, options: dict[str, Any]) -> Selection:
    if op == "scan":
        return cells.scan(corpus, **options)
    if op == "search":
        return ranking.search(corpus, str(options.pop("query")), **options)
    return ranking.terms(corpus, **options) if op == "terms" else corpus.select(**options)


def run(scope: Scope, inputs: Inputs, context: Context) -> Selection:
    """Check the fields of an operation, and select its rows."""
    text = scope.text
    fields, start = body.parse(text)
    given = fields.get("op", body.Item(None, start))
    if (op := str(given.value).lower()) not in _FIELDS:
        raise text.error(f"'op' is one of {', '.join(_FIELDS)}", given.at)
    options = _checked(text, fields, {"op": str, "table": str} | _FIELDS[op])
    for needed in ("table", "query") if op == "search" else ("table",):
        if needed not in options:
            raise text.error(f"{op} needs a {needed!r}", start)
    del options["op"]
    ends = dict.fromkeys(("start", "end"), list | str | int)
    options |= _checked(text, options.pop("range", {}), ends)
    corpus = inputs(options.pop("table").lower(), fields["table"].at)
    try:
        return _apply(op, corpus, options)
    except UsageError as error:
        blamed = fields.get("query" if isinstance(error, SearchError) else "range", given)
        raise text.error(str(error), blamed.at) from None


def read(
    value: Corpus | Selection,
    context: Context,
    columns: Sequence[str] | None = None,
    where: Sequence[Condition] = (),
) -> contextlib.AbstractContextManager[Rows]:
    """Read a text or a selection, with less work where `columns` and `where` allow."""
    selection = value.select() if isinstance(value, Corpus) else value
    if selection.narrowed:
        selection = selection.narrowed(columns or selection.schema.names, where)
    return selection.reading()


def _keyed(rows: pa.RecordBatchReader, schema: Text | None) -> tuple[Any, str | None]:
    """Apply a cast's schema: `(name type, ...)`, `key name`, or one after the other."""
    key = None
    if schema and (found := _KEY.search(schema.value)):
        schema, key = schema.piece(0, found.start()), found[1] or found[2]
    if schema and schema.value.strip():
        rows = types.conformed(rows, schema)
    return rows, key


def write(rows: pa.RecordBatchReader, schema: Text | None, context: Context) -> tuple[Any, int]:
    """Make a temporary text of rows, and count them."""
    rows, key = _keyed(rows, schema)
    shape = Shape.of(rows.schema, key)
    spill = context.keep(shape.checked(rows))
    return context.enter_context(Temporary(shape, spill, context.scratch)), sum(spill.sizes())


def save(
    rows: pa.RecordBatchReader, schema: Text | None, context: Context, name: str, **options: Any
) -> LakeTable:
    """Store rows in the lake as a text."""
    rows, key = _keyed(rows, schema)
    options = {"key": key, "scratch": context.scratch} | options
    return snapshot.save(context.lake, rows, name, **options).stored
