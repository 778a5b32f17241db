"""The formats against InterProScan's own, InterPro's mappings, and their download."""

import functools
import gzip
import hashlib
import http.server
import io
import itertools
import json
import tarfile
import threading
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

import omicwb as ow
from annotating import (
    DOMAINS,
    hit,
    protein,
    proteins,
    saved,
    saved_fasta,
    saved_rows,
    write_fasta,
    write_models,
)
from omicwb.annotate.formats.common import java
from omicwb.annotate.inputs import orfs
from omicwb.annotate.interpro import InterPro
from omicwb.cli import main
from support import outside, program, run_console

ODD = 'a;b=c,d&e%f <"é">'
MAPPINGS = {
    "entries.json": {
        "SIM1": {"integrated": "IPR1", "representative": {"type": "domain", "index": 0}},
        "SIM2": {"name": "Beta", "representative": {"type": "domain", "index": 1}},
        "IPR1": {"name": "First", "description": "The\tfirst\x01", "type": "Domain"},
    },
    "goterms.ipr.json": {"IPR1": ["GO:2", "GO:1"]},
    "goterms.json": {"terms": {"GO:1": ["one", "P"], "GO:2": ["two", "C"]}},
    "pathways.ipr.json": {"IPR1": ["R-1", "PWY-1"]},
    "pathways.json": {"R-1": ["r", "way"], "PWY-1": ["t", "path"]},
    "databases.json": {"Pfam": "37.3"},
}


@pytest.fixture
def interpro(tmp_path):
    (tmp_path / "interpro").mkdir()
    for name, content in MAPPINGS.items():
        (tmp_path / "interpro" / name).write_text(json.dumps(content))
    return tmp_path / "interpro"


def written(folder, inputs, libraries, **options):
    paths = {kind: folder / f"out.{kind}" for kind in ("tsv", "gff3", "json", "xml")}
    ow.annotate.scan(inputs, libraries, paths.values(), **options)
    texts = {kind: path.read_text() for kind, path in paths.items()}
    gff3, _, fasta = texts["gff3"].partition("##FASTA\n")
    features = [line.split("\t") for line in gff3.splitlines() if line[0] != "#"]
    for feature in features:
        pairs = (pair.split("=") for pair in feature[8].split(";"))
        feature[8] = {key: list(map(unquote, values.split(","))) for key, values in pairs}
    assert len({feature[8]["ID"][0] for feature in features}) == len(features)
    tsv = [line.split("\t") for line in texts["tsv"].splitlines()]
    return tsv, features, json.loads(texts["json"])["results"], ElementTree.XML(texts["xml"]), fasta


def test_formats_agree_and_escape(tmp_path, interpro):
    sequences, name = proteins(4), "a;b=c,%41&<é>"
    records = [
        (f"{name} {ODD}", sequences["p3"]),
        ("none", sequences["p0"]),
        ("copy", sequences["p3"]),
    ]
    library = {"sim": write_models(tmp_path / "m.hmm", description=ODD)}
    inputs = write_fasta(tmp_path / "p.faa", records)
    tsv, gff3, results, xml, fasta = written(tmp_path, inputs, library, interpro=interpro)

    expected = [
        (x, *y) for x in (name, "copy") for y in (("SIM1", "31", "90"), ("SIM2", "103", "192"))
    ]
    assert [(x[0], x[4], x[6], x[7]) for x in tsv] == expected
    assert tsv[0][5] == ODD
    go, pathways = "GO:1(InterPro)|GO:2(InterPro)", "MetaCyc:PWY-1|Reactome:R-1"
    assert [x[11:] for x in tsv[:2]] == [["IPR1", "The first", go, pathways], ["-"] * 4]

    matches = [x for x in gff3 if x[2] == "protein_match"]
    assert [(unquote(x[0]), *x[8]["Name"], x[3], x[4]) for x in matches] == expected
    assert matches[0][8]["signature_desc"] == [ODD]
    assert matches[0][8]["Dbxref"] == ["InterPro:IPR1", *pathways.split("|")]
    assert f">match$1_31_90\n{DOMAINS['alpha']}\n" in fasta

    assert [[x["id"] for x in y["xref"]] for y in results] == [[name, "copy"], ["none"]]
    assert results[0]["xref"][0]["name"] == f"{name} {ODD}"
    assert [x["locations"][0]["representative"] for x in results[0]["matches"]] == [True, True]

    assert [x.get("id") for x in xml.iterfind(".//{*}xref")] == [name, "copy", "none"]
    assert xml.find(".//{*}signature").get("desc") == ODD
    assert [x.get("evalue") for x in xml.iterfind(".//{*}hmmer3-location")] == [
        x[8] for x in tsv[:2]
    ]


