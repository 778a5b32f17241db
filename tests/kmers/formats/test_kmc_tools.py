"""Real reads, against KMC and Jellyfish."""

import gzip

import pytest

import omicwb as ow
from support import counts_of, outside
from tables import kmc_counts, run

VIRUS_READS = "/usr/share/doc/gasic/examples/reads/SRR059298_subset.fastq.gz"
READS = 3000


def kmc(folder, name, k, *more):
    run(
        folder,
        "kmc",
        f"-k{k}",
        "-ci1",
        "-cs65535",
        "-t2",
        "-m2",
        "-r",
        "-n64",
        *more,
        f"{name}.fq",
        name,
        ".",
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two halves of a sample. Debian's KMC for Arm can crash at an N, so each becomes A.

    The reads are interleaved pairs, which KMC would part, so they get the names of single reads.
    """
    folder = tmp_path_factory.mktemp("kmc")
    with gzip.open(outside(VIRUS_READS), "rt") as file:
        for name in "ab":
            records = ([next(file) for _ in range(4)] for _ in range(READS))
            text = "".join(
                f"{a.replace('.', '-')}{b.replace('N', 'A')}+\n{d}" for a, b, _, d in records
            )
            (folder / f"{name}.fq").write_text(text)
            ow.kmers.count(folder / f"{name}.fq", 31, folder / f"{name}.kmers")
            kmc(folder, name, 31)
    return folder


def test_set_operations(folder):
    a, b = (ow.kmers.open(folder / f"{name}.kmers") for name in "ab")
    cases = {"kmers_subtract": a - b, "counters_subtract": a.subtract(b, rule="diff")}
    for rule in "sum", "min", "max", "left", "right", "diff":
        cases[f"union -oc{rule}"] = a.union(b, rule=rule)
        cases[f"intersect -oc{rule}"] = a.intersect(b, rule=rule)
    cases["union -ci3 -cx9"] = (a | b).where(3, 9)
    args = []
    for i, (operation, *options) in enumerate(map(str.split, cases)):
        args += [operation, f"out{i}", "-cs65535", *options]
    run(folder, "kmc_tools", "-t2", "simple", "a", "b", *args)
    for i, (name, expression) in enumerate(cases.items()):
        ours = counts_of(expression.save(folder / "out.kmers", force=True))
        same = ours == kmc_counts(folder, f"out{i}")
        assert same, name
        assert len(ours) > 1000


@pytest.mark.parametrize(
    ("before", "after", "options"),
    [
        ([], ["-ci5"], {"min_hits": 5}),
        ([], ["-ci0.5", "-cx1.0"], {"min_fraction": 0.5}),
        ([], ["-ci0", "-cx0"], {"mode": "drop"}),
        (["-t"], ["-ci2"], {"mode": "trim", "min_count": 2}),
        (["-hm"], ["-ci2"], {"mode": "mask", "min_count": 2}),
    ],
)
def test_read_filtering(folder, before, after, options):
    run(folder, "kmc_tools", "-t1", "filter", *before, "a", "b.fq", *after, "theirs.fq")
    done = ow.kmers.filter(
        folder / "a.kmers", folder / "b.fq", folder / "ours.fq", force=True, **options
    )
    same = (folder / "ours.fq").read_text() == (folder / "theirs.fq").read_text()
    assert same
    assert 0 < (done.changed or done.written) < READS


@pytest.mark.parametrize(("k", "canonical"), [(31, True), (45, False)])
def test_kff_in_both_directions(folder, tmp_path, k, canonical):
    (tmp_path / "a.fq").symlink_to(folder / "a.fq")
    table = ow.kmers.count(tmp_path / "a.fq", k, tmp_path / "table", canonical=canonical)
    counts = counts_of(table)
    table.dump(tmp_path / "ours.kff")
    same = kmc_counts(tmp_path, "ours.kff") == counts
    kmc(tmp_path, "a", k, "-okff", *["-b"] * (not canonical))
    theirs = ow.kmers.load(tmp_path / "a.kff", tmp_path / "theirs")
    same &= counts_of(theirs) == counts
    # A merge is right only if our file is truly in order.
    run(tmp_path, "kmc_tools", "-t2", "simple", "ours.kff", "a.kff", "intersect", "both", "-okff")
    same &= counts_of(ow.kmers.load(tmp_path / "both.kff", tmp_path / "both")) == counts
    assert same
    assert theirs.stats() == table.stats()


def test_dumps_and_look_ups(folder):
    table = ow.kmers.open(folder / "a.kmers")
    run(folder, "jellyfish", "count", "-m31", "-s1M", "-C", "-o", "a.jf", "a.fq")
    run(folder, "jellyfish", "dump", "-o", "records", "a.jf")
    run(folder, "jellyfish", "dump", "-c", "-o", "columns", "a.jf")
    counts = kmc_counts(folder, "a")
    for name in "dumped", "records", "columns":
        same = counts_of(ow.kmers.load(folder / name, folder / f"{name}.kmers")) == counts
        assert same, name
    rows = [x.split() for x in run(folder, "jellyfish", "query", "-s", "b.fq", "a.jf").splitlines()]
    table.query_sequences(folder / "b.fq", folder / "ours")
    ours = [int(n) for n in (folder / "ours").read_text().split()[1::2]]
    same = ours == table[[kmer for kmer, _ in rows]].tolist() == [int(n) for _, n in rows]
    assert same
