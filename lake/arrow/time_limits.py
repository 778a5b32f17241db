"""Refuse, inside DuckDB, the times that would turn into other values on their way out of it."""

from typing import Any

# Arrow's intervals have 64 bits of nanoseconds, and its days end before 24:00.
_LONG = "an interval is over 292 years; give it in days, or take its epoch()"
_MIDNIGHT = "a time of day is 24:00, which only SQL can hold; cast it to VARCHAR"
_LIMITS = {"interval": (2_562_047, _LONG), "time": (24, _MIDNIGHT), "time_ns": (24, _MIDNIGHT)}


def _fault(value: str, kind: Any) -> str | None:
    """SQL for the cause of a refusal, or for NULL. None if no value of this type can have one."""
    if kind.id in _LIMITS:
        hours, cause = _LIMITS[kind.id]
        return f"CASE WHEN abs(hour({value})) >= {hours} THEN '{cause}' END"
    faults = []
    if kind.id in ("list", "array", "map"):
        lists = ["map_keys", "map_values"] if kind.id == "map" else [""]
        for function, (_, child) in zip(lists, kind.children, strict=False):
            if inner := _fault("x", child):
                faults.append(f"list_min(list_transform({function}({value}), lambda x: {inner}))")
    elif kind.id in ("struct", "tuple", "union"):
        for at, (name, child) in enumerate(kind.children, 1):
            tag = name.replace("'", "''")
            if kind.id == "union":
                part = f"union_extract({value}, '{tag}')"
            else:
                part = f"struct_extract_at({value}, {at})"
            faults += filter(None, [_fault(part, child)])
    return f"coalesce({', '.join(faults)})" if faults else None


def guarded(relation: Any) -> Any:
    """The same rows and names, which fail at the first such value."""
    faults = [_fault(f"#{at}", kind) for at, kind in enumerate(relation.types, 1)]
    if not any(faults):
        return relation
    columns = []
    for at, (name, fault) in enumerate(zip(relation.columns, faults, strict=True), 1):
        value = f"CASE WHEN {fault} IS NULL THEN #{at} ELSE error({fault}) END"
        label = name.replace('"', '""')
        columns.append(f'{value if fault else f"#{at}"} AS "{label}"')
    return relation.project(", ".join(columns))
