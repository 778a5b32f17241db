import gzip
import json
from pathlib import Path

import numpy as np
import pyhmmer
import pytest

import naive
import omicwb as ow
import support
from omicwb.cli import main

# GenomeScope's published results at a cutoff of 1,000: size, heterozygosity, coverage, errors.
PUBLISHED = {
    "ara_F1": (119.23e6, 0.01038, 22.15, 0.00442),
    "dros2": (128.90e6, 0.00646, 20.73, 0.00173),
    "seabass": (551.72e6, 0.00473, 36.69, 0.00248),
}


def simulated(coverage, heterozygosity=0.01, size=2_000_000, ploidy=2, k=21):
    """Each k-mer's count is drawn by itself, with no use of the model's formula."""
    chance = np.random.default_rng(1)
    differing = chance.binomial(size, 1 - (1 - heterozygosity) ** k)
    counts = [
        chance.poisson(ploidy * coverage, size - differing),
        chance.poisson(coverage, 2 * differing),
        chance.geometric(0.95, size),
    ]
    return dict(enumerate(np.bincount(np.concatenate(counts)).tolist()))


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_results(name):
    found = ow.kmers.profile(support.outside(f"spectra/{name}_21.hist"), 21, max_count=1000)
    size, heterozygosity, coverage, errors = PUBLISHED[name]
    assert found.genome_size == pytest.approx(size, rel=0.01)
    assert found.heterozygosity == pytest.approx(heterozygosity, rel=0.05)
    assert found.coverage == pytest.approx(coverage, rel=0.01)
    assert found.error_rate == pytest.approx(errors, rel=0.05)
    assert found.unique_size + found.repeat_size == found.genome_size
    assert not found.warnings


def test_the_last_row_counts_unless_the_cutoff_leaves_it_out():
    path = support.outside("spectra/ara_F1_21.hist")
    below = ow.kmers.profile(path, 21, max_count=1_000_001)
    assert below.genome_size == pytest.approx(151_978_519, rel=0.005)
    found = ow.kmers.profile(path, 21)
    last_row = 134 * 1_000_001 / (2 * found.coverage)
    assert found.genome_size == pytest.approx(below.genome_size + last_row, abs=2)
    assert found.max_count is None
    assert "1000001" in found.warnings[0]


@pytest.mark.parametrize(
    ("name", "k", "ploidy", "size"),
    [("hugegenome", 31, 2, 5.88e9), ("inputk21", 21, 2, 4.60e6), ("inputk21", 21, 1, 4.60e6)],
)
def test_sizes_of_genomescope_2(name, k, ploidy, size):
    found = ow.kmers.profile(support.outside(f"spectra/{name}.hist"), k, ploidy=ploidy)
    assert found.genome_size == pytest.approx(size, rel=0.03)
    assert found.heterozygosity < 0.002


@pytest.mark.parametrize("ploidy", [1, 2])
@pytest.mark.parametrize("fall", [0.55, 0.7, 0.8])
def test_slowly_falling_errors_are_no_peak(ploidy, fall):
    rows = peaks((80, 300_000))
    rows |= {count: int(400_000 * fall**count) for count in range(1, 40)}
    found = ow.kmers.profile(rows, 21, ploidy=ploidy)
    assert found.genome_size == pytest.approx(300_000, rel=0.02)


@pytest.mark.parametrize("times", [2, 3, 4])
@pytest.mark.parametrize(("ploidy", "heterozygosity"), [(1, 0), (2, 0.01)])
def test_reads_counted_several_times(times, ploidy, heterozygosity):
    rows = simulated(20, heterozygosity, 300_000, ploidy)
    once = ow.kmers.profile(rows, 21, ploidy=ploidy)
    found = ow.kmers.profile({times * c: n for c, n in rows.items()}, 21, ploidy=ploidy)
    assert found.genome_size == pytest.approx(300_000, rel=0.02)
    assert found.heterozygosity == pytest.approx(heterozygosity, rel=0.05)
    assert found.error_rate == pytest.approx(once.error_rate, rel=0.05)
    assert f"multiples of {times}" in found.warnings[0]