def test_one_id_for_two_sequences(tmp_path, models):
    inputs = write_fasta(tmp_path / "p.faa", [("twin", x) for x in DOMAINS.values()])
    tsv, gff3, *_ = written(tmp_path, inputs, models)
    assert [(x[0], *x[8]["Alias"]) for x in gff3[::2]] == [(f"twin_{x[1]}", x[0]) for x in tsv]


def test_one_id_for_two_contigs_with_an_orf_in_common(tmp_path, models):
    tables = orfs.codon_tables(1)[0].decode()
    codons = map("".join, itertools.product(orfs._BASES, repeat=3))
    codon = dict(reversed(list(zip(tables, codons, strict=True))))
    gene = "".join(map(codon.get, DOMAINS["alpha"])) + "TAA"
    inputs = write_fasta(tmp_path / "c.fna", [("c", gene), ("c", gene + "ACGT" * 9), ("c", gene)])
    assert ow.annotate.scan(inputs, models).summary.repeated == 1
    tsv, gff3, *_ = written(tmp_path, inputs, models)
    contigs = [x for x in gff3 if x[2] == "nucleic_acid"]
    assert [(x[4], *x[8]["Alias"]) for x in contigs] == [("183", "c"), ("219", "c")]
    assert len(tsv) == 2


def shape(tree, path=""):
    if isinstance(tree, list):
        return {x for item in tree for x in shape(item, path)}
    if isinstance(tree, dict):
        return {x for key, item in tree.items() for x in shape(item, f"{path}/{key}")}
    return {path}


def xml_shape(root, tag):
    elements = (x for match in root.iterfind(f".//{{*}}{tag}") for x in match.iter())
    return {(x.tag, key) for x in elements for key in (*x.attrib, "")}


def test_layouts_are_interproscans(tmp_path, interpro):
    program("hmm2pfam")
    entries = MAPPINGS["entries.json"] | {
        x: {"integrated": "IPR1"} for x in ("TIGR01949", "SM01133")
    }
    (interpro / "entries.json").write_text(json.dumps(entries))
    inputs = {"A0B6J9": saved_fasta("proteins/unit_proteins.fasta")["A0B6J9"]}
    folders = {name: outside(f"annotate/mini_db/{name}") for name in ("ncbifam", "smart")}
    _, _, (result,), xml, _ = written(tmp_path, inputs, folders, interpro=interpro)
    for name, match in zip(folders, result["matches"], strict=True):
        theirs = json.loads(saved(f"expected/ips5.71_{name}.json"))["results"]
        assert shape(result | {"matches": [match]}) == shape(theirs) - {"/matches/signature/entry"}
    theirs = ElementTree.XML(saved("expected/test_proteins_convert_mode.xml"))
    for tag in "hmmer3-match", "hmmer2-match":
        ours, reference = xml_shape(xml, tag), xml_shape(theirs, tag)
        assert reference <= ours
        # The reference is older than `representative`, and than fragments in HMMER3 matches.
        assert {key for name, key in ours - reference if "fragment" not in name} <= {
            "representative",
            "desc",
        }


