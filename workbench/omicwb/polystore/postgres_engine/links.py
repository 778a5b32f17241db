"""Keep the lake objects that stand for PostgreSQL's tables. They hold names, never an address."""

import contextlib
import functools
import uuid
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from omicwb.errors import InputError, StorageError, UsageError, refuse_newer
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Catalog
from omicwb.lake.catalog.lineage import lineage
from omicwb.lake.engine.connections import identifier
from omicwb.lake.fs import files
from omicwb.lake.store import names
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.stored import Columns, LakeTable
from omicwb.polystore.islands import Rows
from omicwb.polystore.postgres_engine import download, upload
from omicwb.polystore.postgres_engine.server import Server
from omicwb.polystore.postgres_engine.session import QueryError

if TYPE_CHECKING:
    import pandas as pd

    from omicwb.lake.catalog.writer import Writer

KIND = "postgres"
LINK_VERSION = 1


@dataclass(frozen=True)
class Linked:
    """A table or view as it is now: nothing of it is kept in the lake."""

    server: Server
    namespace: str
    table: str
    zones: dict[str, str] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, stored: LakeTable) -> Self:
        """Find the table that a lake object is a link to."""
        if stored.kind != KIND:
            raise UsageError(f"{stored.id} is not in PostgreSQL: its kind is {stored.kind}")
        link = stored.properties
        refuse_newer(stored.id, link["link_version"], LINK_VERSION)
        server = Server(link["env"], link["service"], link["writable"])
        return cls(server, link["schema"], link["table"], link.get("zones", {}))

    def is_linked_by(self, stored: LakeTable) -> bool:
        """Tell whether a lake object is a link to this table."""
        return stored.kind == KIND and self.of(stored) == self

    @property
    def sql_name(self) -> str:
        """The table's quoted name on the server."""
        return f"{identifier(self.namespace)}.{identifier(self.table)}"

    @functools.cached_property
    def fields(self) -> pa.Schema:
        """The columns, as the driver describes them."""
        try:
            return self.server.describe(f"SELECT * FROM {self.sql_name}")
        except QueryError as error:
            raise StorageError(f"{error}; link the table again, or remove its link") from None

    @property
    def types(self) -> dict[str, str]:
        """PostgreSQL's name of each column's type, such as int8, numeric or _text."""
        return {column.name: download.type_name(column) for column in self.fields}

    @property
    def zoned(self) -> dict[str, pa.DataType]:
        """The types of the columns whose time zones the link remembers."""
        return {name: pa.timestamp("us", zone) for name, zone in self.zones.items()}

    @functools.cached_property
    def schema(self) -> pa.Schema:
        """The columns as a read gives them. It costs a scan if a NUMERIC declares no digits."""
        kinds = {column.name: download.preferred(column, self.zoned) for column in self.fields}
        if unknown := [name for name, kind in kinds.items() if kind is None]:
            widest = "ARRAY[min({0}), max({0}), round(0, max(scale({0})))]::text[] AS {1}"
            chosen = (widest.format(f"{name}::numeric", name) for name in map(identifier, unknown))
            with self.server.transaction() as session:
                [row] = session.rows(f"SELECT {', '.join(chosen)} FROM {self.sql_name}")
            for name, texts in zip(unknown, row, strict=True):
                kinds[name] = pa.decimal128(download.DIGITS)
                with contextlib.suppress(InputError):  # only a read of this column is refused
                    kinds[name] = download.decimal_for(name, [frames.array(texts, pa.string())])
        return pa.schema(kinds)

    def reading(
        self, columns: Columns = None, scratch: files.PathLike | None = None
    ) -> contextlib.AbstractContextManager[Rows]:
        """Scan the table, and give its schema and its batches."""
        promised = self.__dict__.get("schema")
        types = {column.name: column.type for column in promised} if promised else self.zoned
        return self.server.scanning(self.sql_name, columns, types, scratch)

    def to_pandas(self, columns: Columns = None) -> "pd.DataFrame":
        """Read the table, or some of its columns, into a DataFrame."""
        with self.reading(columns) as rows:
            schema, batches = download.with_durations(rows)
            return frames.to_pandas(pa.Table.from_batches(batches, schema))


