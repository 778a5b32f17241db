"""A table of a lake, as of one commit."""

import contextlib
import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from omicwb.display.reprs import facts
from omicwb.errors import UsageError, as_list
from omicwb.lake.catalog.names import Name, zone_of
from omicwb.lake.layout import Layout
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.table import PartFile, Table

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    import pyarrow as pa

    from omicwb.lake.tables.lookup import Where

ROW_KINDS = ("table", "jsonl", "stream", "kmers", "kmer-samples", "kmer-matrix")
"""The kinds that have rows and columns. A lake also holds others, such as raw `files`."""

Columns = Sequence[str] | None


@dataclass(frozen=True, eq=False)
class LakeTable:
    """One commit of a table, as `Lake.table`, `save` and `load` return it."""

    key: Name
    url: str
    manifest: Manifest

    def __reduce__(self) -> tuple[Any, ...]:
        return LakeTable, (self.key, self.url, self.manifest)

    @property
    def id(self) -> str:
        """The name that SQL knows this version by."""
        return self.key.id

    @property
    def namespace(self) -> str:
        return self.key.namespace

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def version(self) -> str | None:
        return self.manifest.version or self.key.version or None

    @property
    def taxon(self) -> int | None:
        return self.key.taxon

    @property
    def kind(self) -> str:
        return self.manifest.kind

    @property
    def properties(self) -> dict[str, Any]:
        return self.manifest.properties

    @property
    def provenance(self) -> dict[str, Any]:
        """What made the table, when, and from what."""
        return self.manifest.provenance

    @property
    def role(self) -> str | None:
        """Which of the shared schemas it has, such as `interactions`."""
        return self.properties.get("role")

    @property
    def owner(self) -> str | None:
        return self.provenance.get("owner")

    @property
    def reference(self) -> dict[str, Any]:
        """Says exactly which rows these are, for the provenance of what is made from them."""
        fields = {"version": self.version, "taxon": self.taxon, "commit": self.manifest.number}
        if zone_of(self.namespace) == "project":  # where numbers begin again after `rm`
            fields["run"] = self.provenance.get("run")
        return {"table": self.id, **fields}

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout.decode(self.properties.get("layout", {}))

    @functools.cached_property
    def _committed_parts(self) -> list[PartFile]:
        return Table(self.url, self.manifest).parts

    @property
    def all_parts(self) -> list[PartFile]:
        """The committed parts or, for a registered folder, the files that it has now."""
        if "location" not in self.properties:
            return self._committed_parts
        from omicwb.lake.tables.registered import current_parts

        return Table(self.url, replace(self.manifest, parts=current_parts(self.manifest))).parts

    def parts(self, order: int = 0) -> list[PartFile]:
        return _of_order(self.all_parts, order)

    @property
    def files(self) -> list[str]:
        """The files that hold each row once: the exact list to give to other tools."""
        return [file.url for file in self.parts()]

    @property
    def rows(self) -> int:
        """How many rows it has."""
        return sum(file.part.rows for file in self.parts())

    @property
    def committed_rows(self) -> int:
        """How many rows it had when committed. A registered folder may have changed since."""
        return sum(file.part.rows for file in _of_order(self._committed_parts, 0))

    @property
    def bytes(self) -> int:
        return sum(part.bytes for part in self.manifest.parts)

    @functools.cached_property
    def schema(self) -> "pa.Schema":
        """The columns, as an Arrow schema."""
        import pyarrow as pa

        from omicwb.lake.arrow import frames

        if self.kind not in ROW_KINDS:
            is_island = self.kind in ("array", "text", "postgres")
            remedy = "read it with `omicwb query`" if is_island else "see `omicwb lake show`"
            raise UsageError(f"{self.id} holds {self.kind}, not rows; {remedy}")
        if "arrow_schema" in self.properties:
            return frames.decode_schema(self.properties["arrow_schema"])
        fields = []
        for column in self.manifest.columns:
            kind, _, width = column["type"].rstrip("]").partition("fixed_size_binary[")
            fields.append((column["name"], pa.binary(int(width)) if width else kind))
        return pa.schema(fields)

    def select(self, columns: Columns) -> "pa.Schema":
        import pyarrow as pa

        if columns is None:
            return self.schema
        for name in (columns := as_list(columns)):
            if self.schema.get_field_index(name) < 0:
                known = ", ".join(self.schema.names)
                raise UsageError(f"{self.id} has no column {name!r}; it has {known}")
        return pa.schema(map(self.schema.field, columns))

    def _tables(
        self, where: "Where", columns: Columns, fold: bool = False, keep: bool = False
    ) -> Iterator["pa.Table"]:
        from omicwb.lake.tables import lookup

        schema = self.select(columns)
        if self.kind != "jsonl":
            pieces = lookup.plan(self, lookup.tests_of(self, where, fold))
            return lookup.read(self, pieces, schema, keep)
        if where is not None:
            raise UsageError(f"{self.id} is JSON Lines, which has no keys; filter it in SQL")
        return _lines(self, schema)

    def read(
        self, where: "Where" = None, columns: Columns = None, fold: bool = False
    ) -> "pa.Table":
        """The rows that match, reading only the groups that can hold them.

        `where` maps columns to a value, a list of values, or a `slice` that includes both ends.
        A list of such mappings gives the rows that match any. `fold` finds ids in any case.
        """
        import pyarrow as pa

        from omicwb.lake.arrow import frames

        found = list(filter(len, self._tables(where, columns, fold, keep=bool(where))))
        rows = pa.concat_tables(found) if found else frames.empty(self.select(columns))
        return rows.replace_schema_metadata(self._lineage)

    @property
    def _lineage(self) -> dict[str, str]:
        """Schema metadata by which `save` knows which commit some rows were read from."""
        return {"omicwb.inputs": json.dumps([self.reference])}

    def distinct(self, column: str) -> list[Any]:
        """A column's values, in order. Those of a partition column come from the manifest."""
        from omicwb.lake.tables import lookup

        values, schema = set(), self.select([column])
        order = next((x for x, y in enumerate(self.layout.orders) if column in y), 0)
        for piece in lookup.in_order(self, [[]], order):
            low, high = piece.file.part.properties.get("ranges", {}).get(column, (0, 1))
            if low == high and column not in self.layout.ids:
                values.add(low)
            else:
                values.update(lookup.read_piece(piece, self, schema)[0].unique().to_pylist())
        return sorted(values - {None})

    @contextlib.contextmanager
    def reading(
        self, columns: Columns = None, where: "Where" = None
    ) -> Iterator[tuple[Any, Iterator[Any]]]:
        schema = self.select(columns)
        yield schema, (y for x in self._tables(where, columns) for y in x.to_batches())

    def batches(self, columns: Columns = None) -> "pa.RecordBatchReader":
        """A stream of Arrow batches."""
        import pyarrow as pa

        with self.reading(columns) as (schema, batches):
            return pa.RecordBatchReader.from_batches(schema.with_metadata(self._lineage), batches)

    def to_arrow(self, columns: Columns = None) -> "pa.Table":
        """As `to_pandas`."""
        return self.read(None, columns)

    def to_pandas(self, columns: Columns = None) -> "pd.DataFrame":
        """All rows, in memory."""
        from omicwb.lake.arrow import frames

        frame = frames.to_pandas(self.to_arrow(columns))
        frame.attrs["omicwb"] = {"inputs": [self.reference]}
        return frame

    def to_dask(self, columns: Columns = None, where: "Where" = None) -> "dd.DataFrame":
        """A lazy DataFrame, in partitions of up to a million rows. `where` is as in `read`."""
        from omicwb.lake.tables import dask_frames

        return dask_frames.to_dask(self, columns, where)

    def __repr__(self) -> str:
        size = f"{self.committed_rows:,} rows" if self.kind in ROW_KINDS else self.kind
        return f"<LakeTable {self.key}: {size}>"

    def _repr_html_(self) -> str:
        columns = ((x["name"], x["type"]) for x in self.manifest.columns[:50])
        return facts(repr(self)[1:-1], columns)


def _of_order(parts: list[PartFile], order: int) -> list[PartFile]:
    return [
        file
        for file in parts
        if file.part.properties.get("order", 0) == order and "aside" not in file.part.properties
    ]


def _lines(table: LakeTable, schema: "pa.Schema") -> Iterator["pa.Table"]:
    import pyarrow as pa

    from omicwb.lake.arrow import frames
    from omicwb.lake.engine import connections
    from omicwb.lake.sql.views import Views

    with connections.borrow() as connection, Views(connection) as views:
        rows = connection.sql(views.select(table, [[]], None))
        with frames.reading(
            rows.project(", ".join(map(connections.identifier, schema.names)))
        ) as opened:
            yield from (pa.Table.from_batches([frames.conform(x, schema)]) for x in opened[1])
