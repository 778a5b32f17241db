"""Lazy counts, set operations and `map_ranges`, as Dask collections, against the naive counter."""

import os
import pickle
import signal
from collections import Counter
from pathlib import Path

import dask
import dask.bag as db
import dask.dataframe as dd
import distributed
import numba
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from dask.utils import key_split
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
import omicwb as ow
import tables
from omicwb.kmers.counting import stages
from omicwb.lake.scratch.receipts import Receipt
from support import TINY, dna, fasta, fastq, reads, sizes
from tables import check

SEQUENCES = {"a": reads(90)[:60] + [dna(31)] * 600, "b": reads(90)[30:]}
A, B = (naive.count(sequences, 21) for sequences in SEQUENCES.values())
A_ONLY = tables.combine("subtract", "left", [A, B])
SMALL = {name: 4 * size for name, size in TINY.items()}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, sequences in SEQUENCES.items():
        Path(f"{name}.fa").write_bytes(fasta(sequences))
    with sizes(**SMALL):
        yield tmp_path


def lazy(name, output=None, **options):
    return ow.kmers.count(f"{name}.fa", 21, output, compute=False, **options)


def listing():
    return sorted(os.listdir())


def as_rows(kmers, *counts):
    return {"kmer": kmers} | {f"count{i}": column for i, column in enumerate(counts)}


def assert_aligned(frame, codec, *expected):
    kmers = codec.unpack(frame["kmer"]).tolist()
    assert sorted(kmers) == sorted(set().union(*expected))
    for i, counts in enumerate(expected):
        assert frame[f"count{i}"].tolist() == [counts.get(kmer, 0) for kmer in kmers]


@pytest.fixture
def counts_run(monkeypatch):
    """The scratch folder of each count that has split its input."""
    folders, split_pieces = set(), stages.split_pieces

    def watched(*args):
        folders.add(args[-1].folder)
        return split_pieces(*args)

    monkeypatch.setattr(stages, "split_pieces", watched)
    return folders


def test_building_computes_and_writes_nothing(here, counts_run):
    a, b = lazy("a", "a.kmers", scratch="."), lazy("b", scratch=".")
    saved = (a - b).save("rest.kmers", compute=False)
    collections = a, a | b, saved, ow.kmers.map_ranges(as_rows, a, b)
    assert all(map(dask.is_dask_collection, collections))
    optimized = dask.optimize(a, saved)
    assert "a.kmers - count(b.fa)" in repr(a - b)
    assert (listing(), counts_run) == (["a.fa", "b.fa"], set())
    check(optimized[1].compute(), A_ONLY)


@pytest.mark.parametrize("scheduler", ["threads", "sync"])
def test_common_work_runs_once(here, counts_run, scheduler):
    a, b = lazy("a", "a.kmers"), lazy("b")
    table, rest, size, both, frame = dask.compute(
        a,
        (lazy("a", "a.kmers") - b).save("rest.kmers", compute=False),
        dask.delayed(len)(a - lazy("b")),
        ow.kmers.union(a, b),
        ow.kmers.map_ranges(as_rows, a, b),
        scheduler=scheduler,
    )
    assert len(counts_run) == 2
    assert isinstance(table, ow.kmers.KmerTable)
    check(table, A)
    check(ow.kmers.open("rest.kmers"), A_ONLY)
    check(both, Counter(A) + Counter(B))
    assert (size, rest.path) == (len(A_ONLY), str(here / "rest.kmers"))
    assert_aligned(frame, a.codec, A, B)
    assert listing() == ["a.fa", "a.kmers", "b.fa", "rest.kmers"]


def test_splitting_and_counting_are_tasks_of_their_own(here, monkeypatch):
    running, steps, write = [], set(), Receipt.write

    def watched(receipt, content):
        steps.add((os.path.basename(receipt.prefix).split("_")[0], running[-1]))
        write(receipt, content)

    monkeypatch.setattr(Receipt, "write", watched)
    with (
        Callback(pretask=lambda key, *_: running.append(key)),
        sizes(**TINY | {"bucket_records": 20}),
    ):
        check(lazy("a", threads=3).compute(scheduler="sync"), A)
    tasks = Counter((step, key_split(key)) for step, key in steps)
    assert tasks["split", "reading"] == tasks["count", "counting"] == 3
    assert tasks["bucket", "balancing"]


