import csv
import datetime
import gzip
import io
import struct
import zipfile
from unittest import mock

import openpyxl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from omicwb.clusters.resources import Resources
from omicwb.errors import InputError
from omicwb.lake.readers.sequences import blocks
from omicwb.lake.readers.tabular import evidence, read_table, stream_table, text, values
from support import outside

CLEAN = "gene,level,reads,day\nTP53,1.5,1200,2024-01-15\nNA,2345.25,3,2024-02-20\n"
EXPECTED = {
    "gene": ["TP53", "NA"],
    "level": [1.5, 2345.25],
    "reads": [1200, 3],
    "day": [datetime.date(2024, 1, 15), datetime.date(2024, 2, 20)],
}


def streamed(path):
    """A small file's cells wait in memory, and a large one is read twice. Both must agree."""
    with stream_table(path) as rows:
        table = rows.batches.read_all()
    with (
        mock.patch("omicwb.lake.readers.tabular.batches.MOST_HELD_BYTES", 0),
        stream_table(path) as rows,
    ):
        assert repr(rows.batches.read_all().to_pydict()) == repr(table.to_pydict())
    return table


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(CLEAN.encode()),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n\n,,,,\n"),
        "#" + CLEAN,
        "# made by a script, today\n" + CLEAN,
        "sep=,\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        "Results of May,,,\n,,,\n" + CLEAN,
        "Gene,Measures,,\n" + CLEAN,
        "# a setting\r\n" * 300 + CLEAN,
        "#" + CLEAN.replace("day\n", "day\n#----,-----,-----,---\n"),
        CLEAN.replace("day\n", "day\n---,---,---,---\n"),
        CLEAN.replace("NA,", "gene,level,reads,day\nNA,"),
        "Results of May\n" + CLEAN.replace(",", " "),
        CLEAN.replace("1200", '"1,200"')
        .replace("2024-01-15", "1/15/2024")
        .replace("2024-02-20", "2/20/2024"),
        "gene;level;reads;day\nTP53;1,5;1.200;15.01.2024\nNA;2.345,25;3;20.02.2024\n",
        '{"gene": "TP53", "level": 1.5, "reads": 1200, "day": "2024-01-15"}\n\n'
        '{"day": "2024-02-20", "gene": "NA", "level": 2345.25, "reads": 3}',
    ],
)
def test_a_table_as_people_save_it(saved, content):
    assert read_table(saved(content)).typed().to_pydict() == EXPECTED
    with stream_table(saved(content)) as table:
        assert table.batches.read_all().to_pydict() == EXPECTED


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in ["A title"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True):
        book.active.append([None, *row])
    book.save(path := tmp_path / "book.xlsx")
    rows = read_table(path)
    assert rows.typed().to_pydict() == EXPECTED and rows.lines.tolist() == [4, 5]
    book.create_sheet("Ids").append(["TP53"])
    book.save(path)
    with pytest.raises(InputError, match="has the sheets Sheet, Ids"):
        read_table(path)
    assert read_table(f"{path}#Ids", header=False).column("column1") == ["TP53"]


@pytest.mark.parametrize(
    "values",
    [
        ["007", "12"],
        ["T", "F"],
        ["1E3", "12"],
        ["2310009E13", "4930556E24"],
        ["3.2e-412", "0.01"],
        ["0.5", "0." + "0" * 400 + "1"],
        ["1.5", "123456789012345e299"],
        ["12345678901234567890", "1"],
        ["1,234", "12"],
        ["01/02/2024", "03/04/2024"],
        ["2024-02-30", "2024-02-01"],
        ["1", "X"],
        ["1,2", "3"],
        ["12,5", "0,30"],
        ["3/18/10", "3/9/10"],
        ["01/02/2024 9:30", "03/04/2024"],
    ],
)
def test_what_could_be_misread_stays_text(saved, values):
    table = read_table(saved("id\tx\n" + "".join(f"a\t{x}\n" for x in values))).typed()
    assert table["x"].to_pylist() == values


