"""Prove that the workers' half gives, over all shares of the large tables, each row just once.

A relation that reads no large table is whole in every task. One that does is shared out, and stays
so under filters, projections and joins that keep its rows. Two such relations meet only if a `Tie`
holds: they are compared by columns that decide each row's share.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.lake.cluster_sql import allowed
from omicwb.lake.cluster_sql.allowed import UnsplittableError
from omicwb.lake.cluster_sql.sources import Source
from omicwb.lake.engine import selects, syntax
from omicwb.lake.engine.syntax import Node

MOST_TRIALS = 10_000  # of a key for each large table

# By kind of join, the sides that may be shared out while the other is whole.
_KEPT = {"LEFT": "left", "SEMI": "left", "ANTI": "left", "RIGHT": "right", "FULL": None}

Keys = dict[str, str]
"""For each large source, the column that decides a row's share."""


class _Origin(NamedTuple):
    source: str
    column: str


_Pair = tuple[_Origin, _Origin]


class _Column(NamedTuple):
    """A column in a FROM. With an origin, it holds that stored column's values, or null."""

    table: str
    name: str
    origin: _Origin | None = None
    is_hidden: bool = False
    """Whether USING has merged it into another, so that only `table.name` means it."""


_UNKNOWN = _Column("", "")  # stands for any number of columns with any names
_Levels = Sequence[list[_Column]]
"""The columns that an expression can name: of its own FROM, and then of those around it."""


class Tie(NamedTuple):
    """Groups of large sources, all of which must be linked by equal `pairs` of their keys."""

    groups: list[frozenset[str]]
    pairs: list[_Pair]

    def holds(self, keys: Keys) -> bool:
        """Tell whether rows that meet are in the same share, if shares are cut by these keys."""
        links = [
            {one.source, other.source}
            for one, other in self.pairs
            if keys.get(one.source) == one.column and keys.get(other.source) == other.column
        ]
        linked, *rest = self.groups
        while rest:
            ends = {end for link in links if link & linked for end in link}
            if not (reached := [group for group in rest if group & ends]):
                return False
            linked = linked.union(*reached)
            rest = [group for group in rest if group not in reached]
        return True


class _Relation(NamedTuple):
    """Some rows' columns, their large sources in groups yet to be tied, and the equal columns."""

    columns: list[_Column]
    groups: list[frozenset[str]]
    pairs: list[_Pair]


def _matches(words: list[str], columns: list[_Column]) -> list[_Column]:
    if len(words) == 1:
        return [column for column in columns if column.name == words[0] and not column.is_hidden]
    return [column for column in columns if [column.table, column.name] == words]


def _origin(node: Node, levels: _Levels) -> _Origin | None:
    """Find the stored column that an expression is, unless there is any doubt."""
    words = [word.lower() for word in node.get("column_names", ())]
    for columns in levels if words else ():
        if found := _matches(words, columns):
            return found[0].origin if len(found) == 1 else None
        if _UNKNOWN in columns or any(words[0] in (each.table, each.name) for each in columns):
            return None
    return None


def _pairs(test: Node | None, levels: _Levels) -> list[_Pair]:
    """List the stored columns that are equal, and not null, in each row that passes a test."""
    sides = [
        (_origin(part["left"], levels), _origin(part["right"], levels))
        for part in selects.conjuncts(test)
        if part["type"] == "COMPARE_EQUAL"
    ]
    return [(left, right) for left, right in sides if left and right]


def _named(columns: list[_Column], source: Node) -> list[_Column]:
    """Give columns the names that they have under one entry of a FROM."""
    table = source.get("alias", "").lower()
    if renames := [name.lower() for name in source.get("column_name_alias", ())]:
        if _UNKNOWN in columns:
            return [_UNKNOWN]
        renamed = zip(columns, renames, strict=False)
        columns = [old._replace(name=name) for old, name in renamed] + columns[len(renames) :]
    named = [column._replace(table=table) for column in columns if column != _UNKNOWN]
    # DuckDB gives the second of two columns with one name another.
    is_known = len({column.name for column in named}) == len(columns)
    return named if is_known else [*named, _UNKNOWN]


def _outputs(select: Node, columns: list[_Column]) -> list[_Column]:
    outputs = []
    for item in select["select_list"]:
        if selects.is_star(item):
            table = item.get("relation_name", "").lower()
            starred = (
                one for one in columns if (one.table == table if table else not one.is_hidden)
            )
            outputs += [*(one._replace(is_hidden=False) for one in starred), _UNKNOWN]
        elif not (name := selects.output_name(item)) or allowed.multiplies(item):
            outputs.append(_UNKNOWN)
        else:
            outputs.append(_Column("", name.lower(), _origin(item, [columns])))
    return outputs