def test_interpro_columns_are_theirs():
    known, mappings = json.loads(saved("xrefs/entries.json")), InterPro(outside("annotate/xrefs"))
    rows = {(x[11], x[12]) for x in saved_rows("expected/ips6_test.faa.tsv") if x[11] in known}
    different = {
        accession for accession, text in rows if mappings.entry(accession).description != text
    }
    assert (len(rows), different) == (
        698,
        {"IPR000847", "IPR016047"},
    )  # the two files word these apart
    go = ("GO:0019031", "viral envelope", "CELLULAR_COMPONENT")  # as in ips5.71_pfam.json
    assert mappings.entry("IPR004966").go == [go]
    with pytest.raises(ow.InputError, match=r"has no pathways\.ipr\.json"):
        InterPro(outside("annotate/xrefs"), ["pathways"])


def test_nucleotide_formats(tmp_path):
    inputs = outside("annotate/proteins/test_nt_redundant.fasta.gz")
    contigs = saved_fasta("proteins/test_nt_redundant.fasta")
    longest = max(
        (x for y in contigs.values() for x in orfs.find(y.upper(), 1, 20)),
        key=lambda x: len(x[0]),
    )
    library = write_models(tmp_path / "m.hmm", {"one": longest[0][5:95]})
    tsv, gff3, results, xml, _ = written(tmp_path, inputs, library)
    expected = {(x[0], x[15], int(x[17]), int(x[18])) for x in tsv}
    assert expected
    assert {len(x) for x in tsv} == {20}
    on_contigs = [x for x in gff3 if x[8]["ID"][0].startswith("nucleotide_match")]
    assert {
        (x[8]["Target"][0].split()[0], x[0], int(x[3]), int(x[4])) for x in on_contigs
    } == expected
    assert {
        (
            orf["protein"]["xref"][0]["id"],
            contig["crossReferences"][0]["id"],
            x["contigStart"],
            x["contigEnd"],
        )
        for contig in results
        for orf in contig["openReadingFrames"]
        for match in orf["protein"]["matches"]
        for x in match["locations"]
    } == expected
    assert len(xml.findall("*/{*}orf")) == sum(len(x["openReadingFrames"]) for x in results)


def test_representatives(interpro):
    hits = [hit("SIM2", 1, 150), hit("SIM1", 1, 90), hit("SIM1", 80, 170), hit("SIM3", 1, 300)]
    hits += [hit("SIM2", 200, 250), hit("SIM1", 200, 250)]
    assert InterPro(interpro).representatives(hits) == {hits[1], hits[2], hits[5]}


def test_numbers_as_java_prints_them():
    numbers = 3.1e-10, 0.0025, 46.0, 2e-107, 0.0, 9.9e-4, 1.2e7, 3.1e-319
    assert " ".join(map(java, numbers)) == "3.1E-10 0.0025 46.0 2.0E-107 0.0 9.9E-4 1.2E7 3.1E-319"


def test_outputs_are_guarded(tmp_path, models, capsys):
    inputs = write_fasta(tmp_path / "p.faa", proteins(4))

    def run(*more):
        return main(["annotate", str(inputs), "-l", str(models["sim"]), *map(str, more)])

    for name in "a.tsv.gz", "a.gff3", "a.json", "a.xml":
        assert [run("-o", tmp_path / name, *x) for x in ([], [], ["--force"])] == [0, 1, 0]
    (tmp_path / "mine.tsv").write_text("precious")
    assert run("-o", tmp_path / "mine.tsv", "--force") == 1
    assert (run("-o", tmp_path / "a.txt"), run("--goterms"), run("--option", "x")) == (2, 1, 2)
    assert run("-o", tmp_path / "b.tsv", "--save", "no zone") == 2
    assert not (tmp_path / "b.tsv").exists()
    capsys.readouterr()
    assert run("--format", "tsv") == 0
    assert capsys.readouterr().out.encode() == gzip.decompress((tmp_path / "a.tsv.gz").read_bytes())


