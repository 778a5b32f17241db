import random

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import omicwb as ow
from omicwb.biology.enrichment.statistics import BENJAMINI_HOCHBERG, UPPER_TAIL
from omicwb.cli import main

_chance = random.Random(2)
TERMS = [f"GO:{i:07d}" for i in range(1, 26)]
PARENTS = {x: set(_chance.choices(TERMS[:i], k=2)) if i else set() for i, x in enumerate(TERMS)}
# Two proteins to a gene. Each is annotated with a term, a qualifier and an evidence code.
PROTEINS = {f"P{i:05d}": f"Gene{i // 2}" for i in range(120)}
ANNOTATIONS = [
    (x, _chance.choice(TERMS), _chance.choice(["", "", "", "NOT|"]), _chance.choice(["IEA", "IDA"]))
    for x in PROTEINS
    for _ in range(2)
]


def other_id(term):
    return term.replace(":0", ":9")


@pytest.fixture(scope="module")
def lake(load, tmp_path_factory):
    lake = ow.Lake(tmp_path_factory.mktemp("lake"))
    obo = "".join(
        f"[Term]\nid: {term}\nname: term {term}\nalt_id: {other_id(term)}\n"
        + "".join(
            f"{x} {y}\n"
            for x, y in zip(["is_a:", "relationship: part_of"], sorted(parents), strict=False)
        )
        + "relationship: regulates GO:0000025\n"
        for term, parents in PARENTS.items()
    )
    load(lake, "obo", "format-version: 1.2\n" + obo, taxon=None, tabs=False)
    gaf = "".join(
        f"UniProtKB {x} {PROTEINS[x]} {no}involved_in {other_id(term) if i % 9 == 0 else term}"
        f" PMID:1 {code}  P   protein taxon:9606 20240101 UniProt  UniProtKB:{x}\n"
        for i, (x, term, no, code) in enumerate(ANNOTATIONS)
    )
    load(lake, "gaf", "!gaf-version:~2.2\n" + gaf)
    links = (f"{x} GeneID {y[4:]}\n{x} Gene_Name {y}\n" for x, y in PROTEINS.items())
    load(lake, "uniprot-idmapping", "".join(links))
    return load(lake, "sif", "P00001 1 P00010\nP00020 1 P00001")


def plainly(ids, genes=False, background=None, propagate=True, exclude_evidence=None, min_size=1):
    graph, members = nx.DiGraph(PARENTS), {}
    for protein, term, negated, code in ANNOTATIONS:
        unit = PROTEINS[protein] if genes else protein
        if not negated and code != exclude_evidence and unit in (background or [unit]):
            for x in {term} | (nx.descendants(graph, term) if propagate else set()):
                members.setdefault(x, set()).add(unit)
    everything = set().union(*members.values())
    ours, rest = everything & set(ids), everything - set(ids)
    p = {
        term: stats.fisher_exact(
            [[len(ours & x), len(ours - x)], [len(rest & x), len(rest - x)]], "greater"
        ).pvalue
        for term, x in members.items()
        if len(x) >= min_size
    }
    ranked = sorted(p.values())
    return {
        term: (
            value,
            min(y * len(p) / i for i, y in enumerate(ranked, 1) if y >= value),
            sorted(ours & members[term]),
        )
        for term, value in p.items()
        if ours & members[term]
    }


def check(found, expected):
    assert set(found["go_id"]) == set(expected) and found["p_value"].is_monotonic_increasing
    for row in found.itertuples():
        assert (row.p_value, row.fdr) == pytest.approx(expected[row.go_id][:2])
        assert list(row.members) == expected[row.go_id][2] and row.hits == len(row.members)
        assert (row.name, row.namespace) == (f"term {row.go_id}", "biological_process")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"propagate": False},
        {"exclude_evidence": "IEA"},
        {"min_size": 10},
        {"background": list(PROTEINS)[5:70]},
    ],
)
def test_against_fishers_test(lake, options):
    ids = sorted({x for x, term, *_ in ANNOTATIONS if term in TERMS[-3:]} | {"P00000", "Q99999"})
    check(ow.biology.enrich(lake, ids * 2, **options), plainly(ids, **options))


