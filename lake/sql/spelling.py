"""Make the texts that a query compares with ids or k-mers fit what the tables store.

Ids compare exactly, so `Dl` and `dl` stay apart and row groups are still skipped. A collation on
their columns would do neither. Only the other side changes: DuckDB works out its value, and a text
that is stored only in another letter case is replaced. A user's column cannot be, and is refused.
"""

import functools
import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.engine import connections, syntax
from omicwb.lake.engine.syntax import Edit, Node, Scope
from omicwb.lake.fs import files
from omicwb.lake.sql import id_columns
from omicwb.lake.sql.comparisons import (
    Column,
    Comparison,
    Constant,
    Given,
    Origin,
    Recased,
    comparisons,
    stored_columns,
)
from omicwb.lake.sql.id_columns import Stored
from omicwb.lake.sql.views import Views
from omicwb.lake.stored import LakeTable

MOST_TEXTS = 100_000  # that are looked up by key
MOST_WORDS = 8  # of one comparison, as each may read the whole column
_FILE_READERS = re.compile("read_(csv|json|ndjson|parquet)|parquet_scan", re.I)
_KMER_FUNCTIONS = re.compile(r"(kmer_\w+|reverse_complement)\s*\(", re.I)


def calls_kmer_function(query: str) -> bool:
    return bool(_KMER_FUNCTIONS.search(query))


def ids_among(origins: Iterable[Origin]) -> list[Stored]:
    return [x for x in origins if isinstance(x, Stored) and id_columns.holds_ids(x.table, x.column)]


def _is_kmer(origin: Origin) -> bool:
    if not isinstance(origin, Stored):
        return False
    return origin.table.kind.startswith("kmer") and origin.column == "kmer" and origin.is_whole


def _sides(found: list[Comparison]) -> Iterator[tuple[Node, list[Origin], list[Origin]]]:
    """Each comparison of values, both ways round."""
    for node, left, right, is_pattern in found:
        if not is_pattern:
            yield node, left, right
            yield node, right, left


def _either(spellings: Iterable[str]) -> str:
    return " or ".join(map(connections.literal, sorted(spellings)))


def _cannot_respell(text: str, stored: str) -> UsageError:
    return UsageError(
        f"{text} is stored as {stored}, and here cannot stand for another letter case; write the"
        " id as it is stored"
    )


def _is_file(path: str) -> bool:
    """A pipe is none, as a look at it would take rows from the query."""
    found = glob.iglob(os.path.expanduser(path.removeprefix("file://")), recursive=True)
    return files.is_remote(path) or any(map(os.path.isfile, found))