def test_computing_again_finds_the_table_but_no_other_is_replaced(here, counts_run):
    a = lazy("a", "out")
    assert a.compute().provenance == a.compute().provenance
    assert len(counts_run) == 1
    with pytest.raises(ow.ConflictError, match="exists"):
        lazy("b", "out").compute()
    check(lazy("b", "out", force=True).compute(), B)


def test_two_copies_of_a_graph_may_run_at_once(here):
    a = lazy("a", "out")
    renamed = dask.delayed(len)(ow.kmers.map_ranges(as_rows, a))
    table, size = dask.compute(a, renamed, num_workers=4)
    check(table, A)
    assert (size, listing()) == (len(A), ["a.fa", "b.fa", "out"])


def test_persisted_and_stored_operands(here, counts_run):
    a, b = lazy("a").persist(), ow.kmers.count("b.fa", 21)
    Path("a.fa").unlink()
    check((a - b).compute(), A_ONLY)
    check(dask.persist(b & a)[0].where(1).compute(), Counter(A) & Counter(B))
    check((lazy("b") | a).save("both"), Counter(A) + Counter(B))
    check(pickle.loads(pickle.dumps(b - b)).compute(), {})
    assert ow.kmers.union(b).compute().path == b.path
    with pytest.raises(ow.UsageError, match=r"\.compute\(\)"):
        ow.kmers.filter(a, "b.fa", "kept.fa")


def test_results_keep_their_order_among_other_collections(here):
    bag, frame = db.from_sequence([1, 2]), dd.from_pandas(pd.DataFrame({"x": [3]}))
    a, numbers, b, total, seven = dask.compute(
        lazy("a"), bag, lazy("b"), frame.x.sum(), dask.delayed(7), scheduler="threads"
    )
    check(a, A)
    check(b, B)
    assert (numbers, total, seven) == ([1, 2], 3, 7)


@pytest.mark.parametrize("kind", ["bag", "frame", "dict"])
def test_sequences_from_a_users_collection(here, kind):
    sequences = SEQUENCES["b"]
    inputs = {
        "bag": db.from_sequence(sequences, npartitions=3).map(str.lower),
        "frame": dd.from_pandas(pd.DataFrame({"sequence": sequences}), npartitions=2),
        "dict": dict(enumerate(sequences)),
    }[kind]
    table = ow.kmers.count(inputs, 21, "out", compute=False)
    assert listing() == ["a.fa", "b.fa"]
    check(table.compute(), B)
    assert listing() == ["a.fa", "b.fa", "out"]


def test_a_failed_run_leaves_nothing(here):
    Path("b.fa").write_bytes(fastq(reads(90)) + b"@cut\nACGT\n+\n")
    with pytest.raises(ow.InputError, match=r"b\.fa"):
        lazy("b", "b.kmers").where(2).save("out", compute=False).compute()
    assert listing() == ["a.fa", "b.fa"]


def test_a_changed_file_and_a_pipe_are_refused(here):
    a = lazy("a", "out")
    Path("a.fa").write_bytes(fasta(reads(900)))
    with pytest.raises(ow.InputError, match="changed"):
        a.compute()
    assert listing() == ["a.fa", "b.fa"]
    with pytest.raises(ow.UsageError, match="pipe"):
        ow.kmers.count("-", 21, compute=False)


def test_a_file_that_cannot_be_split(here):
    Path("b.fa").write_bytes(fastq(SEQUENCES["b"], width=7))
    check(lazy("b").compute(), B)


def test_a_lost_spill_file_is_made_again(here):
    lost = []

    def lose(key, *_):
        if key_split(key) == "counting" and not lost:
            lost.extend(map(os.unlink, here.glob("_omicwb-*/*/split_*-*")))

    with Callback(pretask=lose):
        check(lazy("a", "out").compute(scheduler="sync"), A)
    assert lost


