"""Share out k-mer tables by ranges of places, so that they are joined with no shuffle.

A task has some row groups of the first table, and those of the others that overlap their range. So
it may have more of the others than it needs, and the query must keep only the first one's rows.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from omicwb.lake.cluster_sql.sources import Source
from omicwb.lake.cluster_sql.stages import Share, Stage
from omicwb.lake.sql.views import Scan
from omicwb.lake.store.table import PartFile
from omicwb.lake.tables.lookup import Piece

KEY = "kmer"
_ROW_GROUPS = b"omicwb.row_groups"
_DECIDING = "k", "alphabet", "canonical", "placement"


class _Group(NamedTuple):
    """A row group, as a part's footer lists it. Places are hexadecimal, and so compare as text."""

    first: str
    last: str
    rows: int


class Range(NamedTuple):
    """One of some `runs` of a part's row groups, and the other tables' parts that it meets."""

    name: str
    scan: Scan
    number: int
    runs: int
    others: Mapping[str, Scan]


def are_alike(sources: list[Source]) -> bool:
    """Tell whether sources are k-mer tables in which every k-mer has the same place."""
    tables = [scan.table for source in sources for scan in source.scans]
    if len(tables) != len(sources) or any(table.kind != "kmers" for table in tables):
        return False
    first, *others = ([table.properties[name] for name in _DECIDING] for table in tables)
    return all(other == first for other in others)


def _overlapping(scan: Scan, file: PartFile) -> Scan:
    first, last = file.part.properties["first"], file.part.properties["last"]
    edges = (piece.file.part.properties for piece in scan.pieces)
    overlaps = (edge["first"] <= last and first <= edge["last"] for edge in edges)
    pieces = [piece for piece, meets in zip(scan.pieces, overlaps, strict=True) if meets]
    return Scan(scan.table, pieces)


def ranges(stage: Stage, share_rows: int) -> Iterator[Range]:
    """Cut the first large table into ranges, in each of which all have about `share_rows` rows."""
    (name, [leading]), *rest = ((name, stage.sources[name].scans) for name in stage.large)
    per_leading_row = (
        sum(stage.sources[each].rows for each in stage.large) / stage.sources[name].rows
    )
    for piece in leading.pieces:
        others = {other: _overlapping(scan, piece.file) for other, [scan] in rest}
        runs = math.ceil(piece.rows * per_leading_row / share_rows)
        for number in range(runs):
            yield Range(name, Scan(leading.table, [piece]), number, runs, others)


def _groups(file: PartFile) -> list[_Group]:
    with file.open() as parquet:
        return [_Group(*entry[:3]) for entry in json.loads(parquet.metadata.metadata[_ROW_GROUPS])]


def _narrowed(piece: Piece, groups: list[_Group], chosen: list[int]) -> Piece:
    """Make a piece of some row groups, which a k-mer table's manifest does not list."""
    part = piece.file.part
    listed = {"groups": {"rows": [group.rows for group in groups]}}
    file = replace(piece.file, part=replace(part, properties=part.properties | listed))
    return replace(piece, file=file, groups=chosen)


def share_of(wanted: Range) -> Share:
    """Read the footers of a range's parts, to find the row groups that a task needs."""
    [piece] = wanted.scan.pieces
    groups = _groups(piece.file)
    start, stop = (len(groups) * at // wanted.runs for at in (wanted.number, wanted.number + 1))
    if start == stop:
        return {}
    first, last = groups[start].first, groups[stop - 1].last
    own = _narrowed(piece, groups, list(range(start, stop)))
    share = {wanted.name: [Scan(wanted.scan.table, [own])]}
    for name, scan in wanted.others.items():
        pieces = []
        for piece in scan.pieces:
            groups = _groups(piece.file)
            chosen = [
                at for at, one in enumerate(groups) if one.first <= last and first <= one.last
            ]
            pieces += [_narrowed(piece, groups, chosen)] if chosen else []
        share[name] = [Scan(scan.table, pieces)]
    return share
