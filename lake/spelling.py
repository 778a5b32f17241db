"""Rewrite the texts that a query compares with ids or k-mers as the table stores them.

Changing the few texts, and not the columns, leaves pruning at work and different symbols apart.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from omicwb.errors import UsageError
from omicwb.lake import engine, ranges, syntax
from omicwb.lake.stored import LakeTable
from omicwb.lake.syntax import Choice, Node, Scope

Tables = Callable[[Node], list[LakeTable]]


class _Holder(NamedTuple):
    """A column of ids or k-mers, and what the query asks of the other columns of its table."""

    table: LakeTable
    column: str
    choices: list[Choice]


def _special(table: LakeTable, column: str) -> str | None:
    """The column as the table spells it, if it holds ids or k-mers."""
    special = ["kmer"] if table.kind.startswith("kmer") else table.layout.ids
    return next((name for name in special if name.lower() == column), None)


def _has(table: LakeTable, name: str) -> bool:
    return any(column["name"].lower() == name for column in table.manifest.columns)


def _passed_through(tree: Node, name: str, tables_of: Tables) -> list[_Holder]:
    """Through a subquery or a WITH, a name means the column if nothing else can be called so."""
    for node in syntax.walk(tree):
        renames = {"column_name_alias", "aliases", "replace_list", "rename_list"} & set(node)
        if renames or node.get("type") == "TABLE_FUNCTION" or node.get("alias", "").lower() == name:
            return []
    sources, withs = syntax.of_type(tree, "BASE_TABLE"), syntax.withs(tree)
    if not all(tables_of(x) or x["table_name"].lower() in withs for x in sources):
        return []
    tables = [table for source in sources for table in tables_of(source) if _has(table, name)]
    holders = [_Holder(x, column, [[]]) for x in tables if (column := _special(x, name))]
    return holders if len(holders) == len(tables) else []


def _holders(tree: Node, scope: Scope, reference: Node, tables_of: Tables) -> list[_Holder]:
    name = reference["column_names"][-1].lower()
    sources = [source for source in scope.sources if scope.column(reference, source)]
    found = [(source, x) for source in sources for x in tables_of(source) if _has(x, name)]
    if not found:
        return _passed_through(tree, name, tables_of)
    return [
        _Holder(x, column, scope.needs(source, [y for y in x.schema if y.name not in x.layout.ids]))
        for source, x in found
        if (column := _special(x, name))
    ]


def _stored(holder: _Holder, texts: set[str]) -> dict[str, set[str]]:
    """For each text, the ids that differ from it only in case, in the rows that are asked for."""
    table, column, choices = holder
    found = defaultdict(set)
    # Only columns that the manifest decides narrow the search, such as an id's type or taxon.
    whole = [file.part.properties.get("ranges", {}) for file in table.parts()]
    cheap = {*table.layout.partition} | {
        name for name in table.schema.names if all(len({*x.get(name, (0, 1))}) == 1 for x in whole)
    }
    where = [
        {x: y for x, y in choice if x in cheap} | {column: sorted(texts)} for choice in choices
    ]
    try:
        rows = table.read(where, [column], fold=True)
    except UsageError:  # a number that its column cannot hold
        rows = table.read({column: sorted(texts)}, [column], fold=True)
    for spelling in rows[0].unique().to_pylist():
        found[ranges.fold(spelling)].add(spelling)
    return {text: found[ranges.fold(text)] for text in texts}


def _spellings(holders: list[_Holder], texts: set[str]) -> dict[str, list[str]]:
    """An id in lower case means itself where a table has it so, and else its one other spelling."""
    chosen: dict[str, set[str]] = defaultdict(set)
    passed_over: dict[str, set[str]] = defaultdict(set)
    for holder in holders:
        is_lower = holder.column in holder.table.properties.get("lower_case", ())
        lower = set() if is_lower else {x for x in texts if x == x.lower() != x.upper()}
        for text in texts - lower:
            chosen[text].add(text.lower() if is_lower else text)
        for text, stored in _stored(holder, lower).items() if lower else ():
            chosen[text] |= stored & {text} or stored
            passed_over[text] |= stored - {text} if text in stored or len(stored) > 1 else set()
    for text, spellings in chosen.items():
        if spellings & passed_over[text]:
            options = " or ".join(map(engine.literal, sorted(spellings | passed_over[text])))
            raise UsageError(f"{engine.literal(text)} could be {options}; write the one you mean")
    return {text: list(map(engine.literal, sorted(x))) for text, x in chosen.items() if x - {text}}


def respell(tree: Node, tables_of: Tables) -> list[tuple[Node, str]]:
    changes = []
    for scope in map(Scope.of, syntax.of_type(tree, "SELECT_NODE")):
        for member in filter(None, map(syntax.membership, scope.expressions())):
            texts = [(x, y) for x in member.values if isinstance(y := syntax.constant(x), str)]
            holders = _holders(tree, scope, member.column, tables_of) if texts else []
            if not holders:
                continue
            if holders[0].table.kind.startswith("kmer"):
                from omicwb.lake.kmer_functions import stored_literal

                spellings = {
                    text: sorted({stored_literal(holder.table, text) for holder in holders})
                    for _, text in texts
                }
            else:
                spellings = _spellings(holders, {text for _, text in texts})
            for node, text in texts:
                if several := spellings.get(text):
                    changes.append((node, _written(member, node, several)))
    return changes


def _written(member: syntax.Membership, node: Node, spellings: list[str]) -> str:
    """Species spell a symbol differently, so one text can become several."""
    if member.listed or len(spellings) == 1:
        return ", ".join(spellings)
    if node["query_location"] < member.column["query_location"]:
        raise UsageError(f"an id could be {' or '.join(spellings)}; write the one you mean")
    return f" {'ALL' if member.negated else 'ANY'}([{', '.join(spellings)}])"
