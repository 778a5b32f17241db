"""HMM libraries, their side files, and the proteins to annotate."""

import io
import itertools
import json
import math
import pickle
import re
import shutil
from types import SimpleNamespace
from unittest import mock

import numpy as np
from pyhmmer import plan7

import motifs
import naive
from annotating import AMINO, easel, hit
from fuzzing import source_of, target
from fuzzing.sequences import plain_records
from omicwb.annotate import cache, downloads, installation, interpro
from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm import hmmer2, hmmer3
from omicwb.annotate.inputs import proteins
from omicwb.annotate.libraries import gene3d, pfam, pirsf, smart, superfamily
from omicwb.annotate.libraries.motifs import coils, prosite_patterns
from omicwb.annotate.libraries.sites import pirsr, sfld
from omicwb.annotate.prosite import aligner, patterns, screen
from omicwb.annotate.prosite.index import ProfileIndex
from omicwb.lake.loaders import starter
from omicwb.lake.readers.sequences.blocks import codec_of
from support import program


class Held(DataFile):
    """Without a checksum's note in the cache."""

    def blocks(self):
        with open(self.url, "rb") as file:
            yield file.read()


def library(binary):
    seed = easel.TextSequence(name="a", sequence="MKW").digitize(AMINO)
    hmm = plan7.Builder(AMINO).build(seed, plan7.Background(AMINO))[0]
    hmm.accession, hmm.command_line, hmm.creation_time = "SIM1.1", None, None
    hmm.write(file := io.BytesIO(), binary)
    return file.getvalue()


@target(library(False), library(True))
def hmms(data, path):
    hmmer3._build(Held(str(path), ""), path.parent)
    with plan7.HMMFile(io.BytesIO((path.parent / "models").read_bytes())) as models:
        names = [(hmm.name, hmm.accession) for hmm in models]
    if data.startswith(b"HMMER3"):
        assert len(names) == sum(x.strip().startswith(b"HMMER3") for x in data.split(b"\n"))


SIDE_FILES = [
    (pfam.families, "#=GF ID a\n#=GF AC PF1.2\n#=GF CL CL1\n#=GF NE a\n//\n"),
    (pirsf.families, ">PIRSF1 child: PIRSF2\nname\n100.5 2 30 1 1\nBLAST: No\n"),
    (smart.thresholds, "acc\nSM1 a b 100 -5.5 0.2 0.01 x - 2 1e-3\n"),
    (smart.siblings, "family|a|merge|1\n"),
    (gene3d.superfamilies, '1abcA00-i2\t"1.10.8.10"\n'),
    (superfamily.models, "0001\t46458\td1\tx\tGlobin\n"),
]


@target(*(f"{number}{text}" for number, (_, text) in enumerate(SIDE_FILES)))
def side_files(data, path):
    """The first byte chooses the file."""
    path.write_bytes(data[1:])
    read = SIDE_FILES[sum(data[:1]) % len(SIDE_FILES)][0]
    found = read.__wrapped__(Held(str(path), ""))
    if read is smart.thresholds:
        assert not any(math.isnan(x.evalue(50)) for x in found.values())
    if read is pirsf.families:
        assert all(math.isfinite(number) for x in found.values() for number in x[2:])


def _uncached(path):
    """What would be kept in the cache is built anew."""

    def derived(name, build):
        shutil.rmtree(folder := path.parent / "derived", ignore_errors=True)
        folder.mkdir()
        build(folder)
        return folder

    return mock.patch.object(cache, "derived", derived)


@target(
    motifs.pattern_entry("PS1", "<M-x(0,2)-[KR](2)-{P}-[W>]"),
    motifs.pattern_entry("PS1", "K-x*-W") + motifs.pattern_entry("PS2", "B", "/SKIP-FLAG=TRUE;"),
)
def prosite_pattern_files(data, path):
    """A match is the residues at its place, and the search of a batch finds its protein."""
    protein = "MAKRAWKKW"
    for _, pattern in prosite_patterns.patterns_in.__wrapped__(Held(str(path), "")):
        for start, end, alignment in patterns.matches(pattern, protein):
            assert alignment.upper() == protein[start - 1 : end] != ""
            assert 1 in patterns.Text(["W", protein]).proteins_with(pattern)


