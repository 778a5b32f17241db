"""Streams from files that grow, are replaced, or are malformed."""

import gzip
import io
import threading

import pandas as pd
import pytest

import omicwb as ow
import support
from omicwb.cli import main
from omicwb.errors import InputError, UsageError
from omicwb.polystore.streams import Stream
from omicwb.polystore.streams.feeds import growing_files

HEADER = "FILE\tDATE\tCONDUCTIVITY\tOCEAN TEMP\tPAR\n"


def line(minute, conductivity="NA", temperature=None, par=0):
    temperature = temperature or f"{20 + minute / 10:.2f}"
    return f"f{minute}\t2018-06-25T20:{minute:02d}:00+00:00\t{conductivity}\t{temperature}\t{par}\n"


def text(minutes):
    return HEADER + "".join(map(line, minutes))


@pytest.fixture
def stream(tmp_path):
    return Stream(tmp_path / "lake", "cruise.seaflow")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cruise.sfl"


def minutes(stream):
    return stream.read()["date"].dt.minute.tolist()


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_file_cut_anywhere(stream, path, end):
    whole = HEADER + line(0) + line(1, "5.25", par=1.5) + HEADER + line(2)
    data = whole.replace("\n", end).encode("utf-8-sig")
    for size in range(len(data) + 1):
        path.write_bytes(data[:size])
        stream.follow(path, once=True)
    assert stream.read().drop(columns="date").fillna(-1).to_dict("list") == {
        "file": ["f0", "f1", "f2"],
        "conductivity": [-1, 5.25, -1],
        "ocean_temp": [20, 20.1, 20.2],
        "par": [0, 1.5, 0],
    }


@pytest.mark.parametrize("how", ["load", "follow"])
def test_no_row_is_taken_for_a_header_and_options_settle_doubts(tmp_path, how):
    def added(name, content, **options):
        (path := tmp_path / f"{len(content)}.csv").write_text(content)
        stream = ow.polystore.streams.Stream(tmp_path / "lake", f"project.{name}")
        getattr(stream, how)(path, **options, **({"once": True} if how == "follow" else {}))
        return stream

    rows = "ship,2026-02-01,1\nbuoy,2026-02-02,2\n"
    with pytest.raises(ow.InputError, match="--no-header"):
        added("bare", rows)
    assert added("bare", rows, header=False).read()["column1"].tolist() == ["ship", "buoy"]
    added("named", "ship,time,n\n")
    assert len(added("named", "ship,time,n\n" + rows + "ship,time,n\n").read()) == 2
    assert added("named", "raft,2026-02-03,3\n", header=False).read()["n"].tolist() == [1, 2, 3]
    content = "cruise;7;leg\ntime;n;code\n01/02/2026;1.234;12\n"
    found = added("said", content, skip=1, dates="dmy", decimal=",", text="code").read()
    assert list(map(str, found.iloc[0][:3])) == ["2026-02-01 00:00:00", "1234", "12"]
    with pytest.raises(ow.InputError, match=r"3\.2e-412"):
        added("tiny", "time,p\n2026-02-01,0.5\n2026-02-02,0.1\n2026-02-03,3.2e-412\n")


@pytest.mark.parametrize(
    "time", ["2026/06/05 20:30:00", "5 Jun 2026 20:30", "05-JUN-2026 20:30:00"]
)
def test_times_with_one_meaning_are_read(tmp_path, time):
    (tmp_path / "s.csv").write_text(f"time,n\n{time},1\n")
    stream = ow.polystore.streams.Stream(tmp_path / "lake", "project.s")
    stream.load(tmp_path / "s.csv")
    assert str(stream.read()["time"][0]) == "2026-06-05 20:30:00"


