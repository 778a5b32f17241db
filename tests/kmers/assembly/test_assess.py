"""An assembly's measures, against sets of strings and against what was planted."""

import gzip
import json
import math
import os
import threading
from collections import Counter
from itertools import pairwise
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
import omicwb as ow
import trios
from omicwb.cli import main
from omicwb.errors import ConflictError, InputError, UsageError
from omicwb.kmers.assembly.copy_numbers import MATERNAL, PATERNAL
from omicwb.kmers.assembly.phase_blocks import Phaser
from omicwb.kmers.assembly.thresholds import subset_threshold
from omicwb.kmers.spectra.solid import Solid
from omicwb.lake.fs import files
from support import dna, sizes
from trios import FROM_FATHER, FROM_MOTHER, SIZE, K, changed, write, write_reads

FIRST = {
    "wrong": changed(FROM_MOTHER[:5000], [0, 700, 705, 900, 941, 2000, 2042, 4999]),
    "empty": "",
    "gapped": FROM_MOTHER[5000:7000].lower() + "NNN" + "ACGT" + "R" + FROM_MOTHER[7000:9000],
    "short": "ACGTACGT",
    "again": FROM_MOTHER[6000:6500],
}
SECOND = {"wrong": changed(FROM_FATHER[2000:11_000], [4000])}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trio")
    for name, reads in ("child", trios.CHILD), ("mother", trios.MOTHER), ("father", trios.FATHER):
        ow.kmers.count(write_reads(folder / f"{name}.fq", reads), K, folder / f"{name}.kmers")
    write(folder / "one.fa", **FIRST)
    write(folder / "two.fa", **SECOND)
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def expected(reads, sequences, k, threshold):
    held = naive.count([x.upper() for x in sequences], k)
    total = sum(held.values())
    errors = sum(n for kmer, n in held.items() if kmer not in reads)
    solid = {kmer for kmer, n in reads.items() if n >= threshold}
    rate = 1 - (1 - errors / total) ** (1 / k)
    return {
        "kmers": total,
        "unsupported_kmers": errors,
        "error_rate": pytest.approx(rate),
        "qv": pytest.approx(-10 * math.log10(rate or 1 - (1 - 1 / total) ** (1 / k))),
        "completeness": len(solid & set(held)) / len(solid),
    }


def unsupported_bases(reads, sequence, k):
    windows = ((at, naive.count([sequence[at : at + k].upper()], k)) for at in range(len(sequence)))
    starts = [at for at, kmers in windows if any(x not in reads for x in kmers)]
    return sorted({base for at in starts for base in range(at, at + k)})


@pytest.mark.parametrize("k", [21, 41])
def test_two_haplotypes_in_many_pieces(k, tmp_path):
    reads = naive.count(trios.CHILD, k)
    with sizes(group_rows=4000):
        table = ow.kmers.count("child.fq", k)
    with sizes(piece_bytes=3000, group_rows=4000, block_bytes=300):
        result = ow.kmers.assess(table, "one.fa", "two.fa", bed=tmp_path / "e.bed")
    found = result.to_dict()
    groups = [FIRST.values(), SECOND.values(), [*FIRST.values(), *SECOND.values()]]
    for row, sequences in zip([*found["assemblies"], found], groups, strict=True):
        wanted = expected(reads, sequences, k, result.solid_threshold)
        assert {key: row[key] for key in wanted} == wanted

    bed = [line.split("\t") for line in (tmp_path / "e.bed").read_text().splitlines()]
    named = [("one", *x) for x in FIRST.items()] + [("two", *x) for x in SECOND.items()]
    for row, (assembly, name, sequence) in zip(found["scaffolds"], named, strict=True):
        assert (row["assembly"], row["scaffold"], row["length"]) == (assembly, name, len(sequence))
        wanted = expected(reads, [sequence], k, 1) if len(sequence) > k else {"qv": None}
        assert row["qv"] == wanted["qv"]
        own = [range(int(x[1]), int(x[2])) for x in bed if (x[3], x[0]) == (assembly, name)]
        assert [at for span in own for at in span] == unsupported_bases(reads, sequence, k)
        assert not {span.start for span in own} & {span.stop for span in own}

    one, two = (naive.count([x.upper() for x in group], k) for group in groups[:2])
    cells = Counter((one.get(x, 0), two.get(x, 0), reads.get(x, 0)) for x in {*reads, *one, *two})
    tallies = result.findings.copy_numbers.by_count
    assert {cell: tallies[cell] for cell in zip(*tallies.nonzero(), strict=True)} == cells
    assert os.listdir(tmp_path) == ["e.bed"]


