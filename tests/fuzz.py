"""Fuzz our parsers with atheris, with bounds checks on, and print a line for each target.

Where atheris has no wheel, it builds with clang and libclang-rt:
CLANG_BIN=/usr/bin/clang pip install atheris.
"""

import argparse
import logging
import os
import random
import re
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

os.environ |= {"OMICWB_BOUNDSCHECK": "1", "OPENBLAS_NUM_THREADS": "1"}
with atheris.instrument_imports(include=["omicwb", "fuzzing"]):
    import fuzzing


def fuzz(name, seconds, folder, work):
    smallest, seeds = {}, fuzzing.TARGETS[name][1]

    def attempt(data):
        try:
            fuzzing.outcome(fuzzing.run, name, data, work)
        except Exception as error:
            *_, at = (x for x in traceback.extract_tb(error.__traceback__) if ours(x.filename))
            fault = f"{type(error).__name__}-{Path(at.filename).stem}-{at.lineno}"
            if len(data) < smallest.get(fault, 1 << 30):
                smallest[fault] = len(data)
                (folder / f"fault-{fault}").write_bytes(data)
                (folder / f"trace-{fault}").write_text(traceback.format_exc(), errors="replace")

    def mutate(data, most, seed):
        if (choose := random.Random(seed)).random() < 0.45:
            return atheris.Mutate(data, most)
        if name in fuzzing.BY_ROW and choose.random() < 0.6:
            return fuzzing.with_more_rows(choose.choice(seeds), choose)[:most]
        return fuzzing.reworded(choose.choice([data, data, choose.choice(seeds)]), choose)[:most]

    (corpus := folder / "corpus").mkdir(exist_ok=True)
    for earlier in [*folder.glob("fault-*")]:
        earlier.replace(corpus / earlier.name)  # so it is tried again
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
        attempt(seed)  # kernels are compiled before the clock starts
    limits = f"-max_total_time={seconds}", "-timeout=40", "-len_control=0", "-max_len=6000"
    options = *limits, "-reload=0", f"-artifact_prefix={folder}/fault-", str(corpus)
    atheris.Setup([name, *options], attempt, custom_mutator=mutate)
    atheris.Fuzz()


def ours(file):
    return Path(file).is_absolute() and ("omicwb" in file or "fuzzing" in file)


def failed(name, seconds, folder):
    folder.mkdir(parents=True, exist_ok=True)
    work, log = tempfile.mkdtemp(prefix="fuzz-"), folder / "log"
    if not os.fork():  # libFuzzer ends its process
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        fuzz(name, seconds, folder, Path(work))
    _, status, used = os.wait3(0)
    shutil.rmtree(work)
    steps = re.findall(rb"(?m)^#(\d+)\s+(?:INITED|NEW|DONE) +cov: (\d+)", log.read_bytes())
    (_, before), (runs, after) = (map(int, (steps or [(0, 0)])[at]) for at in (0, -1))
    cpu, faults = used.ru_utime + used.ru_stime, sorted(folder.glob("fault-*"))
    line = f"{name}: {runs} inputs in {cpu:.1f} s of CPU; edges {before} to {after}"
    print(line, *faults, *[log] * bool(status), sep="\n  ", flush=True)
    return bool(status or faults)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("seconds", type=int, help="for each target")
parser.add_argument("targets", nargs="*", default=fuzzing.TARGETS, help=", ".join(fuzzing.TARGETS))
parser.add_argument("--keep", type=Path, help="a folder of inputs and faults, for runs to build on")
given = parser.parse_args()
logging.disable()
kept = (given.keep or Path(tempfile.mkdtemp(prefix="fuzzed-"))).absolute()
sys.exit(sum(failed(x, given.seconds, kept / x) for x in given.targets) > 0)
