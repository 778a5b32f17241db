"""Appends, late rows and windows, against plain Python."""

import collections
import datetime
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
from omicwb.errors import ConflictError, InputError, StorageError, UsageError
from omicwb.lake.catalog import revisions
from omicwb.lake.fs import files
from omicwb.lake.store import manifest
from omicwb.polystore import streams
from omicwb.polystore.streams import Stream, appends, segments

NAME = "cruise.feed"
UTC = pa.timestamp("us", "UTC")


def rows(seconds, **columns):
    seconds = list(seconds)
    columns = columns or {"n": pa.array(seconds, pa.int64())}
    return pa.table({"t": pa.array([x * 10**6 for x in seconds], UTC), **columns})


def seconds(column):
    return [int(x.timestamp()) for x in column]


@pytest.fixture
def lake(tmp_path):
    return ow.Lake(tmp_path / "lake")


@pytest.fixture
def tiny(monkeypatch):
    """Sizes at which a few rows cross every level, group and part."""
    for name, value in {"FAN": 2, "LEVELS": (2, 4, 8), "GROUP_ROWS": 3}.items():
        monkeypatch.setattr(segments, name, value)


@settings(max_examples=25)
@given(
    batches=st.lists(
        st.lists(st.integers(-40, 40), min_size=1, max_size=9), min_size=1, max_size=5
    ),
    lateness=st.integers(0, 30),
    step=st.integers(1, 12),
    extra=st.sampled_from([0, 0, 1, 5, 12, 24]),
    late=st.sampled_from(["include", "exclude"]),
    span=st.tuples(st.integers(-50, 10), st.integers(-10, 50)),
)
def test_windows_equal_a_loop(tmp_path_factory, tiny, batches, lateness, step, extra, late, span):
    stream = Stream(tmp_path_factory.mktemp("lake"), NAME, lateness=f"{lateness}s")
    for batch in batches:
        assert stream.append(rows(batch)) == len(batch)
    times, size = [x for batch in batches for x in batch], step + extra
    is_late = [x < max(times[: at + 1]) - lateness for at, x in enumerate(times)]
    assert stream.read()["n"].tolist() == times
    assert stream.late()["n"].tolist() == [x for x, y in zip(times, is_late, strict=True) if y]
    assert stream.latest(4)["n"].tolist() == sorted(times)[-4:]
    start, end = (datetime.datetime.fromtimestamp(x, datetime.UTC) for x in span)
    assert stream.read(start, end)["n"].tolist() == [x for x in times if span[0] <= x < span[1]]
    assert stream.read(last="7s")["n"].tolist() == [x for x in times if x > max(times) - 7]

    expected = collections.defaultdict(list)
    for first in range(-100 * step, 100, step):
        for x, was_late in zip(times, is_late, strict=True):
            wanted = first + size > span[0] and first < span[1]
            if wanted and first <= x < first + size and not (was_late and late == "exclude"):
                expected[first, x % 2 == 0].append((x, was_late))
    options = {"by": "n % 2 = 0 AS even", "late": late, "start": start, "end": end}
    found = stream.slide(f"{size}s", f"{step}s", "sum(n) AS total", **options)
    for name in "window_start", "window_end":
        found[name] = seconds(found[name])
    assert found.to_numpy().tolist() == [
        [
            *(first, first + size, even),
            *(sum(x for x, _ in held), len(held), sum(y for _, y in held)),
            first + size <= max(times) - lateness,
        ]
        for (first, even), held in sorted(expected.items())
    ]


def test_a_closed_window_changes_only_by_late_rows(lake):
    stream = Stream(lake, NAME, lateness="10s")
    stream.append(rows([0, 30, 65, 59, 70]))
    before = stream.tumble("1min", late="exclude")
    assert before[["row_count", "closed"]].to_numpy().tolist() == [[3, True], [2, False]]
    stream.append(rows([5]))
    assert stream.tumble("1min", late="exclude").equals(before)
    assert stream.tumble("1min")[["row_count", "late_count"]].iloc[0].tolist() == [4, 1]
    assert stream.status()[["row_count", "late_count"]].iloc[0].tolist() == [6, 1]


def test_work_does_not_grow_with_appends(lake, monkeypatch):
    monkeypatch.setattr(revisions, "GRACE", 0)
    stream = Stream(lake, NAME)
    for at in range(140):
        stream.append(rows(range(50 * at, 50 * at + 50)))
    table = lake.table(NAME)
    assert len(table.files) < 3 * segments.FAN
    assert len(os.listdir(f"{table.url}/_manifests")) <= manifest.BUNDLE + 10
    assert len(os.listdir(table.url)) < 4 * segments.FAN
    assert [manifest.read(table.url, x).number for x in range(1, 141)] == list(range(1, 141))
    assert lake.sql(f"SELECT n FROM {NAME}").df()["n"].tolist() == list(range(7000))
    assert lake.verify() == []


