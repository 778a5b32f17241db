"""The counts of given k-mers, from only the row groups that could hold them."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.errors import UsageError
from omicwb.kernels import rules
from omicwb.kmers.model import hash_join, runs
from omicwb.kmers.model.rows import Rows, list_groups, place_range, read_groups
from omicwb.kmers.model.spec import ALPHABETS, Spec
from omicwb.lake.scratch.temporary import reaching
from omicwb.lake.store.table import PartFile

Counts = NDArray[np.int64]

FEW = 4  # look-ups that take less time than starting a graph


class BadKmerError(UsageError):
    """What was asked for cannot be a k-mer of the table."""


@functools.cache
def letter_codes(alphabet: str) -> NDArray[np.uint8]:
    """Each byte's symbol, as counting reads it: in either case, with U as T, and without X."""
    codes = np.full(256, rules.NO_CODE, np.uint8)
    symbols = {letter: code for code, letter in enumerate(ALPHABETS[alphabet].letters)}
    for letter, code in ({"U": 3} | symbols).items():
        if letter != "X":
            codes[[ord(letter), ord(letter.lower())]] = code
    return codes


def _encoded(text: Any) -> bytes:
    if isinstance(text, str):
        return text.encode("ascii", "replace")
    if isinstance(text, bytes | bytearray):
        return bytes(text)
    raise UsageError(f"a k-mer or a sequence must be text, not {text!r}")


def _refusal(spec: Spec, kmer: Any, number: int, is_alone: bool) -> UsageError:
    text = _encoded(kmer)
    name = f"{text[:300].decode('latin-1')!r}" + f" (k-mer {number + 1:,})" * (not is_alone)
    if len(text) != spec.k:
        remedy = "; for each k-mer of a sequence, use --sequences or counts_along"
        return BadKmerError(
            f"{name} has {len(text)} letters, but the table holds {spec.k}-mers"
            + remedy * (len(text) > spec.k)
        )
    letter = next(x for x in text if letter_codes(spec.alphabet)[x] == rules.NO_CODE)
    return BadKmerError(f"{name} holds {chr(letter)!r}, which no {spec.alphabet} k-mer can")


def as_list(texts: Any) -> list[Any]:
    """Arrays and columns are quickest, or give plain text only, through their own methods."""
    for method in "to_pylist", "tolist":
        if hasattr(texts, method):
            return list(getattr(texts, method)())
    return texts if isinstance(texts, list) else list(texts)


def as_lines(spec: Spec, kmers: Iterable[Any], before: int = 0) -> NDArray[np.uint8]:
    """A row for each k-mer: its letters and a line feed. `before` k-mers were asked earlier."""
    texts = as_list(kmers)
    try:
        joined = "\n".join(texts).encode("ascii", "replace")
    except TypeError:
        joined = b"\n".join(map(_encoded, texts))
    text = np.frombuffer(joined + b"\n" * bool(texts), np.uint8)
    if len(text) != len(texts) * (spec.k + 1) or (text[spec.k :: spec.k + 1] != 10).any():
        number = next(i for i, kmer in enumerate(texts) if len(kmer) != spec.k)
        raise _refusal(spec, texts[number], before + number, before + len(texts) == 1)
    return text.reshape(-1, spec.k + 1)


def _in_part(file: PartFile, asked: Rows) -> tuple[Counts, Counts]:
    """`asked` has each k-mer's number as its count. Returns the numbers and the true counts."""
    spec, groups = asked.spec, list_groups(file)
    pieces = runs.split(asked, [group.last for group in groups[:-1]])
    wanted = {number: piece for number, piece in enumerate(pieces) if len(piece)}
    found = []
    for piece, rows in zip(wanted.values(), read_groups(spec, file, wanted), strict=True):
        found.append(hash_join.counts_of(piece, rows))
        advance(len(piece))
    return np.concatenate([piece.counts for piece in pieces]), np.concatenate(found)


def _fill(counts: Counts, asked: Rows, parts: list[PartFile], runner: Runner) -> None:
    shares = runs.split(asked, [place_range(file.part)[1] for file in parts[:-1]])
    work = [
        (f, share) for f, share in zip(parts, shares, strict=True) if len(share) and f.part.rows
    ]
    if len(asked) <= FEW or not work:
        results = [_in_part(*task) for task in work]
    else:
        graph = Graph()
        tasks = [graph.add(_in_part, *task) for task in work]
        runner = reaching(runner, [parts[0].url])
        results = runner.run(graph, tasks, "Looking up", len(asked), " k-mers")
    for numbers, found in results:
        counts[numbers] = found


def batch_size(spec: Spec, runner: Runner, more_bytes: int = 0) -> int:
    """How many k-mers to look up at once, if the caller holds `more_bytes` for each."""
    return runner.task_memory // (3 * spec.stored_bytes + 48 + more_bytes)


def pack(spec: Spec, lines: NDArray[np.uint8], start: int, stop: int, before: int = 0) -> Rows:
    """Some of `as_lines` as tables store them, each with its number as its count."""
    some, settings = lines[start:stop], (spec.k, spec.canonical, letter_codes(spec.alphabet))
    packed, kernel = Rows.blank(spec, len(some)), spec.kernels("reading").pack_kmers
    good = kernel(some.ravel(), spec.k + 1, *settings, packed.stored, len(some))
    if good < len(some):
        raise _refusal(
            spec, some[good, :-1].tobytes(), before + start + good, before + len(lines) == 1
        )
    return Rows(spec, packed.kmers[:-1], np.arange(start, start + good))


def look_up(
    spec: Spec, parts: list[PartFile], lines: NDArray[np.uint8], runner: Runner, before: int = 0
) -> Counts:
    counts, step = np.zeros(len(lines), np.int64), batch_size(spec, runner)
    for at in range(0, len(lines), step):
        _fill(counts, pack(spec, lines, at, at + step, before), parts, runner)
    return counts


def along(spec: Spec, parts: list[PartFile], sequences: list[Any], runner: Runner) -> list[Counts]:
    texts = [b"".join(_encoded(sequence).split()) for sequence in sequences]
    text = np.frombuffer(b"\n".join(texts), np.uint8)
    counts, step = np.zeros(len(text), np.int64), batch_size(spec, runner)
    settings = spec.k, spec.canonical, letter_codes(spec.alphabet)
    for at in range(0, len(text), step):
        some = text[at : at + step + spec.k - 1]
        asked = Rows.blank(spec, len(some))
        found = spec.kernels("reading").roll_kmers(some, *settings, asked.stored, asked.counts)
        _fill(counts[at:], asked[:found], parts, runner)
    starts = np.cumsum([0, *(len(text) + 1 for text in texts)]).tolist()
    return [
        counts[at : at + max(len(text) - spec.k + 1, 0)]
        for at, text in zip(starts, texts, strict=False)
    ]