def test_json_keeps_its_strings_and_lists(saved):
    table = read_table(saved('{"id": "12", "go": ["a, b"]}\n{"id": "13", "n": [1, 2.5]}\n')).typed()
    assert table.to_pydict() == {"id": ["12", "13"], "go": [["a, b"], None], "n": [None, [1, 2.5]]}


def test_headers(saved):
    assert read_table(saved('"a" "b"\n"r1" 1 2\n"r2" 3 4\n')).names == ["column1", "a", "b"]
    assert read_table(saved("name\nSample 1\nSample 2\n")).column("name")[0] == "Sample 1"
    assert read_table(saved("a,b\nx,1\n\ny,NA\nz,2\nw,3\n")).column("a") == list("xyzw")
    assert read_table(saved("a,A,\n1,2,3\n")).names == ["a", "A_2", "column3"]
    assert read_table(saved("level\n1,5\n2,5\n")).numbers("Level").to_pylist() == [1.5, 2.5]
    assert read_table(saved("1 50\n2 9\n"), header=None).column("column2") == ["50", "9"]
    assert read_table(saved("count n\n1 50\n"), header=None).names == ["count", "n"]
    rows = read_table(saved("Run,May\nSample ID,R1\ns,a.fq\n"), expect=["sample_id", "r1"])
    assert rows.column("sample", "sample_id") == ["s"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n\n3\n4,5\n", "line 4: it has 1 cells, and 2 are expected"),
        ('a,b\n1,"2\n3,4\n5,6\n', "line 2: a quote is opened"),
        ('a\tb\tc\n1\t2\t"\n3\t4\tx\n5\t6\t"\n', "line 2: a quote is opened"),
        (b"a,b\n1,2\n\xe9,3\n", "line 3: the text is not UTF-8"),
        ('{"a": 1}\n[1]\n', "line 2: it is not one JSON object"),
        ("a,b\nx,1\ny,many\nz,2\n", "line 3: 'many' in column b is not a number"),
        ("a\tb\nx\t1,234\n", "line 2: .*decimal or a thousands"),
        ("a,c\n1,2\n", "has no column b"),
        ("\n", "is empty"),
    ],
)
def test_faults_name_their_line(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content)).numbers("b")


@given(
    st.lists(
        st.lists(st.text('ab,\t;"\né', max_size=6).map("x{}x".format), min_size=2, max_size=2)
    ),
    st.sampled_from(",\t;"),
)
def test_cells_survive_any_cut(tmp_path_factory, rows, separator):
    rows = [["1", "2"]] * 200 + rows
    csv.writer(file := io.StringIO(), delimiter=separator).writerows([["a", "b"], *rows])
    (path := tmp_path_factory.getbasetemp() / "cut.csv").write_bytes(file.getvalue().encode())
    with mock.patch.object(text, "PIECE_BYTES", 1), mock.patch.object(blocks, "BLOCK_SIZE", 37):
        table = read_table(path).columns
    assert [list(row.values()) for row in table.to_pylist()] == rows


@pytest.mark.parametrize(
    ("days", "doubt"),
    [
        ("13/01 01/13", "in one order"),
        ("20/05 05/09 05/10 05/12 13/03 03/06 03/08", "seem swapped"),
        ("05/20 09/05 10/05 12/05 03/13 06/03 08/03", "seem swapped"),
        ("20/05 5/9", "seem swapped"),
        ("20.05 09/05", "seem swapped"),
        ("15/01 02/03 03/04 25/05 07/06 01/09", None),
        ("15/01 03/02 04/03 25/05 06/07 09/01", "seem swapped"),
        ("20/12 5/9", None),
        ("20/05 09/05 10/05 12/05 13/03 06/03 08/03", None),
        ("15/01 01/02 01/03 01/04 01/05 01/06 01/07", None),
    ],
)
def test_dates_in_two_orders_stay_text(saved, caplog, days, doubt):
    path = saved("n,day\n" + "".join(f"1,{x}/2011\n" for x in days.split()))
    assert str(streamed(path)["day"].type) == ("string" if doubt else "date32[day]")
    assert doubt in caplog.text if doubt else not caplog.text
    assert (read_table(path, dates="dmy").typed()["day"].type == "string") == ("/13" in days)


