"""Refuse a comparison that would fail only by letter case, and has no text to respell."""

import contextlib
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import UsageError
from omicwb.lake import engine, lookup, syntax
from omicwb.lake.comparisons import PATTERNS, Comparison
from omicwb.lake.holders import doubtful, holders_in, is_lower, spellings_in, values_in
from omicwb.lake.origins import Found, Given, Origin, Piece, Text
from omicwb.lake.stored import LakeTable
from omicwb.lake.syntax import Scope

MOST_IDS = 100_000  # that are looked up one by one
MOST_WORDS = 8  # of one comparison, as each may read the whole column


def misspelled(text: str, stored: list[str]) -> UsageError:
    return UsageError(
        f"{engine.literal(text)} is stored as {' or '.join(stored)}, and here cannot stand for"
        " that; write the id as it is stored"
    )


def _check_pattern(holders: list[Origin], function: str, pattern: str) -> None:
    """The columns are read until the first match as typed."""
    (match, written), missed = PATTERNS[function], list[tuple[Origin, str]]()
    with contextlib.suppress(pa.ArrowInvalid):  # a bad pattern is DuckDB's to explain
        for holder in holders if any(doubtful(x, {pattern}) for x in holders) else ():
            for ids in values_in(holder):
                if pc.any(match(ids, written(pattern))).as_py():
                    return
                if not missed and doubtful(holder, {pattern}):
                    alike = ids.filter(match(ids, written(pattern), ignore_case=True))
                    missed = [(holder, x) for x in alike[:1]]
    for holder, example in missed:
        raise UsageError(
            f"{engine.literal(pattern)} matches no {holder.column} of {holder.table.id}, but would"
            f" match {example} in another letter case; write it as the ids are stored, use ILIKE"
            " or upper(), or add COLLATE C to compare exactly"
        )


def kept(other: Origin) -> Iterator[Any]:
    """A saved column, but for rows that the query's filters drop in any letter case."""
    table, column, scope, source = other
    where = [dict(choice) for choice in scope.needs(source, table.schema)]
    try:
        tests = lookup.tests_of(table, where, fold=True)
    except UsageError:  # a number that its column cannot hold
        tests = [[]]
    return (x[0] for x in lookup.read(table, lookup.plan(table, tests), table.select([column])))


def texts_in(column: Iterable[Any]) -> Iterator[Any]:
    """The pieces of a column in one type, or none if it is not of text."""
    for values in column:
        if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
            values = pc.list_flatten(values)
        kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        if kind not in (pa.string(), pa.large_string(), pa.string_view()):
            return
        yield values.cast(kind).cast(pa.large_string())


def _suspects(holder: Origin, texts: Any) -> Any:
    """The different `doubtful` texts, picked by Arrow as a column may be long."""
    lower = is_lower(holder)
    wrong = pc.not_equal(texts, pc.utf8_lower(texts)) if lower else pc.utf8_is_lower(texts)
    return texts.filter(wrong).unique()


def _joined(arrays: Iterable[Any]) -> Any:
    return pa.chunked_array([x.cast(pa.large_string()) for x in arrays], pa.large_string())


def _unmatched(holder: Origin, suspects: Any) -> Any:
    """Of too many texts to look up, those that are ids only in another case. It takes one scan."""
    folded, pieces, alike = pc.ascii_upper(suspects), values_in(holder), []
    while True:
        # Each `is_in` hashes all the suspects, so it is given as many ids.
        some, size = list[Any](), 0
        while size < len(suspects) and (piece := next(pieces, None)) is not None:
            some += getattr(piece, "chunks", [piece])
            size += len(piece)
        if not size:
            break
        ids = _joined(some)
        alike.append(ids.filter(pc.is_in(pc.ascii_upper(ids), folded)).unique())
    ids = _joined(alike).unique()
    return suspects.filter(
        pc.and_not(pc.is_in(folded, pc.ascii_upper(ids)), pc.is_in(suspects, ids))
    )


