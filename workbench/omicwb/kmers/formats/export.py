"""K-mer tables as text, Arrow and Dask."""

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.prefetch import map_ahead, read_ahead
from omicwb.clusters.progress import advance, stage
from omicwb.errors import UsageError
from omicwb.kmers.model.rows import Rows, list_groups, read_groups
from omicwb.kmers.model.spec import Spec
from omicwb.lake.export.outputs import codec_of, compressing, format_of, open_output, starts_as
from omicwb.lake.fs import files
from omicwb.lake.store.table import PartFile

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    import pyarrow as pa

    from omicwb.lake.readers.sequences.sources import Source

PARTITION_BYTES = 100_000_000
TEXT_BYTES = 2 << 20


def to_arrow(spec: Spec, many: Iterable[Rows], packed: bool) -> "pa.Table":
    import pyarrow as pa

    return pa.concat_tables(
        [rows.to_arrow(packed) for rows in many] or [Rows.join(spec).to_arrow(packed)]
    )


def _partition(share: tuple[PartFile, int, int], spec: Spec, packed: bool) -> "pd.DataFrame":
    file, number, shares = share
    groups = len(list_groups(file))
    numbers = range(groups * number // shares, groups * (number + 1) // shares)
    return to_arrow(spec, read_groups(spec, file, numbers), packed).to_pandas()


def to_dask(spec: Spec, parts: list[PartFile], packed: bool) -> "dd.DataFrame":
    import dask
    import dask.dataframe as dd

    shares = []
    for file in parts:
        count = (
            1 + file.part.rows * (16 + (spec.stored_bytes if packed else spec.k)) // PARTITION_BYTES
        )
        shares += [(file, number, count) for number in range(count)]
    meta = to_arrow(spec, [], packed).to_pandas()
    # Dask would otherwise take packed bytes for text.
    with dask.config.set({"dataframe.convert-string": False}):
        frame: dd.DataFrame = dd.from_map(
            _partition, shares, spec=spec, packed=packed, meta=meta, label="kmers"
        )
    return frame


class _Sink:
    """Takes bytes for any stream: a notebook's wants text, and an unbuffered one may write part."""

    def __init__(self, stream: Any) -> None:
        self._stream = getattr(stream, "buffer", stream)

    def write(self, data: memoryview) -> None:
        if hasattr(self._stream, "encoding"):
            self._stream.write(str(data, "utf-8", "replace"))
        elif isinstance(self._stream, io.RawIOBase):
            while data:
                data = data[self._stream.write(data) or 0 :]
        else:
            self._stream.write(data)


is_dump = starts_as(rb"[!-~]+\t\d+(\n|\t\S*\t\d+\n)|>\d+\n[A-Z]{1,256}\n(>\d|\Z)|KFF\x01")


def url_of(output: Any) -> str | None:
    """None for a device, an open file, and standard output, which is None or `-`."""
    if not isinstance(output, str | os.PathLike) or output == "-":
        return None
    is_device = os.fspath(output).startswith(("/dev/std", "/dev/fd/", "/dev/null"))
    return None if is_device else files.resolve(output)


def refuse_inputs(sources: "Iterable[Source]", *outputs: Any) -> None:
    urls = set(map(url_of, outputs))
    for source in sources:
        if source.url in urls:
            raise UsageError(f"{source.name} is both an input and an output; choose another name")


def codec_for(output: Any) -> str | None:
    return codec_of(output) if url_of(output) else None


@contextlib.contextmanager
def open_sink(output: Any, force: bool, is_ours: Callable[[BinaryIO], bool]) -> Iterator[Any]:
    """A binary sink for a path, an open file, or None or `-` for standard output."""
    if isinstance(output, str | os.PathLike) and output != "-":
        with open_output(output, force, is_ours) as file:
            yield file
        return
    stream = sys.stdout if output in (None, "-") else output
    with files.explained("write the output", result=True):
        stream.flush()
        yield _Sink(stream)
        stream.flush()


@contextlib.contextmanager
def open_text(output: Any, force: bool) -> Iterator[Any]:
    """As `open_sink`, for k-mers and counts, compressed as the extension asks."""
    with open_sink(output, force, is_dump) as file, compressing(file, codec_for(output)) as sink:
        yield sink


def write_rows(
    many: Iterable[Rows],
    sink: Any,
    fasta: bool = False,
    threads: int = 1,
) -> None:
    """With more than one thread, rows are read and spelled while others are written."""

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
    form = form or ("kff" if format_of(url_of(output) or "") == "kff" else "tsv")
    on_terminal = output in (None, "-") and sys.stdout.isatty()
    if form not in ("tsv", "fasta", "kff"):
        raise UsageError(f"--format must be tsv, fasta or kff, not {form!r}")
    if form == "kff" and spec.alphabet != "dna":
        raise UsageError("KFF holds only DNA; dump proteins as tsv or fasta")
    if form == "kff" and (on_terminal or isinstance(output, io.StringIO)):
        raise UsageError("KFF is binary; name a file with -o")
    total = sum(file.part.rows for file in parts)
    with contextlib.ExitStack() as stack:
        sink = stack.enter_context(open_text(output, force))
        many: Iterator[Rows] = (rows for file in parts for rows in read_groups(spec, file))
        if in_order or form == "kff":
            from omicwb.kmers.scan.alphabetical import sorted_rows

            many = stack.enter_context(
                contextlib.closing(sorted_rows(spec, parts, runner, scratch))
            )
        elif runner.threads > 1:
            many = stack.enter_context(contextlib.closing(read_ahead(many, 2)))
        # A bar would tear the lines that go to the same terminal.
        shown = runner.progress and not on_terminal
        stack.enter_context(stage("Writing", total, " k-mers", shown))
        if form != "kff":
            write_rows(many, sink, form == "fasta", min(runner.threads, 4))
            return
        from omicwb.kmers.formats import kff

        most = max(file.part.properties["max_count"] for file in parts)
        for rows, block in kff.encode(spec, total, most, many):
            sink.write(memoryview(block))
            advance(rows)
