"""What tests share: simulated sequences, outside data and programs, and ways to run a count."""

import contextlib
import dataclasses
import functools
import io
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from unittest import mock

import pytest

import omicwb as ow
from omicwb.cli import main
from omicwb.clusters.graphs import tasks
from omicwb.kmers.shuffle import plan
from omicwb.lake.fs import files
from omicwb.lake.scratch import temporary

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
DOCS = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "examples/**/*.md")
    for path in ROOT.glob(pattern)
)
COMMAND = [sys.executable, "-m", "omicwb"]
TINY = {
    "piece_bytes": 700,
    "run_records": 300,
    "batch_records": 200,
    "bucket_records": 400,
    "bin_rows": 512,
    "group_rows": 100,
    "least_task_records": 150,
    "block_bytes": 97,
}
"""Sizes at which a few kilobytes of input cross every kind of edge."""
CHECKED = bool(os.environ.get("OMICWB_BOUNDSCHECK"))


def lengths(alphabet):
    """Every k. Each width costs a build, so bounds checks take five of the eleven."""
    if alphabet == "protein":
        return range(1, 26 if CHECKED else 33)
    return [k for k in range(1, 257) if not (CHECKED and 64 < k <= 224)]


def absent(reason):
    """Skip a test, unless this run is meant to have everything, as that of `.ci/run` is."""
    (pytest.fail if os.environ.get("OMICWB_TEST_COMPLETE") else pytest.skip)(reason)


@contextlib.contextmanager
def like_macos():
    """Take away what only Linux has, from this process and from those that it starts."""
    from like_macos import sitecustomize

    with sitecustomize.begin(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT / "tests/like_macos"), prepend=os.pathsep)
        # This process must name the machine afresh, as those that it starts will.
        name_machine = functools.cache(temporary._this_machine.__wrapped__)
        patch.setattr(temporary, "_this_machine", name_machine)
        yield


def outside(path):
    path = SHARED / path
    if not path.exists():
        absent(f"needs the outside data {path}")
    return path


def program(name):
    return shutil.which(name) or absent(f"needs {name} on PATH")


def needs_root():
    if os.geteuid():
        absent("needs root")


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def dna(size, seed=0, letters="ACGT"):
    return "".join(random.Random(seed).choices(letters, k=size))


def reads(number, length=100, genome=3000, seed=0):
    chance, text = random.Random(seed), dna(genome, seed)
    return [text[(at := chance.randrange(genome - length)) : at + length] for _ in range(number)]


def wrapped(text, width):
    return "\n".join(text[at : at + width] for at in range(0, len(text), width)) if width else text


def fasta(sequences, width=0):
    return "".join(f">r{i} x\n{wrapped(s, width)}\n" for i, s in enumerate(sequences)).encode()


def fastq(sequences, width=0, scores="@+I>5"):
    return "".join(
        f"@r{i}\n{wrapped(s, width)}\n+\n{wrapped(dna(len(s), i, scores), width)}\n"
        for i, s in enumerate(sequences)
    ).encode()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


@contextlib.contextmanager
def sizes(**changes):
    choose = plan.choose_sizes
    with mock.patch.object(
        plan, "choose_sizes", lambda *a: dataclasses.replace(choose(*a), **changes)
    ):
        yield


@contextlib.contextmanager
def damaging(pattern):
    """One bit changes in each file with such a name, as soon as it is written."""
    open_write = files.open_write

    @contextlib.contextmanager
    def unsound(url, *args):
        with open_write(url, *args) as file:
            yield file
        if re.search(pattern, os.path.basename(url)):
            data = bytearray(Path(url).read_bytes())
            data[len(data) // 2] ^= 1
            Path(url).write_bytes(data)

    with mock.patch.object(files, "open_write", unsound), mock.patch.object(tasks, "PAUSE", 0):
        yield


def count_bytes(folder, data, k, name="input", **options):
    (folder / name).write_bytes(data)
    return ow.kmers.count(folder / name, k, folder / f"{name}.kmers", force=True, **options)


def parse_dump(text):
    rows = [line.split("\t") for line in text.splitlines()]
    counts = {kmer: int(count) for kmer, count in rows}
    assert len(counts) == len(rows), "a k-mer is listed twice"
    return counts


def counts_of(table, **options):
    text = io.StringIO()
    table.dump(text, **options)
    return parse_dump(text.getvalue())


def cli(*args, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, args)], capture_output=True, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def run_script(language, code, folder):
    (folder / "example").write_text(code)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["bash", "-eo", "pipefail"] if language == "sh" else [sys.executable]
    done = subprocess.run(
        [*command, "example"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, code + done.stderr


def run_examples(page, folder):
    """Run a page's `sh` and `python` blocks in order."""
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        run_script(language, code, folder)


def console_blocks(page):
    """These need more than a clone, such as a server."""
    return re.findall(r"```console\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def prose_of(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.sub(r"(?ms)^```\w*\n.*?^```$", "", text)


def spans_in(prose):
    """Inline code, each once."""
    found = (" ".join(x.split()).replace(r"\|", "|") for x in re.findall(r"`([^`]+)`", prose))
    return list(dict.fromkeys(found))


def console_commands(page):
    """Each `omicwb` in them, without the pipe that follows."""
    for code in console_blocks(page):
        for line in re.findall(r"(?m)(?:^[$ ]*|&& )(omicwb .*)", code.replace("\\\n", "")):
            yield " ".join(re.split(r" [|>&]+ ", line)[0].split())


def run_console(page, pattern, status=0):
    """Run those that match, and any in the page's text, in this process.

    The test has set up what they need. tests/docs finds these calls, to see that none is missing.
    """
    inline = [x for x in spans_in(prose_of(page)) if x.startswith("omicwb ")]
    chosen = [x for x in dict.fromkeys([*console_commands(page), *inline]) if re.search(pattern, x)]
    assert chosen
    for line in chosen:
        assert main(shlex.split(line, comments=True)[1:]) == status, line
