"""Each library against InterProScan's own results, and its rules on made-up hits."""

import gzip
import itertools
import json
import os
import pickle
import re
import shutil

import pyhmmer
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyhmmer import plan7

import omicwb as ow
from annotating import (
    DOMAINS,
    hit,
    protein,
    proteins,
    saved,
    saved_fasta,
    saved_hits,
    saved_rows,
    write_models,
)
from omicwb.annotate.hmm import hmmer2
from omicwb.annotate.hmm.truncation import is_beginning
from omicwb.annotate.libraries import find, gene3d
from support import outside, program


def library(name, folder, files, **options):
    for file, content in ({"models.hmm": ""} | files).items():
        (folder / file).write_bytes(content.encode() if isinstance(content, str) else content)
    return find(name, folder, options)


def places(hits):
    return sorted((x.accession, *x.spans) for x in hits)


def rows(matches, *columns):
    return sorted(tuple(row.values()) for row in matches.to_arrow().select(columns).to_pylist())


def test_pfam_golden():
    folder = outside("annotate/pfam_golden")
    matches = ow.annotate.scan(folder / "proteins.faa.gz", {"pfam": folder})
    expected = [
        (*x[:3], int(x[3]), int(x[4]), x[5]) for x in saved_rows("pfam_golden/expected.tsv")[1:]
    ]
    assert len(expected) == 402
    assert rows(matches, "id", "md5", "accession", "start", "end", "fragments") == sorted(expected)


def test_pfam_rules_differ():
    folder, sequences = outside("annotate/pfam_golden"), saved_fasta("pfam_golden/proteins.faa")
    chosen = {x.split("|")[1]: y for x, y in sequences.items() if "H6X3" in x or "H258" in x}
    current, clan = (
        set(
            rows(ow.annotate.scan(chosen, {"pfam": folder}, options={"pfam": x}), "id", "accession")
        )
        for x in ({}, {"overlap": "clan"})
    )
    assert current == {
        ("A0A009H258", "PF01758"),
        ("A0A009H6X3", "PF04055"),
        ("A0A009H6X3", "PF06463"),
    }
    assert clan - current == {("A0A009H6X3", "PF13353"), ("A0A009H6X3", "PF13394")}


@pytest.mark.parametrize("overlap", ["current", "clan"])
def test_pfam_saved_nesting(tmp_path, overlap):
    pfam = library(
        "pfam", tmp_path, {"a.dat": saved("pfam_golden/pfam_a_37.3.dat")}, overlap=overlap
    )
    (raw,) = saved_hits("rtc_nested").values()
    assert places(pfam.filter(raw, "")) == [
        ("PF01137", (12, 183), (275, 325)),
        ("PF05189", (184, 274)),
    ]


def test_pfam_guest_at_an_end(tmp_path):
    dat = "#=GF ID a\n#=GF AC A.1\n#=GF NE b\n//\n#=GF ID b\n#=GF AC B.1\n//\n"
    raw = [hit("A", 10, 100, 1e-30), hit("B", 90, 120), hit("C", 130, 136)]
    current, clan = (
        library("pfam", tmp_path, {"a.dat": dat}, overlap=x) for x in ("current", "clan")
    )
    assert places(current.filter(raw, "")) == [("A", (10, 100))]
    assert places(clan.filter(raw, "")) == [("A", (10, 89)), ("B", (90, 120))]


@pytest.mark.parametrize(
    ("name", "protein", "expected"),
    [
        ("pfam", "A0A009H055", ("PF00004", 210, 322, 3.1e-10)),
        ("ncbifam", "A0B6J9", ("TIGR01949", 4, 260, 2e-107)),
        ("tigrfam", "A0B6J9", ("TIGR01949", 4, 260, 2e-107)),
    ],
)
def test_exact_rows(name, protein, expected):
    sequences = saved_fasta("proteins/test.faa") | saved_fasta("proteins/unit_proteins.fasta")
    chosen = {key: x for key, x in sequences.items() if protein in key}
    matches = ow.annotate.scan(chosen, {name: outside(f"annotate/mini_db/{name}")})
    assert expected in rows(matches, "accession", "start", "end", "evalue")


