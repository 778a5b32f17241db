import itertools
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import omicwb as ow
from omicwb.biology.enrichment import plot
from omicwb.biology.enrichment.multilevel import ONE, Walk
from omicwb.cli import main
from omicwb.errors import InputError, UsageError
from support import ROOT, outside

COLUMNS = ["term", "size", "es", "nes", "p_value", "fdr", "leading_edge"]
GENES = [f"G{i}" for i in range(60)]
RANKS = pd.Series(np.linspace(3, -2, 60).round(3), GENES)
SETS = {"up": GENES[:12:2], "down": GENES[-9::2], "even": GENES[3::7]}


def enrich(ranks=RANKS, sets=SETS, lake=None, **options):
    return ow.biology.enrich(lake, ranks=ranks, sets=sets, **{"min_size": 1} | options)


def same(one, other, columns=COLUMNS):
    return one[columns].to_csv() == other[columns].to_csv()


def gmt(sets):
    return "".join("\t".join([term, "", *members]) + "\n" for term, members in sets.items())


def naive_scores(scores, members):
    """Walk down falling scores, for each row of a table of truth values."""
    weights = members * np.abs(scores)
    weights = np.where(weights.any(axis=1, keepdims=True), weights, members)
    steps = weights / weights.sum(1, keepdims=True) - ~members / (~members).sum(1, keepdims=True)
    sums = steps.cumsum(axis=1)[:, np.append(np.diff(scores) != 0, True)]
    top, bottom = sums.max(axis=1), sums.min(axis=1)
    if scores[-1] >= 0:
        return top
    return np.where(np.abs(top + bottom) < 1e-10, 0, np.where(top > -bottom, top, bottom))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-9, 9), st.booleans()), max_size=150))
def test_the_score_is_that_of_a_plain_walk(genes):
    genes = sorted([*genes, (5, True), (-3, False)], key=lambda gene: -gene[0])
    scores, members = (np.array(column) for column in zip(*genes, strict=True))
    walk, ranks = Walk.of(scores.astype(float), one_sided=False), np.flatnonzero(members)
    es = walk.extremes(ranks[None, ::-1], [len(ranks)])[1].item() / ONE
    assert es == pytest.approx(naive_scores(scores, members[None])[0], abs=1e-9)
    assert not es or np.abs(walk.running_sum(ranks)).max() == pytest.approx(abs(es))


@pytest.mark.parametrize("kind", ["signed", "tied", "positive"])
def test_p_values_are_those_of_every_possible_set(kind):
    scores = np.sort(np.random.default_rng(1).normal(size=26))[::-1]
    scores = {"signed": scores, "tied": (scores * 2).round(), "positive": np.exp(scores)}[kind]
    every = np.array(list(itertools.combinations(range(26), 5)))
    members = np.zeros((len(every), 26), bool)
    np.put_along_axis(members, every, True, axis=1)
    es = naive_scores(scores, members)
    places = np.array([0, 3, 30, 200, 2000, 12000])
    chosen = np.argsort(es)[-1 - places if kind == "positive" else [*places, *(-1 - places)]]
    sets = {str(at): [GENES[i] for i in every[at]] for at in chosen}
    ranks = pd.Series(scores, GENES[:26])
    runs = pd.concat(enrich(ranks, sets, seed=seed) for seed in range(6))
    for term, found in runs.groupby("term"):
        outward = es * np.sign(es[int(term)])
        own = outward[int(term)]
        exact = (outward >= own - 1e-10).sum() / (outward >= -1e-10).sum()
        assert found["es"].tolist() == pytest.approx([es[int(term)]] * 6)
        assert abs(np.log(found["p_value"] / exact).mean()) < 0.5
        assert found["nes"].abs().mean() == pytest.approx(own / outward[outward >= 0].mean(), 0.03)


def test_a_tiny_p_value_is_the_hypergeometric_when_there_are_two_scores():
    ranks = pd.Series([2.0] * 100 + [1.0] * 900, [f"G{i}" for i in range(1000)])
    sets = {"some": ranks.index[75:115], "all": ranks.index[:80]}
    found = enrich(ranks, sets).set_index("term")
    exact = stats.hypergeom.sf(24, 1000, 100, 40)
    assert exact < 1e-15
    assert abs(math.log10(found["p_value"]["some"] / exact)) < 1
    assert found["p_value"]["all"] == 1e-50
    assert "p-values under 1e-50 are given as that: all" in found.attrs["notes"]


def test_fgseas_own_results():
    folder = outside("enrichment")
    found = ow.biology.enrich(
        ranks=folder / "naive.vs.th1.rnk.gz", sets=folder / "mouse.reactome.gmt.gz"
    )
    theirs = pd.read_csv(folder / "fgsea_res.tsv.gz", sep="\t", index_col=0)
    assert len(found) == len(theirs) == 586
    theirs = theirs.loc[[int(term.split("_")[0]) for term in found["term"]]].reset_index()
    assert found["size"].tolist() == theirs["size"].tolist()
    assert np.allclose(found["es"], theirs["ES"], rtol=0, atol=1e-11)
    assert np.allclose(found["nes"], theirs["NES"], rtol=0.05)
    is_resolved = theirs["nMoreExtreme"] >= 10
    assert np.abs(np.log10(found["p_value"] / theirs["pval"]))[is_resolved].max() < 0.6
    assert found["p_value"][0] < 1e-20
    assert np.allclose(found["fdr"], stats.false_discovery_control(found["p_value"]))


