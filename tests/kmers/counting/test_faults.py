"""Faults cost time and never data: each count here must equal a clean one."""

import contextlib
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
import omicwb as ow
import servers
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import spillfile
from omicwb.lake.fs import files
from omicwb.lake.scratch import temporary
from support import (
    COMMAND,
    ROOT,
    TINY,
    counts_of,
    dna,
    fasta,
    needs_root,
    program,
    reads,
    sizes,
    until,
)  # fmt: skip

SEQUENCES = reads(700) + [dna(31)] * 1500
EXPECTED = naive.count(SEQUENCES, 21)
EVERY_PHASE = TINY | {"piece_bytes": 1500, "least_task_records": 1500, "batch_records": 1500,
                      "bucket_records": 100}  # fmt: skip
PHASES = "split", "merge", "bucket", "count"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("reads.fa").write_bytes(fasta(SEQUENCES))
    return tmp_path


def count(k=21, **options):
    with sizes(**EVERY_PHASE):
        return ow.kmers.count("reads.fa", k, "out", **options)


def assert_clean(table, expected=EXPECTED):
    table.verify()
    assert counts_of(table) == expected
    assert sorted(map(str, Path(table.path).glob("*data*/*"))) == table.files
    assert sorted(os.listdir()) == ["out", "reads.fa"]


@contextlib.contextmanager
def watching(action=lambda step, done: None):
    """Calls `action` as each task is about to finish. Yields the tasks that did real work."""
    from omicwb.lake.scratch.receipts import Receipt

    write, finished = Receipt.write, []

    def watched(receipt, content):
        step = os.path.basename(receipt.prefix).split("_")[0]
        action(step, finished.count(step))
        write(receipt, content)
        finished.append(step)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Receipt, "write", watched)
        yield finished


def interrupted(phase, after=1, **options):
    def interrupt(step, done):
        if step == phase and done >= after:
            raise KeyboardInterrupt

    with watching(interrupt) as finished, pytest.raises(KeyboardInterrupt):
        count(**options)
    return finished


class TestOnWorkers:
    @pytest.fixture(scope="class")
    @classmethod
    def workers(cls):
        with ow.cluster("processes", jobs=2, cores=1) as cluster:
            yield cluster

    @pytest.mark.parametrize("phase", PHASES)
    def test_a_worker_is_killed(self, workers, here, phase, tmp_path_factory):
        flag = tmp_path_factory.mktemp("flags") / "killed"

        def arm():
            from omicwb.lake.scratch.receipts import Receipt

            write = Receipt.write

            def fatal(receipt, content):
                if f"/{phase}_" in receipt.prefix and not flag.exists():
                    flag.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                write(receipt, content)

            Receipt.write = fatal

        workers.wait().client.run(arm)
        assert_clean(count())
        assert flag.exists()


@pytest.mark.parametrize("phase", PHASES)
def test_an_interrupted_run_resumes_with_other_threads(here, phase):
    with watching() as clean:
        count(threads=2)
    files.remove_tree(f"{here}/out")
    before = interrupted(phase, after=int(phase != "bucket"), threads=2)
    assert not Path("out").exists()
    with watching() as after:
        assert_clean(count(threads=3))
    assert sorted(before + after) == sorted(clean), "no finished task ran again"


def test_a_rerun_with_less_memory_keeps_the_pieces(here):
    interrupted("count", threads=1)
    with watching() as after:
        assert_clean(count(threads=1, memory="250MB"))
    assert "split" not in after


