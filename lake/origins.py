"""Which columns of lake tables a name in a query stands for."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from omicwb.lake import syntax
from omicwb.lake.stored import LakeTable
from omicwb.lake.syntax import Node, Scope

Tables = Callable[[Node], list[LakeTable]]


class Origin(NamedTuple):
    """A table's column, and the place in a FROM that names the table."""

    table: LakeTable
    column: str
    scope: Scope
    source: Node


def _label(item: Node) -> str:
    return str(item.get("alias") or item.get("column_names", [""])[-1]).lower()


def _branches(query: Node) -> list[Node]:
    """The SELECTs of a UNION, or of anything like one."""
    if query["type"] == "SELECT_NODE":
        return [query]
    sides = query.get("children") or [query[x] for x in ("left", "right") if x in query]
    return [branch for side in sides for branch in _branches(side)]


def _keeps(star: Node, name: str) -> bool:
    changed = [x["key"] for x in (*star.get("replace_list", ()), *star.get("rename_list", ()))]
    changed = [x["column"] if isinstance(x, dict) else x for x in changed]
    return name not in map(str.lower, [*changed, *star.get("exclude_list", ())])


class Origins:
    """Follows a column through aliases, subqueries, WITH and UNION, but through no function."""

    def __init__(self, tree: Node, tables_of: Tables) -> None:
        self._tables_of, self._withs = tables_of, syntax.withs(tree)
        self.scopes = list(map(Scope.of, syntax.of_type(tree, "SELECT_NODE")))
        self._outer = {
            id(node): scope
            for scope in self.scopes
            for node in scope.expressions()
            if node.get("type") == "SELECT_NODE" and node is not scope.node
        }
        self._seen: set[tuple[int, str | int]] = set()

    def of(self, scope: Scope, reference: Node) -> list[Origin]:
        self._seen.clear()
        return self._column(scope, [word.lower() for word in reference["column_names"]])

    def _column(self, scope: Scope, names: Sequence[str]) -> list[Origin]:
        *owner, name = names = [word.lower() for word in names]
        sources = [
            x
            for x in scope.sources
            if x.get("type") != "EMPTY"
            and owner[-1:] in ([], [(x.get("alias") or x.get("table_name", "")).lower()])
        ]
        found = [y for x in sources for y in self._source(scope, x, names)]
        if found or not all(map(self._tables_of, sources)):
            return found
        if not owner and (id(scope.node), name) not in self._seen:
            found = self._output(scope.node, name)
        outer = self._outer.get(id(scope.node))
        return found or (self._column(outer, names) if outer else [])

    def _source(self, scope: Scope, source: Node, names: Sequence[str]) -> Iterator[Origin]:
        name = names[-1]
        if scope.column({"column_names": names}, source):
            for table in self._tables_of(source):
                for column in table.manifest.columns:
                    if column["name"].lower() == name:
                        yield Origin(table, column["name"], scope, source)
        named = "schema_name" not in source and self._withs.get(
            source.get("table_name", "").lower()
        )
        if query := named["query_node"] if named else source.get("subquery", {}).get("node"):
            given = source.get("column_name_alias") or (named or {}).get("aliases", ())
            labels = list(map(str.lower, given))
            yield from self._output(query, labels.index(name) if name in labels else name)

    def _output(self, query: Node, key: str | int) -> list[Origin]:
        """The origins of a result's column, by its name or its position."""
        if (id(query), key) in self._seen:
            return []
        self._seen.add((id(query), key))
        branches, found = _branches(query), []
        by_name = query.get("setop_type") == "UNION_BY_NAME"
        for branch in branches:
            scope, items = Scope.of(branch), branch.get("select_list", [])
            stars = [at for at, item in enumerate(items) if item["class"] == "STAR"]
            placed = items[: min(stars, default=None)]
            if branch is branches[0] and not by_name and key in (labels := [*map(_label, placed)]):
                key = labels.index(str(key))
            for item in placed[key : key + 1] if isinstance(key, int) else items:
                if item["class"] == "COLUMN_REF" and (isinstance(key, int) or _label(item) == key):
                    found += self._column(scope, item["column_names"])
                elif item["class"] == "STAR" and _keeps(item, str(key)):
                    owner = [item["relation_name"]] if "relation_name" in item else []
                    found += self._column(scope, [*owner, str(key)])
        return found