def test_pirsf_and_panther_rows():
    sequences = saved_fasta("proteins/test.faa") | saved_fasta("proteins/unit_proteins.fasta")
    wanted = "UPI0002E0D40B", "A0A009I8S0", "A0A009HSL0"
    chosen = {key: x for key, x in sequences.items() if any(name in key for name in wanted)}
    folders = {name: outside(f"annotate/mini_db/{name}") for name in ("pirsf", "panther")}
    matches = ow.annotate.scan(chosen, folders, options={"pirsf": {"z": 3283}})
    names = "ips6_test.faa", "unit_PIRSF", "unit_PANTHER"
    theirs = [x for name in names for x in saved_rows(f"expected/{name}.tsv") if x[0] in chosen]
    expected = {
        (x[0], x[4], int(x[6]), int(x[7]), float(x[8]) if x[3] == "PIRSF" else None)
        for x in theirs
        if x[3] in ("PIRSF", "PANTHER")
    }
    ours = rows(matches, "id", "accession", "start", "end", "evalue")
    assert {(*x[:4], x[4] if x[1][1] == "I" else None) for x in ours} == expected
    assert len(ours) == 9


def test_pirsf_saved_hits(tmp_path):
    dat = {"pirsf.dat": saved("mini_db/pirsf/3.10/pirsf_full.dat")}
    pirsf = library("pirsf", tmp_path, dat, style=6)
    assert pirsf.search_options(None, 3)["Z"] == 3283
    sequences = saved_fasta("raw_hits/pirsf.faa")
    ours = [
        (md5, x)
        for md5, raw in saved_hits("pirsf").items()
        for x in pirsf.filter(raw, sequences[md5])
    ]
    ((md5, matches),) = json.loads(saved("raw_hits/pirsf.expected.json")).items()
    ((accession, match),) = matches.items()
    keys = ["start", "end", "hmmStart", "hmmEnd", "envelopeStart", "envelopeEnd", "evalue", "score"]
    assert [
        (key, x.accession, x.start, x.end, x.hmm_start, x.hmm_end, *x.envelope, x.evalue, x.score)
        for key, x in ours
    ] == [(md5, accession, *map(match["locations"][0].get, keys))]


def test_pirsf_subfamily_brings_its_parent(tmp_path):
    dat = ">F child: S\nfamily\n100 5 500 0 0\nBLAST: No\n>S\nsub\n100 5 50 0 0\nBLAST: No\n"
    pirsf = library("pirsf", tmp_path, {"pirsf.dat": dat})
    family, subfamily = hit("F", 1, 100), hit("S", 1, 100)
    assert [x.description for x in pirsf.filter([family, subfamily], "A" * 100)] == [
        "family",
        "sub",
    ]
    assert pirsf.filter([family], "A" * 100) == pirsf.filter([subfamily], "A" * 100) == []


def test_gene3d_saved_hits(tmp_path):
    expected = saved_rows("raw_hits/gene3d.resolved.tsv")[1:]
    # The published table of columns is not at hand. This one has the cuts that the result implies.
    columns = {at: ("2wtuB04" if 119 <= at < 236 else "2wtuB03", 0, "") for at in range(292)}
    files = {
        "model_to_family_map.tsv": "".join(f"{x[0]} {x[1]} 1\n" for x in expected),
        "discontinuous_regs.pkl.py3": pickle.dumps({expected[6][3][:35]: columns}),
    }
    kind = library("gene3d", tmp_path, files)
    assert sorted(
        (md5, x.model, x.accession, x.fragments, x.score, x.evalue)
        for md5, raw in saved_hits("gene3d").items()
        for x in kind.filter(raw, "")
    ) == sorted((x[2], x[0], f"G3DSA:{x[1]}", x[6], float(x[4]), float(x[9])) for x in expected)


def test_gene3d_rows():
    sequences = saved_fasta("proteins/unit_proteins.fasta")
    chosen = {name: sequences[name] for name in ("P22298", "UPI0002E0D40B")}
    matches = ow.annotate.scan(chosen, {"gene3d": outside("annotate/mini_db/gene3d")})
    theirs = [x for x in saved_rows("expected/unit_GENE3D.tsv") if x[0] in chosen]
    # Five models cannot give the coordinates that the whole library's winners have.
    assert set(rows(matches, "id", "accession")) == {(x[0], x[4]) for x in theirs}


