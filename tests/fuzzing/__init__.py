"""Fuzz targets for our parsers. tests/fuzz.py runs them with atheris.

A target gets bytes and a file that holds them. It may refuse them with an OmicwbError; any other
exception is a fault. Its seeds are good inputs, and test_fuzz.py has those that once failed.
"""

import re

from omicwb.errors import OmicwbError
from omicwb.lake.readers.sequences.sources import Source

TARGETS = {}
BY_ROW = set()
"""The targets that judge each row alone, so that one input can try many."""
# Byte flips seldom make a word that a parser nearly takes.
WORDS = (
    *("0", "-1", "00", "1e999", "1e-999", "nan", "inf", "-0.0", str(2**31), str(2**63), "1,5"),
    *("1.234", "0x1f", "1_0", "0000-00-00", "2020-02-30", "9999-12-31T23:59:60-23:59", "24:00"),
    *("null", "true", "NA", "*", "()", "[]", "{}", "''", ".", "-"),
    *("9" * 18, "9" * 39, "9" * 400, "9" * 4400, "(" * 600, "-" * 1200, "[" * 1200, " " * 2000),
    *("", "\0", "\xb2", "\u0663", "\ufeff", "\xa0", "\x1f", "\x85", "\u2028", "\u0130", "\\ud800"),
    *"\"'\\\n\r\t#~$%",
)


def target(*seeds, by_row=False):
    def register(function):
        BY_ROW.update([function.__name__] * by_row)
        TARGETS[function.__name__] = function, [x.encode() if type(x) is str else x for x in seeds]
        return function

    return register


def reworded(data, choose):
    words = re.findall(rb"(?s)\d+(?:\.\d+)?|\w+|.", data) or [b""]
    at = choose.choice([i for i, x in enumerate(words) if x[:1].isalnum()] or [0])
    word = choose.choice(WORDS).encode() if choose.random() < 0.8 else choose.choice(words)
    words[at] = choose.choice([word, word, word + words[at], words[at] + word])
    return b"".join(words)


def with_more_rows(data, choose):
    rows = data.splitlines()[-2:]
    return data + b"".join(reworded(choose.choice(rows), choose)[:450] + b"\n" for _ in range(60))


def source_of(path):
    return Source(0, str(path), path.name, path.stat().st_size)


def outcome(function, *args):
    """What it gives, or None if it refuses."""
    try:
        return function(*args)
    except OmicwbError:
        return None


def run(name, data, folder):
    (path := folder / "input").write_bytes(data)
    TARGETS[name][0](data, path)


from fuzzing import annotation, genes, languages, loaders, names, sequences, tabular, taxa  # noqa: E402, F401
