"""Decide which SELECTs of a query the workers run, and rewrite the rest for the driver."""

import functools
import itertools
import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

from omicwb.errors import OmicwbError
from omicwb.lake.cluster_sql import allowed, halves, locality, places, sources, stages
from omicwb.lake.cluster_sql.allowed import UnsplittableError
from omicwb.lake.cluster_sql.locality import Keys
from omicwb.lake.cluster_sql.sources import Source, Tables, With
from omicwb.lake.cluster_sql.stages import Stage
from omicwb.lake.engine import connections, selects, syntax
from omicwb.lake.engine.syntax import Node
from omicwb.lake.sql.views import Views

MOST_KEYS = 4  # of a shuffle. One alone may have few values, such as a taxon.
SMALL = "it needs too few rows to gain from a cluster"


class Conditions(NamedTuple):
    """What decides a plan, besides the query and its tables."""

    keeps_rows: bool
    """Whether a result that the workers make whole need not come to the driver."""
    may_shuffle: bool


class Plan(NamedTuple):
    """The stages that workers run, and the driver's query. Without stages, that is the user's."""

    reasons: list[str]
    """Why any other SELECT of a large table stays in the driver."""
    stages: tuple[Stage, ...] = ()
    sql: str = ""
    tree: Node | None = None
    is_final: bool = False
    """Whether the answers of its one stage are the result as they are."""

    def explain(self) -> str:
        """Say what runs where, and why."""
        reasons = "; and because ".join(dict.fromkeys(self.reasons))
        if not self.stages:
            return f"The query runs in the driver, because {reasons or SMALL}."
        lines = []
        for stage in self.stages:
            lines += [f"The workers {stage.describe()}. They give {stage.answer}:"]
            lines += [textwrap.indent(stage.sql, "  ")]
        if self.is_final:
            lines.append("Those rows are the result. If it is saved, the workers write it.")
        else:
            merging = ", ".join(dict.fromkeys(stage.merging for stage in self.stages))
            lines += [f"The driver {merging}:", textwrap.indent(self.sql, "  ")]
        if reasons:
            lines.append(f"The rest runs in the driver, because {reasons}.")
        return "\n".join(lines)


def _sharing(half: Node, found: Mapping[str, Source]) -> tuple[list[str], list[Keys]]:
    """Choose how the large sources are shared out, as `Stage.large` and `Stage.keys` say it."""
    large = [name for name, source in found.items() if source.is_large]
    if not large:
        raise UnsplittableError(SMALL)
    large.sort(key=lambda name: -found[name].rows)
    ties = locality.ties_of(half, found, large)
    if len(large) == 1:
        return large, []
    by_kmer = dict.fromkeys(large, places.KEY)
    if places.are_alike([found[name] for name in large]) and all(
        tie.holds(by_kmer) for tie in ties
    ):
        for leading in large:
            try:
                locality.ties_of(half, found, [leading])
            except UnsplittableError:
                continue
            return [leading, *(name for name in large if name != leading)], []
    keys = list(itertools.islice(locality.keys_for(ties, found, large), MOST_KEYS))
    if not keys:
        labels = " and ".join(found[name].label for name in large)
        raise UnsplittableError(
            f"{labels} are large, and no one key of whole numbers, texts or dates joins them"
        )
    return large, keys


def _narrows(half: Node) -> bool:
    """Tell whether a SELECT may give fewer rows than it reads."""
    return any("where_clause" in node or node.get("type") == "JOIN" for node in syntax.walk(half))