@settings(max_examples=25)
@given(st.integers(1, 30_000), st.integers(0, 2**32))
def test_statistics_against_scipy(lake, total, seed):
    chance = np.random.default_rng(seed)
    drawn, sizes = int(total ** chance.random()), (total ** chance.random(20)).astype(int)
    hits = chance.integers((drawn + sizes - total).clip(1), np.minimum(sizes, drawn) + 1)
    counts = {"term": range(20), "hits": hits, "term_size": sizes}
    counts |= {"list_size": [drawn] * 20, "background_size": [total] * 20}
    query = f"""SELECT p_value, {BENJAMINI_HOCHBERG} FROM (
        SELECT term, {UPPER_TAIL} AS p_value, row_number() OVER (ORDER BY p_value) AS rank,
        20 AS terms_tested FROM counts) ORDER BY term"""
    p, fdr = np.array(lake.sql(query, tables={"counts": pa.table(counts)}).fetchall()).T
    assert p == pytest.approx(stats.hypergeom.sf(hits - 1, total, sizes, drawn), 1e-8, 1e-300)
    assert fdr == pytest.approx(stats.false_discovery_control(p), 1e-12, 0)


def test_the_query_gives_the_same_terms(lake, run, capfd):
    options = [*list(PROTEINS)[:30], "--by", "gene", "--min-size", "3"]
    assert main(["enrich", *options, "--show-sql", "--lake", lake.url]) == 0
    queried = run(lake, "lake", "sql", capfd.readouterr().out)[0]
    assert queried.drop(columns="terms_tested").equals(run(lake, "enrich", *options)[0])
    none = ow.biology.enrich(lake, list(PROTEINS)[:30], max_fdr=0, min_size=3)
    assert none.empty and none.attrs["terms_tested"] > 10


def test_several_evidence_codes(lake):
    found = ow.biology.enrich(lake, list(PROTEINS)[:30], exclude_evidence="iea,IAE")
    check(found, plainly(list(PROTEINS)[:30], exclude_evidence="IEA"))
    assert found.attrs["notes"][0].endswith("IAE")


def test_a_gene_counts_once(lake):
    symbols = [f"Gene{i}" for i in range(10)]
    for ids in symbols, [x.upper() for x in symbols], range(10):
        found = ow.biology.enrich(lake, ids)
        check(found, plainly(symbols, genes=True))
        assert found.attrs["background"] == f"all {found['background_size'][0]} annotated genes"


RENAMED = "P00001 Gene_Name NEW\nP00002 Gene_Name NEW\nP00002 Gene_Synonym OLD"
ONE_GENE = "P00001 GeneID 1\nP00002 GeneID 1"
ALIAS = "P00002 Gene_Name NEW\nP00002 Gene_Synonym OLD"


def annotate(load, lake, names):
    """The last product alone has another term."""
    line = "UniProtKB {0} {1} involved_in {2} PMID:1 IDA  P   protein taxon:9606 20240101 UniProt"
    rows = [*((*x.split(":"), TERMS[0]) for x in names.split()), ("P00009", "OTHER", TERMS[1])]
    load(lake, "gaf", "".join(f"{line}  UniProtKB:{{0}}\n".format(*x) for x in rows))