@given(st.lists(st.sampled_from([1, 30, 511, 600, 5000, 40_000, 300_000]), max_size=300))
def test_segments_stay_few_and_are_seldom_written_again(sizes):
    parts = []
    for size in sizes:
        keep = segments.kept(parts, size)
        assert all(x.rows < segments.LEVELS[-1] for x in parts[keep:])
        parts[keep:] = [manifest.Part("x", 0, size + sum(x.rows for x in parts[keep:]), 0)]
        assert sum(x.rows < segments.LEVELS[-1] for x in parts) <= 22


def test_a_reader_outlives_merges(lake):
    stream = Stream(lake, NAME)
    stream.append(rows([1]))
    result = lake.sql(f"SELECT n FROM {NAME}")
    for at in range(5):
        stream.append(rows([at + 2]))
    assert result.fetchall() == [(1,)]


def test_slow_writers_lose_to_bundled_commits(lake):
    stream = Stream(lake, NAME)
    stream.append(rows([0]))
    stale = stream.snapshot()
    with pytest.raises(ConflictError), lake.writer(NAME, mode="replace") as slow:
        for at in range(1, 75):
            stream.append(rows([at]))
        assert not files.exists(manifest.path_of(stale.table.url, 2))
        slow.finish([], rows([]).schema)
    with pytest.raises(ConflictError):
        appends._extend(lake, stale, appends.Batch(rows([99])))
    assert stream.read()["n"].tolist() == list(range(75))


def test_upkeep(lake, tmp_path):
    stream, copy = Stream(lake, NAME), ow.Lake(tmp_path / "copy")
    for first, stop in (0, 3), (3, 140):
        for at in range(first, stop):
            stream.append(rows([at]))
        assert [x.status for x in lake.backup(copy, progress=False)] == ["copied"]
    assert lake.ls()[["kind", "rows"]].to_numpy().tolist() == [["stream", 140]]
    assert lake.show(NAME)["columns"] == {"t": "timestamp[us, tz=UTC]", "n": "int64"}
    assert lake.clean(0) == []
    with pytest.raises(UsageError, match="takes no more rows"):
        lake.save(rows([1]), NAME, mode="append")
    lake.remove(NAME)
    lake.restore(copy, progress=False)
    stream.append(rows([140]))
    assert stream.read()["n"].tolist() == list(range(141))
    assert [x.status for x in lake.backup(copy, progress=False)] == ["copied"]
    assert copy.verify() == []


def test_on_s3_with_racing_writers(bucket):
    def feed(source):
        for at in range(4):
            Stream(f"{bucket}/lake", NAME).append(rows([10 * source + at]))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(feed, range(2)))
    stream = streams.open(f"{bucket}/lake", NAME)
    assert sorted(stream.read()["n"]) == [0, 1, 2, 3, 10, 11, 12, 13]
    assert stream.tumble("10s", "sum(n) AS n")["n"].tolist() == [6, 46]


def test_offsets(lake):
    stream = Stream(lake, NAME)
    sent = [(0, range(3)), (0, range(3)), (2, range(2, 5)), (1, range(1, 3))]
    assert [stream.append(rows(y), source="ctd", offset=x) for x, y in sent] == [3, 0, 2, 0]
    assert (stream.offset("ctd"), stream.offset("other")) == (5, 0)
    with pytest.raises(InputError, match="would be missing"):
        stream.append(rows([9]), source="ctd", offset=6)
    with pytest.raises(InputError, match="not among them"):
        stream.append(rows([9]), source="ctd", offset=0)
    assert stream.read()["n"].tolist() == list(range(5))


FEEDER = """
import os, signal, sys
import pyarrow as pa
from omicwb.polystore.streams import Stream
import omicwb.polystore.streams.feeds.growing_files, pyarrow.parquet, pandas

def feed():
    lake, path = sys.argv[1:]
    for at in range(0, 6, 3):
        times = pa.array(range(at, at + 3), pa.timestamp("s"))
        Stream(lake, "a.sent").append({"t": times, "n": range(at, at + 3)}, source="x", offset=at)
    omicwb.polystore.streams.feeds.growing_files.BATCH_BYTES = 80
    Stream(lake, "a.followed").follow(path, once=True)

def die_at(left):
    def hook(event, arguments):
        nonlocal left
        if event in ("os.rename", "os.link", "os.remove", "os.mkdir") and (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(hook)

def run(step):
    if not (child := os.fork()):
        die_at(step)
        feed()
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

root = sys.argv[1]
for step in range(1000):
    sys.argv[1] = f"{root}/{step}"
    if (status := run(step)) == 0:
        break
    assert status == -signal.SIGKILL and run(10**9) == 0
"""


