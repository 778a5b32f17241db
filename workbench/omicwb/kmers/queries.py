"""Look up a list of k-mers, and write the answers as text."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.clusters.runner import Runner
from omicwb.errors import InputError
from omicwb.kernels.layout import PADDING
from omicwb.kmers import export, lookup
from omicwb.kmers.spec import Spec
from omicwb.kmers.table import KmerTable
from omicwb.lake.files import PathLike, redact
from omicwb.lake.sequences.blocks import open_blocks, unmarked
from omicwb.lake.sequences.sources import Source, find_sources

LONGEST_HEADER = 2000
_HEADER = re.compile(rb'(?:.*\n){0,10}?[ "]*(k[-_ ]?mers?|sequences?)\b.*\n', re.I)
"""A row that names the column, and any titles above it."""
_GAPS = bytes.maketrans(b',;"', b"   ")


def _read_list(spec: Spec, source: Source) -> NDArray[np.uint8]:
    """The k-mers of a file, without any titles, comments, or numbers such as a dump's counts."""
    with open_blocks(source) as stream:
        text = unmarked(source.name, b"".join(stream))
    header = _HEADER.match(text[:LONGEST_HEADER])
    if header and (spec.alphabet == "dna" or len(header[1]) != spec.k):
        text = text[header.end() :]
    lines, width = np.frombuffer(text, np.uint8), spec.k + 1
    is_even = len(lines) % width == 0 and (lines[spec.k :: width] == 10).all()
    if is_even and np.count_nonzero(lines < ord("A")) == len(lines) // width:
        return lines.reshape(-1, width)
    words = re.sub(rb"[#>][^\r\n]*", b"", text).translate(_GAPS).split()
    return lookup.as_lines(spec, [word for word in words if not word.isdigit()])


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
    sources = [] if listed is None else find_sources(listed)
    export.refuse_inputs(sources, output)
    with export.open_text(output, force) as sink:
        try:
            lines = np.concatenate(
                [lookup.as_lines(spec, kmers), *(_read_list(spec, s) for s in sources)]
            )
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