class Speller:
    """Checks the comparisons of one query, asking DuckDB for the values on each side."""

    def __init__(self, connection: Any, views: Views, query: str) -> None:
        self._connection, self._views, self._query = connection, views, query
        self._misspelled = id_columns.Finder().misspelled

    def _text(self, node: Node) -> str:
        start, stop = syntax.span(self._query, node)
        return self._query.encode()[start:stop].decode()

    def _first_column(self, query: str) -> list[Any]:
        relation = self._connection.sql(query)
        with connections.streaming(self._connection, relation, frames.BATCH_ROWS) as (_, batches):
            return [value for batch in batches for value in batch[0].to_pylist()]

    def select_of(self, read: Callable[[], Iterable[Any]]) -> str:
        """Give SQL for the texts in the arrays that `read` makes."""
        schema = pa.schema({"id": pa.large_string()})

        def batches() -> Iterator[pa.RecordBatch]:
            for texts in read():
                yield from pa.table([texts.cast(pa.large_string())], schema=schema).to_batches()

        return self._views.stream(schema, batches)

    def _all_of(self, ids: list[Stored]) -> str:
        return self.select_of(lambda: (values for column in ids for values in column.values()))

    def users_columns(self, source: Node, own: Mapping[str, Any]) -> list[Column]:
        """The columns of a source, if it is a file or one of the user's `own` tables."""
        call, name = source.get("function", {}), ".".join(filter(None, syntax.table_name(source)))
        is_read = _FILE_READERS.match(call.get("function_name", ""))
        paths = syntax.of_type(call.get("arguments", [])[:1], "VALUE_CONSTANT") if is_read else []
        path = str(syntax.constant(paths[0]) if paths else source.get("table_name", ""))
        if name in own and own[name].schema.names:  # the planner tries casts that have none
            rows = self._views.stream(own[name].schema, own[name].to_batches)
            names = own[name].schema.names
        elif (is_read or "." in path) and _is_file(path):
            connections.allow(self._connection, re.findall(r"'(s3://)", self._query))
            rows = f"FROM {self._text(source)}"
            names = self._connection.sql(rows).columns
        else:
            return []

        def select(at: int, ids: list[Stored]) -> str:
            return f"SELECT #{at} FROM ({rows})"

        return [
            Column(name.lower(), [Given(name, functools.partial(select, at))])
            for at, name in enumerate(names, 1)
        ]

    def _value(self, constant: Node) -> Any:
        if constant["class"] == "CONSTANT":
            return syntax.constant(constant)
        text = self._text(constant)
        return None if calls_kmer_function(text) else self._first_column(f"SELECT {text}")[0]

    def _has_match(self, ids: list[Stored], test: str) -> bool:
        return bool(self._first_column(f"FROM ({self._all_of(ids)}) WHERE {test} LIMIT 1"))

    def _respelled(self, columns: list[Stored], texts: set[str]) -> dict[str, list[str]]:
        """For each text that must change, SQL for the stored values that it stands for."""
        if _is_kmer(columns[0]):
            from omicwb.lake.sql.kmer_functions import stored_literal

            return {x: sorted({stored_literal(y.table, x) for y in columns}) for x in texts}
        found = {}
        for text, by_table in self._misspelled(columns, texts).items():
            if doubt := next((some for some in by_table if len(some) > 1), None):
                raise UsageError(
                    f"{connections.literal(text)} could be {_either(doubt)}, which are stored as"
                    " different ids; write the one you mean"
                )
            found[text] = sorted({connections.literal(x) for some in by_table for x in some})
        return found

    def _check_parts(self, node: Node, ids: list[Stored], text: str) -> None:
        """Where a function cuts or joins ids, as in `left(gene, 2) = 'tp'`, try each word."""
        typed = self._text(node) if node.get("query_location_length") else ""
        for word in re.findall(r"[^\W_]*[^\W\d_][^\W_]*", text)[:MOST_WORDS]:
            literal = connections.literal(word)
            is_added = typed.count(word) > text.count(word)  # by the function itself
            if is_added or self._has_match(ids, f"contains(id, {literal})"):
                continue
            alike = f"FROM ({self._all_of(ids)}) WHERE contains(id COLLATE NOCASE, {literal})"
            for example in self._first_column(f"{alike} LIMIT 1"):
                raise UsageError(
                    f"{literal} is part of no {ids[0].column}, but would match {example} in another"
                    " letter case; write it as stored, or add COLLATE C to compare exactly"
                )

    def _written(self, node: Node, constant: Node, stored: list[str], typed: list[str]) -> Edit:
        """Where a list fits, the `typed` text stays in it, as a UNION may bring it along."""
        either = ", ".join(dict.fromkeys(stored + typed))
        if any(constant is item for item in syntax.listed(node)):
            return Edit(*syntax.span(self._query, constant), either)
        is_equality = node.get("type") in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL")
        others = [x for x in syntax.operands(node) if x is not constant] if is_equality else []
        if len(others) == 1 and node["query_location_length"]:  # which a CASE's WHEN has not
            test = "NOT IN" if "NOT" in node["type"] else "IN"
            written = f"(({self._text(others[0])}) {test} ({either}))"
            return Edit(*syntax.span(self._query, node), written)
        if len(stored) > 1:
            raise _cannot_respell(self._text(constant), " or ".join(stored))
        return Edit(*syntax.span(self._query, constant), stored[0])

    def constants(self, found: list[Comparison]) -> list[Edit]:
        """Replace each constant that stands for an id in another letter case, or for a k-mer."""
        columns, asked = {}, defaultdict(list)  # so that a long chain of OR costs one look-up
        for node, ours, theirs in _sides(found):
            some = [x for x in ours if isinstance(x, Stored) and _is_kmer(x)] or ids_among(ours)
            key = tuple((id(x.source), x.table.key, x.column, x.is_whole) for x in some)
            columns[key] = some
            for constant in (x.node for x in theirs if some and isinstance(x, Constant)):
                value = self._value(constant)
                items = value if isinstance(value, list) else [value]
                if texts := [item for item in items if isinstance(item, str)]:
                    asked[key].append((node, constant, value, texts))
        chosen: dict[int, Edit | None] = {}
        for key, uses in asked.items():
            stored = self._respelled(columns[key], {text for *_, texts in uses for text in texts})
            for node, constant, value, texts in uses:
                edit = None
                if isinstance(value, str) and value in stored:
                    typed = [] if _is_kmer(columns[key][0]) else [connections.literal(value)]
                    edit = self._written(node, constant, stored[value], typed)
                elif any(text in stored for text in texts):
                    items = [y for x in value for y in stored.get(x, [connections.literal(x)])]
                    edit = Edit(*syntax.span(self._query, constant), f"[{', '.join(items)}]")
                elif len(uses) <= MOST_WORDS and not all(x.is_whole for x in columns[key]):
                    self._check_parts(node, columns[key], " ".join(texts))
                earlier = chosen.setdefault(id(constant), edit)
                if earlier != edit and (change := earlier or edit):
                    raise _cannot_respell(self._text(constant), change.text)
        return [edit for edit in chosen.values() if edit]

    def patterns(self, found: list[Comparison]) -> Iterator[Edit]:
        """Let a pattern that matches no id as typed match in any letter case."""
        for node, left, right, is_pattern in found:
            if not is_pattern or not (ids := ids_among(left)):
                continue
            searched, pattern, *options = syntax.operands(node)
            if right != [Constant(pattern)] or not isinstance(text := self._value(pattern), str):
                continue
            function = node["function_name"].lower().removeprefix("!").removeprefix("not_")
            is_regex = function.startswith("regexp")
            minds_case = (is_regex and options) or re.search(r"\[\^?a-z", text, re.I)
            if minds_case or text.lower() == text.upper():
                continue
            if not all(column.is_whole for column in ids):
                self._check_parts(node, ids, text)
                continue
            arguments = ", ".join(["id", *map(self._text, [pattern, *options])])
            if self._has_match(ids, f"{connections.identifier(function)}({arguments})"):
                continue
            start, stop = syntax.span(self._query, pattern)
            if is_regex:
                yield Edit(start, stop, connections.literal(f"(?i){text}"))
            elif function in ("ends_with", "suffix"):  # which ignore collations
                yield Edit(start, stop, connections.literal(text.lower()))
                yield Edit(*syntax.span(self._query, searched), f"lower({self._text(searched)})")
            else:
                yield Edit(start, stop, f"({connections.literal(text)} COLLATE NOCASE)")

    def _select(self, origin: Origin, ids: list[Stored]) -> tuple[str, str] | None:
        """A name for an origin, and SQL for its values as the column `text`, if they are texts."""
        if isinstance(origin, Recased):
            inner = self._select(origin.of, ids)
            return inner and (inner[0], f"SELECT {origin.function}(text) AS text FROM ({inner[1]})")
        if isinstance(origin, Constant):
            name, values = "the query", f"SELECT {self._text(origin.node)}"
        elif isinstance(origin, Given):
            name, values = origin.column, origin.select(ids)
        elif "string" in str(origin.table.schema.field(origin.column).type):
            name, values = origin.column, self.select_of(origin.filtered)
        else:
            return None
        text = {"VARCHAR": "#1", "VARCHAR[]": "unnest(#1)"}.get(
            str(self._connection.sql(values).types[0])
        )
        return (name, f"SELECT {text} AS text FROM ({values})") if text else None

    def _check_join(self, ids: list[Stored], other: Origin) -> None:
        test, is_id = "text IS NOT NULL", False
        if isinstance(other, Stored):
            ids = [x for x in ids if x.table.key != other.table.key]
            ids = [x for x in ids if not (x.is_lower and other.is_lower)]
            if other.table.kind != "table" or other.table.role:  # a loader spells ids officially
                return
            is_id = id_columns.holds_ids(other.table, other.column)
            if is_id and not any(x.is_lower for x in ids):
                test = "text = lower(text)"  # stored ids in any other case mean what they say
        if isinstance(other, Recased) and isinstance(other.of, Stored):  # as in id = upper(id)
            ids = [x for x in ids if x.source is not other.of.source]
        if not ids or not (selected := self._select(other, ids)):
            return
        name, values = selected
        distinct = f"SELECT DISTINCT text FROM ({values}) WHERE {test}"
        texts = self._first_column(f"{distinct} LIMIT {MOST_TEXTS + 1}")
        if len(texts) > MOST_TEXTS:
            texts = self._first_column(
                f"FROM ({distinct}) ANTI JOIN ({self._all_of(ids)}) a ON text = a.id"
                f" SEMI JOIN ({self._all_of(ids)}) b ON text = b.id COLLATE NOCASE"
                f" LIMIT {MOST_TEXTS}"
            )
        for text, by_table in sorted(self._misspelled(ids, texts).items()):
            spelling = min(by_table[0])
            if isinstance(other, Stored) and is_id and not self._misspelled([other], [spelling]):
                continue  # it has both spellings, so they are different ids
            raise UsageError(
                f"{name} has {text} where {ids[0].table.id} has {spelling}, and columns are"
                " compared in their letter case; put upper() around both, or add COLLATE C to"
                " compare exactly"
            )

    def check_joins(self, found: list[Comparison]) -> None:
        """Refuse to compare ids with a column that has one in another case."""
        for _, ours, theirs in _sides(found):
            for other in (x for x in theirs if not isinstance(x, Constant)):
                self._check_join(ids_among(ours), other)


