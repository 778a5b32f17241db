"""How near the planner's choice is to the best plan, on queries that it was not trained on.

python benchmarks/planner.py FOLDER [ROWS [FAMILY...]]

The data is simulated. Each family is trained on its first query. Its other queries have other
constants, columns and aggregates; every plan of each is timed from its text to its last row, with
planning. The untrained plan has all pushdowns, and is what the planner's own rules choose.

A PostgreSQL server is started for the run, unless PLANNER_DB has the address of an empty database.
"""

import contextlib
import os
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import omicwb as ow
import timing
from omicwb.polystore.planning import planner

servers = timing.servers()

READINGS = """
CREATE UNLOGGED TABLE IF NOT EXISTS readings_{0} AS
SELECT i AS id, abs(hashint4(i)) % 1000 AS station, abs(hashint4(-i)) % 200000 AS taxon,
    abs(hashint4(i + 7)) % 4000 AS depth,
    30 + abs(hashint4(i + 11)) % 7000 / 1e3::float8 AS salinity
FROM generate_series(1, {0}) AS i;
CREATE UNIQUE INDEX IF NOT EXISTS by_id_{0} ON readings_{0} (id);
VACUUM ANALYZE readings_{0}"""
TABLES = {
    "stations": "SELECT range::INT AS station, 'region ' || range % 12 AS region FROM range(1000)",
    "visits": "SELECT (range % 1000)::INT AS station, 1980 + range // 1000 AS year"
    " FROM range(40000)",
    "flags": "SELECT (1 + hash(range) % {0})::INT AS id, range % 100 AS grade,"
    " 'x' || range % 7 AS why FROM range(least({0} * 0.8, 400000)::INT)",
}
GRID = """bdrel(SELECT range // 1000 AS y, range % 1000 AS x, hash(range) % 3000 / 100 AS heat,
    30 + hash(-range) % 700 / 100 AS salt FROM range({}))"""
JOINED = "FROM LAB JOIN project.flags USING (id)"
FAMILIES = {
    "few keys": [
        f"bdrel(SELECT id, salinity {JOINED} WHERE grade = 3 AND why = 'x1')",
        f"bdrel(SELECT id, depth, why {JOINED} WHERE grade = 50 AND why = 'x4')",
    ],
    "many keys": [
        f"bdrel(SELECT why, avg(salinity) {JOINED} WHERE grade < 90 GROUP BY why)",
        f"bdrel(SELECT grade, max(depth) {JOINED} WHERE grade > 20 GROUP BY grade)",
    ],
    "roll-up": [
        "bdrel(SELECT region, avg(salinity) FROM LAB JOIN project.stations USING (station)"
        " WHERE depth < 1000 GROUP BY region)",
        "bdrel(SELECT region, max(depth), count(*) FROM LAB JOIN project.stations USING (station)"
        " WHERE salinity > 35 GROUP BY region)",
    ],
    "many to many": [
        "bdrel(SELECT year, avg(salinity) FROM LAB JOIN project.visits USING (station)"
        " WHERE depth < 200 GROUP BY year)",
        "bdrel(SELECT year, max(depth), count(*) FROM LAB JOIN project.visits USING (station)"
        " WHERE salinity > 36.5 AND year >= 1990 GROUP BY year)",
    ],
    "richness": [
        "bdrel(SELECT year, count(DISTINCT taxon) FROM LAB JOIN project.visits USING (station)"
        " WHERE depth < 50 GROUP BY year)",
        "bdrel(SELECT year, count(DISTINCT depth) FROM LAB JOIN project.visits USING (station)"
        " WHERE salinity > 36.85 AND year >= 1990 GROUP BY year)",
    ],
    "per taxon": [
        "bdrel(SELECT taxon, count(*), avg(salinity) FROM LAB GROUP BY taxon)",
        "bdrel(SELECT taxon, min(depth), max(depth) FROM LAB WHERE salinity > 31 GROUP BY taxon)",
    ],
    "per station": [
        "bdrel(SELECT station, count(*), avg(salinity) FROM LAB GROUP BY station)",
        "bdrel(SELECT station, max(depth) FROM LAB WHERE salinity > 31 GROUP BY station)",
    ],
    "distinct": [
        "bdrel(SELECT station, count(DISTINCT taxon) FROM LAB WHERE depth < 2000 GROUP BY station)",
        "bdrel(SELECT depth, count(DISTINCT station) FROM LAB WHERE salinity > 33 GROUP BY depth)",
    ],
    "array sum": [
        "bdarray(aggregate(filter(project.grid, salt < 35), avg(heat), x))",
        "bdarray(aggregate(filter(project.grid, heat > 20), max(salt), y))",
    ],
    "array window": [
        "bdarray(aggregate(window(project.grid, 1, 1, 1, 1, avg(heat) as m), max(m)))",
        "bdarray(aggregate(window(project.grid, 0, 0, 2, 2, avg(salt) as s), min(s)))",
    ],
}


def prepared(folder, size):
    lake = ow.Lake(folder / f"lake-{size}")
    for name, query in TABLES.items():
        if not lake.exists(f"project.{name}"):
            lake.save(lake.sql(query.format(size)), f"project.{name}", progress=False)
    if not lake.exists("project.grid"):
        ow.polystore.cast(lake, GRID.format(size), "array", "[y=0:*, x=0:*]", name="project.grid")
    if not servers.psql(os.environ["PLANNER_DB"], f"SELECT to_regclass('by_id_{size}')"):
        servers.psql(os.environ["PLANNER_DB"], READINGS.format(size))
    ow.polystore.postgres.link(lake, "lab", f"readings_{size}", env="PLANNER_DB")
    lake.remove("_monitor")
    return lake


def choice(lake, text):
    return ow.polystore.query(lake, text).explain().plan.choices[-1]


def timed(lake, text, name):
    choose = planner.Plan._chosen
    with mock.patch.object(planner.Plan, "_chosen", lambda *x: replace(choose(*x), name=name)):
        return timing.seconds(lambda: ow.polystore.query(lake, text).arrow())


def run(folder, size, names):
    lake, lab = prepared(folder, size), f"lab.readings_{size}"
    families = {x: [y.replace("LAB", lab) for y in FAMILIES[x]] for x in names or FAMILIES}
    untrained = {x: choice(lake, x) for texts in families.values() for x in texts[1:]}
    for trained, *_ in families.values():
        ow.polystore.query(lake, trained, train=True)
    for family, (_, *texts) in families.items():
        for text in texts:
            times = {name: [] for name in untrained[text].signature.plans}
            for _ in range(15):
                for name, seen in times.items():
                    if sum(seen) < 0.6:
                        seen.append(timed(lake, text, name))
            best = {name: min(seen) for name, seen in times.items()}
            before, after = untrained[text].name, choice(lake, text).name
            print(
                f"{family:13}{size:>11,}  untrained {before:9}trained {after:9}"
                f"{best[after] / min(best.values()):5.2f}x the best,"
                f"{best[before] / best[after]:6.2f}x faster  ",
                ", ".join(f"{name} {seconds:.3f} s" for name, seconds in best.items()),
                flush=True,
            )


def main(folder, size=None, *names):
    with contextlib.ExitStack() as stack:
        if "PLANNER_DB" not in os.environ:
            os.environ["PLANNER_DB"] = servers.new_database(stack.enter_context(servers.postgres()))
        for rows in [int(size)] if size else [10_000, 10_000_000]:
            run(Path(folder), rows, names)


if __name__ == "__main__":
    main(*sys.argv[1:])
