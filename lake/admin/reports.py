"""Report what a lake holds, and where each table came from."""

import contextlib
from typing import TYPE_CHECKING, Any

from omicwb.errors import StorageError
from omicwb.lake.catalog import Catalog, listings
from omicwb.lake.fs import files
from omicwb.lake.store import checksums
from omicwb.lake.store.names import Name, split, version_word
from omicwb.lake.stored import ROW_KINDS, LakeTable

if TYPE_CHECKING:
    import pyarrow as pa

_NUMBERS = ("taxon", "rows", "bytes")
LISTED = ("table", "version", "taxon", "kind", "role", "rows", "bytes", "owner", "time")
_SOURCE_KEYS = ("table", "file", "path", "url", "name")  # by which an input is named
MOST_FILES_SHOWN = 100
_INTERNAL = ("arrow_schema", "layout", "role", "histogram", "constant_columns")


def _summary(table: LakeTable) -> dict[str, Any]:
    return {
        "table": table.id,
        "version": table.version,
        "taxon": table.taxon,
        "kind": table.layout.format if table.kind == "table" else table.kind,
        "role": table.role,
        "rows": table.committed_rows if table.kind in ROW_KINDS else None,
        "bytes": table.bytes,
        "owner": table.owner,
        "time": table.provenance.get("time"),
    }


def _sources(table: LakeTable) -> list[str]:
    """Name the loader, files, URLs and tables that an object was made from directly."""
    provenance = table.provenance
    names = [provenance.get(key) for key in ("loader", "source", "copied_from")]
    for used in provenance.get("inputs", ()):
        names += map(used.get, _SOURCE_KEYS) if isinstance(used, dict) else [used]
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def entry(lake: Catalog, key: Name, number: int = 0) -> dict[str, Any] | None:
    """Sum up one table, or give None if it is not committed. `number` is as in `Catalog.open`."""
    try:
        table = lake.open(key, number=number)
    except StorageError:  # one bad table must not hide the others
        return {"table": key.id, "taxon": key.taxon, "kind": "unreadable"}
    if table is None:
        return None
    fields = [column["name"] for column in table.manifest.columns]
    return _summary(table) | {"fields": fields, "sources": _sources(table)}


def entries(lake: Catalog, pattern: str | None) -> list[dict[str, Any]]:
    """Sum up each of the tables that `pattern` picks."""
    keys = lake.all(pattern)
    numbers = {key: seen.number for key, seen in listings.survey(lake.url, keys).items()}
    return list(filter(None, lake.map(lambda key: entry(lake, key, numbers.get(key, 0)), keys)))


def found(
    lake: Catalog, pattern: str | None, column: str | None = None, source: str | None = None
) -> tuple[list[str], list[dict[str, Any]]]:
    """Give the headings and the entries of a listing, which `column` and `source` narrow."""
    headings, rows = list(LISTED), entries(lake, pattern)
    for heading, key, wanted in ("columns", "fields", column), ("sources", "sources", source):
        if wanted is None:
            continue
        for row in rows:
            matching = (name for name in row.get(key, ()) if wanted.lower() in name.lower())
            row[heading] = ", ".join(matching)
        headings.append(heading)
        rows = [row for row in rows if row[heading]]
    return headings, rows


def listing(
    lake: Catalog, pattern: str | None, column: str | None = None, source: str | None = None
) -> "pa.Table":
    """Tabulate the entries that `found` gives."""
    import pyarrow as pa

    from omicwb.lake.arrow import frames

    headings, rows = found(lake, pattern, column, source)
    columns = []
    for name in headings:
        column_type = pa.int64() if name in _NUMBERS else pa.string()
        columns.append(frames.array([row.get(name) for row in rows], column_type))
    return pa.Table.from_arrays(columns, headings)


def _without(facts: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in facts.items() if key not in keys}


def _traced(lake: Catalog, used: Any, seen: set[Name]) -> Any:
    """Add its own origin to one of a table's inputs. One changed or damaged since is only named."""
    if not isinstance(used, dict) or not {"table", "version", "taxon"} <= set(used):
        return used
    namespace, word = split(used["table"])
    version = version_word(used["version"]) if used["version"] else ""
    name = word.removesuffix(f"_{version}") if version else word
    key = Name(namespace, name, version, used["taxon"])
    with contextlib.suppress(StorageError):
        source = None if key in seen else lake.open(key)
        if source and all(used.get(fact, now) == now for fact, now in source.reference.items()):
            return used | _origin(lake, source, seen | {key})
    return used


def _origin(lake: Catalog, table: LakeTable, seen: set[Name]) -> dict[str, Any]:
    """Say what made a table, and from what. `seen` are the tables that were made from it."""
    origin = _without(table.provenance, "run", "python", "owner")
    if table.kind not in ROW_KINDS:
        origin["files"] = [
            {"file": files.redact(file.url), "bytes": file.part.bytes}
            | _without(file.part.properties, checksums.PROPERTY)
            for file in table.all_parts[:MOST_FILES_SHOWN]
        ]
    origin["inputs"] = [_traced(lake, used, seen) for used in table.provenance.get("inputs", ())]
    return origin


def describe(lake: Catalog, table: LakeTable) -> dict[str, Any]:
    """Gather a table's columns, versions, layout and lineage."""
    versions = entries(lake, f"{table.namespace}.{table.name}") if table.key.version else []
    layout = table.properties.get("layout", {})
    return _summary(table) | {
        "versions": [
            one["version"] for one in versions if one.get("version") and one["taxon"] == table.taxon
        ],
        "sources": _sources(table),
        "folder": files.redact(table.url),
        "columns": {column["name"]: column["type"] for column in table.manifest.columns},
        "sorted_by": [", ".join(order) for order in layout.get("orders", ()) if order],
        "partitioned_by": layout.get("partition", []),
        "ids": layout.get("ids", []),
        "properties": _without(table.properties, *_INTERNAL),
        "lineage": _origin(lake, table, {table.key}),
    }