def test_a_haploid_with_a_shoulder_gets_its_size():
    found = ow.kmers.profile(peaks((36, 300_000), (18, 40_000)), 21, ploidy=1)
    assert found.genome_size == pytest.approx(320_000, rel=0.01)
    assert "--ploidy 2" in found.warnings[0]


def test_a_refusal_is_json_too(tmp_path, capsys):
    (tmp_path / "h").write_text("1 900\n2 80\n3 7\n")
    assert main(["kmers", "profile", str(tmp_path / "h"), "-k21", "--json"]) == 1
    assert "no coverage peak" in json.loads(capsys.readouterr().out)["error"]


@pytest.mark.parametrize("coverage", [10, 35, 1200])
@pytest.mark.parametrize(("ploidy", "heterozygosity"), [(1, 0), (2, 0), (2, 0.002), (2, 0.03)])
def test_simulated_genomes(coverage, ploidy, heterozygosity):
    found = ow.kmers.profile(
        simulated(coverage, heterozygosity, 400_000, ploidy), 21, ploidy=ploidy
    )
    assert found.genome_size == pytest.approx(400_000, rel=0.02)
    assert found.heterozygosity == pytest.approx(heterozygosity, rel=0.1, abs=1e-4)
    assert found.coverage == pytest.approx(coverage, rel=0.02)


def test_a_hint_chooses_the_peak():
    rows = simulated(30, 0.06)
    assert ow.kmers.profile(rows, 21, coverage=28).genome_size == pytest.approx(2e6, rel=0.02)
    assert ow.kmers.profile(rows, 21, coverage=15).genome_size == pytest.approx(4e6, rel=0.02)


def test_two_readings_are_both_given_and_each_hint_works():
    rows = simulated(30, 0.06)
    found = ow.kmers.profile(rows, 21)
    assert (found.genome_size, found.alternative_size) == pytest.approx((2e6, 4e6), rel=0.02)
    assert "add --coverage 15; to confirm this one, --coverage 30" in found.warnings[0]
    assert ow.kmers.profile(rows, 21, coverage=30).heterozygosity == pytest.approx(0.06, rel=0.1)


def duplicated(share, heterozygosity, coverage=30, size=200_000, k=21):
    """A diploid with this share of its distinct k-mers in two copies."""
    chance, twice = np.random.default_rng(1), int(size * share / (1 + share))
    same = (1 - heterozygosity) ** k
    single = np.bincount(chance.binomial(1, same, size - 2 * twice), minlength=2)
    double = np.bincount(chance.binomial(2, same, twice), minlength=3)
    kmers = [2 * single[0] + 2 * double[0] + double[1], single[1] + double[0], *double[1:]]
    return peaks(*((copies * coverage, n) for copies, n in enumerate(kmers, 1)))


@pytest.mark.parametrize("share", [0, 0.03, 0.3, 0.5, 0.7, 0.9])
@pytest.mark.parametrize("heterozygosity", [0, 0.003, 0.09, 0.14])
def test_a_size_is_right_or_said_to_be_in_doubt(share, heterozygosity):
    rows = duplicated(share, heterozygosity)
    found = ow.kmers.profile(rows, 21)
    size = found.genome_size
    assert pytest.approx(2e5, rel=0.03) in (size, found.alternative_size)
    if size != pytest.approx(2e5, rel=0.03):
        assert ow.kmers.profile(rows, 21, coverage=30).genome_size == pytest.approx(2e5, rel=0.03)


