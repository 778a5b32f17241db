import gzip
import json
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import naive
from support import COMMAND, cli, fasta, fastq, parse_dump, reads

SEQUENCES = reads(400, genome=20_000)
EXPECTED = naive.count(SEQUENCES, 21)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "table"
    assert (
        cli(
            "kmers", "count", "-", "-k", 21, "-o", path, input=gzip.compress(fastq(SEQUENCES))
        ).stdout
        == ""
    )
    return path


def test_stats(table):
    stats = json.loads(cli("kmers", "stats", table, "--json").stdout)
    values = list(EXPECTED.values())
    assert stats == {
        "k": 21,
        "alphabet": "dna",
        "canonical": True,
        "total": 32_000,
        "distinct": len(values),
        "singletons": values.count(1),
        "max_count": max(values),
        "scaled": 1,
    }
    header, row = (line.split("\t") for line in cli("kmers", "stats", table).stdout.splitlines())
    assert dict(zip(header, row, strict=True)) == {
        name: str(value).lower() for name, value in stats.items()
    }


def test_dump_top_and_histo(table, tmp_path):
    assert parse_dump(cli("kmers", "dump", table).stdout) == EXPECTED
    assert list(parse_dump(cli("kmers", "dump", "--sorted", table).stdout)) == sorted(EXPECTED)
    ranked = sorted(EXPECTED.items(), key=lambda row: (-row[1], row[0]))
    assert list(parse_dump(cli("kmers", "top", table, "-n", 5).stdout).items()) == ranked[:5]
    values = list(EXPECTED.values())
    histogram = cli("kmers", "histo", table, "--plot", tmp_path / "a.png").stdout
    assert histogram == "".join(f"{n}\t{values.count(n)}\n" for n in sorted(set(values)))
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_exit_statuses(table, tmp_path):
    count = "kmers", "count", "-", "-o", tmp_path / "out"
    assert "1 to 256" in cli(*count, "-k", 300, status=2).stderr
    assert "Missing option" in cli(*count, status=2).stderr
    assert "stdin, line 3, record 1" in cli(*count, "-k3", input=b"@r\nACGT\n", status=1).stderr
    assert "does not exist" in cli("kmers", "stats", tmp_path / "out", status=1).stderr


@pytest.mark.linux
def test_a_full_device_is_reported(table):
    assert "No space" in cli("kmers", "dump", table, "-o", "/dev/full", status=1).stderr


def test_a_closed_pipe_is_quiet(table):
    with subprocess.Popen([*COMMAND, "kmers", "dump", table], stdout=-1, stderr=-1) as dump:
        dump.stdout.readline()
        dump.stdout.close()
        assert (dump.stderr.read(), dump.wait()) == (b"", 0)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_nothing(tmp_path, sent):
    with subprocess.Popen(
        [*COMMAND, "kmers", "count", "-", "-k21", "-o", tmp_path / "out"],
        stdin=-1,
        preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL),  # a background shell ignores some
    ) as count:
        count.stdin.write(fastq(SEQUENCES) * 20)
        count.stdin.flush()
        count.send_signal(sent)
        assert count.wait(60) == 130
    assert os.listdir(tmp_path) == []


def test_a_killed_run_leaves_nothing_that_looks_finished(tmp_path):
    count = "kmers", "count", "-", "-k21", "-o", tmp_path / "out"
    with subprocess.Popen([*COMMAND, *count], stdin=-1) as first:
        while not list(tmp_path.glob("_omicwb-*/plan*")):
            time.sleep(0.05)
        first.kill()
    assert "not a finished" in cli("kmers", "stats", tmp_path / "out", status=1).stderr
    cli(*count, input=fasta(SEQUENCES))
    assert len(os.listdir(tmp_path / "out")) == 2
    assert os.listdir(tmp_path) == ["out"]


def test_a_closed_log_does_not_stop_a_count(tmp_path):
    script = "import omicwb.cli, omicwb.clusters.progress as p; p.LINE_INTERVAL=0; omicwb.cli.run()"
    outlet, inlet = os.pipe()
    os.close(outlet)
    command = [sys.executable, "-c", script, "kmers", "count", "-", "-k21", "-o", tmp_path / "out"]
    subprocess.run(command, input=fasta(SEQUENCES), stderr=inlet, check=True)
    os.close(inlet)
    assert parse_dump(cli("kmers", "dump", tmp_path / "out").stdout) == EXPECTED


def limited(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


def test_a_thousand_files_with_few_descriptors(tmp_path):
    for number in range(1000):
        (tmp_path / f"{number}.fa").write_bytes(fasta(SEQUENCES[number : number + 1]))
    cli(
        "kmers",
        "count",
        tmp_path / "*.fa",
        "-k21",
        "-o",
        tmp_path / "out",
        preexec_fn=limited(resource.RLIMIT_NOFILE, 64),
    )
    assert parse_dump(cli("kmers", "dump", tmp_path / "out").stdout) == EXPECTED


def test_no_room_for_scratch_names_the_option(table, tmp_path):
    full = limited(resource.RLIMIT_FSIZE, 30_000)
    done = cli(
        "kmers",
        "count",
        "-",
        "-k21",
        "-o",
        tmp_path / "out",
        input=fasta(SEQUENCES),
        preexec_fn=full,
        status=1,
    )
    assert "--scratch" in done.stderr
    assert os.listdir(tmp_path) == []


def after(statement, *args):
    """Run a command in a fresh process, and print a value once it is done."""
    script = f"import sys; from omicwb.cli import main; assert main() == 0; print({statement})"
    return subprocess.check_output(
        [sys.executable, "-c", script, *map(str, args)], text=True
    ).splitlines()[-1]


@pytest.mark.linux
@pytest.mark.parametrize(("k", "limit"), [(31, 300), (127, 300), (6, 230)])
def test_memory_stays_under_the_limit(tmp_path, k, limit):
    size = 60_000_000 if k < 100 else 15_000_000
    letters = np.frombuffer(b"ACGT", np.uint8)[
        np.random.default_rng(0).integers(0, 4, size, np.uint8)
    ]
    (tmp_path / "a.fa").write_bytes(b">chromosome\n" + letters.tobytes())
    peak = "open('/proc/self/status').read().split('VmHWM:')[1].split()[0]"
    for command in (
        ("count", tmp_path / "a.fa", "-k", k, "-o", tmp_path / "out"),
        ("dump", tmp_path / "out", "--sorted", "-o", os.devnull),
    ):
        assert (
            int(after(peak, "kmers", *command, "-t2", "--memory", f"{limit}MB")) * 1024
            < limit * 10**6
        )