@given(
    st.lists(
        st.tuples(
            st.integers(1, 300), st.integers(7, 70), st.integers(0, 120), st.integers(25, 90)
        ),
        max_size=8,
    )
)
def test_gene3d_finds_the_optimum(shapes):
    hits, cores = [], []
    for start, size, gap, score in shapes:
        starts = [start, start + size + gap] if gap >= 30 else [start]
        blocks = [(1, at, size) for at in starts]
        hits.append(hit("m", start, starts[-1] + size - 1, score=float(score), blocks=blocks))
        trim = 10 if size >= 30 else (size - 1) * 10 // 29
        cores.append({at + trim // 2 + i for at in starts for i in range(size - trim)})
    best = max(
        sum(hits[i].score for i in subset)
        for size in range(len(hits) + 1)
        for subset in itertools.combinations(range(len(hits)), size)
        if not any(cores[a] & cores[b] for a, b in itertools.combinations(subset, 2))
    )
    resolved = gene3d.resolve(hits)
    assert sum(x.score for x in resolved) == best
    residues = [at for x in resolved for a, b in x.spans for at in range(a, b + 1)]
    assert len(residues) == len(set(residues))


def test_gene3d_pickle_cannot_call(tmp_path):
    files = {"model_to_family_map.tsv": "", "discontinuous_regs.pkl": pickle.dumps(os.getcwd)}
    with pytest.raises(ow.InputError, match=r"would run posix\.getcwd"):
        library("gene3d", tmp_path, files).filter([hit("dc_1", 1, 50)], "")


def test_superfamily_rules(tmp_path):
    table = "".join(f"m{i}\t{1 + i // 4}\ta.1\td1\tFold {1 + i // 4}\n" for i in range(8))
    superfamily = library("superfamily", tmp_path, {"model.tab": table})
    split = [(1, 200, 30), (31, 240, 10), (41, 280, 20)]
    raw = [
        hit("m0", 1, 100, 1e-20),
        hit("m1", 5, 100, 1e-19),  # supports m0
        hit("m4", 1, 90, 1e-18),  # another superfamily, which ends the support
        hit("m2", 1, 100, 1e-17),
        hit("m5", 200, 299, 2e-5, blocks=split),
        hit("m6", 400, 450, 3e-4),
    ]
    kept = superfamily.filter(raw, "")
    assert places(kept) == [("SSF1", (1, 100)), ("SSF2", (200, 249), (280, 299))]
    assert [x.evalue for x in kept] == [5.71e-21, 2e-5]  # 1e-20 * 4 * 2 / (8 - 2 + 1) / 2


def test_superfamily_search(tmp_path):
    write_models(tmp_path / "hmmlib_1.75")
    (tmp_path / "model.tab").write_text("".join(f"{x}\t7{len(x)}\ta\td\tFold\n" for x in DOMAINS))
    beta = DOMAINS["beta"]
    inputs = {"p": protein(10, 0) + beta}
    matches = ow.annotate.scan(inputs, {"superfamily": tmp_path})
    assert rows(matches, "accession", "model", "fragments") == [("SSF74", "beta", "11-100")]


def test_smart_rows():
    program("hmm2pfam")
    folder = outside("annotate/mini_db/smart")
    ours = {"SM00382", "SM01133", "SM00140", "SM00217"}
    theirs = [x for x in saved_rows("expected/ips6_test.faa.tsv") if x[4] in ours]
    expected = sorted({(x[1].lower(), x[4], int(x[6]), int(x[7]), float(x[8])) for x in theirs})
    matches = ow.annotate.scan(outside("annotate/proteins/test.faa.gz"), {"smart": folder})
    assert sorted(set(rows(matches, "md5", "accession", "start", "end", "evalue"))) == expected
    assert len(expected) >= 19


def test_smart_needs_hmmer2(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ow.InputError, match="apt install hmmer2"):
        library("smart", tmp_path, {})


def licensed(folder, more="", overlapping=""):
    program("hmm2pfam")
    files = {"THRESHOLDS": saved("raw_hits/smart_THRESHOLDS") + more}
    return library(
        "smart", folder, files | {"overlapping": saved("raw_hits/smart_overlapping") + overlapping}
    )


@pytest.mark.parametrize("threshold", ["", "\nSM00025 Pumilio Pumilio 260000 -14 0.3 1 2 - 3 -"])
def test_smart_saved_hits(tmp_path, threshold):
    smart, lines = licensed(tmp_path, threshold), saved("raw_hits/smart_fail-hmmpfam.txt")
    raw = hmmer2.parse(lines.splitlines(), "SMART", {"SM00025": ("Pumilio", None, 39)})
    ours = sorted(
        (name, x.start, x.end, x.score, x.sequence_score, x.evalue)
        for name, hits in raw
        for x in smart.filter(hits, "")
    )
    theirs = saved_rows("raw_hits/smart_fail-IPRSCAN.tsv")[1:]
    assert [x[:5] for x in ours] == [
        (x[1], int(x[5]), int(x[6]), float(x[10]), float(x[11])) for x in theirs
    ]
    if threshold:  # SM00025's own line is not at hand; the size above is fitted to their E-values
        assert [x[5] for x in ours] == pytest.approx([10 ** float(x[12]) for x in theirs], rel=0.1)


def test_smart_thresholds_and_siblings(tmp_path):
    more = (
        "\nR r r 1e5 -50 0.2 1 1 - 2 1e-3\nA a f 1e5 -50 0.2 1 1 1 - -\nB b f 1e5 -50 0.2 1 1 1 - -"
    )
    smart = licensed(tmp_path, more, "\nf | a | split | 1\nf | b | split | 2\n")

    def kept(*hits):
        return places(smart.filter(list(hits), ""))

    assert kept(hit("SM00327", 1, 90, score=15.0), hit("SM00487", 99, 200, score=0.0)) == [
        ("SM00327", (1, 90))
    ]
    assert kept(hit("SM00488", 1, 99, score=200.0), hit("SM00487", 50, 150)) == [
        ("SM00487", (1, 99))
    ]
    assert len(kept(hit("SM00488", 1, 99, score=200.0), hit("SM00487", 90, 150))) == 2
    assert kept(hit("A", 1, 99), hit("B", 5, 99, score=200.0)) == [("A", (1, 99))]
    assert kept(hit("R", 1, 30), hit("R", 40, 70, score=10.0)) == []
    assert len(kept(hit("R", 1, 30), hit("R", 40, 70))) == 2


@pytest.mark.parametrize(
    ("sequence", "expected"),
    [("HRDLAARN", ["SM00219"]), ("HRDLKPEN", ["SM00220"]), ("AAAA", [])],
)
def test_smart_kinases(tmp_path, sequence, expected):
    program("hmm2pfam")
    smart, both = library("smart", tmp_path, {}), [hit("SM00219", 1, 9), hit("SM00220", 1, 9)]
    assert [x.accession for x in smart.filter(both, sequence)] == expected
    assert smart.filter(both[:1], sequence) == both[:1]


def test_description_that_is_not_utf8(tmp_path, models):
    (tmp_path / "m.hmm").write_bytes(models["sim"].read_bytes().replace(b"A simul", b"\xc4 simul"))
    matches = ow.annotate.scan({"p": DOMAINS["alpha"]}, tmp_path / "m.hmm")
    assert rows(matches, "description") == [("\ufffd simulated family",)]


def test_own_models_by_evalue(tmp_path):
    path, inputs = write_models(tmp_path / "m.hmm", cutoff=None), {"p": DOMAINS["alpha"]}
    assert rows(ow.annotate.scan(inputs, path), "library", "accession") == [("m", "SIM1")]
    assert not rows(ow.annotate.scan(inputs, path, options={"m": {"evalue": 1e-99}}), "id")
    with pytest.raises(ow.InputError, match="beta has no trusted cutoff"):
        ow.annotate.scan(inputs, {"ncbifam": path})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-200], "cut short"),
        (lambda text: text[:-3], "cut short"),
        (lambda text: gzip.compress(text)[:-99], "cut short"),
        (lambda text: b">p\nMKV\n", "model 1 is not"),
        (lambda text: b"", "model"),
        (lambda text: b"HMMER2.0\n", "HMMER2 models"),
    ],
)
def test_damaged_models(tmp_path, models, change, message):
    (tmp_path / "m.hmm").write_bytes(change(models["sim"].read_bytes()))
    with pytest.raises(ow.InputError, match=message):
        ow.annotate.scan({"p": "MKV"}, tmp_path / "m.hmm")


