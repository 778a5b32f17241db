"""Write the SQL of an analysis so that a user can read it and run it as it stands."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from omicwb.biology.sources.sherlock import dialect_of
from omicwb.biology.sources.tables import Sources, columns_sql
from omicwb.lake.engine.connections import literal
from omicwb.lake.sql.session import open_session
from omicwb.lake.stored import LakeTable

# DuckDB parses thousands of constants more slowly than it runs a query, so more than this many
# are written as one text.
FEW_VALUES = 20
_SEPARATOR = "|"

Choice = Mapping[str, Sequence[Any]]
"""Columns, each with the values that a row may have in it."""


class _Needs(NamedTuple):
    """What a query reads of a table: the rows that meet one of `choices`, or with None, all."""

    choices: list[Choice] | None
    columns: set[str]


def _list(values: Sequence[Any], sql_type: str = "VARCHAR") -> str:
    """Write a list of texts or whole numbers, of which some may be missing."""
    list_type = f"{sql_type}[]"
    words = [str(value) for value in values if value is not None]
    can_be_joined = all(word and _SEPARATOR not in word for word in words)
    if len(values) <= FEW_VALUES or not can_be_joined:
        return f"{literal(list(values))}::{list_type}"
    text = _SEPARATOR.join("" if value is None else str(value) for value in values)
    split = f"string_split({literal(text)}, '{_SEPARATOR}')"
    if len(words) < len(values):
        split = f"[nullif(word, '') FOR word IN {split}]"
    return f"{split}::{list_type}"


def listed(values: Iterable[Any]) -> str:
    """Write the right side of an IN. An empty list matches nothing."""
    values = list(values)
    if 0 < len(values) <= FEW_VALUES:
        return f"({', '.join(map(literal, values))})"
    return f"(SELECT unnest({_list(values)}))"


def rows_of(rows: pa.Table) -> str:
    """Write a SELECT that gives a small table of texts and whole numbers."""
    columns: list[str] = []
    for name, values in rows.to_pydict().items():
        sql_type = "BIGINT" if pa.types.is_integer(rows[name].type) else "VARCHAR"
        is_first = not columns  # which sets the number of rows
        if not is_first and len(set(values)) == 1:
            columns.append(f"{literal(values[0])}::{sql_type} AS {name}")
        else:
            columns.append(f"unnest({_list(values, sql_type)}) AS {name}")
    return "SELECT " + ",\n        ".join(columns)


def union(selects: Iterable[str]) -> str:
    """Write the rows of several SELECTs as one."""
    return "\n    UNION ALL\n    ".join(select.strip() for select in selects)


def where(tests: Sequence[str]) -> str:
    """Write a WHERE that all of `tests` must pass, or nothing if there are none."""
    return "\n    WHERE " + "\n        AND ".join(tests) if tests else ""


def any_of(tests: Sequence[str]) -> str:
    """Write a test that one of `tests` passes."""
    if len(tests) == 1:
        return tests[0]
    return "(" + ("\n        OR ".join(tests) or "false") + ")"


class Query:
    """The named steps of a WITH, and the rows of the lake that they read.

    Ids are compared with COLLATE C, which tells `lake sql` to try no other letter case.
    """

    def __init__(self) -> None:
        self._steps: dict[str, str] = {}
        self._needs: dict[LakeTable, _Needs] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._steps

    def extend(self, later: "Query") -> None:
        """Add the steps of a query that goes on from this one."""
        self._steps |= later._steps
        for table, needs in later._needs.items():
            self._need(table, *needs)

    def add(self, name: str, select: str) -> str:
        """Add a step, and return its name."""
        self._steps[name] = select
        return name

    def select(
        self,
        sources: Sources,
        table: LakeTable,
        columns: Sequence[str],
        choices: list[Choice] | None = None,
    ) -> str:
        """Write a SELECT of the species' rows of a table: all, or those that meet a choice."""
        sources.record(table)
        stored = dialect_of(table).stored
        taxa = sources.taxon_columns(table)
        needed = {*map(stored, columns), *taxa}
        tests = []
        if choices is not None:
            choices = [{stored(name): choice[name] for name in choice} for choice in choices]
            needed.update(*choices)
            tests.append(any_of([_meets(table, choice) for choice in choices]))
        if taxa:
            taxon = sources.taxon
            tests.append(any_of([f"coalesce({name}::BIGINT, {taxon}) = {taxon}" for name in taxa]))
        self._need(table, choices, needed.intersection(table.schema.names))
        return f"SELECT {columns_sql(table, columns)}\n    FROM {table.id}{where(tests)}"

    def _need(self, table: LakeTable, choices: list[Choice] | None, columns: set[str]) -> None:
        """Add to what the query reads of a table."""
        earlier = self._needs.get(table, _Needs([], set()))
        either = None if choices is None or earlier.choices is None else earlier.choices + choices
        self._needs[table] = _Needs(either, earlier.columns | columns)

    def text(self, select: str) -> str:
        """Write the whole query, which ends with `select`."""
        steps = [f"{name} AS (\n    {step.strip()}\n)" for name, step in self._steps.items()]
        return "WITH " + ",\n".join(steps) + "\n" + select.strip() if steps else select.strip()

    def run(self, select: str, **earlier: pa.Table) -> pa.Table:
        """Run the query that ends with `select`. `earlier` has the rows of steps that have run."""
        with open_session() as session:
            for name, rows in earlier.items():
                session.add_rows(name, rows)
            for table, (choices, columns) in self._needs.items():
                session.add_table(table, choices, sorted(columns))
            return session.query(self.text(select))


def _meets(table: LakeTable, choice: Choice) -> str:
    tests = []
    for name, values in choice.items():
        collation = " COLLATE C" if name in table.layout.ids else ""

        tests.append(f"{name}{collation} IN {listed(values)}")
    return " AND ".join(tests)