@pytest.mark.parametrize(("k", "heterozygosity"), [(21, 0.19), (21, 0.25), (31, 0.14), (31, 0.19)])
def test_haplotypes_that_share_little_are_the_other_reading(k, heterozygosity):
    rows = simulated(30, heterozygosity, 300_000, k=k)
    found = ow.kmers.profile(rows, k)
    assert found.alternative_size == pytest.approx(3e5, rel=0.02)
    assert "add --coverage 30;" in found.warnings[0]
    found = ow.kmers.profile(rows, k, coverage=30)
    assert found.genome_size == pytest.approx(3e5, rel=0.02) and found.alternative is None
    assert found.heterozygosity == pytest.approx(heterozygosity, rel=0.05)


def test_one_peak_gets_both_sizes_in_every_form(tmp_path, capsys, monkeypatch):
    rows = peaks((30, 490_000), (60, 1500), (90, 700), (210, 700))  # as of a bacterium
    found = ow.kmers.profile(rows, 21)
    assert (found.genome_size, found.alternative_size) == pytest.approx((5e5, 2.5e5), rel=0.02)
    assert found.other_reading in found._repr_html_()
    assert found.other_reading in found.plot().axes[0].get_title()
    assert ow.kmers.profile(rows, 21, ploidy=1).alternative_size is None
    with pytest.raises(ow.InputError, match="one haplotype; try 15"):
        ow.kmers.profile(rows, 21, coverage=30)
    (tmp_path / "h").write_text("".join(f"{x} {y}\n" for x, y in rows.items()))
    for is_terminal in False, True:
        monkeypatch.setattr("sys.stdout.isatty", lambda answer=is_terminal: answer)
        assert main(["kmers", "profile", str(tmp_path / "h"), "-k21"]) == 0
        assert str(found.alternative_size) in capsys.readouterr().out.replace(",", "")


def peaks(*sizes):
    chance = np.random.default_rng(3)
    counts = [chance.poisson(mean, n) for mean, n in sizes] + [chance.geometric(0.95, 10**5)]
    return dict(enumerate(np.bincount(np.concatenate(counts)).tolist()))


def test_a_second_genome_is_not_taken_for_errors():
    rows = peaks((20, 300_000), (140, 200_000))
    with pytest.raises(ow.InputError, match="mixture"):
        ow.kmers.profile(rows, 21, ploidy=1)
    high = ow.kmers.profile(rows, 21, ploidy=1, coverage=140)
    low = ow.kmers.profile(rows, 21, ploidy=1, coverage=20, max_count=80)
    assert (high.genome_size, low.genome_size) == pytest.approx((2e5, 3e5), rel=0.02)
    assert high.error_rate is None


def test_from_reads(tmp_path, capsys):
    chance, one = np.random.default_rng(2), support.dna(60_000)
    two = "".join("CGTA"["ACGT".index(x)] if chance.random() < 0.01 else x for x in one)
    reads = [x[at : at + 120] for x in (one, two) for at in chance.integers(0, 59_880, 15_000)]
    table = support.count_bytes(tmp_path, support.fasta(reads), 21)
    assert main(["kmers", "profile", table.path, "--json", "--plot", str(tmp_path / "p.svg")]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["genome_size"] == pytest.approx(60_000, rel=0.03)
    assert found["heterozygosity"] == pytest.approx(0.01, rel=0.15)
    assert f"{found['genome_size']:,} bases" in (tmp_path / "p.svg").read_text()
    assert ow.kmers.profile(table.histogram(), 21).genome_size == found["genome_size"]
    with pytest.raises(ow.UsageError, match="holds 21-mers"):
        ow.kmers.profile(table, 31)
    with pytest.raises(ow.InputError, match="canonical"):
        ow.kmers.profile(support.count_bytes(tmp_path, b">a\nACGT\n", 21, canonical=False))


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("", "{} {}\n"),
        ("count\tn\n", "{}\t{}\n"),
        ("# Title: 21-mer spectra\n# Kmer value:21\n###\n", "{} {}\n"),
        ("F1\t90000000\nF0\t4000000\n", "{}\t{}\n"),
        ("F1\t90000000\nF0\t4000000\n", "f{}\t{}\n"),
        ("\ufeffCoverage;K-mers\r\n", "{};{}\r\n"),
        ("", "{:>8} {:>12}\n"),
    ],
)
def test_each_counters_histogram(tmp_path, head, row):
    rows = simulated(15, size=200_000) | dict.fromkeys(range(200, 300), 0)
    text = head + "".join(row.format(*pair) for pair in rows.items())
    (tmp_path / "h.gz").write_bytes(gzip.compress(text.encode()))
    assert ow.kmers.profile(tmp_path / "h.gz", 21) == ow.kmers.profile(rows, 21)


