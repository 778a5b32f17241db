"""Sketch a small sample within one task.

Its few k-mers need no shuffle, and the stages of a count would take longer than reading it.
"""

import numpy as np

from omicwb.kernels import layout as L
from omicwb.kmers.model import hash_join
from omicwb.kmers.model.rows import Rows
from omicwb.kmers.model.spec import PLACES, Spec
from omicwb.kmers.model.stored import StoredKmers, describe
from omicwb.kmers.scan.placement import scratch_destination
from omicwb.kmers.shuffle.split import chunks
from omicwb.kmers.shuffle.table_writer import TableWriter
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.sources import Piece, Source
from omicwb.lake.store.table import Table

MOST_TEXT_BYTES = 32 << 20  # a larger sample is worth sharing among threads
MOST_KMERS = 1 << 17
BUFFER_RECORDS = 1 << 14


def is_small(sources: list[Source], spec: Spec) -> bool:
    """Tell whether some files are few letters, and leave few k-mers in a sketch."""
    text_bytes = sum(source.likely_text_size for source in sources)
    return spec.scaled > 1 and text_bytes <= min(MOST_TEXT_BYTES, MOST_KMERS * spec.scaled)


def _count(sources: list[Source], spec: Spec) -> Rows:
    cut, *settings = spec.cutter()
    records, keys = spec.new_records(BUFFER_RECORDS), np.empty(BUFFER_RECORDS, np.uint32)
    state = np.zeros(L.CUT_KMERS + 1, np.int64)

    def with_buffer(counted: Rows) -> Rows:
        """Empty the buffer into the counts so far."""
        size = int(state[L.CUT_RECORDS])
        state[L.CUT_RECORDS] = 0
        new = Rows.blank(spec, size)
        spec.kernels("sketching").unpack(records[:size], spec.k, new.stored, new.counts)
        return hash_join.join([counted, new[:size]], 0, PLACES - 1)

    counted = Rows.join(spec)
    for letters, size in chunks(list(map(Piece, sources)), ReadOptions(spec.k - 1), spec):
        state[L.CUT_AT] = 0
        while cut(letters, size, *settings, records, keys, state):
            counted = with_buffer(counted)
    return with_buffer(counted)


def sketch(sources: list[Source], spec: Spec, folder: str, name: str) -> StoredKmers:
    """Count some files into a table in the scratch `folder`."""
    rows = _count(sources, spec)
    with TableWriter(spec, scratch_destination(folder, name), 0, 0) as out:
        out.add(rows, PLACES - 1)
        written = out.finish(PLACES - 1)
    return StoredKmers(Table(folder, describe(spec, written.parts, written.histogram, {})))
