"""Users' tables and what is read through them, profiles and manifests."""

import csv
import functools
import gzip
import io
import json
import math
import os
import re
import struct
import unicodedata
import zipfile
from pathlib import Path
from unittest import mock
from xml.sax.saxutils import escape

import xlsxwriter

from fuzzing import TARGETS, outcome, target
from omicwb.clusters import profiles
from omicwb.kmers.samples.sheets import read_sheet
from omicwb.kmers.spectra.histograms import read_spectrum
from omicwb.lake.readers.id_lists import read_ids
from omicwb.lake.readers.tabular import cells, read_table, stream_table, text
from omicwb.lake.readers.tabular.headers import Layout
from omicwb.lake.readers.tabular.options import TableOptions
from omicwb.lake.store import manifest
from omicwb.polystore.fulltext.reports import documents
from omicwb.polystore.streams.feeds import growing_files, lines
from support import zipped

NUMBER = r"-?\d+(\.\d{1,2}|\.\d{4,})?(e-?\d+)?"  # 1.234 may be a thousand and more


def _same_numbers(texts, typed):
    for before, after in zip(texts.columns, typed.columns, strict=True):
        for cell, value in zip(before.to_pylist(), after.to_pylist(), strict=True):
            if type(value) in (int, float) and re.fullmatch(NUMBER, cell, re.ASCII):
                assert value == type(value)(cell) and math.isfinite(value)


@target(
    'id,n,x,day,ok\n"a,""b""",1,2.5,2020-01-31,true\nc,-20,1e30,2021-12-01,false\n',
    "A title\n\nid;x;day\n;mg/l;\na;1.234,5;31.01.2020 10:00\nb;5,5;1.2.2020 11:30\nTotal;1240;\n",
    "# note\nid\tn\tat\r\na\t1,000\t2020-01-31T10:00:00+02:00\r\nb\tNA\t2020-01-31T10:00:00Z\r\n",
    '{"id": "a", "n": 1, "l": [1, 2], "t": ["x"]}\n{"id": "b", "n": 2.5, "l": [], "o": {}}\n',
    "| id | day | x |\n|---|---|---|\n| a | 3 Jan 2020 | 5% |\n| b | 14 Feb 2020 | 6% |\n",
    zipped({"a.csv": "a,b\n1,2\n"}),
)
def tables(data, path):
    rows = read_table(path, suspect_rows="drop")
    _same_numbers(rows.columns, rows.typed())
    with stream_table(path, suspect_rows="drop") as streamed:
        _same_numbers(rows.columns, streamed.batches.read_all())
    outcome(rows.numbers, rows.names[-1])


@target('a|b c|1.5|x"y|p,q|r\ns|t|u;v|w\tx', "1|2|3|4|5|6")
def written_tables(data, path):
    """Arrow's route agrees with the csv module's, and what that module writes is read back."""
    layout, piece = Layout(("a", "b", "c"), ","), data.replace(b"|", b",").replace(b"\r", b"")
    [piece] = text.pieces("input", iter([piece + b"\n"]), True)
    if quick := cells.regular(piece, layout):
        slow = cells.gather(text.records(piece, ",", True, faults := []), layout, faults)
        assert (quick.columns, list(quick.lines), []) == (slow.columns, list(slow.lines), faults)
    words = [
        f"x{x}x"
        for x in re.sub("[\r\0]|\n[\r\0]*\ufeff+", "", data.decode(errors="ignore")).split("|")
    ]
    rows = [[f"s{at}", *words[at : at + 2]] for at in range(0, len(words) - 1, 2)]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=",\t;"[len(data) % 3]).writerows([["id", "b", "c"], *rows])
    assert [list(x.values()) for x in read_table(path, header=True).columns.to_pylist()] == rows


@functools.cache
def _book():
    """The parts of a workbook, whose styles 1 to 3 show a date, a time and a duration."""
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number in 22, 21, 46:
            sheet.write(number, 0, 1, book.add_format({"num_format": number}))
    archive = zipfile.ZipFile(file)
    return {x: archive.read(x) for x in archive.namelist() if not re.search("theme|docProps", x)}


