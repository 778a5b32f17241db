"""The fast mode: what it finds, how results are marked, and that exact runs never get them."""

import gzip
import json

import pytest

import omicwb as ow
from annotating import DOMAINS, protein, proteins, saved_fasta, write_fasta, write_models
from omicwb.annotate.hmm import prefilter
from omicwb.annotate.libraries import find
from support import cli, outside

PROTEINS = proteins(24)
# With X at every second place, no word is whole.
SEEDLESS = "".join(x if at % 2 else "X" for at, x in enumerate(DOMAINS["beta"]))


def raw_hits(library, sequences):
    found = library.search(sequences)
    return {(number, repr(hit)) for number, hits in enumerate(found) for hit in hits}


def test_real_hits_are_those_of_the_exact_search(tmp_path, monkeypatch):
    monkeypatch.setattr(prefilter, "_SHELF_MODELS", 100)
    text = gzip.decompress(outside("annotate/pfam_golden/pfam35_subset.hmm.gz").read_bytes())
    (tmp_path / "m.hmm").write_bytes(text)
    sequences = list(saved_fasta("proteins/test.faa").values())[:300]
    library = find("m", tmp_path / "m.hmm", {})
    exact, fast = raw_hits(library, sequences), raw_hits(library.in_fast_mode(), sequences)
    assert fast <= exact
    assert len(fast) >= 0.99 * len(exact) > 100


@pytest.mark.parametrize("options", [{}, {"evalue": 1e-3}, {"evalue": 1e-40}])
def test_clear_hits_are_all_found(models, options):
    odd = {"short": "M", "unknown": "X" * 90, "rare": "BZJOU" * 30, "bare": DOMAINS["gamma"]}
    exact, fast = (
        ow.annotate.scan(PROTEINS | odd, models, options={"sim": options}, fast=mode).to_arrow()
        for mode in (False, True)
    )
    assert len(exact)
    assert fast.drop_columns("mode") == exact
    assert set(fast["mode"].to_pylist()) == {"fast"}


def test_proteins_without_a_word(models):
    assert not len(ow.annotate.scan({"a": "MK", "b": "XEX"}, models, fast=True).to_arrow())


def test_an_exact_run_never_gets_a_fast_result(models):
    sequences = {"seedless": SEEDLESS, "plain": DOMAINS["alpha"]}
    fast = ow.annotate.scan(sequences, models, fast=True)
    assert fast.to_arrow()["id"].to_pylist() == ["plain"]
    exact = ow.annotate.scan(sequences, models)
    assert exact.to_arrow()["id"].to_pylist() == ["seedless", "plain"]
    assert exact.summary.cached == {"sim": 0}
    again = ow.annotate.scan(sequences, models, fast=True)
    assert again.summary.cached == {"sim": 2}
    assert again.to_arrow() == fast.to_arrow()


def test_outputs_name_the_mode(models, lake, tmp_path):
    path = write_fasta(tmp_path / "p.faa", PROTEINS)
    endings = "tsv", "gff3", "json", "xml"
    outputs = [word for ending in endings for word in ("-o", tmp_path / f"out.{ending}")]
    cli("annotate", path, "-l", f"sim={models['sim']}", "--fast", *outputs, "--save", "project.d")
    text = {ending: (tmp_path / f"out.{ending}").read_text() for ending in endings}
    assert {line.split("\t", 15)[15] for line in text["tsv"].splitlines()} == {"fast"}
    version = f"omicwb-{ow.__version__} --fast"
    assert f"##interproscan-version {version}\n" in text["gff3"]
    assert json.loads(text["json"])["interproscan-version"] == version
    assert f'interproscan-version="{version}"' in text["xml"]
    saved = ow.Lake(lake)["project.d"]
    assert set(saved.to_pandas()["mode"]) == {"fast"}
    assert saved.manifest.provenance["fast"] == ["sim"]

    exact = ow.annotate.scan(path, models, outputs[1::2], force=True)
    assert not any("--fast" in (tmp_path / f"out.{ending}").read_text() for ending in endings)
    assert "fast" not in str(exact.summary)
    assert "sim, in fast mode" in str(ow.annotate.scan(path, models, fast=True).summary)


def test_lazily_and_on_a_cluster(client, tmp_path):
    models = {"sim": write_models(tmp_path / "m.hmm", DOMAINS | {"other": protein(40, "other")})}
    sequences = proteins(64) | {"seedless": SEEDLESS}

    def scan(**options):
        return ow.annotate.scan(sequences, models, use_lookup=False, scratch=tmp_path, **options)

    exact, fast = scan(compute=False), scan(fast=True, compute=False)
    assert exact.key != fast.key
    rows = fast.compute().to_arrow()
    assert rows == scan(fast=True).to_arrow()
    assert rows.drop_columns("mode") == exact.compute().to_arrow()[:-1]