def test_dates_that_a_spreadsheet_took_only_in_part_are_told(saved, caplog):
    assert streamed(saved("day\n2011-09-05\n20/05/2011\n"))[0].type == "string"
    assert "swapped day and month in some" in caplog.text


def test_a_workbook_keeps_every_row_and_number(tmp_path):
    book = openpyxl.Workbook()
    for row in ["id", "level\n(mg)", "typed"], ["a", 1.234, "1,05"], ["b", 2.345, "2,5"]:
        book.active.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert read_table(path).numbers("level (mg)").to_pylist() == [1.234, 2.345]
    assert read_table(path).typed()["level (mg)"].to_pylist() == [1.234, 2.345]
    assert read_table(path, decimal=",").typed().to_pylist() == [
        {"id": "a", "level (mg)": 1.234, "typed": 1.05},
        {"id": "b", "level (mg)": 2.345, "typed": 2.5},
    ]


def test_a_workbooks_errors_read_as_in_csv(tmp_path, caplog):
    book = openpyxl.Workbook()
    for row in ["id", "ratio", "level"], ["#REF!", "#DIV/0!", "#N/A"], ["a", 1, 2], ["b", 3, 4]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    assert streamed(tmp_path / "book.xlsx").to_pydict() == {
        "id": ["#REF!", "a", "b"],
        "ratio": ["#DIV/0!", "1", "3"],
        "level": [None, 2, 4],
    }
    assert "line 2: column ratio stays text, as '#DIV/0!' is not a number" in caplog.text


def test_dates_in_doubt_are_read_in_the_order_given(saved):
    path = saved("a,b,c\n3/4/10,3/4/2010 7:05,13/4/10\n")
    day, time = datetime.date(2010, 3, 4), datetime.datetime(2010, 3, 4, 7, 5)
    assert read_table(path, dates="mdy").typed().to_pylist() == [
        {"a": day, "b": time, "c": "13/4/10"}
    ]
    assert read_table(path, dates="dmy").typed()["c"].to_pylist() == [datetime.date(2010, 4, 13)]


@pytest.mark.parametrize(
    "name", ["tara/sample_NCBI.tsv", "hot/campaign.tsv", "seaflow/HOT303_740.sfl"]
)
def test_real_ocean_tables_read_as_in_pandas(name):
    import pandas as pd

    path = outside(f"ocean/{name}.gz")
    ours = read_table(path, dates="mdy").typed().to_pandas()
    theirs = pd.read_csv(path, sep="\t", na_values=["nd"])
    assert ours.shape == theirs.shape
    for column in theirs.dropna(axis=1, how="all").select_dtypes("number"):
        assert ours[column].tolist() == pytest.approx(theirs[column].tolist(), nan_ok=True)
    if "start_date" in ours:
        assert list(ours["start_date"]) == list(
            pd.to_datetime(theirs["start_date"], format="%m/%d/%y").dt.date
        )


def test_commas_among_tabs_are_decimal_if_shown_or_said(saved):
    assert read_table(saved("x\ty\n1,2\t1,05\n")).typed().to_pylist() == [{"x": 1.2, "y": 1.05}]
    assert read_table(saved("x\ty\n1,2\t3\n"), decimal=",").typed().to_pylist() == [
        {"x": 1.2, "y": 3}
    ]


