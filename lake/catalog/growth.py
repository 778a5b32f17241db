"""Commit an append to a table that has grown: one that has gained a column or a wider type.

Its older parts stay as they are, and readers convert them.
"""

from collections.abc import Iterator
from dataclasses import replace

from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.store import manifest
from omicwb.lake.store.commit import COLUMNS_FOLDER, columns_file
from omicwb.lake.store.manifest import GROWN, Manifest, Part
from omicwb.lake.tables import widening


def reconciled(name: str, url: str, base: Manifest, added: Manifest) -> tuple[Manifest, Manifest]:
    """Give a table and its new parts the columns that hold both.

    `base` may itself have grown since the parts were written, by another writer's append.
    """

    def earlier_parts() -> Iterator[Part]:
        yield from manifest.whole(url, base).parts

    old, new = (frames.decode_schema(one.properties["arrow_schema"]) for one in (base, added))
    schema = frames.stored_schema(widening.merged(name, old, new))
    widening.refuse_rounding(name, old, schema, earlier_parts())
    widening.refuse_rounding(name, new, schema, added.parts)
    columns = [{"name": field.name, "type": str(field.type)} for field in schema]
    shared = {
        "arrow_schema": frames.encode_schema(schema),
        GROWN: base.properties.get(GROWN, 0) + (schema != old),
    }
    return (
        replace(base, columns=columns, properties=base.properties | shared),
        replace(added, columns=columns, properties=added.properties | shared),
    )


def show_columns(url: str, content: Manifest) -> None:
    """Write a file without rows that has the table's columns, and sorts before every other.

    pandas and DuckDB take a folder's columns from its first file. From the oldest part, they would
    miss the new columns, and DuckDB would round the widened ones.
    """
    import pyarrow.parquet as pq
    from pyarrow import orc

    path = columns_file(url, content)
    if not files.exists(path):
        rows = frames.empty(frames.decode_schema(content.properties["arrow_schema"]))
        files.make_folder(f"{url}/{COLUMNS_FOLDER}")
        with files.open_write(path) as file:
            (orc if path.endswith(".orc") else pq).write_table(rows, file)