def test_picture(models, tmp_path):
    matches = ow.annotate.scan({"a$b$<": proteins(8)["p7"], "bare": "MKV"}, models)
    figure = matches.plot("a$b$<", tmp_path / "p.png")
    assert len(figure.legends[0].get_texts()) == 3
    assert "no matches" in matches.plot("bare").axes[0].get_title()
    assert "a$b$&lt;" in matches._repr_html_()


def test_picture_tells_many_families_apart(tmp_path):
    domains = {f"d{i}": protein(30, i) for i in range(14)}
    library = {"sim": write_models(tmp_path / "m.hmm", domains)}
    figure = ow.annotate.scan({"p": "".join(domains.values())}, library).plot("p")
    keys = figure.legends[0].legend_handles
    assert len({(tuple(x.get_facecolor()), x.get_hatch()) for x in keys}) == 14


@pytest.fixture
def mirror(tmp_path, models):
    dat = b"#=GF ID alpha\n#=GF AC SIM1.1\n//\n"
    releases = {
        "pfam-37.3": {"pfam_a.hmm": models["sim"].read_bytes(), "pfam_a.dat": dat, "../../x": b""},
        "interpro-105.0": {name: json.dumps(x).encode() for name, x in MAPPINGS.items()},
    }
    for release, members in releases.items():
        path = tmp_path / "site" / release.split("-")[0] / f"{release}.tar.gz"
        path.parent.mkdir(parents=True)
        with tarfile.open(path, "w:gz") as archive:
            for name, data in members.items():
                member = tarfile.TarInfo(f"{release.replace('-', '/')}/{name}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        md5 = hashlib.md5(path.read_bytes()).hexdigest()
        path.with_suffix(".gz.md5").write_text(f"{md5}  {path.name}\n")
    (tmp_path / "site/versions.json").write_text('{"interpro": ["105.0", "99.0"]}')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_manuals_first_commands(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(ow.annotate.downloads, "MIRROR", mirror)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "proteins.faa").write_text("".join(f">{x}\n{y}\n" for x, y in proteins(2).items()))
    run_console("docs/annotate.md", "fetch-pfam|proteins.tsv")
    assert "\tIPR1\t" in (tmp_path / "proteins.tsv").read_text()


def test_fetch(mirror, lake, tmp_path, capsys):
    with pytest.raises(ow.UsageError, match="lake fetch-pfam"):
        ow.annotate.scan(proteins(2))
    archive = tmp_path / "site/pfam/pfam-37.3.tar.gz"
    whole = archive.read_bytes()
    archive.write_bytes(whole[:-9])
    assert main(["lake", "fetch-pfam", "--mirror", mirror]) == 1
    assert not ow.Lake(lake).exists("raw.pfam")
    archive.write_bytes(whole)
    assert main(["lake", "fetch-pfam", "--mirror", mirror]) == 0
    assert capsys.readouterr().out == "raw.interpro_105_0\nraw.pfam_37_3\n"
    matches = ow.annotate.scan(proteins(2), goterms=True, pathways=True)
    (row,) = matches.to_arrow().to_pylist()
    assert (row["library"], row["interpro"], row["go_terms"]) == ("Pfam", "IPR1", "GO:1|GO:2")
    assert matches.libraries[0].version == "37.3"


def test_a_terminal_gets_the_main_columns_and_a_pipe_all(tmp_path, models, capsys, monkeypatch):
    command = [
        "annotate",
        str(write_fasta(tmp_path / "p.faa", proteins(4))),
        "-l",
        str(models["sim"]),
    ]
    assert main(command) == 0
    piped = capsys.readouterr().out.splitlines()
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert main(command) == 0
    seen = capsys.readouterr().out.splitlines()
    assert len(piped[0].split("\t")) == 24 and len(seen) == len(piped) == 5
    assert seen[0].split() == ["id", "accession", "name", "start", "end", "evalue"]
    assert seen[1].split()[:3] == ["p1", "SIM1", "alpha"] and max(map(len, seen)) <= 80
