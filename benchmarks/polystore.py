"""Each cast beside the route through a CSV file, and what the polystore adds to a query.

python benchmarks/polystore.py FOLDER [overhead] [ROWS...] [ENGINE...]

The rows are simulated: a station, a time with a zone, a depth and a salinity, stored in FOLDER in
each engine. A cast takes them from there to where the other engine can query them. The CSV route is
the one's export plus the other's load, on one thread as in BigDAWG, with each engine's own CSV code
(Arrow's for arrays), less the time that psql takes to start. With no arguments, every pair is timed
at 10,000 and at 10 M rows.

The source `duckdb` is a table by its name, `bdrel` a plain query of it, and `computed` one with
arithmetic. A cast's time leaves out the planner and the monitor, which a query pays once. A cast
to `postgres` is stored, and so also commits a link to the lake. Neither route to `text` builds an
index.
"""

import contextlib
import itertools
import os
import re
import sqlite3
import statistics
import sys

import pyarrow as pa
import pyarrow.csv

import csv_route
import omicwb as ow
import timing
from csv_route import CsvRoute, servers
from omicwb.polystore import islands, language
from omicwb.polystore.execution import executor
from omicwb.polystore.tree import Cast, Stored
from timing import median

ROWS = """bdrel(SELECT range // 24 AS station, to_timestamp(1577836800 + range) AS time,
    hash(range) % 5000000 / 997 AS depth, 30 + hash(-range) % 500000 / 99991 AS salinity
FROM range({}))"""
TYPES = {"station": "int8", "time": "timestamptz", "depth": "float8", "salinity": "float8"}
ENGINES = ("duckdb", "array", "stream", "text", "postgres")
QUERIES = {
    "bdrel": "bdrel(SELECT station, time, depth, salinity FROM {})",
    "computed": "bdrel(SELECT station, time, depth, salinity + 0 AS salinity FROM {})",
}


def psql(script):
    """Seconds by psql's own clock, which leaves out its start: a cast keeps its connection."""
    said = servers.psql(os.environ["BENCHMARK_DB"], f"\\timing on\n{script}")
    return sum(map(float, re.findall(r"Time: ([\d.]+) ms", said))) / 1000


def seconds(step, engine, turns):
    """The median time of a step, which may report its own."""
    times = (timing.timed(step, engine) for _ in range(turns))
    return statistics.median(wall if own is None else own for wall, own in times)


class Routes(CsvRoute):
    def __init__(self, folder, size, engines):
        super().__init__(folder, TYPES)
        self.lake, self.size = ow.Lake(folder / "lake"), size
        for engine in engines:
            if engine == "postgres" or self.name(engine) not in self.lake:
                self.store(ROWS.format(size), engine, self.name(engine))

    def name(self, engine):
        return f"bench.{engine}_{self.size}"

    def store(self, source, engine, name):
        options = {"env": "BENCHMARK_DB"} if engine == "postgres" else {}
        to = engine.replace("duckdb", "relational")
        ow.polystore.cast(self.lake, source, to, name=name, force=True, **options)

    def cast(self, source, target):
        is_query = source in QUERIES
        text = QUERIES[source].format(self.name("duckdb")) if is_query else self.name(source)
        if target == "postgres":  # which takes a temporary cast only with a query
            return self.store(text, target, "bench.moved")
        with islands.Context(self.lake) as context:
            node = language.parse(text) if is_query else Stored(text)
            executor.move(Cast(node, "moved"), target, context)
            assert executor.steps(context)[-1].rows == self.size

    def export(self, engine):
        if engine == "postgres":
            return psql(self.from_postgres(f"{engine}_{self.size}"))
        elif engine == "text":
            self.from_sqlite(sqlite3.connect(self.sqlite))
        elif engine == "array":
            with (
                islands.Context(self.lake, threads=1) as context,
                executor.reading(Stored(self.name(engine)), context) as (schema, batches),
            ):
                rows = pa.Table.from_batches(batches, schema).select(list(TYPES))
            pa.csv.write_csv(rows, self.file, pa.csv.WriteOptions(include_header=False))
        else:
            self.from_duckdb(self.duck.read_parquet(self.lake[self.name(engine)].files))

    def load(self, engine):
        if engine == "postgres":
            return psql(f"DROP TABLE IF EXISTS t; {self.into_postgres}")
        elif engine == "text":
            self.into_sqlite(self.plain_table)
        elif engine == "array":
            options = pa.csv.ReadOptions(use_threads=False, column_names=list(TYPES))
            assert len(pa.csv.read_csv(self.file, options)) == self.size
        else:
            assert self.into_duckdb() == self.size


def casts(folder, size, engines):
    with csv_route.postgres() if "postgres" in engines else contextlib.nullcontext():
        routes = Routes(folder, size, {"duckdb", *engines})
        turns = 9 if size <= 100_000 else 1
        routes.export("duckdb")
        loads = {x: seconds(routes.load, x, turns) for x in engines}
        exports = {x: seconds(routes.export, x, turns) for x in engines}
        others = [x for x in engines if x != "duckdb" and "duckdb" in engines]
        queried = itertools.product(QUERIES, others)
        for source, target in *queried, *itertools.permutations(engines, 2):
            ours = median(lambda pair=(source, target): routes.cast(*pair), turns)
            theirs = exports["duckdb" if source in QUERIES else source] + loads[target]
            print(
                f"{source:>8} to {target:8} {size:>12,} rows {ours:8.4f} s,"
                f" CSV {theirs:8.4f} s {theirs / ours:6.1f}x",
                flush=True,
            )
    routes.remove()


def overhead(folder, size=10_000):
    """A query through `polystore.query`, and the same through its island's own Python call."""
    routes, store = Routes(folder, size, ENGINES[:4]), ow.polystore
    lake, (table, array, stream, text) = routes.lake, map(routes.name, ENGINES[:4])
    sql = f"SELECT station, avg(salinity) FROM {table} WHERE depth < 100 GROUP BY 1"
    grid = f"bdarray(aggregate({array}, avg(salinity)))"

    def in_array_engine():
        with islands.Context(lake) as context:
            engine = islands.engine("array")
            value = engine.run(parsed, lambda *_: engine.open(lake[array], context), context)
            with engine.read(value, context) as (_, batches):
                return list(batches)

    parsed = language.parse(grid)
    pairs = {
        f"bdrel({sql})": lambda: lake.sql(sql).df(),
        grid: in_array_engine,
        f"bdstream(tumble({stream}, '1h', avg(salinity)))": lambda: store.streams.Stream(
            lake, stream
        ).tumble("1h", "avg(salinity)"),
        f"bdtext({{op: scan, table: '{text}', range: {{end: 9}}}})": lambda: store.text.scan(
            lake, text, end=9
        ),
    }
    for query, direct in pairs.items():
        ours = median(lambda query=query: store.query(lake, query).df(), 21)
        alone = median(direct, 21)
        whole = timing.process(*timing.OMICWB_WORDS, "query", query, "--lake", lake.url)
        print(
            f"{query.partition('(')[0]:9} {1000 * ours:6.1f} ms, alone {1000 * alone:6.1f} ms,"
            f" added {1000 * (ours - alone):5.1f} ms; as a command {whole:.2f} s"
        )


if __name__ == "__main__":
    folder, words = timing.folder(sys.argv[1]), sys.argv[2:]
    sizes, named = [int(x) for x in words if x.isdigit()], [x for x in ENGINES if x in words]
    if "overhead" in words or not words:
        overhead(folder)
    for size in sizes or ((10_000, 10_000_000) if named or not words else ()):
        casts(folder, size, named or ENGINES)
