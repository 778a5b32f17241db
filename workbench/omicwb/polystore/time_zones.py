"""Give times their zones back. SQL engines keep only a time's instant."""

from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa

from omicwb.polystore.islands import Rows


def _has_zone(field: pa.Field) -> bool:
    return bool(getattr(field.type, "tz", None))


def restored(rows: Rows, inputs: Iterable[pa.Schema]) -> Rows:
    """Put each time of a query's rows in the zone that its namesakes in `inputs` agree on."""
    given, batches = rows
    if not any(map(_has_zone, given)):
        return rows
    zones = defaultdict(set)
    for source in inputs:
        for field in filter(_has_zone, source):
            zones[field.name.lower()].add(field.type.tz)
    schema = given
    for at, field in enumerate(given):
        known = zones[field.name.lower()]
        if _has_zone(field) and len(known) == 1:
            schema = schema.set(at, field.with_type(pa.timestamp(field.type.unit, *known)))
    if schema == given:
        return rows
    return schema, (pa.RecordBatch.from_arrays(batch.columns, schema=schema) for batch in batches)