def _xml_cell(word):
    """Its first letter tells a number, date, time, duration, truth value, error or text."""
    kinds = {"n": "", "d": 's="1"', "t": 's="2"', "l": 's="3"', "b": 't="b"', "e": 't="e"'}
    kind = kinds.get(word[:1], 't="str"')
    return f"<c {kind}><v>{escape(word[1:])}</v></c>"


def _words(data):
    return re.sub(r"[\0-\10\13-\37\ufffe\uffff]|_x", "", data.decode(errors="ignore"))


@target(
    "sa b|n1.234|s1,5|n-2.345|s12,05",
    "sday|d43861.5|b1|d61|e#N/A|t0.25|l1.5",
    'sx|n1e-7|s 007|n12345678901234568|s"',
)
def workbooks(data, path):
    """No row is lost, and a cell that is a number stays that number."""
    name, *words = _words(data).split("|")
    rows = [[f"ss{at}", *words[at : at + 2]] for at in range(0, len(words) - 1, 2)]
    header = ["sid", f"sx{name[1:]}", "slast"]
    body = "".join(f"<row>{''.join(map(_xml_cell, x))}</row>" for x in [header, *rows])
    sheet = {"xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{body}</sheetData></worksheet>"}
    with zipfile.ZipFile(path, "w") as archive:
        for part in (_book() | sheet).items():
            archive.writestr(*part)
    found = read_table(path, header=True).typed().to_pylist()
    for row, read in zip(rows, found, strict=True):
        for word, value in zip(row, read.values(), strict=True):
            if re.fullmatch(r"n-?\d+(\.\d+)?(e-?\d+)?", word, re.ASCII):
                assert float(value) == float(word[1:])


@target("31/01/2020|1.2.2020 9:05", "2020-01-31|2020/2/1", "1/31/20|2-1-69 23:59:59", "3 Jan 2020")
def dates(data, path):
    """A date has the numbers of its cell, in the order that was asked for."""
    words, order = re.sub('["\n;]', "", _words(data)).split("|"), ("dmy", "mdy")[len(data) % 2]
    path.write_text("id;day\n" + "".join(f"a;{x}\n" for x in words), "utf-8")
    column = (rows := read_table(path, header=True, dates=order)).typed()["day"]
    if str(column.type) in ("date32[day]", "timestamp[us]"):
        for cell, value in zip(rows.column("day"), column.cast("str").to_pylist(), strict=True):
            if value and not re.search("[A-SU-z]", cell):
                given, found = ([*map(int, re.findall(r"\d+", x))][:6] for x in (cell, value))
                places = "ymd" if re.match(r"\d{4}", cell) else order
                year, month, day = (given[places.index(x)] for x in "ymd")
                assert found[: len(given)] == [found[0], month, day, *given[3:]]
                assert year in (found[0], found[0] % 100)


@target("a b|NO3 <5|caf\xe9 &amp; x")
def reports(data, path):
    """Each paragraph's words come back from Word's format and from HTML."""
    parts = [*map(escape, (words := re.sub("[\x7f-\x9f]", "", _words(data))).split("|"))]
    expected = unicodedata.normalize("NFC", words.replace("|", " ")).split()
    word = "".join(f"<p><t>{x}</t></p>" for x in parts)
    page = '<meta charset="utf-8">' + "".join(f"<td>{x}</td>" for x in parts)
    saved = {"docx": zipped({"word/document.xml": f"<d>{word}</d>"}), "html": page.encode()}
    for kind, content in saved.items():
        assert documents.read(content, kind, "utf-8").text.split() == expected


@target(
    "TP53\nP04637\n", "My genes\ngene,fold\nTP53,1\nEGFR,2\n", "c('A1', \"B2\")", '[1] "A" "B"\n'
)
def ids(data, path):
    found = read_ids(path)
    if re.fullmatch(rb"([A-Z]+[0-9][A-Z0-9]*\n)+", data):
        assert found == data.decode().split()