def test_results_do_not_depend_on_threads_or_the_order_of_ties():
    tied = RANKS.round()
    found = enrich(tied, threads=1)
    assert same(found, enrich(tied.sample(frac=1, random_state=0), threads=3))
    assert not same(found, enrich(tied, seed=1))
    assert list(found.columns[:7]) == COLUMNS
    edges = enrich().set_index("term")["leading_edge"]
    assert list(edges["up"]) == SETS["up"]
    assert list(edges["down"]) == SETS["down"][::-1]


def test_odd_scores_are_handled_and_reported():
    extra = pd.Series([0.1, np.nan, 1.0], ["G0", "G99", None])
    found = enrich(pd.concat([RANKS.replace(3, np.inf), extra]))
    clean = enrich(RANKS.replace(3, RANKS["G1"] + 1e-12))
    assert found["es"].tolist() == pytest.approx(clean["es"].tolist())
    notes = "\n".join(found.attrs["notes"])
    for said in "more than once", "infinite", "have no score", "have no id":
        assert said in notes


def test_a_ranking_of_one_sign_is_tested_at_one_end():
    positive, negative = enrich(RANKS + 3), enrich(-RANKS - 3)
    assert positive["term"][0] == "up" and (positive["es"] >= 0).all()
    assert positive["es"].tolist() == (-negative["es"]).tolist()
    assert same(positive, negative, ["term", "p_value", "leading_edge"])
    assert "one sign" in positive.attrs["notes"][0]


def test_every_form_of_a_ranking(tmp_path, empty):
    p_value = 10 ** -RANKS.abs()
    deseq2 = pd.DataFrame({"baseMean": 9.5, "log2FoldChange": RANKS**3, "stat": RANKS})
    deseq2["pvalue"] = p_value
    edger = pd.DataFrame({"logFC": RANKS**3, "logCPM": 2.5, "F": RANKS**2, "PValue": p_value})
    limma = pd.DataFrame({"logFC": RANKS**3, "t": RANKS, "P.Value": 0.5, "B": 1.5})
    texts = {
        "plain.rnk": RANKS.to_csv(sep="\t", header=False),
        "header.rnk": "# made by hand\n" + RANKS.rename("t").to_csv(sep="\t", index_label="ID"),
        "deseq2.csv": deseq2.to_csv(),
        "lrt.csv": deseq2.assign(stat=RANKS**2).to_csv(sep=";", decimal=","),
        "edger.txt": edger.to_csv(sep="\t", index_label=False),
        "limma.csv": limma.assign(gene=GENES).reset_index(drop=True).to_csv(),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    empty.save(deseq2, "project.results")
    expected = enrich()
    for ranks in *(tmp_path / name for name in texts), deseq2, RANKS.to_dict(), "project.results":
        found = enrich(ranks, lake=empty)
        assert found["es"].tolist() == pytest.approx(expected["es"].tolist()), ranks
        assert same(found, expected, ["term", "p_value", "leading_edge"])
    assert found.attrs["tables"][0]["table"] == "project.results"
    assert found.attrs["inputs"]["ranks"]["digest"] == expected.attrs["inputs"]["ranks"]["digest"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"ranks": RANKS * 0}, "different scores"),
        ({"ranks": RANKS.replace(3, 1e300)}, "out of scale"),
        ({"ranks": pd.DataFrame({"gene": GENES, "a": 1.0, "b": 2.0})}, "--score"),
        ({"ranks": pd.DataFrame({"t": RANKS.values, "b": 2.0})}, "row numbers"),
        ({"score": "nope"}, "no column nope"),
        ({"sets": {"a": ["7157"]}}, "mapping table"),
        ({"sets": {"a": ["TP53"]}}, "none of the ranked ids"),
        ({"sets": "hallmark"}, "no file hallmark"),
        ({"min_size": None}, "--min-size"),
        ({"background": GENES}, "--background"),
        ({"namespace": "bp"}, "is for GO"),
        ({"term": "up"}, "needs --plot"),
    ],
)
def test_refusals(options, said, monkeypatch):
    monkeypatch.delenv("OMICWB_LAKE", raising=False)
    with pytest.raises((InputError, UsageError), match=said):
        enrich(**options)


@pytest.fixture(scope="module")
def lake(load, tmp_path_factory):
    lake = ow.Lake(tmp_path_factory.mktemp("lake"))
    links = [f"P{i:05d} GeneID {100 + i}\nP{i:05d} Gene_Name G{i}\n" for i in range(60)]
    load(lake, "uniprot-idmapping", "".join(links) + "P00000 Gene_Synonym OLD0")
    return load(lake, "gmt", gmt(SETS), name="paths", tabs=False)


