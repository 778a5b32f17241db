"""Casts to and from PostgreSQL and the text island, beside the route through a CSV file.

python benchmarks/engines.py FOLDER postgres|text|search [ROWS...]

The rows are simulated: an id, a time with a zone, two floats and a short note. Each route takes
them from Arrow's memory to where the other engine can query them, or back. The CSV route has one
thread, as BigDAWG's does: DuckDB's reader and writer, with psql's copy or Python's csv module.
A cast to text builds no index, so `search` times a cast together with its first search.
"""

import itertools
import sys

import csv_route
import omicwb as ow
import timing
from csv_route import CsvRoute, servers
from omicwb.polystore import islands
from omicwb.polystore.execution import executor
from omicwb.polystore.fulltext import cells
from omicwb.polystore.tree import Cast, Stored

ROWS = """
SELECT range AS id, TIMESTAMPTZ '2020-01-01 00:00Z' + to_seconds(range) AS time,
    hash(range) % 9000000 / 99991 AS lat, 30 + hash(-range) % 500000 / 99991 AS salinity,
    printf('station %d %s', hash(range) % 5000, ['calm', 'bloom', 'front'][1 + range % 3]) AS note
FROM range({})"""
TYPES = {"id": "int8", "time": "timestamptz", "lat": "float8", "salinity": "float8", "note": "text"}


class Bench(CsvRoute):
    def __init__(self, folder, size):
        super().__init__(folder, TYPES)
        self.lake, self.size = ow.Lake(folder / "lake"), size
        self.rows = self.duck.sql(ROWS.format(size)).to_arrow_table()

    def compare(self, label, ours, theirs, between=lambda: None):
        """The best of several turns each on small inputs. Both routes must give one answer."""
        best, answers = [float("inf")] * 2, set()
        for _ in range(9 if self.size <= 100_000 else 1):
            for at, route in enumerate([ours, theirs]):
                between()
                seconds, answer = timing.timed(route)
                answers.add(answer)
                best[at] = min(best[at], seconds)
        assert len(answers) == 1, answers
        print(
            f"{label:30}{self.size:>12,} rows {best[0]:8.4f} s, CSV {best[1]:8.4f} s"
            f" {best[1] / best[0]:6.1f}x",
            flush=True,
        )

    def query(self, text):
        return ow.polystore.query(self.lake, text, tables={"t": self.rows}).arrow()

    def cast(self, name, engine, then=None):
        """What a query does for one cast, from finding the source to clearing up."""
        with islands.Context(self.lake) as context:
            context.given["t"] = self.rows
            value = executor.move(Cast(Stored(name), "c"), engine, context)
            return then(value) if then else executor.steps(context)[-1].rows

    def export(self):
        self.from_duckdb(self.duck.from_arrow(self.rows))

    def postgres(self):
        with csv_route.postgres() as address:

            def write():
                ow.polystore.postgres.write(self.lake, self.rows, "pg.t", env="BENCHMARK_DB")

            def copy_in():
                self.export()
                servers.psql(address, self.into_postgres)

            def copy_out():
                servers.psql(address, self.from_postgres("t"))
                return self.into_duckdb()

            def clear():
                servers.psql(address, "DROP TABLE IF EXISTS t; CHECKPOINT")
                if "pg.t" in self.lake:
                    self.lake.remove("pg.t")

            self.compare("DuckDB to PostgreSQL", write, copy_in, clear)
            ow.polystore.postgres.link(self.lake, "pg", env="BENCHMARK_DB")
            servers.psql(address, "VACUUM ANALYZE t; CHECKPOINT")
            self.compare("PostgreSQL to DuckDB", lambda: self.cast("pg.t", "duckdb"), copy_out)

    def to_sqlite(self, table):
        self.export()
        self.lite = self.into_sqlite(f"PRAGMA journal_mode = OFF; {table}")

    def text(self):
        def seventh(text):
            return next(cells.scan(text, 7, 7).batches())["value"][-1].as_py()

        def load():
            self.to_sqlite(self.plain_table)
            return self.lite.execute("SELECT note FROM t WHERE rowid = 7").fetchone()[0]

        def unload():
            self.from_sqlite(self.lite)
            return self.into_duckdb()

        if (name := f"text.rows{self.size}") not in self.lake:
            ow.polystore.text.save(self.lake, self.rows, name)
        self.compare("DuckDB to text, and a scan", lambda: self.cast("t", "text", seventh), load)
        self.compare("Stored text to DuckDB", lambda: self.cast(name, "duckdb"), unload)

    def search(self):
        def ours():
            body = "{op: search, table: bdcast(bdrel(FROM t), c), query: '77 bloom', limit: 10}"
            return tuple(self.query(f"bdtext({body})")["snippet"].to_pylist())

        def theirs():
            others = ", ".join(f"{x} UNINDEXED" for x in itertools.islice(TYPES, 4))
            self.to_sqlite(f"CREATE VIRTUAL TABLE t USING fts5({others}, note)")
            found = "SELECT highlight(t, 4, '[', ']') FROM t('77 bloom') ORDER BY rank LIMIT 10"
            return tuple(x for (x,) in self.lite.execute(found))

        self.compare("DuckDB to text, and a search", ours, theirs)


if __name__ == "__main__":
    folder = timing.folder(f"{sys.argv[1]}/lake").parent
    for size in map(int, sys.argv[3:] or (10_000, 10_000_000)):
        getattr(bench := Bench(folder, size), sys.argv[2])()
    bench.remove()