@pytest.mark.parametrize("orderings", [("frequency", "frequency"), ("lexicographic", "random")])
def test_unlike_orderings(here, orderings):
    a, b = (lazy(name, ordering=each) for name, each in zip("ab", orderings, strict=True))
    rest, frame = dask.compute(a - b, ow.kmers.map_ranges(as_rows, a, b))
    check(rest, A_ONLY)
    assert_aligned(frame, a.codec, A, B)
    assert_aligned(ow.kmers.map_ranges(as_rows, a.compute(), b.compute()).compute(), a.codec, A, B)


@settings(max_examples=12)
@given(tables.kinds, tables.chances, st.sampled_from([1, 3]))
def test_map_ranges_equals_the_naive_join(tmp_path_factory, kind, chance, threads):
    folder = tmp_path_factory.mktemp("ranges")
    (a, x), (b, y) = (tables.simulated(folder, chance, kind, name) for name in "ab")
    with tables.shrunk(chance), pytest.MonkeyPatch.context() as patch:
        patch.setattr("omicwb.kmers.range_mapping.MEMORY_PER_COUNT", chance.choice([64, 1 << 20]))
        frame = ow.kmers.map_ranges(as_rows, a, b.path, a - b, threads=threads).compute()
    assert_aligned(frame, a.codec, x, y, tables.combine("subtract", "left", [x, y]))


@numba.njit
def shared_kmers(kmers, first, second):
    shared = 0
    for i in range(len(kmers)):
        shared += first[i] > 0 and second[i] > 0
    return shared


@pytest.mark.parametrize(
    ("function", "meta", "column"),
    [
        (shared_kmers, None, "value"),
        (shared_kmers, {"shared": "int64"}, "shared"),
        (lambda kmers, a, b: a * b > 0, ("shared", "bool"), "shared"),
        (lambda kmers, a, b: {"n": len(kmers), "both": (a * b > 0).sum()}, None, "both"),
        (lambda kmers, a, b: (len(kmers), (a * b > 0).sum()), None, 1),
        (lambda kmers, a, b: pd.DataFrame({"one": np.ones((a * b > 0).sum())}), None, "one"),
    ],
)
def test_what_a_function_may_return(here, function, meta, column):
    frame = ow.kmers.map_ranges(function, lazy("a"), lazy("b"), meta=meta)
    assert frame[column].sum().compute() == len(A.keys() & B.keys())


def test_a_bad_function_is_refused(here):
    with pytest.raises(ow.UsageError, match="function first"):
        ow.kmers.map_ranges(lazy("a"), lazy("b"))
    with pytest.raises(ow.UsageError, match="2 arrays of counts"):
        ow.kmers.map_ranges(lambda kmers, counts: 0, lazy("a"), lazy("b"))


class TestOnWorkerProcesses:
    @pytest.fixture(scope="class")
    @classmethod
    def workers(cls, s3_server):
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with (
            distributed.LocalCluster(n_workers=2, **options) as cluster,
            cluster.get_client() as client,
        ):
            yield client

    def test_on_disk_and_s3(self, workers, here, bucket):
        a, b = lazy("a", f"{bucket}/a.kmers"), lazy("b").persist()
        rest = workers.compute((a - b).save(f"{bucket}/rest.kmers", compute=False))
        frame = ow.kmers.map_ranges(
            lambda kmers, x, y: {"kmer": kmers, "count0": x, "count1": y}, a, b
        )
        check(rest.result(), A_ONLY)
        assert_aligned(frame.compute(), a.codec, A, B)
        assert dask.delayed(len)(a - b).compute() == len(A_ONLY)
        check((b | lazy("b")).save("twice"), Counter(B) + Counter(B))

    def test_a_worker_is_killed(self, workers, here):
        flag = here / "killed"

        def arm():
            from omicwb.lake.scratch.receipts import Receipt

            write = Receipt.write

            def fatal(receipt, content):
                if "/count_" in receipt.prefix and not flag.exists():
                    flag.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                write(receipt, content)

            Receipt.write = fatal

        workers.run(arm)
        table = lazy("a", "out").compute()
        table.verify()
        check(table, A)
        assert flag.exists()
