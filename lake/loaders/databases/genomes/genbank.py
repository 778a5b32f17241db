"""Load the features of GenBank records, with a row for each part of a location."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.errors import InputError
from omicwb.lake.loaders.databases.genomes import attributes
from omicwb.lake.loaders.databases.ontology import as_read
from omicwb.lake.loaders.loader import Loader, Opened, Options
from omicwb.lake.loaders.schemas import GENBANK
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import text
from omicwb.lake.readers.tabular.cells import Cells
from omicwb.lake.readers.tabular.headers import Layout

PIECE_ROWS = 1 << 14
_RECORD_END = b"\n//\n"
_NO_SEQUENCE = re.compile(rb"\nORIGIN(?=\n//)")  # which gb-io would take for a cut one
_FEATURE_TABLE = re.compile(rb"^FEATURES.*((?:\n(?: .*)?$)*+)", re.MULTILINE)
_LOCATION = re.compile(rb"\n {5}\S++ ++(\S.*+(?:\n {21}[^/\s].*+)*+)")
_SPAN = re.compile(rb"(?<![^(,])(?:[\w.]++:)?[<>]?\d++(?:\.\.[<>]?\d++|\^\d++)?")
_OPERATOR = re.compile(rb"(?:complement|join|order|bond|one-of)\(@(?:,@)*+\)")
_MOST_NESTING = 8
_LISTS = ("db_xref", "ec_number", "experiment", "inference", "note")  # which often repeat
_PAIRS = pa.schema({"row": pa.int64(), "key": pa.string(), "value": pa.string()})
_FLIPPED = {"+": "-", "-": "+"}


def _whole_records(source: Source) -> Iterator[bytes]:
    held: list[bytes] = []
    with contextlib.closing(text.content(source)) as data:
        for piece in text.pieces(source.name, data, False):
            lines = b"\n".join(line.rstrip() for line in piece.data.split(b"\n"))
            records, end, rest = lines.rpartition(_RECORD_END)
            if end:
                yield b"".join([*held, records, end])
                held = []
            held.append(rest)
    if rest := b"".join(held).strip():
        if not rest.endswith(b"//"):
            raise InputError(f"{source.name} does not end with //; is it whole, and GenBank?")
        yield rest + b"\n"


def _is_location(written: bytes) -> bool:
    """Tell whether text is one location, by reducing its spans and then its operators to `@`."""
    rest = _SPAN.sub(b"@", written)
    for _ in range(_MOST_NESTING):
        if rest == b"@":
            return written != b"@"
        rest = _OPERATOR.sub(b"@", rest)
    return False


def _check_locations(name: str, records: bytes) -> None:
    """Refuse a malformed location. gb-io keeps what it can read, and so takes `1-9` for `1`."""
    for features in _FEATURE_TABLE.findall(records):
        for lines in _LOCATION.findall(features):
            written = b"".join(line.strip() for line in lines.splitlines())
            if not _is_location(written):
                shown = written[:80].decode(errors="replace")
                raise InputError(f"{name}: cannot read the location {shown}; write it as in 1..9")


def _records(source: Source) -> Iterator[Any]:
    try:
        import gb_io
    except ImportError:
        raise InputError("GenBank needs the `formats` extra: pip install gb-io") from None
    for records in _whole_records(source):
        _check_locations(source.name, records)
        try:
            yield from gb_io.iter(io.BytesIO(_NO_SEQUENCE.sub(b"", records)))
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{source.name} is not sound GenBank: {str(error)[:200]}") from None


def _parts(location: Any, sequence: str) -> list[dict[str, Any]]:
    """List the stretches of a location, in the order in which they are read."""
    place = {"chr": sequence, "strand": "+", "partial": False}
    match type(location).__name__:
        case "Range":  # which gb-io counts from 0
            is_partial = location.before or location.after
            return [
                place | {"start": location.start + 1, "end": location.end, "partial": is_partial}
            ]
        case "Between":  # gb-io gives the base before it, from 0
            return [place | {"start": location.start + 2, "end": location.start + 1}]
        case "Complement":
            parts = reversed(_parts(location.location, sequence))
            return [part | {"strand": _FLIPPED[part["strand"]]} for part in parts]
        case "External":
            return _parts(location.location, location.accession)
        case "Join" | "Order" | "Bond" | "OneOf":
            return [part for inner in location.locations for part in _parts(inner, sequence)]
    raise InputError(f"a feature of {sequence} has no positions; remove it")


def _column_name(key: str) -> str:
    return attributes.column_name(key, GENBANK, "qualifier")


def _piece(rows: list[dict[str, Any]], pairs: list[dict[str, Any]]) -> Cells:
    table = pa.Table.from_pylist(rows)
    columns = attributes.spread(pa.Table.from_pylist(pairs, _PAIRS), len(rows), _column_name)
    for name, values in attributes.joined(columns, _LISTS).items():
        table = table.append_column(name, values)
    return Cells(table, np.zeros(len(rows), np.int64))


def _features(source: Source) -> Iterator[Cells]:
    rows: list[dict[str, Any]] = []
    pairs: list[dict[str, Any]] = []
    for record in _records(source):
        sequence = record.version or record.name
        for number, feature in enumerate(record.features, 1):
            qualifiers = [
                {"key": x.key, "value": "true" if x.value is None else x.value.replace("\n", " ")}
                for x in feature.qualifiers
            ]
            for place, part in enumerate(_parts(feature.location, sequence), 1):
                if part["end"] + 1 < part["start"]:
                    raise InputError(
                        f"{source.name}: feature {number} of {sequence} ends before it starts;"
                        " across the origin, write it as a join"
                    )
                pairs += [qualifier | {"row": len(rows)} for qualifier in qualifiers]
                rows.append(part | {"type": feature.kind, "feature": number, "part": place})
            if len(rows) >= PIECE_ROWS:
                yield _piece(rows, pairs)
                rows, pairs = [], []
    if rows:
        yield _piece(rows, pairs)


def _read(loader: Loader, source: Source, options: Options) -> Opened:
    return Layout(tuple(GENBANK.columns)), _features(source)


LOADERS = [Loader("genbank", "The features of GenBank records", GENBANK, {}, as_read, _read)]