def test_a_binary_library_cut_anywhere(tmp_path, models):
    with plan7.HMMFile(models["sim"]) as file:
        pyhmmer.hmmer.hmmpress(file, tmp_path / "m")
    whole = (path := tmp_path / "m.h3m").read_bytes()
    assert ow.annotate.scan(proteins(8), path).summary.matched == 7
    edge = whole.rindex(whole[:4])
    for size in 3, 99, *range(edge - 5, edge + 9), edge + 99, *range(-9, 0), -999:
        path.write_bytes(whole[:size])
        with pytest.raises(ow.InputError, match=r"cut short|is not a HMMER3 model"):
            ow.annotate.scan({"p": "MKV"}, path, use_lookup=False)


def test_a_text_library_cut_between_models_beside_its_index(tmp_path, models):
    whole, path = models["sim"].read_text(), tmp_path / "m.hmm"
    with plan7.HMMFile(models["sim"]) as file:
        pyhmmer.hmmer.hmmpress(file, path)
    path.write_text(whole[: whole.rindex("HMMER3/")])
    with pytest.raises(ow.InputError, match=r"2 of the 3 models in .*m\.hmm\.h3i"):
        ow.annotate.scan(proteins(8), path)
    (tmp_path / "m.hmm.h3i").unlink()
    assert ow.annotate.scan(proteins(8), path).summary.matched == 6


