"""Real reads, against published figures and against other counters."""

import gzip
import subprocess

import pytest

import omicwb as ow
from support import cli, outside, program

VIRUS_READS = "/usr/share/doc/gasic/examples/reads/SRR059298_subset.fastq.gz"
GENOME = "/usr/share/doc/ragout/examples/H.Pylori/references/G27.fasta.gz"


def test_discounts_published_figures():
    stats = ow.kmers.count(outside("reads/SRR094926_10k.fasta.gz"), 31, canonical=False).stats()
    assert (stats.total, stats.distinct, stats.singletons, stats.max_count) == (
        698_995,
        692_378,
        686_069,
        8,
    )


@pytest.mark.parametrize(
    ("source", "k", "canonical"),
    [
        (VIRUS_READS, 9, True),
        (VIRUS_READS, 31, True),
        (VIRUS_READS, 55, False),
        (GENOME, 21, True),
        ("reads/SRR094926_10k.fasta.gz", 97, True),
    ],
)
def test_the_full_dump_equals_jellyfishs(tmp_path, source, k, canonical):
    jellyfish, plain, theirs = program("jellyfish"), tmp_path / "reads", tmp_path / "counts.jf"
    plain.write_bytes(gzip.decompress(outside(source).read_bytes()))
    subprocess.run(
        [jellyfish, "count", f"-m{k}", "-s4M", *["-C"] * canonical, "-o", theirs, plain], check=True
    )
    expected = subprocess.check_output([jellyfish, "dump", "-ct", theirs], text=True).splitlines()
    table = ow.kmers.count(plain, k, tmp_path / "ours", canonical=canonical)
    same = cli("kmers", "dump", "--sorted", table.path).stdout.splitlines() == sorted(expected)
    assert same
    assert len(expected) > 30_000
