import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omicwb.errors import InputError
from omicwb.lake.readers.id_lists import read_ids, split

SYMBOLS = ["TP53", "MDM2", "ATM", "C3orf70", "IDS", "SET", "MAX", "Kras", "Myc", "X", "top"]
ALIASES = ["ID", "p53"]


def known(words):
    names = {x.upper() for x in SYMBOLS + ALIASES}
    return {x: x in SYMBOLS for x in words if x.upper() in names}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("ids") / "ids.txt"

    def read(content, column=None, known=known, **options):
        path.write_text(content, newline="")
        return read_ids(path, column, known, **options)

    return read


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
        "ids\nTP53\nC3orf70\n2-Sep\nTP53\n",
        "Details,Values\ngene,fold\nTP53,1\nC3orf70,2\n2-Sep,3\nTP53,4\n",
        "# hits\nGene symbol\nTP53\nC3orf70\n2-Sep\nTP53\n",
        "My top hits\n\nTP53\nC3orf70\n2-Sep\nTP53\n",
        "MDM2 targets\ngene\nTP53\nC3orf70\n2-Sep\nTP53\n",
        "Liver\nrank;gene\n1;TP53\n2;C3orf70\n3;2-Sep\n4;TP53\n",
        # Row numbers, from R's write.table and write.csv, from pandas, and typed.
        '"x"\n"1" "TP53"\n"2" "C3orf70"\n"3" "2-Sep"\n"4" "TP53"\n',
        '"hits"\n"1" "TP53"\n"2" "C3orf70"\n"3" "2-Sep"\n"1.1" "TP53"\n',
        "hits\n7\tTP53\n3\tC3orf70\n12\t2-Sep\n4\tTP53\n",
        '"gene" "p"\n"7" "TP53" 1\n"3" "C3orf70" 1\n"9" "2-Sep" 1\n"4" "TP53" 1\n',
        '"","x"\n"1","TP53"\n"2","C3orf70"\n"3","2-Sep"\n"4","TP53"\n',
        "X,gene\n1,TP53\n2,C3orf70\n3,2-Sep\n4,TP53\n",
        ",0\n0,TP53\n1,C3orf70\n2,2-Sep\n3,TP53\n",
        '"1" "TP53"\n"2" "C3orf70"\n"3" "2-Sep"\n"4" "TP53"\n',
        "1. TP53\n2. C3orf70\n3. 2-Sep\n4. TP53\n",
    ],
)
def test_ids_as_people_list_them(read, content):
    assert read(content) == ["TP53", "C3orf70", "2-Sep", "TP53"]


def test_row_numbers_beside_entrez_ids(read):
    assert read('"x"\n"1" 7157\n"2" 4193\n') == split("0  7157\n1  4193") == ["7157", "4193"]
    assert read('"x"\n"1" "TP53"\n') == ["TP53"]
    assert read("1\n2\n3\n") == read("1 2 3") == ["1", "2", "3"]
    with pytest.raises(InputError, match="--column"):
        read('"x"\n"7157" 12\n"4193" 3\n')


WORDS = [*SYMBOLS, "Ids", "Liver", "Upregulated", "Total", "Cluster_2", "7157", "P04637", "IMPACT"]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=6), st.sampled_from(["\n", "\n\n", ","])
)
def test_no_id_is_dropped(read, ids, joint):
    assert read(joint.join(ids)) == ids


def test_a_line_in_doubt_stays_whole(read):
    for phrase in "MDM2 targets", "Liver vs colon", "Supplementary Table 1":
        assert read(f"{phrase}\nTP53\nATM\n") == [phrase, "TP53", "ATM"]
        assert read(f"TP53\n\n{phrase}\nATM\n") == ["TP53", phrase, "ATM"]
    assert read("Kras Myc\n\nTP53\n") == ["Kras", "Myc", "TP53"]
    assert read("IDS\nTP53\n", known=lambda words: {}) == ["IDS", "TP53"]


def test_options_settle_a_first_line(read):
    with pytest.raises(InputError, match=r"line 1: ID could be .* --header or --no-header"):
        read("ID\nTP53\n")
    assert read("ID\n7157\n") == ["7157"]
    assert read("ID\nTP53\n", header=False) == ["ID", "TP53"]
    assert read("IDS\nTP53\n", header=True) == read("A\nB\nTP53\n", skip=2) == ["TP53"]


def test_a_row_of_totals_is_never_guessed(read):
    table = "rank;gene\n1;TP53\n2;ATM\nTotal;2\n"
    with pytest.raises(InputError, match=r"line 4: .* --suspect-rows"):
        read(table)
    assert read(table, suspect_rows="drop") == ["TP53", "ATM"]
    assert read(table, suspect_rows="keep") == ["TP53", "ATM", "2"]


def test_ids_in_a_table_need_their_column(read):
    for content in (
        "gene\tprotein\nTP53\tP04637\n",
        '"gene"\n"a" "TP53"\n"b" "MDM2"\n',
        "7157,TP53\n4193,MDM2\n",
        "TP53 tumor protein p53\nBAX BCL2 associated X\n",
    ):
        with pytest.raises(InputError, match="--column"):
            read(content)
    assert read("gene\tprotein\nTP53\tP04637\n", "Protein") == ["P04637"]
    assert read("ID1\nID2\n2 Sep\n") == ["ID1", "ID2", "2 Sep"]
