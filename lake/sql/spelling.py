"""Make the texts that a query compares with ids or k-mers fit what the tables store.

Ids compare exactly, so `Dl` and `dl` stay apart and row groups are still skipped. A collation on
their columns would do neither. Only the other side changes: DuckDB works out its value, and a text
that is stored only in another letter case is replaced. A user's column cannot be, and is refused.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from omicwb.errors import UsageError
from omicwb.lake.engine import syntax
from omicwb.lake.engine.connections import identifier, literal
from omicwb.lake.engine.syntax import Edit, Node, Scope
from omicwb.lake.sql import id_columns, kmer_functions
from omicwb.lake.sql.case_joins import check_joins
from omicwb.lake.sql.comparisons import (
    Column,
    Comparison,
    Constant,
    Origin,
    both_ways,
    comparisons,
    ids_among,
    stored_columns,
)
from omicwb.lake.sql.id_columns import Stored
from omicwb.lake.sql.probes import Probe
from omicwb.lake.sql.views import Views
from omicwb.lake.stored import LakeTable

MOST_WORDS = 8  # of one comparison, as each may read the whole column
_WORD_WITH_A_LETTER = re.compile(r"[^\W_]*[^\W\d_][^\W_]*")
_CLASS_OF_LETTERS = re.compile(r"\[\^?a-z", re.I)


class _Use(NamedTuple):
    """A constant in a comparison, and its value: a text, or a list with some."""

    comparison: Node
    constant: Node
    value: Any

    @property
    def texts(self) -> list[str]:
        items = self.value if isinstance(self.value, list) else [self.value]
        return [item for item in items if isinstance(item, str)]


def _kmers_among(origins: Iterable[Origin]) -> list[Stored]:
    return [
        origin
        for origin in origins
        if isinstance(origin, Stored) and origin.is_whole
        if origin.column == "kmer" and origin.table.kind.startswith("kmer")
    ]


def _either(spellings: Iterable[str]) -> str:
    return " or ".join(map(literal, sorted(spellings)))


def _cannot_respell(text: str, stored: str) -> UsageError:
    return UsageError(
        f"{text} is stored as {stored}, and here cannot stand for another letter case; write the"
        " id as it is stored"
    )


def _stored_forms(probe: Probe, columns: list[Stored], texts: set[str]) -> dict[str, list[str]]:
    """Write, for each text that must change, SQL for the stored values that it stands for."""
    if _kmers_among(columns):
        return {
            text: sorted({kmer_functions.stored_literal(column.table, text) for column in columns})
            for text in texts
        }
    forms = {}
    for text, by_table in probe.misspelled(columns, texts).items():
        for spellings in by_table:
            if len(spellings) > 1:
                raise UsageError(
                    f"{literal(text)} could be {_either(spellings)}, which are stored as"
                    " different ids; write the one you mean"
                )
        forms[text] = sorted(map(literal, set().union(*by_table)))
    return forms


def _check_words(probe: Probe, comparison: Node, ids: list[Stored], text: str) -> None:
    """Try each word of a text where a function cuts or joins ids, as in `left(gene, 2) = 'tp'`."""
    typed = probe.text(comparison) if comparison.get("query_location_length") else ""
    for word in _WORD_WITH_A_LETTER.findall(text)[:MOST_WORDS]:
        is_added = typed.count(word) > text.count(word)  # by the function itself
        if is_added or probe.first_id(ids, f"contains(id, {literal(word)})"):
            continue
        if example := probe.first_id(ids, f"contains(id COLLATE NOCASE, {literal(word)})"):
            raise UsageError(
                f"{literal(word)} is part of no {ids[0].column}, but would match {example} in"
                " another letter case; write it as stored, or add COLLATE C to compare exactly"
            )


def _replace_text(probe: Probe, use: _Use, stored: list[str], keeps_typed: bool) -> Edit:
    """Put the stored forms in a text's place.

    Where a list fits, the typed text can stay in it, as a UNION may bring that along.
    """
    node, constant = use.comparison, use.constant
    forms = [*stored, literal(use.value)] if keeps_typed else stored
    items = ", ".join(dict.fromkeys(forms))
    if any(constant is item for item in syntax.listed(node)):
        return probe.replacing(constant, items)
    test = {"COMPARE_EQUAL": "IN", "COMPARE_NOTEQUAL": "NOT IN"}.get(node.get("type", ""))
    others = [side for side in syntax.operands(node) if side is not constant] if test else []
    if len(others) == 1 and node["query_location_length"]:  # which a CASE's WHEN has not
        return probe.replacing(node, f"(({probe.text(others[0])}) {test} ({items}))")
    if len(stored) > 1:
        raise _cannot_respell(probe.text(constant), " or ".join(stored))
    return probe.replacing(constant, stored[0])


def _edits_of(probe: Probe, columns: list[Stored], uses: list[_Use]) -> Iterator[Edit | None]:
    """Give the edit, if any, that each constant needs to be compared with these columns."""
    forms = _stored_forms(probe, columns, {text for use in uses for text in use.texts})
    are_whole = all(column.is_whole for column in columns)
    for use in uses:
        if not any(text in forms for text in use.texts):
            if not are_whole and len(uses) <= MOST_WORDS:
                _check_words(probe, use.comparison, columns, " ".join(use.texts))
            yield None
        elif isinstance(use.value, str):
            yield _replace_text(probe, use, forms[use.value], not _kmers_among(columns))
        else:
            items = [form for item in use.value for form in forms.get(item, [literal(item)])]
            yield probe.replacing(use.constant, f"[{', '.join(items)}]")


def _constant_edits(probe: Probe, found: list[Comparison]) -> list[Edit]:
    """Replace each constant that stands for an id in another letter case, or for a k-mer."""
    # Uses are gathered by their columns, so that a long chain of OR costs one look-up.
    columns_by_key, uses_by_key = {}, defaultdict(list)
    for comparison in both_ways(found):
        columns = _kmers_among(comparison.left) or ids_among(comparison.left)
        key = tuple(column.identity for column in columns)
        columns_by_key[key] = columns
        for other in comparison.right:
            if columns and isinstance(other, Constant):
                use = _Use(comparison.node, other.node, probe.value(other.node))
                if use.texts:
                    uses_by_key[key].append(use)
    chosen: dict[int, Edit | None] = {}
    for key, uses in uses_by_key.items():
        for use, edit in zip(uses, _edits_of(probe, columns_by_key[key], uses), strict=True):
            earlier = chosen.setdefault(id(use.constant), edit)
            if earlier != edit and (change := earlier or edit):  # two columns spell it differently
                raise _cannot_respell(probe.text(use.constant), change.text)
    return [edit for edit in chosen.values() if edit]


def _pattern_edits(probe: Probe, comparison: Comparison) -> list[Edit]:
    """Let a pattern that matches no id as typed match in any letter case."""
    if not comparison.is_pattern or not (ids := ids_among(comparison.left)):
        return []
    searched, pattern, *options = syntax.operands(comparison.node)
    if comparison.right != [Constant(pattern)] or not isinstance(text := probe.value(pattern), str):
        return []
    function = syntax.function_name(comparison.node).removeprefix("!").removeprefix("not_")
    is_regex = function.startswith("regexp")
    minds_case = (is_regex and options) or _CLASS_OF_LETTERS.search(text)
    if minds_case or text.lower() == text.upper():
        return []
    if not all(column.is_whole for column in ids):
        _check_words(probe, comparison.node, ids, text)
        return []
    arguments = ", ".join(["id", *map(probe.text, [pattern, *options])])
    if probe.first_id(ids, f"{identifier(function)}({arguments})") is not None:
        return []
    if is_regex:
        return [probe.replacing(pattern, literal(f"(?i){text}"))]
    if function in ("ends_with", "suffix"):  # which ignore collations
        return [
            probe.replacing(pattern, literal(text.lower())),
            probe.replacing(searched, f"lower({probe.text(searched)})"),
        ]
    return [probe.replacing(pattern, f"({literal(text)} COLLATE NOCASE)")]


def _check_undescribed(query: str, tables: list[LakeTable]) -> None:
    """Refuse any text that misspells any id, as no tree says what it is compared with."""
    tokens = (token.decode() for token in syntax.TOKEN.findall(query.encode()))
    texts = {token[1:-1] for token in tokens if token[0] == "'"}
    ids = [Stored(table, name, Scope.of({}), {}) for table in tables for name in table.layout.ids]
    for text, by_table in id_columns.Finder().misspelled(ids, texts).items():
        raise _cannot_respell(literal(text), _either(by_table[0]))


def respell(
    connection: Any,
    query: str,
    tree: Node | None,
    named: Mapping[tuple[str, str], list[LakeTable]],
    own: Mapping[str, Any],
) -> str:
    """Give the query to run. `named` are the lake's tables in it, and `own` the user's."""
    tables = [table for versions in named.values() for table in versions]
    if not any(table.kind.startswith("kmer") or id_columns.has_ids(table) for table in tables):
        return query
    if tree is None or syntax.hides_queries(tree):
        _check_undescribed(query, tables)
    if tree is None:
        return query
    own = {name.lower(): rows for name, rows in own.items()}
    with Views(connection) as views:
        probe = Probe(connection, views, query)

        def columns_of(scope: Scope, source: Node) -> list[Column]:
            stored = stored_columns(named.get(syntax.table_name(source), []), scope, source)
            return stored or probe.users_columns(source, own)

        try:
            found = comparisons(tree, columns_of)
        except RecursionError:
            raise UsageError("the query is nested too deeply") from None
        check_joins(probe, found)
        edits = _constant_edits(probe, found)
        for comparison in found:
            edits += _pattern_edits(probe, comparison)
        return syntax.edit(query, edits)
