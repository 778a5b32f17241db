"""Which queries are split, and that each gives what one DuckDB does. Tasks run on threads."""

import contextlib
import itertools
import os
import re

import duckdb
import pytest
from hypothesis import assume, event, given, settings
from hypothesis import strategies as st

import sql_checks
from omicwb.lake.cluster_sql import allowed
from sql_checks import where_it_runs


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    with sql_checks.tiny_limits(on_threads=True):
        yield sql_checks.standard_twins(tmp_path_factory.mktemp("lake"))


def in_project(query):
    return query.replace("@", "project.")


BY_PARTS = [
    "SELECT id, k + 1, s, s FROM @a WHERE x > 0",
    "SELECT id, unnest(l) FROM @a WHERE g = 1",
    "SELECT a.id, u FROM @a, unnest(a.l) AS v(u)",
    "SELECT count(*), count(k), sum(k), avg(d), sum(d), min(s), max(t), stddev(x) FROM @a",
    "SELECT count(*), sum(k), count(DISTINCT s), min(l) FROM @a WHERE x > 100",
    "SELECT g, sum(n)::VARCHAR, avg(n), corr(x, k), bool_or(x > 0) FROM @a GROUP BY g",
    "SELECT g, count(DISTINCT s), sum(DISTINCT k) FILTER (x > 0), count(*) FROM @a GROUP BY 1",
    "SELECT lower(s) AS s, count(*) AS n FROM @a GROUP BY lower(s) HAVING sum(k) > 3",
    "SELECT k % 3 AS r, r * 2, count(*) AS m FROM @a WHERE r > 0 GROUP BY r HAVING m > 1",
    "SELECT a.g, -g, 5, arg_max(s, id) FROM @a GROUP BY ALL",
    "SELECT 2, count(*) FROM @a WHERE x > 100 GROUP BY ALL",
    "SELECT 2, count(*) FROM @a WHERE x > 100 GROUP BY 1",
    "SELECT g, rank() OVER (ORDER BY sum(k)) FROM @a GROUP BY g",
    "SELECT g AS _c1, count(*) AS _c0 FROM @a GROUP BY g HAVING g > 0",
    "SELECT t::DATE, count(*) FROM @a GROUP BY ALL",
    "SELECT DISTINCT g, s FROM @a",
    "SELECT * FROM @a JOIN @small USING (k)",
    "SELECT count(*), count(small.id) FROM @a LEFT JOIN @small ON a.k < small.k",
    "SELECT count(*) FROM @small RIGHT JOIN @a USING (k)",
    "SELECT id FROM @a ANTI JOIN @small USING (k)",
    "SELECT id FROM @a WHERE k NOT IN (SELECT k FROM @small)",
    "SELECT id FROM @a WHERE k NOT IN (SELECT k FROM @none)",
    "SELECT id, (SELECT max(x) FROM @small WHERE small.g = a.g) FROM @a WHERE g > 0",
    "WITH w(z) AS (SELECT k FROM @a WHERE g = 1) SELECT z, count(*) FROM w GROUP BY z",
    "WITH w AS (SELECT g, count(*) m FROM @a GROUP BY g) SELECT * FROM w, w AS v WHERE w.m > v.m",
    "SELECT median(m) FROM (SELECT k, count(*) AS m FROM @a GROUP BY k)",
    "SELECT count(*) FROM @a UNION ALL SELECT max(k) FROM @b",
    "SELECT g FROM @a GROUP BY g HAVING count(*) > (SELECT count(*) / 4 FROM @b)",
]
BY_SHUFFLE = [
    *(f"SELECT a.id, b.id FROM @a {kind} JOIN @b ON a.k = b.k" for kind in ("LEFT", "FULL")),
    "SELECT k, count(*) FROM @a FULL JOIN @c USING (k) GROUP BY k",
    "SELECT id FROM @a ANTI JOIN @b USING (k)",
    "SELECT * FROM @a JOIN @b USING (s, g)",
    "SELECT count(*) FROM @a one, @a other WHERE one.k = other.id",
    "SELECT count(*) FROM @a, @b, @c WHERE a.k = c.k AND c.k = b.k",
    "SELECT id FROM @a WHERE NOT EXISTS (SELECT 1 FROM @b WHERE b.k = a.k AND b.g <> a.g)",
    "SELECT id FROM @a WHERE x < (SELECT avg(x) FROM @b WHERE b.k = a.k)",
    "SELECT id FROM @a WHERE k IN (SELECT k FROM @b GROUP BY k HAVING count(*) > 2)",
]
IN_DRIVER = {
    "SELECT count(*) FROM @small": "too few rows",
    "SELECT count(*) FROM @a WHERE id = 3": "too few rows",
    "SELECT * FROM @a": "all of its rows",
    "SELECT id FROM @a WHERE g = 1 LIMIT 3": "no ORDER BY",
    "SELECT id, row_number() OVER (ORDER BY id) FROM @a WHERE g = 1": "window",
    "SELECT median(k), list(id ORDER BY id) FROM @a": "median",
    "SELECT count(*) FROM @a WHERE random() < 2": "random",
    "SELECT count(*) FROM @a WHERE t < now()": "now",
    "SELECT count(*) FROM @a WHERE t < current_date": "time",
    "SELECT count(*) FROM @a USING SAMPLE 7": "sample",
    "SELECT count(DISTINCT s COLLATE NOCASE) FROM @a": "COLLATE",
    "SELECT g, count(*) FROM @a GROUP BY ROLLUP (g)": "grouping sets",
    "SELECT g, count(DISTINCT k) FROM @a GROUP BY ALL HAVING k > 1": "GROUP BY ALL",
    "SELECT 1 FROM @a GROUP BY ()": "grouping sets",
    "SELECT DISTINCT ON (g) g, id FROM @a ORDER BY g, id": "DISTINCT ON",
    "SELECT count(*) FROM @small LEFT JOIN @a USING (k)": "LEFT JOIN needs all",
    "SELECT count(*) FROM @a FULL JOIN @small USING (k)": "FULL JOIN needs all",
    "SELECT count(*) FROM @small SEMI JOIN @a USING (k)": "SEMI JOIN needs all",
    "SELECT count(*) FROM @a WHERE k NOT IN (SELECT k FROM @b)": "needs all of project.b",
    "SELECT count(k IN (SELECT k FROM @b)) FROM @a": "needs all of project.b",
    "SELECT count(*) FROM @a JOIN @b ON a.k < b.k": "no one key",
    "SELECT count(*) FROM @a JOIN @b ON a.k IS NOT DISTINCT FROM b.k": "no one key",
    "SELECT count(*) FROM @a JOIN @b ON a.k = b.x": "no one key",
    "SELECT count(*) FROM @a JOIN @b ON a.k = b.k OR a.g = b.g": "no one key",
    "SELECT count(*) FROM @a, @b, @c WHERE a.k = b.k AND b.g = c.g": "no one key",
    "SELECT count(*) FROM @a WHERE EXISTS (FROM @b WHERE k = b.k)": "no one key",
    "SELECT count(*) FROM @a POSITIONAL JOIN @small": "POSITIONAL",
    "SELECT count(*) FROM @a JOIN (FROM @small ORDER BY id LIMIT 3) USING (k)": "LIMIT",
    "SELECT (SELECT sum(a.k)) FROM @a WHERE g = 1": "aggregate the columns",
    "SELECT g, count(*) AS k FROM @a GROUP BY g, k HAVING k > 2": "several columns",
    "SELECT g AS user, count(*) FROM @a WHERE user > '0' GROUP BY g": "several things",
    "SELECT max(to_hours(k))::VARCHAR FROM @a": "INTERVAL",
    "SELECT unnest(l), count(*) FROM @a GROUP BY l": "unnest",
}
IN_ORDER = {
    "SELECT id, s FROM @a WHERE g = 1": "parts",
    "SELECT id FROM @a ORDER BY x DESC NULLS FIRST, -id LIMIT 7 OFFSET 9": "parts",
    "SELECT -id AS id FROM @a ORDER BY id LIMIT 4": "parts",
    "SELECT -id AS id FROM @a ORDER BY id + 0 LIMIT 4": "parts",
    "SELECT DISTINCT g, k FROM @a ORDER BY ALL DESC LIMIT 5": "parts",
    "SELECT id FROM @a WHERE g > 0 ORDER BY k, 1 LIMIT 20%": "parts",
    "SELECT k, sum(id) AS id FROM @a GROUP BY k ORDER BY id, min(a.id) LIMIT 5": "parts",
    "SELECT a.k FROM @a FULL JOIN @b USING (k) ORDER BY k DESC, a.id, b.id LIMIT 30": "shuffle",
    "SELECT a.* FROM @a FULL JOIN @b USING (k) ORDER BY k DESC, a.id, b.id LIMIT 30": "shuffle",
    "SELECT v.k FROM (SELECT id AS k, {'k': -id} AS v FROM @a) ORDER BY k LIMIT 3": "driver",
    "SELECT id FROM (FROM @a ORDER BY -id) WHERE g = 1": "driver",
    "SELECT * REPLACE (-id AS id) FROM @a ORDER BY id LIMIT 3": "parts",
}


