"""Reads kept, dropped, trimmed and masked."""

import gzip
import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

import naive
import omicwb as ow
import tables
from omicwb.cli import main
from omicwb.clusters.graphs.runner import Graph
from omicwb.kmers.model.rows import list_groups
from support import TINY, cli, count_bytes, damaging, dna, fasta, fastq, reads, sizes

choices = st.one_of(
    st.fixed_dictionaries(
        {
            "mode": st.sampled_from(["keep", "drop"]),
            "min_hits": st.sampled_from([1, 2, 20]),
            "min_fraction": st.sampled_from([0, 0.5, 1]),
            "both": st.booleans(),
        }
    ),
    st.fixed_dictionaries({"mode": st.sampled_from(["trim", "mask"]), "present": st.booleans()}),
)


def naive_filter(mates, counts, kind, mode, min_hits=1, min_fraction=0, both=False, present=False):
    """The sequences to write for a read or a pair, or None."""
    k, hits = kind["k"], [[n > 0 for n in tables.along(counts, x, kind)] for x in mates]
    if mode in ("keep", "drop"):
        matches = [sum(h) >= min_hits and sum(h) / len(h) >= min_fraction for h in hits]
        return mates if (all if both else any)(matches) == (mode == "keep") else None
    changed = []
    for text, found in zip(mates, hits, strict=True):
        bad = [at for at, hit in enumerate(found) if hit == present]
        if mode == "mask":
            for at in bad:
                text = text[:at] + ("N" if kind["alphabet"] == "dna" else "X") * k + text[at + k :]
        elif present:
            text = text[: bad[0]] if bad else text
        else:
            good = bad[0] if bad else len(found)
            text = text[: good + k - 1] if good else ""
        changed.append(text)
    return changed if mode == "mask" or all(changed) else None


def record(number, mate, sequence, scores):
    if scores is None:
        return f">r{number}/{mate} a\tb\n{sequence}\n"
    return f"@r{number}/{mate} a\tb\n{sequence}\n+\n{scores[number % 50 :][: len(sequence)]}\n"


@settings(max_examples=40)
@given(tables.kinds, tables.chances, choices, st.sampled_from([1, 2]), st.sampled_from([1, 2]))
def test_every_mode_equals_the_naive_filter(tmp_path_factory, kind, chance, choice, mates, least):
    folder = tmp_path_factory.mktemp("filter")
    table, counts = tables.simulated(folder, chance, kind)
    counts = {kmer: n for kmer, n in counts.items() if n >= least}
    sequences = tables.related(chance, kind, 25)
    pairs = [[x, chance.choice(sequences)][:mates] for x in sequences]
    scores = chance.choice([None, dna(300, 0, "@+I>5#")])
    inputs = [folder / f"in{mate}" for mate in range(mates)]
    outputs = [folder / f"out{mate}{chance.choice(['', '.gz', '.zst'])}" for mate in range(mates)]
    for mate, path in enumerate(inputs):
        path.write_text("".join(record(i, mate + 1, x[mate], scores) for i, x in enumerate(pairs)))
    with tables.shrunk(chance):
        done = ow.kmers.filter(table, inputs, outputs, min_count=least, threads=1, **choice)
    kept = {
        i: x for i, pair in enumerate(pairs) if (x := naive_filter(pair, counts, kind, **choice))
    }
    for mate, path in enumerate(outputs):
        with xopen(path, threads=0) as file:
            assert file.read() == "".join(
                record(i, mate + 1, x[mate], scores) for i, x in kept.items()
            )
    assert (done.reads, done.written) == (mates * len(pairs), mates * len(kept))
    differ = sum(a != b for i, x in kept.items() for a, b in zip(x, pairs[i], strict=True))
    assert done.changed == differ or (choice["mode"] == "mask" and done.changed > differ)
    assert not list(folder.glob("_*"))


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mixed = [x for pair in zip(reads(20), reads(20, seed=1), strict=True) for x in pair]
    (tmp_path / "r1.fq").write_bytes(fastq(mixed))
    (tmp_path / "r2.fq").write_bytes(fastq(reads(40, seed=2)))
    return count_bytes(tmp_path, fasta([dna(3000)]), 21, "host")


def titles(text):
    return [int(line[2:]) for line in text.splitlines()[::4]]


def test_host_removal_keeps_pairs_together(host, tmp_path):
    for mate in 1, 2:
        (tmp_path / f"lane{mate}.fq").write_bytes((tmp_path / f"r{mate}.fq").read_bytes())
    args = "r1.fq r2.fq lane1.fq lane2.fq --mode drop -o 1.fq.gz -o 2.fq"
    assert main(["kmers", "filter", host.path, *args.split()]) == 0
    one = gzip.decompress((tmp_path / "1.fq.gz").read_bytes()).decode()
    assert titles(one) == titles((tmp_path / "2.fq").read_text()) == [*range(1, 40, 2)] * 2


