"""A saved annotation gives the sets that one would make of it by hand."""

import json

import pandas as pd
import pytest
from scipy.stats import hypergeom

import omicwb as ow
from annotating import DOMAINS, proteins, write_fasta, write_models
from omicwb.cli import main
from simulated_genes import eukaryote, gff_lines

OBO = """format-version: 1.2

[Term]
id: GO:0000001
name: root
namespace: biological_process

[Term]
id: GO:0000002
name: first
namespace: biological_process
is_a: GO:0000001

[Term]
id: GO:0000003
name: second
namespace: biological_process
is_a: GO:0000001

[Term]
id: GO:0000004
name: binding
namespace: molecular_function
"""
MAPPINGS = {
    "entries.json": {"SIM1": {"integrated": "IPR1"}, "SIM2": {"integrated": "IPR2"}},
    "goterms.ipr.json": {"IPR1": ["GO:0000002", "GO:0000004"], "IPR2": ["GO:0000003"]},
    "goterms.json": {},
    "pathways.ipr.json": {"IPR2": ["PWY-1"]},
    "pathways.json": {"PWY-1": ["t", "path"]},
}
ALPHA, BETA, GAMMA = ({f"p{i}" for i in range(64) if i >> bit & 1} for bit in range(3))
SETS = {
    "go": {
        "GO:0000001": ALPHA | BETA,
        "GO:0000002": ALPHA,
        "GO:0000003": BETA,
        "GO:0000004": ALPHA,
    },
    "domains": {"SIM1": ALPHA, "SIM2": BETA, "SIM3": GAMMA},
    "interpro": {"IPR1": ALPHA, "IPR2": BETA},
    "pathways": {"MetaCyc:PWY-1": BETA},
}
IDS = ["p1", "p3", "p5", "p9", "p17", "p4", "p8"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotated")
    write_models(folder / "sim.hmm")
    for name, content in MAPPINGS.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "go.obo").write_text(OBO)
    return folder


@pytest.fixture(scope="module")
def lake(folder):
    lake = ow.Lake(folder / "lake")
    lake.load("obo", folder / "go.obo", version=1)
    matches = ow.annotate.scan(proteins(64), folder / "sim.hmm", interpro=folder, lake=lake)
    lake.save(matches, "project.domains")
    return lake


@pytest.mark.parametrize("terms", SETS)
def test_lists(lake, terms):
    found = ow.biology.enrich(lake, IDS, annotations="project.domains", terms=terms)
    everything = set().union(*SETS[terms].values())
    study = everything.intersection(IDS)
    expected = {
        term: hypergeom.sf(len(study & members) - 1, len(everything), len(members), len(study))
        for term, members in SETS[terms].items()
    }
    assert found.set_index("term")["p_value"].to_dict() == pytest.approx(expected)
    assert "project.domains" in [table["table"] for table in found.attrs["tables"]]
    assert lake.sql(found.sql).df()["term"].tolist() == found["term"].tolist()


def test_options_of_go(lake):
    def terms(**options):
        found = ow.biology.enrich(lake, IDS, annotations="project.domains", **options)
        return set(found["description"])

    assert terms(propagate=False) == {"first", "second", "binding"}
    assert terms(namespace="bp") == {"root", "first", "second"}


def test_rankings_keep_what_has_no_annotation(lake):
    ranks = pd.Series({f"p{i}": i - 30.5 + 20 * (i & 1) + i / 100 for i in range(64)})
    ours = ow.biology.enrich(lake, ranks=ranks, annotations="project.domains", terms="domains")
    by_hand = ow.biology.enrich(None, ranks=ranks, sets=SETS["domains"])
    columns = ["term", "size", "es", "nes", "p_value"]
    assert ours[columns].equals(by_hand[columns])


def test_the_command(lake, tmp_path, capsys):
    (tmp_path / "ids.csv").write_text("protein\n" + "\n".join(IDS).upper())
    command = ["enrich", "--ids", str(tmp_path / "ids.csv"), "--lake", lake.url]
    assert main([*command, "--annotations", "project.domains", "--namespace", "bp"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("GO:0000002\tfirst\t")


def test_genes_count_once_under_any_name(folder, tmp_path, monkeypatch):
    monkeypatch.delenv("OMICWB_LAKE", raising=False)
    contig, genes = eukaryote(3, 12)
    lines = list(gff_lines(genes, "ncbi"))
    lines += [x.replace("g0.", "g0.second.") for x in lines if "g0." in x]
    (tmp_path / "a.gff").write_text("".join(lines))
    fasta = str(write_fasta(tmp_path / "a.fna", {"chr": contig}))
    sheet = pd.DataFrame({"sample": ["a", "b"], "fasta": fasta, "gff": tmp_path / "a.gff"})
    matches = ow.annotate.scan(None, folder / "sim.hmm", samples=sheet, lake=tmp_path / "lake")
    assert ow.annotate.families(matches).sum() == 24
    ids = ["g0.p", "g0.second.p", "g1.t", "symg2", "g3"]
    found = ow.biology.enrich(None, ids, annotations=matches, genome="b")
    assert sorted(found["members"].explode()) == ["g0", "g1", "g2", "g3"]
    assert set(found["background_size"]) == {12}
    sizes = {
        f"SIM{number}": sum(domain in gene.residues for gene in genes)
        for number, domain in enumerate(DOMAINS.values(), 1)
    }
    assert found["term_size"].tolist() == [sizes[term] for term in found["term"]]
    products = ow.biology.enrich(None, ids, annotations=matches, genome="b", by="product")
    assert set(products["background_size"]) == {13}
    with pytest.raises(ow.UsageError, match="--genome: a, b"):
        ow.biology.enrich(None, ids, annotations=matches)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"ids": ["TP53"]}, "none of the ids .TP53. has an annotation"),
        ({"terms": "domains", "namespace": "bp"}, "are for GO"),
        ({"terms": "kegg"}, "terms"),
        ({"genome": "x"}, "none of the annotated genomes"),
        ({"sets": {"a": ["p1"]}}, "does not go with --annotations"),
        ({"annotations": None, "terms": "go"}, "needs --annotations"),
        ({"annotations": pd.DataFrame({"id": ["p1"]})}, "lack the columns"),
    ],
)
def test_refusals(lake, options, cause):
    with pytest.raises(ow.OmicwbError, match=cause):
        ow.biology.enrich(lake, **{"ids": IDS, "annotations": "project.domains"} | options)


def test_the_table_may_be_in_any_namespace(lake):
    lake.save("project.domains", "lab.domains")
    theirs, ours = (
        ow.biology.enrich(lake, IDS, annotations=f"{namespace}.domains", terms="domains")
        for namespace in ("project", "lab")
    )
    assert len(ours) and ours.equals(theirs)