def test_a_file_in_many_pieces_is_loaded_whole_or_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setattr("omicwb.lake.readers.tabular.text.PIECE_BYTES", 300)
    monkeypatch.setattr("omicwb.polystore.islands.CAST_IN_MEMORY", 0)
    stream = ow.polystore.streams.Stream(tmp_path / "lake", "project.s")
    depths = [*range(40), *(x + 0.5 for x in range(20))]
    notes = [""] * 30 + ["calm"] * 30
    rows = [f"2026-02-01T00:{at:02}:00,{depths[at]},{notes[at]}\n" for at in range(60)]

    def load(some):
        (tmp_path / "s.csv").write_text("".join(["time,depth,note\n", *some]))
        return stream.load(tmp_path / "s.csv")

    assert load(rows[:25]) == 25
    with pytest.raises(ow.InputError, match="line 62"):
        load([*rows, "soon,1,calm\n"])
    assert len(stream.read()) == 25
    assert load(rows) == 35
    assert stream.read()["depth"].tolist() == depths
    assert stream.read()["note"].fillna("").tolist() == notes
    stream = ow.polystore.streams.Stream(tmp_path / "lake", "project.labels")
    load([*rows[:40], "2026-02-02T00:00:00,007,calm\n"])
    assert stream.read()["depth"].tolist() == [*map(str, range(40)), "007"]


def test_a_replaced_file(stream, path):
    for content, added in [
        (range(3), 3),
        (range(5), 2),  # a longer copy
        (range(2), 0),  # which is being copied again
        (range(6), 1),
        (range(10, 30), 20),  # the next day's
        ([7, *range(10, 31)], 2),  # with a gap filled
    ]:
        path.unlink(missing_ok=True)
        path.write_text(text(content))
        assert stream.follow(path, once=True) == added
    assert minutes(stream) == [*range(6), *range(10, 30), 7, 30]
    assert stream.late()["file"].tolist() == ["f7"]
    assert stream.follow(path.rename(path.with_name("moved.sfl")), once=True) == 0


@pytest.mark.parametrize(("changed", "expected"), [("skip", [0, 1, 2]), ("add", [0, 1, 1, 2])])
def test_a_corrected_row_needs_a_decision(stream, path, changed, expected):
    path.write_text(text(range(2)))
    stream.follow(path, once=True)
    path.write_text(HEADER + line(0) + line(1, temperature="25.00") + line(2))
    with pytest.raises(InputError, match=r"line 3: cruise\.seaflow has other values"):
        stream.follow(path, once=True)
    stream.follow(path, once=True, changed=changed)
    assert minutes(stream) == expected


def test_an_edit_that_keeps_the_length_is_noticed(stream, path, monkeypatch):
    monkeypatch.setattr(growing_files, "WITNESS_BYTES", 10)
    for count in 2, 4:
        path.write_text(text(range(count)))
        stream.follow(path, once=True)
    path.write_text(text(range(5)).replace("20.10", "25.10"))
    with pytest.raises(InputError, match=r"line 3: cruise\.seaflow has other values"):
        stream.follow(path, once=True)


def test_a_later_file_with_other_columns(stream, path, caplog):
    def wider(minutes, flow):
        return "FLOW RATE\t" + HEADER + "".join(f"{flow}\t{line(x)}" for x in minutes)

    for content in text([0]), wider([0, 1], "NA"), wider([2], "high"), text([3]):
        path.write_text(content)
        assert stream.follow(path, once=True) == 1
    assert stream.read()["flow_rate"].fillna("").tolist() == ["", "", "high", ""]
    assert "adds FLOW RATE" in caplog.text and "has no flow_rate" in caplog.text
    path.write_text(wider([4], "low").replace("OCEAN TEMP", "SST"))
    with pytest.raises(InputError, match="name them alike"):
        stream.load(path)


def test_rows_that_are_alike_all_count(stream, path):
    path.write_text(text([0, 0]))
    assert stream.load(path) == 2
    path.write_text(text([0, 0, 0, 1]))
    assert (stream.load(path), stream.load(path)) == (2, 0)


@pytest.mark.parametrize("first", [1, 3])
@pytest.mark.parametrize(
    "bad",
    [
        line(3, temperature="warm"),
        line(3)[:20] + "\n",
        line(3).replace("2018", "x"),
        line(3, "1\t2"),
    ],
)
def test_a_bad_line(stream, path, bad, first, caplog):
    path.write_text(text(range(first)))
    stream.follow(path, once=True)
    path.write_text(text(range(3)) + bad + line(4))
    with pytest.raises(InputError, match=r"cruise\.sfl, line 5: "):
        stream.follow(path, once=True)
    assert minutes(stream) == [0, 1, 2]
    assert stream.follow(path, once=True, skip_bad=True) == 1
    assert "line 5" in caplog.text
    path.write_text(text(range(5)))
    assert stream.follow(path, once=True) == 1
    assert sorted(minutes(stream)) == list(range(5))