def _using(
    join: Node, left: list[_Column], right: list[_Column]
) -> tuple[list[_Column], list[_Pair]]:
    """Give the columns of a join, and the pairs that its USING or NATURAL makes equal."""
    names = {name.lower() for name in join.get("using_columns", ())}
    if join["ref_type"] == "NATURAL":
        if _UNKNOWN in left + right:
            return [_UNKNOWN], []
        names = {column.name for column in left} & {column.name for column in right}
    references = map(selects.reference, sorted(names))
    sides = [(_origin(name, [left]), _origin(name, [right])) for name in references]

    def hidden(columns: list[_Column]) -> list[_Column]:
        return [one._replace(is_hidden=True) if one.name in names else one for one in columns]

    match join["join_type"]:
        case "SEMI" | "ANTI":
            columns = left
        case "RIGHT":
            columns = hidden(left) + right
        case "FULL":
            columns = hidden(left + right) + [_Column("", name) for name in names]
        case _:
            columns = left + hidden(right)
    return columns, [(one, other) for one, other in sides if one and other]


def _check_own_aggregates(select: Node, columns: list[_Column]) -> None:
    """Refuse an aggregate of only outer columns, which belongs to the outer SELECT."""
    for call in allowed.aggregates_in([*selects.without(select, "from_table").values()]):
        parts = allowed.at_own_level(syntax.operands(call) or call)
        references = [part["column_names"] for part in parts if "column_names" in part]
        is_own = any(_matches([word.lower() for word in words], columns) for words in references)
        if not is_own and allowed.names_columns(call):
            raise UnsplittableError("a subquery may aggregate the columns of the query around it")


