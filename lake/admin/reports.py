"""What a lake holds, and where each table came from."""

import contextlib
from typing import TYPE_CHECKING, Any

from omicwb.errors import StorageError
from omicwb.lake.catalog import Catalog, listings
from omicwb.lake.fs import files
from omicwb.lake.store.names import Name, split, version_word
from omicwb.lake.stored import ROW_KINDS, LakeTable

if TYPE_CHECKING:
    import pyarrow as pa

_NUMBERS = ("taxon", "rows", "bytes")
LISTED = ("table", "version", "taxon", "kind", "role", "rows", "bytes", "owner", "time")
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


def entry(lake: Catalog, key: Name, number: int = 0) -> dict[str, Any] | None:
    try:
        table = lake.open(key, number=number)
    except StorageError:  # one bad table must not hide the others
        return {"table": key.id, "taxon": key.taxon, "kind": "unreadable"}
    if table is None:
        return None
    return _summary(table) | {"fields": [column["name"] for column in table.manifest.columns]}


def entries(lake: Catalog, pattern: str | None) -> list[dict[str, Any]]:
    keys = lake.all(pattern)
    numbers = {key: seen.number for key, seen in listings.survey(lake.url, keys).items()}
    return list(filter(None, lake.map(lambda key: entry(lake, key, numbers.get(key, 0)), keys)))


def listing(lake: Catalog, pattern: str | None) -> "pa.Table":
    import pyarrow as pa

    from omicwb.lake.arrow import frames

    rows = entries(lake, pattern)
    columns = [
        frames.array([x.get(name) for x in rows], pa.int64() if name in _NUMBERS else pa.string())
        for name in LISTED
    ]
    return pa.Table.from_arrays(columns, LISTED)


def _lineage(lake: Catalog, table: LakeTable, seen: set[Name]) -> list[Any]:
    """A table's inputs, each with its own. An input that has changed since is only named."""
    found = []
    for used in table.provenance.get("inputs", ()):
        if isinstance(used, dict) and {"table", "version", "taxon"} <= set(used):
            namespace, word = split(used["table"])
            suffix = f"_{version_word(used['version'])}" if used["version"] else ""
            key = Name(namespace, word.removesuffix(suffix), suffix[1:], used["taxon"])
            with contextlib.suppress(StorageError):  # a damaged input is only named too
                source = lake.open(key) if key not in seen else None
                if source and all(used.get(x, y) == y for x, y in source.reference.items()):
                    used = used | _origin(lake, source, seen | {key})
        found.append(used)
    return found


def _without_checks(properties: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in properties.items() if key != "checks"}


def _origin(lake: Catalog, table: LakeTable, seen: set[Name]) -> dict[str, Any]:
    origin = {x: y for x, y in table.provenance.items() if x not in ("run", "python", "owner")}
    if table.kind not in ROW_KINDS:
        origin["files"] = [
            {"file": files.redact(file.url), "bytes": file.part.bytes}
            | _without_checks(file.part.properties)
            for file in table.all_parts[:100]
        ]
    return origin | {"inputs": _lineage(lake, table, seen)}


def describe(lake: Catalog, table: LakeTable) -> dict[str, Any]:
    layout = table.properties.get("layout", {})
    return _summary(table) | {
        "folder": files.redact(table.url),
        "columns": {column["name"]: column["type"] for column in table.manifest.columns},
        "sorted_by": [", ".join(order) for order in layout.get("orders", ()) if order],
        "partitioned_by": layout.get("partition", []),
        "ids": layout.get("ids", []),
        "properties": {x: y for x, y in table.properties.items() if x not in _INTERNAL},
        "lineage": _origin(lake, table, {table.key}),
    }
