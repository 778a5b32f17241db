"""Keep the lake's tables of annotation: known matches, their analyses, and attempts."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from omicwb.annotate.analysis import Analysis, Match
from omicwb.annotate.spans import format_spans
from omicwb.errors import refuse_newer
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Catalog
from omicwb.lake.layout import Layout
from omicwb.lake.stored import LakeTable

MATCHES = "annotate.matches"
LIBRARIES = "annotate.libraries"
ATTEMPTS = "annotate.attempts"
DEAD_LETTERS = "annotate.dead_letters"
FORMAT = 1
_PART_ROWS = 1 << 16
_TEXT, _INT, _REAL, _TIME = pa.string(), pa.int32(), pa.float64(), pa.timestamp("us", "UTC")


def fields(kind: pa.DataType, names: str) -> list[pa.Field]:
    """Make fields of one type, from names parted by blanks."""
    return [pa.field(name, kind) for name in names.split()]


MATCH = pa.schema(
    fields(_TEXT, "library accession model name description")
    + fields(_INT, "start end")
    + fields(_REAL, "evalue score sequence_evalue sequence_score")
    + fields(_INT, "hmm_start hmm_end hmm_length envelope_start envelope_end")
    + fields(_TEXT, "fragments")
)
"""The stored columns for the fields of a `Match`, in their order, up to its details."""
DETAILS = pa.schema(fields(_TEXT, "alignment level sites"))
"""The rest. A look-up of an earlier release gains these columns with its next append."""
SCHEMAS = {
    MATCHES: pa.schema([*fields(_TEXT, "key md5"), ("location", _INT), *MATCH, *DETAILS]),
    LIBRARIES: pa.schema(
        [*fields(_TEXT, "key library version files options engine filter"), ("time", _TIME)]
    ),
    ATTEMPTS: pa.schema(
        [
            *fields(_TEXT, "run library key"),
            *fields(_INT, "batch first sequences attempt"),
            ("worker", _TEXT),
            ("started", _TIME),
            ("seconds", _REAL),
            *fields(_TEXT, "outcome error"),
        ]
    ),
    DEAD_LETTERS: pa.schema(
        [
            *fields(_TEXT, "run library key md5 id"),
            ("length", _INT),
            ("error", _TEXT),
            ("time", _TIME),
        ]
    ),
}
_LAYOUTS = {MATCHES: Layout(orders=[("key", "md5")], partition=["key"], part_rows=_PART_ROWS)}
_MATCH_COLUMNS = MATCH.names + DETAILS.names


def now() -> str:
    """Give the time, as the tables' JSON rows hold it."""
    return datetime.now(UTC).isoformat()


def json_lines(rows: Iterable[dict[str, Any]]) -> bytes:
    """Encode rows as JSON Lines, the form in which tasks leave them."""
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def table_of(lines: bytes | memoryview, schema: pa.Schema) -> pa.Table:
    """Parse JSON Lines. This route, unlike `pa.table`, does not import pandas."""
    if not lines:
        return frames.empty(schema)
    reading = arrow_json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    return arrow_json.read_json(pa.BufferReader(lines), reading, arrow_json.ParseOptions(schema))


def rows_of(analysis: Analysis, md5: str, matches: list[Match]) -> list[dict[str, Any]]:
    """Make a protein's rows, in the order of its residues.

    A protein with no match has one row, with location 0, so that it is never searched again.
    """
    protein = {"key": analysis.key, "md5": md5, "library": analysis.name}
    ordered = sorted(matches, key=lambda match: (match.start, match.end, match.accession))
    rows = []
    for location, match in enumerate(ordered, 1):
        row: dict[str, Any] = dict(zip(_MATCH_COLUMNS, match, strict=True))
        row["fragments"] = match.fragments or format_spans(match.spans)
        rows.append(row | protein | {"location": location})
    return rows or [protein | {"location": 0}]


class _OvertakenError(Exception):
    """Another run has stored some of the rows that this one was about to."""