class _Prover:
    """Follows large sources up through a query, and notes the ties that they need."""

    def __init__(self, sources: Mapping[str, Source], large: Collection[str]) -> None:
        self._sources, self._large = sources, large
        self.ties: list[Tie] = []

    def _label(self, groups: list[frozenset[str]]) -> str:
        return self._sources[min(groups[0])].label

    def _closed(self, relation: _Relation) -> list[frozenset[str]]:
        """Require that a relation's groups are tied by now, and give them as one, if it has any."""
        if len(relation.groups) > 1:
            self.ties.append(Tie(relation.groups, relation.pairs))
        return [frozenset[str]().union(*relation.groups)] if relation.groups else []

    def select(self, node: Node, outer: _Levels, around: frozenset[str]) -> _Relation:
        """Follow a query. `around` are the large sources of the queries that hold it."""
        if node["type"] == "SET_OPERATION_NODE":
            for side in node["children"]:
                if groups := self.select(side, [[_UNKNOWN]], frozenset()).groups:
                    raise UnsplittableError(f"{self._label(groups)} is in a {node['setop_type']}")
            self._subqueries(node.get("modifiers", []), [[_UNKNOWN]], frozenset())
            return _Relation([_UNKNOWN], [], [])
        rows = self._from(node["from_table"])
        aliases = [
            _Column("", item["alias"].lower()) for item in node["select_list"] if "alias" in item
        ]
        if any(
            item["class"] == "STAR" and not selects.is_star(item) for item in node["select_list"]
        ):
            aliases.append(_UNKNOWN)
        levels = [rows.columns, aliases, *outer]
        if outer:
            _check_own_aggregates(node, rows.columns)
        pairs = _pairs(node.get("where_clause"), levels)
        groups = self._closed(rows._replace(pairs=rows.pairs + pairs))
        around = around.union(*groups)
        for test in selects.conjuncts(node.get("where_clause")):
            self._subqueries([test], levels, around, deciding=test)
        rest = selects.without(node, "from_table", "where_clause")
        # Other clauses have their own rules for names, so only the select list can tie a subquery.
        self._subqueries(rest.pop("select_list"), levels, around)
        self._subqueries([*rest.values()], [[_UNKNOWN]], frozenset())
        return _Relation(_outputs(node, rows.columns), groups, pairs)

    def _subqueries(
        self,
        trees: list[Any],
        levels: _Levels,
        around: frozenset[str],
        deciding: Node | None = None,
    ) -> None:
        """Follow the subqueries of expressions. A row is dropped unless `deciding` is true."""
        nodes = allowed.at_own_level(trees)
        if any(node.get("class") == "LAMBDA" for node in nodes):  # whose names come first
            levels = [[_UNKNOWN]]
        for node in nodes:
            if node.get("class") != "SUBQUERY":
                continue
            inner = self.select(node["subquery"]["node"], levels, around)
            if not inner.groups:
                continue
            pairs = list(inner.pairs)
            # IN is null, and not false, if a null is in any share. Only a filter cannot tell.
            if node is deciding and node["comparison_type"] == "COMPARE_EQUAL":
                sought, listed = _origin(node["child"], levels), inner.columns[0].origin
                if sought and listed and len(inner.columns) == 1:
                    pairs.append((sought, listed))
            if not around or not pairs:
                raise UnsplittableError(f"a subquery needs all of {self._label(inner.groups)}")
            self.ties.append(Tie([around, *inner.groups], pairs))

    def _from(self, node: Node) -> _Relation:
        kind = node["type"]
        if kind == "JOIN":
            return self._join(node)
        if kind == "BASE_TABLE":
            name = node["table_name"]
            words = dict.fromkeys(field.name.lower() for field in self._sources[name].fields())
            columns = [_Column("", word, _Origin(name, word)) for word in words]
            groups = [frozenset([name])] if name in self._large else []
            return _Relation(_named(columns, node), groups, [])
        if kind == "SUBQUERY":
            query = node["subquery"]["node"]
            inner = self.select(query, [[_UNKNOWN]], frozenset())
            if inner.groups and (allowed.is_grouped(query) or "modifiers" in query):
                label = self._label(inner.groups)
                raise UnsplittableError(f"it reads a subquery that groups or sorts {label}")
            return _Relation(_named(inner.columns, node), inner.groups, [])
        function = syntax.function_name(node.get("function", {}))
        if kind not in ("EMPTY", "EXPRESSION_LIST") and function not in allowed.TABLE_FUNCTIONS:
            raise UnsplittableError(f"it reads from {function or kind}")
        self._subqueries([*node.values()], [[_UNKNOWN]], frozenset())
        return _Relation([] if kind == "EMPTY" else [_UNKNOWN], [], [])

    def _join(self, node: Node) -> _Relation:
        kind = node["join_type"]
        if node["ref_type"] not in ("REGULAR", "CROSS", "NATURAL"):
            raise UnsplittableError(f"it has a join of the kind {node['ref_type']}")
        if kind != "INNER" and kind not in _KEPT:
            raise UnsplittableError(f"it has a join of the kind {kind}")
        left, right = self._from(node["left"]), self._from(node["right"])
        columns, pairs = _using(node, left.columns, right.columns)
        pairs += _pairs(node.get("condition"), [left.columns + right.columns])
        self._subqueries([node.get("condition", {})], [[_UNKNOWN]], frozenset())
        if "alias" in node or "column_name_alias" in node:
            columns = [_UNKNOWN]
        if kind == "INNER":
            return _Relation(columns, left.groups + right.groups, left.pairs + right.pairs + pairs)
        sides = {"left": self._closed(left), "right": self._closed(right)}
        shared = [side for side, groups in sides.items() if groups]
        if len(shared) == 1 and shared[0] != _KEPT[kind]:
            raise UnsplittableError(
                f"its {kind} JOIN needs all of {self._label(sides[shared[0]])} to tell which rows"
                " have a match"
            )
        both = _Relation(columns, sides["left"] + sides["right"], pairs)
        return _Relation(columns, self._closed(both), [])


def ties_of(half: Node, sources: Mapping[str, Source], large: Collection[str]) -> list[Tie]:
    """List what must hold for the `large` sources to be shared out, or refuse if nothing would."""
    prover = _Prover(sources, large)
    prover.select(half, [], frozenset())
    return prover.ties


def _family(sources: Mapping[str, Source], origin: _Origin) -> str | None:
    """Name the types whose values are equal just when they hash alike, if a column has one."""
    families = set()
    for field in sources[origin.source].fields({origin.column}):
        if pa.types.is_integer(field.type):
            families.add("integer")
        elif field.type == pa.binary() or pa.types.is_fixed_size_binary(field.type):
            families.add("binary")
        else:
            families.add(str(field.type) if field.type in (pa.string(), pa.date32()) else "")
    return families.pop() or None if len(families) == 1 else None


def keys_for(ties: list[Tie], sources: Mapping[str, Source], large: list[str]) -> Iterator[Keys]:
    """Find each way to choose one key for every large source, so that all ties hold."""

    def are_alike(pair: _Pair) -> bool:
        one, other = (_family(sources, origin) for origin in pair)
        return one is not None and one == other

    ties = [Tie(tie.groups, list(filter(are_alike, tie.pairs))) for tie in ties]
    origins = sorted({origin for tie in ties for pair in tie.pairs for origin in pair})
    candidates = [[origin.column for origin in origins if origin.source == name] for name in large]
    for columns in itertools.islice(itertools.product(*candidates), MOST_TRIALS):
        keys = dict(zip(large, columns, strict=True))
        if all(tie.holds(keys) for tie in ties):
            yield keys
