"""Profiles of simulated haplotypes, whose k-mers are counted with no use of the model."""

import json

import numpy as np
import pytest

import omicwb as ow
from omicwb.cli import main
from omicwb.kmers.spectra.topologies import TOPOLOGIES, Topology

K, SIZE = 21, 100_000


def haplotypes(ploidy, forms):
    """Make a genome in which each form has the given share of the bases."""
    chance = np.random.default_rng(ploidy)
    patterns = np.array([[ord(x) - ord("a") for x in form] for form in ["a" * ploidy, *forms]])
    shares = [1 - sum(forms.values()), *forms.values()]
    chosen = chance.permutation(np.repeat(patterns, np.int64(np.round(SIZE * np.array(shares))), 0))
    # Six letters, so that six haplotypes can all differ.
    return (chance.integers(0, 6, len(chosen)) + chosen.T) % 6


def copies(genome):
    kmers = np.lib.stride_tricks.sliding_window_view(genome, K, axis=1) @ 6 ** np.arange(K)
    return np.unique(kmers, return_counts=True)[1]


def spectrum(genome, coverage):
    chance = np.random.default_rng(0)
    counts = chance.poisson(coverage * np.tile(copies(genome), 3))
    errors = chance.geometric(0.9, 5 * SIZE)
    return dict(enumerate(np.bincount(np.concatenate([counts, errors])).tolist()))


@pytest.mark.parametrize(
    ("ploidy", "number"), [(p, n) for p in TOPOLOGIES for n in range(len(TOPOLOGIES[p]))]
)
def test_each_topology_predicts_the_copies_of_kmers(ploidy, number):
    topology = Topology(ploidy, number)
    rates = np.linspace(0.012, 0.002, len(topology.forms))
    once, twice = topology.kmers(rates, K)
    found = copies(haplotypes(ploidy, dict(zip(topology.forms, rates, strict=True))))
    tally = np.bincount(found, minlength=2 * ploidy + 1)[1:] / SIZE
    assert tally == pytest.approx(once, rel=0.04, abs=0.02)
    assert np.arange(1, 2 * ploidy + 1) @ twice == pytest.approx(2 * ploidy)


@pytest.mark.parametrize("coverage", [15, 60])
@pytest.mark.parametrize(
    "forms",
    [
        {"aab": 0.02, "abc": 0.004},
        {"aaab": 0.03, "aabb": 0.005},
        {"aaab": 0.004, "aabb": 0.04},
        {"aaaab": 0.01, "aaabb": 0.02},
        {"aaaaab": 0.005},
        {"aaaaab": 0.01, "aaaabb": 0.03, "aabbcc": 0.01},
    ],
)
def test_polyploids(forms, coverage):
    ploidy = len(next(iter(forms)))
    found = ow.kmers.profile(spectrum(haplotypes(ploidy, forms), coverage), K, ploidy=ploidy)
    assert (found.genome_size, found.coverage) == pytest.approx((3 * SIZE, coverage), rel=0.02)
    assert found.heterozygosity == pytest.approx(sum(forms.values()), rel=0.1)
    assert max(found.forms, key=found.forms.get) == max(forms, key=forms.get)


def test_a_topology_in_every_form_of_output(tmp_path, capsys, monkeypatch):
    rows = spectrum(haplotypes(4, {"aabb": 0.03, "aabc": 0.01}), 25)
    (tmp_path / "h").write_text("".join(f"{x} {y}\n" for x, y in rows.items()))
    command = ["kmers", "profile", str(tmp_path / "h"), "-k21", "--ploidy=4", "--topology=2"]
    assert main([*command, "--json"]) == 0
    forms = json.loads(capsys.readouterr().out)["forms"]
    assert list(forms) == ["aabb", "aabc", "abcd"]
    assert sum(forms.values()) == pytest.approx(0.04, rel=0.05)
    for is_terminal, text in (False, f"\taabb={forms['aabb']},"), (True, f"{forms['aabb']:.3%}"):
        monkeypatch.setattr("sys.stdout.isatty", lambda answer=is_terminal: answer)
        assert main(command) == 0
        assert text in capsys.readouterr().out
    assert "aabb" in ow.kmers.profile(rows, K, ploidy=4)._repr_html_()


@pytest.mark.parametrize(("ploidy", "number"), [(0, 0), (7, 0), (4, 3), (2, -1)])
def test_an_unknown_ploidy_or_topology(ploidy, number):
    with pytest.raises(ow.UsageError, match="--topology" if number else "--ploidy"):
        ow.kmers.profile({1: 5}, K, ploidy=ploidy, topology=number)
