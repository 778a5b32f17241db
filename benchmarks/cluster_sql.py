"""Race SQL on worker processes against Dask DataFrame and one DuckDB, on the same Parquet.

The simulated table takes 40 bytes a row in memory: by default ten times what all workers have.
CPU seconds are those of this process and its workers.
"""

import statistics
import time

import dask.dataframe as dd
import duckdb
import pandas as pd
import psutil
from distributed import Client

import omicwb as ow
import timing

GENES = 20_000
HITS = """SELECT range AS id, (hash(range) % 100)::INT AS sample,
    ((hash(range) >> 8) % {genes})::INT AS gene, ((hash(range) >> 24) % 500)::BIGINT AS depth,
    ((hash(range) >> 34) % 4000) / 40 AS score, ((hash(range) >> 48) % 60) / 1 AS quality
    FROM range({rows})"""
FAMILIES = f"SELECT range::INT AS gene, 'family' || range % 50 AS family FROM range({GENES})"

# Each query, and the same for Dask DataFrames of the two tables.
QUERIES = {
    "filter and sum": (
        "SELECT sum(score * depth) FROM project.hits WHERE quality > 30",
        lambda hits, _: (lambda kept: (kept.score * kept.depth).sum())(hits[hits.quality > 30]),
    ),
    "group": (
        "SELECT gene, sum(depth), avg(score) FROM project.hits GROUP BY gene",
        lambda hits, _: hits.groupby("gene").agg({"depth": "sum", "score": "mean"}),
    ),
    "join a small table": (
        "SELECT family, sum(depth) FROM project.hits JOIN project.genes USING (gene) GROUP BY ALL",
        lambda hits, genes: hits.merge(genes, on="gene").groupby("family").depth.sum(),
    ),
    "top 100": (
        "SELECT id, score, depth FROM project.hits ORDER BY score DESC, depth DESC LIMIT 100",
        lambda hits, _: hits[["id", "score", "depth"]].nlargest(100, ["score", "depth"]),
    ),
}


def cpu_seconds() -> float:
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measured(call) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), cpu_seconds()
    call()
    return time.perf_counter() - wall, cpu_seconds() - cpu


def race(name: str, rounds: int, **racers) -> None:
    """Print the medians of some calls, which take turns."""
    times = {racer: [] for racer in racers}
    for _ in range(rounds):
        for racer, call in racers.items():
            times[racer].append(measured(call))
    for racer, runs in times.items():
        wall, cpu = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:20} {racer:8} {wall:7.2f} s {cpu:7.2f} CPU s", flush=True)


def workers(megabytes: int) -> Client:
    """Dask's own cluster, which kills a worker that passes its memory."""
    sizes = {"n_workers": timing.CORES, "threads_per_worker": 1, "memory_limit": f"{megabytes}MB"}
    return Client(host="127.0.0.1", dashboard_address="127.0.0.1:0", **sizes)


def race_duckdb(lake: ow.Lake, names: list[str], options) -> None:
    duck = duckdb.connect(config={"threads": timing.CORES, "enable_external_file_cache": False})
    duck.execute("CREATE SCHEMA project")
    for table in "project.hits", "project.genes":
        duck.execute(f"CREATE VIEW {table} AS FROM read_parquet({lake.table(table).files})")
    with workers(options.memory):
        lake.sql("SELECT max(gene) FROM project.hits", progress=False).arrow()  # workers import
        for name in names:
            query = QUERIES[name][0]
            race(
                name,
                options.rounds,
                omicwb=lake.sql(query, progress=False).arrow,
                DuckDB=lambda sql=query: duck.sql(sql).to_arrow_table(),
            )


def race_dask(lake: ow.Lake, names: list[str], options) -> None:
    with workers(options.memory):
        hits = dd.read_parquet(lake.table("project.hits").files)
        genes = pd.read_parquet(lake.table("project.genes").files)
        hits.partitions[: timing.CORES].gene.max().compute()  # workers import
        for name in names:
            race(name, options.rounds, Dask=QUERIES[name][1](hits, genes).compute)


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("--memory", type=int, default=1000, help="MB for each worker")
    parser.add_argument("--peer", choices=["DuckDB", "Dask"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=QUERIES, action="append")
    options = parser.parse_args()
    lake = ow.Lake(options.folder / "lake")
    if not (options.folder / "lake/project/project/genes").exists():
        rows = 10 * timing.CORES * options.memory * 10**6 // 40
        lake.save(HITS.format(genes=GENES, rows=rows), "project.hits", force=True)
        lake.save(FAMILIES, "project.genes")
    hits = lake.table("project.hits")
    print(f"{hits.rows:,} rows, {hits.bytes / 1e9:.1f} GB of Parquet, {timing.CORES} workers")
    for peer, run in ("DuckDB", race_duckdb), ("Dask", race_dask):
        if options.peer in (None, peer):
            run(lake, options.only or list(QUERIES), options)


if __name__ == "__main__":
    main()