def _check_join(holders: list[Origin], other: Origin | Given) -> None:
    if isinstance(other, Origin):
        holders = [x for x in holders if x.table.key != other.table.key]
        holders = [x for x in holders if not (is_lower(x) and is_lower(other))]
        if other.table.kind != "table" or other.table.role:  # a loader's ids are spelled officially
            return
    if not holders:
        return
    kinds = {is_lower(x): x for x in holders}
    found: dict[bool, list[Any]] = {x: [] for x in kinds}
    for texts in texts_in(other.values(holders) if isinstance(other, Given) else kept(other)):
        for lower, holder in kinds.items():
            found[lower].append(_suspects(holder, texts))
    matched, missed = set(), []
    for holder in holders:
        suspects = _joined(found[is_lower(holder)]).unique()
        if len(suspects) > MOST_IDS:
            suspects = _unmatched(holder, suspects)[:MOST_IDS]
        asked = doubtful(holder, set(suspects.to_pylist()))
        for text, stored in spellings_in(holder, asked).items() if asked else ():
            matched |= stored & {text}
            missed += [(text, spelling, holder) for spelling in stored]
    if missed := [x for x in missed if x[0] not in matched]:
        text, spelling, holder = min(missed, key=lambda x: x[:2])
        raise UsageError(
            f"{other.column} has {text} where {holder.table.id} has {spelling}, and columns are"
            f" compared in their letter case; put upper() around both, or add COLLATE C to"
            " compare exactly"
        )


def _cut(found: list[Found]) -> list[Found]:
    return [x.of for x in found if isinstance(x, Piece)]


def _texts(found: list[Found], respelled: Container[int] = ()) -> set[str]:
    return {x.text for x in found if isinstance(x, Text) and id(x.node) not in respelled}


def _words(texts: set[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"[^\W_]{2,}", text)}


def _check_pieces(ours: list[Found], theirs: list[Found], respelled: Container[int]) -> None:
    """Where a function stands between ids and a text, each word of it must be part of some id."""
    own = _words(_texts(ours + _cut(ours)))
    for found, texts in (_cut(ours), theirs), (ours + _cut(ours), _cut(theirs)):
        holders = holders_in(found)
        words = _words({y for x in holders for y in doubtful(x, _texts(texts, respelled))})
        for word in sorted(words - own)[:MOST_WORDS]:
            _check_pattern(holders, "contains", word)


def check(found: list[Comparison], respelled: Container[int]) -> None:
    patterns = [(x, _texts(x.right)) for x in found if x.pattern]
    # LIKE '%liver%' OR LIKE '%Liver%' has minded the case, and [a-z] asks about it.
    cases = Counter(map(str.lower, {text for _, texts in patterns for text in texts}))
    for (left, right, function), texts in patterns:
        _check_pieces(left, [x for x in right if isinstance(x, Piece)], ())
        texts = {
            x for x in texts if cases[x.lower()] == 1 and not re.search(r"\[\^?a-z", x.lower())
        }
        for pattern in sorted(texts):
            _check_pattern(holders_in(left) or holders_in(_cut(left)), str(function), pattern)
    for left, right, _ in (x for x in found if not x.pattern):
        for ours, theirs in (left, right), (right, left):
            _check_pieces(ours, theirs, respelled)
    check_joins(found, Origin | Given)


def check_joins(found: Iterable[Comparison], kinds: Any) -> None:
    """Where ids are compared with a column of these `kinds`."""
    for left, right, _ in (x for x in found if not x.pattern):
        for ours, theirs in (left, right), (right, left):
            for other in (x for x in theirs if isinstance(x, kinds)):
                _check_join(holders_in(ours), other)


def check_undescribed(query: str, tables: list[LakeTable]) -> None:
    """With no tree to go by, any text may be compared with any column of ids."""
    tokens = (x.decode() for x in syntax.TOKEN.findall(query.encode()))
    texts = {x[1:-1] for x in tokens if x[0] == "'"}
    for holder in (Origin(x, y, Scope.of({}), {}) for x in tables for y in x.layout.ids):
        for text, stored in spellings_in(holder, doubtful(holder, texts)).items():
            if stored and text not in stored:
                raise misspelled(text, [*map(engine.literal, sorted(stored))])