class _Planner:
    """Splits SELECTs from the outside in, on a connection whose tables have no rows."""

    def __init__(self, views: Views, tables: Tables, root: Node, conditions: Conditions) -> None:
        self._views, self._tables, self._root, self._conditions = views, tables, root, conditions
        self._numbers = itertools.count(1)
        self.stages: list[Stage] = []
        self.reasons: list[str] = []

    def bound(self, query: Node) -> Any:
        """Have DuckDB bind a query. One that it refuses here is left to the driver to judge."""
        try:
            with connections.explained():
                return self._views.connection.sql(selects.unparse(self._views.connection, query))
        except OmicwbError as error:
            cause = str(error).splitlines()[0]
            raise UnsplittableError(f"a part of it does not stand alone ({cause})") from None

    def _is_name(self, word: str, source: Node | None) -> bool:
        try:
            self.bound(selects.select([selects.reference(word)], source))
        except UnsplittableError as error:
            return "ambiguous" in str(error).lower()
        return True

    def _is_column(self, select: Node, word: str) -> bool:
        """Tell whether a FROM has a column. Refuse a word that is a table, or such as `user`."""
        named = filter(selects.is_named, syntax.Scope.of(select).sources)
        if word in (selects.alias_of(node).lower() for node in named) or self._is_name(word, None):
            raise UnsplittableError(f"{word} may mean several things")
        return self._is_name(word, select["from_table"])

    def _halves(self, select: Node, is_root: bool) -> halves.Halves:
        names = self.bound(select).columns
        if allowed.is_grouped(select):
            return halves.of_groups(select, names, functools.partial(self._is_column, select))
        split = halves.of_rows(select, names)
        allowed.check_workers_half(split.workers)
        reduces = bool(split.workers["modifiers"])
        stays_on_workers = self._conditions.keeps_rows and not split.merging
        if not reduces and not (is_root and (stays_on_workers or _narrows(select))):
            raise UnsplittableError("all of its rows would come to the driver" if is_root else "")
        return split

    def _check_states(self, half: Node) -> None:
        """Check the types of the values that aggregates keep in their states."""
        arguments = [
            argument
            for item in half["select_list"]
            if item.get("export_state") and syntax.function_name(item) not in allowed.COUNTING
            for argument in syntax.operands(item)
        ]
        if arguments:
            allowed.check_kept(self.bound(selects.select(arguments, half["from_table"])).types)

    def _split(self, select: Node, is_root: bool) -> Node:
        """Make a stage of a SELECT that stands alone, and give the driver's half."""
        allowed.check_expressions(select)
        workers, driver, merging = self._halves(select, is_root)
        allowed.check_workers_half(workers)
        for node in allowed.at_own_level(driver):
            if node.get("class") == "SUBQUERY":
                self.bound(node["subquery"]["node"])
        words = syntax.columns_named(workers)
        workers, found = self._tables.renamed(workers, self._numbers)
        large, keys = _sharing(workers, found)
        if keys and not self._conditions.may_shuffle:
            raise UnsplittableError("a shuffle needs about 1 GB for each of a worker's threads")
        for source in found.values():
            source.check(words)
        stages.add_empty_sources(self._views, found)
        self._check_states(workers)
        types = self.bound(workers).types
        allowed.check_travelling(types)
        answer = f"_answer{next(self._numbers)}"
        sql = selects.unparse(self._views.connection, workers)
        stage = Stage(answer, sql, len(types), found, words, large, keys, merging)
        stages.add_answer(self._views, stage, list)
        driver |= {"from_table": selects.table(answer, halves.ANSWER)}
        self.check_same_columns(select, driver)
        self.stages.append(stage)
        return driver

    def check_same_columns(self, original: Node, rewritten: Node) -> None:
        """Refuse a rewrite that changes the name or the type of a column."""
        old, new = self.bound(original), self.bound(rewritten)
        if (old.columns, list(map(str, old.types))) != (new.columns, list(map(str, new.types))):
            raise UnsplittableError("splitting it would change the name or the type of a column")

    def _within(self, query: Node, withs: Mapping[str, With]) -> Node:
        """Rewrite the subqueries of a query, and the definitions of its WITH that it still uses."""
        *scopes, of_body = sources.withs_in(query, withs)

        def rewritten(node: Node) -> Node | None:
            if node.get("type") == "SHOW_REF":
                return node
            return self.rewritten(node, of_body) if "cte_map" in node else None

        body: Node = selects.changed(selects.without(query, "cte_map"), rewritten)
        kept: list[Node] = []
        for entry, scope in reversed([*zip(query["cte_map"].get("map", ()), scopes, strict=True)]):
            named = map(syntax.table_name, syntax.of_type([body, kept], "BASE_TABLE"))
            if ("", entry["key"].lower()) in named:
                definition = self.rewritten(entry["value"]["query_node"], scope)
                kept.insert(0, entry | {"value": entry["value"] | {"query_node": definition}})
        return body | {"cte_map": {"map": kept} if kept else {}}

    def rewritten(self, query: Node, withs: Mapping[str, With]) -> Node:
        """Split a query if it can be, and otherwise the queries within it."""
        if query["type"] == "SELECT_NODE":
            try:
                select = sources.inlined(query, withs)
                if self._tables.has_large(select["from_table"]):
                    return self._within(self._split(select, query is self._root), {})
            except UnsplittableError as error:
                self.reasons += filter(None, [str(error)])
        elif query is self._root:
            self.reasons.append(f"it is a {query.get('setop_type', 'compound query')}")
        return self._within(query, withs)


def _check_query(connection: Any, tables: Tables, tree: Node) -> None:
    """Refuse what could change the meaning of any SELECT in a query, wherever it stands."""
    if syntax.of_type(tree, "COLLATE"):
        raise UnsplittableError("it has a COLLATE, which texts lose on their way to the driver")
    if syntax.of_type(tree, "RECURSIVE_CTE_NODE"):
        raise UnsplittableError("it is recursive")
    if {name.lower() for name in tables.own} & {*syntax.withs(tree)}:
        raise UnsplittableError("WITH defines the name of one of its tables")
    if not selects.survives(connection, tree):
        raise UnsplittableError("DuckDB cannot write it back as it was typed")


def plan(views: Views, tables: Tables, tree: Node, conditions: Conditions) -> Plan:
    """Plan a query on a connection that has its tables, with no rows."""
    planner = _Planner(views, tables, tree, conditions)
    try:
        _check_query(views.connection, tables, tree)
        rewritten = planner.rewritten(tree, {})
        if not planner.stages:
            return Plan(planner.reasons)
        planner.check_same_columns(tree, rewritten)
    except UnsplittableError as error:
        return Plan([str(error)])
    except RecursionError:
        return Plan(["it is nested too deeply"])
    sql = selects.unparse(views.connection, rewritten)
    is_final = not planner.stages[0].merging
    return Plan(planner.reasons, tuple(planner.stages), sql, rewritten, is_final)
