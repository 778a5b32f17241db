import contextlib
import gzip
import io
import json
import random
import shutil
import sqlite3
from unittest import mock

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
from omicwb.cli import main
from omicwb.errors import ConflictError, InputError, OmicwbError, StorageError, UsageError
from omicwb.lake.fs import files
from omicwb.polystore import islands, text
from omicwb.polystore.fulltext import snapshot
from support import ROOT, zipped

LOG = pd.DataFrame(
    {
        "station": ["b", "a", "c", "ab"],
        "depth": [5, 25, 75, 125],
        "note": [
            "Filtered at 0.22 µm on GA-02",
            "A bloom, then blooms",
            None,
            "bloom near Curaçao",
        ],
    }
)


@pytest.fixture
def lake(tmp_path):
    text.save(tmp_path / "a lake?#%", LOG, "project.log", key="station")
    return ow.Lake(tmp_path / "a lake?#%")


def bdtext(lake, body, **tables):
    return ow.polystore.query(lake, f"bdtext({body})", tables=tables).df()


@pytest.mark.parametrize(
    ("words", "syntax", "stations"),
    [
        ("GA-02 0.22", "all", "b"),
        ("0.22 μm", "all", "b"),
        ("BLOOM curacao", "all", "ab"),
        ('"then blooms" -', "all", "a"),
        ("\u201cblooms then\u201d", "all", ""),
        ('filt* "ga', "all", "b"),
        ("note:bloom NEAR(", "all", ""),
        ("filtered blooms", "any", "a b"),
        ("bloom NOT blooms", "fts5", "ab"),
        ("station:a* AND NEAR(bloom curacao, 1)", "fts5", "ab"),
    ],
)
def test_words_are_quoted_unless_the_syntax_is_asked_for(lake, words, syntax, stations):
    found = text.search(lake, "project.log", words, syntax=syntax)
    assert sorted(found["station"]) == stations.split()
    assert list(found) == ["station", "depth", "note", "score", "snippet"]


def test_ranks_and_snippets_are_those_of_a_plain_fts5_table(tmp_path):
    chance, words = random.Random(0), [f"w{n}" for n in range(40)]
    rows = [
        [" ".join(chance.choices(words, k=chance.randint(1, 40))) for _ in "ab"] for _ in range(300)
    ]
    frame = pd.DataFrame(rows, columns=["rank", "score"]).reset_index()
    with contextlib.closing(sqlite3.connect(":memory:")) as peer:
        peer.execute("CREATE VIRTUAL TABLE t USING fts5(a, b)")
        peer.executemany("INSERT INTO t VALUES (?, ?)", rows)
        expected = peer.execute(
            "SELECT rowid - 1, -rank, snippet(t, -1, '[', ']', '...', 16) FROM t('w1 w2 w3')"
            " ORDER BY rank, rowid"
        ).fetchall()
    with mock.patch.object(snapshot, "BLOCK_ROWS", 7):
        text.save(tmp_path, frame, "a.b")
    body = "{op: search, table: %s, query: 'w1 w2 w3', columns: [index, match_score, snippet]}"
    for name in "a.b", "frame":
        assert [*map(tuple, bdtext(tmp_path, body % name, frame=frame).values)] == expected
    best = text.search(tmp_path, "a.b", "w1 w2 w3", limit=3, columns=["index"])
    assert list(best["index"]) == [x[0] for x in expected[:3]]


def test_a_long_text_has_a_snippet_where_its_words_meet(lake):
    body = "iron x " * 50_000 + "x x x then IRON met Saharan dust at sea " + "y " * 50
    text.save(lake, {"title": [None], "body": [body]}, "project.long")
    found = text.search(lake, "project.long", 'iron "saharan dust"', snippet=8, marks=("<", ">"))
    assert list(found["snippet"]) == ["...x then <IRON> met <Saharan dust> at sea..."]


def test_typeset_words_are_found_as_typed(tmp_path):
    rows = pa.table({"note": ["\ufb01lter NO\u2083 Tricho\xaddesmium", None]})
    text.save(tmp_path, rows, "project.set")
    for words in "filter NO3 trichodesmium", rows["note"][0].as_py():
        assert text.search(tmp_path, "project.set", words).note.tolist() == rows[0][:1].to_pylist()


