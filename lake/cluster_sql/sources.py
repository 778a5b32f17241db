"""Find the tables that a SELECT reads, and how much of each it needs."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.lake.cluster_sql.allowed import UnsplittableError, is_read_alike
from omicwb.lake.engine import selects, syntax
from omicwb.lake.engine.syntax import Node, Scope
from omicwb.lake.sql import pruning
from omicwb.lake.sql.views import Scan, scan_of
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables import lookup

SCHEMA = "_workers"  # of the views by which the workers' half names its sources
# Up to these, the driver is done before tasks could start, and every task can read all of a table.
SMALL_ROWS = 1 << 21
SMALL_BYTES = 128 << 20
MOST_EXPANSIONS = 64  # of WITH's names in one SELECT, as each may double its size


def is_large(rows: int, size: float) -> bool:
    """Tell whether so many rows, of this size in bytes, are worth sharing out."""
    return rows > SMALL_ROWS or size > SMALL_BYTES


class With(NamedTuple):
    """What a WITH defines under one name, and the names that the definition can use."""

    definition: Node
    earlier: Mapping[str, "With"]


def withs_in(query: Node, outer: Mapping[str, With]) -> list[Mapping[str, With]]:
    """List the names that each definition in a query's WITH can use, and last those of its body."""
    scopes = [outer]
    for entry in query["cte_map"].get("map", ()):
        scopes.append({**scopes[-1], entry["key"].lower(): With(entry["value"], scopes[-1])})
    return scopes


def inlined(select: Node, outer: Mapping[str, With]) -> Node:
    """Make a SELECT that stands alone, with a subquery in place of each name that WITH defines."""
    expansions = itertools.count(1)

    def standing_alone(query: Node, withs: Mapping[str, With]) -> Node:
        withs = withs_in(query, withs)[-1]
        clauses = selects.without(query, "cte_map")
        inner: Node = selects.changed(clauses, lambda node: expanded(node, withs))
        return inner | {"cte_map": {}}

    def expanded(node: Node, withs: Mapping[str, With]) -> Node | None:
        if node.get("type") == "RECURSIVE_CTE_NODE":
            raise UnsplittableError("it reads a recursive query")
        if "cte_map" in node:
            return standing_alone(node, withs)
        space, word = syntax.table_name(node)
        if space or word not in withs:
            return None
        if next(expansions) > MOST_EXPANSIONS:
            raise UnsplittableError(f"it uses WITH's names over {MOST_EXPANSIONS} times")
        definition, earlier = withs[word]
        names = node.get("column_name_alias", [])
        names = names + definition.get("aliases", [])[len(names) :]
        subquery = selects.without(node, "table_name", "qualified_name")
        subquery |= {"type": "SUBQUERY", "alias": selects.alias_of(node)}
        subquery["subquery"] = {"node": expanded(definition["query_node"], earlier)}
        return subquery | {"column_name_alias": names} if names else subquery

    return standing_alone(select, outer)


@dataclass(frozen=True)
class Source:
    """One place in a FROM that names a table, and what it needs of each species' table."""

    label: str
    scans: list[Scan]
    held: pa.Table | None = None
    """The rows of the user's own table, which has no scans."""

    @property
    def schemas(self) -> list[pa.Schema]:
        """The columns of each table that it stands for."""
        return [scan.table.schema for scan in self.scans] or [self.held.schema]  # type: ignore[union-attr]

    @property
    def rows(self) -> int:
        """The most rows that it reads."""
        held = 0 if self.held is None else len(self.held)
        return held + sum(lookup.size(scan.pieces) for scan in self.scans)

    @property
    def bytes(self) -> float:
        """About what those rows take in their files."""
        pieces = (piece for scan in self.scans for piece in scan.pieces)
        stored = sum(piece.file.part.bytes * piece.rows / piece.file.part.rows for piece in pieces)
        return stored if self.held is None else int(self.held.nbytes)

    @property
    def is_large(self) -> bool:
        """Whether it is shared out among the tasks."""
        return is_large(self.rows, self.bytes)

    def fields(self, words: set[str] | None = None) -> list[pa.Field]:
        """List the columns among `words` of each of its tables."""
        fields = itertools.chain.from_iterable(self.schemas)
        return [field for field in fields if words is None or field.name.lower() in words]

    def emptied(self) -> "Source":
        """Give the same columns with no rows."""
        scans = [Scan(scan.table, []) for scan in self.scans]
        return Source(self.label, scans, None if self.held is None else self.held[:0])

    def check(self, words: set[str] | None) -> None:
        """Refuse a table that tasks cannot read, or might read in other types than the driver."""
        if self.held is not None:
            if self.is_large:
                raise UnsplittableError(f"{self.label} is large, and only in the driver's memory")
            return
        for field in self.fields(words):
            if not is_read_alike(field.type):
                raise UnsplittableError(f"{self.label} has {field.name}, of the type {field.type}")


def _without_parts(table: LakeTable) -> LakeTable:
    """Give tasks no more of a manifest than they need. Their pieces pin the files."""
    return replace(table, manifest=replace(table.manifest, parts=[]))


@dataclass(frozen=True)
class Tables:
    """The tables that a query names, in the versions that the driver has seen."""

    stored: Mapping[tuple[str, str], list[LakeTable]]
    own: Mapping[str, Any]

    def source(self, scope: Scope, node: Node) -> Source:
        """Plan to read the table at one place in a FROM."""
        space, word = syntax.table_name(node)
        label = f"{space}.{word}" if space else word
        for name, rows in self.own.items():
            if name.lower() == label:
                if not isinstance(rows, pa.Table):
                    raise UnsplittableError(f"{word} is on the driver's disk")
                return Source(name, [], rows)
        tables = self.stored.get((space, word))
        if not tables or any(table.kind == "jsonl" for table in tables):
            raise UnsplittableError(f"{label} is not one of the lake's Parquet or ORC tables")
        scans = [scan_of(table, pruning.needed_at(scope, node, table.schema)) for table in tables]
        return Source(label, [scan._replace(table=_without_parts(scan.table)) for scan in scans])

    def has_large(self, tree: Node | None = None) -> bool:
        """Tell whether any table is large as a whole: any at all, or any that a tree names."""
        named = {syntax.table_name(node) for node in syntax.of_type(tree, "BASE_TABLE")}
        return any(
            is_large(sum(table.rows for table in tables), sum(table.bytes for table in tables))
            for name, tables in self.stored.items()
            if tree is None or name in named
        )

    def renamed(
        self, half: Node, numbers: "itertools.count[int]"
    ) -> tuple[Node, dict[str, Source]]:
        """Give each place that names a table a view of its own, and list their sources by name."""
        sources: dict[str, Source] = {}
        views: dict[int, Node] = {}
        half = selects.changed(half, lambda node: None)  # so that no node is in two places
        for select in syntax.of_type(half, "SELECT_NODE"):
            scope = Scope.of(select)
            for node in reversed(scope.sources):
                if node["type"] == "BASE_TABLE":
                    name = f"t{next(numbers)}"
                    sources[name] = self.source(scope, node)
                    views[id(node)] = node | selects.table(name, selects.alias_of(node))
                    views[id(node)] |= {"schema_name": SCHEMA}
                    views[id(node)]["qualified_name"] = {"path": [SCHEMA, name]}
        return selects.changed(half, lambda node: views.get(id(node))), sources