@target(
    "1 900\n2 40\n3 70\n",
    "F1\t90\nF0\t9\nf1\t7\nf2\t2\n",
    "count,kmers\n1,1e3\n2,50.0\n",
    "k\tf\tn\n21\t1\t7\n21\t2\t3\n",
    struct.pack("<iiiqq3q", 21, 1, 3, 900, 250, 900, 40, 70),
)
def histograms(data, path):
    found = read_spectrum(path, 21).rows
    if re.fullmatch(rb"(\d+ \d+\n)+", data):
        pairs = (map(int, line.split()) for line in data.splitlines())
        assert found == {count: n for count, n in pairs if count and n}


@target(
    "sample,r1,r2,lane,depth\na,a1.fq,a2.fq,1,2.5\na,a3.fq,a4.fq,2,2.5\nb,~/b.fq,,1,NA\n",
    "sample-id\tforward-absolute-filepath\n#q2:types\tcategorical\ns1\t/s1_[12]*.fq\n",
)
def sheets(data, path):
    if b"://" not in data:  # nothing is to be looked for on a server
        entries = read_sheet(path)
        assert all(x.name and x.inputs for x in entries)
        json.dumps([x.metadata for x in entries], allow_nan=False)


@target(
    "DATE\tLAT\tOCEAN TEMP\tFILE\tPAR\n2018-06-25T20:00:00+00:00\t21.5\t25.125\ta/b\t3\n"
    "2018-06-25T20:03:00+00:00\t-21.25\tNA\ta/c\t4\n",
    "time,x\n25.06.2018 20:00,1.5\n26.06.2018 20:00,2e3\n",
)
def sfl(data, path):
    if len(rows := read_table(path)):
        _same_numbers(rows.columns, lines.typed(rows, None, None))


@target(*TARGETS["sfl"][1])
def followed(data, path):
    """A follower takes the rows that a load takes, or the first of them."""
    path.write_bytes(data + b"\n")
    batch = growing_files.Follower(str(path), None, TableOptions(), "error", False, False)(None)
    whole = outcome(read_table, path)
    if batch and whole and (loaded := outcome(lines.typed, whole, None, None)):
        assert len(batch.rows) >= len(loaded) or batch.files[str(path)]["offset"] < len(data)
        assert batch.rows[0].cast("str")[0] == loaded[0].cast("str")[0]


@target(
    '[a]\nkind = "slurm"\njobs = 4\nmemory = "8GB"\nwalltime = "1-02:00:00"\nqueue = "q"\n'
    'setup = ["x"]\nlogs = "~/logs"\ndriver_walltime = "1.5h"\ndriver_memory = 4e9\n'
)
def cluster_profiles(data, path):
    with mock.patch.dict(os.environ, OMICWB_CLUSTERS=str(path)):
        profile = profiles.find("a")
    assert all(type(x) is int and x > 0 for x in (profile.memory or 1, profile.driver_memory))
    assert not re.search(r"\s", profile.queue or "")


MANIFESTS = [
    manifest.Manifest(kind, [{"name": "a"}], [manifest.Part("d/p.parquet", 1, 2, 3, {"x": [1]})])
    for kind in ("table", "kmers")
]


@target(*(x.encode() for x in MANIFESTS))
def manifests(data, path):
    (path.parent / manifest.FOLDER).mkdir(exist_ok=True)
    path.replace(manifest.path_of(path.parent, 1))
    assert manifest.read(str(path.parent), 1) in MANIFESTS


@target(gzip.compress(b"\n" + MANIFESTS[0].encode(), mtime=0))
def bundles(data, path):
    (bundle := Path(manifest._bundle_of(str(path.parent), 1))).parent.mkdir(0o700, True, True)
    path.replace(bundle)
    if manifest.exists(str(path.parent), 1):
        assert manifest.read(str(path.parent), 1) in MANIFESTS
