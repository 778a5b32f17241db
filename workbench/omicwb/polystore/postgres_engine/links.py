"""Lake objects that stand for PostgreSQL's tables. They hold names, and never an address."""

import contextlib
import functools
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from omicwb.errors import ConflictError, InputError, StorageError, UsageError, as_list, refuse_newer
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import names
from omicwb.lake.engine.connections import identifier, literal
from omicwb.lake.facade import Lake
from omicwb.lake.fs import files
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.stored import Columns, LakeTable
from omicwb.polystore.islands import Rows
from omicwb.polystore.postgres import download, upload
from omicwb.polystore.postgres.server import Server
from omicwb.polystore.postgres.session import QueryError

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
        if stored.kind != KIND:
            raise UsageError(f"{stored.id} is not in PostgreSQL: its kind is {stored.kind}")
        link = stored.properties
        refuse_newer(stored.id, link["link_version"], LINK_VERSION)
        server = Server(link["env"], link["service"], link["writable"])
        return cls(server, link["schema"], link["table"], link.get("zones", {}))

    @property
    def sql_name(self) -> str:
        return f"{identifier(self.namespace)}.{identifier(self.table)}"

    @functools.cached_property
    def fields(self) -> pa.Schema:
        try:
            return self.server.describe(f"SELECT * FROM {self.sql_name}")
        except QueryError as error:
            raise StorageError(f"{error}; link the table again, or remove its link") from None

    @property
    def types(self) -> dict[str, str]:
        """PostgreSQL's name of each column's type, such as int8, numeric or _text."""
        return {x.name: download.type_name(x) for x in self.fields}

    @property
    def zoned(self) -> dict[str, pa.DataType]:
        return {name: pa.timestamp("us", zone) for name, zone in self.zones.items()}

    @functools.cached_property
    def schema(self) -> pa.Schema:
        """Costs a scan on the server if a NUMERIC column declares no digits."""
        kinds = {x.name: download.preferred(x, self.zoned) for x in self.fields}
        if unknown := [name for name, kind in kinds.items() if kind is None]:
            widest = "ARRAY[min({0}), max({0}), round(0, max(scale({0})))]::text[] AS {1}"
            chosen = (widest.format(f"{x}::numeric", x) for x in map(identifier, unknown))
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
        promised = self.__dict__.get("schema")
        types = {x.name: x.type for x in promised} if promised else self.zoned
        return self.server.scanning(self.sql_name, columns, types, scratch)

    def to_pandas(self, columns: Columns = None) -> "pd.DataFrame":
        with self.reading(columns) as rows:
            schema, batches = download.with_durations(rows)
            return frames.to_pandas(pa.Table.from_batches(batches, schema))


def _record(writer: "Writer", table: Linked, provenance: Any = None, **more: Any) -> LakeTable:
    server = table.server
    link = {"link_version": LINK_VERSION, "env": server.env, "service": server.service}
    link |= {"schema": table.namespace, "table": table.table, "writable": server.writable, **more}
    columns = [{"name": x, "type": y} for x, y in table.types.items()]
    content = Manifest(KIND, columns, [], link, provenance=provenance or {})
    return LakeTable(writer.key, writer.url, writer.publish(content))


def check_names(*given: str | None) -> None:
    """Refuse an address in the place of a name, before any message can repeat it."""
    if any(x and ("://" in x or "password=" in x) for x in given):
        raise UsageError(
            "an address stands where a name should; write `export LAB_DB=postgresql://...`, and"
            " then `omicwb postgres link lab --env LAB_DB`"
        )


def _project_name(name: str) -> names.Name:
    key = names.Name.of(name)
    if names.zone_of(key.namespace) != "project":
        raise UsageError(f"{key.namespace} holds fixed versions; link under a name such as lab")
    return key


def _word(table: str) -> str:
    word = re.sub(r"[^a-z0-9_]+", "_", table.lower())
    return word if word[0].isalpha() else f"t_{word}"


def _default_schema(session: Any) -> str:
    return str(session.rows("SELECT coalesce(current_schema(), 'public')::text")[0][0])


