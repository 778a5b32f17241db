"""Give a count its scratch folder and its sizes: those of an interrupted run, if there was one."""

import contextlib
import logging
import re
from collections.abc import Iterator
from dataclasses import asdict, replace

from dask.utils import format_bytes

from omicwb.clusters import identity
from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.progress import announce
from omicwb.errors import InputError
from omicwb.kmers.counting.forecast import forecast
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import plan
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.scratch import temporary
from omicwb.lake.scratch.receipts import Receipt

log = logging.getLogger("omicwb")

WORTH_ANNOUNCING = 5 * 10**9  # bytes of scratch
LETTER_SHARE_OF_FASTQ = 0.45
_FASTA = re.compile(r"\.(fa|fas|fasta|fna|faa|ffn)(\.\w+)?$", re.IGNORECASE)


def _stamp(url: str) -> tuple[object, ...]:
    with files.explained(f"read {url}", kind=InputError):
        return files.stamp(url)


class Stamps:
    """The state of the input files when the run began."""

    def __init__(self, urls: list[str]) -> None:
        self._urls = urls
        self.values = self._read()

    def _read(self) -> list[tuple[object, ...]]:
        if any(map(files.is_remote, self._urls)):
            return list(map_ahead(_stamp, self._urls, 16, 64))
        return list(map(_stamp, self._urls))

    def refuse_changes(self) -> None:
        """Raise if any file has changed since then."""
        for url, before, now in zip(self._urls, self.values, self._read(), strict=True):
            if before[:-1] != now[:-1]:
                raise InputError(
                    files.redact(f"{url} changed while it was read; count it once it is whole")
                )


def likely_letters(source: Source) -> int:
    """Guess how many bases or residues a file holds, from its name and size."""
    share = 1 if _FASTA.search(source.name) else LETTER_SHARE_OF_FASTQ
    return int(source.likely_text_size * share)


def _check_room(
    sources: list[Source], spec: Spec, sizes: plan.Sizes, runner: Runner, folder: str
) -> None:
    """Warn if scratch looks too small. Sizes are guesses, and repeats can collapse 100-fold."""
    text = sum(source.likely_text_size for source in sources if source.size)
    letters = sum(likely_letters(source) for source in sources if source.size)
    need = forecast(spec, sizes, text, letters, runner.threads, files.is_remote(folder))
    message = files.redact(f"Scratch needs about {format_bytes(need.scratch_bytes)} in {folder}")
    room = temporary.room_in(folder)
    if room is not None and need.scratch_bytes > room:
        log.warning("%s, which has %s free; choose another --scratch.", message, format_bytes(room))
    elif runner.progress and need.scratch_bytes > WORTH_ANNOUNCING:
        announce(message)


@contextlib.contextmanager
def workspace(
    sources: list[Source], spec: Spec, runner: Runner, parent: str, output: str, work: object
) -> Iterator[tuple[str, plan.Sizes, int]]:
    """Give the folder, the sizes, and the threads to plan for. Only named `work` is resumed."""
    text_bytes = sum(source.likely_text_size for source in sources)
    key = None if work is None else (identity.software(), work)
    with temporary.scratch_folder(parent, output, key) as folder:
        receipt = Receipt(f"{folder}/plan")
        first = receipt.read()
        threads = first["threads"] if first else runner.threads
        remote = files.is_remote(folder)
        sizes = plan.choose_sizes(spec, text_bytes, threads, runner.task_memory, remote)
        if not first:
            _check_room(sources, spec, sizes, runner, folder)
            receipt.write(
                {"threads": threads, "memory": runner.task_memory, "sizes": asdict(sizes)}
            )
        else:
            old = plan.Sizes(**first["sizes"])
            # With less memory the buffers shrink, but the pieces and their spill stay good.
            smaller = replace(sizes, piece_bytes=old.piece_bytes, index_bits=old.index_bits)
            sizes = old if first["memory"] <= runner.task_memory else smaller
            if runner.progress:
                announce(files.redact(f"Resuming from {folder}"))
        yield folder, sizes, threads