def test_ids_are_mapped_to_the_sets(lake):
    entrez = pd.Series([*RANKS, 0.5], [*range(100, 160), 999])
    found = enrich(entrez, "master.paths", lake)
    assert same(found, enrich(), COLUMNS[:-1])
    assert found.set_index("term")["leading_edge"]["up"][0] == "100"
    assert "left out: 999" in found.attrs["notes"][0]
    assert {x["table"] for x in found.attrs["tables"]} >= {"master.paths_1"}
    assert same(enrich(RANKS.rename({"G0": "OLD0"}), "paths", lake), found, COLUMNS[:-1])
    assert same(enrich(RANKS.rename(str.lower)), found, COLUMNS[:-1])
    assert same(enrich(lake=f"{lake.url}/absent"), found, COLUMNS[:-1])


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("background", [None, GENES[:40]])
def test_over_representation_of_sets(lake, tmp_path, stored, background):
    (tmp_path / "sets.gmt").write_text(gmt(SETS).replace("\t", ",").replace("\n", ",,\r\n"))
    sets = "master.paths" if stored else tmp_path / "sets.gmt"
    ids = ["G0", "102", "P00004", "g10", "G51", "G1"]
    found = ow.biology.enrich(lake, ids, sets=sets, background=background)
    universe = set().union(*SETS.values()) & set(background or GENES)
    study = {"G0", "G2", "G4", "G10", "G51"} & universe
    assert found["term"][0] == "up"
    for row in found.itertuples():
        members = universe & set(SETS[row.term])
        assert list(row.members) == sorted(members & study)
        exact = stats.hypergeom.sf(row.hits - 1, len(universe), len(members), len(study))
        assert row.p_value == pytest.approx(exact)
    assert "in no set, and are left out: G1" in "\n".join(found.attrs["notes"])
    assert same(found, lake.sql(found.sql).df(), list(found.columns))


def test_ranked_go_terms_have_the_members_of_a_list(empty):
    for loader, name in ("obo", "go.obo"), ("gaf", "go.gaf"):
        empty.load(loader, ROOT / "examples/biology" / name, version="1")
    genes = ["TP53", "MDM2", "ATM", "CHEK2", "CDKN1A", "RIGI", "SEPTIN2", "GFAP"]
    ranks = RANKS[::6].set_axis([*genes, "X", "Y"])
    terms = ow.biology.enrich(empty, genes)
    found = enrich(ranks, None, empty)
    assert same(found, enrich(ranks, dict(zip(terms["go_id"], terms["members"], strict=True))))
    assert set(found["name"]) == set(terms["name"])


def test_a_bad_first_score_is_not_a_header(tmp_path):
    path, rest = tmp_path / "a.rnk", RANKS[1:].to_csv(sep="\t", header=False)
    path.write_text(f"G0\t3.0*\n{rest}")
    with pytest.raises(InputError, match=r"line 1: .* not a number"):
        enrich(path)
    path.write_text(f"G0\tInf\n{rest}")
    assert enrich(path).set_index("term")["size"]["up"] == len(SETS["up"])
    path.write_text(f"G0\tpending\n{rest}")
    assert "G0 pending, is taken as a header" in enrich(path).attrs["notes"][0]


def test_a_table_of_pairs_is_not_taken_for_gmt(tmp_path):
    (tmp_path / "pairs.tsv").write_text("a\tx\tG1\na\tx\tG2\n")
    with pytest.raises(InputError, match="line 2: another set is named 'a'"):
        enrich(sets=tmp_path / "pairs.tsv")


def test_the_command_and_its_plots(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OMICWB_LAKE", raising=False)
    RANKS.to_csv("a.rnk", sep="\t", header=False)
    (tmp_path / "a.gmt").write_text(gmt(SETS))
    command = "enrich --sets a.gmt --min-size 2 --force --plot a.svg"
    for more, label in [
        ("--ranks a.rnk", "Normalised enrichment score"),
        ("--ranks a.rnk --term down", "Running enrichment score"),
        ("G0 G2", "Fold enrichment"),
    ]:
        assert main(f"{command} {more}".split()) == 0
        assert capfd.readouterr().out.startswith("term\t")
        assert label in (tmp_path / "a.svg").read_text()


def test_on_a_cluster_and_s3(request, bucket, load):
    expected = enrich()
    lake = load(ow.Lake(f"{bucket}/lake"), "gmt", gmt(SETS), tabs=False)
    request.getfixturevalue("client")
    assert same(enrich(sets="gmt", lake=lake), expected)


def test_a_plot_explains_terms_that_are_only_accessions():
    terms = {"GO:0006974": "DNA repair", "PF00069": None, "M1": "https://a.org", "UP_2": "Text"}
    rows = [
        {"term": term, "description": about, "nes": place, "size": 3, "fdr": 0.1}
        for place, (term, about) in enumerate(terms.items())
    ]
    labels = plot.dot_plot(pa.Table.from_pylist(rows)).axes[0].get_yticklabels()
    assert [one.get_text() for one in labels] == ["GO:0006974 DNA repair", "PF00069", "M1", "UP 2"]
