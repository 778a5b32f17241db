"""Every operation is right on a sketch, or refuses it."""

import io
import json
import re
from collections import Counter

import pytest

import naive
import omicwb as ow
from omicwb.cli import main
from omicwb.kmers.counting import small_sketches
from omicwb.lake.readers.sequences.sources import find_sources
from outsider import read_kmers
from support import ROOT, TINY, count_bytes, counts_of, dna, fasta, reads, sizes

K = 21
READS = {"a": reads(40, genome=1500), "b": reads(60, genome=1500)[25:]}
WHOLE = {name: naive.count(sequences, K) for name, sequences in READS.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sketches")
    for name, sequences in READS.items():
        (folder / f"{name}.fa").write_bytes(fasta(sequences))
        for scaled in 1, 3, 7:
            ow.kmers.count(folder / f"{name}.fa", K, folder / f"{name}{scaled}", scaled=scaled)
    ow.kmers.count(folder / "a.fa", K, folder / "a-signature", ordering="signature")
    return folder


@pytest.mark.parametrize(
    ("k", "alphabet", "canonical"),
    [
        *[(k, "dna", True) for k in (4, 11, 31, 32, 33, 64)],
        *[(k, "dna", False) for k in (21, 32, 45)],
        *[(k, "protein", False) for k in (5, 12)],
    ],
)
def test_a_count_keeps_the_documented_kmers(tmp_path, k, alphabet, canonical, monkeypatch):
    letters = "ACGTacgtU" * 30 + "N" if alphabet == "dna" else "ACDEFGHIKLMNPQRSTVWY" * 5 + "X"
    sequences = [dna(4300, 1, letters), "A" * 90, "ACG", *[dna(100, 2, letters)] * 3]
    expected = naive.sketch(naive.count(sequences, k, alphabet, canonical), 5, alphabet)
    options = {"alphabet": alphabet, "canonical": canonical, "scaled": 5}
    assert counts_of(count_bytes(tmp_path, fasta(sequences), k, **options)) == expected
    with sizes(**TINY):
        table = count_bytes(tmp_path, fasta(sequences, 60), k, **options)
    assert counts_of(table) == expected
    assert (table.stats().scaled, table.stats().total) == (5, sum(expected.values()))
    assert "A" * k not in expected
    monkeypatch.setattr(small_sketches, "BUFFER_RECORDS", 300)
    small = small_sketches.sketch(find_sources(tmp_path / "input"), table.spec, str(tmp_path), "x")
    assert counts_of(ow.kmers.KmerTable(small.table)) == expected


@pytest.mark.parametrize("first", ["a1", "a3", "a7", "a-signature"])
def test_set_operations_combine_at_the_coarsest(folder, first, tmp_path):
    scaled = 7 if first == "a7" else 3
    a, b = (Counter(naive.sketch(WHOLE[name], scaled)) for name in "ab")
    one, other = ow.kmers.open(folder / first), ow.kmers.open(folder / "b3")
    union = (one | other).save(tmp_path / "union")
    assert (counts_of(union), union.scaled) == (a + b, scaled)
    assert counts_of((other & one).compute()) == a & b
    only = {kmer: n for kmer, n in a.items() if kmer not in b and n > 1}
    assert counts_of((one - other).where(2).save(tmp_path / "only")) == only
    sums = ow.kmers.map_ranges(lambda _, x, y: (x.sum(), y.sum()), one, other).compute().sum()
    assert list(sums) == [a.total(), b.total()]


def test_lazy_counts_of_two_fractions(folder):
    a = ow.kmers.count(folder / "a.fa", K, scaled=2, compute=False)
    b = ow.kmers.count(folder / "b.fa", K, scaled=7, compute=False)
    assert counts_of((a | b).compute()) == naive.sketch(
        Counter(WHOLE["a"]) + Counter(WHOLE["b"]), 7
    )


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        (["a1", "b7"], {}),
        (["a3", "b7"], {}),
        (["a7", "b.fa"], {}),
        (["a-signature", "b3"], {"scaled": 7}),
        (["a.fa", "b.fa"], {"scaled": 7}),
    ],
)
def test_compare(folder, inputs, options):
    a, b = (set(naive.sketch(WHOLE[name], 7)) for name in "ab")
    result = ow.kmers.compare([folder / name for name in inputs], **options)
    [row] = result.to_arrow().to_pylist()
    assert (result.scaled, row["shared"]) == (7, len(a & b))
    assert row["jaccard"] == pytest.approx(len(a & b) / len(a | b))
    assert row["ani"] == pytest.approx((len(a & b) / min(len(a), len(b))) ** (1 / K))


def test_small_files_are_compared_exactly_and_give_a_tree(folder, tmp_path, capsys):
    (tmp_path / "sheet.csv").write_text(f"sample,r1\nsecond,{folder}/b.fa\n")
    words = [folder / "a.fa", "--samples", tmp_path / "sheet.csv", "--tree", tmp_path / "t.nwk"]
    assert main(["kmers", "compare", *map(str, words)]) == 0
    shared = len(WHOLE["a"].keys() & WHOLE["b"].keys())
    assert f"a\tsecond\t{shared}\t" in capsys.readouterr().out
    assert "second:" in (tmp_path / "t.nwk").read_text()


