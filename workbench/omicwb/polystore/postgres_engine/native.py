"""Run a query in PostgreSQL's own SQL, whose tables have the lake's names."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.errors import redact
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Catalog
from omicwb.lake.engine.connections import identifier
from omicwb.lake.fs import files
from omicwb.lake.sql.query import Readable
from omicwb.lake.stored import LakeTable
from omicwb.polystore import time_zones
from omicwb.polystore.islands import Rows
from omicwb.polystore.postgres_engine import download, links
from omicwb.polystore.postgres_engine.server import Server
from omicwb.polystore.postgres_engine.session import QueryError
from omicwb.polystore.tree import Text

# Only names are looked for, and nothing is parsed, so that all of the server's syntax passes.
_WORD = r'(?:[^\W\d][\w$]*|"(?:[^"]|"")*")'
_TOKEN = re.compile(
    r"(?P<comment>--[^\n]*|/\*.*?\*/)|[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|(\$\w*\$).*?\2"
    rf"|(?P<first>{_WORD})(?:\s*\.\s*(?P<second>{_WORD}))?",
    re.DOTALL,
)
_QUERY = re.compile(r"[\s(]*(select|with|values|table)\b", re.IGNORECASE)


class Mention(NamedTuple):
    """A word or `word.word` of a query, in lower case, with its place."""

    name: str
    start: int
    stop: int


def mentions(text: str) -> Iterator[Mention]:
    """Find each word or `word.word` outside strings and comments."""
    for token in _TOKEN.finditer(text):
        if token["first"]:
            words = filter(None, (token["first"], token["second"]))
            yield Mention(".".join(word.strip('"').lower() for word in words), *token.span())


def lake_names(text: str, lake: Catalog) -> set[str]:
    """Find the lake objects that a query names."""
    spaces = lake.namespaces()
    words = {mention.name for mention in mentions(text)}
    pairs = {name for name in words if re.fullmatch(r"\w+\.[a-z][a-z0-9_]{0,99}", name)}
    return {name for name in pairs if name.partition(".")[0] in spaces and lake.exists(name)}


def _blank_comment(token: re.Match[str]) -> str:
    return " " * len(token[0]) if token["comment"] else token[0]


class Query(Readable):
    """A query that each read runs on the server. Tables that the server lacks are sent along."""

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
        query = _TOKEN.sub(_blank_comment, text.value)
        query = query.rstrip("; \t\r\n")
        if not _QUERY.match(query):
            raise text.error("only a query can run on PostgreSQL; begin with SELECT or WITH")
        values: dict[str, Any] = {}
        places = [place for place in mentions(query) if place.name in named]
        for name, start, _ in places:
            if name not in values:
                values[name] = find(name, start)
        linked = [value for value in values.values() if isinstance(value, links.Linked)]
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
        """Name a table for the server. One that is sent keeps its last word if it can."""
        if isinstance(value, links.Linked) and value.server == self.server:
            return value.sql_name
        word = name.rpartition(".")[2]
        if sum(other.rpartition(".")[2] == word for other in named) > 1:
            word = name
        self._sent[word] = value
        return identifier(word)

    def _in_text(self, at: int) -> int:
        """Turn a position in the query that was sent into one in the text that the user wrote."""
        for start, stop, new in self._edits:
            if at >= start:
                at = start if at < start + len(new) else at - len(new) + stop - start
        return at

    @property
    def provenance(self) -> dict[str, Any]:
        """The query, and the lake objects that it names."""
        inputs = [table.reference for table in self.inputs]
        return {"query": redact(self._text.value), "inputs": inputs}

    @contextlib.contextmanager
    def reading(self) -> Iterator[Rows]:
        """Run the query, and give its schema and its batches."""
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
