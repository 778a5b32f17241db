"""SNP distances equal those of a naive search, and find what was planted."""

import gzip
import os
import random
from collections import Counter, defaultdict
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omicwb as ow
import support
from omicwb.cli import main
from omicwb.errors import InputError
from omicwb.kmers.samples import count_samples
from omicwb.kmers.variants import alignment, pair_sums, sites
from support import dna, fasta

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def other_strand(text):
    return text[::-1].translate(COMPLEMENT)


def naive_sites(sequences, k, min_count=1):
    """The middles that each pair of flanks has."""
    kmers = (text[at : at + k] for text in sequences for at in range(len(text) - k + 1))
    counts = Counter(min(x, other_strand(x)) for x in kmers if "N" not in x)
    middles = defaultdict(set)
    for kmer, count in counts.items():
        strands = kmer, other_strand(kmer)
        flanks, middle = min((x[: k // 2] + x[k // 2 + 1 :], x[k // 2]) for x in strands)
        if count >= min_count:
            middles[flanks].add(middle)
    return middles


def naive_columns(found):
    def letter(middles):
        return "N" if len(middles) > 1 else min(middles, default="-")

    return ["".join(letter(x.get(flanks, ())) for x in found) for flanks in set().union(*found)]


def naive_squares(columns):
    letters = np.array([list(column) for column in columns]).T
    called = ~np.isin(letters, ["N", "-"])
    both = called[:, None] & called
    return both.sum(axis=2), (both & (letters[:, None] != letters)).sum(axis=2)


def mutated(text, places, seed=0):
    chance, letters = random.Random(seed), list(text)
    for at in places:
        letters[at] = chance.choice("ACGT".replace(text[at], ""))
    return "".join(letters)


def tiled(text, depth, length=100):
    """Reads of both strands that hold each 31-mer `depth` times."""
    reads = [text[at : at + length] for at in range(0, len(text) - 30, length - 30)]
    return [other_strand(read) if copy % 2 else read for read in reads for copy in range(depth)]


def fastq(reads, score="I"):
    return support.fastq(reads, scores=score)


def write(folder, contents):
    for name, content in contents.items():
        (folder / name).write_bytes(fasta([content]) if isinstance(content, str) else content)
    return [folder / name for name in contents]


def rows_of(path):
    lines = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).splitlines()
    records = zip(lines[::2], lines[1::2], strict=True)
    return {title.split()[0][1:].decode(): letters.decode() for title, letters in records}


@pytest.mark.parametrize(("k", "samples"), [(5, 3), (9, 35), (31, 4), (33, 3)])
def test_distances_and_the_alignment_are_the_naive_ones(tmp_path, k, samples):
    """Short k-mers bring repeats and palindromes. Small sizes bring every edge."""
    chance, size = random.Random(k), 150 if k == 5 else 1500
    genomes = [dna(size, k)]
    for seed in range(1, samples):
        genomes.append(mutated(chance.choice(genomes), chance.sample(range(size), 8), seed))
    contigs = [
        [text[:60] + "N" + text[61:100], other_strand(text[chance.randrange(100, 130) :])]
        for text in genomes
    ]
    contigs[1].append(mutated(genomes[1][:80], [30]))
    paths = write(tmp_path, {f"s{i:02}.fa": fasta(x) for i, x in enumerate(contigs)})
    output = tmp_path / "sites.fa.gz"
    tables = ow.kmers.count_samples(paths, k, tmp_path / "set", by="name")
    options = {"alignment": output, "min_presence": 0.6, "min_overlap": 0}
    with (
        support.sizes(batch_records=500, least_task_records=1),
        mock.patch.object(sites, "CHUNK_RECORDS", 64),
        mock.patch.object(alignment, "STRIP_BYTES", 100),
    ):
        result = ow.kmers.snps(tables, **options)

    columns = naive_columns([naive_sites(x, k) for x in contigs])
    shared, snps = naive_squares(columns)
    assert snps.any()
    assert result.shared.to_numpy().tolist() == shared.tolist()
    assert result.snps.to_numpy().tolist() == snps.tolist()
    bases = {column: column.replace("N", "").replace("-", "") for column in columns}
    wanted = [x for x in columns if len(set(bases[x])) > 1 and len(bases[x]) >= 0.6 * samples]
    rows = rows_of(output)
    assert list(rows) == result.samples
    assert sorted(map("".join, zip(*rows.values(), strict=True))) == sorted(wanted)

    ow.kmers.snps(tables, threads=1, force=True, **options)
    assert rows_of(output) == rows


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(2, 100), st.integers(0, 300), st.integers(0, 99))
def test_pair_sums_are_a_product_of_matrices(samples, count, seed):
    chance = np.random.default_rng(seed)
    has = chance.random((count, samples)) < chance.choice([0, 0.03, 0.5, 0.97, 1], (count, 1))
    padded = np.pad(has, [(0, 0), (0, -samples % 32)])
    sets = np.packbits(padded, axis=1, bitorder="little").view(np.uint32)
    sums = pair_sums.new_sums(samples)
    with mock.patch.object(pair_sums, "MOST_BY_COLUMNS", 70):
        pair_sums.add_sets(sums, sets)
        pair_sums.add_sets(sums, sets[:5], -1)
    rest = has[5:].astype(int)
    assert (pair_sums.square_of(sums) == rest.T @ rest).all()


def test_palindromic_flanks_do_not_tell_the_strand(tmp_path):
    flank = dna(15)
    paths = write(tmp_path, {f"{x}.fa": flank + x + other_strand(flank) for x in "ATC"})
    assert ow.kmers.snps(paths).snps.loc["A", ["T", "C"]].tolist() == [0, 1]


def test_reads_lose_their_errors_and_their_mixed_sites(tmp_path):
    genome = dna(2000)
    strain = mutated(genome, [200, 500, 900])
    errors = tiled(mutated(strain, [1200]), 1)
    poor = fastq(tiled(mutated(strain, [1500]), 10), "#")
    paths = write(
        tmp_path,
        {
            "genome.fa": genome,
            "pair_R1.fq.gz": gzip.compress(fastq(tiled(strain, 2) + errors) + poor),
            "pair_R2.fq.gz": gzip.compress(fastq(tiled(strain, 2))),
            "deep.fa": fasta(tiled(strain, 100) + 6 * errors),
            "mixed.fq": fastq(tiled(strain, 10) + tiled(mutated(genome, [200]), 10)),
        },
    )
    result = ow.kmers.snps(paths, phred=33)
    assert result.min_counts == {"genome": 1, "pair": 4, "deep": 10, "mixed": 4}
    assert result.snps["genome"].to_dict() == {"genome": 0, "pair": 3, "deep": 3, "mixed": 1}
    assert result.shared.loc["pair", "deep"] == result.shared.loc["deep", "deep"] == 1970

    trusting = ow.kmers.snps(paths[:3], min_count=1, min_quality=0)
    assert trusting.shared.loc["pair", "pair"] == 1970 + 2 * (30 - 1)


def test_a_table_of_few_reads_is_not_taken_for_an_assembly(tmp_path):
    genome, reads = write(tmp_path, {"a.fa": dna(500), "b.fq": fastq(tiled(dna(500), 2))})
    table = ow.kmers.count(reads, 31, tmp_path / "b.kmers")
    with pytest.raises(InputError, match="b has no 31-mer that was read 4 times"):
        ow.kmers.snps(genome, table)


def test_the_repeats_of_an_assembly_are_not_taken_for_depth(tmp_path):
    repeats = [
        dna(30 + 2000 // copies, copies) for copies in (2, 4, 8, 16, 32) for _ in range(copies)
    ]
    genome = dna(4000)
    contents = {"a.fa": [genome, *repeats], "b.fa": [mutated(genome, [99]), *repeats]}
    contents["tandem.fa"] = [genome + dna(100, 1) * 200]
    result = ow.kmers.snps(write(tmp_path, {x: fasta(y) for x, y in contents.items()}))
    assert set(result.min_counts.values()) == {1}
    assert result.snps["b"].tolist() == [1, 0, 1]


def test_a_deep_plasmid_does_not_make_the_chromosome_an_error(tmp_path):
    genome = dna(8000)
    reads = fasta(tiled(mutated(genome, [99]), 5) + tiled(dna(100, 1), 1000))
    paths = write(tmp_path, {"a.fa": genome, "b.fa": reads})
    with pytest.raises(InputError, match="as from a plasmid"):
        ow.kmers.snps(paths)
    assert ow.kmers.snps(paths, min_count=4).snps.loc["a", "b"] == 1


def test_samples_that_share_little_do_not_pass_for_relatives(tmp_path, caplog):
    genome = dna(3000)
    genomes = {"a": genome, "most": genome[:2100], "piece": genome[:300], "other": dna(3000, 1)}
    paths = write(tmp_path, {f"{name}.fa": text for name, text in genomes.items()})
    result = ow.kmers.snps(paths)
    rows = result.to_arrow().to_pylist()
    assert {x["b"]: (x["snps"], x["shared"], x["overlap"]) for x in rows if x["a"] == "a"} == {
        "most": (0, 2070, 2070 / 2970),
        "piece": (None, 270, 270 / 2970),
        "other": (None, 0, 0),
    }
    assert "get no distance" in caplog.text and "more SNPs than can be seen" in caplog.text
    with pytest.raises(InputError, match="has no distance"):
        result.tree()
    lenient = ow.kmers.snps(paths, min_overlap=0).snps["a"]
    assert lenient["piece"] == 0 and lenient["other"] is pd.NA


def test_a_poor_sample_does_not_shorten_the_alignment_unseen(tmp_path, caplog):
    genome = dna(3000)
    genomes = {"a.fa": genome, "b.fa": mutated(genome, [100, 1000, 2000]), "c.fa": genome[:300]}
    paths = write(tmp_path, genomes)
    ow.kmers.snps(paths, alignment=tmp_path / "all.fa", min_presence=0.5)
    assert "The alignment" not in caplog.text
    ow.kmers.snps(paths, alignment=tmp_path / "few.fa")
    assert "only 1 sites, though two samples differ at 3" in caplog.text


def test_a_rerun_counts_only_the_samples_that_failed_or_changed(tmp_path):
    genome, scratch = dna(1000), tmp_path / "scratch"
    whole = gzip.compress(fasta([dna(200_000, 1), genome]))
    paths = write(tmp_path, {"a.fa": genome, "b.fa": genome, "c.fa.gz": whole[:-20]})
    with pytest.raises(InputError, match=r"c\.fa\.gz"):
        ow.kmers.snps(paths, scratch=scratch)
    mended = gzip.compress(fasta([genome]))
    write(tmp_path, {"b.fa": mutated(genome, [500]), "c.fa.gz": mended})
    with mock.patch.object(
        count_samples, "count_sources", wraps=count_samples.count_sources
    ) as spy:
        result = ow.kmers.snps(paths, scratch=scratch)
    names = [os.path.basename(call.args[0][0].name) for call in spy.call_args_list]
    assert sorted(names) == ["b.fa", "c.fa.gz"]
    assert result.snps["b"].tolist() == [1, 0, 1]
    assert not os.listdir(scratch)


def test_on_workers_and_s3(tmp_path, client, bucket):
    genome = dna(2000)
    paths = write(tmp_path, {"a.fa": genome, "b.fa": mutated(genome, [100, 900])})
    ow.kmers.count(paths[0], 31, f"{bucket}/a.kmers", scratch=tmp_path)
    output = tmp_path / "sites.fa"
    result = ow.kmers.snps(f"{bucket}/a.kmers", paths[1], alignment=output, scratch=bucket)
    assert result.snps.loc["a", "b"] == len(rows_of(output)["b"]) == 2


def test_the_command_with_a_sheet_a_tree_and_a_lake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    genome = dna(1000)
    write(tmp_path, {"a.fa": genome, "b.fq": fastq(tiled(mutated(genome, [100, 300]), 8))})
    (tmp_path / "sheet.csv").write_text("sample,r1\nward 1,a.fa\nward 2,b.fq\n")
    words = "snps --samples sheet.csv --alignment s.fa --tree t.nwk --lake lake --save project.snps"
    assert main(["kmers", *words.split(), "--phred", "33"]) == 0
    rows = ow.Lake("lake").sql("SELECT a, b, snps FROM project.snps").df()
    assert rows.to_numpy().tolist() == [["ward 1", "ward 2", 2]]
    assert list(rows_of(tmp_path / "s.fa")) == ["ward_1", "ward_2"]
    leaves = (tmp_path / "t.nwk").read_text().strip("();\n").split(",")
    assert sorted(leaves) == ["'ward 1':1", "'ward 2':1"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.fa", "two samples or more"),
        ("a.fa b.fa -k 30", "must be odd"),
        ("a.fa b.fa --min-overlap 80", "from 0 to 1"),
        ("a.fa b.fa --min-count 0", "--min-count"),
        ("a.fa b.fa --tree tree.txt", ".nwk"),
        ("a.fa --alignment b.fa empty.fa --force", "not this command's output"),
        ("a.fa empty.fa", "empty has no 31-mers"),
        ("a.fa protein.fa", "holds proteins"),
        ("a.fa notes.txt", "notes.txt, line 1: not FASTA"),
        ("--samples both.csv", "both an assembly and reads"),
    ],
)
def test_slips(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"a.fa": dna(500), "b.fa": dna(500), "protein.fa": "MKLEPQFI" * 20})
    write(tmp_path, {"empty.fa": b"", "notes.txt": b"hello", "r.fq": fastq([dna(99)])})
    (tmp_path / "both.csv").write_text("sample,r1\na,a.fa\na,r.fq\nb,b.fa\n")
    assert main(["kmers", "snps", *words.split(), "--scratch", "."]) in (1, 2)
    assert message in capsys.readouterr().err
