"""Read a table of a lake, as of one commit.

Imports of Arrow, and of the modules that load it, are put off so that listing a lake is quick.
"""

import contextlib
import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from omicwb.display.reprs import facts
from omicwb.errors import UsageError, as_list
from omicwb.lake.layout import Layout
from omicwb.lake.store.commit import columns_file
from omicwb.lake.store.manifest import Manifest, Part
from omicwb.lake.store.names import Name, zone_of
from omicwb.lake.store.table import PartFile, Table

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    import pyarrow as pa

    from omicwb.lake.tables.lookup import Piece, Where

ROW_KINDS = ("table", "jsonl", "stream", "kmers", "kmer-samples", "kmer-matrix")
"""The kinds that have rows and columns. A lake also holds others, such as raw `files`."""

ENGINE_KINDS = ("array", "text", "postgres")
"""The kinds whose rows only an engine of the polystore can give."""

MOST_COLUMNS_SHOWN = 50

Columns = Sequence[str] | None


class OtherEngineError(UsageError):
    """A query names an object of one of `ENGINE_KINDS`."""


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
        """The zone or the project that it is in, such as `master`."""
        return self.key.namespace

    @property
    def name(self) -> str:
        """Its name within the namespace."""
        return self.key.name

    @property
    def version(self) -> str | None:
        """The release of its data, if it has one."""
        return self.manifest.version or self.key.version or None

    @property
    def taxon(self) -> int | None:
        """The NCBI taxon of its species, if it is one species' table."""
        return self.key.taxon

    @property
    def kind(self) -> str:
        """What it holds, such as `table`, `jsonl` or `kmers`."""
        return self.manifest.kind

    @property
    def properties(self) -> dict[str, Any]:
        """The facts that its manifest records for its kind."""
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
        """Who made it."""
        return self.provenance.get("owner")

    @property
    def reference(self) -> dict[str, Any]:
        """Exactly which rows these are, for the provenance of what is made from them."""
        fields = {"version": self.version, "taxon": self.taxon, "commit": self.manifest.number}
        if zone_of(self.namespace) == "project":  # where numbers begin again after `rm`
            fields["run"] = self.provenance.get("run")
        return {"table": self.id, **fields}

    @functools.cached_property
    def layout(self) -> Layout:
        """How its rows are sorted and cut."""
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
        """List the parts of one sort order, which hold each row once."""
        return _of_order(self.all_parts, order)

    @property
    def files(self) -> list[str]:
        """The files that hold each row once: the exact list to give to other tools.

        Those take their columns from the first file. If the table has grown, that one has no rows.
        """
        urls = [file.url for file in self.parts()]
        return [columns_file(self.url, self.manifest), *urls] if self.manifest.has_grown else urls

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
        """The size of all its committed parts."""
        return sum(part.bytes for part in self.manifest.parts)

    @functools.cached_property
    def schema(self) -> "pa.Schema":
        """The columns, as an Arrow schema."""
        import pyarrow as pa

        from omicwb.lake.arrow import frames

        if self.kind not in ROW_KINDS:
            has_cells = self.kind in ENGINE_KINDS
            remedy = "read it with `omicwb lake sql`" if has_cells else "see `omicwb lake show`"
            raise UsageError(f"{self.id} holds {self.kind}, not rows; {remedy}")
        if "arrow_schema" in self.properties:
            return frames.decode_schema(self.properties["arrow_schema"])
        fields = []
        for column in self.manifest.columns:
            kind, _, width = column["type"].rstrip("]").partition("fixed_size_binary[")
            fields.append((column["name"], pa.binary(int(width)) if width else kind))
        return pa.schema(fields)

    def select(self, columns: Columns) -> "pa.Schema":
        """Give the schema of some columns, or of all for None."""
        import pyarrow as pa

        if columns is None:
            return self.schema
        for name in (columns := as_list(columns)):
            if self.schema.get_field_index(name) < 0:
                known = ", ".join(self.schema.names)
                raise UsageError(f"{self.id} has no column {name!r}; it has {known}")
        return pa.schema(map(self.schema.field, columns))

    def _tables(
        self,
        where: "Where",
        columns: Columns,
        fold: bool = False,
        keep: bool = False,
        rows: int = 0,
    ) -> Iterator["pa.Table"]:
        from omicwb.lake.tables import json_lines, lookup

        schema = self.select(columns)
        if self.kind != "jsonl":
            pieces = lookup.plan(self, lookup.tests_of(self, where, fold))
            if rows:
                pieces = list(lookup.split(pieces, rows))
            return lookup.read(self, pieces, schema, keep)
        if where is not None:
            raise UsageError(f"{self.id} is JSON Lines, which has no keys; filter it in SQL")
        return json_lines.read(self.parts(), self.schema, schema)

    def read(
        self, where: "Where" = None, columns: Columns = None, fold: bool = False
    ) -> "pa.Table":
        """Read the rows that match, from only the groups that can hold them.

        `where` maps columns to a value, a list of values, or a `slice` that includes both ends.
        A list of such mappings gives the rows that match any. `fold` finds ids in any case.
        """
        import pyarrow as pa

        from omicwb.lake.arrow import frames

        tables = list(filter(len, self._tables(where, columns, fold, keep=bool(where))))
        rows = pa.concat_tables(tables) if tables else frames.empty(self.select(columns))
        return rows.replace_schema_metadata(self._lineage)

    @property
    def _lineage(self) -> dict[str, str]:
        """Schema metadata by which `save` knows which commit some rows were read from."""
        return {"omicwb.inputs": json.dumps([self.reference])}

    def distinct(self, column: str) -> list[Any]:
        """List a column's values, in order. Those of a partition column come from the manifest."""
        from omicwb.lake.tables import key_ranges, lookup

        schema = self.select([column])
        orders = [order for order, terms in enumerate(self.layout.orders) if column in terms]
        values = set()
        for piece in lookup.in_order(self, [[]], min(orders, default=0)):
            part = piece.file.part
            if key_ranges.is_single_valued(part, column) and column not in self.layout.ids:
                values.update(part.properties["ranges"][column])
            else:
                values.update(lookup.read_piece(piece, self, schema)[0].unique().to_pylist())
        return sorted(values - {None})

    @contextlib.contextmanager
    def reading(
        self, columns: Columns = None, where: "Where" = None, rows_at_once: int = 0
    ) -> Iterator[tuple[Any, Iterator[Any]]]:
        """Give the schema and the batches of the rows that match, as `read` finds them.

        Each thread reads about a million rows at once, unless `rows_at_once` asks for fewer.
        """
        schema = self.select(columns)
        tables = self._tables(where, columns, rows=rows_at_once)
        yield schema, (batch for rows in tables for batch in rows.to_batches())

    def batches(self, columns: Columns = None) -> "pa.RecordBatchReader":
        """Give all rows as a stream of Arrow batches."""
        import pyarrow as pa

        with self.reading(columns) as (schema, batches):
            return pa.RecordBatchReader.from_batches(schema.with_metadata(self._lineage), batches)

    def to_arrow(self, columns: Columns = None) -> "pa.Table":
        """Read all rows into an Arrow table."""
        return self.read(None, columns)

    def to_pandas(self, columns: Columns = None) -> "pd.DataFrame":
        """Read all rows into a pandas DataFrame."""
        from omicwb.lake.arrow import frames

        frame = frames.to_pandas(self.to_arrow(columns))
        frame.attrs["omicwb"] = {"inputs": [self.reference]}
        return frame

    def to_dask(self, columns: Columns = None, where: "Where" = None) -> "dd.DataFrame":
        """Make a lazy DataFrame, in partitions of up to a million rows. `where` is as in `read`."""
        from omicwb.lake.tables import dask_frames, lookup

        def only(*parts: Part) -> LakeTable:
            """Give a task no more of the manifest than it needs."""
            return replace(self, manifest=replace(self.manifest, parts=list(parts)))

        partitions: list[_Partition]
        if self.kind == "jsonl" and where is None:
            partitions = [(only(file.part), None) for file in self.parts()]
        else:
            pieces = lookup.split(lookup.plan(self, lookup.tests_of(self, where)))
            partitions = [(only(), piece) for piece in pieces]
        partitions = partitions or [(only(), None)]
        frame = dask_frames.from_map(_read_partition, partitions, self.schema, self.name)
        return frame if columns is None else frame[self.select(columns).names]

    def __repr__(self) -> str:
        size = f"{self.committed_rows:,} rows" if self.kind in ROW_KINDS else self.kind
        return f"<LakeTable {self.key}: {size}>"

    def _repr_html_(self) -> str:
        shown = self.manifest.columns[:MOST_COLUMNS_SHOWN]
        return facts(repr(self)[1:-1], ((column["name"], column["type"]) for column in shown))


_Partition = tuple[LakeTable, "Piece | None"]
"""A piece of a table or, without one, all the parts that its manifest lists."""


def _read_partition(partition: _Partition, columns: Columns = None) -> "pd.DataFrame":
    from omicwb.lake.arrow import frames
    from omicwb.lake.tables import lookup

    table, piece = partition
    names = table.schema.names if columns is None else columns
    # Dask asks for no columns when it wants only the number of rows.
    schema = table.select(names or table.schema.names[:1])
    if piece:
        rows = lookup.read_piece(piece, table, schema)
    else:
        rows = table.to_arrow(schema.names) if table.manifest.parts else frames.empty(schema)
    return frames.to_pandas(rows, nullable=True)[names]


def _of_order(parts: list[PartFile], order: int) -> list[PartFile]:
    return [
        file
        for file in parts
        if file.part.properties.get("order", 0) == order and "aside" not in file.part.properties
    ]
