"""Write a mapping as SQL that a user can take.

A mapping runs as the look-ups of `links`, which end before DuckDB has planned a query. The SQL is
told what each input was found as, and follows the same routes from there.
"""

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.arrays import among, distinct, numbers, texts
from omicwb.biology.ids.links import Route, joins_genes
from omicwb.biology.ids.search import Search
from omicwb.biology.sources.sql import Query, rows_of, union, where

_FLAGS = ["ambiguous", "date", "empty"]  # the statuses that a count of outputs does not tell
_LAST_RESORT = 99  # the priority of a way through a protein of several genes

_FIRST_STEP = """
    SELECT number, link.output, NULL::VARCHAR AS via, false AS is_shared
    FROM {matches} matched JOIN {link} link ON link.found = matched.found COLLATE C{where}
"""
_NEXT_STEP = """
    SELECT number, link.output, protein.output AS via, {is_shared} AS is_shared
    FROM {proteins} protein JOIN {link} link ON {link_key} = {protein_key}
    -- A protein's own spelling or isoform hides the others.
    QUALIFY ({is_exact})
        OR NOT bool_or({is_exact}) OVER (PARTITION BY number, protein.output)
"""
_SHARED = """
    -- The proteins that one table gives to several genes.
    SELECT {key} FROM {link} GROUP BY {key}, table_number HAVING count(DISTINCT output) > 1
"""
_REVIEWED = """
    -- An unreviewed entry is named after its accession.
    SELECT upper(found) FROM {link} WHERE upper(found) != split_part(upper(output), '_', 1)
"""
_BEST_ROUTE = """
    -- The first route that leads on, if possible through a protein that no other gene has.
    SELECT number, {output} AS output, via FROM (
    {routes}
    )
    QUALIFY priority = min(priority) OVER (PARTITION BY number)
"""
_MAPPED = """
    SELECT * REPLACE (coalesce(via, dead_end) AS via),
        coalesce(flag, CASE count(output) OVER (PARTITION BY number)
            WHEN 0 THEN 'unmapped' WHEN 1 THEN 'mapped' ELSE 'multiple' END) AS status
    FROM inputs LEFT JOIN {outputs} USING (number)
"""
_ONE_PER_INPUT = """
    SELECT * REPLACE (if(outputs > 1, NULL, output) AS output, if(outputs > 1, NULL, via) AS via)
    FROM (SELECT *, count(*) OVER (PARTITION BY number) AS outputs FROM mapped)
    QUALIFY row_number() OVER (PARTITION BY number ORDER BY output) = 1
"""


def key_of(column: str, id_type: str) -> str:
    """Write SQL for what an id is looked up by: its capitals, and for an isoform its entry."""
    if id_type == "uniprot":
        column = f"split_part({column}, '-', 1)"
    return f"upper({column})"


