"""Search what the look-up lacks: cut batches, try them, narrow failures, and store results."""

import contextlib
import math
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from omicwb.annotate.analysis import Analysis
from omicwb.annotate.search import attempts, lookup
from omicwb.annotate.search.attempts import Step, Workspace
from omicwb.annotate.search.distinct import Missing
from omicwb.annotate.search.lookup import Lookup
from omicwb.clusters.graphs.graph import Graph
from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import OmicwbError
from omicwb.lake.fs import files
from omicwb.lake.scratch import checksummed

TRIES = 3
MOST_FAILURES = 1000
CHECKPOINT = 60.0  # the fewest seconds between commits
CHECKPOINT_SHARE = 0.05  # of the time so far, if that is longer, so that commits stay few
LEAST_RESIDUES = 2000  # in a batch
FAST_GROWTH = 2  # of a batch in fast mode, where the work for each model weighs more
COMMIT_PROTEINS = 1 << 18  # a commit holds each one's MD5 in memory, to meet other runs' commits

Errors = dict[tuple[str, str], str]
"""Why a protein could not be searched, by the analysis's key and the protein's MD5."""


class Batch(NamedTuple):
    """Proteins in a scratch file, which one task searches."""

    analysis: Analysis
    number: int
    sequences: int
    residues: int


def _cut(missing: Missing, threads: int) -> Iterator[list[tuple[str, str]]]:
    """Cut proteins into groups of equal residues, as many for each thread."""
    most = missing.analysis.BATCH_RESIDUES * (FAST_GROWTH if missing.analysis.fast else 1)
    rounds = math.ceil(missing.residues / (threads * most))
    count = min(threads * rounds, math.ceil(missing.residues / LEAST_RESIDUES))
    group, residues, made = [], 0, 0
    for md5, sequence in missing.proteins:
        group.append((md5, sequence))
        residues += len(sequence)
        due = residues * count // missing.residues
        if due > made:
            yield group
            group, made = [], due


def write_batches(missing: Iterable[Missing], threads: int, folder: str) -> list[Batch]:
    """Write the proteins that are to be searched to a folder, in batches for so many threads."""
    batches: list[Batch] = []
    for lacking in missing:
        for proteins in _cut(lacking, threads):
            attempts.write_batch(folder, len(batches), proteins)
            residues = sum(len(sequence) for _, sequence in proteins)
            batches.append(Batch(lacking.analysis, len(batches), len(proteins), residues))
    return batches


def _commits(names: Iterable[str]) -> Iterator[list[str]]:
    """Group steps' files in their order. A group ends once it has `COMMIT_PROTEINS`."""
    group, proteins = [], 0
    for name in names:
        group.append(name)
        proteins += Step.sequences_in(name)
        if proteins >= COMMIT_PROTEINS:
            yield group
            group, proteins = [], 0
    if group:
        yield group


class Job:
    """The search of some batches, whose results go to the look-up as they come."""

    def __init__(
        self, batches: Sequence[Batch], store: Lookup, runner: Runner, workspace: Workspace
    ) -> None:
        self._batches = {batch.number: batch for batch in batches}
        self._store = store
        self._runner = runner
        self._workspace = workspace
        self._stored: set[str] = set()
        self._errors: Errors = {}

    def run(self) -> Errors:
        """Search every batch, and say which proteins could not be searched."""
        batches = self._batches.values()
        steps = [Step(batch.analysis.key, batch.number, 0, batch.sequences) for batch in batches]
        residues = sum(batch.residues for batch in batches)
        with self._storing():
            pending, alone = self._round(steps, "Searching", residues)
            while pending or alone:
                # A dying worker takes all its tasks along, so a suspect is judged by itself.
                pending, suspects = self._round(pending or [alone.pop()], "Trying again", None)
                alone += suspects
        return self._errors

    def _round(
        self, steps: list[Step], label: str, residues: int | None
    ) -> tuple[list[Step], list[Step]]:
        """Make one attempt at each step, and give the next: to make together, and one at a time."""
        graph = Graph()
        tasks = [
            graph.add(attempts.attempt, step, self._batches[step.batch].analysis, self._workspace)
            for step in steps
        ]
        outcomes = zip(
            steps, self._runner.run(graph, tasks, label, residues, " residues"), strict=True
        )
        failed = [(step, outcome) for step, outcome in outcomes if outcome.status != "done"]
        together: list[Step] = []
        alone: list[Step] = []
        for step, (status, error) in failed:
            is_whole = step.sequences == self._batches[step.batch].sequences
            is_single = step.sequences == 1
            is_blameless = isinstance(error, OmicwbError)
            if step.attempt < TRIES and (is_whole or is_single or is_blameless):
                queue = alone if status == "lost" and is_single else together
                queue.append(replace(step, attempt=step.attempt + 1))
            elif is_blameless:
                raise error
            elif len(failed) + len(self._errors) > MOST_FAILURES:
                raise OmicwbError(
                    f"over {MOST_FAILURES:,} searches fail, so the fault is hardly in the proteins:"
                    f" {error}; the table {lookup.ATTEMPTS} lists them"
                )
            elif is_single:
                [md5] = attempts.proteins_of(step, self._workspace.batches)
                self._errors[step.key, md5] = error
            else:
                together += step.pieces()
        return together, alone

    @contextlib.contextmanager
    def _storing(self) -> Iterator[None]:
        """Commit finished batches now and then, and at the end however the run ends."""
        start = time.monotonic()
        finished = threading.Event()

        def checkpoints() -> None:
            while not finished.wait(max(CHECKPOINT, (time.monotonic() - start) * CHECKPOINT_SHARE)):
                with contextlib.suppress(OmicwbError):  # the last one will say what is wrong
                    self._store_finished()

        with ThreadPoolExecutor(1, "omicwb-checkpoints") as pool:
            background = pool.submit(checkpoints)
            try:
                yield
            finally:
                finished.set()
                background.result()
                self._store_finished()

    def _store_finished(self) -> None:
        folder = self._workspace.results
        with files.explained(f"read {folder}"):
            names = sorted(set(files.names_in(folder)) - self._stored)
            for ending, table in (".rows", lookup.MATCHES), (".attempt", lookup.ATTEMPTS):
                for group in _commits(name for name in names if name.endswith(ending)):
                    urls = [f"{folder}/{name}" for name in group]
                    self._store.append(table, urls, checksummed.read)
                    self._stored.update(group)
            self._store.refresh()