def link(
    lake: Any,
    namespace: str,
    tables: Sequence[str] | str = (),
    *,
    env: str | None = None,
    service: str | None = None,
    schema: str | None = None,
    writable: bool = False,
    force: bool = False,
    owner: str | None = None,
) -> list[LakeTable]:
    """Name a schema's tables and views, or just `tables`, as `namespace.table` in the lake.

    `env` names the environment variable that holds the address; `service`, an entry of
    ~/.pg_service.conf. `writable` allows new and temporary tables. Link again for new tables.
    """
    wanted = as_list(tables)
    check_names(namespace, schema, *wanted)
    lake, server = Lake(lake), Server(env, service, writable)
    if not names.is_namespace(namespace := namespace.lower()):
        raise UsageError("a namespace is one word of letters, digits and _, such as lab")
    with server.transaction() as session:
        schema = schema or _default_schema(session)
        found = session.rows(
            "SELECT relname::text, relispartition FROM pg_class c JOIN pg_namespace n"
            f" ON n.oid = relnamespace WHERE nspname = {literal(schema)}"
            " AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relnatts > 0"
            " AND has_any_column_privilege(c.oid, 'SELECT') ORDER BY 1"
        )
    known = [name for name, _ in found]
    chosen = [x if x in known else {y.lower(): y for y in known}.get(x.lower(), x) for x in wanted]
    chosen = chosen or [name for name, is_partition in found if not is_partition]
    if (absent := [x for x in chosen if x not in known]) or not chosen:
        raise UsageError(
            f"{server} has no readable table {''.join(x + ' ' for x in absent[:1])}in the schema"
            f" {schema}; " + (f"it has {', '.join(known[:20])}" if known else "give --db-schema")
        )
    planned: dict[names.Name, Linked] = {}
    for table in (Linked(server, schema, name) for name in chosen):
        key = _project_name(f"{namespace}.{_word(table.table)}")
        if planned.setdefault(key, table) != table:
            raise ConflictError(
                f"the tables {planned[key].table} and {table.table} would both be {key};"
                " name the tables to link, and give these two different namespaces"
            )
        old = lake.open(key)
        if old and not force and (old.kind != KIND or Linked.of(old) != table):
            raise ConflictError(f"{key} exists; choose another namespace, or use --force")
    linked = []
    for key, table in planned.items():
        old = lake.open(key)
        same = old.properties if old and old.kind == KIND and Linked.of(old) == table else {}
        with lake.writer(key.id, mode="replace", owner=owner) as writer:
            linked.append(_record(writer, table, **{x: same[x] for x in {"zones"} & set(same)}))
    return linked


def linked_in(lake: Lake, namespace: str) -> Linked:
    """A table of the one database that a namespace is linked to."""
    check_names(namespace)
    found = [Linked.of(x) for x in lake.find(zone=namespace, kind=KIND) if x.namespace == namespace]
    if len({(x.server, x.namespace) for x in found}) != 1:
        cause = "several databases or schemas" if found else "no database"
        raise UsageError(f"{namespace} is linked to {cause}; say which with --env or --service")
    return min(found, key=lambda x: x.server.writable)


def write(
    lake: Any,
    data: Any,
    name: str,
    *,
    env: str | None = None,
    service: str | None = None,
    schema: str | None = None,
    force: bool = False,
    owner: str | None = None,
    provenance: dict[str, Any] | None = None,
) -> LakeTable:
    """Copy rows, a query or a lake object to a new table in PostgreSQL, and link it as `name`.

    The database is that of `env` or `service`, or else the one that the namespace is linked to,
    if `writable`. `force` replaces a table only if it was made this way.
    """
    from omicwb.lake.ingest import lineage
    from omicwb.polystore.sources import rows_of

    check_names(name, schema)
    lake, key, data = Lake(lake), _project_name(name), rows_of(lake, data)
    if env or service:
        server = Server(env, service, writable=True)
    elif (server := (beside := linked_in(lake, key.namespace)).server).writable:
        schema = schema or beside.namespace
    else:
        raise UsageError(f"{key.namespace} is read-only; link it again with --writable")
    with (
        lake.writer(name, mode="replace" if force else "create", owner=owner) as writer,
        contextlib.ExitStack() as source,
    ):
        old, rows = lake.open(key), source.enter_context(frames.reading(data))
        with server.transaction(writing=True) as session:
            table = Linked(server, schema or _default_schema(session), key.name)
            # Only what `write` made has zones, be they none.
            if old and old.kind == KIND and "zones" in old.properties and Linked.of(old) == table:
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
        zones = {x.name: x.type.tz for x in rows[0] if getattr(x.type, "tz", None)}
        return _record(writer, table, lineage(data) | (provenance or {}), zones=zones)