@pytest.mark.parametrize("piece_bytes", [300, 1100, 10**6])
def test_mates_in_one_file_stay_together(host, tmp_path, piece_bytes):
    ours, other = reads(1)[0], dna(100, 9)
    names = ["a/1", "a/2", "orphan", "b x", "b y", "s.1", "s.2", *["same"] * 9, "c", "c"] * 3
    matching = {0, 4, 5, 7, 15}
    texts = [f">{x}\n{ours if i % 18 in matching else other}\n" for i, x in enumerate(names)]
    (tmp_path / "mixed.fa").write_text("".join(texts))
    with sizes(piece_bytes=piece_bytes, block_bytes=50):
        ow.kmers.filter(host, "mixed.fa", "out.fa", mode="drop")
    kept = [text for i, text in enumerate(texts) if i % 18 not in matching | {1, 3}]
    assert (tmp_path / "out.fa").read_text() == "".join(kept)


def test_mates_numbered_by_fastq_dump_stay_together(host, tmp_path):
    texts = [dna(100, 9), reads(1)[0], dna(100, 8), dna(100, 7)]
    records = [f">SRR1.{1 + i // 2}.{1 + i % 2} x\n{text}\n" for i, text in enumerate(texts)]
    (tmp_path / "sra.fa").write_text("".join(records))
    ow.kmers.filter(host, "sra.fa", "out.fa", mode="drop")
    assert (tmp_path / "out.fa").read_text() == "".join(records[2:])


def test_every_task_can_run_twice(host, tmp_path, monkeypatch):
    add = Graph.add

    def add_twice(graph, function, *args):
        return add(graph, lambda *given: [function(*given), function(*given)][0], *args)

    monkeypatch.setattr(Graph, "add", add_twice)
    with sizes(**TINY):
        host.dump("dump")
        copy = (ow.kmers.load("dump", "copy") & host).save("both")
        ow.kmers.filter(copy, "r1.fq", "out.fq")
    assert copy.stats() == host.stats()
    assert titles((tmp_path / "out.fq").read_text()) == [*range(0, 40, 2)]


@pytest.mark.parametrize(("threads", "most_rounds"), [(1, 1), (2, 2)])
def test_rounds_come_out_in_order_and_leave_scratch(host, tmp_path, threads, most_rounds):
    mixed = [x for pair in zip(reads(200), reads(200, seed=1), strict=True) for x in pair]
    (tmp_path / "many.fq").write_bytes(fastq(mixed))
    held = []

    class Watching(io.BytesIO):
        def write(self, data):
            held.append(sorted(path.name for path in tmp_path.glob("scratch/*/round-*")))
            return super().write(data)

    with sizes(piece_bytes=1000, block_bytes=200):
        ow.kmers.filter(host, "many.fq", out := Watching(), threads=threads, scratch="scratch")
    assert titles(out.getvalue().decode()) == [*range(0, 400, 2)]
    assert len({name for names in held for name in names}) > 3
    assert max(map(len, held)) == most_rounds


def test_from_a_pipe_to_a_pipe(host, tmp_path):
    text = gzip.compress((tmp_path / "r1.fq").read_bytes())
    assert titles(cli("kmers", "filter", host.path, "-", input=text).stdout) == [*range(0, 40, 2)]


def test_a_set_of_samples_stands_for_their_sum(host, tmp_path):
    (tmp_path / "a.fa").write_bytes(fasta([dna(3000)]))
    (tmp_path / "b.fa").write_bytes(fasta([dna(3000), dna(3000, 1)]))
    (tmp_path / "sheet.csv").write_text("sample,r1\na,a.fa\nb,b.fa\n")
    assert main(["kmers", "count", "--samples", "sheet.csv", "-k21", "-o", "set"]) == 0
    assert ow.kmers.filter("set", "r1.fq", "all.fq").written == 40
    assert ow.kmers.filter("set", "r1.fq", "twice.fq", min_count=2).written == 20
    ow.kmers.filter(ow.kmers.union("set") - host, "r1.fq", "rest.fq")
    assert titles((tmp_path / "rest.fq").read_text()) == [*range(1, 40, 2)]


