import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pyhmmer
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
import omicwb as ow
import support
from omicwb.cli import main
from omicwb.kmers.spectra.histograms import read_spectrum
from omicwb.kmers.spectra.solid import find_solid

[PROTEOME] = (Path(pyhmmer.__file__).parent / "tests/data/seqs").glob("938293.*.faa")
# What GenomeScope 2 (commit 8f25e3a) gives with its defaults: size, heterozygosity and coverage.
GENOMESCOPE = {
    ("ara_F1_21", 21, 2): (154_970_224, 0.010396, 22.159),
    ("dros2_21", 21, 2): (142_780_812, 0.007216, 20.768),
    ("seabass_21", 21, 2): (568_369_388, 0.005246, 36.713),
    ("hugegenome", 31, 2): (5_878_521_034, 0.001436, 6.566),
    ("inputk21", 21, 2): (4_603_171, 0.001562, 19.953),
    ("inputk21", 21, 1): (4_548_700, 0, 39.720),
}
# What Vurture et al. (2017) published at a cutoff of 1,000: size and error rate.
PUBLISHED = {
    "ara_F1": (119.23e6, 0.00442),
    "dros2": (128.90e6, 0.00173),
    "seabass": (551.72e6, 0.00248),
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
    size, errors = PUBLISHED[name]
    assert found.genome_size == pytest.approx(size, rel=0.01)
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


@pytest.mark.parametrize(("name", "k", "ploidy"), GENOMESCOPE)
def test_results_of_genomescope_2(name, k, ploidy):
    found = ow.kmers.profile(support.outside(f"spectra/{name}.hist"), k, ploidy=ploidy)
    figures = found.genome_size, found.heterozygosity, found.coverage
    assert figures == pytest.approx(GENOMESCOPE[name, k, ploidy], rel=0.005)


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


def test_a_haploids_shoulder_is_left_out_and_named():
    found = ow.kmers.profile(peaks((36, 300_000), (18, 40_000)), 21, ploidy=1)
    assert found.genome_size == pytest.approx(300_000, rel=0.01)
    assert "higher --ploidy" in found.warnings[0]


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
    assert "that of one haplotype" in ow.kmers.profile(rows, 21, coverage=30).warnings[0]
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
    assert "another genome" in ow.kmers.profile(rows, 21, ploidy=1).warnings[0]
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
    with pytest.raises(ow.InputError, match="holds protein"):
        ow.kmers.profile(ow.kmers.count(PROTEOME, 3, tmp_path / "p", alphabet="protein"))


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
        ("#Depth\tRaw_Count\tUnique_Kmers\n", "{}\t7\t{}\n"),
        ("#Depth\tCount\tlogScale\n", "{}\t{}\t0.5\n"),
        ("abundance,count,cumulative,cumulative_fraction\n", "{},{},7,0.5\n"),
        ("k\tf\tn\n", "21\t{}\t{}\n"),
    ],
)
def test_each_counters_histogram(tmp_path, head, row):
    rows = simulated(15, size=200_000) | dict.fromkeys(range(200, 300), 0)
    text = head + "".join(row.format(*pair) for pair in rows.items())
    (tmp_path / "h.gz").write_bytes(gzip.compress(text.encode()))
    assert ow.kmers.profile(tmp_path / "h.gz", 21) == ow.kmers.profile(rows, 21)


@pytest.mark.parametrize("text", ["#\n# Kmer value:27\n1 9\n2 4\n", "k\tf\tn\n27\t1\t9\n"])
def test_a_histogram_that_states_its_k(tmp_path, text):
    (tmp_path / "h").write_text(text)
    assert read_spectrum(tmp_path / "h", None).k == 27
    with pytest.raises(ow.UsageError, match="holds 27-mers"):
        read_spectrum(tmp_path / "h", 21)


