"""Rewrite the texts that a query compares with ids or k-mers as the table stores them.

Changing the few texts, and not the columns, leaves pruning at work and different symbols apart.
"""

from collections import defaultdict

from omicwb.errors import UsageError
from omicwb.lake import engine, ranges, syntax
from omicwb.lake.origins import Origin, Origins, Tables
from omicwb.lake.syntax import Membership, Node


def _is_kmer(origin: Origin) -> bool:
    return origin.table.kind.startswith("kmer") and origin.column == "kmer"


def _stored(holder: Origin, texts: set[str]) -> dict[str, set[str]]:
    """For each text, the ids that differ from it only in case, in the rows that are asked for."""
    table, column, scope, source = holder
    choices = scope.needs(source, [x for x in table.schema if x.name not in table.layout.ids])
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


def _spellings(holders: list[Origin], texts: set[str]) -> dict[str, list[str]]:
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
    return {text: sorted(spellings) for text, spellings in chosen.items() if spellings - {text}}


def _texts(member: Membership) -> list[tuple[Node, str]]:
    return [(x, text) for x in member.values if isinstance(text := syntax.constant(x), str)]


def respell(tree: Node, tables_of: Tables) -> list[tuple[Node, str]]:
    changes, origins = [], Origins(tree, tables_of)
    for scope in origins.scopes:
        alike = defaultdict(list)  # so that a long chain of OR costs one look-up
        for member in filter(None, map(syntax.membership, scope.expressions())):
            if _texts(member):
                alike[repr([x["column_names"] for x in member.columns])].append(member)
        for members in alike.values():
            found = [x for column in members[0].columns for x in origins.of(scope, column)]
            texts = {text for member in members for _, text in _texts(member)}
            if kmers := [x.table for x in found if _is_kmer(x)]:
                from omicwb.lake.kmer_functions import stored_literal

                stored = {x: sorted({stored_literal(table, x) for table in kmers}) for x in texts}
            else:
                ids = [x for x in found if x.column in x.table.layout.ids]
                stored = {x: [*map(engine.literal, y)] for x, y in _spellings(ids, texts).items()}
            changes += [
                _written(member, node, stored[text], [] if kmers else [engine.literal(text)])
                for member in members
                for node, text in _texts(member)
                if text in stored
            ]
    return changes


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