def test_stems_and_terms(lake):
    assert list(text.terms(lake, "project.log", "CURAÇ")["term"]) == ["curacao"]
    assert text.terms(lake, "project.log", "Blo").values.tolist() == [
        ["bloom", 2, 2],
        ["blooms", 1, 1],
    ]
    text.save(lake, "project.log", "project.stems", search=["note"], stem=True)
    assert sorted(text.search(lake, "project.stems", "blooming")["depth"]) == [25, 125]
    assert text.search(lake, "project.stems", "ab").empty


@pytest.mark.parametrize("key", [None, "word", "number"])
def test_ranges_equal_a_sorted_list_of_cells(tmp_path, key):
    chance = random.Random(1)
    rows = [
        {"word": "".join(chance.choices("abé", k=2)), "number": n * 7 % 30, "x": n % 3 or None}
        for n in range(30)
    ]
    table = pa.Table.from_pylist(
        rows, pa.schema({"word": "string", "number": "int8", "x": "int64"})
    )
    with mock.patch.object(snapshot, "BLOCK_ROWS", 4):
        text.save(tmp_path, table, "a.b", key=key)
    keyed = sorted(((x[key] if key else n, x) for n, x in enumerate(rows, 1)), key=lambda x: x[0])
    cells = [
        [row, family, name, str(value)]
        for row, values in keyed
        for family, (name, value) in enumerate(values.items(), 1)
        if value is not None
    ]
    keys = (
        st.text("abé", min_size=1, max_size=2)
        if key == "word"
        else st.integers(-2, 33) | st.just(999)
    )
    bound = st.tuples(keys, st.integers(1, 3), st.sampled_from(["number", "word", "x"]))
    bounds = st.builds(lambda parts, n: list(parts[:n]), bound, st.integers(0, 3))

    @settings(max_examples=25)
    @given(bounds, bounds)
    def check(start, end):
        expected = [x for x in cells if start <= x[: len(start)] and x[: len(end)] <= end]
        assert text.scan(tmp_path, "a.b", start, end).values.tolist() == expected
        ends = {"start": [*map(str, start), "", "", ""][:3], "end": end}
        cast = f"bdcast(bdrel(FROM t), c, '{f'key {key}' if key else ''}', text)"
        body = f"{{'op': 'scan', 'table': {cast}, 'range': {json.dumps(ends)}}}"
        assert bdtext(tmp_path, body, t=table).values.tolist() == expected

    check()


VALUES = {
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32, allow_nan=False),
    pa.bool_(): st.booleans(),
    pa.decimal128(9, 3): st.decimals(-999, 999, places=3),
    pa.string(): st.text(),
    pa.binary(): st.binary(),
    pa.date32(): st.dates(),
    pa.timestamp("s"): st.integers(0, 2**32),
    pa.timestamp("ns", "Pacific/Honolulu"): st.integers(0, 2**62),
    pa.list_(pa.int8()): st.lists(st.none() | st.integers(0, 9), max_size=2),
}


def test_round_trips_keep_types_nulls_and_zones(tmp_path):
    @settings(max_examples=20)
    @given(st.lists(st.tuples(*(st.none() | x for x in VALUES.values())), max_size=8))
    def check(rows):
        table = pa.table(
            {f"c {n}": pa.array([x[n] for x in rows], y) for n, y in enumerate(VALUES)}
        )
        text.save(tmp_path, table, "a.b", force=True)
        for name in "a.b", "t":
            query = f"bdtext({{'op': 'rows', 'table': '{name}'}})"
            with mock.patch.object(islands, "CAST_IN_MEMORY", 200):
                assert (
                    ow.polystore.query(tmp_path, query, tables={"t": table}).arrow().equals(table)
                )
        assert len(text.scan(tmp_path, "a.b")) == sum(x is not None for row in rows for x in row)

    check()


@pytest.mark.parametrize(
    ("body", "cause", "place"),
    [
        ("{'op': 'find', 'table': 'project.log'}", "one of scan", "'find'"),
        ("{'op': 'scan' 'table': 'project.log'}", "expected , or }", "'table'"),
        ("{'op': 'scan', 'table': 'project.log', 'rnge': 7}", "no 'rnge'", "7"),
        ("{'op': 'search', 'table': 'project.log'}", "needs a 'query'", "{"),
        ("{op: search, table: project.log, query: x, limit: 'few'}", "whole number", "'few'"),
        ("{op: search, table: project.log, query: 'GA-02', syntax: fts5}", "quotes", "'GA"),
        ("{op: search, table: project.log, query: '?'}", "nothing to search", "'?'"),
        ("{op: scan, table: project.log, range: {start: [a, x]}}", "a family", "{start"),
        ("{op: scan, table: project.lgo}", "project.log", "project.lgo"),
    ],
)
def test_errors_point_into_the_body(lake, body, cause, place):
    with pytest.raises(OmicwbError, match=f"column {body.index(place) + 8}: .*{cause}"):
        bdtext(lake, body)


