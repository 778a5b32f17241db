"""Write something for each record of some files, in order, from the counts of its k-mers.

Inputs may be pipes, and outputs are single files, so this process reads and writes them. It deals
records into chunks in scratch space, and tasks do the rest. A round of chunks is several times as
large as the table, which each round reads once. Scratch space holds one round.
"""

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import Any, BinaryIO

import pyarrow as pa
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.progress import Progress, advance, listening
from omicwb.kmers.filtering.read_lookup import Answers, Prober
from omicwb.kmers.formats import export
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.scan.aligned_ranges import Walk
from omicwb.kmers.scan.operations import Expression
from omicwb.kmers.scan.placement import aligned
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.spill import Level, Shuffle
from omicwb.kmers.shuffle.split import SAMPLE_LETTERS, refuse_protein
from omicwb.lake.export.outputs import compressing
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.records import BATCH_BYTES, Records, in_step, unpack
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.scratch import checksummed
from omicwb.lake.scratch.temporary import reaching, scratch_folder

MOST_CHUNK_BYTES = 32 << 20
MOST_ROUND_CHUNKS = 1024
ROUND_BYTES_PER_ROW = 8
_COLUMNS = "titles", "sequences", "qualities", "starts"

Mates = tuple[Records, ...]
Render = Callable[[list[Records], list[NDArray[Any]], Counter[str]], list[Iterable[Any]]]
"""From each mate's records and values, the blocks of each output. It may add to the tallies."""
Check = Callable[[Sequence[Source], Iterator[Mates]], Iterator[Mates]]


@dataclass(frozen=True)
class Output:
    """An open sink, and the codec with which tasks compress what goes to it."""

    sink: Any
    codec: str | None = None


def columns_of(records: Records) -> list[pa.Array]:
    return [c for c in (records.titles, records.sequences, records.qualities) if c is not None]


def _batch(records: Records) -> pa.RecordBatch:
    names = [name for name in _COLUMNS if getattr(records, name) is not None]
    return pa.RecordBatch.from_arrays([getattr(records, name) for name in names], names)


def _stage(batches: Iterator[Mates], prefix: str, size: int) -> list[str]:
    """Write about `size` bytes of batches as one file for each mate, or none at the end."""
    urls: list[str] = []
    writers = []
    with contextlib.ExitStack() as stack:
        while size > 0 and (mates := next(batches, None)):
            for number, batch in enumerate(map(_batch, mates)):
                if number == len(urls):
                    urls.append(f"{prefix}-{number}")
                    file = stack.enter_context(checksummed.writing(urls[-1]))
                    writers.append(stack.enter_context(pa.ipc.new_stream(file, batch.schema)))
                writers[number].write_batch(batch)
                size -= batch.nbytes
    return urls


def _staged(url: str) -> Records:
    table = pa.ipc.open_stream(pa.py_buffer(checksummed.read(url))).read_all()
    return Records(**{name: table[name].combine_chunks() for name in table.column_names})


def _spill(prober: Prober, url: str) -> Shuffle:
    shuffle = prober.spill(*_staged(url).letters(), url)
    advance(1)
    return shuffle


def _finish(
    prober: Prober,
    render: Render,
    codecs: list[str | None],
    chunk: list[str],
    answers: list[dict[str, Answers]],
) -> Counter[str]:
    mates, tallies = [_staged(url) for url in chunk], Counter[str]()
    values = [prober.values(*r.letters(), some) for r, some in zip(mates, answers, strict=True)]
    for url, codec, blocks in zip(chunk, codecs, render(mates, values, tallies), strict=True):
        with checksummed.writing(f"{url}-out") as file, compressing(file, codec) as sink:
            for block in blocks:
                sink.write(memoryview(block))
    advance(1)
    return tallies


def _screened(spec: Spec, sources: list[Source], batches: Iterator[Mates]) -> Iterator[Mates]:
    for mates in batches:
        for source, records in zip(sources, mates, strict=True):
            if spec.alphabet == "dna" and not records.first:
                refuse_protein(source.name, unpack(records.sequences)[1][:SAMPLE_LETTERS].tobytes())
        yield mates


def _batches(
    spec: Spec, inputs: list[list[Source]], options: ReadOptions, size: int, check: Check | None
) -> Generator[Mates, None, None]:
    for sources in inputs:
        with contextlib.closing(in_step(sources, options, size)) as read:
            batches = _screened(spec, sources, read)
            yield from check(sources, batches) if check else batches


