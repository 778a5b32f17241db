"""Coils, PROSITE, HAMAP, SFLD, FunFam, PIRSR and AntiFam give their expected results."""

import json
import re
import subprocess

import pytest
from pyhmmer import easel, hmmsearch, plan7

import omicwb as ow
from annotating import AMINO, hit, protein, saved, saved_fasta, saved_rows, write_fasta
from motifs import pattern_entry, profile_entry
from omicwb.annotate.analysis import parse_sites
from omicwb.annotate.cache import DataFile
from omicwb.annotate.inputs.proteins import md5_of
from omicwb.annotate.libraries import find
from omicwb.annotate.libraries.sites import sfld
from support import outside, program


def by_md5(name):
    return {md5_of(x).upper(): x for x in saved_fasta(name).values()}


@pytest.fixture(scope="module")
def oracle():
    return saved_fasta("analyses/proteins/oracle.faa")


@pytest.fixture(scope="module")
def full_run():
    """InterProScan 6's proteins, and its rows for them from whole libraries."""
    return by_md5("proteins/test.faa"), saved_rows("expected/ips6_test.faa.tsv")


def search(name, proteins, folder=None):
    analysis = find(name, folder or outside(f"annotate/analyses/{name.split('-')[0]}"), {})
    found = analysis.annotate(list(proteins.values()))
    return [(md5, match) for md5, matches in zip(proteins, found, strict=True) for match in matches]


def places(found):
    return {(md5, match.accession, match.start, match.end) for md5, match in found}


def places_in(rows):
    return {(row[1].upper(), row[4], int(row[6]), int(row[7])) for row in rows}


def test_coils_equal_interproscans(full_run):
    proteins, rows = full_run
    expected = [row for row in rows if row[3] == "COILS"]
    assert len(expected) == 178 and places(search("coils", proteins)) == places_in(expected)


def test_coils_equal_those_of_ncoils_with_odd_letters_and_at_the_ends(oracle, tmp_path):
    coil = "LEEKLKE" * 4
    proteins = dict(list(oracle.items())[:150])
    proteins |= {"all": coil, "short": coil[:20], "x": f"PPG{coil[:15]}XB{coil[17:]}", "m": "M"}
    with write_fasta(tmp_path / "p.faa", proteins).open() as file:
        masked = subprocess.check_output([program("ncoils"), "-f"], stdin=file, text=True)
    records = (record.split("\n", 1) for record in masked.split(">")[1:])
    expected = {
        (name.strip(), "Coil", run.start() + 1, run.end())
        for name, lines in records
        for run in re.finditer("x+", "".join(lines.split()))
    }
    assert len(expected) > 20 and places(search("coils", proteins)) == expected
    assert search("coils", {"m": "M"}) == []


def test_patterns_equal_those_of_ps_scan(oracle, tmp_path):
    files = (saved(f"analyses/prosite/prosite_{x}.dat") for x in ("patterns", "2009"))
    (tmp_path / "prosite.dat").write_text("".join(files))
    found = search("prosite-patterns", oracle, tmp_path)
    assert {(md5, x.accession, x.start, x.end, x.alignment) for md5, x in found} == {
        (row[0], row[2], int(row[3]), int(row[4]), row[8].split('"')[3].replace(".", ""))
        for row in saved_rows("analyses/prosite/oracle_patterns.gff")
    }
    assert len(found) == 17 and {match.level for _, match in found} == {"NONE"}


def test_one_confirmed_match_confirms_all_of_its_pattern(tmp_path):
    entries = [pattern_entry(x, "W-x-C-H") for x in ("PS00001", "PS00002")]
    entries.append(pattern_entry("PS00003", "W", "/SKIP-FLAG=TRUE;"))
    (tmp_path / "prosite_patterns.dat").write_text("".join(entries))
    context = f"{protein(8, 1)}WACH{protein(8, 2)}"
    proteins = {"twice": f"{context}GGWGCH", "bare": "GGWGCH"}
    proteins["beside"] = context.replace("WACH", "WACC") + "WGCH"
    assert len(search("prosite-patterns", proteins, tmp_path)) == 8
    (tmp_path / "evaluator.dat").write_text(profile_entry("MP00001", context))
    found = search("prosite-patterns", proteins, tmp_path)
    assert places(found) == {("twice", "PS00001", 9, 12), ("twice", "PS00001", 23, 26)}
    assert {match.level for _, match in found} == {"STRONG"}


@pytest.mark.parametrize("name", ["prosite-profiles", "hamap"])
def test_profiles_equal_those_of_pfsearch(oracle, name):
    rows = saved_rows(f"analyses/{name.split('-')[0]}/oracle_profiles.tsv")
    proteins = {md5: oracle[md5] for md5 in [*list(oracle)[:300], *(row[1] for row in rows)]}
    found = search(name, proteins)
    assert {(x.accession, md5, str(x.start), str(x.end), f"{x.score:.3f}") for md5, x in found} == {
        (*row[:4], row[5]) for row in rows
    }
    assert len(found) == len(rows) and {match.evalue for _, match in found} == {None}


def test_profiles_have_interproscans_scores_and_skip_the_flagged(tmp_path):
    proteins = by_md5("proteins/unit_proteins.fasta")
    rows = saved_rows("analyses/prosite/unit_PROSITE_PROFILES.tsv")
    found = search("prosite-profiles", proteins)
    scores = {float(row[8]) for row in rows if row[4] in ("PS51390", "PS51732")}
    assert {match.score for _, match in found} == scores and len(scores) == 3
    (tmp_path / "prosite.dat").write_text(saved("analyses/prosite/prosite_profiles.dat"))
    (tmp_path / "skip_flagged_profiles.txt").write_text("PS51390\n")
    assert {x.accession for _, x in search("prosite-profiles", proteins, tmp_path)} == {"PS51732"}


