"""Set operations, and the walk over tables that they stand on."""

import functools
import operator
import random
from collections import Counter
from dataclasses import replace
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
import omicwb as ow
import tables
from omicwb.cli import main
from omicwb.clusters import local_processes
from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.jobs import scheduler
from omicwb.kmers.model.rows import Rows, read_parts
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.scan import aligned_ranges
from omicwb.kmers.scan.aligned_ranges import plan_walks
from omicwb.kmers.shuffle import repartition
from omicwb.kmers.shuffle.table_writer import TableWriter
from omicwb.lake.store.parts import Destination
from support import ROOT, TINY, count_bytes, dna, fasta, reads, sizes
from tables import check, from_counts, simulated

STEPS = [
    (operation, rule)
    for operation in ("union", "intersect", "subtract")
    for rule in (tables.RULES if operation != "subtract" else ["left", "diff"])
]
DNA = {"k": 21, "alphabet": "dna", "canonical": True}


def random_expression(chance, operands, depth):
    if not depth:
        return chance.choice(operands)
    operation, rule = chance.choice(STEPS)
    terms = [
        random_expression(chance, operands, chance.randrange(depth))
        for _ in range(chance.randint(2, 4))
    ]
    expression = getattr(ow.kmers, operation)(*(table for table, _ in terms), rule=rule)
    counts = tables.combine(operation, rule, [counts for _, counts in terms])
    if chance.random() < 0.3:
        least, most = chance.choice([(2, 99), (1, 2), (3, 8)])
        expression = expression.where(least, most)
        counts = {kmer: n for kmer, n in counts.items() if least <= n <= most}
    return expression, counts


@settings(max_examples=30)
@given(tables.kinds, tables.chances, st.sampled_from([1, 3]))
def test_any_expression_equals_the_naive_result(tmp_path_factory, kind, chance, threads):
    folder = tmp_path_factory.mktemp("sets")
    operands = [simulated(folder, chance, kind, name) for name in "abcd"]
    for depth in 1, 3:
        expression, counts = random_expression(chance, operands, depth)
        with tables.shrunk(chance), mock.patch.object(repartition, "place_rows") as shuffle:
            check(expression.save(folder / "out", force=True, threads=threads), counts)
        shuffle.assert_not_called()


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("three"), []
    for i, name in enumerate("abc"):
        sequences = reads(90)[20 * i : 50 + 20 * i]
        with sizes(**{name: size * (i + 1) for name, size in TINY.items()}):
            made.append(
                (count_bytes(folder, fasta(sequences), 21, name), naive.count(sequences, 21))
            )
    return made


@pytest.mark.parametrize(("operation", "rule"), STEPS)
def test_each_command_and_rule(three, tmp_path, operation, rule):
    paths = [table.path for table, _ in three]
    assert main(["kmers", operation, *paths, "--rule", rule, "-o", f"{tmp_path}/out"]) == 0
    counts = tables.combine(operation, rule, [counts for _, counts in three])
    assert counts
    check(ow.kmers.open(tmp_path / "out"), counts)


def test_operators_have_the_usual_rules_and_read_nothing(three, tmp_path):
    (a, x), (b, y), (c, z) = three
    with mock.patch("omicwb.lake.store.table.PartFile.open") as opened:
        expression = ((a | b) & c) - a.where(min_count=3)
        assert f"{a.path}.where(min_count=3)" in repr(expression)
    opened.assert_not_called()
    shared = tables.combine("intersect", "min", [tables.combine("union", "sum", [x, y]), z])
    table = expression.save(tmp_path / "out")
    check(table, {kmer: n for kmer, n in shared.items() if x.get(kmer, 0) < 3})
    assert table.provenance["parameters"]["expression"] == str(expression)
    with pytest.raises(AttributeError, match=r"call \.save"):
        expression.stats()
    with pytest.raises(TypeError):
        a | "b.kmers"


def test_a_long_chain_is_one_operation(tmp_path):
    table = from_counts(tmp_path, "one", {"AAC": 2})
    check(functools.reduce(operator.or_, [table] * 400).save(tmp_path / "out"), {"AAC": 800})
    with pytest.raises(ow.UsageError, match="nested over 100 deep"):
        functools.reduce(lambda whole, _: (whole | table) & table, range(60), table)


def test_a_table_can_be_replaced_by_a_result_made_from_it(tmp_path):
    table = from_counts(tmp_path, "one", {"AAC": 2, "ACC": 5000, "AGC": 1})
    with pytest.raises(ow.ConflictError):
        table.where(2).save(table.path)
    assert main(["kmers", "where", table.path, "--min-count=2", "-o", table.path, "--force"]) == 0
    check(ow.kmers.open(table.path), {"AAC": 2, "ACC": 5000})


def test_a_sum_past_63_bits_is_refused(tmp_path):
    table = from_counts(tmp_path, "one", {"AAC": 2**62})
    for expression in table | table, table.intersect(table, rule="sum"):
        with pytest.raises(ow.InputError, match=r"2\^63"):
            expression.save(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"k": 20}, "differ in k: .*a.kmers is k=21, and .*input.kmers is k=20"),
        (
            {"k": 21, "canonical": False},
            "differ in strandedness: .* is canonical, .* not canonical",
        ),
        ({"k": 21, "alphabet": "protein"}, "differ in alphabet: .* is dna, .* is protein"),
    ],
)
def test_unlike_tables_are_refused_at_once(three, tmp_path, other, message):
    with pytest.raises(ow.UsageError, match=message):
        three[0][0] - count_bytes(tmp_path, fasta([dna(60)]), **other)


