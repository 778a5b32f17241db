"""The route that casts are raced against: through a CSV file, on one thread as in BigDAWG."""

import contextlib
import csv
import os
import sqlite3

import duckdb

import timing

servers = timing.servers()


@contextlib.contextmanager
def postgres():
    """The address of a new server's database, which is also in BENCHMARK_DB."""
    with servers.postgres("max_wal_size=8GB", "autovacuum=off") as server:
        address = os.environ["BENCHMARK_DB"] = f"{server}/postgres"
        yield address


class CsvRoute:
    """Each engine's own CSV code, for columns of these SQL `types`. A load fills the table t."""

    def __init__(self, folder, types):
        self.file, self.sqlite, self.types = folder / "route.csv", folder / "route.sqlite", types
        self.duck = duckdb.connect(config={"threads": 1})
        self.duck.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        columns = ", ".join(map(" ".join, types.items()))
        self.into_postgres = f"CREATE TABLE t ({columns});\n\\copy t FROM '{self.file}' csv"
        self.plain_table = f"CREATE TABLE t ({', '.join(types)})"

    def from_postgres(self, table):
        """A script for psql, as `into_postgres` is."""
        return f"\\copy {table} TO '{self.file}' csv"

    def from_duckdb(self, relation):
        relation.write_csv(str(self.file), header=False)

    def into_duckdb(self):
        """The number of rows."""
        options = {"columns": self.types, "header": False, "auto_detect": False}
        return len(self.duck.read_csv(str(self.file), **options).to_arrow_table())

    def from_sqlite(self, connection):
        with open(self.file, "w", newline="") as file:
            csv.writer(file).writerows(connection.execute("SELECT * FROM t"))

    def into_sqlite(self, setup):
        """The connection to a new database, in which `setup` has made the table."""
        self.sqlite.unlink(missing_ok=True)
        with sqlite3.connect(self.sqlite) as connection, open(self.file, newline="") as file:
            connection.executescript(f"PRAGMA synchronous = OFF; {setup}")
            marks = ", ".join("?" * len(self.types))
            connection.executemany(f"INSERT INTO t VALUES ({marks})", csv.reader(file))
        return connection

    def remove(self):
        for path in self.file, self.sqlite:
            path.unlink(missing_ok=True)