def test_sfld_has_interproscans_row_and_needs_its_sites():
    proteins = by_md5("proteins/unit_proteins.fasta")
    [(md5, match)] = found = search("sfld", proteins)
    assert places(found) == places_in(saved_rows("analyses/sfld/unit_SFLD.tsv")[:1])
    assert match.evalue == 3.1e-71
    assert [site[:2] for site in parse_sites(match.sites)] == [
        ("nucleophile", [[60, 60, "T"]]),
        ("general acid/base", [[163, 163, "T"]]),
    ]
    before, after = proteins[md5][:59], proteins[md5][60:]
    assert search("sfld", {"mutant": f"{before}A{after}"}) == []


def test_sflds_hierarchy_filters_as_interproscans():
    above = sfld.ancestors(
        DataFile.at(str(outside("annotate/analyses/sfld/filter_hierarchy.tsv.gz")))
    )
    expected = json.loads(saved("analyses/sfld/filter_expected.json"))
    records = saved("analyses/sfld/filter_input.tsv").split("Sequence: ")[1:]
    assert len(records) == 99
    for record in records:
        rows = [line.split("\t") for line in record.splitlines() if line.count("\t") == 14]
        kept = sfld.by_hierarchy([hit(x[0], int(x[7]), int(x[8])) for x in rows], above)
        assert sorted((x.accession, x.start, x.end) for x in kept) == sorted(
            (model, location["start"], location["end"])
            for model, match in expected.get(record.split()[0], {}).items()
            for location in match["locations"]
        )


def test_pirsr_equals_interproscans(full_run):
    proteins, rows = full_run
    models = json.loads(saved("analyses/pirsr/sr_uru.json"))
    expected = [row for row in rows if row[4] in models]
    found = search("pirsr", proteins)
    assert len(expected) == 8 and places(found) == places_in(expected)
    assert {x.evalue for _, x in found} == {float(row[8]) for row in expected}
    for md5, match in found:
        pieces = [piece for site in parse_sites(match.sites) for piece in site.residues]
        assert pieces and all(proteins[md5][start - 1 : end] == x for start, end, x in pieces)


def test_funfam_equals_interproscans(tmp_path):
    for name, source in {"funfam": "analyses/funfam", "gene3d": "mini_db/gene3d/4.3.0"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "4.3.0").symlink_to(outside(f"annotate/{source}"))
    found = search("funfam", by_md5("proteins/unit_proteins.fasta"), tmp_path / "funfam")
    rows = [x for x in saved_rows("analyses/funfam/unit_FUNFAM.tsv") if "50.1100" not in x[4]]
    assert len(found) == 3 and places(found) == places_in(rows)
    assert {x.evalue for _, x in found} == {float(row[8]) for row in rows}
    assert all(match.description for _, match in found)


def test_antifam_equals_an_unscreened_search(tmp_path):
    (path := tmp_path / "AntiFam.hmm").write_text(saved("mini_db/antifam/8.0/AntiFam.hmm"))
    with plan7.HMMFile(path) as file:
        models = list(file)
    proteins = {x.name: protein(20, x.name) + x.consensus.upper() for x in models}
    targets = [easel.TextSequence(name=x, sequence=y).digitize(AMINO) for x, y in proteins.items()]
    expected = {
        (target.name, hits.query.accession, row.target_from, row.target_to, f"{one.i_evalue:.2g}")
        for hits in hmmsearch(models, targets, cpus=1, bit_cutoffs="gathering", Z=5)
        for target in hits.reported
        for one in target.domains.reported
        for row in [one.alignment]
    }
    found = search("antifam", proteins, tmp_path)
    assert {(md5, x.accession, x.start, x.end, f"{x.evalue:.2g}") for md5, x in found} == expected
    assert len(expected) >= 5


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "cause"),
    [
        ("coils", "new_coil.mat", "L 2.998", "L", "line 13: L needs one line of 7"),
        ("coils", "new_coil.mat", "uw 21", "uw 22", "one for `uw 21`"),
        ("sfld", "sfld_sites.annot", "FEATURE TT", "", "SFLDS00057 does not have"),
        ("sfld", "sfld_hierarchy.tsv", "SFLDG01052", "G01052", "line 1: only SFLD's"),
        ("pirsr", "sr_uru.json", '"K"', '"(K+)+"', "PIRSR016496-2 is not in the form"),
        ("hamap", "hamap.prf", "MF_01458", "MF_01459", "lacks the profile MF_01458"),
        ("prosite-patterns", "prosite_patterns.dat", "x(4)", "x(4", "PS00674: the pattern"),
    ],
)
def test_a_damaged_file_is_named(oracle, tmp_path, name, file, old, new, cause):
    folder = f"analyses/{name.split('-')[0]}"
    for source in outside(f"annotate/{folder}").iterdir():
        if source.stem != file:
            (tmp_path / source.name).symlink_to(source)
    (tmp_path / file).write_text(saved(f"{folder}/{file}").replace(old, new, 1))
    ids = "F91CB3CF61F2D7C7F5AAF6EA04E07868", "D94DA6312386037E297F75CF81E52226"
    with pytest.raises(ow.InputError, match=f"{file}.*{cause}"):
        search(name, {md5: oracle[md5] for md5 in ids}, tmp_path)
