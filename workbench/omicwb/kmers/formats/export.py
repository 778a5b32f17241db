"""Export a k-mer table as text, KFF, Arrow or Dask."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa

from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.prefetch import map_ahead, read_ahead
from omicwb.clusters.progress import advance, stage
from omicwb.errors import UsageError
from omicwb.kmers.formats import kff, sinks
from omicwb.kmers.model.rows import Rows, list_groups, read_groups, read_parts
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.scan.alphabetical import sorted_rows
from omicwb.lake.export.outputs import format_of
from omicwb.lake.fs import files
from omicwb.lake.store.table import PartFile

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

PARTITION_BYTES = 100_000_000
TEXT_BYTES = 2 << 20
ROW_BYTES = 16  # of a count and an offset, beside the k-mer
MOST_SPELLING_THREADS = 4  # more would only wait for the output


def to_arrow(spec: Spec, many: Iterable[Rows], packed: bool) -> pa.Table:
    """Gather rows into one Arrow table."""
    return pa.concat_tables(
        [rows.to_arrow(packed) for rows in many] or [Rows.join(spec).to_arrow(packed)]
    )


def _partition(share: tuple[PartFile, int, int], spec: Spec, packed: bool) -> "pd.DataFrame":
    file, number, shares = share
    groups = len(list_groups(file))
    numbers = range(groups * number // shares, groups * (number + 1) // shares)
    return to_arrow(spec, read_groups(spec, file, numbers), packed).to_pandas()


def to_dask(spec: Spec, parts: list[PartFile], packed: bool) -> "dd.DataFrame":
    """Make a lazy DataFrame, with each part divided by its row groups."""
    import dask
    import dask.dataframe as dd

    row_bytes = ROW_BYTES + (spec.stored_bytes if packed else spec.k)
    shares = []
    for file in parts:
        count = 1 + file.part.rows * row_bytes // PARTITION_BYTES
        shares += [(file, number, count) for number in range(count)]
    meta = to_arrow(spec, [], packed).to_pandas()
    # Dask would otherwise take packed bytes for text.
    with dask.config.set({"dataframe.convert-string": False}):
        frame: dd.DataFrame = dd.from_map(
            _partition, shares, spec=spec, packed=packed, meta=meta, label="kmers"
        )
    return frame


def write_rows(many: Iterable[Rows], sink: Any, fasta: bool = False, threads: int = 1) -> None:
    """Write rows as text. With several threads, some are spelled while others are written."""

    def slices() -> Iterator[Rows]:
        for rows in many:
            step = TEXT_BYTES // (rows.spec.k + 4)
            yield from (rows[at : at + step] for at in range(0, len(rows), step))

    def spell(rows: Rows) -> tuple[int, memoryview]:
        return len(rows), rows.to_text(fasta)

    texts = (
        map_ahead(spell, slices(), threads - 1, 2 * threads)
        if threads > 1
        else map(spell, slices())
    )
    for count, text in texts:
        sink.write(text)
        advance(count)


def _checked_format(spec: Spec, output: Any, form: str | None) -> str:
    if not form:
        form = "kff" if format_of(sinks.url_of(output) or "") == "kff" else "tsv"
    if form not in ("tsv", "fasta", "kff"):
        raise UsageError(f"--format must be tsv, fasta or kff, not {form!r}")
    if form == "kff" and spec.alphabet != "dna":
        raise UsageError("KFF holds only DNA; dump proteins as tsv or fasta")
    if form == "kff" and (sinks.is_terminal(output) or isinstance(output, io.StringIO)):
        raise UsageError("KFF is binary; name a file with -o")
    return form


def dump(
    spec: Spec,
    parts: list[PartFile],
    output: files.PathLike | BinaryIO | None,
    in_order: bool,
    form: str | None,
    runner: Runner,
    scratch: files.PathLike | None,
    force: bool,
) -> None:
    """Write every row as `tsv`, `fasta` or `kff`, which is always in alphabetical order."""
    form = _checked_format(spec, output, form)
    total = sum(file.part.rows for file in parts)
    with contextlib.ExitStack() as stack:
        sink = stack.enter_context(sinks.open_text(output, force))
        many = read_parts(spec, parts)
        if in_order or form == "kff":
            ordered = sorted_rows(spec, parts, runner, scratch)
            many = stack.enter_context(contextlib.closing(ordered))
        elif runner.threads > 1:
            many = stack.enter_context(contextlib.closing(read_ahead(many, 2)))
        # A bar would tear the lines that go to the same terminal.
        shown = runner.progress and not sinks.is_terminal(output)
        stack.enter_context(stage("Writing", total, " k-mers", shown))
        if form == "kff":
            max_count = max(file.part.properties["max_count"] for file in parts)
            for rows, block in kff.encode(spec, total, max_count, many):
                sink.write(memoryview(block))
                advance(rows)
        else:
            write_rows(many, sink, form == "fasta", min(runner.threads, MOST_SPELLING_THREADS))