@pytest.mark.parametrize(
    ("content", "x"),
    [
        ("x\n#ff0000\n# a comment\nblue\n#tag\n", ["#ff0000", "blue", "#tag"]),
        ("x,y\na,1\n#2,\n#note\n# so, far, so\n#b,\n", ["a", "#2", "#b"]),
        (
            "id,x\na,1/15/2024 9:30\nb,2/1/2024\nc,\n",
            [datetime.datetime(2024, 1, 15, 9, 30), datetime.datetime(2024, 2, 1), None],
        ),
        ('id,x\na,"b\rc"\nd,"e\r\nf"\n', ["b\rc", "e\r\nf"]),
        ('id,x\r\na,"b\rc"\r\nd,"e\r\nf"\r\n', ["b\rc", "e\nf"]),
        ("id,x\n,NA\na,1\nb,2\n", [None, 1, 2]),
        ("id,x\n,<0.1\na,1\nb,2\n", ["<0.1", "1", "2"]),
        ('id\tx\n"a"\t"big" one\nb\t"c ""d"""\n', ['"big" one', 'c "d"']),
        ("x\ty\n1017,1019\t0.5\n7157\t1\n", ["1017,1019", "7157"]),
        ("exons\tx\n1,2\t1.234\n3\t2.345\n", ["1.234", "2.345"]),
    ],
)
def test_no_row_or_value_is_lost(saved, content, x):
    assert read_table(saved(content), header=True).typed()["x"].to_pylist() == x


@pytest.mark.parametrize(
    "content",
    [
        "gene,tissue\nTP53,colon\nMDM2,liver\n",
        "Gene,Tissue\nTrp53,colon\nKras,liver\n",
        "SYMBOL,ENSEMBL\nTP53,ENSG00000141510\nATM,ENSG00000149311\n",
        "sample,condition\ns1,control\ns2,treated\n",
        "gene1,gene2\nTP53,MDM2\nATM,C3orf70\n",
        "name,file\nliver,liver.fq\ncolon,colon.fq\n",
        ",n\nTP53,5\nATM,7\n",
        ",2019,2020,2021\nTP53,5,1,2\nATM,7,1,2\n",
        "gene,mean,sd,50\nTP53,5,1,2\nATM,7,1,2\n",
        "# Screen of May, second plate\ngene,tissue\nTP53,colon\nMDM2,liver\n",
        "#name,city\nana,paris\nbo,rome\n",
        "V1,V2\nTP53,1\nATM,2\n",
        "Hits, by tissue\n\ngene,n\nTP53,1\nATM,2\n",
        "Screen\ngene,tissue\nTP53,colon\nMDM2,liver\n",
        "My hits\n\ngene\nTP53\nMDM2\n",
        '"x"\n"TP53"\t1\n"ATM"\t2\n',
    ],
)
def test_a_header_that_shows_itself_is_taken(saved, content):
    rows = read_table(saved(content))
    assert rows.layout.header and rows.lines.tolist() == [content.count("\n") - x for x in (1, 0)]


@pytest.mark.parametrize(
    "content",
    [
        "q1\ts1\t98.5\t120\t1e-50\nq2\ts7\t91.0\t100\t2e-30\n",
        "chr1\t10\t50\nchr2\t60\t90\n",
        "1 900\n2 40\n",
        "TP53,3\nMDM2,4\n",
    ],
)
def test_a_first_row_like_the_others_is_data(saved, content):
    rows = read_table(saved(content))
    assert rows.names[0] == "column1" and rows.lines.tolist() == [1, 2]


@pytest.mark.parametrize(
    "content",
    [
        "TP53\tMDM2\nATM\tCHEK2\nCHEK2\tTP53\n",
        "IDS\tATM\nTP53\tMDM2\nBRCA1\tCHEK2\n",
        "C3orf70\tATM\nTP53\tMDM2\nBAX\tCHEK2\n",
        "Kras,Myc\nTrp53,Mdm2\nBrca1,Chek2\n",
        "liver,colon\nbrain,heart\nlung,skin\n",
        "gene,0,6\nTP53,1,2\nATM,3,4\n",
        "400,410,420\n0.1,0.5,0.2\n0.3,0.1,0.2\n",
        "s1,failed\ns2,3\ns3,4\n",
        "X,100\n1,200\n2,300\n",
        "id,,\na,1,2\nb,4,5\n",
    ],
)
def test_a_first_row_that_could_be_either_is_asked_about(saved, content):
    with pytest.raises(InputError, match=r"line 1: .*--header or --no-header"):
        read_table(saved(content))
    assert len(read_table(saved(content), header=False)) == 3
    assert len(read_table(saved(content), header=True, skip=0)) == 2