@pytest.mark.parametrize("name", ["pfam", "gene3d"])
def test_a_library_cut_between_models_beside_their_list(tmp_path, name):
    shutil.copytree(outside(f"annotate/mini_db/{name}"), tmp_path / name)
    [path] = (tmp_path / name).glob("*/*.hmm.gz")
    whole = gzip.decompress(path.read_bytes())
    path.unlink()
    path.with_suffix("").write_bytes(whole[: whole.rindex(b"HMMER3/")])
    with pytest.raises(ow.InputError, match="cut short: it lacks 1 of the 5 models"):
        ow.annotate.scan({"p": "MKV"}, tmp_path / name)


def test_every_cut_of_pirsf_shows_and_no_selection_is_taken_for_one():
    order = re.findall(r"\nAccession: +(\S+)", saved("raw_hits/pirsf.hmmsearch.out"))
    listed = re.findall(r"(?m)^>(\S+)", saved("mini_db/pirsf/3.10/pirsf_full.dat"))
    assert all(is_beginning({*order[:n]}, listed) for n in [*range(1, 3283, 41), 3282])
    assert not any(is_beginning({*x}, listed) for x in (order, order[1:], order[::2], order[9:50]))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("pfma", {}, "not one of pfam"),
        ("pfam", {"overlap": "none"}, "must be current or clan"),
        ("pirsf", {"z": "many"}, "a number above 0"),
        ("pfam", {"z": 1}, "no option 'z'"),
        ("pfam", {}, "has no pfam_a.hmm"),
    ],
)
def test_bad_requests(tmp_path, name, options, message):
    with pytest.raises(ow.OmicwbError, match=message):
        find(name, tmp_path, options)


def test_pfams_own_folder(tmp_path):
    for name in "Pfam-A.hmm", "Pfam-A.hmm.h3m", "Pfam-A.hmm.dat", "active_site.dat":
        (tmp_path / name).touch()
    assert find("pfam", tmp_path, {}).files["dat"].url.endswith("/Pfam-A.hmm.dat")


def test_only_a_version_leaves_an_accession(tmp_path, models):
    (tmp_path / "a.hmm").write_text(models["sim"].read_text().replace("SIM1.1", "3.40.50.300"))
    (hits,) = find("mine", tmp_path / "a.hmm", {}).annotate([DOMAINS["alpha"] + DOMAINS["beta"]])
    assert [x.accession for x in hits] == ["3.40.50.300", "SIM2"]


def test_clashing_options_show_before_any_search(models):
    with pytest.raises(ow.UsageError, match="not both"):
        find("mine", models["sim"], {"cutoff": "noise", "evalue": 1})