@target(motifs.profile_entry("PS1", "MKW", cutoff=5))
def prosite_profile_files(data, path):
    """An alignment has the residues at its place, and the screen lets its protein pass."""
    protein = "MKWAXMKAW"
    with _uncached(path):
        index = ProfileIndex(Held(str(path), ""))
    for profile in index.profiles.values():
        scores = index.scores(profile)
        for start, end, raw, text in aligner.align(profile, scores, protein, profile.cutoff):
            assert text.replace("-", "").upper() == protein[start - 1 : end]
            assert screen.Screen([protein]).passing([scores], [raw]) == [[0]]
            assert math.isfinite(profile.normalised(raw))


_POSITION = {"hmmStart": 1, "hmmEnd": 3, "condition": "C-x-C", "label": "METAL", "desc": "Zinc."}
RULE_FILES = [
    (coils.model_of, "uw 21 2 .2 1 .2 25\n" + "".join(f"{x}{' 2' * 7}\n" for x in coils.RESIDUES)),
    (sfld.rules, "# Sites\nACC SFLDS00001 2 1\nSITE 1 acid\nSITE 3\nFEATURE CC\n"),
    (sfld.ancestors, "SFLDS00001\tSFLDG00002\tSFLDF00003\n"),
    (pirsr.rules, json.dumps({"PIRSR1-1": {"Groups": {"1": [_POSITION]}}})),
    (installation._releases, '{"Pfam": "37.3", "TMHMM": "2.0c"}'),
]


@target(*(chr(60 + number) + text for number, (_, text) in enumerate(RULE_FILES)))
def rule_files(data, path):
    """The first byte chooses the file. What is read can be used."""
    path.write_bytes(data[1:])
    read = RULE_FILES[sum(data[:1]) % len(RULE_FILES)][0]
    found = getattr(read, "__wrapped__", read)(Held(str(path), ""))
    domain = hit("SFLDS00001", 1, 3)
    if read is coils.model_of:
        scores = coils.residue_scores(found, coils.RESIDUES * 2)
        assert np.isfinite(scores).all() and len(found.is_coiled(scores)) == 40
    elif read is sfld.rules:
        for rule in found.values():
            assert sfld._with_sites(domain, rule, "CAC") or rule.features
    elif read is pirsr.rules:
        for condition in (x for groups in found.values() for group in groups for x in group):
            if site := pirsr._site(domain, condition, "CAC"):
                assert site.residues[0][0] <= site.residues[0][1]
    elif read is installation._releases:
        assert not any("/" in release for release in found.values())


def _hmmer2_model(name, accession):
    row = "1 " + "500 " * 20 + "\n- " + "0 " * 20 + "\n- -9 -9000 -9000 -894 -1115 -701 -1378 0 0\n"
    return (
        f"HMMER2.0\nNAME  {name}\nACC   {accession}\nDESC  A family\nLENG  2\nALPH  Amino\n"
        "COM   by rule\nNSEQ  1\nDATE  today\n"
        f"XT    {'-4 -8455 ' * 4}\nNULT  -4 -8455\nNULE  {'0 ' * 20}\nEVD   -50 0.5\n"
        f"HMM   A\n m->m\n -9 * -9000\n{row}2{row[1:]}//\n"
    )


HMMER2 = (_hmmer2_model("a", "SM1") + _hmmer2_model("b", "SM2")).encode()


@target(HMMER2)
def hmmer2_models(data, path):
    """Each hit that hmmpfam prints is taken, and no two models pass for one."""
    program("hmm2pfam")
    printed = []

    def run(*command, run=hmmer2._run):
        printed.append(run(*command))
        return printed[-1]

    library = SimpleNamespace(name="a", files={"models": Held(str(path), "")}, SEARCH={"Z": 1})
    with _uncached(path), mock.patch.multiple(hmmer2, _run=run, check_whole=mock.Mock()):
        [hits] = hmmer2.search(library, ["MKW"], 10)
    rows = re.findall(r"(?m)^(.*?) +(\d+)/\d+ +\d+ +\d+ [.\[][.\]] ", printed[-1])
    assert len(hits) == len(rows)
    assert len({x.accession for x in hits}) == sum(number == "1" for _, number in rows)


