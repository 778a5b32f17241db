import contextlib
import csv
import datetime
import gzip
import io
from unittest import mock

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omicwb.errors import InputError
from omicwb.lake.sequences import blocks
from omicwb.lake.tabular import headers, read_ids, read_table, text, values
from support import outside

CLEAN = "gene,level,reads,day\nTP53,1.5,1200,2024-01-15\nNA,2345.25,3,2024-02-20\n"
EXPECTED = {
    "gene": ["TP53", "NA"],
    "level": [1.5, 2345.25],
    "reads": [1200, 3],
    "day": [datetime.date(2024, 1, 15), datetime.date(2024, 2, 20)],
}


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
        "Exported by,Ana\nRows,2\n\n" + CLEAN,
        "Gene,Measures,,\n" + CLEAN,
        CLEAN.replace("day\n", "day\n,TPM,-,\n"),
        CLEAN + "Total,2346.75,1203,\n",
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
    assert read_ids(f"{path}#Ids") == ["TP53"]


@pytest.mark.parametrize(
    "values",
    [
        ["007", "12"],
        ["T", "F"],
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
        ("a,b\nx,1\ny,many\n", "line 3: 'many' in column b is not a number"),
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
    "content",
    [
        "TP53\r\n C3orf70 \r\n\r\n2-Sep\r\nTP53",
        "TP53, C3orf70; 2-Sep TP53\n",
        "TP53,C3orf70,2-Sep\nTP53\n",
        "['TP53', 'C3orf70',\n '2-Sep', 'TP53']\n",
        'c("TP53", "C3orf70", "2-Sep", "TP53")',
        '[1] "TP53"  "C3orf70"\n[3] "2-Sep" "TP53"\n',
        "\u201cTP53\u201d, \u2018C3orf70\u2019, 2-Sep, TP53",
        '"x"\n"TP53"\n"C3orf70"\n"2-Sep"\n"TP53"\n',
        "Details,Values\ngene,fold\nTP53,1\nC3orf70,2\n2-Sep,3\nTP53,4\n",
        "# hits\nGene symbol\nTP53\nC3orf70\n2-Sep\nTP53\n",
        "My top hits\n\nTP53\nC3orf70\n2-Sep\nTP53\n",
        "Liver vs colon\n\nTP53\nC3orf70\n2-Sep\nTP53\n",
        "My top hits\nTP53\nC3orf70\n2-Sep\nTP53\n",
        "MDM2 targets\nTP53, C3orf70, 2-Sep, TP53\n",
        "Upregulated\nTP53\nC3orf70\n\nCluster_2\n2-Sep\nLiver:\nTP53\n",
        "Liver\nrank;gene\n1;TP53\n2;C3orf70\n3;2-Sep\n4;TP53\nTotal;4\n",
        "rank;gene\n1;TP53\n2;C3orf70\n3;2-Sep\n4;TP53\n",
    ],
)
def test_ids_as_people_list_them(saved, content):
    assert read_ids(saved(content)) == ["TP53", "C3orf70", "2-Sep", "TP53"]


def test_a_title_is_never_taken_for_ids_nor_an_id_for_a_title(saved):
    assert read_ids(saved("Apoptosis\nP04637\nQ00987\n")) == ["P04637", "Q00987"]
    for ids in "Id1 Degs1 DEGS", "up top for", "Kras Myc TP53", "p53 7157 4193", "TOP1 SET REST":
        assert read_ids(saved(ids.replace(" ", "\n"))) == read_ids(saved(ids)) == ids.split()
    assert read_ids(saved("Hypoxia\nHIF1A\nC3orf70\n")) == ["HIF1A", "C3orf70"]
    for ids in (
        "Trp53 Mdm2 Atm\nBrca1\nKras",
        "Kras, Myc\n\nJun\nAtm",
        "atm,egfr\nTP53\nMDM2",
        "Selenop\nKras\nMyc",
        "Atm\n\nKras\n\nMyc\n\nJun",
        "dnaA\ngroup_12\ngyrB\ngroup_13\ngroup_14\nrecA",
    ):
        assert read_ids(saved(ids)) == ids.replace(",", " ").split()
    with pytest.raises(InputError, match="give a file of ids alone"):
        read_ids(saved("TP53 tumor protein p53\nBAX BCL2 associated X\n"))
    for top in "Liver vs colon", "atm egfr", "Genes: ATM", "UPREGULATED IN LIVER":
        with pytest.raises(InputError, match=r"line 1: .* could be a title or ids"):
            read_ids(saved(f"{top}\nTP53\nMDM2\n"))


@pytest.mark.parametrize("ids", ["TP53 2-Sep MDM2 C3orf70 ATM", "7157 4193 472", "Trp53 Kras Myc"])
def test_one_word_above_a_list_is_a_title_or_a_doubt(saved, ids):
    lines = ids.replace(" ", "\n")
    assert read_ids(saved(f"ATM\n# a remark\n{lines}")) == ["ATM", *ids.split()]
    for top in "Liver\n", "BRAIN\n", "tumour\n\n":
        assert read_ids(saved(top + lines)) == ids.split()
    for top in ["ILEUM\n\n"] + ["Ileum\n", "aged\n"] * ("Kras" not in ids):
        with pytest.raises(InputError, match=r"line 1: .* could be a title or ids"):
            read_ids(saved(top + lines))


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
    rows = read_table(saved("n,day\n" + "".join(f"1,{x}/2011\n" for x in days.split())))
    assert str(rows.typed(warn=True)["day"].type) == ("string" if doubt else "date32[day]")
    assert doubt in caplog.text if doubt else not caplog.text
    assert (rows.typed(dates="dmy")["day"].type == "string") == ("/13" in days)


def test_dates_that_a_spreadsheet_took_only_in_part_are_told(saved, caplog):
    assert read_table(saved("day\n2011-09-05\n20/05/2011\n")).typed(warn=True)[0].type == "string"
    assert "swapped day and month in some" in caplog.text


def test_a_workbook_keeps_every_row_and_number(tmp_path):
    book = openpyxl.Workbook()
    for row in ["id", "level\n(mg)", "typed"], ["a", 1.234, "1,05"], ["b", 2.345, "2,5"]:
        book.active.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert read_table(path).numbers("level (mg)").to_pylist() == [1.234, 2.345]
    assert read_table(path).typed()["level (mg)"].to_pylist() == [1.234, 2.345]
    assert read_table(path).typed(decimal=",").to_pylist() == [
        {"id": "a", "level (mg)": 1.234, "typed": 1.05},
        {"id": "b", "level (mg)": 2.345, "typed": 2.5},
    ]


def test_a_workbooks_errors_read_as_in_csv(tmp_path, caplog):
    book = openpyxl.Workbook()
    for row in ["id", "ratio", "level"], ["#REF!", "#DIV/0!", "#N/A"], ["a", 1, 2], ["b", 3, 4]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx").typed(warn=True).to_pydict() == {
        "id": ["#REF!", "a", "b"],
        "ratio": ["#DIV/0!", "1", "3"],
        "level": [None, 2, 4],
    }
    assert "line 2: column ratio stays text, as '#DIV/0!' is not a number" in caplog.text


