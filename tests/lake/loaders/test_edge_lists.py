import openpyxl
import pytest

import omicwb as ow


@pytest.fixture
def lake(tmp_path):
    return ow.Lake(tmp_path / "lake")


@pytest.fixture
def put(lake, tmp_path):
    def put(content, file="edges.csv", version=1, **options):
        (tmp_path / file).write_text(content)
        return lake.load("sif", tmp_path / file, version=version, taxon=9606, **options)

    return put


def edges(lake, **options):
    found = ow.biology.network(lake, None, **options).edges
    return found[["interactor_a_id", "interactor_b_id", "score"]].values.tolist()


@pytest.mark.parametrize(
    "content",
    [
        "source,target,score\nTP53,MDM2,0.9\nATM,TP53,0.3\n",
        "My screen\n\nFrom;To;Weight\nTP53;MDM2;0,9\nATM;TP53;0,3\n",
        '"from" "to" "weight"\n"1" "TP53" "MDM2" 0.9\n"2" "ATM" "TP53" 0.3\n',
        "#node1\tnode2\tweight\tcombined_score\nTP53\tMDM2\t7\t0.9\nATM\tTP53\t8\t0.3\n",
        "bait,prey,confidence,weight\nTP53,MDM2,high,9e-1\nATM,TP53,low,NA\n",
    ],
)
def test_an_edge_list_keeps_its_scores(lake, put, content):
    put(content)
    assert edges(lake, min_score=0.5) == [["MDM2", "TP53", 0.9]]


def test_scores_on_a_scale_of_their_own_under_any_header(lake, put):
    put("TF,regulon,score\nTP53,MDM2,900\nATM,TP53,300\n", header=True)
    assert edges(lake, min_score=700) == [["MDM2", "TP53", 900]]
    put("source,target,score\nEGF,EGFR,0.9\n", name="other")
    with pytest.raises(ow.UsageError, match=r"master\.sif_1 do not run from 0 to 1.*--table"):
        edges(lake, min_score=0.7)


def test_an_edge_list_in_a_workbook(lake, tmp_path):
    book = openpyxl.Workbook()
    for row in ("source", "target", "score"), ("ATM", "TP53", 0.25):
        book.active.append(row)
    book.save(tmp_path / "edges.xlsx")
    lake.load("sif", tmp_path / "edges.xlsx", version=1)
    assert edges(lake) == [["ATM", "TP53", 0.25]]


def test_no_column_of_an_edge_list_is_lost(lake, put):
    header = "source,target,type,sign,Well,evidence\n"
    table = put(header + "B,A,pp,negative,007,gel\nB,A,pp,negative,008,\n")
    renamed = [x for x in table.schema.names if x.startswith("evidence_")]
    rows = table.read(
        None, ["interactor_a_id", "sign", "Well", *renamed, "written_source"]
    ).to_pylist()
    assert [list(x.values()) for x in rows] == [
        ["A", -1, "007", "gel", "B"],
        ["A", -1, "008", None, "B"],
    ]
    assert len(edges(lake)) == 1


def test_a_second_network_never_hides_the_first(lake, put, caplog):
    put("ATM\tactivates\tCHEK2\n", "damage_v1.sif")
    with pytest.raises(ow.UsageError, match="its own --name"):
        put("EGF\tactivates\tEGFR\n", "growth.sif", 2)
    put("EGF\tactivates\tEGFR\n", "growth.sif", 2, name="growth")
    put("ATM\tactivates\tTP53\n", "damage_v2.1.sif", 2)
    assert "another version of master.sif_1" in caplog.text
    assert [x[:2] for x in edges(lake)] == [["ATM", "TP53"], ["EGF", "EGFR"]]


@pytest.mark.parametrize("place", [0, 2])
def test_an_edge_between_genes_named_like_columns_is_no_header(tmp_path, place):
    edges = ["ATM\tpp\tCHEK2", "TP53\tpp\tMDM2", "EGF\tpp\tEGFR"]
    edges.insert(place, "GENE1\tpp\tGENE2")
    (tmp_path / "a.sif").write_text("\n".join(edges) + "\n")
    assert ow.Lake(tmp_path / "lake").load("sif", tmp_path / "a.sif", version=1).rows == 4


def test_edges_above_a_likely_header_are_not_taken_for_titles(tmp_path):
    (tmp_path / "a.tsv").write_text("ATM\tCHEK2\nGENE1\tGENE2\nTP53\tMDM2\n")
    with pytest.raises(ow.InputError, match="--skip 1 or --no-header"):
        ow.Lake(tmp_path / "lake").load("sif", tmp_path / "a.tsv", version=1)