def test_a_kill_at_every_step_loses_and_repeats_nothing(tmp_path):
    path = tmp_path / "feed.tsv"
    path.write_text("t\tn\n" + "".join(f"2020-01-01T00:00:0{x}Z\t{x}\n" for x in range(6)))
    subprocess.run([sys.executable, "-c", FEEDER, tmp_path / "lakes", path], check=True)
    lakes = list(map(ow.Lake, (tmp_path / "lakes").iterdir()))
    assert len(lakes) > 30
    for lake in lakes:
        for name in "a.sent", "a.followed":
            assert lake.table(name).to_arrow()["n"].to_pylist() == list(range(6))
        assert lake.verify(progress=False) == []


def test_types_settle_as_values_come(lake):
    stream = Stream(lake, NAME, time="T")
    stream.append([{"t": "2020-01-01T00:00Z", "par": 7, "note": None}])
    stream.append(pd.DataFrame({"note": [math.nan], "PAR": [8.0], "t": ["2020-01-01T02:01+02:00"]}))
    assert lake.table(NAME).schema.types == [UTC, pa.int64(), pa.float64()]
    stream.append([{"t": "2020-01-01T00:02Z", "par": 8.5, "note": "front"}])
    expected = [(7, None), (8, None), (8.5, "front")]
    assert lake.sql(f"SELECT par, note FROM {NAME}").fetchall() == expected


def test_narrow_types_widen(lake):
    stream = Stream(lake, NAME)
    stream.append({"t": pa.array([1], pa.timestamp("s")), "_start": pa.array([1], pa.int8())})
    stream.append({"t": pa.array([1500], pa.timestamp("ms")), "_start": [300]})
    assert stream.tumble("500ms")["_start"].tolist() == [1, 300]


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"t": [None], "n": [1]}, "have no t"),
        ({"t": [datetime.datetime(2020, 1, 1)], "n": [1]}, "have a zone"),
        ({"t": [5], "n": [1]}, "must hold timestamps"),
        (rows([1], n=["x"]), "cannot hold exactly"),
        (rows([1], m=[1]), "it has the columns t, n"),
        (rows([1], n=[1], m=[1]), "it has the columns t, n"),
    ],
)
def test_a_bad_batch_is_refused_whole(lake, batch, message):
    (stream := Stream(lake, NAME)).append(rows([0]))
    with pytest.raises(InputError, match=message):
        stream.append(batch)
    assert len(stream.read()) == 1


def test_bad_settings(lake):
    Stream(lake, NAME, lateness="1h").append(rows([0]))
    lake.save(rows([0]), "cruise.table")
    for stream, message in [
        (Stream(lake, NAME, lateness="2h"), "cannot change"),
        (Stream(lake, NAME, time="n"), "cannot change"),
        (Stream(lake, "cruise.table"), "not a stream"),
        (Stream(lake, "master.feed"), "never changes"),
        (Stream(lake, "cruise.new", lateness="1M"), "not a span"),
    ]:
        with pytest.raises(UsageError, match=message):
            stream.append(rows([1]))
    with pytest.raises(StorageError, match=r"it has cruise\.feed"):
        streams.open(lake, "cruise.fed")


def query(lake, text):
    return ow.polystore.query(lake, text).fetchall()