@pytest.mark.parametrize("cluster", ["threads", "processes"])
def test_the_driver_is_killed_and_run_again(here, cluster, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys")
    script = f"""
import os, omicwb as ow, support
from omicwb.lake.store.commit import Commit
Commit.publish = lambda *_: os.kill(os.getpid(), 9)
with ow.cluster({cluster!r}), support.sizes(**{EVERY_PHASE}):
    ow.kmers.count("reads.fa", 21, "out")
"""
    path = os.pathsep.join([f"{ROOT}/tests", *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "TMPDIR": str(keys)}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == -9
    until(lambda: str(keys) not in servers.output("ps", "-eww", "-o", "args"))
    with pytest.raises(ow.StorageError, match="not a finished"):
        ow.kmers.open("out")
    with watching() as again:
        assert_clean(count())
    assert again == []


@pytest.mark.parametrize("change", ["content", "k", "min_count", "canonical"])
def test_pieces_of_other_work_are_not_used_and_do_not_pile_up(here, change):
    interrupted("count")
    sequences, options = SEQUENCES, {"k": 22, "min_count": 2, "canonical": False}
    if change == "content":
        old, sequences = os.stat("reads.fa"), [s.replace("AC", "CA") for s in SEQUENCES]
        Path("reads.fa").write_bytes(fasta(sequences))
        os.utime("reads.fa", ns=(old.st_atime_ns, old.st_mtime_ns))
    options = {change: options[change]} if change in options else {}
    interrupted("split", **options)
    assert len(list(here.glob("_omicwb-*"))) == 1
    expected = naive.count(sequences, options.get("k", 21), canonical=change != "canonical")
    least = options.get("min_count", 1)
    assert_clean(count(**options), {kmer: n for kmer, n in expected.items() if n >= least})


def test_an_input_that_changes_during_the_run_is_refused(here):
    def grow(step, done):
        if step == "count":
            Path("reads.fa").write_bytes(fasta([*SEQUENCES, "ACGT"]))

    with watching(grow), pytest.raises(ow.InputError, match="changed while it was read"):
        count()
    assert os.listdir() == ["reads.fa"]


def spoil(path, how, chance):
    data = bytearray(path.read_bytes())
    at = chance.randrange(len(data))
    if how == "flip":
        data[at] ^= 1 << chance.randrange(8)
    elif how == "flip a record":
        data[-1 - at % 16] ^= 1 << chance.randrange(8)
    elif how == "trade words":
        data[-32:-24], data[-16:-8] = data[-16:-8], data[-32:-24]
    elif how == "zero":
        data[at:] = bytes(len(data) - at)
    elif how == "swap":
        data = chance.choice(sorted(path.parent.glob("*_*-*"))).read_bytes()
    path.unlink()  # and not overwritten, since a kept part is a link
    if how != "remove":
        path.write_bytes(data[:at] if how == "cut" else data)


@settings(max_examples=10)
@given(
    st.sampled_from(PHASES[1:]),
    st.sampled_from(["flip", "flip a record", "trade words", "zero", "swap", "cut", "remove"]),
    st.integers(1, 4),
    st.integers(),
)
def test_lost_and_damaged_scratch_is_made_again(tmp_path_factory, phase, how, many, seed):
    with contextlib.chdir(tmp_path_factory.mktemp("damage")):
        Path("reads.fa").write_bytes(fasta(SEQUENCES))
        interrupted(phase, after=int(phase != "bucket"), threads=1)
        chance, kept = random.Random(seed), sorted(Path().glob("_omicwb-*/[!_]*"))
        spilled = [path for path in kept if "-" in path.name]
        for path in {*chance.sample(spilled, many), chance.choice(kept)}:
            spoil(path, how, chance)
        assert_clean(count(threads=1))


def test_a_checksum_tells_records_that_traded_words():
    spec, bounds = Spec(21, "dna", True), np.array([0, 2])
    pairs = [[1, 2], [3, 4]], [[3, 2], [1, 4]], [[2, 1], [3, 4]], [[0, 0], [0, 0]]
    assert len({spillfile.bucket_sums(spec, np.array(p, np.uint64), bounds)[0] for p in pairs}) == 4


def test_scratch_that_is_purged_during_a_run(here):
    def purge(step, done):
        if step == "count" and not purged:
            purged.extend(map(os.unlink, here.glob("_omicwb-*/[!_]*-*")))

    purged = []
    with watching(purge):
        assert_clean(count(threads=1))


def test_a_disk_that_spoils_every_file_fails_the_run(here, monkeypatch):
    write = spillfile.write

    def spoiling(*args):
        url = write(*args)
        spoil(Path(url), "flip a record", random.Random(0))
        return url

    monkeypatch.setattr(spillfile, "write", spoiling)
    with pytest.raises(ow.StorageError, match=r"scratch file .* is damaged.*--scratch"):
        ow.kmers.count("reads.fa", 21, "out")
    assert os.listdir() == ["reads.fa"]


def test_a_full_scratch_disk_is_foreseen_named_and_emptied(here):
    needs_root()
    os.mkdir("small")
    script = 'mount -t tmpfs -o size=100k none small || exit 77; "$@"; echo $?; ls -A small'
    command = *COMMAND, "kmers", "count", "reads.fa", "-k21", "-o", "out", "--scratch", "small"
    done = subprocess.run(
        [program("unshare"), "-m", "sh", "-c", script, "sh", *command],
        capture_output=True,
        text=True,
    )
    assert done.stdout == "1\n"
    warning, error = done.stderr.splitlines()
    assert "Scratch needs about" in warning
    assert "No space left" in error and "--scratch" in error
    os.rmdir("small")
    assert_clean(count())


@pytest.mark.parametrize("other_k", [21, 22])
def test_of_two_racing_runs_one_wins_whole(here, other_k, tmp_path_factory):
    gate = tmp_path_factory.mktemp("gate")
    script = f"""
import os, omicwb.cli, support
from omicwb.kmers.counting.stages import Job
run = Job.run
def together(*args):
    open(f"{gate}/{{os.getpid()}}", "w").close()
    support.until(lambda: len(os.listdir("{gate}")) == 2)
    return run(*args)
Job.run = together
with support.sizes(**{EVERY_PHASE}):
    omicwb.cli.run()
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([f"{ROOT}/tests", *sys.path])}
    command = sys.executable, "-c", script, "kmers", "count", "reads.fa", "-o", "out"
    runs = [
        subprocess.Popen([*command, f"-k{k}"], env=environment, stderr=-1, text=True)
        for k in (21, other_k)
    ]
    messages = [run.communicate()[1] for run in runs]
    statuses = [run.returncode for run in runs]
    assert sorted(statuses) == [0, 1], messages
    assert "another run wrote" in messages[statuses.index(1)]
    assert_clean(ow.kmers.open("out"), naive.count(SEQUENCES, (21, other_k)[statuses.index(0)]))


def test_other_outputs_keep_their_pieces_for_a_week(here, monkeypatch):
    interrupted("count")
    ow.kmers.count("reads.fa", 21, "other")
    assert len(list(here.glob("_omicwb-*"))) == 1
    monkeypatch.setattr(temporary, "KEPT_DAYS", 0)
    ow.kmers.count("reads.fa", 21, "other", force=True)
    assert not list(here.glob("_omicwb-*"))