def test_no_first_table_is_refused(three):
    with pytest.raises(ow.UsageError, match="no table"):
        ow.kmers.union([])
    with pytest.raises(ow.UsageError, match="no table"):
        ow.kmers.subtract([], three[0][0])
    with pytest.raises(ow.UsageError, match="the table to subtract from"):
        ow.kmers.subtract(ROOT / "tests/format-1/set")


def test_bad_usage(three, tmp_path, capsys):
    table = three[0][0]
    with pytest.raises(ow.UsageError, match="left or diff for subtract"):
        table.subtract(table, rule="sum")
    with pytest.raises(ow.UsageError, match="--max-count"):
        table.where(5, 4)
    assert main(["kmers", "union", table.path, "-o", f"{tmp_path}/out"]) == 2
    assert "two tables" in capsys.readouterr().err


def test_another_ordering_is_repartitioned_only_when_it_must_be(three, tmp_path):
    (a, x), sequences = three[0], reads(70)[30:]
    y = naive.count(sequences, 21)
    with sizes(**TINY):
        b = count_bytes(tmp_path, fasta(sequences), 21, ordering="frequency")
        both = (b | a).save(tmp_path / "both")
        with mock.patch.object(repartition, "place_rows") as shuffle:
            twice = (b | b).save(tmp_path / "twice")
    check(both, tables.combine("union", "sum", [x, y]))
    check(twice, {kmer: 2 * n for kmer, n in y.items()})
    assert (both.spec, twice.spec, shuffle.called) == (a.spec, b.spec, False)
    assert b[list(y)].tolist() == list(y.values())
    assert ow.kmers.filter(b, tmp_path / "input", tmp_path / "kept.fa").written == 40
    assert not list(tmp_path.glob("_*"))


def test_rows_that_wait_to_be_written_keep_only_their_own_memory(tmp_path):
    spec, before = Spec(21, "dna", True), pa.total_allocated_bytes()
    with TableWriter(spec, Destination(str(tmp_path), "run", False), 0, 0) as out:
        for last in range(20):
            out.add(Rows.blank(spec, 1 << 18)[:0], last)
        assert pa.total_allocated_bytes() - before < 1 << 20


@pytest.mark.parametrize("held_rows", [20, 10**6])
def test_a_walk_gives_each_row_once_in_its_window(tmp_path, held_rows):
    chance = random.Random(3)
    made = [simulated(tmp_path, chance, DNA, f"t{i}") for i in range(12)]
    seen, first = [[] for _ in made], 0
    with sizes(**TINY):
        walks = plan_walks([table for table, _ in made], Runner.local(3))
    for walk in walks:
        assert walk.first == first
        for last, window in replace(walk, held_rows=held_rows):
            for rows, found in zip(window, seen, strict=True):
                assert all(first <= place <= last for place in rows.places().tolist())
                found += zip(*rows.to_arrow(False).to_pydict().values(), strict=True)
            assert sum(map(len, window)) < 3 * walk.window_rows
            first = last + 1
    assert (first, len(walks)) == (2**64, 3)
    assert [sorted(found) for found in seen] == [sorted(counts.items()) for _, counts in made]


def test_everything_runs_on_workers_and_s3(three, tmp_path, client, bucket):
    (a, x), (b, y), _ = three
    counts, sequences = tables.combine("subtract", "left", [x, y]), reads(90)
    (tmp_path / "reads.fa").write_bytes(fasta(sequences))
    with sizes(**{name: 8 * size for name, size in TINY.items()}):
        (a - b).save(f"{bucket}/rest").dump(f"{bucket}/rest.kff")
        table = ow.kmers.load(f"{bucket}/rest.kff", f"{bucket}/again")
        done = ow.kmers.filter(table, tmp_path / "reads.fa", f"{bucket}/kept.fa.gz")
    check(table, counts)
    assert table[list(x)].tolist() == [counts.get(kmer, 0) for kmer in x]
    kept = [sequence for sequence in sequences if any(tables.along(counts, sequence, DNA))]
    assert done.written == len(kept) < 90
    check(ow.kmers.count(f"{bucket}/kept.fa.gz", 21, tmp_path / "kept"), naive.count(kept, 21))


@pytest.mark.parametrize("stored", ["format-1/dna31", "format-1/dna45", "row-order/dna31"])
def test_stored_tables_join_with_or_without_a_row_order(tmp_path, stored):
    old, data = (
        ow.kmers.open(ROOT / "tests" / stored),
        (ROOT / "tests/format-1/input.fasta").read_bytes(),
    )
    counts = naive.count(naive.sequences_of(data), old.k, canonical=old.canonical)
    assert {rows.order for rows in read_parts(old.spec, old.parts)} == {
        12 if stored.startswith("row") else 0
    }
    with sizes(**TINY), mock.patch("omicwb.kmers.model.runs.RUN_ROWS", 16):
        new = count_bytes(tmp_path, data, old.k, canonical=old.canonical)
        check((old | new).save(tmp_path / "out"), {kmer: 2 * n for kmer, n in counts.items()})


def test_long_walks_on_a_large_machine_run_in_processes(tmp_path, monkeypatch):
    counts = [Counter(naive.count([dna(300), dna(200, seed)], 21)) for seed in (1, 2)]
    a, b = (from_counts(tmp_path, name, each) for name, each in zip("ab", counts, strict=True))
    monkeypatch.setattr(local_processes, "LEAST_THREADS", 2)
    with mock.patch.object(scheduler, "host", wraps=scheduler.host) as host:
        (a | b).save(tmp_path / "short", threads=2)
        assert not host.called
        monkeypatch.setattr(aligned_ranges, "LEAST_PROCESS_ROWS", 0)
        check((a | b).save(tmp_path / "long", threads=2), counts[0] + counts[1])
        shared = ow.kmers.compare({"a": a, "b": b}, threads=2).shared
    assert shared.loc["a", "b"] == len(counts[0] & counts[1])
    assert host.call_count == 2
