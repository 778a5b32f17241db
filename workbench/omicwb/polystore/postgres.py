"""Use a PostgreSQL database beside the lake: link its tables, query it, and write to it."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from omicwb.errors import ConflictError, UsageError, as_list
from omicwb.lake.engine.connections import literal
from omicwb.lake.facade import Lake
from omicwb.lake.fs import files
from omicwb.lake.store import names
from omicwb.lake.stored import LakeTable
from omicwb.polystore.postgres_engine import links
from omicwb.polystore.postgres_engine.links import KIND, Linked
from omicwb.polystore.postgres_engine.native import Query, lake_names
from omicwb.polystore.postgres_engine.server import Server, gathered
from omicwb.polystore.postgres_engine.session import Session
from omicwb.polystore.results import rows_of
from omicwb.polystore.tree import Text

__all__ = ["Linked", "Query", "Server", "link", "sql", "write"]

MOST_LISTED = 20  # tables in a message


def _lake_word(table: str) -> str:
    """Spell a table's name as the lake allows."""
    word = re.sub(r"[^a-z0-9_]+", "_", table.lower())
    return word if word[0].isalpha() else f"t_{word}"


def _choose_tables(session: Session, schema: str, wanted: list[str]) -> list[str]:
    """Find the `wanted` tables of a schema in any letter case, or else all but partitions."""
    found = session.rows(
        "SELECT relname::text, relispartition FROM pg_class c JOIN pg_namespace n"
        f" ON n.oid = relnamespace WHERE nspname = {literal(schema)}"
        " AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relnatts > 0"
        " AND has_any_column_privilege(c.oid, 'SELECT') ORDER BY 1"
    )
    known = [name for name, _ in found]
    spellings = {name.lower(): name for name in known}
    chosen = [name if name in known else spellings.get(name.lower(), name) for name in wanted]
    chosen = chosen or [name for name, is_partition in found if not is_partition]
    absent = [name for name in chosen if name not in known]
    if absent or not chosen:
        missing = f"table {absent[0]}" if absent else "table"
        remedy = f"it has {', '.join(known[:MOST_LISTED])}" if known else "give --db-schema"
        raise UsageError(
            f"{session.label} has no readable {missing} in the schema {schema}; {remedy}"
        )
    return chosen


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
    links.check_names(namespace, schema, *wanted)
    lake, server = Lake(lake), Server(env, service, writable)
    namespace = namespace.lower()
    if not names.is_namespace(namespace):
        raise UsageError("a namespace is one word of letters, digits and _, such as lab")
    with server.transaction() as session:
        schema = schema or links.default_schema(session)
        chosen = _choose_tables(session, schema, wanted)
    planned: dict[names.Name, Linked] = {}
    for table in (Linked(server, schema, name) for name in chosen):
        key = links.project_name(f"{namespace}.{_lake_word(table.table)}")
        if planned.setdefault(key, table) != table:
            raise ConflictError(
                f"the tables {planned[key].table} and {table.table} would both be {key};"
                " name the tables to link, and give these two different namespaces"
            )
        old = lake.open(key)
        if old and not force and not table.is_linked_by(old):
            raise ConflictError(f"{key} exists; choose another namespace, or use --force")
    linked = []
    for key, table in planned.items():
        old = lake.open(key)
        zones = old.properties.get("zones") if old and table.is_linked_by(old) else None
        with lake.writer(key.id, mode="replace", owner=owner) as writer:
            linked.append(links.record(writer, table, zones))
    return linked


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
    rows = rows_of(lake, data)
    return links.write(Lake(lake), rows, name, env, service, schema, force, owner, provenance)


def sql(
    lake: Any,
    query: str,
    *,
    on: str | None = None,
    tables: Mapping[str, Any] | None = None,
    scratch: files.PathLike | None = None,
) -> Query:
    """Plan a read-only query in PostgreSQL's dialect, for the database of its first linked table.

    `on` names a linked namespace instead. `tables` are DataFrames or Arrow tables to query by name.
    """
    lake = Lake(lake)
    own = {name.lower(): gathered(rows, math.inf) for name, rows in (tables or {}).items()}
    used = []

    def find(name: str, at: int) -> Any:
        if name in own:
            return own[name]
        found = lake.tables(name)
        used.extend(found)
        return Linked.of(found[0]) if found[0].kind == KIND else rows_of(lake, name, scratch)

    if not isinstance(query, str):
        raise UsageError(f"a query is text, not a {type(query).__name__}")
    lake.require()
    server = links.linked_in(lake, on.lower()).server if on else None
    planned = Query(Text(query), {*own, *lake_names(query, lake)}, find, server, scratch)
    planned.inputs = used
    return planned