def test_one_minimizer_can_fill_the_reads_and_span_row_groups(tmp_path):
    chance, kind = random.Random(1), {"k": 31, "alphabet": "dna"}
    # This m-mer ranks below nearly all others.
    mmers = (min(x := dna(13, i), naive.reverse_complement(x)) for i in range(3000))
    core = min(mmers, key=lambda x: (naive.pack(x) ^ 0xA5C3965A) * 0x9E3779B1 % 2**32)
    sequences = [dna(18, chance.random()) + core + dna(18, chance.random()) for _ in range(400)]
    (tmp_path / "reads.fa").write_bytes(fasta(sequences))
    with sizes(**TINY):
        table = count_bytes(tmp_path, fasta(sequences[:200:2]), **kind)
        both = (table | table).save(tmp_path / "both")
    groups = [group for file in both.parts for group in list_groups(file)]
    assert sum(group.first >> 32 == group.last >> 32 for group in groups) > 2
    with sizes(**TINY | {"piece_bytes": 10**5}):
        ow.kmers.filter(both, tmp_path / "reads.fa", tmp_path / "kept.fa", min_fraction=1)
        both.query_sequences(tmp_path / "reads.fa", tmp_path / "counts")
    assert (tmp_path / "kept.fa").read_text().split()[2::3] == sequences[:200:2]
    counts = naive.count(sequences[:200:2] * 2, **kind)
    expected = [str(n) for sequence in sequences for n in tables.along(counts, sequence, kind)]
    assert (tmp_path / "counts").read_text().split()[1::2] == expected


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        ("r1.fq r2.fq -o out", 2, "start with the same read name"),
        ("r1.fq proteins.fa r2.fq -o out", 2, "r1.fq and r2.fq start with the same"),
        ("r1.fq -o out.bam", 2, "written as FASTQ or FASTA"),
        ("r1.fq -o out -o out2", 2, "two outputs are for pairs"),
        ("r1.fq r2.fq -o out -o ./out", 2, "two different ones"),
        ("r1.fq r2.fq -o out -o OUT", 2, "two different ones"),
        ("r1.fq -o r1.fq --force", 2, "both an input and an output"),
        ("r1.fq -o r2.fq", 1, "r2.fq exists"),
        ("r1.fq -o notes --force", 1, "not this command's output"),
        ("r1.fq short.fq -o out -o out2", 1, "short.fq ends after 39 records"),
        ("r1.fq other.fq -o out -o out2", 1, "record 8 is r7 in r1.fq, but r6 in other.fq"),
        ("r1.fq genome.fa -o out", 1, "not both FASTQ or both FASTA"),
        ("cut.fq -o out", 1, "the file ends inside this record"),
        ("proteins.fa -o out", 1, "holds proteins"),
        ("r1.fq --mode trim --min-hits 3", 2, "are for --mode keep or drop"),
        ("r1.fq --present", 2, "is for --mode trim or mask"),
        ("r1.fq --min-fraction 50", 2, "from 0 to 1"),
    ],
)
def test_mistakes_are_named_and_change_nothing(host, tmp_path, capsys, args, status, message):
    text = (tmp_path / "r1.fq").read_bytes()
    made = {
        "short.fq": fastq(reads(39)),
        "other.fq": text.replace(b"@r7\n", b"@r6\n"),
        "cut.fq": text[:-20],
        "genome.fa": b">g\nACGT\n",
        "proteins.fa": b">p\nMEEPQSDPSVEPPLSQETFSDLWKLL\n",
        "notes": b"notes\n",
    }
    for name, data in made.items():
        (tmp_path / name).write_bytes(data)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    assert main(["kmers", "filter", host.path, *args.split()]) == status
    assert message in capsys.readouterr().err
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["^chunk-0$", "-trail$", "^answers-", "-out$"])
def test_damaged_scratch_is_never_written_out(tmp_path, name):
    table = count_bytes(tmp_path, fastq(reads(50)), 21)
    with damaging(name), pytest.raises(ow.StorageError, match=r"scratch file .* is damaged"):
        ow.kmers.filter(table, tmp_path / "input", tmp_path / "out.fq", mode="mask")
    assert not (tmp_path / "out.fq").exists()


def test_an_input_is_not_replaced_under_another_of_its_names(tmp_path):
    (tmp_path / "r1.fa").write_text(">a\nACGTACGT\n")
    if not (tmp_path / "R1.fa").exists():  # as it does on a Mac
        (tmp_path / "R1.fa").hardlink_to(tmp_path / "r1.fa")
    table = ow.kmers.count(tmp_path / "r1.fa", 5)
    with pytest.raises(ow.UsageError, match="both an input and an output"):
        ow.kmers.filter(table, tmp_path / "r1.fa", tmp_path / "R1.fa", force=True)
