"""Mask the genomes, count their minimizers, and choose a table that holds those."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.progress import advance
from omicwb.kernels.loader import load
from omicwb.kmers.taxa.building.filling import EDGE_CELLS
from omicwb.kmers.taxa.database.minimizers import CODES, Scheme
from omicwb.kmers.taxa.database.table import HEADER, NARROW
from omicwb.kmers.taxa.shuffle import steps
from omicwb.kmers.taxa.shuffle.sections import Sections, read_sections, write_sections
from omicwb.kmers.taxa.shuffle.steps import Chunk, Steps
from omicwb.lake.readers.sequences.records import Records, pack, unpack

LOAD = 0.7  # the share of cells in use, as in Kraken 2
SPARE_MINIMIZERS = 8192  # which keep a small table from crowding by chance
LEAST_HASHES = 1 << 14  # are kept to count the distinct ones, to within 1%
HASHES = 1 << 64


def masked(records: Records) -> Records:
    """Turn stretches of low complexity to N, since unrelated genomes share those by chance."""
    offsets, letters = unpack(records.sequences)
    changed = letters.copy()
    load("dust").mask(letters, offsets, CODES, changed)
    return replace(records, sequences=pack(offsets, changed))


def _least(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Give the `LEAST_HASHES` least distinct hashes, sorting few more than those."""
    bound = HASHES * 2 * LEAST_HASHES // max(len(hashes), 1)
    while True:
        low = np.sort(hashes[hashes < bound] if bound < HASHES else hashes)
        distinct = np.concatenate([low[:1], low[1:][low[1:] != low[:-1]]])
        if len(distinct) >= LEAST_HASHES or bound >= HASHES:
            return distinct[:LEAST_HASHES]
        bound *= 4


def _prepare(prefix: str, scheme: Scheme, mask: bool, chunk: Chunk) -> tuple[Chunk, Sections]:
    """Give a chunk, masked if that is asked for, and a file of its least hashes."""
    [records] = steps.read_chunk(chunk)
    if mask:
        records = masked(records)
        [chunk] = steps.write_chunks(prefix, iter([(records,)]), 1, 1)
    least = write_sections(f"{prefix}-least", [_least(scheme.scan([records]).hashes)])
    advance(1)
    return chunk, least


def prepare(chunks: list[Chunk], scheme: Scheme, mask: bool, run: Steps) -> tuple[list[Chunk], int]:
    """Mask chunks, and estimate their distinct minimizers from how low the least hashes are."""
    done = run.run("Masking" if mask else "Counting", _prepare, chunks, scheme, mask)
    sketches = [(Sections(*file), 0) for _, file in done]
    least = np.empty(0, np.uint64)
    for hashes in read_sections(sketches, run.runner.task_memory // 2):
        least = _least(np.concatenate([least, hashes.view(np.uint64)]))
    count = len(least) if len(least) < LEAST_HASHES else len(least) * HASHES // int(least[-1])
    return steps.chunks_from(chunk for chunk, _ in done), count


def choose_capacity(minimizers: int, scheme: Scheme, max_db_size: int | None) -> tuple[int, Scheme]:
    """Choose the capacity. To keep within `max_db_size`, leave out the minimizers of low hashes."""
    edge = EDGE_CELLS
    needed = math.ceil((minimizers + SPARE_MINIMIZERS) / LOAD / edge) * edge
    allowed = (
        needed if max_db_size is None else (max_db_size - HEADER.size) // NARROW // edge * edge
    )
    if allowed >= needed:
        return needed, scheme
    return allowed, replace(scheme, least_hash=HASHES * (needed - allowed) // needed)
