"""Rows a second into a stream and through its windows, and what a long cruise does to both.

python benchmarks/streams.py FOLDER [ROWS] [APPENDS]

The rows are simulated, with SeaFlow's twelve columns. FOLDER keeps the generated files.
"""

import shutil
import statistics
import sys

import numpy as np
import pyarrow as pa
from pyarrow import csv

import omicwb as ow
import timing
from omicwb.polystore.streams import Stream
from timing import median, seconds

READINGS = "file_duration lat lon conductivity salinity ocean_temp par bulk_red pressure event_rate"
NAME = "cruise.seaflow"


def simulated(first, count):
    """One row a second."""
    chance = np.random.default_rng(first)
    date = pa.array((np.arange(first, first + count) + 1_500_000_000) * 10**6)
    columns = {"file": date.cast(pa.string()), "date": date.cast(pa.timestamp("us", "UTC"))}
    return pa.table(columns | {x: chance.normal(30, 5, count).round(4) for x in READINGS.split()})


def fresh(folder):
    shutil.rmtree(folder / "lake", ignore_errors=True)
    return Stream(folder / "lake", NAME)


def say(what, rows, took):
    print(f"{rows:>11,} rows  {what:<48}{took:8.3f} s {rows / took:>12,.0f} rows/s")


def sfl(folder, rows):
    if not (path := folder / f"{rows}.sfl").exists():
        options = csv.WriteOptions(delimiter="\t", quoting_style="none")
        with csv.CSVWriter(folder / "draft", simulated(0, 1).schema, write_options=options) as file:
            for at in range(0, rows, 10**6):
                file.write(simulated(at, min(rows - at, 10**6)))
        (folder / "draft").rename(path)
    return path


def rates(folder, rows, sizes):
    table, path, repeats = simulated(0, rows), sfl(folder, rows), 5 if rows < 10**6 else 1

    def feed(size):
        stream = fresh(folder)
        return sum(seconds(stream.append, table[at : at + size]) for at in range(0, rows, size))

    for size in sizes:
        say(f"append, batches of {size:,}", rows, statistics.median(map(feed, [size] * repeats)))
    if repeats > 1:  # for a large file, the command below takes the same time
        took = [seconds(fresh(folder).follow, path, once=True) for _ in range(repeats)]
        say("follow a text file", rows, statistics.median(took))
    stream = Stream(folder / "lake", NAME)
    assert stream.tumble("1h")["row_count"].sum() == rows
    say("tumble 1h, ten means", rows, median(lambda: stream.tumble("1h"), repeats))
    sliding = median(lambda: stream.slide("1h", "10min", "avg(salinity)"), repeats)
    say("slide 1h by 10min, one mean", rows, sliding)
    fresh(folder)
    command = "stream", "follow", NAME, path, "--once", "-q", "--lake", folder / "lake"
    took = timing.process(*timing.OMICWB_WORDS, *command, rounds=1)
    say("omicwb stream follow", rows, took)


def cruise(folder, appends):
    """One row at a time, as from a follower."""
    stream, table, took = fresh(folder), simulated(0, appends), []
    query = f"bdstream(tumble({NAME}, 10min, avg(salinity), last=1h))"
    for at in range(appends):
        took.append(seconds(stream.append, table[at : at + 1]))
        if at + 1 in (100, 1000, 10_000, appends):
            live = median(ow.polystore.query(stream.lake, query).df)
            print(
                f"after {at + 1:>6,} appends:"
                f" an append {1000 * statistics.mean(took[-128:]):.1f} ms,"
                f" the last hour's windows {1000 * live:.1f} ms,"
                f" all windows {1000 * median(lambda: stream.tumble('1h')):.1f} ms"
            )


def main(folder, rows=10**7, appends=10_000):
    sys.stdout.reconfigure(line_buffering=True)
    folder = timing.folder(folder)
    fresh(folder).append(simulated(0, 1))  # imports are not what is measured
    rates(folder, 10_000, (100, 1000, 10_000))
    rates(folder, int(rows), (10_000,))
    cruise(folder, int(appends))
    fresh(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