@pytest.mark.parametrize("query", BY_PARTS + BY_SHUFFLE)
def test_split_queries(twins, query):
    answer = twins.check(in_project(query))
    assert where_it_runs(answer) == ("parts" if query in BY_PARTS else "shuffle"), answer.explain()


@pytest.mark.parametrize("query", IN_DRIVER)
def test_the_rest_stays_in_the_driver_with_a_reason(twins, query):
    explanation = twins.lake.sql(in_project(query)).explain()
    assert explanation.startswith("The query runs in the driver, because")
    assert IN_DRIVER[query] in explanation


@pytest.mark.parametrize("query", IN_ORDER)
def test_order_of_rows(twins, query):
    answer = twins.check(in_project(query), ordered=True)
    assert where_it_runs(answer) == IN_ORDER[query], answer.explain()


def test_every_mergeable_aggregate_of_every_type(twins):
    values = ["k", "x", "d::DECIMAL(30, 9)", "s", "x > 0"]
    calls = [f"{name}({value})" for name in ("min", "max", "count") for value in ("t", "l")]
    for name, value in itertools.product(sorted(allowed.MERGEABLE - {"count_star"}), values):
        takes_two = re.match("arg|m.._by|co[rv]|regr", name)
        call = f"{name}({value}, id)" if takes_two else f"{name}({value})"
        with contextlib.suppress(duckdb.BinderException):
            twins.duck.sql(f"SELECT {call} FROM project.a")
            calls.append(call)
    answer = twins.check(f"SELECT g, {', '.join(calls)} FROM project.a GROUP BY g ORDER BY g", True)
    assert where_it_runs(answer) == "parts", answer.explain()


