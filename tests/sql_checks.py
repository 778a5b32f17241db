"""Compare SQL on a cluster with plain DuckDB, on tables that are tiny but count as large."""

import contextlib
import datetime
import decimal
import random
import types

import duckdb
import pyarrow as pa
import pytest

import omicwb as ow
from omicwb.lake.cluster_sql import result, sources
from omicwb.lake.layout import Layout

SMALL_ROWS = 20


@contextlib.contextmanager
def tiny_limits(small_rows=SMALL_ROWS, task_rows=SMALL_ROWS, on_threads=False):
    """`on_threads` runs the workers' tasks in this process, which is far quicker to start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "SMALL_ROWS", small_rows)
        patch.setattr(result, "TASK_ROWS", task_rows)
        if on_threads:
            patch.setattr(result, "current", types.SimpleNamespace(client=lambda: True))
        yield


def simulated(rows, seed, key_type):
    """Make rows with many nulls, repeated keys, and values at the ends of their types."""
    rng = random.Random(seed)
    least = 0 if pa.types.is_unsigned_integer(key_type) else -2

    def column(values, kind):
        return pa.array([rng.choice([None, *values]) for _ in range(rows)], kind)

    days = [datetime.datetime(2020, 1, day, 23, tzinfo=datetime.UTC) for day in (1, 2, 31)]
    return pa.table(
        {
            "id": pa.array(range(rows), pa.int64()),
            "k": column(range(least, 14 + seed), key_type),
            "g": column(range(3), pa.int8()),
            "s": column(["", "a", "A", "b", "é", "1", "01"], pa.string()),
            "n": column([0, 1, -1, 7, 2**63 - 1, -(2**63)], pa.int64()),
            "x": column([0.0, 0.5, -2.25, 8.0], pa.float64()),
            "d": column(map_decimals("0.10", "-3.33", "9999999.99"), pa.decimal128(9, 2)),
            "t": column(days, pa.timestamp("us", "UTC")),
            "l": column([[], [1], [2, None, 3]], pa.list_(pa.int32())),
        }
    )


def map_decimals(*texts):
    return [decimal.Decimal(text) for text in texts]


class Twins:
    """The same tables in a lake and in plain DuckDB."""

    def __init__(self, url):
        self.lake, self.duck = ow.Lake(url), duckdb.connect(config={"threads": 1})
        self.duck.execute("CREATE SCHEMA project")

    def add(self, name, rows, **options):
        options.setdefault("layout", Layout(group_rows=5, part_rows=10))
        self.lake.save(rows, f"project.{name}", progress=False, **options)
        self.duck.from_arrow(rows).create(f"project.{name}")
        return self

    def check(self, query, ordered=False):
        """Assert that both give the same names, types and rows."""
        expected = self.duck.sql(query)
        answer = self.lake.sql(query, progress=False)
        rows = answer.arrow()
        assert rows.schema.names == expected.columns
        assert rows.schema.equals(answer.schema)
        same_rows(rows, expected.to_arrow_table(), ordered)
        return answer


def standard_twins(url):
    twins = Twins(url)
    twins.add("a", simulated(60, 0, pa.int32())).add("b", simulated(45, 3, pa.int64()))
    twins.add("c", simulated(30, 5, pa.uint16()), layout=Layout(format="orc", part_rows=10))
    return twins.add("small", simulated(8, 1, pa.int32())).add("none", simulated(0, 1, pa.int32()))


def _comparable(value):
    if isinstance(value, decimal.Decimal) and value == value.to_integral():
        return int(value)
    return value + 0.0 if isinstance(value, float) else value  # which drops the sign of a zero


def same_rows(one, other, ordered=False):
    """Assert that two tables have the same rows, but for the rounding of floats."""

    def rounded(row):
        return repr([round(value, 6) + 0.0 if type(value) is float else value for value in row])

    def listed(table):
        columns = (map(_comparable, column.to_pylist()) for column in table.columns)
        rows = list(zip(*columns, strict=True))
        return rows if ordered else sorted(rows, key=rounded)

    assert len(one) == len(other)
    for row, expected in zip(listed(one), listed(other), strict=True):
        for value, wanted in zip(row, expected, strict=True):
            if type(wanted) is float:
                wanted = pytest.approx(wanted, rel=1e-9, abs=1e-9, nan_ok=True)
            assert value == wanted, (row, expected)


def where_it_runs(answer):
    """Give `parts`, `places`, `shuffle` or `driver`."""
    text = answer.explain()
    signs = {"shuffle": "workers shuffle", "places": "' places", "parts": "share out the parts"}
    return next((name for name, sign in signs.items() if sign in text), "driver")