def _check_undescribed(query: str, tables: list[LakeTable]) -> None:
    """With no tree to go by, any text may be compared with any column of ids."""
    tokens = (x.decode() for x in syntax.TOKEN.findall(query.encode()))
    texts = {token[1:-1] for token in tokens if token[0] == "'"}
    ids = [Stored(x, column, Scope.of({}), {}) for x in tables for column in x.layout.ids]
    for text, by_table in id_columns.Finder().misspelled(ids, texts).items():
        raise _cannot_respell(connections.literal(text), _either(by_table[0]))


def respell(
    connection: Any,
    query: str,
    tree: Node | None,
    named: Mapping[tuple[str, str], list[LakeTable]],
    own: Mapping[str, Any],
) -> str:
    """Give the query to run. `named` are the lake's tables in it, and `own` the user's."""
    tables = [table for some in named.values() for table in some]
    if not any(x.kind.startswith("kmer") or id_columns.has_ids(x) for x in tables):
        return query
    if tree is None or syntax.hides_queries(tree):
        _check_undescribed(query, tables)
    if tree is None:
        return query
    with Views(connection) as views:
        speller = Speller(connection, views, query)
        own = {name.lower(): rows for name, rows in own.items()}

        def columns_of(scope: Scope, source: Node) -> list[Column]:
            stored = stored_columns(named.get(syntax.table_name(source), []), scope, source)
            return stored or speller.users_columns(source, own)

        try:
            found = comparisons(tree, columns_of)
        except RecursionError:
            raise UsageError("the query is nested too deeply") from None
        speller.check_joins(found)
        return syntax.edit(query, [*speller.constants(found), *speller.patterns(found)])
