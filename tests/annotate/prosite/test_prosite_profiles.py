"""The aligner equals a naive one, the screen loses nothing, and damaged profiles are refused."""

import random

import pytest

import motifs
from annotating import protein
from omicwb.annotate.cache import DataFile
from omicwb.annotate.prosite import aligner
from omicwb.annotate.prosite.index import ProfileIndex
from omicwb.annotate.prosite.screen import LANES, Screen
from omicwb.errors import InputError

DOMAIN = protein(30, "domain")
ENTRY = motifs.profile_entry("PS1", DOMAIN)


def random_protein(choose):
    return "".join(choose.choices(choose.choice(["ACD", "ACDX"]), k=choose.randint(1, 18)))


def index_of(folder, text):
    (folder / "a.prf").write_bytes(text.encode())
    return ProfileIndex(DataFile.at(str(folder / "a.prf")))


def test_random_profiles_align_as_in_the_naive_way(monkeypatch):
    monkeypatch.setattr(aligner, "_STRIPE", 3)
    choose, repeated = random.Random(0), 0
    for _ in range(200):
        (profile, scores, rows), sequence = motifs.random_profile(choose), random_protein(choose)
        found = list(aligner.align(profile, scores, sequence, 2))
        expected = list(motifs.alignments(rows, profile.protected, sequence, 2))
        assert [one[:3] for one in found] == expected
        for start, end, _, text in found:
            assert text.replace("-", "").upper() == sequence[start - 1 : end]
            assert sum(not letter.islower() for letter in text) == profile.length
        repeated += len(found) > 1
    assert repeated > 30


@pytest.mark.parametrize("scale", [1, 100, 5000])
def test_the_screen_passes_every_match_even_if_scores_saturate(scale):
    choose = random.Random(scale)
    for _ in range(15):
        group = [motifs.random_profile(choose, scale) for _ in range(choose.randint(1, LANES))]
        sequence = random_protein(choose)
        bests = [next(aligner.align(*one[:2], sequence, -(10**6)), None) for one in group]
        cutoffs = [best.raw_score if best else 0 for best in bests]
        passing = Screen(["CCA", sequence]).passing([one[1] for one in group], cutoffs)
        assert all(1 in numbers for numbers, best in zip(passing, bests, strict=True) if best)


def test_the_screen_turns_other_proteins_away(tmp_path):
    index = index_of(tmp_path, ENTRY)
    proteins = [protein(200, seed) for seed in range(50)] + [f"MK{DOMAIN}"]
    profile = index.profiles["PS1"]
    assert Screen(proteins).passing([index.scores(profile)], [profile.cutoff]) == [[50]]


def test_gaps_and_repeats_in_a_file_as_windows_saves_it(tmp_path):
    index = index_of(tmp_path, "\ufeffCC   A notice\n//\n" + ENTRY.replace("\n", "\r\n"))
    profile = index.profiles["PS1"]
    sequence = f"MM{DOMAIN[:15]}WW{DOMAIN[15:]}{protein(300, 1)}{DOMAIN[:9]}{DOMAIN[10:]}W"
    assert list(aligner.align(profile, index.scores(profile), sequence, profile.cutoff)) == [
        (3, 34, 300 - 26, f"{DOMAIN[:15]}ww{DOMAIN[15:]}"),
        (335, 363, 290 - 22, f"{DOMAIN[:9]}-{DOMAIN[10:]}"),
    ]
    assert (profile.description, profile.normalised(10)) == ("A simulated domain", 4.0)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("//\n", "", "cut short"),
        ("//\n", f"//\n{ENTRY}", "PS1 twice"),
        ("//\n", ENTRY, "one ID line"),
        ("MATRIX", "PATTERN", "no entry of the type MATRIX"),
        ("LENGTH=30", "LENGTH=31", "30 positions"),
        ("N2=30", "N2=31", "N1 and N2"),
        ("LINEAR", "GLE_ZSCORE", "must be LINEAR"),
        ("R1=1.5", "R1=nan", "must be LINEAR"),
        ("LEVEL=0", "LEVEL=1", "level 0"),
        ("/DISJOINT", "/DISJOINED", "no block /DISJOINED"),
        ("MI=", "MJ=", "has no MJ"),
        ("D=-4", "D=-4.5", "whole number"),
        ("D=-4", "D=-40000", "whole number"),
        ("M=-10,", "M=", "one for each letter"),
        ("/I: B1=0;", "/I B1=0;", "cannot be read from"),
    ],
    ids=range(15),
)
def test_damage_is_refused(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=rf"a\.prf: .*{cause}"):
        index_of(tmp_path, ENTRY.replace(old, new, 1))