def test_following_live(stream, path):
    stop, counts = threading.Event(), []
    options = {"every": "10ms", "stop": stop, "on_batch": counts.append}
    follower = threading.Thread(target=stream.follow, args=[path], kwargs=options)
    follower.start()
    try:
        for count in 1, 3:
            path.write_text(text(range(count)))
            support.until(lambda count=count: sum(counts) == count)
    finally:
        stop.set()
        follower.join()
    assert minutes(stream) == [0, 1, 2]


def test_files_that_cannot_be_followed(stream, path):
    with pytest.raises(InputError, match="no such file"):
        stream.follow(path, once=True)
    path.write_bytes(gzip.compress(text(range(2)).encode()))
    with pytest.raises(UsageError, match="`load`"):
        stream.follow(path, once=True)
    assert stream.load(path) == 2


@pytest.mark.parametrize("cruise", ["HOT303_740", "MGL1704_740", "SCOPE_19_751", "SCOPE_1_740"])
def test_real_cruises_equal_pandas(stream, path, cruise, monkeypatch):
    source = support.outside(f"ocean/seaflow/{cruise}.sfl.gz")
    data = gzip.decompress(source.read_bytes())
    monkeypatch.setattr(growing_files, "BATCH_BYTES", 200_000)
    for size in 300, 5000, len(data):
        path.write_bytes(data[:size])
        stream.follow(path, once=True)
    expected = pd.read_csv(source, sep="\t", parse_dates=["DATE"])
    expected.columns = expected.columns.str.lower().str.replace(" ", "_")
    pd.testing.assert_frame_equal(stream.read(), expected, check_dtype=False)
    assert stream.load(source) == 0
    hours = expected.set_index("date").select_dtypes("number").resample("1h")
    found = stream.tumble("1h").set_index("window_start")[list(hours.mean())]
    means = hours.mean()[hours.size() > 0]
    means.index = means.index.as_unit("us")  # pandas 2 reads nanoseconds
    pd.testing.assert_frame_equal(found, means, check_names=False, check_freq=False)


def test_the_commands(tmp_path, path, capsys, monkeypatch):
    monkeypatch.setenv("OMICWB_LAKE", str(tmp_path / "lake"))
    path.write_text(text(range(4)))
    assert main(["stream", "load", "a.b", str(path), "--lateness", "1min", "--text", "PAR"]) == 0
    path.write_text(text(range(5)))
    assert main(["stream", "follow", "a.b", str(path), "--once", "--memory", "1GB"]) == 0
    assert capsys.readouterr().err == "Added 4 new rows to a.b.\nAdded 1 new rows to a.b.\n"
    assert main(["stream", "windows", "a.b", "2min", "max(par || 'x') as top"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t")
    expected = [["0x", 2, True], ["0x", 2, False], ["0x", 1, False]]
    assert found[["top", "row_count", "closed"]].to_numpy().tolist() == expected
    assert main(["stream", "status", "a.b"]) == 0
    assert "a.b\tdate\t5\t0\t" in capsys.readouterr().out
    assert main(["stream", "windows", "a.b", "often"]) == 2


@pytest.mark.parametrize("how", ["load", "follow"])
def test_a_second_instrument_keeps_the_rows_that_agree_with_the_first(stream, path, how):
    path.write_text(text(range(3)))
    stream.load(path)
    other = path.with_name("second.sfl")
    other.write_text(HEADER + line(0) + line(1, temperature="9.5"))
    add = stream.load if how == "load" else lambda *a, **k: stream.follow(*a, once=True, **k)
    with pytest.raises(ow.InputError, match="--changed all"):
        add(other)
    assert add(other, changed="all") == 2
    assert minutes(stream) == [0, 1, 2, 0, 1]


def test_a_follower_takes_smaller_batches_under_a_limit(stream, path, monkeypatch):
    monkeypatch.setattr("omicwb.polystore.streams.feeds.whole_files.PIECE_COPIES", 1 << 18)
    path.write_text(text(range(30)))
    batches = []
    assert stream.follow(path, once=True, memory="300MB", on_batch=batches.append) == 30
    assert len(batches) > 1
    assert minutes(stream) == list(range(30))
