"""Look up the counts of given k-mers, from only the row groups that could hold them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import advance
from omicwb.kmers.model import hash_join, runs
from omicwb.kmers.model.rows import Rows, list_groups, place_range, read_groups
from omicwb.kmers.model.spec import Spec
from omicwb.lake.kmer_codec import BadKmerError, as_bytes
from omicwb.lake.scratch.temporary import with_access_check
from omicwb.lake.store.table import PartFile

Counts = NDArray[np.int64]

FEW = 4  # look-ups that take less time than starting a graph
COPIES = 3  # of a packed k-mer, as it is cut among parts and then among row groups
OTHER_BYTES = 48  # for a k-mer's numbers, places and counts


class _Found(NamedTuple):
    numbers: Counts
    counts: Counts


def batch_size(spec: Spec, runner: Runner, more_bytes: int = 0) -> int:
    """Decide how many k-mers to look up at once, if the caller holds `more_bytes` for each."""
    return runner.task_memory // (COPIES * spec.stored_bytes + OTHER_BYTES + more_bytes)


def look_up(
    spec: Spec, parts: list[PartFile], lines: NDArray[np.uint8], runner: Runner, before: int = 0
) -> Counts:
    """Find the count of each k-mer of `Spec.as_lines`. `before` others were asked earlier."""
    counts = np.zeros(len(lines), np.int64)
    step = batch_size(spec, runner)
    for start in range(0, len(lines), step):
        kmers = spec.pack_letters(lines[start : start + step], before + start)
        _refuse_unknowable(spec, kmers, lines[start:])
        _fill(counts[start:], Rows(spec, kmers, np.arange(len(kmers))), parts, runner)
    return counts


def _refuse_unknowable(spec: Spec, kmers: NDArray[Any], lines: NDArray[np.uint8]) -> None:
    """Refuse a k-mer that a sketch leaves out, since 0 would say that the sample lacks it."""
    kept = spec.keeps(kmers)
    if not kept.all():
        kmer = lines[kept.argmin(), : spec.k].tobytes().decode()
        raise BadKmerError(
            f"the table is a sketch of one k-mer in {spec.scaled:,}, which leaves out {kmer}"
            " whatever its count; count again without --scaled"
        )


def kmers_along(spec: Spec, letters: NDArray[np.uint8]) -> Rows:
    """List every k-mer of a text, with its position in the place of a count."""
    rows = Rows.blank(spec, len(letters))
    size = spec.kernels("reading").roll_kmers(
        letters, spec.k, spec.canonical, spec.letter_codes, rows.stored, rows.counts
    )
    return rows[:size]


def along(spec: Spec, parts: list[PartFile], sequences: list[Any], runner: Runner) -> list[Counts]:
    """Find the count of the k-mer at each position of each sequence."""
    texts = [b"".join(as_bytes(sequence).split()) for sequence in sequences]
    letters = np.frombuffer(b"\n".join(texts), np.uint8)
    counts = np.zeros(len(letters), np.int64)
    step = batch_size(spec, runner)
    for start in range(0, len(letters), step):
        piece = letters[start : start + step + spec.k - 1]
        _fill(counts[start:], kmers_along(spec, piece), parts, runner)

    by_sequence = []
    start = 0
    for text in texts:
        positions = max(len(text) - spec.k + 1, 0)
        by_sequence.append(counts[start : start + positions])
        start += len(text) + 1
    return by_sequence


def _fill(counts: Counts, asked: Rows, parts: list[PartFile], runner: Runner) -> None:
    """Look up `asked`, which has each k-mer's index in `counts` instead of a count."""
    shares = runs.split(asked, [place_range(file.part)[1] for file in parts[:-1]])
    by_part = zip(parts, shares, strict=True)
    work = [(file, share) for file, share in by_part if len(share) and file.part.rows]
    if len(asked) <= FEW or not work:
        results = [_look_in_part(file, share) for file, share in work]
    else:
        graph = Graph()
        tasks = [graph.add(_look_in_part, file, share) for file, share in work]
        runner = with_access_check(runner, [parts[0].url])
        results = runner.run(graph, tasks, "Looking up", len(asked), " k-mers")
    for found in results:
        counts[found.numbers] = found.counts


def _look_in_part(file: PartFile, asked: Rows) -> _Found:
    pieces = runs.split(asked, [group.last for group in list_groups(file)[:-1]])
    wanted = {number: piece for number, piece in enumerate(pieces) if len(piece)}
    counts = []
    for piece, rows in zip(wanted.values(), read_groups(asked.spec, file, wanted), strict=True):
        counts.append(hash_join.counts_of(piece, rows))
        advance(len(piece))
    return _Found(np.concatenate([piece.counts for piece in pieces]), np.concatenate(counts))
