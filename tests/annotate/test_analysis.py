"""An analysis with no models, E-values or HMMER goes through the whole pipeline."""

import json
import re
from typing import ClassVar
from xml.etree import ElementTree

import pytest

import omicwb as ow
from annotating import DOMAINS, write_fasta
from omicwb.annotate import Match
from omicwb.annotate.libraries import KINDS
from omicwb.annotate.libraries.base import MemberDatabase

PROTEINS = {"twice": "MNASAAANGTK", "none": "MNPSK"}
PLACES = [(2, 5), (8, 11)]


class Sequons(MemberDatabase):
    NAME = "Sequons"

    def pattern(self):
        return "N[^P][ST][^P]"

    def matches(self, protein):
        places = [(hit.start() + 1, hit.end()) for hit in re.finditer(self.pattern(), protein)]
        return [Match(self.name, "S1", "S1", "Sequon", None, *place) for place in places[::-1]]

    def annotate(self, proteins):
        return [self.matches(protein) for protein in proteins]


class Scored(Sequons):
    NAME = "Scored"
    FILES: ClassVar = {"patterns": ("patterns.txt",)}
    LAYOUT = "profilescan"

    def pattern(self):
        return self.files["patterns"].text()

    def matches(self, protein):
        return [match._replace(score=8.5) for match in super().matches(protein)]


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setitem(KINDS, "sequons", Sequons)
    monkeypatch.setitem(KINDS, "scored", Scored)


def test_table_and_look_up(lake):
    first, again = (ow.annotate.scan(PROTEINS, "sequons") for _ in range(2))
    assert (first.summary.searched, again.summary.cached) == ({"Sequons": 2}, {"Sequons": 2})
    rows = again.to_arrow().to_pylist()
    assert rows == first.to_arrow().to_pylist()
    assert [(row["start"], row["end"]) for row in rows] == PLACES
    assert [row["fragments"] for row in rows] == ["2-5", "8-11"]
    assert {row[name] for row in rows for name in ("evalue", "score", "hmm_start")} == {None}
    assert ow.Lake(lake).save(again, "project.sequons").rows == 2
    assert "Sequon" in again._repr_html_()
    assert len(again.plot("twice").legends[0].get_texts()) == 1


@pytest.mark.parametrize(("name", "score"), [("sequons", None), ("scored", 8.5)])
def test_every_format(tmp_path, name, score):
    (tmp_path / "patterns.txt").write_text("N.[ST].(?<!PSK)")
    paths = [tmp_path / f"out.{ending}" for ending in ("tsv", "gff3", "json", "xml")]
    ow.annotate.scan(PROTEINS, {name: tmp_path if score else None}, paths)
    tsv, gff3, json_text, xml = (path.read_text() for path in paths)

    rows = [line.split("\t") for line in tsv.splitlines()]
    assert [row[6:9] for row in rows] == [[str(a), str(b), str(score or "-")] for a, b in PLACES]
    features = [line.split("\t") for line in gff3.splitlines() if "\tprotein_match\t" in line]
    assert [x[3:6] for x in features] == [[str(a), str(b), str(score or ".")] for a, b in PLACES]

    [match] = json.loads(json_text)["results"][0]["matches"]
    assert set(match) == {"signature", "locations", "model-ac"}
    fields = {"start", "end", "representative"} | ({"score"} if score else set())
    assert [set(one) - {"location-fragments"} for one in match["locations"]] == [fields] * 2
    locations = ElementTree.XML(xml).findall(f".//{{*}}{KINDS[name].LAYOUT}-location")
    assert [set(one.attrib) for one in locations] == [fields] * 2


def test_a_changed_file_is_searched_afresh(tmp_path):
    for pattern, start in ("NAS", 2), ("NGT", 8):
        (tmp_path / "patterns.txt").write_text(pattern)
        matches = ow.annotate.scan(PROTEINS, {"scored": tmp_path / "patterns.txt"})
        assert matches.to_arrow()["start"].to_pylist() == [start]


def test_beside_profile_hmms(models):
    matches = ow.annotate.scan({"p": "NASA" + DOMAINS["alpha"]}, models | {"sequons": None})
    rows = matches.to_arrow().to_pylist()
    assert {(row["library"], row["evalue"] is None) for row in rows} == {
        ("sim", False),
        ("Sequons", True),
    }


def test_in_contigs(tmp_path):
    path = write_fasta(tmp_path / "c.fna", {"c": "AATGCTTCTGCT" + "GCT" * 20})
    [row] = ow.annotate.scan(path, "sequons").to_arrow().to_pylist()
    assert (row["contig_start"], row["contig_end"], row["strand"]) == (1, 12, "+")