def pdf(*pages):
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    with PdfPages(file := io.BytesIO()) as document:
        for words in pages:
            (figure := Figure()).text(0.1, 0.5, words)
            document.savefig(figure)
    return file.getvalue()


def docx(body):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    document = f'<document xmlns="{space}">{body}</document>'
    return zipped({"[Content_Types].xml": "<Types/>", "word/document.xml": document})


def typeset(operators):
    """A PDF of one page, with these text operators."""
    import pypdf
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def entries(**given):
        return DictionaryObject({NameObject(f"/{x}"): y for x, y in given.items()})

    writer, content = pypdf.PdfWriter(), DecodedStreamObject()
    page = writer.add_blank_page(600, 800)
    font = entries(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Courier"))
    page[NameObject("/Resources")] = entries(Font=entries(F=font))
    content.set_data(f"BT /F 10 Tf 12 TL 50 700 Td {operators} ET".encode())
    page.replace_contents(content)
    writer.write(file := io.BytesIO())
    return file.getvalue()


def found_in(tmp_path, reports):
    """Load the reports, and give a function that lists those that match some words."""
    (tmp_path / "in").mkdir()
    for name, data in reports.items():
        (tmp_path / "in" / name).write_bytes(data)
    text.load(tmp_path / "lake", tmp_path / "in", "project.r")
    return lambda words: text.search(tmp_path / "lake", "project.r", words)


def test_words_broken_at_a_line_end_are_found(tmp_path):
    reports = {
        "a.pdf": typeset("(Few dia-) Tj (toms, many nitrogen-) ' (fixing cells) '"),
        "b.txt": b"Few dia- \r\n  toms, many nitrogen-\r\nfixing cells",
        "c.md": "Few dia\xad\ntoms, many nitrogen\u2010\n\ufb01xing cells".encode(),
    }
    search = found_in(tmp_path, reports)
    for words in '"few diatoms"', "nitrogen", "fixing many", '"many nitrogen-fixing cells"':
        assert sorted(search(words)["path"]) == list(reports), words
    assert all(x.startswith("Few [diatoms], many") for x in search("diatoms")["snippet"])
    assert all("[nitrogen]" in x for x in search("nitrogen")["snippet"])
    terms = text.terms(tmp_path / "lake", "project.r").set_index("term")["count"]
    assert terms["many"] == terms["diatoms"] == 3


def test_words_beside_superscripts_are_found(tmp_path):
    pieces = [
        "NO3 in blooms",
        "12,13",
        " of diatoms",
        "a",
        " took ",
        "14",
        "C, 10",
        "6",
        " per m",
        "2",
    ]

    def written(plain, raised):
        return "".join((raised if at % 2 else plain).format(x) for at, x in enumerate(pieces))

    def placed(operators):
        left, page = 50, ""
        for at, piece in enumerate(pieces):
            size, baseline = (6, 704) if at % 2 else (10, 700)
            page += operators.format(size, left, baseline) + f" ({piece}) Tj "
            left += 0.6 * size * len(piece)
        return typeset(page)

    raised_run = '<r><rPr><vertAlign val="superscript"/></rPr><t>{}</t></r>'
    reports = {
        "lifted.pdf": typeset(written("0 Ts ({}) Tj ", "4 Ts ({}) Tj ")),
        "moved.pdf": placed("/F {0} Tf 1 0 0 1 {1} {2} Tm"),
        "page.html": written("{}", "<sup>{}</sup>").replace("O3", "O<sub>3</sub>").encode(),
        "plain.txt": "NO₃ in blooms¹²,¹³ of diatoms took ¹⁴C, 10⁶ per m²".encode(),
        "scaled.pdf": placed("/F 1 Tf {0} 0 0 {0} {1} {2} Tm"),
        "word.docx": docx(written("<r><t>{}</t></r>", raised_run)),
    }
    search = found_in(tmp_path, reports)
    for words in "NO3", "blooms", "diatoms", "14C", "¹⁴C", "10", "10⁶", '"per m2"', "m²":
        assert sorted(search(words)["path"]) == list(reports), words
    assert search("106").empty


def test_every_file_of_a_folder_is_loaded_or_named(tmp_path, caplog):
    good = {
        "plain.TXT": "\ufeffNO3 rose\r\nat Curac\u0327ao".encode(),
        "README": b"NO3 rose",
        "2011/leg 1.md.gz": gzip.compress(b"# NO3 *rose*"),
        "page.html": b"<style>p{}</style><td>NO<sub>3</sub></td><td>r&#111;se<script>p</script>",
        "word.docx": docx(
            "<p><r><t>NO</t></r><ins><r><t>3</t></r></ins><del><delText>p</delText></del></p>"
            "<tbl><p><t>rose</t></p></tbl>"
        ),
        "printed.pdf": pdf("NO3 rose", ""),
    }
    others = {"map.png": b"", ".git/HEAD": b"", "~$word.docx": b"", "draft.txt": b"NO3 rose"}
    bad = {"old.txt": "5 µm".encode("cp1252"), "cut.docx": docx("")[:50], "scan.pdf": pdf("")}
    for name, data in (good | others | bad).items():
        (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    (tmp_path / "in/2011/up").symlink_to("..")
    lake = ow.Lake(tmp_path / "lake")
    with pytest.raises(InputError, match=r"(?s)3 of 10 .*cut.docx.*old.txt.*--encoding.*OCR"):
        text.load(lake, tmp_path / "in", "project.reports")
    assert "project.reports" not in lake
    loaded = text.load(lake, tmp_path / "in", "project.reports", skip_bad=True, exclude="draft*")
    found = text.search(lake, "project.reports", '"no3 rose"')
    assert sorted(found["path"]) == sorted(good) and "text" not in found
    assert text.search(lake, "project.reports", "p").empty
    assert {*loaded.skipped} == {*bad, *others, ".git", "2011/up", "printed.pdf"} - {".git/HEAD"}
    assert "page 2" in loaded.skipped["printed.pdf"] and "map.png" in caplog.text
    cells = text.scan(lake, "project.reports", prefix="pl")
    assert list(cells["value"]) == ["plain.TXT", "plain", "txt", "NO3 rose\nat Curaçao"]
    old = text.load(lake, tmp_path / "in/old.txt", "project.old", encoding="cp1252")
    assert list(old.to_pandas()["text"]) == ["5 µm"]


def test_a_folder_on_s3_loads(lake, bucket):
    for name in "a [1].txt", "old/b.md":
        files.write_bytes(f"{bucket}/in/{name}", b"bloom")
    assert main(["text", "load", f"{bucket}/in/", "project.r", "--lake", lake.url]) == 0
    assert sorted(text.search(lake, "project.r", "bloom")["path"]) == ["a [1].txt", "old/b.md"]


def test_a_text_is_kept_like_any_object(lake, tmp_path, bucket, capsys):
    with pytest.raises(ConflictError):
        text.save(lake, LOG, "project.log")
    with pytest.raises(InputError, match="missing values"):
        text.save(lake, LOG, "project.log", key="note", force=True, scratch=tmp_path / "scratch")
    assert not list((tmp_path / "scratch").iterdir())
    assert not lake.verify() and not lake.clean(0)
    lake.backup(bucket)
    assert (
        main(["text", "search", "project.log", "near", "--columns", "snippet", "--lake", bucket])
        == 0
    )
    assert capsys.readouterr().out == "snippet\nbloom [near] Curaçao\n"
    text.save(bucket, LOG[:1], "project.log", force=True)
    assert text.search(bucket, "project.log", "near").empty
    [index] = tmp_path.rglob("*.sqlite")
    index.write_bytes(index.read_bytes()[:5000])
    with pytest.raises(StorageError, match="sqlite is damaged"):
        text.search(lake, "project.log", "near")
    assert lake.verify()
    with pytest.raises(UsageError, match="no column of text"):
        bdtext(lake, "{op: search, table: t, query: 5}", t=LOG[["depth"]])


def test_the_first_format_opens_and_a_newer_one_is_refused(tmp_path):
    shutil.copytree(ROOT / "tests/polystore/text-1", tmp_path / "lake")
    assert list(text.search(tmp_path / "lake", "project.log", "blooms")["depth"]) == [25]
    with (
        mock.patch.object(snapshot, "TEXT_VERSION", 0),
        pytest.raises(StorageError, match="upgrade"),
    ):
        text.open(tmp_path / "lake", "project.log")