def test_dates_in_doubt_are_read_in_the_order_given(saved):
    rows = read_table(saved("a,b,c\n3/4/10,3/4/2010 7:05,13/4/10\n"))
    day, time = datetime.date(2010, 3, 4), datetime.datetime(2010, 3, 4, 7, 5)
    assert rows.typed(dates="mdy").to_pylist() == [{"a": day, "b": time, "c": "13/4/10"}]
    assert rows.typed(dates="dmy")["c"].to_pylist() == [datetime.date(2010, 4, 13)]


@pytest.mark.parametrize(
    "name", ["tara/sample_NCBI.tsv", "hot/campaign.tsv", "seaflow/HOT303_740.sfl"]
)
def test_real_ocean_tables_read_as_in_pandas(name):
    import pandas as pd

    path = outside(f"ocean/{name}.gz")
    ours = read_table(path).typed(dates="mdy").to_pandas()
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
    assert read_table(saved("x\ty\n1,2\t3\n")).typed(",").to_pylist() == [{"x": 1.2, "y": 3}]


def test_ids_in_a_table_need_their_column(saved):
    path = saved("gene\tprotein\nTP53\tP04637\n")
    with pytest.raises(InputError, match="--column"):
        read_ids(path)
    assert read_ids(path, "Protein") == ["P04637"]
    assert read_ids(saved("ID1\nID2\n2 Sep\n")) == ["ID1", "ID2", "2 Sep"]
    assert read_ids(saved("1 2 7157 MARCH1 9")) == ["1", "2", "7157", "MARCH1", "9"]


@pytest.mark.parametrize(
    ("content", "x"),
    [
        ("x\n#ff0000\n# a comment\nblue\n#tag\n", ["#ff0000", "blue", "#tag"]),
        ("x,y\na,1\n#2,\n#note\n# so, far, so\n#b,\n", ["a", "#2", "#b"]),
        (
            "id,x\na,1/15/2024 9:30\nb,2/1/2024\nc,\n",
            [datetime.datetime(2024, 1, 15, 9, 30), datetime.datetime(2024, 2, 1), None],
        ),
        ("id,x\n,NA\na,1\nb,2\n", [None, 1, 2]),
        ("id,x\n,<0.1\na,1\nb,2\n", ["<0.1", "1", "2"]),
        ('id\tx\n"a"\t"big" one\nb\t"c ""d"""\n', ['"big" one', 'c "d"']),
        ("x\ty\n1017,1019\t0.5\n7157\t1\n", ["1017,1019", "7157"]),
        ("exons\tx\n1,2\t1.234\n3\t2.345\n", ["1.234", "2.345"]),
    ],
)
def test_no_row_or_value_is_lost(saved, content, x):
    assert read_table(saved(content)).typed()["x"].to_pylist() == x


def test_a_doubtful_header_is_told(saved, caplog):
    read_table(saved("id,,,\na,1,2,3\nb,4,5,6\n"))
    assert "line 1: set aside" in caplog.text and "line 2: taken as the header" in caplog.text


@settings(max_examples=60)
@given(
    st.lists(
        st.sampled_from(
            [
                "gene_id",
                "TP53",
                "Gapdh",
                "Kinases",
                "HGNC:5",
                "Cluster_2",
                "hits:",
                "Total",
                "7",
                "",
            ]
        ),
        max_size=6,
    )
)
def test_a_bare_list_reads_as_one_with_a_remark(tmp_path_factory, lines):
    def read(text):
        (path := tmp_path_factory.mktemp("ids") / "ids.txt").write_text(text)
        with contextlib.suppress(InputError):
            return read_ids(path)

    assert read("\n".join(lines)) == read("\n".join([*lines, "# the end"]))


@given(st.lists(st.sampled_from(["NA", "0", "07", "12", "1.5", "1.234", "1,5", "9" * 16, "x"])))
def test_the_quick_ways_to_type_a_column_agree_with_every_pattern(cells):
    column = pa.array(cells * 300, pa.string())
    filled = pa.array([x for x in cells if x != "NA"], pa.string())
    assert values.present(column).drop_null().to_pylist() == filled.to_pylist() * 300
    expected = {x for x in values.NUMBERS if all(values.fits(filled, x).to_pylist())}
    assert values.readings(column, values.NUMBERS) == expected
    assert not any(x[-1].isdigit() for x in headers.MISSING)