@pytest.mark.parametrize(
    "above",
    [
        "Exported by,Ana\nRows,2\n\n",
        "[Run],,,\nDate,2024-05-01,,\nCycles,151,,\n,,,\n[Data],,,\n",
        "Date,2024-05-01,,\nOperator,Ana,,\n",
        "id,a,b,c\nx,1,2,3\n\n",
    ],
)
def test_rows_above_a_header_are_left_out_only_when_told(saved, above):
    path, lines = saved(above + CLEAN), above.count("\n")
    with pytest.raises(InputError, match=f"looks like a header.*--skip {lines} "):
        read_table(path)
    assert read_table(path, skip=lines).typed().to_pydict() == EXPECTED


@pytest.mark.parametrize(
    ("content", "line"),
    [(CLEAN.replace("day\n", "day\n,TPM,-,\n"), 2), (CLEAN + "Total,2346.75,1203,\n", 4)],
)
def test_units_and_totals_are_asked_about(saved, content, line):
    with pytest.raises(InputError, match=f"line {line}: .*--suspect-rows"):
        read_table(saved(content))
    assert len(read_table(saved(content), suspect_rows="keep")) == 3
    rows = read_table(saved(content), suspect_rows="drop")
    assert rows.typed().to_pydict() == EXPECTED and rows.aside[0]["line"] == line


def test_text_that_was_escaped_for_a_spreadsheet_reads_back(saved):
    content = "'=note,n\n'=1+1,1\n'quoted',2\n"
    assert read_table(saved(content)).columns["=note"].to_pylist() == ["=1+1", "'quoted'"]
    assert read_table(saved(content.replace(",", "\t"))).column("'=note")[0] == "'=1+1"


def test_numbers_that_only_look_odd_are_numbers(saved):
    path = saved("p,n,code\n4.9e-324,1e+05,1E3\n-nan,3,2E3\n0e-400,2,7\n")
    assert read_table(path).typed().to_pydict() == {
        "p": [5e-324, None, 0],
        "n": [100_000, 3, 2],
        "code": ["1E3", "2E3", "7"],
    }
    assert read_table(path, decimal=".").typed()["code"].to_pylist() == [1000, 2000, 7]
    assert read_table(path, text="N").typed()["n"].to_pylist() == ["1e+05", "3", "2"]
    assert set(read_table(path, text="*").typed().schema.types) == {pa.string()}
    tiny = saved('{"p": 3.2e-412}\n{"p": 0.5}\n')
    assert read_table(tiny).typed()["p"].to_pylist() == ["3.2e-412", "0.5"]
    with pytest.raises(InputError, match=r"line 1: .*too small"):
        read_table(tiny).numbers("p")


@pytest.mark.parametrize(
    "content",
    [
        "n,code\n" + "1,12\n" * 300 + "2.5,007\n",
        '{"n": 1, "code": 12}\n' * 300 + '{"n": 2.5, "code": "7", "more": true}\n',
    ],
)
@pytest.mark.parametrize("held_bytes", [0, 3000, 10**6])
def test_batches_have_the_types_of_the_whole_file(saved, content, held_bytes, monkeypatch):
    monkeypatch.setattr("omicwb.lake.readers.tabular.batches.MOST_HELD_BYTES", held_bytes)
    path = saved(content)
    whole = read_table(path).typed()
    with (
        mock.patch.object(text, "PIECE_BYTES", 600),
        mock.patch.object(blocks, "BLOCK_SIZE", 37),
        stream_table(path) as table,
    ):
        batches = list(table.batches)
    assert len(batches) > 1 and pa.Table.from_batches(batches) == whole
    assert whole.schema.types[:2] == [pa.float64(), pa.string()]


