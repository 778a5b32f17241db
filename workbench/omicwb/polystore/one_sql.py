"""Run the SQL of `Lake.sql` as a polystore query, when it names what another engine holds."""

import contextlib
import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from omicwb.clusters.resources import Resources
from omicwb.errors import UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Taxon
from omicwb.lake.catalog.lineage import INPUTS, lineage
from omicwb.lake.cluster_sql.planner import Plan
from omicwb.lake.cluster_sql.result import ClusterResult
from omicwb.lake.engine import connections, selects, syntax
from omicwb.lake.engine.syntax import Edit, Node
from omicwb.lake.facade import Lake
from omicwb.lake.fs import files
from omicwb.lake.sql import paths
from omicwb.lake.sql.query import rereadable, tables_named
from omicwb.lake.sql.views import Views
from omicwb.lake.stored import ENGINE_KINDS, LakeTable
from omicwb.polystore import results
from omicwb.polystore.islands import Rows
from omicwb.polystore.tree import Cast, Scope, Stored, Text

_SEARCH_FIELDS = "table", "query", "limit"  # as `search` takes them without names
_SEARCH_FORM = "write it like search(project.reports, 'some words'), with constants"


def _search_fields(connection: Any, call: Node) -> dict[str, Any]:
    """Turn the arguments of `search` into the fields of the text island's operation."""
    fields: dict[str, Any] = {"op": "search"}
    unnamed = iter(_SEARCH_FIELDS)
    for argument in call.get("arguments", ()):
        name, given = argument.get("name") or next(unnamed, None), argument["expression"]
        if name == "table" and "column_names" in given:
            fields[name] = ".".join(given["column_names"])
        elif name is None or syntax.of_type(given, "COLUMN_REF", "SUBQUERY"):
            raise UsageError(_SEARCH_FORM)
        else:
            value = selects.unparse(connection, selects.select([given]))
            [(fields[name.lower()],)] = connections.read_only(connection, value).fetchall()
    if not all(isinstance(fields.get(name), str) for name in ("table", "query")):
        raise UsageError(_SEARCH_FORM)
    return fields


def _span(query: str, source: Node) -> tuple[int, int]:
    """Find the bytes of a table function's call, up to its closing bracket."""
    start, depth = source["query_location"], 0
    for token in syntax.TOKEN.finditer(query.encode(), start):
        depth += {b"(": 1, b")": -1}.get(token[0], 0)
        if token[0] == b")" and not depth:
            return start, token.end()
    raise UsageError(_SEARCH_FORM)


def _searches(connection: Any, query: str, tree: Node | None) -> tuple[str, dict[str, Any]]:
    """Put a name in the place of each call of `search`, and give the fields under those names."""
    edits, searches = [], dict[str, Any]()
    for source in syntax.of_type(tree, "TABLE_FUNCTION"):
        if syntax.function_name(source["function"]) == "search":
            name = f"_search{len(searches) + 1}"
            searches[name] = _search_fields(connection, source["function"])
            text = name if "alias" in source else f"{name} AS search"
            edits.append(Edit(*_span(query, source), text))
    return syntax.edit(query, edits), searches


class AcrossEngines(ClusterResult):
    """A query that runs as `bdrel`, on the versions that were newest when it was made."""

    def __init__(
        self,
        lake: Lake,
        query: str,
        params: Sequence[Any] | Mapping[str, Any] | None,
        taxon: Taxon,
        own: Mapping[str, Any],
        resources: Resources,
        scratch: files.PathLike | None,
    ) -> None:
        self.query, self._resources, self._scratch, self._setup = query, resources, scratch, ""
        self._own_inputs = [one for rows in own.values() for one in lineage(rows).get("inputs", ())]
        prefix = syntax.explain_prefix(query)
        text = query[len(prefix) :]
        with connections.borrow(resources, scratch) as connection:
            tree = syntax.parse(connection, text)
            if params is not None or syntax.of_type(tree, "VALUE_PARAMETER"):
                text = syntax.fill(text, tree, () if params is None else params)
                tree = syntax.parse(connection, text)
            named = [*tables_named(text, tree)]
            text = paths.made_absolute(text, tree, own)
            tree = syntax.parse(connection, text)
            text, searches = _searches(connection, text, tree)
        named += [fields["table"].lower() for fields in searches.values()]
        stored = {name for name in named if "." in name} - {name.lower() for name in own}
        self._pinned = {name: lake.tables(name, taxon=taxon) for name in sorted(stored)}
        for fields in searches.values():
            if self._pinned.get(fields["table"].lower()) == []:
                raise lake.missing(fields["table"], taxon=taxon)
        self.needs_engines = bool(searches) or any(one.kind in ENGINE_KINDS for one in self.tables)
        """False if the lake can run the query alone after all."""
        if not self.needs_engines:
            return
        casts = tuple(
            Cast(Scope("text", Text(json.dumps(fields, default=str))), name)
            for name, fields in searches.items()
        )
        scope = Scope("relational", Text(prefix + text), casts)
        given = {name: rereadable(rows) for name, rows in own.items()}
        limits = {"threads": resources.threads, "memory": resources.limit, "scratch": scratch}
        self._run = results.Result(lake, query, scope, given, limits | {"taxon": taxon})
        self._run.pinned = self._pinned

    @property
    def tables(self) -> list[LakeTable]:
        """The versions that the query reads."""
        return list({one.key: one for tables in self._pinned.values() for one in tables}.values())

    @functools.cached_property
    def schema(self) -> pa.Schema:
        """The result's columns. Finding them reads what the query needs of other engines."""
        with self._in_driver() as (schema, _):
            return schema.remove_metadata()

    def _plan(self, keeps_rows: bool = False) -> Plan:
        return Plan(["it reads an array, a text or a linked table"])

    def explain(self, saved: bool = False) -> str:
        """Say that the query runs in the driver, and show what each engine does."""
        return f"{self._plan().explain()}\n{self._run.explain()}"

    @contextlib.contextmanager
    def _in_driver(self) -> Iterator[Rows]:
        with self._run.reading() as (schema, batches):
            inputs = {INPUTS: json.dumps(self.provenance["inputs"])}
            yield schema.with_metadata(schema.metadata | inputs), batches


def as_rows(lake: Lake, views: Views, stored: LakeTable) -> str:
    """Write a SELECT of an array's cells, a text's rows or a linked table, read for each scan."""
    rows = results.Result(lake, stored.id, Stored(stored.id), {stored.id: stored}, {})
    with frames.reading(rows) as (schema, _):
        return views.stream(schema, rows.batches)
