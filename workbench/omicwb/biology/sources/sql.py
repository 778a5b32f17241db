"""Write the SQL of an analysis so that a user can read it, and run it as it stands."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from omicwb.lake.engine.connections import literal

_FEW = 20  # values, which are written one by one


def listed(values: Iterable[str]) -> str:
    """Write a few texts for IN. An empty list matches nothing."""
    return f"({', '.join(map(literal, values)) or 'SELECT NULL WHERE false'})"


def _column(values: list[str | None]) -> str:
    """A long list is one text, as parsing thousands of constants takes longer than the query."""
    words = [x for x in values if x is not None and " " not in x]
    if len(values) > _FEW and len(words) == len(values):
        return f"string_split({literal(' '.join(words))}, ' ')"
    return f"{literal(values)}::VARCHAR[]"


def rows_of(rows: pa.Table) -> str:
    """Write a SELECT that gives a small table of texts."""
    columns = (f"unnest({_column(values)}) AS {name}" for name, values in rows.to_pydict().items())
    return "SELECT " + ",\n    ".join(columns)


def query(steps: Mapping[str, str], select: str) -> str:
    """Join named steps and a last SELECT into one query."""
    named = [f"{name} AS (\n    {step.strip()}\n)" for name, step in steps.items()]
    return "WITH " + ",\n".join(named) + "\n" + select.strip()