def test_a_flawless_assembly_has_a_least_qv_in_valid_json(tmp_path, capsys):
    path = write(tmp_path / "flawless.fa", chromosome=FROM_MOTHER)
    assert main(["kmers", "assess", "child.kmers", str(path), "--json"]) == 0
    found = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (found["error_rate"], found["qv_is_lower_bound"], found["warnings"]) == (0, True, [])
    assert found["qv"] == pytest.approx(10 * math.log10(K * SIZE), abs=0.01)


def test_the_threshold_is_merqurys_unless_that_misses_the_valley(tmp_path):
    rows = ow.kmers.open("child.kmers").spectrum()
    turn = next(x for x in range(2, 99) if rows.get(x, 0) >= rows.get(x - 1, 0))
    plain = ow.kmers.assess("child.kmers", "one.fa")
    assert plain.solid_threshold == turn

    twice = ow.kmers.assess(write_reads(tmp_path / "twice.fq", trios.CHILD * 2), "one.fa")
    assert twice.completeness == pytest.approx(plain.completeness, abs=0.01)

    chosen = ow.kmers.assess("child.kmers", "one.fa", solid=30)
    wanted = expected(naive.count(trios.CHILD, K), FIRST.values(), K, 30)
    assert chosen.completeness == wanted["completeness"]


def test_a_turn_is_kept_only_at_the_bottom_of_the_valley():
    def chosen(*kmers):
        rows = {count: n for count, n in enumerate(kmers, 1) if n}
        return subset_threshold(Mock(spectrum=lambda: rows), Solid(threshold=6, coverage=8))

    assert chosen(9000, 500, 20, 90, 400, 900, 1500, 2000, 1500, 900) == 4
    assert chosen(9000, 500, 510, 90, 20, 400, 1500, 2000, 1500, 900) == 6  # a bump of errors
    assert chosen(*range(9000, 0, -40), 41) == 6  # amplified reads, which fall all the way


def test_too_few_reads_give_no_completeness(tmp_path):
    result = ow.kmers.assess(write_reads(tmp_path / "few.fq", trios.CHILD[:100]), "one.fa")
    assert result.completeness is None and "--solid" in result.warnings[0]
    shown = result._repr_html_()
    assert "<td>unknown" in shown and "<img" in shown


def test_a_long_switch_starts_a_block_and_a_short_one_is_an_error(tmp_path):
    mixed = FROM_MOTHER[:3000] + FROM_FATHER[3000:3100] + FROM_MOTHER[3100:6000]
    path = write(tmp_path / "a.fa", mixed=mixed + FROM_FATHER[6000:], bare=FROM_MOTHER[60:140])
    parents = {"maternal": "mother.kmers", "paternal": "father.kmers"}
    with sizes(piece_bytes=3000, block_bytes=300):
        result = ow.kmers.assess("child.kmers", path, **parents)
    site = 2 * K - 1
    # A few hap-mers are lost, as errors in the other parent's reads.
    markers = pytest.approx(60 * site, rel=0.05)
    assert result.phase_blocks.values.tolist() == [
        ["a", "mixed", 0, 5950 + K, "maternal", markers, site],
        ["a", "mixed", 6050 - K + 1, SIZE, "paternal", markers, 0],
    ]
    assert result.switch_error_rate == pytest.approx(1 / 120, rel=0.05)
    found = result.to_dict()
    assert found["maternal_hapmers"] == pytest.approx(120 * K, rel=0.1)
    assert found["maternal_completeness"] == pytest.approx(59 / 120, abs=0.03)
    assert found["scaffolds"][0]["paternal_kmers"] == pytest.approx(61 * K, rel=0.1)
    assert found["scaffolds"][1]["switch_error_rate"] is None
    assert result.plot().axes[-1].get_title() == "Hap-mers of each scaffold"


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.sampled_from([MATERNAL, PATERNAL]), st.integers(1, 120)), min_size=1))
def test_blocks_alternate_and_hold_every_site(sites):
    phaser = Phaser(K)
    for number, (parent, hapmers) in enumerate(sites):
        phaser.add(parent, 200 * number, 200 * number + hapmers)
    blocks = phaser.blocks(0, 200 * len(sites))
    assert sum(x.weight + x.switched for x in blocks) == sum(n + K - 1 for _, n in sites)
    assert (blocks[0].start, blocks[-1].end) == (0, 200 * len(sites))
    for left, right in pairwise(blocks):
        assert left.parent != right.parent and left.end <= right.start


