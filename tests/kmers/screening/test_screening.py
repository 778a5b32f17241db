"""`gather` and `search`, against plain sets of k-mers."""

import random
from statistics import median

import pytest

import naive
import omicwb as ow
from omicwb.cli import main
from omicwb.kmers.counting import small_sketches
from omicwb.kmers.screening import gather
from support import TINY, dna, fasta, sizes

K = 21


def mutated(text, changes, seed=0):
    letters, chance = list(text), random.Random(seed)
    for at in chance.sample(range(len(text)), changes):
        letters[at] = chance.choice("ACGT".replace(letters[at], ""))
    return "".join(letters)


def write(folder, sequences_by_name):
    for name, sequences in sequences_by_name.items():
        (folder / f"{name}.fa").write_bytes(fasta(sequences))
    return [folder / f"{name}.fa" for name in sequences_by_name]


def naive_gather(sample, references, least):
    free = set(sample)
    while True:
        name = max(references, key=lambda x: (len(free & references[x]), -len(references[x])))
        shared, assigned = references[name] & set(sample), references[name] & free
        if len(assigned) < least:
            return
        free -= assigned
        counts = [sample[kmer] for kmer in assigned]
        share = len(shared) / len(references[name])
        measures = share, share ** (1 / K), median(counts), sum(counts) / sum(sample.values())
        yield name, len(shared), len(assigned), *measures


def rows_of(findings):
    return [pytest.approx(tuple(row.values())) for row in findings.to_arrow().to_pylist()]


@pytest.mark.parametrize(("seed", "scaled"), [(0, 1), (1, 3), (2, 2)])
def test_gather(tmp_path, seed, scaled, monkeypatch):
    monkeypatch.setattr(gather, "REFERENCES_PER_TASK", 4)
    monkeypatch.setattr(small_sketches, "MOST_TEXT_BYTES", 3000)  # which only one sample exceeds
    chance = random.Random(seed)
    stretches = [dna(150 + 10 * number, number) for number in range(12)]
    genomes = {f"g{x}": [mutated("".join(chance.sample(stretches, 4)), 3, x)] for x in range(9)}
    samples = {
        "gut": genomes["g0"] * 5 + genomes["g1"] * 2 + [mutated(genomes["g2"][0], 9)],
        "soil": genomes["g3"] + stretches[:3],
        "blank": [],
    }
    known = {x: set(naive.sketch(naive.count(y, K), scaled)) for x, y in genomes.items()}
    expected = [
        (name, *row)
        for name, reads in samples.items()
        for row in naive_gather(naive.sketch(naive.count(reads, K), scaled), known, 10)
    ]
    assert len(expected) > 3
    options = {"scaled": scaled, "min_shared": 10}
    files, references = write(tmp_path, samples), write(tmp_path, genomes)
    assert rows_of(ow.kmers.gather(files, references, k=K, **options)) == expected
    whole = ow.kmers.count_samples(files, K, tmp_path / "set", by="name", ordering="signature")
    assert rows_of(ow.kmers.gather(whole, references, **options)) == expected


def naive_search(genes, counts, k, least):
    rows = []
    for number, gene in enumerate(genes):
        kmers = {at: naive.count([gene[at : at + k]], k) for at in range(len(gene) - k + 1)}
        along = {at: counts.get(min(kmer), 0) for at, kmer in kmers.items() if kmer}
        found = {at: count for at, count in along.items() if count}
        if found and len(found) / len(along) >= least:
            covered = len({at + i for at in found for i in range(k)}) / len(gene)
            measures = covered, len(found) / len(along), median(found.values())
            rows.append((f"r{number}", len(gene), *measures))
    return sorted(rows, key=lambda row: -row[3])


@pytest.mark.parametrize(("k", "least", "min_count"), [(21, 0.5, 1), (45, 0, 1), (21, 0, 2)])
def test_search(tmp_path, k, least, min_count):
    one, two = dna(300, 1), dna(400, 2)
    genes = [one, mutated(one, 2), "ACGT", f"{two[:200]}N{two[201:]}".lower(), dna(99, 3), two * 2]
    samples = {
        "ana": [dna(500, 4) + one, naive.reverse_complement(one[50:]), two[:150]],
        "ben": [mutated(two, 3), two[100:], dna(900, 5)],
        "cyd": [],
    }
    expected = []
    for name, reads in samples.items():
        counts = {x: n for x, n in naive.count(reads, k).items() if n >= min_count}
        expected += [(name, *row) for row in naive_search(genes, counts, k, least)]
    assert len(expected) > 3
    [file], (ana, *others) = write(tmp_path, {"genes": genes}), write(tmp_path, samples)
    with sizes(**TINY):
        table = ow.kmers.count(ana, k, tmp_path / "ana.kmers", ordering="lexicographic")
        found = ow.kmers.search(file, table, others, min_containment=least, min_count=min_count)
    assert (rows_of(found), found.samples) == (expected, list(samples))