class _Routes:
    """Adds the steps that follow the routes of one search."""

    def __init__(self, query: Query, prefix: str, search: Search) -> None:
        self._query, self._prefix = query, prefix
        self._links, self._to = search.links, search.to

    def _add(self, name: str, select: str) -> str:
        return self._query.add(self._prefix + re.sub(r"\W", "_", name), select)

    def _link(self, source: str, to: str) -> str:
        """Add a step for all tables' links between two types."""
        selects = []
        for number, link in enumerate(self._links.between[source, to], 1):
            found, output = link.start, link.end
            if link.needs_capitals(found, source):
                found = f"upper({found})"
            if link.needs_capitals(output, to):
                output = f"upper({output})"
            types = {name: [id_type] for name, id_type in link.where.items()}
            columns = [link.start, link.end]
            rows = self._query.select(self._links.sources, link.table, columns, [types])
            selects.append(
                f"SELECT {found} AS found, {output} AS output, {number} AS table_number\n"
                f"    FROM ({rows})"
            )
        return self._add(f"{source}_to_{to}", union(selects))

    def _review_tests(self, column: str, id_type: str) -> list[str]:
        if id_type != "uniprot" or not self._links.only_reviewed:
            return []
        link = self._link("uniprot", "uniprot_entry")
        reviewed = self._add("reviewed", _REVIEWED.format(link=link))
        return [f"{key_of(column, id_type)} IN (FROM {reviewed})"]

    def _is_shared(self, route: Route, hub: str) -> str:
        tests = ["protein.is_shared"]
        if joins_genes(route):
            for id_type in self._links.telling_types(hub, (route[0], route[-1])):
                select = _SHARED.format(key=key_of("found", hub), link=self._link(hub, id_type))
                shared = self._add(f"{hub}_of_several_{id_type}", select)
                tests.append(f"{key_of('protein.output', hub)} IN (FROM {shared})")
        return "\n        OR ".join(tests)

    def _next_step(self, route: Route, hub: str, to: str, proteins: str) -> str:
        protein_key = key_of("protein.output", hub)
        is_exact = "link.found = protein.output COLLATE C"
        if hub == "uniprot":
            is_exact = f"upper(protein.output) IN (upper(link.found), {protein_key})"
        select = _NEXT_STEP.format(
            proteins=proteins,
            link=self._link(hub, to),
            link_key=key_of("link.found", hub),
            protein_key=protein_key,
            is_exact=is_exact,
            is_shared=self._is_shared(route, hub),
        )
        tests = self._review_tests("output", to)
        return f"SELECT * FROM ({select}    ){where(tests)}" if tests else select

    def _follow(self, route: Route, matches: str) -> str:
        source, first_stop = route[:2]
        link = self._link(source, first_stop)
        tests = self._review_tests("link.found", source)
        tests += self._review_tests("link.output", first_stop)
        name = f"by_{source}_{first_stop}"
        step = self._add(name, _FIRST_STEP.format(matches=matches, link=link, where=where(tests)))
        for hub, to in itertools.pairwise(route[1:]):
            name += f"_{to}"
            step = self._add(name, self._next_step(route, hub, to, step))
        return step

    def outputs(self, id_type: str, hits: pa.Table) -> str | None:
        """Add the steps for the inputs that were found as one type, and return the last, if any."""
        if id_type == self._to:
            hits = hits.filter(hits["output"].is_valid())
            rows = rows_of(_numbered(hits, "output", "via"))
            return self._add(f"already_{id_type}", rows)
        routes = self._links.routes(id_type, self._to)
        if not routes:
            return None
        matches = self._add(f"found_as_{id_type}", rows_of(_numbered(hits, "found")))
        selects = [
            f"SELECT *, if(is_shared, {_LAST_RESORT}, {priority}) AS priority"
            f" FROM {self._follow(route, matches)}"
            for priority, route in enumerate(routes, 1)
        ]
        output = key_of("output", "uniprot") if self._to == "uniprot" else "output"
        return self._add(
            f"from_{id_type}", _BEST_ROUTE.format(output=output, routes=union(selects))
        )


def _numbered(rows: pa.Table, *columns: str) -> pa.Table:
    """List the distinct values of some columns, after each input's `number`."""
    return distinct(rows.select(["row", *columns]), "row", *columns).rename_columns(
        {"row": "number"}
    )


def add_outputs(query: Query, prefix: str, search: Search) -> str:
    """Add the steps that give each input's `number`, `output` and `via`. Return the last one."""
    routes, attempts = _Routes(query, prefix, search), search.best_attempts()
    steps = []
    for id_type in dict.fromkeys(attempt.id_type for attempt in attempts):
        hits = pa.concat_tables(hits for tried, hits in attempts if tried == id_type)
        if step := routes.outputs(id_type, hits):
            steps.append(f"FROM {step}")
    no_rows = "SELECT 0 AS number, '' AS output, '' AS via WHERE false"
    select = f"""
    SELECT number, output, min(via) AS via
    FROM ({union(steps) or no_rows})
    GROUP BY number, output"""
    return query.add(f"{prefix}outputs", select)


def add_certain(query: Query, outputs: str, certain_rows: pa.Table) -> str:
    """Add a step for the `number`, `input` and `output` of the inputs that are not ambiguous."""
    inputs = query.add(f"{outputs}_inputs", rows_of(_numbered(certain_rows, "input")))
    select = f"SELECT number, input, output FROM {outputs} JOIN {inputs} USING (number)"
    return query.add(f"{outputs}_certain", select)


def finished(query: Query, outputs: str, rows: pa.Table, unique: bool) -> str:
    """Write the whole query for the mapped `rows`, whose outputs are in the step `outputs`."""
    inputs = rows.filter(np.diff(numbers(rows["row"]), prepend=-1) > 0)
    is_flagged = among(inputs["status"], texts(_FLAGS))
    described = {
        "number": inputs["row"],
        **{name: inputs[name] for name in ("input", "input_type", "match", "note")},
        "flag": pc.if_else(is_flagged, inputs["status"], None),
        "dead_end": pc.if_else(inputs["output"].is_null(), inputs["via"], None),
    }
    query.add("inputs", rows_of(pa.table(described)))
    last = query.add("mapped", _MAPPED.format(outputs=outputs))
    if unique:
        last = query.add("one_per_input", _ONE_PER_INPUT)
    columns = [name for name in rows.column_names if name != "row"]
    return query.text(f"SELECT {', '.join(columns)}\nFROM {last}\nORDER BY number, output")