@dataclass(frozen=True)
class Rewriter:
    """`width` is that of the values which `render` takes."""

    expression: Expression
    render: Render
    width: int
    runner: Runner
    cuts_records: bool = False
    """Whether `render` can take a long sequence in pieces, and needs no qualities."""

    def run(
        self,
        inputs: list[list[Source]],
        outputs: list[Output],
        scratch: files.PathLike | None,
        check: Check | None = None,
    ) -> Counter[str]:
        """Each input has one source for each output. Batches pass through `check`."""
        expression, runner = self.expression, self.runner
        spec = Spec(expression.k, expression.alphabet, expression.canonical)
        text_bytes = sum(source.likely_text_size for sources in inputs for source in sources)
        sizes = plan.choose_sizes(spec, text_bytes, runner.threads, runner.task_memory)
        usable = runner.task_memory - plan.FIXED_MEMORY
        most = usable // (8 + 10 * self.width)  # bytes that writing holds for each letter
        chunk_bytes = min(sizes.piece_bytes, most, MOST_CHUNK_BYTES)
        rows = sum(map(len, expression.tables))
        chunks = min(
            max(ROUND_BYTES_PER_ROW * rows // chunk_bytes, 8 * runner.threads), MOST_ROUND_CHUNKS
        )
        record_bytes = 2 * spec.record_bytes + 8 + self.width * spec.longest_supermer
        batch_records = min(sizes.batch_records, usable // 2 // record_bytes)
        # Buckets no wider than row groups, so that a short sequence reads few of those.
        level = Level.top(min(max(math.ceil(math.log2(1 + rows / sizes.group_rows)), 12), 16))
        options = ReadOptions(
            overlap=spec.k - 1,
            spare_thread=runner.threads > 1,
            block_size=min(sizes.block_bytes, chunk_bytes // 4),
            cuts_records=self.cuts_records,
        )
        batches = _batches(spec, inputs, options, min(chunk_bytes // 4, BATCH_BYTES), check)
        total, tallies = sum(s.size or 0 for sources in inputs for s in sources), Counter[str]()
        with (
            scratch_folder(scratch) as parent,
            contextlib.closing(batches),
            contextlib.closing(
                Progress("Reading", total or None, "B", runner.progress)
            ) as progress,
        ):
            runner = reaching(runner, [parent, *(table.files[0] for table in expression.tables)])
            with aligned(expression.tables, runner, parent, spec) as tables:
                walk, full = Walk.over(tables, usable // 2), True
                while full:
                    with scratch_folder(parent) as folder:
                        made = (
                            _stage(batches, f"{folder}/{i}", chunk_bytes) for i in range(chunks)
                        )
                        with listening(progress.add):
                            staged = list(takewhile(bool, made))
                        if staged:
                            prober = Prober(spec, level, self.width, batch_records, folder)
                            tallies += self._round(prober, walk, staged, outputs, runner)
                        full = len(staged) == chunks
        return tallies

    def _round(
        self,
        prober: Prober,
        walk: Walk,
        chunks: list[list[str]],
        outputs: list[Output],
        runner: Runner,
    ) -> Counter[str]:
        graph, urls = Graph(), list(chain(*chunks))
        spills = [graph.add(_spill, prober, url) for url in urls]
        merged = graph.reduce(Shuffle.merge, spills)
        [shuffle] = runner.run(graph, [merged], "Splitting", len(urls), " chunks")
        answers = prober.answer_all(self.expression.formula, walk, shuffle, runner)
        # Only the merged list tells which files count, as a task that runs again makes new ones.
        by_text: dict[str, dict[str, Answers]] = {url: {} for url in urls}
        for name, some in answers.items():
            by_text[name.rpartition("=")[0]][name] = some

        graph, settings = Graph(), (prober, self.render, [output.codec for output in outputs])
        results = [graph.add(_finish, *settings, c, [by_text[url] for url in c]) for c in chunks]
        tallies = runner.run(graph, results, "Writing", len(chunks), " chunks")
        for chunk in chunks:
            for url, output in zip(chunk, outputs, strict=True):
                for block in checksummed.blocks(f"{url}-out"):
                    output.sink.write(block)
        return sum(tallies, Counter())


@contextlib.contextmanager
def open_packed(output: Any, force: bool, is_ours: Callable[[BinaryIO], bool]) -> Iterator[Output]:
    """An output for blocks that are compressed already, as its extension asks."""
    codec = export.codec_for(output)
    with export.open_sink(output, force, is_ours) as sink:
        yield Output(sink, codec)
        with compressing(sink, codec):
            pass  # an empty last member, without which no reads would make no valid file