def record(
    writer: "Writer", table: Linked, zones: dict[str, str] | None, provenance: Any = None
) -> LakeTable:
    """Commit the link to a table. Only a table that `write` made has `zones`, be they none."""
    link: dict[str, Any] = {
        "link_version": LINK_VERSION,
        "env": table.server.env,
        "service": table.server.service,
        "schema": table.namespace,
        "table": table.table,
        "writable": table.server.writable,
    }
    if zones is not None:
        link["zones"] = zones
    columns = [{"name": name, "type": kind} for name, kind in table.types.items()]
    content = Manifest(KIND, columns, [], link, provenance=provenance or {})
    return LakeTable(writer.key, writer.url, writer.publish(content))


def check_names(*given: str | None) -> None:
    """Refuse an address in the place of a name, before any message can repeat it."""
    if any(name and ("://" in name or "password=" in name) for name in given):
        raise UsageError(
            "an address stands where a name should; write `export LAB_DB=postgresql://...`, and"
            " then `omicwb postgres link lab --env LAB_DB`"
        )


def project_name(name: str) -> names.Name:
    """Read a link's name, which must be in the project zone."""
    key = names.Name.of(name)
    if names.zone_of(key.namespace) != "project":
        raise UsageError(f"{key.namespace} holds fixed versions; link under a name such as lab")
    return key


def default_schema(session: Any) -> str:
    """Ask the server which schema a bare table name means."""
    return str(session.rows("SELECT coalesce(current_schema(), 'public')::text")[0][0])


def linked_in(lake: Catalog, namespace: str) -> Linked:
    """Find a table of the one database that a namespace is linked to."""
    check_names(namespace)
    stored = lake.find(zone=namespace, kind=KIND)
    found = [Linked.of(link) for link in stored if link.namespace == namespace]
    if len({(table.server, table.namespace) for table in found}) != 1:
        cause = "several databases or schemas" if found else "no database"
        raise UsageError(f"{namespace} is linked to {cause}; say which with --env or --service")
    return min(found, key=lambda table: table.server.writable)


def write(
    lake: Catalog,
    data: Any,
    name: str,
    env: str | None = None,
    service: str | None = None,
    schema: str | None = None,
    force: bool = False,
    owner: str | None = None,
    provenance: dict[str, Any] | None = None,
) -> LakeTable:
    """Copy rows to a new table in PostgreSQL, and link it. `postgres.write` has the rules."""
    check_names(name, schema)
    key = project_name(name)
    if env or service:
        server = Server(env, service, writable=True)
    else:
        beside = linked_in(lake, key.namespace)
        server, schema = beside.server, schema or beside.namespace
    if not server.writable:
        raise UsageError(f"{key.namespace} is read-only; link it again with --writable")
    with (
        lake.writer(name, mode="replace" if force else "create", owner=owner) as writer,
        contextlib.ExitStack() as source,
    ):
        old, rows = lake.open(key), source.enter_context(frames.reading(data))
        with server.transaction(writing=True) as session:
            table = Linked(server, schema or default_schema(session), key.name)
            if old and table.is_linked_by(old) and "zones" in old.properties:  # we made it
                # The rows may come from the old table, whose reader would block its DROP for ever.
                draft = Linked(server, table.namespace, f"omicwb_{uuid.uuid4().hex}")
                upload.load(session, rows, draft.namespace, draft.table)
                source.close()
                session.execute(
                    f"DROP TABLE IF EXISTS {table.sql_name};"
                    f" ALTER TABLE {draft.sql_name} RENAME TO {identifier(table.table)}"
                )
            else:
                upload.load(session, rows, table.namespace, table.table)
            session.execute("COMMIT")
        zoned = [column for column in rows[0] if getattr(column.type, "tz", None)]
        zones = {column.name: column.type.tz for column in zoned}
        return record(writer, table, zones, lineage(data) | (provenance or {}))
