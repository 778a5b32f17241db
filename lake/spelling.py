"""Rewrite the texts that a query compares with ids or k-mers as the table stores them.

Changing the few texts, and not the columns, leaves pruning at work and different symbols apart.
"""

from collections import defaultdict
from collections.abc import Callable

from omicwb.errors import UsageError
from omicwb.lake import engine, ranges, syntax
from omicwb.lake.stored import LakeTable
from omicwb.lake.syntax import Node, Scope

Tables = Callable[[Node], list[LakeTable]]


def _special(table: LakeTable, column: str | None) -> str | None:
    """The column as the table spells it, if it holds ids or k-mers."""
    special = ["kmer"] if table.kind.startswith("kmer") else table.layout.ids
    return next((name for name in special if name.lower() == column), None)


def _holders(
    tree: Node, scope: Scope, reference: Node, tables_of: Tables
) -> list[tuple[LakeTable, str]]:
    name = reference["column_names"][-1].lower()
    sources = [source for source in scope.sources if scope.column(reference, source)]
    tables = [x for source in sources for x in tables_of(source) if _has(x, name)]
    if not tables:
        # Through a subquery or a WITH, a name still means the column unless something redefines it.
        everything = syntax.of_type(tree, "BASE_TABLE")
        withs = syntax.withs(tree)
        for node in syntax.walk(tree):
            renames = {"column_name_alias", "aliases", "replace_list", "rename_list"} & set(node)
            if (
                renames
                or node.get("type") == "TABLE_FUNCTION"
                or node.get("alias", "").lower() == name
            ):
                return []
        if all(tables_of(x) or x["table_name"].lower() in withs for x in everything):
            tables = [x for source in everything for x in tables_of(source) if _has(x, name)]
        if not all(_special(table, name) for table in tables):
            return []
    return [(table, column) for table in tables if (column := _special(table, name))]


def _has(table: LakeTable, name: str) -> bool:
    return any(column["name"].lower() == name for column in table.manifest.columns)


def _stored(table: LakeTable, column: str, texts: set[str]) -> dict[str, set[str]]:
    """For each text, the ids of the table that differ from it only in case."""
    found = defaultdict(set)
    for spelling in (
        table.read({column: sorted(texts)}, [column], fold=True)[0].unique().to_pylist()
    ):
        found[ranges.fold(spelling)].add(spelling)
    return {text: found[ranges.fold(text)] for text in texts}


def _spellings(holders: list[tuple[LakeTable, str]], texts: set[str]) -> dict[str, list[str]]:
    """An id in lower case means itself where a table has it so, and else its one other spelling."""
    chosen, passed_over = defaultdict(set), defaultdict(set)
    for table, column in holders:
        if column in table.properties.get("lower_case", ()):
            for text in texts:
                chosen[text].add(text.lower())
            continue
        lower = {text for text in texts if text == text.lower() != text.upper()}
        for text in texts - lower:
            chosen[text].add(text)
        for text, stored in _stored(table, column, lower).items() if lower else ():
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
            if holders[0][0].kind.startswith("kmer"):
                from omicwb.lake.kmer_functions import stored_literal

                spellings = {
                    text: sorted({stored_literal(table, text) for table, _ in holders})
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