_INTERPRO = {
    "entries.json": {
        "PF1": {"name": "a", "integrated": "IPR1", "representative": {"type": "x", "index": 1}},
        "IPR1": {"name": "b", "description": "c", "type": "Domain"},
    },
    "goterms.ipr.json": {"IPR1": ["GO:1"]},
    "goterms.json": {"terms": {"GO:1": ["binding", "F"]}},
    "pathways.ipr.json": {"IPR1": ["R-1"]},
    "pathways.json": {"R-1": ["r", "d"]},
}
INTERPRO = "\n".join(map(json.dumps, _INTERPRO.values())).encode()


def _retyped(data):
    """JSON in which quotes around a number, a list or the like are dropped."""
    return re.sub(rb'"(\d+|null|true|\[\]|\{\})\w*"', rb"\1", data)


@target(INTERPRO)
def interpro_files(data, path):
    """A line for each file. What reaches the outputs has the types that they count on."""
    for name, line in zip(_INTERPRO, _retyped(data).split(b"\n") + [b""] * 4, strict=False):
        (path.parent / name).write_bytes(line)
    with _uncached(path), mock.patch.object(interpro.DataFile, "at", lambda url: Held(url, "")):
        found = interpro.InterPro(path.parent).signature("PF1", None, None)
    texts, entry = [*found[:2], found.represents], found.entry
    if entry:
        texts += [*entry[:4], *(x for row in entry.go + entry.pathways for x in row)]
        assert all(f'"{x[0]}"' in data.decode(errors="replace") for x in entry.go) or b"\\" in data
    assert type(found.rank) is int and all(x is None or type(x.encode()) is bytes for x in texts)


@target('{"dc_1": {"0": ["1abcA01", "1"], "1": [null, null]}}')
def gene3d_columns(data, path):
    """Python's unpickler is not ours, so it gets sound pickles of any shape."""
    try:
        models = json.loads(
            _retyped(data),
            object_hook=lambda some: {int(x) if x.isdecimal() else x: y for x, y in some.items()},
        )
        path.write_bytes(pickle.dumps(models))
    except (ValueError, RecursionError):
        return
    for model in gene3d.columns.__wrapped__(Held(str(path), "")).values():
        assert all(type(at) is int and (x is None or type(x) is str) for at, x in model.items())


@target(
    '{"InterPro": ["99.0", "107.0"]}',
    '<metalink><version>2025_01</version><files><file name="a"><hash type="md5">0f</hash></file>'
    "</files></metalink>",
)
def releases(data, path):
    """A release's name becomes that of a folder."""
    if data.startswith(b"{"):
        found = downloads._version_in(Held(str(path), ""), "interpro")
    else:
        with mock.patch.object(starter, "download", shutil.copy):
            found = starter._stated(str(path), "a")[0]
    assert re.fullmatch(r"\w[\w.-]*", found)


CODE = "KNKNTTTTRSRSIIMIQHQHPPPPRRRRLLLLEDEDAAAAGGGGVVVV*Y*YSSSS*CWCLFLF"
CODONS = dict(zip(map("".join, itertools.product("ACGT", repeat=3)), CODE, strict=True))


@target(">a b\nMKW*L\nmk*\n>empty\n", ">c\n" + "ATGAAATGGTAGCCTTAAGGCATNCU" * 3)
def query_proteins(data, path):
    """Proteins keep their residues, and an ORF is the translation of the place that it names."""
    if codec_of(data) or data.startswith((b"BAM", b"CRAM")):
        return
    found = list(proteins.Input(None, 1, 3, path.parent)._proteins(source_of(path)))
    letters = [x[1].decode().upper() for x in plain_records(data)]
    for protein in (x for x in found if x.orf):
        orf = protein.orf
        bases = letters[orf.record - 1][orf.start - 1 : orf.end].replace("U", "T")
        bases = naive.reverse_complement(bases) if orf.strand == "-" else bases
        for codon, residue in zip(re.findall("...", bases), protein.sequence, strict=True):
            assert residue == CODONS.get(codon, residue) != "*"
    if found and not found[0].orf:
        letters = [re.sub(r"\.$", "*", x) for x in letters]
        kept = [x.rstrip("*").replace("*", "X") for x in letters if x.strip("*")]
        assert [x.sequence for x in found] == kept
