"""Look up a list of k-mers, and write the answers as text."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from omicwb.clusters.runner import Runner
from omicwb.errors import InputError
from omicwb.kernels.layout import PADDING
from omicwb.kmers import export, lookup
from omicwb.kmers.table import KmerTable
from omicwb.lake.files import PathLike, redact


def write_counts(
    table: KmerTable,
    kmers: Sequence[str],
    listed: PathLike | None,
    output: Any,
    force: bool,
    **settings: Any,
) -> None:
    """Write `KMER<TAB>count` for `kmers`, or for those in the file `listed`, as they were asked."""
    spec, runner = table._spec, Runner.current(**settings)
    with export.open_text(output, force) as sink:
        if listed is not None:
            from omicwb.lake.tabular import read_ids

            kmers = read_ids(listed)
        try:
            lines = lookup.as_lines(spec, kmers)
            counts = lookup.look_up(spec, table._table.parts, lines, runner)
        except lookup.BadKmerError as error:
            if listed is None:
                raise
            raise InputError(f"{redact(os.fspath(listed))}: {error}") from None
        step = export.TEXT_BYTES // (spec.k + 22)
        text, write = np.empty(export.TEXT_BYTES + PADDING, np.uint8), spec.kernels("stored")
        for at in range(0, len(lines), step):
            size = write.format_asked(lines[at:].ravel(), counts[at : at + step], spec.k, text)
            sink.write(text[:size].data)