def test_search_leaves_other_parts_unread(tmp_path):
    genome = dna(5000)
    gene, sample = write(tmp_path, {"gene": [genome[:K]], "sample": [genome]})
    with sizes(**TINY):
        table = ow.kmers.count(sample, K, tmp_path / "table")
    place = naive.place(min(naive.count([genome[:K]], K)))
    assert len(table.files) > 2
    for file, (first, last) in zip(table.files, table.ranges(), strict=True):
        if not first <= place <= last:
            (tmp_path / file).write_bytes(b"")
    assert rows_of(ow.kmers.search(gene, table)) == [("table", "r0", K, 1, 1, 1)]


def test_empty_answers_are_explained(tmp_path, caplog):
    gene = dna(300)
    genes, genome, blank = write(tmp_path, {"g": [gene], "s": [gene + dna(3000, 1)], "blank": []})
    assert not rows_of(ow.kmers.search(genome, genes))
    assert "None of the genes (r0) is in g." in caplog.text
    ow.kmers.compare(genome, blank, scaled=2)
    assert "The sketch of blank is empty" in caplog.text


def test_on_workers_and_s3(tmp_path, client, bucket):
    a, b = dna(2000, 1), dna(1000, 2)
    sample, *references = write(tmp_path, {"sample": [a, b, b], "a": [a], "b": [b]})
    options = {"scratch": tmp_path}
    sketches = ow.kmers.count_samples(
        references, K, f"{bucket}/set", by="name", scaled=4, **options
    )
    found = ow.kmers.gather(sample, f"{bucket}/set", **options).to_pandas()
    assert found[["reference", "shared", "depth"]].to_numpy().tolist() == [
        ["a", len(sketches["a"]), 1],
        ["b", len(sketches["b"]), 2],
    ]
    ow.kmers.count(sample, K, f"{bucket}/sample.kmers", **options)
    found = ow.kmers.search(references[1], f"{bucket}/*.kmers", **options)
    assert rows_of(found) == [("sample", "r0", 1000, 1, 1, 2)]


def test_commands_take_sheets_and_save_to_a_lake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"reads": [dna(500)] * 3, "plasmid": [dna(500)]})
    (tmp_path / "sheet.csv").write_text("sample,r1\nana,reads.fa\n")
    for command in "gather", "search":
        words = f"{command} plasmid.fa --samples sheet.csv --lake lake --save project.{command}"
        assert main(["kmers", *words.split()]) == 0
        rows = ow.Lake("lake").sql(f"SELECT sample, depth FROM project.{command}").df()
        assert rows.to_numpy().tolist() == [["ana", 3]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("gather a.fa", "at least one reference"),
        ("gather a.fa missing.fa", "missing.fa"),
        ("gather a.fa notes.txt", "notes.txt, line 1: not FASTA"),
        ("gather a.fa .", "as in './*'"),
        ("gather a.fa reads.fq", "reads.fq holds reads, but is among the references"),
        ("compare sheet.csv", "give a sheet with --samples"),
        ("search a.fa", "at least one sample"),
        ("search reads.fq a.fa", "give the genes first"),
        ("search protein.fa a.fa", "holds proteins"),
        ("search a.fa a.fa --min-containment 80", "from 0 to 1"),
        ("compare a.fa protein.fa", "holds proteins"),
        ("compare a.fa reads.fq --tree tree.txt", ".nwk"),
    ],
)
def test_slips(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"a": [dna(500)], "protein": ["MKLEPQFI" * 20]})
    (tmp_path / "sheet.csv").write_text("sample,r1\nana,a.fa\n")
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "reads.fq").write_text("@r\nACGT\n+\nIIII\n")
    assert main(["kmers", *words.split()]) in (1, 2)
    assert message in capsys.readouterr().err