def test_queries(lake):
    Stream(lake, NAME).append(rows([0, 10, 70, 20, 130]))
    lake.save(rows([-100, -90]), "cruise.past")
    for text in (
        f"tumble({NAME}, '1min', sum(n) as s, where = n > 0)",
        f"TUMBLE, {NAME}, 60 s, 'sum(n) as s', where='n > 0' -- a, b",
        f"slide({NAME}, 1m, 1m, sum(coalesce(n, 1)) s, where=n not in (0, -1), by=(n<0, n<-1))",
    ):
        found = query(
            lake, f"bdrel(select s from bdcast(bdstream({text}\n), w) order by window_end)"
        )
        assert found == [(30,), (70,), (130,)]
    for text, expected in {
        NAME: [0, 10, 70, 20, 130],
        f"scan({NAME}, last=61s)": [70, 130],
        f"scan({NAME}, start='1970-01-01T00:00:10', end='1970-01-01 00:01:10')": [10, 20],
        f"late({NAME})": [20],
        f"latest({NAME}, 2)": [70, 130],
        "latest(cruise.past)": [-90],
    }.items():
        assert [x[1] for x in query(lake, f"bdstream({text})")] == expected
    assert query(lake, f"bdstream(status({NAME}))")[0][:4] == (NAME, "t", 5, 1)
    both = f"bdcast(bdrel(from cruise.past union all from {NAME}), rows)"
    found = query(lake, f"bdstream(tumble({both}, 2min, sum(n)))")
    assert [x[2] for x in found] == [-190, 100, 130]
    recent = f"select n from bdcast(bdstream({NAME}), s) where t >= '1970-01-01 00:01:10Z'"
    assert query(lake, f"bdrel({recent})") == [(70,), (130,)]


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("hop(cruise.feed)", "hop", "begin with a procedure"),
        ("tumble(cruise.feed)", "tumble", "write tumble"),
        ("tumble(cruise.feed, 1 fortnight)", "1 fort", "not a span"),
        ("tumble(cruise.feed, 1h, avg(n), avg(m))", "avg(m)", '"m"'),
        ("tumble(cruise.feed, 1h, n + 1)", "n + 1", "not an aggregate"),
        ("tumble(cruise.feed, 1h, where=m > 1)", "m > 1", '"m"'),
        ("tumble(cruise.feed, 1h, 1; select 2)", "1; s", "in 1; select 2"),
        ("slide(cruise.feed, 1min, 1h)", "slide", "which comes first"),
        ("scan(cruise.feed, by=n)", "by", "no option by"),
        ("scan(cruise.feed, start=today)", "today", "not a time"),
        ("latest(cruise.feed, 0)", "0", "1 or more"),
    ],
)
def test_errors_point_at_their_place(lake, text, place, message):
    Stream(lake, NAME).append(rows([0]))
    with pytest.raises(UsageError, match=message) as caught:
        query(lake, text := f"bdstream({text})")
    assert str(caught.value).startswith(f"line 1, column {text.index(place) + 1}:")


@settings(max_examples=12)
@given(
    unit=st.sampled_from(["s", "ms", "us", "ns"]),
    zone=st.sampled_from([None, "UTC", "Pacific/Honolulu"]),
    cells=st.lists(
        st.tuples(
            st.integers(-(10**9), 10**9),
            st.none() | st.integers(-(2**63), 2**63 - 1),
            st.none() | st.floats(allow_nan=False),
            st.none() | st.text(max_size=4),
            st.none() | st.lists(st.booleans(), max_size=2),
        ),
        max_size=6,
    ),
)
def test_casts_keep_every_value(tmp_path_factory, unit, zone, cells):
    kinds = [pa.timestamp(unit, zone), pa.int64(), pa.float64(), pa.string(), pa.list_(pa.bool_())]
    columns = [pa.array([x[at] for x in cells], kind) for at, kind in enumerate(kinds)]
    table, lake = pa.table(columns, list("tifsl")), ow.Lake(tmp_path_factory.mktemp("lake"))
    ow.polystore.cast(lake, table, "stream", name=NAME)
    for name in NAME, "given":
        result = ow.polystore.query(lake, f"bdstream({name})", tables={"given": table})
        assert result.arrow().equals(table)


def test_the_stored_format(tmp_path):
    stream = streams.open(Path(__file__).parent.with_name("stream-1"), NAME)
    assert stream.read()["n"].tolist() == [0, 100, 5, *range(100, 170)]
    assert (stream.late()["n"].tolist(), stream.offset("ctd")) == ([5], 3)
    assert manifest.read(stream.snapshot().table.url, 1).operation == "create"
    with ow.Lake(tmp_path).writer(NAME) as writer:
        writer.finish([], kind="stream", properties={"stream": {"version": 2}})
    with pytest.raises(StorageError, match="upgrade omicwb"):
        streams.open(tmp_path, NAME)


@pytest.mark.parametrize("zone", [None, "UTC", "Pacific/Honolulu"])
def test_nanoseconds_fall_in_the_right_window(lake, zone):
    hour = 3600 * 10**9
    ticks = pa.array([-1, 0, hour - 1, hour], pa.timestamp("ns", zone))
    (stream := Stream(lake, NAME)).append(pa.table({"time": ticks, "n": [1, 2, 4, 8]}))
    assert stream.tumble("1h", "sum(n) AS n")["n"].tolist() == [1, 6, 8]
    assert stream.slide("90min", "1h", "sum(n) AS n")["n"].tolist() == [3, 14, 8]
