"""The lake tables of annotation: known results, the libraries that they are of, and attempts."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.libraries.base import Library
from omicwb.errors import refuse_newer
from omicwb.lake.arrow import frames
from omicwb.lake.facade import Lake
from omicwb.lake.layout import Layout
from omicwb.lake.stored import LakeTable
from omicwb.lake.tables import lookup

MATCHES = "annotate.matches"
LIBRARIES = "annotate.libraries"
ATTEMPTS = "annotate.attempts"
DEAD_LETTERS = "annotate.dead_letters"
FORMAT = 1


def schema_of(**columns: str) -> pa.Schema:
    """From names parted by blanks, under their types, in order. A type may have a suffix."""
    kinds = {"text": pa.string(), "int": pa.int32(), "long": pa.int64(), "real": pa.float64()}
    kinds["time"] = pa.timestamp("us", "UTC")
    pairs = ((name, kind) for kind, names in columns.items() for name in names.split())
    return pa.schema([(name, kinds[kind.rstrip("_")]) for name, kind in pairs])


HIT = schema_of(
    text="library accession model name description",
    int="start end",
    real="evalue score sequence_evalue sequence_score",
    int_="hmm_start hmm_end hmm_length envelope_start envelope_end",
    text_="fragments",
)
SCHEMAS = {
    MATCHES: pa.schema([*schema_of(text="key md5", int="location"), *HIT]),
    LIBRARIES: schema_of(text="key library version files options engine filter", time="time"),
    ATTEMPTS: schema_of(
        text="run library key",
        int="batch first sequences attempt",
        text_="worker",
        time="started",
        real="seconds",
        text__="outcome error",
    ),
    DEAD_LETTERS: schema_of(
        text="run library key md5 id", int="length", text_="error", time="time"
    ),
}
_LAYOUTS = {MATCHES: Layout(orders=[("key", "md5")], partition=["key"], part_rows=1 << 16)}


def now() -> str:
    return datetime.now(UTC).isoformat()


def json_lines(rows: Iterable[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def table_of(lines: bytes | memoryview, schema: pa.Schema) -> pa.Table:
    """This route, unlike `pa.table`, does not import pandas."""
    from pyarrow import json as arrow

    if not lines:
        return frames.empty(schema)
    reading = arrow.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    return arrow.read_json(pa.BufferReader(lines), reading, arrow.ParseOptions(schema))


def rows_of(library: Library, md5: str, hits: list[Hit]) -> list[dict[str, Any]]:
    """A protein with no match has one row, with location 0, so that it is never searched again."""
    key = {"key": library.key, "md5": md5, "library": library.name, "location": 0}
    named = (dict(zip(HIT.names, hit, strict=False)) for hit in hits)
    return [key | row | {"location": number} for number, row in enumerate(named, 1)] or [key]


class _OvertakenError(Exception):
    """Another run has stored some of the rows that this one was about to."""


class Lookup:
    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self.refresh()

    def refresh(self) -> None:
        self._matches = self._open(MATCHES)

    def _open(self, name: str) -> LakeTable | None:
        for table in self.lake.tables(name):
            refuse_newer(table.url, table.manifest.properties.get("annotate_format", 1), FORMAT)
            return table
        return None

    def _read(self, key: str, md5s: Any, columns: Sequence[str]) -> Iterator[pa.Table]:
        if (table := self._matches) is not None:
            pieces = lookup.plan(table, lookup.tests_of(table, {"key": key, "md5": md5s}))
            small = list(lookup.split(pieces, 1 << 16))
            yield from lookup.read(table, small, table.select(columns))

    def known(self, key: str, md5s: Any) -> set[str]:
        return {x for rows in self._read(key, md5s, ["md5"]) for x in rows["md5"].to_pylist()}

    def hits(self, key: str, md5s: list[str]) -> dict[str, list[Hit]]:
        found: dict[str, dict[int, Hit]] = {}
        for rows in self._read(key, md5s, ["md5", "location", *HIT.names]):
            for md5, location, *hit in zip(*(x.to_pylist() for x in rows.columns), strict=True):
                # Runs of omicwb 0.2 could store one protein twice. Its rows count once.
                hits = found.setdefault(md5, {})
                if location:
                    hits[location] = Hit(*hit)
        return {md5: [hits[at] for at in sorted(hits)] for md5, hits in found.items()}

    def append(self, name: str, pieces: Sequence[Any], read: Callable[[Any], Any] = bytes) -> None:
        """Add pieces of JSON Lines, which for `MATCHES` must be in the order of key and MD5.

        No key or protein is stored twice. If another run commits one of ours while we write, we
        write again without it.
        """
        while True:
            with contextlib.suppress(_OvertakenError):
                return self._append(name, (table_of(read(x), SCHEMAS[name]) for x in pieces))

    def _append(self, name: str, tables: Iterator[pa.Table]) -> None:
        from omicwb.lake.tables.sorted_parts import write_ordered

        layout, ours = _LAYOUTS.get(name, Layout()), defaultdict[str, set[str]](set)

        def stored(key: str, names: set[str]) -> set[str]:
            return self.known(key, [*names]) if name == MATCHES else self._described() & names

        def new(rows: pa.Table) -> pa.Table:
            key, column = (rows["key"][0].as_py(), "md5") if name == MATCHES else ("", "key")
            names = set(each := rows[column].to_pylist())
            wanted = names - ours[key] - stored(key, names)
            ours[key] |= wanted
            if wanted == names:
                return rows
            return rows.filter(frames.array([x in wanted for x in each], pa.bool_()))

        def refuse_overlap() -> None:
            self.refresh()
            if any(names and stored(key, names) for key, names in ours.items()):
                raise _OvertakenError

        with self.lake.writer(name, mode="append") as writer:
            # Only now, so that each commit is either seen here or met as a conflict.
            self.refresh()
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

    def describe(self, libraries: Sequence[Library]) -> None:
        """Say what each key stands for, unless that is said already."""
        said = self._described()
        rows = [
            {"key": library.key, "version": library.version, "time": now()}
            | {k: x if isinstance(x, str) else json.dumps(x) for k, x in library.identity.items()}
            for library in libraries
            if library.key not in said
        ]
        if rows:
            self.append(LIBRARIES, [json_lines(rows)])
