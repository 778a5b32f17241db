"""The columns of edges, and the SQL that renames their ends and merges them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import codes, concat, mask, numbers
from omicwb.biology.sources.sql import Query, rows_of
from omicwb.errors import UsageError
from omicwb.lake.engine.connections import literal

A, B = ENDS = "interactor_a_id", "interactor_b_id"
A_TYPE, B_TYPE = TYPES = f"{A}_type", f"{B}_type"
TAXA = "interactor_a_tax_id", "interactor_b_tax_id"
KEY = [A, B, "directed", "sign"]
"""A network has one edge for each value of these."""
EVIDENCE = [
    "evidence",
    "pmids",
    "interaction_detection_methods_mi_id",
    "interaction_types_mi_id",
    "source_database_mi_id",
]
BRIEF_COLUMNS = [*KEY, "score", *TYPES]
ALL_COLUMNS = [*BRIEF_COLUMNS, *TAXA, *EVIDENCE, "tables"]

# Renaming is refused if it would multiply the edges by more than this, and beyond this number.
MOST_GROWTH = 10
MOST_EDGES_AFTER_GROWTH = 1_000_000

_NEXT_COLUMN = ",\n        "
_RENAMED = f"""
    SELECT edge.* REPLACE (
        coalesce(a.id, {A}) AS {A},
        coalesce(b.id, {B}) AS {B},
        coalesce(a.id_type, {A_TYPE}) AS {A_TYPE},
        coalesce(b.id_type, {B_TYPE}) AS {B_TYPE}{{replacements}}
    )
    FROM {{edges}} edge
    {{join}} {{new_ids}} a ON a.old_id = {A} COLLATE C
    {{join}} {{new_ids}} b ON b.old_id = {B} COLLATE C
    -- A self-loop says nothing of two proteins that share its id.
    WHERE edge.{A} IS DISTINCT FROM edge.{B} COLLATE C OR a.id IS NOT DISTINCT FROM b.id
"""
_ORIENTED = f"""
    -- An undirected pair has the lesser id first.
    SELECT * EXCLUDE (is_reversed) REPLACE (
        {{swaps}}
    )
    FROM (SELECT *, NOT directed AND {A} > {B} COLLATE C AS is_reversed FROM {{edges}})
"""
_REPEATED = "SELECT {key} FROM {edges}_oriented GROUP BY ALL HAVING count(*) > 1"
_MERGED = """
    SELECT * FROM {edges}_oriented ANTI JOIN {edges}_repeated USING ({key})
    UNION ALL
    -- A repeated edge has the best score, and all the evidence.
    SELECT {merged_columns}
    FROM {edges}_oriented SEMI JOIN {edges}_repeated USING ({key})
    GROUP BY {key}
"""


def check_growth(edges: pa.Table, old_ids: pa.Array) -> None:
    """Refuse to multiply edges without end. `old_ids` has an id once for each of its new ones.

    HLA-A has thousands of accessions, and an edge gets a row for each pair of them.
    """
    code, ids = codes(old_ids)
    if len(ids) == len(old_ids):
        return
    unchanged = len(ids)
    copies = np.append(np.bincount(code), 1)
    at_a, at_b = (numbers(pc.index_in(edges[end], ids).fill_null(unchanged)) for end in ENDS)
    check_total(len(edges), int(copies[at_a] @ copies[at_b]), old_ids)


def check_total(stored: int, total: int, old_ids: pa.Array) -> None:
    """Do as `check_growth`, given the numbers of edges before and after renaming."""
    if total > max(MOST_EDGES_AFTER_GROWTH, MOST_GROWTH * stored):
        code, ids = codes(old_ids)
        copies = np.bincount(code)
        raise UsageError(
            f"{stored:,} edges would become {total:,}, as {ids[int(copies.argmax())]} and"
            f" others map to up to {copies.max():,} ids; choose tables of one id type with --table,"
            " load UniProt's whole idmapping file, or give --to with --keep reviewed or unique"
        )


def add_renamed(query: Query, edges: str, new_ids: pa.Table, to_taxon: int | None = None) -> str:
    """Add a step that gives each `old_id` in the step `edges` its new `id` and `id_type`.

    Other ends stay as they are, unless the edges are projected onto `to_taxon`.
    """
    join, replacements = "LEFT JOIN", ""
    if to_taxon is not None:
        join = "JOIN"
        replacements = "".join(f",\n        {to_taxon:d} AS {name}" for name in TAXA)
    ids = query.add(f"{edges}_new_ids", rows_of(new_ids))
    select = _RENAMED.format(edges=edges, new_ids=ids, join=join, replacements=replacements)
    return query.add(f"{edges}_renamed", select)


def need_merging(edges: pa.Table) -> bool:
    """Tell whether a pair comes twice with one direction and sign, or the wrong way round."""
    directed = mask(edges["directed"])
    if (mask(pc.greater(edges[A], edges[B])) & ~directed).any():
        return True
    code, ids = codes(concat(edges[end] for end in ENDS))
    sign, signs = codes(edges["sign"].fill_null(0))
    if not len(ids):
        return False
    at_a, at_b = np.split(code, 2)
    keys = np.ravel_multi_index((at_a, at_b, directed, sign), (len(ids), len(ids), 2, len(signs)))
    return bool((np.diff(np.sort(keys)) == 0).any())


def _merged_column(name: str) -> str:
    if name in KEY:
        return name
    if name == "score":
        return "max(score) AS score"
    if name in (*TYPES, *TAXA):
        return f"min({name}) AS {name}"
    return f"list_sort(list_distinct(flatten(list({name})))) AS {name}"


def add_oriented(query: Query, edges: str, columns: Sequence[str]) -> str:
    """Add a step that puts the lesser id of each undirected pair first."""
    swaps = []
    for of_a, of_b in ENDS, TYPES, TAXA:
        if of_a in columns:
            swaps.append(f"if(is_reversed, {of_b}, {of_a}) AS {of_a}")
            swaps.append(f"if(is_reversed, {of_a}, {of_b}) AS {of_b}")
    select = _ORIENTED.format(edges=edges, swaps=_NEXT_COLUMN.join(swaps))
    return query.add(f"{edges}_oriented", select)


def add_merged(query: Query, edges: str, columns: Sequence[str]) -> str:
    """Add steps that make one edge of those with the same pair, direction and sign."""
    add_oriented(query, edges, columns)
    parts = {
        "edges": edges,
        "key": ", ".join(KEY),
        "merged_columns": _NEXT_COLUMN.join(map(_merged_column, columns)),
    }
    query.add(f"{edges}_repeated", _REPEATED.format(**parts))
    return query.add(f"{edges}_merged", _MERGED.format(**parts))


def reaches(min_score: float) -> str:
    """Write the test that an edge has at least this score."""
    return f"score >= {literal(float(min_score))} AND NOT isnan(score)"


def in_order(edges: str) -> str:
    """Write the last SELECT of a network's query."""
    return f"SELECT * FROM {edges}\nORDER BY {', '.join(KEY)}"