def test_the_command_writes_its_files_and_keeps_others(tmp_path, capsys):
    names = {"bed": "e.bed.gz", "scaffolds": "s.tsv", "blocks": "b.csv", "plot": "p.svg"}
    words = ["kmers", "assess", "child.kmers", "one.fa", "two.fa"]
    words += ["--maternal", "mother.kmers", "--paternal", "father.kmers"]
    words += [f"--{option}={tmp_path / name}" for option, name in names.items()]
    assert main(words) == 0
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    assert [row[0] for row in rows] == ["assembly", "one", "two", "both"]
    assert gzip.decompress((tmp_path / "e.bed.gz").read_bytes()).startswith(b"wrong\t0\t21\tone\n")
    assert len((tmp_path / "s.tsv").read_text().splitlines()) == 7
    assert sorted(os.listdir(tmp_path)) == sorted(names.values())
    assert main(words) == 1
    with pytest.raises(ConflictError, match="not this command's output"):
        ow.kmers.assess("child.kmers", "one.fa", bed="one.fa", force=True)


def test_a_pipe_and_another_ordering_change_nothing(tmp_path):
    os.mkfifo(pipe := tmp_path / "one.fa")
    threading.Thread(target=pipe.write_bytes, args=[files.read_bytes("one.fa")]).start()
    table = ow.kmers.count("child.fq", K, ordering="signature")
    assert ow.kmers.assess(table, pipe) == ow.kmers.assess("child.kmers", "one.fa")


def test_on_a_cluster_and_s3(bucket, client):
    for name in "child.fq", "one.fa":
        files.write_bytes(f"{bucket}/{name}", files.read_bytes(name))
    parents = {"maternal": "mother.fq", "paternal": "father.kmers"}
    result = ow.kmers.assess(
        f"{bucket}/child.fq", f"{bucket}/one.fa", bed=f"{bucket}/e.bed", **parents
    )
    wanted = expected(naive.count(trios.CHILD, K), FIRST.values(), K, result.solid_threshold)
    assert (result.qv, result.completeness) == (wanted["qv"], wanted["completeness"])
    assert result.switch_error_rate == 0
    assert files.read_bytes(f"{bucket}/e.bed").startswith(b"wrong\t0\t21\tone\n")

    assert ow.kmers.report("child.kmers", f"{bucket}/r.html").ploidy.ploidy == 2
    written = ["child.fq", "e.bed", "one.fa", "r.html", "r_mqc.json"]
    assert sorted(files.names_in(bucket)) == written


def test_tables_that_would_spoil_the_answer(tmp_path):
    def count(k=K, **options):
        return ow.kmers.count("child.fq", k, **options)

    count(min_count=2).dump(tmp_path / "dump.tsv")
    spoilt = [
        (count(min_count=2), "rare k-mers"),
        (count().where(3).compute(), "rare k-mers"),
        (ow.kmers.load(tmp_path / "dump.tsv", output=tmp_path / "imported"), "rare k-mers"),
        (count(max_count=50), "frequent k-mers"),
        (count(canonical=False), "--no-canonical"),
        (count(7, alphabet="protein"), "protein"),
        (count(7), "k=7 is too small"),
    ]
    for table, message in spoilt:
        with pytest.raises(InputError, match=message):
            ow.kmers.assess(table, "one.fa")


def test_slips(tmp_path):
    other_k = ow.kmers.count("mother.fq", 23)
    slips = [
        (["child.kmers", "one.fa"], {"k": 31}, "21-mers, not 31-mers"),
        (["one.fa", "child.kmers"], {}, "give the reads first"),
        (["child.fq", "mother.fq", "one.fa"], {}, "holds reads, not an assembly"),
        (["child.kmers", "one.fa"], {"maternal": "mother.kmers"}, "both --maternal"),
        (["child.kmers", "one.fa"], {"maternal": other_k, "paternal": "father.fq"}, "same k"),
        (["child.kmers", "one.fa"], dict.fromkeys(["maternal", "paternal"], "mother.kmers"), "two"),
        (["child.kmers", write(tmp_path / "tiny.fa", x="ACGT")], {}, "has no 21-mers"),
        (["child.kmers", "*.fa", write(tmp_path / "third.fa", x="ACGT")], {}, "not 3 files"),
        (["child.kmers"], {}, "then the assembly"),
    ]
    for arguments, options, message in slips:
        with pytest.raises((UsageError, InputError), match=message):
            ow.kmers.assess(*arguments, **options)
    stranger = ow.kmers.assess("child.kmers", write(tmp_path / "other.fa", x=dna(500, 5)))
    assert (stranger.qv, stranger.completeness) == (0, 0)
    assert "same individual" in stranger.warnings[0]
