"""Rewrite the texts that a query compares with ids or k-mers as the table stores them.

Changing the few texts, and not the columns, leaves pruning at work and different symbols apart.
Where no text can be changed, a comparison that would fail only by letter case is refused.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from omicwb.errors import UsageError
from omicwb.lake import engine, syntax
from omicwb.lake.comparisons import Comparison, comparisons
from omicwb.lake.holders import doubtful, has_ids, holders_in, is_lower, spellings_in
from omicwb.lake.mismatches import check, check_undescribed, misspelled
from omicwb.lake.origins import Origin, Origins, Text
from omicwb.lake.own import OwnColumns
from omicwb.lake.stored import LakeTable
from omicwb.lake.syntax import Membership, Node

Changes = list[tuple[Node, str]]


def _is_kmer(origin: Origin) -> bool:
    return origin.table.kind.startswith("kmer") and origin.column == "kmer"


def _spellings(holders: list[Origin], texts: set[str]) -> dict[str, list[str]]:
    """An id in lower case means itself where a table has it so, and else its one other spelling."""
    chosen: dict[str, set[str]] = defaultdict(set)
    passed_over: dict[str, set[str]] = defaultdict(set)
    for holder in holders:
        lower = set() if is_lower(holder) else doubtful(holder, texts)
        for text in texts - lower:
            chosen[text].add(text.lower() if is_lower(holder) else text)
        for text, stored in spellings_in(holder, lower).items() if lower else ():
            chosen[text] |= stored & {text} or stored
            passed_over[text] |= stored - {text} if text in stored or len(stored) > 1 else set()
    for text, spellings in chosen.items():
        if spellings & passed_over[text]:
            options = " or ".join(map(engine.literal, sorted(spellings | passed_over[text])))
            raise UsageError(f"{engine.literal(text)} could be {options}; write the one you mean")
    return {text: sorted(spellings) for text, spellings in chosen.items() if spellings - {text}}


def _texts(member: Membership) -> list[tuple[Node, str]]:
    return [(x, text) for x in member.values if isinstance(text := syntax.constant(x), str)]


def _in_memberships(strict: Origins, origins: Origins) -> tuple[Changes, set[int]]:
    """Here a text can stand for several spellings. Also returns the texts that were looked at."""
    changes, seen = [], set[int]()
    for scope in origins.scopes:
        alike = defaultdict(list)  # so that a long chain of OR costs one look-up
        for member in filter(None, map(syntax.membership, scope.expressions())):
            if _texts(member):
                alike[repr([x["column_names"] for x in member.columns])].append(member)
        for members in alike.values():
            columns = members[0].columns
            direct = [x for y in columns for x in strict.of(scope, y) if isinstance(x, Origin)]
            seen.update(id(node) for member in members for node in member.values)
            texts = {text for member in members for _, text in _texts(member)}
            if kmers := [x.table for x in direct if _is_kmer(x)]:
                from omicwb.lake.kmer_functions import stored_literal

                stored = {x: sorted({stored_literal(table, x) for table in kmers}) for x in texts}
            else:
                ids = holders_in([x for column in columns for x in origins.of(scope, column)])
                stored = {x: [*map(engine.literal, y)] for x, y in _spellings(ids, texts).items()}
            changes += [
                _written(member, node, stored[text], [] if kmers else [engine.literal(text)])
                for member in members
                for node, text in _texts(member)
                if text in stored
            ]
    return changes, seen


def _written(member: Membership, node: Node, stored: list[str], own: list[str]) -> tuple[Node, str]:
    """A text keeps its `own` spelling too, as a UNION or a USING can bring it from elsewhere."""
    listed = ", ".join(dict.fromkeys(stored + own))
    if member.listed:
        return node, listed
    if "left" in member.node and member.node["query_location_length"]:  # not a CASE's WHEN
        column = ".".join(map(engine.identifier, member.columns[0]["column_names"]))
        return member.node, f"({column} {'NOT ' * member.negated}IN ({listed}))"
    if len(stored) > 1:
        raise UsageError(f"an id could be {' or '.join(stored)}; write the one you mean")
    return node, stored[0]


def _elsewhere(found: list[Comparison], seen: set[int]) -> Changes:
    """In a tuple, a VALUES list and the like, a text can be replaced, but only by one other."""
    sides = [side for x in found for side in ((x.left, x.right), (x.right, x.left))]
    uses = Counter(id(x.node) for ours, _ in sides for x in ours if isinstance(x, Text))
    changes = []
    for comparison in (x for x in found if not x.pattern):
        for ours, theirs in comparison[:2], comparison[1::-1]:
            texts = [x for x in ours if isinstance(x, Text) and id(x.node) not in seen]
            spellings = _spellings(holders_in(theirs), {x.text for x in texts}) if texts else {}
            others = {x.text for x in theirs if isinstance(x, Text)}
            for node, text in texts:
                if not (stored := [*map(engine.literal, spellings.get(text, ()))]):
                    continue
                if len(stored) > 1 or uses[id(node)] > 1 or text in others:
                    raise misspelled(text, stored)
                changes.append((node, stored[0]))
    return changes


def respell(
    connection: Any,
    query: str,
    tree: Node | None,
    named: Mapping[tuple[str, str], list[LakeTable]],
    own: dict[str, Any],
) -> Changes:
    """`named` are the lake's tables in the query, and `own` the user's."""
    tables = [table for some in named.values() for table in some]
    if tree is None:
        check_undescribed(query, tables)
        return []
    if not any(x.kind.startswith("kmer") or has_ids(x) for x in tables):
        return []

    def tables_of(source: Node) -> list[LakeTable]:
        return named.get(syntax.table_name(source), [])

    origins = Origins(tree, tables_of, OwnColumns(connection, query, own).of)
    changes, seen = _in_memberships(Origins(tree, tables_of), origins)
    found = list(comparisons(tree, origins))
    changes += _elsewhere(found, seen)
    check(found, {id(x) for node, _ in changes for x in syntax.walk(node)})
    return changes
