"""For tests of what is done with k-mer tables: related inputs, and plain versions of the work."""

import contextlib
import functools
import random
import subprocess
from unittest import mock

import numpy as np
from hypothesis import strategies as st

import naive
import omicwb as ow
from omicwb.kmers.model import runs
from omicwb.kmers.model.rows import list_groups, read_groups
from support import TINY, count_bytes, dna, fasta, parse_dump, program, sizes

RULES = {
    "sum": lambda a, b: a + b,
    "min": min,
    "max": max,
    "left": lambda a, b: a,
    "right": lambda a, b: b,
    "diff": lambda a, b: a - b,
}
NOISE = {"dna": "NnRuacgt-", "protein": "Xx*mkb"}

# One and two words of DNA, and two of protein: each further width costs a build of the kernels.
kinds = st.one_of(
    st.fixed_dictionaries(
        {
            "k": st.sampled_from([1, 4, 11, 12, 21, 31, 32, 33, 45, 64]),
            "alphabet": st.just("dna"),
            "canonical": st.booleans(),
        }
    ),
    st.fixed_dictionaries({"k": st.sampled_from([13, 25]), "alphabet": st.just("protein")}),
)
chances = st.integers(0, 2**32).map(random.Random)


@contextlib.contextmanager
def shrunk(chance):
    """Sizes that cut a small table in many ways."""
    changes = {name: size * chance.choice([1, 2, 8]) for name, size in TINY.items()}
    with (
        sizes(**changes if chance.random() < 0.8 else {}),
        mock.patch.object(runs, "RUN_ROWS", chance.choice([8, 60, runs.RUN_ROWS])),
    ):
        yield


def related(chance, kind, most=14):
    """Pieces of one simulated genome, with repeats and stray letters."""
    letters, k = naive.LETTERS[kind["alphabet"]].replace("X", ""), kind["k"]
    genome, sequences = dna(900, 1, letters), []
    for _ in range(chance.choice([0, 1, most, most, most])):
        at, length = chance.randrange(700), chance.choice([0, k - 1, k, k + 1, 2 * k + 30, 200])
        text = list(genome[at:] if chance.random() < 0.8 else genome[: chance.randint(1, 3)] * 200)
        text = text[:length]
        for _ in range(chance.choice([0, 0, 1, 3]) if text else 0):
            text[chance.randrange(length)] = chance.choice(NOISE[kind["alphabet"]] + letters)
        sequences += ["".join(text)] * chance.choice([1, 1, 2, 7])
    return sequences


def simulated(folder, chance, kind, name="table"):
    """A table with its own cuts, and its true counts."""
    sequences = related(chance, kind)
    with shrunk(chance):
        table = count_bytes(folder, fasta(sequences), name=name, **kind)
    check(table, counts := naive.count(sequences, **kind))
    return table, counts


def from_counts(folder, name, counts, **options):
    (folder / name).write_text("".join(f"{kmer}\t{n}\n" for kmer, n in counts.items()))
    return ow.kmers.load(folder / name, folder / f"{name}.kmers", force=True, **options)


def combine(operation, rule, many):
    if operation == "subtract" and rule == "left":
        return {x: n for x, n in many[0].items() if not any(x in other for other in many[1:])}
    kmers = set().union(*many) if operation == "union" else set(many[0])
    if operation == "intersect":
        kmers = kmers.intersection(*many)
    counts = {x: functools.reduce(RULES[rule], [c[x] for c in many if x in c]) for x in kmers}
    return {x: n for x, n in counts.items() if n > 0}


def along(counts, sequence, kind):
    windows = [sequence[at : at + kind["k"]] for at in range(len(sequence) - kind["k"] + 1)]
    return [sum(counts.get(x, 0) for x in naive.count([window], **kind)) for window in windows]


def check(table, counts):
    """The table has these counts, each where its place says, and a manifest that agrees."""
    assert dict(zip(*table.to_arrow().to_pydict().values(), strict=True)) == counts
    values = list(counts.values())
    assert table.spectrum() == {n: values.count(n) for n in set(values)}
    assert sum(file.part.rows for file in table.parts) == len(counts)
    check_layout(table)


def check_layout(table):
    """Parts tile all places, and every row group holds just the k-mers of its range."""
    ranges = table.ranges()
    assert [first for first, _ in ranges] + [2**64] == [0] + [last + 1 for _, last in ranges]
    for file in table.parts:
        for group, rows in zip(list_groups(file), read_groups(table.spec, file), strict=True):
            places = rows.places()
            assert group.first <= int(places.min()) <= int(places.max()) <= group.last
            assert all(np.diff([place >> 64 - rows.order for place in places.tolist()]) >= 0)
            assert rows.counts.max() <= file.part.properties["max_count"]


def run(folder, name, *args):
    command = [program(name), *map(str, args)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def kmc_counts(folder, database):
    run(folder, "kmc_tools", "-t2", "transform", database, "-ci1", "dump", "dumped")
    return parse_dump((folder / "dumped").read_text())