class Lookup:
    """The known matches in one lake, by the key of an analysis and the MD5 of a protein."""

    def __init__(self, lake: Catalog) -> None:
        self.lake = lake
        self.refresh()

    def refresh(self) -> None:
        """Take in what has been committed since the look-up was opened."""
        self._matches = self._open(MATCHES)

    def _open(self, name: str) -> LakeTable | None:
        for table in self.lake.tables(name):
            refuse_newer(table.url, table.manifest.properties.get("annotate_format", 1), FORMAT)
            return table
        return None

    def _read(self, key: str, md5s: list[str], columns: list[str]) -> Iterator[pa.RecordBatch]:
        if self._matches is not None and md5s:
            where = {"key": key, "md5": md5s}
            columns = [name for name in columns if name in self._matches.schema.names]
            with self._matches.reading(columns, where, rows_at_once=_PART_ROWS) as (_, batches):
                yield from batches

    def known(self, key: str, md5s: list[str]) -> set[str]:
        """Find which of these proteins have been searched."""
        return {md5 for rows in self._read(key, md5s, ["md5"]) for md5 in rows["md5"].to_pylist()}

    def matches(self, key: str, md5s: list[str]) -> dict[str, list[Match]]:
        """Read the matches of those of these proteins that have been searched."""
        # Runs of omicwb 0.2 could store one protein twice. Each location counts once.
        proteins: dict[str, dict[int, Match]] = defaultdict(dict)
        for rows in self._read(key, md5s, ["md5", "location", *_MATCH_COLUMNS]):
            columns = [column.to_pylist() for column in rows.columns]
            for md5, location, *values in zip(*columns, strict=True):
                locations = proteins[md5]
                if location:
                    locations[location] = Match(*values)
        return {
            md5: [locations[number] for number in sorted(locations)]
            for md5, locations in proteins.items()
        }

    def append(self, name: str, pieces: Sequence[Any], read: Callable[[Any], Any] = bytes) -> None:
        """Add pieces of JSON Lines, which for `MATCHES` must be in the order of key and MD5.

        No key or protein is stored twice. If another run commits one of ours while we write, we
        write again without it.
        """
        while True:
            tables = (table_of(read(piece), SCHEMAS[name]) for piece in pieces)
            with contextlib.suppress(_OvertakenError):
                return self._append(name, tables)

    def _append(self, name: str, tables: Iterator[pa.Table]) -> None:
        from omicwb.lake.tables.sorted_parts import write_ordered  # which loads pyarrow.compute

        layout = _LAYOUTS.get(name, Layout())
        # The MD5s that this commit adds under each key; for `LIBRARIES`, the keys under "".
        ours: dict[str, set[str]] = defaultdict(set)

        def stored(key: str, names: set[str]) -> set[str]:
            return self.known(key, [*names]) if name == MATCHES else self._described() & names

        def new(rows: pa.Table) -> pa.Table:
            key, column = (rows["key"][0].as_py(), "md5") if name == MATCHES else ("", "key")
            values = rows[column].to_pylist()
            names = set(values)
            wanted = names - ours[key] - stored(key, names)
            ours[key] |= wanted
            if wanted == names:
                return rows
            return rows.filter(frames.array([value in wanted for value in values], pa.bool_()))

        def refuse_overlap() -> None:
            self.refresh()
            if any(names and stored(key, names) for key, names in ours.items()):
                raise _OvertakenError

        with self.lake.writer(name, mode="append") as writer:
            # Only now, so that each commit is either seen here or met as a conflict.
            self.refresh()
            writer.may_grow = True
            writer.on_conflict = refuse_overlap
            rows = map(new, tables) if name in (MATCHES, LIBRARIES) else tables
            if parts := write_ordered(writer.destination, 0, rows, layout):
                writer.finish(
                    parts,
                    SCHEMAS[name],
                    layout=layout,
                    properties={"annotate_format": FORMAT},
                    provenance={"operation": "annotate.scan"},
                )

    def _described(self) -> set[str]:
        table = self._open(LIBRARIES)
        return set() if table is None else set(table.to_arrow("key")["key"].to_pylist())

    def describe(self, analyses: Sequence[Analysis]) -> None:
        """Record what each key stands for, unless that is recorded already."""
        described = self._described()
        rows = [_description(analysis) for analysis in analyses if analysis.key not in described]
        if rows:
            self.append(LIBRARIES, [json_lines(rows)])


def _description(analysis: Analysis) -> dict[str, Any]:
    row = {"key": analysis.key, "version": analysis.version, "time": now()}
    for column, value in analysis.identity.items():
        row[column] = value if isinstance(value, str) else json.dumps(value)
    return row
