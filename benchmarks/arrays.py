"""The array island's reader and writer against a CSV file, and its operators against xarray.

    python benchmarks/arrays.py FOLDER [--rows 10000 10000000] [--only casts|operators]

All data is simulated. Each time is the best of several runs.
"""

import os
import time

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

import omicwb as ow
import timing
from omicwb.polystore import arrays, query
from omicwb.polystore.arrays import engine
from omicwb.polystore.islands import Context
from omicwb.polystore.tree import Text


def compare(label, ours, theirs, size, clock):
    def best(function, runs):
        times = []
        for _ in range(runs):
            started = clock()
            function()
            times.append(clock() - started)
        return min(times)

    a, b = (best(ours, 50), best(theirs, 15)) if size < 10**6 else (best(ours, 3), best(theirs, 1))
    print(f"{label:44}{size:>12,}{a * 1000:12.2f}{b * 1000:12.2f}{b / a:8.1f}x", flush=True)


def casts(lake, folder, rows, clock):
    """Both routes start and end in the same engines, and DuckDB has one thread in both."""
    sql, path, context = duckdb.connect(config={"threads": 1}), f"{folder}/cast.csv", Context(lake)
    sql.execute(
        f"""CREATE TABLE casts AS SELECT i // 100 AS station, i % 100 AS bottle,
        make_timestamp(1500000000000000 + i * 1000000) AS time, 30 + random() * 8 AS salinity,
        CASE WHEN i % 10 > 0 THEN random() * 30 END AS temperature FROM range({rows}) t(i)"""
    )

    def into_array(schema=None):
        batches = sql.sql("FROM casts").to_arrow_reader(1 << 17)
        return engine.write(batches, schema and Text(schema), context)[0]

    def into_array_by_csv(*dims):
        sql.execute(f"COPY casts TO '{path}'")
        frame = pd.read_csv(path, parse_dates=["time"])
        return xr.Dataset.from_dataframe(frame.set_index(list(dims)) if dims else frame)

    def into_table(value):
        with engine.read(value, context) as (schema, batches):
            return pa.Table.from_batches(batches, schema)

    def into_table_by_csv(dataset):
        table = sql.from_df(dataset.to_dataframe().reset_index())
        table.write_csv(path)
        types = dict(zip(table.columns, map(str, table.types), strict=True))
        return sql.read_csv(path, columns=types, header=True, auto_detect=False).to_arrow_table()

    grid = "[station=0:*, bottle=0:99]"
    for label, schema, dims in [("row numbers", None, ()), ("2-D", grid, ("station", "bottle"))]:
        for end, finish in ("array", lambda x: x), ("xarray", engine.to_dataset):
            compare(
                f"DuckDB to {end}, {label}",
                lambda: finish(into_array(schema)),  # noqa: B023
                lambda: into_array_by_csv(*dims),  # noqa: B023
                rows,
                clock,
            )
    array = into_array(grid)
    dataset = engine.to_dataset(array)
    stored = arrays.save(lake, dataset, "project.casts", force=True, progress=False)
    store = os.path.dirname(stored.files[-1])
    for label, ours, theirs in [
        ("xarray", lambda: dataset, lambda: dataset),
        ("Zarr", lambda: engine.open(stored), lambda: xr.open_zarr(store, consolidated=False)),
    ]:
        compare(
            f"{label} to Arrow, 2-D",
            lambda: into_table(ours()),  # noqa: B023
            lambda: into_table_by_csv(theirs()),  # noqa: B023
            rows,
            clock,
        )
    os.remove(path)


def operators(lake, folder, cells, clock):
    """Both read the same Zarr store, and end with a Dataset in memory."""
    chance, shape = np.random.default_rng(0), (cells // 1000, 10, 100)
    dims = "time", "depth", "station"
    data = {x: (dims, chance.normal(20, 5, shape).astype("f4")) for x in ("salinity", "heat")}
    stored = arrays.save(lake, xr.Dataset(data), "project.grid", force=True, progress=False)
    store = os.path.dirname(stored.files[-1])
    for label, text, peer in [
        (
            "filter and aggregate",
            "aggregate(filter(project.grid, salinity < 20), avg(heat), depth)",
            lambda x: x.heat.where(x.salinity < 20).mean(["time", "station"]),
        ),
        (
            "apply and aggregate",
            "aggregate(apply(project.grid, x, heat * 2 + salinity), max(x), time)",
            lambda x: (x.heat * 2 + x.salinity).max(["depth", "station"]),
        ),
        (
            "window of 7",
            "window(project.grid, 3, 3, 0, 0, 0, 0, avg(heat))",
            lambda x: x.heat.rolling(time=7, center=True, min_periods=1).mean(),
        ),
        (
            "between",
            "between(project.grid, 2, 0, 10, 8, 4, 50)",
            lambda x: x.isel(time=slice(2, 9), depth=slice(5), station=slice(10, 51)),
        ),
    ]:
        compare(
            label,
            query(lake, f"bdarray({text})").xarray,
            lambda: peer(xr.open_zarr(store, consolidated=False)).compute(),  # noqa: B023
            cells,
            clock,
        )


def main():
    parser = timing.parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 10_000_000])
    parser.add_argument("--only", choices=["casts", "operators"])
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, not the wall clock")
    options = parser.parse_args()
    lake = ow.Lake(f"{options.folder}/lake")
    clock = time.process_time if options.cpu else time.perf_counter
    for part, peer in (casts, "CSV"), (operators, "xarray"):
        if options.only in (None, part.__name__):
            print(f"{part.__name__:44}{'cells':>12}{'omicwb, ms':>12}{peer + ', ms':>12}")
            for rows in options.rows:
                part(lake, options.folder, rows, clock)


if __name__ == "__main__":
    main()