@pytest.mark.parametrize(
    ("content", "format"),
    [
        ("LOCUS       AB000001     30 bp    DNA\nDEFINITION  Simulated.\n", "GenBank"),
        ("ID   X56734; SV 1; linear\nXX\nAC   X56734;\n", "EMBL"),
        (">one, of two\nACGT\n>two\nACGT\n", "FASTA"),
        ("@r 1\nACGT\n+\nIIII\n", "FASTQ"),
        ("HEADER    HYDROLASE      01-JAN-20   1ABC\nTITLE     A MODEL\n", "PDB"),
        ("ATOM      1  N   MET A   1\nATOM      2  CA  MET A   1\n", "PDB"),
        ("data_1ABC\n#\n_entry.id 1ABC\n", "mmCIF"),
        ("\n<!DOCTYPE html>\n<p>Not found</p>\n", "HTML"),
        ("format-version: 1.2\n\n[Term]\nid: GO:1\n", "OBO"),
        ("((a:1,b:2):1,c:3);\n", "Newick"),
    ],
)
def test_other_formats_are_no_tables(saved, content, format):
    with pytest.raises(InputError, match=f"is {format}.*not a table"):
        read_table(saved(content), header=False)


def test_merged_cells_fill_the_data_and_leave_a_title_whole(tmp_path):
    book = openpyxl.Workbook()
    for row in ["Mice of May"], ["group", "start", "end"], ["fed", 20], [None, 21, 25]:
        book.active.append(row)
    for cells in "A1:C1", "A3:A4", "B3:C3":
        book.active.merge_cells(cells)
    book.save(path := tmp_path / "book.xlsx")
    expected = {"group": ["fed", "fed"], "start": [20, 21], "end": [20, 25]}
    assert read_table(path).typed().to_pydict() == expected


def ods(rows):
    spaces = " ".join(
        f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"'
        for x in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    sheet = (
        f'<office:spreadsheet><table:table table:name="S">{body}</table:table></office:spreadsheet>'
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        content = f"<office:body>{sheet}</office:body>"
        archive.writestr("content.xml", f"<office:document {spaces}>{content}</office:document>")
    return file.getvalue()


def test_merged_cells_and_formulas_of_ods(saved):
    def cell(word, more=""):
        kind = 'office:value-type="string"'
        return f"<table:table-cell {kind} {more}><text:p>{word}</text:p></table:table-cell>"

    rows = [
        [cell("group"), cell("gene")],
        [cell("fed", 'table:number-rows-spanned="2"'), cell("TP53")],
        ["<table:covered-table-cell/>", cell("ATM")],
    ]
    assert read_table(saved(ods(rows))).column("group") == ["fed", "fed"]
    rows.append([cell("x"), '<table:table-cell table:formula="of:=1+1"/>'])
    with pytest.raises(InputError, match="row 4: a formula has no stored result"):
        read_table(saved(ods(rows)))


def test_formulas_need_their_results(tmp_path):
    def written(*results):
        with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["n", 3])
            sheet.write(0, 1, "doubled")
            sheet.write_formula(1, 1, "=A2*2", None, *results)
        return path

    assert read_table(written(6)).typed().to_pylist() == [{"n": 3, "doubled": 6}]
    with pytest.raises(InputError, match="cell B2: a formula has no stored result"):
        read_table(written())  # which stores 0
    openpyxl.load_workbook(path := written(6)).save(path)  # which drops the result
    with pytest.raises(InputError, match="cell B2: a formula has no stored result"):
        read_table(path)


def test_odd_zip_time_stamps_and_passwords(saved):
    book = openpyxl.Workbook()
    for row in ["gene", "n"], ["TP53", 3]:
        book.active.append(row)
    book.save(sound := io.BytesIO())
    with zipfile.ZipFile(sound) as source, zipfile.ZipFile(odd := io.BytesIO(), "w") as target:
        for member in source.infolist():
            content = source.read(member)
            member.extra = struct.pack("<HHBI", 0x5455, 5, 7, 0) + struct.pack("<HH", 0x000A, 0)
            target.writestr(member, content)
    assert read_table(saved(odd.getvalue())).typed().to_pylist() == [{"gene": "TP53", "n": 3}]
    with pytest.raises(InputError, match="protected by a password"):
        read_table(saved(text.WORKBOOK[1] + bytes(600) + "EncryptedPackage".encode("utf-16-le")))


@given(st.lists(st.sampled_from(["NA", "0", "07", "12", "1.5", "1.234", "1,5", "9" * 16, "x"])))
def test_the_quick_ways_to_type_a_column_agree_with_every_pattern(cells):
    column = pa.array(cells * 300, pa.string())
    filled = pa.array([x for x in cells if x != "NA"], pa.string())
    assert values.present(column).drop_null().to_pylist() == filled.to_pylist() * 300
    expected = {x for x in values.NUMBERS if all(values.fits(filled, x).to_pylist())}
    assert values.readings(column, values.NUMBERS) == expected
    assert not any(x[-1].isdigit() for x in evidence.MISSING)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.sampled_from(["1", "2.5", "1,5", "07", "1\n2", "1\n", "", "x"])))
