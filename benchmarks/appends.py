"""Append one row at a time to a table, and show that time and room grow only with the count.

python benchmarks/appends.py FOLDER [--appends 20000]
"""

import tempfile
import time
from pathlib import Path

import omicwb as ow
import timing


def report(lake: ow.Lake, count: int, seconds: float) -> None:
    sizes = {path: path.stat().st_size for path in Path(lake.url).rglob("*") if path.is_file()}
    data = sum(size for path, size in sizes.items() if path.suffix == ".parquet")
    started = time.process_time()
    assert lake.sql("SELECT count(DISTINCT n) FROM project.log").fetchall() == [(count,)]
    print(
        f"{count:,} appends: {seconds:.1f} s of CPU, {1000 * seconds / count:.1f} ms each;"
        f" {data / 1e6:.1f} MB of data, {(sum(sizes.values()) - data) / 1e6:.1f} MB of manifests;"
        f" a query takes {time.process_time() - started:.2f} s of CPU",
        flush=True,
    )


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("--appends", type=int, default=20_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        lake, seconds = ow.Lake(folder), 0.0
        for count in range(1, arguments.appends + 1):
            started = time.process_time()
            lake.save({"n": [count]}, "project.log", mode="append")
            seconds += time.process_time() - started
            if count in (arguments.appends // 10, arguments.appends):
                report(lake, count, seconds)
        started = time.process_time()
        lake.save("project.log", "project.log", force=True)
        print(f"Rewriting the table as one file takes {time.process_time() - started:.2f} s of CPU")


if __name__ == "__main__":
    main()