@pytest.mark.parametrize(
    ("names", "links", "expected"),
    [
        ("P00001:OLD P00002:NEW", "P00001 GeneID 1\nP00002 GeneID 1", 1),
        ("P00001:OLD P00002:NEW", "P00001 HGNC HGNC:1\nP00002 HGNC HGNC:1", 1),
        ("P00001:OLD P00002:NEW", RENAMED, 1),
        # The mapping lacks the product of NEW, but knows its gene.
        ("P00001:OLD P00002:NEW", "P00001 GeneID 1\nP00003 GeneID 1\nP00003 Gene_Name NEW", 1),
        ("P00001:OLD P00002:NEW", f"{ALIAS}\nP00001 GeneID 1\nP00002 GeneID 2", 2),
        ("P00001:New P00002:NEW", "P00001 Gene_Name NEW\nP00002 Gene_Name NEW\n" + ONE_GENE, 1),
        ("P00001:New P00002:NEW", "P00002 Gene_Name NEW", 2),
        ("P00001: P00002:NEW", "P00001 Gene_Name NEW", 1),
        ("P00002:OLD P00002:NEW", None, 1),
        # Twins that share a protein, of which only fragments are annotated.
        (
            "P00001:OLD P00002:NEW",
            "P00001 GeneID 1\nP00002 GeneID 1\n"
            + "".join(
                f"P00003 GeneID {i}\nP00003 Gene_Name {x}\n" for i, x in enumerate(["OLD", "NEW"])
            ),
            2,
        ),
        # An official symbol that is another gene's alias, and twins that share an Ensembl gene.
        (
            "P00001:OLD P00002:NEW",
            "P00001 Gene_Name OLD\nP00002 Gene_Name NEW\nP00002 Gene_Synonym OLD",
            2,
        ),
        (
            "P00001:OLD P00002:NEW",
            "".join(f"P0000{x} GeneID {x}\nP0000{x} Ensembl ENSG00000000001\n" for x in (1, 2)),
            2,
        ),
    ],
)
def test_a_gene_under_two_symbols_counts_once(load, empty, names, links, expected):
    annotate(load, empty, names)
    if links:
        load(empty, "uniprot-idmapping", links)
    (row,) = ow.biology.enrich(empty, ["OLD", "NEW", "P00001"], propagate=False).itertuples()
    assert (row.hits, row.list_size, row.term_size, len(row.members)) == (expected,) * 4
    assert row.background_size == expected + 1
    assert "NEW" in row.members or "Gene_Name" not in (links or "")


@pytest.mark.parametrize(
    "links",
    [
        # One witness is too few, as for NPIPA9 and NPIPA5, or TRAC and NCOR2.
        "P00001 Gene_Name NEW\nP00002 Gene_Name NEW",
        ALIAS,
        f"{ALIAS}\nP00001 HGNC HGNC:1\nP00002 GeneID 1",
        f"{ALIAS}\nP00003 Gene_Name THIRD\nP00003 Gene_Synonym OLD",
        # A gene that may have been split, as TOMT was from LRTOMT.
        f"{RENAMED}\nP00002 GeneID 1\nP00002 GeneID 2",
    ],
)
def test_two_symbols_that_may_be_one_gene_are_never_two_hits(load, empty, links):
    annotate(load, empty, "P00001:OLD P00002:NEW")
    load(empty, "uniprot-idmapping", links)
    with pytest.raises(ow.InputError, match=r"OLD and NEW, which may be one gene.*Keep one"):
        ow.biology.enrich(empty, ["OLD", "NEW"], propagate=False)
    found = ow.biology.enrich(empty, ["NEW"], propagate=False)
    assert found[["hits", "term_size", "background_size"]].values.tolist() == [[1, 1, 2]]
    assert "OLD and NEW" in found.attrs["notes"][-1]


def test_a_product_under_two_accessions_counts_once(load, empty):
    annotate(load, empty, "P00001:A P00002:A P00002-2:A")
    load(empty, "uniprot-secondary", "P00001 P00002")
    (row,) = ow.biology.enrich(empty, ["P00001", "P00002"], propagate=False).itertuples()
    assert (list(row.members), row.term_size, row.background_size) == (["P00002"], 1, 2)


def test_a_network_and_the_command(lake, run):
    ids, network = ["P00001", "P00010", "P00020"], ow.biology.network(lake, "P00001", 1)
    check(ow.biology.enrich(lake, network, by="product"), plainly(ids))
    genes = plainly([PROTEINS[x] for x in ids], genes=True)
    check(ow.biology.enrich(lake, network), genes)
    found, said = run(lake, "enrich", ids[0], "--neighbours", 1, "--namespace", "BP")
    assert set(found["go_id"]) == set(genes) and "annotated genes" in said
    assert "none of the ids is annotated" in run(lake, "enrich", "nothing", status=1)[1]
