"""The lake tables of annotation: known results, the libraries that they are of, and attempts."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from omicwb.annotate.hits import Hit
from omicwb.annotate.libraries.base import Library
from omicwb.lake import frames, lookup
from omicwb.lake.catalog import Lake
from omicwb.lake.layout import Layout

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


def table_of(lines: bytes, schema: pa.Schema) -> pa.Table:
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


class Lookup:
    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self.refresh()

    def refresh(self) -> None:
        self._matches = next(iter(self.lake.tables(MATCHES)), None)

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
                # Two runs may store one protein at the same moment. Its rows count once.
                hits = found.setdefault(md5, {})
                if location:
                    hits[location] = Hit(*hit)
        return {md5: [hits[at] for at in sorted(hits)] for md5, hits in found.items()}

    def append(self, name: str, pieces: Iterable[bytes]) -> None:
        """Add pieces of JSON Lines, which for `MATCHES` must be in the order of key and MD5."""
        from omicwb.lake.writing import write_ordered

        schema, layout = SCHEMAS[name], _LAYOUTS.get(name, Layout())
        tables = (table_of(piece, schema) for piece in pieces)
        with self.lake.writer(name, mode="append") as writer:
            rows = map(self._new, tables) if name == MATCHES else tables
            if parts := write_ordered(writer.destination, 0, rows, layout):
                writer.finish(
                    parts,
                    schema,
                    layout=layout,
                    properties={"annotate_format": FORMAT},
                    provenance={"operation": "annotate.scan"},
                )

    def _new(self, rows: pa.Table) -> pa.Table:
        """Without what another run has stored since this one looked."""
        import pyarrow.compute as pc

        if known := self.known(rows["key"][0].as_py(), rows["md5"].unique()):
            return rows.filter(
                pc.invert(pc.is_in(rows["md5"], frames.array([*known], pa.string())))
            )
        return rows

    def describe(self, libraries: Sequence[Library]) -> None:
        """Say what each key stands for, unless that is said already."""
        tables = self.lake.tables(LIBRARIES)
        said = {key for table in tables for key in table.to_arrow("key")["key"].to_pylist()}
        rows = [
            {"key": library.key, "version": library.version, "time": now()}
            | {k: x if isinstance(x, str) else json.dumps(x) for k, x in library.identity.items()}
            for library in libraries
            if library.key not in said
        ]
        if rows:
            self.append(LIBRARIES, [json_lines(rows)])