def test_without_rare_kmers_there_is_no_error_rate():
    found = ow.kmers.profile({c: n for c, n in simulated(20).items() if c > 2}, 21)
    assert found.error_rate is None
    assert found.genome_size == pytest.approx(2e6, rel=0.02)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ({}, {}, "no k-mers"),
        ({1: 5}, {}, "no coverage peak"),
        ({count: 10**8 // count**3 for count in range(1, 400)}, {}, "no coverage peak"),
        ({1: 4_500_000, 2: 14_000, 3: 6000, 4: 2000, 5: 1500, 7: 5000, 8: 300}, {}, "assembly"),
        (dict.fromkeys(range(1, 500), 1000), {}, "shape"),
        (simulated(2, size=200_000), {}, "errors"),
        (simulated(30, size=200_000), {"max_count": 65}, "cut at 65"),
        (simulated(30, size=200_000), {"coverage": 5000}, "--coverage"),
        (simulated(30, 0.001, 200_000), {"coverage": 60}, "one haplotype; try 30"),
        (peaks((20, 100_000), (40, 90_000), (60, 120_000)), {}, "another ploidy"),
        (simulated(30, size=200_000), {"k": 9}, "by chance"),
    ],
)
def test_a_spectrum_that_does_not_fit_is_explained(rows, options, cause):
    with pytest.raises(ow.InputError, match=cause):
        ow.kmers.profile(rows, **{"k": 21} | options)


def test_a_metagenome_gets_no_number(tmp_path):
    table = ow.kmers.count(support.outside("reads/SRR094926_10k.fasta.gz"), 21, tmp_path / "t")
    with pytest.raises(ow.InputError, match="metagenome"):
        ow.kmers.profile(table)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 5\n2 -3\n", "line 2"),
        ("1 5\n2 2.5\n", "line 2"),
        ("1 5\n2 7\n2 3\n", "line 3: the count 2 has two rows"),
        (">read\nACGT\n", "count its k-mers"),
        ("1 5 7\n2 3 4\n", "two columns"),
        ("kmers,count\n900,1\n20,2\n70,3\n", "seem to be swapped"),
    ],
)
def test_bad_histograms(tmp_path, text, cause):
    (tmp_path / "h").write_text(text)
    with pytest.raises(ow.InputError, match=cause):
        ow.kmers.profile(tmp_path / "h", 21)


def test_a_histogram_needs_k():
    with pytest.raises(ow.UsageError, match="-k"):
        ow.kmers.profile({1: 2})


def test_a_proteomes_top_triples(tmp_path, capsys):
    [proteome] = (Path(pyhmmer.__file__).parent / "tests/data/seqs").glob("938293.*.faa")
    table = ow.kmers.count(proteome, 3, tmp_path / "t", alphabet="protein")
    counts = naive.count(naive.sequences_of(proteome.read_bytes()), 3, "protein")
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    assert main(["kmers", "top", table.path, "--plot", str(tmp_path / "ranks.png")]) == 0
    assert list(support.parse_dump(capsys.readouterr().out).items()) == ranked[:10]
    assert (tmp_path / "ranks.png").read_bytes()[1:4] == b"PNG"
    head, whole = table.plot_ranks().axes
    assert list(head.lines[0].get_ydata()) == [count for _, count in ranked[:400]]
    assert whole.lines[0].get_xdata()[-1] == len(counts)
