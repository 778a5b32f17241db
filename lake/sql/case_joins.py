"""Refuse a join that would miss ids only because one side has them in another letter case."""

from typing import NamedTuple

from omicwb.errors import UsageError
from omicwb.lake.sql.comparisons import (
    Comparison,
    Constant,
    Given,
    Origin,
    Recased,
    both_ways,
    ids_among,
)
from omicwb.lake.sql.id_columns import Stored
from omicwb.lake.sql.probes import Probe

MOST_TEXTS = 100_000  # that are looked up by key
_AS_TEXTS = {"VARCHAR": "#1", "VARCHAR[]": "unnest(#1)"}


class _Texts(NamedTuple):
    """What to call the other side of a join, and SQL for its values as the column `text`."""

    name: str
    select: str


def _texts_of(probe: Probe, origin: Origin, ids: list[Stored]) -> _Texts | None:
    """Select the values of an origin, if they are texts."""
    if isinstance(origin, Recased):
        if not (inner := _texts_of(probe, origin.of, ids)):
            return None
        return _Texts(inner.name, f"SELECT {origin.function}(text) AS text FROM ({inner.select})")
    if isinstance(origin, Constant):
        name, values = "the query", f"SELECT {probe.text(origin.node)}"
    elif isinstance(origin, Given):
        name, values = origin.column, origin.select(ids)
    elif "string" in str(origin.type):
        name, values = origin.column, probe.select_of(origin.filtered)
    else:
        return None
    text = _AS_TEXTS.get(probe.first_type(values))
    return _Texts(name, f"SELECT {text} AS text FROM ({values})") if text else None


def _at_risk(ids: list[Stored], other: Origin) -> list[Stored]:
    """Keep the id columns whose spelling could differ from that of the other side."""
    if isinstance(other, Recased) and isinstance(other.of, Stored):  # as in id = upper(id)
        return [column for column in ids if column.source is not other.of.source]
    if not isinstance(other, Stored):
        return ids
    if other.table.kind != "table" or other.table.role:  # a loader spells ids officially
        return []
    return [
        column
        for column in ids
        if column.table.key != other.table.key and not (column.is_lower and other.is_lower)
    ]


def _suspects(probe: Probe, ids: list[Stored], select: str, test: str) -> list[str]:
    """List the texts that pass a test or, if they are many, those that match only in any case."""
    distinct = f"SELECT DISTINCT text FROM ({select}) WHERE {test}"
    texts = probe.first_column(f"{distinct} LIMIT {MOST_TEXTS + 1}")
    if len(texts) <= MOST_TEXTS:
        return texts
    return probe.first_column(
        f"FROM ({distinct}) ANTI JOIN ({probe.select_ids(ids)}) a ON text = a.id"
        f" SEMI JOIN ({probe.select_ids(ids)}) b ON text = b.id COLLATE NOCASE LIMIT {MOST_TEXTS}"
    )


def _check_join(probe: Probe, ids: list[Stored], other: Origin) -> None:
    ids = _at_risk(ids, other)
    if not ids or not (texts := _texts_of(probe, other, ids)):
        return
    other_ids = ids_among([other])
    test = "text IS NOT NULL"
    if other_ids and not any(column.is_lower for column in ids):
        test = "text = lower(text)"  # stored ids in any other case mean what they say
    misspelled = probe.misspelled(ids, _suspects(probe, ids, texts.select, test))
    for text, by_table in sorted(misspelled.items()):
        spelling = min(by_table[0])
        if other_ids and not probe.misspelled(other_ids, [spelling]):
            continue  # it has both spellings, so they are different ids
        raise UsageError(
            f"{texts.name} has {text} where {ids[0].table.id} has {spelling}, and columns are"
            " compared in their letter case; put upper() around both, or add COLLATE C to"
            " compare exactly"
        )


def check_joins(probe: Probe, comparisons: list[Comparison]) -> None:
    """Refuse to compare ids with a column that has one of them in another letter case."""
    for comparison in both_ways(comparisons):
        for other in comparison.right:
            if not isinstance(other, Constant):
                _check_join(probe, ids_among(comparison.left), other)
