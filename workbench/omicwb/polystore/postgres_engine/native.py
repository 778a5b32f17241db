"""A query in PostgreSQL's own SQL, whose tables have the lake's names."""

import contextlib
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import pyarrow as pa

from omicwb.errors import UsageError, redact
from omicwb.lake.arrow import frames
from omicwb.lake.engine.connections import identifier
from omicwb.lake.facade import Lake
from omicwb.lake.fs import files
from omicwb.lake.sql.query import Readable
from omicwb.lake.stored import LakeTable
from omicwb.polystore import time_zones
from omicwb.polystore.islands import Rows
from omicwb.polystore.postgres import download, links
from omicwb.polystore.postgres.server import Server, gathered
from omicwb.polystore.postgres.session import QueryError
from omicwb.polystore.tree import Text

# Only names are looked for, and nothing is parsed, so that all of the server's syntax passes.
_WORD = r'(?:[^\W\d][\w$]*|"(?:[^"]|"")*")'
_TOKEN = re.compile(
    r"(?P<comment>--[^\n]*|/\*.*?\*/)|[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|(\$\w*\$).*?\2"
    rf"|(?P<first>{_WORD})(?:\s*\.\s*(?P<second>{_WORD}))?",
    re.DOTALL,
)
_QUERY = re.compile(r"[\s(]*(select|with|values|table)\b", re.IGNORECASE)


def mentions(text: str) -> Iterator[tuple[str, int, int]]:
    """Each word or `word.word` outside strings and comments, in lower case, with its place."""
    for token in _TOKEN.finditer(text):
        if token["first"]:
            words = filter(None, (token["first"], token["second"]))
            yield ".".join(x.strip('"').lower() for x in words), *token.span()


def lake_names(text: str, lake: Lake) -> set[str]:
    spaces = lake.namespaces()
    pairs = {x for x, _, _ in mentions(text) if re.fullmatch(r"\w+\.[a-z][a-z0-9_]{0,99}", x)}
    return {x for x in pairs if x.partition(".")[0] in spaces and lake.exists(x)}


class Query(Readable):
    """Each read runs it on the server. Tables that the server lacks are sent along."""

    def __init__(
        self,
        text: Text,
        named: Collection[str],
        find: Callable[[str, int], Any],
        server: Server | None = None,
        scratch: files.PathLike | None = None,
    ) -> None:
        self._text, self._scratch = text, scratch
        self.inputs: list[LakeTable] = []
        query = _TOKEN.sub(lambda x: " " * len(x[0]) if x["comment"] else x[0], text.value)
        query = query.rstrip("; \t\r\n")
        if not _QUERY.match(query):
            raise text.error("only a query can run on PostgreSQL; begin with SELECT or WITH")
        values: dict[str, Any] = {}
        places = [place for place in mentions(query) if place[0] in named]
        for name, start, _ in places:
            values[name] = values[name] if name in values else find(name, start)
        linked = [x for x in values.values() if isinstance(x, links.Linked)]
        if not server and not linked:
            raise text.error(
                "the query names no linked table; `omicwb lake ls` lists them, and"
                " `omicwb postgres sql --on NAMESPACE` needs none"
            )
        self.server = server or linked[0].server
        self._values = values
        self._sent: dict[str, Any] = {}
        spelled = {name: self._place(name, value, named) for name, value in values.items()}
        self._edits = [(start, stop, spelled[name]) for name, start, stop in places]
        for start, stop, new in reversed(self._edits):
            query = query[:start] + new + query[stop:]
        self._query = query

    def _place(self, name: str, value: Any, named: Collection[str]) -> str:
        """What the server knows a table as. One that is sent keeps its last word if it can."""
        if isinstance(value, links.Linked) and value.server == self.server:
            return value.sql_name
        word = name.rpartition(".")[2]
        if sum(x.rpartition(".")[2] == word for x in named) > 1:
            word = name
        self._sent[word] = value
        return identifier(word)

    def _in_text(self, at: int) -> int:
        for start, stop, new in self._edits:
            if at >= start:
                at = start if at < start + len(new) else at - len(new) + stop - start
        return at

    @property
    def provenance(self) -> dict[str, Any]:
        return {"query": redact(self._text.value), "inputs": [x.reference for x in self.inputs]}

    @contextlib.contextmanager
    def reading(self) -> Iterator[Rows]:
        with contextlib.ExitStack() as stack:
            opening = self.server.reading(self._query, self._sent, scratch=self._scratch)
            try:
                rows = stack.enter_context(opening)
            except QueryError as error:
                if error.at is None or error.at < 0:
                    raise
                raise self._text.error(str(error), self._in_text(error.at)) from None
            yield time_zones.restored(download.with_durations(rows), self._schemas())

    def _schemas(self) -> Iterator[pa.Schema]:
        for value in self._values.values():
            if isinstance(value, links.Linked):
                yield pa.schema(value.zoned)
            else:
                with frames.reading(value) as (schema, _):
                    yield schema

    def __repr__(self) -> str:
        return f"<Query on {self.server}; read it with .df() or .arrow()>"


def sql(
    lake: Any,
    query: str,
    *,
    on: str | None = None,
    tables: Mapping[str, Any] | None = None,
    scratch: files.PathLike | None = None,
) -> Query:
    """Plan a read-only query in PostgreSQL's dialect, for the database of its first linked table.

    `on` names a linked namespace instead. `tables` are DataFrames or Arrow tables to query by name.
    """
    lake, own = Lake(lake), {x.lower(): gathered(y, math.inf) for x, y in (tables or {}).items()}
    used = []

    def find(name: str, at: int) -> Any:
        if name in own:
            return own[name]
        used.extend(found := lake.tables(name))
        if found[0].kind == links.KIND:
            return links.Linked.of(found[0])
        from omicwb.polystore.sources import rows_of

        return rows_of(lake, name, scratch)

    if not isinstance(query, str):
        raise UsageError(f"a query is text, not a {type(query).__name__}")
    lake.require()
    server = links.linked_in(lake, on.lower()).server if on else None
    planned = Query(Text(query), {*own, *lake_names(query, lake)}, find, server, scratch)
    planned.inputs = used
    return planned