def test_a_column_matched_as_one_text_agrees_with_its_cells(written):
    column = pa.array(["skipped", *written], pa.string())[1:]
    for reading, pattern in values.NUMBERS.items():
        each = values.fits(column, reading).drop_null().to_pylist()
        assert values.all_match(column, pattern) == all(each)


@pytest.mark.parametrize(
    ("late", "kind"), [("7", "int64"), ("7.5", "double"), ("007", "string"), ("1e999", "string")]
)
def test_a_late_cell_changes_the_type_of_its_column_alone(tmp_path, monkeypatch, late, kind):
    monkeypatch.setattr(text, "PIECE_BYTES", 64)
    path = tmp_path / "counts.csv"
    path.write_text("a,b,c\n" + "1,2,3\n" * 300 + f"1,{late},3\n" + "1,2,3\n" * 30)
    with stream_table(path) as table:
        rows = table.batches.read_all()
    assert list(map(str, rows.schema.types)) == ["int64", kind, "int64"]
    assert str(rows["b"][300]) == late


def test_a_blank_key_of_json_is_a_column_only_with_a_value(saved):
    path = saved('{" ": null, "n": 1}\n{"n": 2}\n')
    assert streamed(path).to_pydict() == read_table(path).typed().to_pydict() == {"n": [1, 2]}
    path = saved('{" ": "a", "n": 1}\n')
    assert streamed(path).to_pydict() == {"column1": ["a"], "n": [1]}


@pytest.mark.parametrize("edge", [" ", "\N{NO-BREAK SPACE}", "\N{IDEOGRAPHIC SPACE}"])
@pytest.mark.parametrize("row", [0, 1, 2])
@pytest.mark.parametrize("form", ["{edge}{cell}", "{cell}{edge}"])
def test_a_space_at_any_edge_of_a_column_of_phrases_is_trimmed(saved, edge, row, form):
    notes = ["a b", "c d", "e f"]
    typed = [form.format(edge=edge, cell=x) if at == row else x for at, x in enumerate(notes)]
    path = saved("note,n\n" + "".join(f"{cell},1\n" for cell in typed))
    assert streamed(path)["note"].to_pylist() == notes


def test_cells_that_wait_for_their_types_take_little_of_a_memory_limit(saved, monkeypatch):
    monkeypatch.setattr(text, "PIECE_BYTES", 1 << 16)
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 1 << 16)
    path, limit = saved(f'{{"note": "{"x" * 1000}"}}\n' * 5000), 10**7
    before = pa.total_allocated_bytes()
    with stream_table(path, resources=Resources(1, limit)) as rows:
        assert pa.total_allocated_bytes() - before < limit / 10
        assert len(rows.batches.read_all()) == 5000