def test_fastks_binary_histogram(tmp_path):
    rows, path = simulated(15, size=200_000), tmp_path / "reads.hist"
    numbers = [rows.get(count, 0) for count in range(1, 32_767)]
    # Three k-mers lie past the last count, and were read 3 million times.
    data = struct.pack("<iiiqq32767q", 21, 1, 32_767, rows[1], 3_000_000, *numbers, 3)
    path.write_bytes(data)
    found = ow.kmers.profile(path)
    assert (found.k, found.warnings) == (21, [])
    assert found.genome_size == pytest.approx(300_000, rel=0.01)
    with pytest.raises(ow.UsageError, match="holds 21-mers, not 31-mers"):
        ow.kmers.profile(path, 31)
    path.write_bytes(data[:-8])
    with pytest.raises(ow.InputError, match="wrong length"):
        ow.kmers.profile(path)


@pytest.mark.parametrize(("coverage", "least"), [(10, 1), (30, 1), (30, 18)])
def test_the_threshold_parts_errors_from_the_genome(coverage, least):
    rows = {c: n for c, n in simulated(coverage, size=200_000).items() if c >= least}
    solid = find_solid(read_spectrum(rows, 21))
    assert solid.coverage == pytest.approx(coverage, rel=0.02)
    assert solid.threshold >= least
    kept = sum(n for count, n in rows.items() if count >= solid.threshold)
    assert kept == pytest.approx(200_000 * (2 - 0.99**21), rel=0.01)
    assert find_solid(read_spectrum({1: 900, 2: 80, 3: 7}, 21)) is None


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
        (dict.fromkeys(range(1, 500), 1000), {}, "inside the peak"),
        (simulated(2, size=200_000), {}, "no coverage peak"),
        (simulated(30, size=200_000), {"max_count": 12}, "count filter"),
        ({c: n for c, n in simulated(30, size=200_000).items() if c > 70}, {}, "count filter"),
        (simulated(30, size=200_000), {"max_count": 65}, "cut at 65"),
        (simulated(30, size=200_000), {"coverage": 5000}, "--coverage"),
    ],
)
def test_a_spectrum_with_no_peak_is_explained(rows, options, cause):
    with pytest.raises(ow.InputError, match=cause):
        ow.kmers.profile(rows, 21, **options)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (simulated(30, 0.001, 200_000), {"coverage": 60}, "that of one haplotype"),
        (peaks((20, 100_000), (40, 90_000), (60, 120_000)), {}, "ploidy"),
        (simulated(30, size=200_000), {"k": 9}, "by chance"),
        (simulated(4, size=200_000), {}, "Sequence more"),
        (simulated(30, size=200_000), {"max_count": 80}, "over 80 were cut off"),
        ({c: n for c, n in simulated(30, size=200_000).items() if c > 31}, {}, "--min-count"),
    ],
)
def test_a_doubtful_estimate_comes_with_the_cause(rows, options, cause):
    assert cause in " ".join(ow.kmers.profile(rows, **{"k": 21} | options).warnings)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.dictionaries(st.integers(1, 80) | st.integers(1, 3000), st.integers(0, 10**12), max_size=40),
    st.integers(1, 3),
    st.none() | st.floats(1, 200),
)
def test_any_histogram_gets_finite_figures_or_a_refusal(rows, ploidy, coverage):
    try:
        found = ow.kmers.profile(dict(sorted(rows.items())), 21, ploidy=ploidy, coverage=coverage)
    except ow.InputError as error:
        assert "cannot profile" in str(error)
    else:
        json.dumps(found.to_dict(), allow_nan=False)
        assert 0 <= found.unique_size <= found.genome_size > 0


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
    table = ow.kmers.count(PROTEOME, 3, tmp_path / "t", alphabet="protein")
    counts = naive.count(naive.sequences_of(PROTEOME.read_bytes()), 3, "protein")
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    assert main(["kmers", "top", table.path, "--plot", str(tmp_path / "ranks.png")]) == 0
    assert list(support.parse_dump(capsys.readouterr().out).items()) == ranked[:10]
    assert (tmp_path / "ranks.png").read_bytes()[1:4] == b"PNG"
    head, whole = table.plot_ranks().axes
    assert list(head.lines[0].get_ydata()) == [count for _, count in ranked[:400]]
    assert whole.lines[0].get_xdata()[-1] == len(counts)
