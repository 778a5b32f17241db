"""SQL engines keep a time's instant but not its zone, which the name of its column recovers."""

from collections.abc import Iterable

import pyarrow as pa

from omicwb.polystore.islands import Rows


def restored(rows: Rows, inputs: Iterable[pa.Schema]) -> Rows:
    """A query's rows, with each time in the zone that its namesakes in `inputs` agree on."""
    given, batches = rows
    if not (timed := [at for at, kind in enumerate(given.types) if getattr(kind, "tz", None)]):
        return rows
    known = {(x.name.lower(), x.type.tz) for y in inputs for x in y if getattr(x.type, "tz", None)}
    schema = given
    for at in timed:
        field = given.field(at)
        if len(zones := [zone for name, zone in known if name == field.name.lower()]) == 1:
            schema = schema.set(at, field.with_type(pa.timestamp(field.type.unit, zones[0])))
    if schema == given:
        return rows
    return schema, (pa.RecordBatch.from_arrays(x.columns, schema=schema) for x in batches)
