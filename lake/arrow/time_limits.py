"""Find and refuse the times that DuckDB can hold, and that would change on their way out of it."""

from typing import Any, NamedTuple

import pyarrow as pa


class _Limit(NamedTuple):
    hours: int
    cause: str


# Arrow's intervals have 64 bits of nanoseconds, and its days end before 24:00.
_LONG = _Limit(2_562_047, "an interval is over 292 years; give it in days, or take its epoch()")
_MIDNIGHT = _Limit(24, "a time of day is 24:00, which only SQL can hold; cast it to VARCHAR")
_LIMITS = {"interval": _LONG, "time": _MIDNIGHT, "time_ns": _MIDNIGHT}


def _fault(value: str, kind: Any) -> str | None:
    """Write SQL for the cause of a refusal, or NULL. Give None if the type can have none."""
    if limit := _LIMITS.get(kind.id):
        return f"CASE WHEN abs(hour({value})) >= {limit.hours} THEN '{limit.cause}' END"
    faults = []
    if kind.id in ("list", "array", "map"):
        lists = [f"map_keys({value})", f"map_values({value})"] if kind.id == "map" else [value]
        for items, (_, child) in zip(lists, kind.children, strict=False):
            if inner := _fault("x", child):
                faults.append(f"list_min(list_transform({items}, lambda x: {inner}))")
    elif kind.id in ("struct", "tuple", "union"):
        for number, (name, child) in enumerate(kind.children, 1):
            if kind.id == "union":
                tag = name.replace("'", "''")
                member = f"union_extract({value}, '{tag}')"
            else:
                member = f"struct_extract_at({value}, {number})"
            if inner := _fault(member, child):
                faults.append(inner)
    return f"coalesce({', '.join(faults)})" if faults else None


def guarded(relation: Any) -> Any:
    """Make a relation of the same rows and names, which fails at the first such time."""
    faults = [_fault(f"#{number}", kind) for number, kind in enumerate(relation.types, 1)]
    if not any(faults):
        return relation
    columns = []
    for number, (name, fault) in enumerate(zip(relation.columns, faults, strict=True), 1):
        value = f"#{number}"
        if fault:
            value = f"CASE WHEN {fault} IS NULL THEN {value} ELSE error({fault}) END"
        label = name.replace('"', '""')
        columns.append(f'{value} AS "{label}"')
    return relation.project(", ".join(columns))


def infinities(column: Any) -> dict[int, str]:
    """Find the ticks in a column of times that stand for DuckDB's infinities, and their names."""
    if not pa.types.is_timestamp(column.type) and not pa.types.is_date32(column.type):
        return {}
    import pyarrow.compute as pc

    most = 2 ** (column.type.bit_width - 1) - 1
    ends = pc.min_max(column.cast(f"int{column.type.bit_width}")).as_py().values()
    names = {most: "infinity", -most: "-infinity"}
    return {ticks: name for ticks, name in names.items() if ticks in ends}
