"""Search what the look-up lacks: cut batches, try them, narrow failures, and store results."""

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from omicwb.annotate.libraries.base import Library
from omicwb.annotate.search import attempts, lookup
from omicwb.annotate.search.attempts import Step
from omicwb.annotate.search.lookup import Lookup
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.errors import OmicwbError
from omicwb.lake.fs import files
from omicwb.lake.scratch import checksummed

TRIES = 3
MOST_FAILURES = 1000
CHECKPOINT = 60.0  # seconds, or a twentieth of the time so far, so that commits stay few
LEAST_RESIDUES = 2000
COMMIT_PROTEINS = 1 << 18  # a commit holds each one's MD5 in memory, to meet other runs' commits


def _commits(names: Iterable[str]) -> Iterator[list[str]]:
    """Steps' files in their order, in groups that end once they have `COMMIT_PROTEINS`."""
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
    """`failures` gives the error for each key and MD5 that could not be searched."""

    def __init__(self, store: Lookup, runner: Runner, folder: str, run: str) -> None:
        self._store, self._runner, self._folder, self._run = store, runner, folder, run
        self._libraries: dict[str, Library] = {}
        self._steps: list[Step] = []
        self._residues = 0
        self._stored: set[str] = set()
        self.failures: dict[tuple[str, str], str] = {}

    def add(self, library: Library, proteins: Iterable[tuple[str, str]], residues: int) -> None:
        """Cut batches of equal residues, as many for each thread. Proteins come in MD5 order."""
        threads = self._runner.threads
        count = threads * -(-residues // (threads * library.BATCH_RESIDUES))
        count = min(count, -(-residues // LEAST_RESIDUES))
        self._libraries[library.key] = library
        self._residues += residues
        lines, done, made = [], 0, 0
        for md5, sequence in proteins:
            lines.append(f"{md5} {sequence}\n")
            done += len(sequence)
            if done * count // residues > made:
                checksummed.write(
                    f"{self._folder}/{len(self._steps)}.batch", "".join(lines).encode()
                )
                self._steps.append(Step(library.key, len(self._steps), 0, len(lines)))
                lines, made = [], done * count // residues

    def run(self) -> None:
        self._store.describe(list(self._libraries.values()))
        with self._storing():
            pending, alone = self._round(self._steps, "Searching", self._residues)
            while pending or alone:
                # A dying worker takes all its tasks along, so a suspect is judged by itself.
                again, suspects = self._round(pending or [alone.pop()], "Trying again", None)
                pending, alone = again, alone + suspects

    def _round(
        self, pending: list[Step], label: str, total: int | None
    ) -> tuple[list[Step], list[Step]]:
        """Make one attempt at each. Returns those to make next: together, and one at a time."""
        graph = Graph()
        tasks = [
            graph.add(attempts.attempt, step, self._libraries[step.key], self._folder, self._run)
            for step in pending
        ]
        outcomes = self._runner.run(graph, tasks, label, total, " residues")
        failed = [(a, b[0], b[1]) for a, b in zip(pending, outcomes, strict=True) if b[0] != "done"]
        again: list[Step] = []
        alone: list[Step] = []
        for step, outcome, error in failed:
            whole = step.sequences == self._steps[step.batch].sequences
            blameless = isinstance(error, OmicwbError)
            if step.attempt < TRIES and (whole or blameless or step.sequences == 1):
                suspect = outcome == "lost" and step.sequences == 1
                (alone if suspect else again).append(replace(step, attempt=step.attempt + 1))
            elif blameless:
                raise error
            elif len(failed) + len(self.failures) > MOST_FAILURES:
                raise OmicwbError(
                    f"over {MOST_FAILURES:,} searches fail, so the fault is hardly in the proteins:"
                    f" {error}; the table {lookup.ATTEMPTS} lists them"
                )
            elif step.sequences > 1:
                again += step.pieces()
            else:
                self.failures[step.key, attempts.proteins_of(step, self._folder)[0][0]] = error
        return again, alone

    @contextlib.contextmanager
    def _storing(self) -> Iterator[None]:
        """Commit finished batches now and then, and at the end however the run ends."""
        start, finished = time.monotonic(), threading.Event()

        def checkpoints() -> None:
            while not finished.wait(max(CHECKPOINT, (time.monotonic() - start) / 20)):
                with contextlib.suppress(OmicwbError):  # the last one will say what is wrong
                    self._store_finished()

        with ThreadPoolExecutor(1, "omicwb-checkpoints") as pool:
            keeper = pool.submit(checkpoints)
            try:
                yield
            finally:
                finished.set()
                keeper.result()
                self._store_finished()

    def _store_finished(self) -> None:
        with files.explained(f"read {self._folder}"):
            names = sorted(set(files.names_in(self._folder)) - self._stored)
            for ending, table in (".rows", lookup.MATCHES), (".attempt", lookup.ATTEMPTS):
                for new in _commits(name for name in names if name.endswith(ending)):
                    urls = [f"{self._folder}/{name}" for name in new]
                    self._store.append(table, urls, checksummed.read)
                    self._stored.update(new)
            self._store.refresh()
