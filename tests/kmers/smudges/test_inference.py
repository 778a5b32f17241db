import json

import numpy as np
import pytest

import omicwb as ow
from omicwb.cli import main
from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import InputError, UsageError
from omicwb.kmers.smudges.pairs import find_pairs
from polyploids import haplotypes, patchy, write_reads
from support import count_bytes, dna, fasta

COVERAGE = 20


def simulated(folder, subgenomes, heterozygosity, k=21, size=60_000, **genome):
    genome = haplotypes(size, subgenomes, heterozygosity, **genome)
    reads = write_reads(folder / "reads.fa", genome, COVERAGE, k, bias=0.15)
    return ow.kmers.count(reads, k, folder / "reads.kmers")


@pytest.fixture(scope="module")
def tetraploid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tetraploid")
    return folder, simulated(folder, [2, 2], 0.005, divergence=0.03)


@pytest.mark.parametrize(
    ("subgenomes", "heterozygosity", "divergence", "largest"),
    [
        ([2], 0.005, 0, "AB"),
        ([2], 0.05, 0, "AB"),
        ([3], 0.005, 0, "AAB"),
        ([2, 1], 0.005, 0.05, "AAB"),
        ([4], 0.005, 0, "AAAB"),
        ([4], 0.05, 0, "AAAB"),
        ([2, 2], 0.005, 0.05, "AABB"),
        ([2, 2], 0.04, 0.05, "AB"),
        ([6], 0.005, 0, "AAAAAB"),
        ([6], 0.05, 0, "AAAAAB"),
        ([2, 2, 2], 0.005, 0.03, "AAAABB"),
    ],
)
def test_simulated_genomes(tmp_path, subgenomes, heterozygosity, divergence, largest):
    table = simulated(tmp_path, subgenomes, heterozygosity, divergence=divergence)
    result = ow.kmers.ploidy(table)
    assert result.ploidy == sum(subgenomes)
    assert result.coverage == pytest.approx(COVERAGE, rel=0.06)
    assert next(iter(result.smudges)) == largest
    assert not result.warnings


@pytest.mark.parametrize("ploidy", [2, 4])
def test_clustered_variants_give_the_ploidy_with_a_warning(tmp_path, ploidy):
    reads = write_reads(tmp_path / "reads.fa", patchy(60_000, ploidy, 0.08), COVERAGE, 31)
    result = ow.kmers.ploidy(ow.kmers.count(reads, 31, tmp_path / "reads.kmers"))
    assert result.ploidy == ploidy
    assert "differ too much to pair" in result.warnings[0]


@pytest.mark.parametrize(("paralogs", "repeats"), [(0.4, 0), (0.2, 0.4)])
def test_paralogs_do_not_make_a_diploid_a_tetraploid(tmp_path, paralogs, repeats):
    table = simulated(tmp_path, [2], 0.001, size=150_000, paralogs=paralogs, repeats=repeats)
    result = ow.kmers.ploidy(table)
    assert (result.ploidy, next(iter(result.smudges))) == (2, "AABB")
    assert "taken for paralogs" in result.warnings[0]


@pytest.mark.parametrize(("heterozygosity", "paralogs"), [(0, 0), (0.0002, 0), (0, 0.3)])
def test_an_inbred_genome_has_too_few_pairs_to_tell(tmp_path, heterozygosity, paralogs):
    table = simulated(tmp_path, [2], heterozygosity, paralogs=paralogs)
    result = ow.kmers.ploidy(table)
    assert result.ploidy is None
    assert "too few pairs" in result.warnings[0]
    assert result.coverage == pytest.approx(ow.kmers.profile(table).coverage)
    assert result._repr_png_()[0].startswith(b"\x89PNG")


def test_the_profile_has_the_same_coverage(tetraploid):
    _, table = tetraploid
    result = ow.kmers.ploidy(table)
    profile = ow.kmers.profile(table, ploidy=result.ploidy, coverage=result.coverage)
    assert profile.coverage == pytest.approx(result.coverage, rel=0.002)
    assert profile.genome_size == pytest.approx(60_000, rel=0.06)


def test_reads_that_were_counted_twice(tetraploid, tmp_path):
    _, table = tetraploid
    once, twice = map(ow.kmers.ploidy, [table, ow.kmers.union(table, table).save(tmp_path / "2")])
    assert (twice.ploidy, twice.pairs) == (4, once.pairs)
    assert twice.coverage == pytest.approx(2 * once.coverage, rel=0.01)


def test_the_command(tetraploid, tmp_path, capsys):
    _, table = tetraploid
    command = ["kmers", "ploidy", table.path]
    assert main([*command, "--json", "--plot", str(tmp_path / "smudges.svg")]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == ow.kmers.ploidy(table).to_dict()
    assert "AABB" in (tmp_path / "smudges.svg").read_text()
    assert main(command) == 0
    assert capsys.readouterr().out.startswith("ploidy\tcoverage\tk\tthreshold\tpairs\n4\t")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_count": 28}, "count filter"),
        ({"min_count": 16}, "--min-count"),
        ({"min_count": 20}, "--min-count"),
        ({"max_count": 60}, "--max-count"),
        ({"canonical": False}, "canonical"),
        ({"k": 11}, "k=11 is too small"),
    ],
)
def test_a_count_that_spoils_the_answer_is_refused(tetraploid, tmp_path, options, message):
    folder, _ = tetraploid
    table = ow.kmers.count(folder / "reads.fa", output=tmp_path / "t", **{"k": 21} | options)
    with pytest.raises(InputError, match=message):
        ow.kmers.ploidy(table)


def test_mild_count_filters_do_no_harm(tetraploid, tmp_path):
    folder, _ = tetraploid
    table = ow.kmers.count(folder / "reads.fa", 21, tmp_path / "t", min_count=7, max_count=1000)
    result = ow.kmers.ploidy(table)
    assert (result.ploidy, result.threshold, result.warnings) == (4, 7, [])


def test_other_inputs_are_refused(tetraploid, tmp_path):
    _, table = tetraploid
    with pytest.raises(UsageError, match="21-mers"):
        ow.kmers.ploidy(table, 31)
    with pytest.raises(UsageError, match="a histogram has no pairs"):
        ow.kmers.ploidy(table.spectrum())
    with pytest.raises(InputError, match="protein"):
        ow.kmers.ploidy(count_bytes(tmp_path, fasta(["MKVLAAGIW"]), 3, alphabet="protein"))
    with pytest.raises(InputError, match="an assembly"):
        ow.kmers.ploidy(count_bytes(tmp_path, fasta([dna(5000)]), 21))


def test_on_workers_and_s3(tetraploid, client, bucket):
    folder, _ = tetraploid
    table = ow.kmers.count(folder / "reads.fa", 21, f"{bucket}/reads.kmers")
    result = ow.kmers.ploidy(table.path, scratch=f"{bucket}/scratch")
    expected = find_pairs(table, result.threshold, Runner.local(), folder)
    assert result.ploidy == 4
    assert np.array_equal(result.pair_counts, expected)