def test_a_kmer_shared_by_chance_does_not_pull_a_stranger_into_a_clade(tmp_path):
    one, two, three = (dna(3000, seed) for seed in range(3))
    genomes = {
        "a1": one[:2900],
        "a2": one[100:],
        "b1": two[:2900] + one[:K],
        "b2": two[100:] + three[:K],
        "c1": three[:2900],
        "c2": three[100:],
    }
    for name, genome in genomes.items():
        (tmp_path / f"{name}.fa").write_bytes(fasta([genome]))
    for metric in "mash", "ani":
        newick = ow.kmers.compare(tmp_path / "*.fa").tree(metric).newick()
        assert sorted(re.findall(r"\((\w)\d:[^(),]+,\1\d:", newick)) == ["a", "b", "c"]


def test_a_matrix(folder):
    matrix = ow.kmers.matrix(folder / "a1", folder / "b7", scaled=2)
    counts = matrix.to_xarray()["count"].sum("kmer").to_numpy().tolist()
    assert counts == [sum(naive.sketch(WHOLE[name], 7).values()) for name in "ab"]
    assert matrix.scaled == 7


def test_a_query_answers_only_what_the_sketch_knows(folder):
    table = ow.kmers.open(folder / "a3")
    kept = list(naive.sketch(WHOLE["b"], 3))
    asked = list(map(naive.reverse_complement, kept))
    assert table[asked].tolist() == [WHOLE["a"].get(kmer, 0) for kmer in kept]
    left_out = min(WHOLE["a"].keys() - naive.sketch(WHOLE["a"], 3).keys())
    with pytest.raises(ow.UsageError, match=f"leaves out {left_out}"):
        table[[kept[0], left_out]]


@pytest.mark.parametrize(
    "use",
    [
        lambda table, file: table.counts_along("ACGT" * 9),
        lambda table, file: table.query_sequences(file, io.BytesIO()),
        lambda table, file: ow.kmers.filter(table | table, file, output=io.BytesIO()),
        lambda table, file: ow.kmers.profile(table),
        lambda table, file: ow.kmers.ploidy(table),
        lambda table, file: ow.kmers.assess(table, file),
        lambda table, file: ow.kmers.report(table),
        lambda table, file: ow.kmers.search(file, table),
    ],
)
def test_what_needs_every_kmer_refuses(folder, use):
    with pytest.raises(ow.UsageError, match=r"sketch of one k-mer in 3.*without --scaled"):
        use(ow.kmers.open(folder / "a3"), folder / "a.fa")


@pytest.mark.parametrize("name", ["dump.tsv", "dump.kff"])
def test_a_dump_is_imported_only_as_a_sketch(folder, tmp_path, name, caplog):
    ow.kmers.open(folder / "a3").dump(tmp_path / name)
    assert "is a sketch" in caplog.text
    with pytest.raises(ow.InputError, match="sketch of about one k-mer in 3"):
        ow.kmers.load(tmp_path / name, tmp_path / "table")
    table = ow.kmers.load(tmp_path / name, tmp_path / "table", scaled=7)
    assert (counts_of(table), table.scaled) == (naive.sketch(WHOLE["a"], 7), 7)


@pytest.mark.parametrize(("first", "second"), [(3, 1), (1, 3), (3, 7)])
def test_a_set_has_one_fraction(folder, tmp_path, first, second):
    assert ow.kmers.count_samples({"a": folder / "a.fa"}, K, tmp_path, scaled=first).scaled == first
    with pytest.raises(ow.ConflictError, match=f"scaled {first}, not {second}"):
        ow.kmers.count_samples({"b": folder / "b.fa"}, K, tmp_path, scaled=second)


def test_a_lake_keeps_the_fraction(folder, tmp_path):
    lake = ow.Lake(tmp_path)
    saved = lake.save(ow.kmers.open(folder / "a3"), "project.a")
    assert ow.kmers.open(saved.url).scaled == 3
    rows = lake.sql(f"SELECT kmer_text(kmer, {K}), count FROM project.a").df()
    assert dict(rows.to_numpy()) == naive.sketch(WHOLE["a"], 3)


def test_bad_options(folder):
    with pytest.raises(ow.UsageError, match="--scaled must be"):
        ow.kmers.count(folder / "a.fa", K, scaled=0.001)
    with pytest.raises(ow.UsageError, match="leave out --ordering"):
        ow.kmers.count(folder / "a.fa", K, scaled=2, ordering="signature")
    with pytest.raises(ow.UsageError, match="b7 has only one k-mer in 7"):
        ow.kmers.compare(folder / "a3", folder / "b7", scaled=3)
    with pytest.raises(ow.UsageError, match="leave out -k"):
        ow.kmers.compare(folder / "a3", folder / "b.fa", k=31)


def test_only_sketches_have_the_new_version(folder):
    def placement(name):
        return json.loads((folder / name / "_manifests/00000001.json").read_text())["properties"][
            "placement"
        ]

    assert placement("a1") == {"ordering": "random", "version": 1, "m": 11}
    assert placement("a3") == {"ordering": "random", "version": 2, "m": 11, "scaled": 3}


def test_released_sketches_still_open():
    sequences = naive.sequences_of((ROOT / "tests/format-1/input.fasta").read_bytes())
    expected = naive.sketch(naive.count(sequences, 21), 4)
    stored = ROOT / "tests/sketch-2"
    assert read_kmers(stored / "dna21") == expected
    for name in "dna21", "set":
        table = ow.kmers.union(stored / name).compute()
        assert (counts_of(table), table.scaled) == (expected, 4)