TABLES = ["@a", "@b", "@c", "@small", "@a", "@b", "@small", "@none"]
DERIVED = [
    "(SELECT * FROM {} WHERE g <> 1)",
    "(SELECT id, g AS k, k AS g, s, x, d FROM {})",
    "(SELECT id, k + 1 AS k, g, s, x, d FROM {})",
    "(SELECT * REPLACE (g AS k) FROM {})",
    "(SELECT min(id) AS id, k, max(g) g, min(s) s, sum(x) x, sum(d) d FROM {} GROUP BY k)",
    "(SELECT u.id, v.k, u.g, u.s, v.x, v.d FROM {} u LEFT JOIN @b v ON u.k = v.k AND u.id < v.id)",
]
JOINS = ["", "", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", "comma"]
VALUES = ["{}.k", "{}.g", "{}.s", "{}.x", "{}.d", "{}.k % 3", "upper({}.s)", "coalesce({}.g, 9)"]
TESTS = [
    "{0}.x > 0",
    "{0}.k IS NULL",
    "{0}.id BETWEEN 3 AND 50",
    "{0}.s IN ('a', '')",
    "{0}.k IN (SELECT k FROM {1} WHERE x > 0)",
    "{0}.k NOT IN (SELECT k FROM {1} WHERE g = 2)",
    "({0}.k IN (SELECT k FROM {1})) IS NULL",
    "EXISTS (SELECT 1 FROM {1} z WHERE z.k = {0}.k AND z.id > {0}.id)",
    "NOT EXISTS (SELECT 1 FROM {1} z WHERE k = {0}.k AND x > 0)",
    "{0}.g < (SELECT count(*) FROM {1} z WHERE z.s = {0}.s AND z.g = {0}.g)",
    "{0}.x >= (SELECT max(x) FROM {1})",
]
AGGREGATES = [
    "count(*)",
    "count({0}.s)",
    "sum({0}.k)",
    "avg({0}.x)",
    "sum({0}.d) + 1",
    "min({0}.s)",
    "var_pop({0}.g)",
    "count(DISTINCT {0}.k)",
    "sum(DISTINCT {0}.d)",
    "max({0}.x) FILTER ({0}.g = 1)",
    "count(DISTINCT {0}.s) FILTER ({0}.x > 0)",
]


@st.composite
def queries(draw):
    """Make a query, and tell whether its rows have one order."""

    def pick(options):
        return draw(st.sampled_from(options))

    def some(make, least, most):
        return [make() for _ in range(draw(st.integers(least, most)))]

    def source(alias):
        return f"{pick(['{}'] * 18 + DERIVED).format(pick(TABLES))} AS {alias}"

    visible, tables, tests = ["p"], source("p"), []
    for alias in ["q", "r"][: draw(st.integers(0, 2))]:
        kind, keys = pick(JOINS), pick([["k"], ["k"], ["s", "g"], ["k", "g"], ["id"]])
        equal = " AND ".join(f"{pick(visible)}.{key} = {alias}.{key}" for key in keys)
        if kind == "comma":
            tables += f", {source(alias)}"
            tests.append(equal)
        else:
            on = pick(
                [f"ON {equal}", f"ON {equal} AND {alias}.x > 0", f"USING ({', '.join(keys)})"]
            )
            tables += f" {kind} JOIN {source(alias)} {on}"
        visible += [] if kind in ("SEMI", "ANTI") else [alias]
    tests += some(lambda: pick(TESTS).format(pick(visible), pick(TABLES)), 0, 2)
    is_grouped = draw(st.booleans())
    values = some(lambda: pick(VALUES).format(pick(visible)), 0 if is_grouped else 1, 2)
    items = values + some(lambda: pick(AGGREGATES).format(pick(visible)), 1, 3) * is_grouped
    aliases = ["", "", " AS k", " AS g", " AS other"]
    query = f"SELECT {pick(['', '', 'DISTINCT'])} {', '.join(x + pick(aliases) for x in items)}"
    query += f" FROM {tables}" + (f" WHERE {' AND '.join(tests)}" if tests else "")
    if is_grouped:
        query += f" GROUP BY {pick(['ALL', ', '.join(values)])}" if values else ""
        query += pick(["", "", " HAVING count(*) > 1", " HAVING max(p.g) > 0", " HAVING k > 1"])
    if is_ordered := draw(st.booleans()):
        first = pick([[], [], ["k DESC"], ["g"], ["other NULLS FIRST"], ["k + 1"], items[:1]])
        query += f" ORDER BY {', '.join(first + [str(at + 1) for at in range(len(items))])}"
        query += pick(["", " LIMIT 5", " LIMIT 4 OFFSET 3"])
    return in_project(query), is_ordered


@settings(max_examples=int(os.environ.get("OMICWB_TEST_EXAMPLES", 25)))
@given(queries())
def test_any_query_gives_what_one_duckdb_does(twins, drawn):
    query, is_ordered = drawn
    try:
        twins.duck.sql(query)
    except duckdb.BinderException:
        assume(False)
    event(where_it_runs(twins.check(query, is_ordered)))
