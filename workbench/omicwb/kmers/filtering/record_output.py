"""Write something for each record of some files, in order, from the counts of its k-mers.

Inputs may be pipes, and outputs are single files, so this process reads and writes them. It puts
records into chunks in scratch space, and tasks do the rest. A round of chunks is several times as
large as the table, which each round reads once. While tasks work on one round, this process writes
the last and reads the next. Scratch space holds two rounds.
"""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, takewhile
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
from numpy.typing import NDArray

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.progress import Progress, advance, listening
from omicwb.kmers.filtering.read_lookup import Answers, Prober
from omicwb.kmers.formats import sinks
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.scan.aligned_ranges import Walk
from omicwb.kmers.scan.operations import Combination
from omicwb.kmers.scan.placement import aligned
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.spill import Level, Shuffle
from omicwb.kmers.shuffle.split import SAMPLE_LETTERS, refuse_protein
from omicwb.lake.export.outputs import compressing
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.reader import ReadOptions, set_aside_for_reading
from omicwb.lake.readers.sequences.records import BATCH_BYTES, Records, in_step, unpack
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.scratch import checksummed, spill
from omicwb.lake.scratch.temporary import scratch_folder, with_access_check

MOST_CHUNK_BYTES = 32 << 20
LONG_TEXT_BYTES = 16 << 20
MOST_ROUND_CHUNKS = 1024
LEAST_CHUNKS_PER_THREAD = 8
ROUND_BYTES_PER_ROW = 8
LEAST_BUCKET_BITS, MOST_BUCKET_BITS = 12, 16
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


class SpilledRecords(NamedTuple):
    """The records of one mate in one chunk. Its scratch files are named after `url`."""

    url: str
    batches: list[spill.SpilledBatch]

    def read(self) -> Records:
        """Read the records back from scratch."""
        batches = spill.read_batches(self.batches)
        columns = (zip(batch.column_names, batch.columns, strict=True) for batch in batches)
        return joined([Records(**dict(named)) for named in columns])


def _columns(records: Records) -> dict[str, pa.Array]:
    columns = {name: getattr(records, name) for name in _COLUMNS}
    return {name: column for name, column in columns.items() if column is not None}


def joined(many: list[Records]) -> Records:
    """Join consecutive batches of records."""
    if len(many) == 1:
        return many[0]
    columns = [_columns(records) for records in many]
    return Records(**{name: pa.concat_arrays([c[name] for c in columns]) for name in columns[0]})


def write_chunk(batches: Iterator[Mates], url: str, size: int, mates: int) -> list[SpilledRecords]:
    """Write about `size` bytes of batches, and give a text for each mate, or none at the end."""

    def taken() -> Iterator[pa.RecordBatch]:
        room = size
        while room > 0 and (batch_of_each := next(batches, None)):
            for records in batch_of_each:
                columns = _columns(records)
                batch = pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
                room -= batch.nbytes
                yield batch

    spilled = spill.write_batches(url, taken())
    _release(max((batch.size for batch in spilled), default=0))
    if not spilled:
        return []
    return [SpilledRecords(f"{url}-{mate}", spilled[mate::mates]) for mate in range(mates)]


def _letters(records: Records) -> tuple[NDArray[Any], int]:
    letters, size = records.letters()
    _release(size)
    return letters, size


def _release(size: int) -> None:
    """Give back the freed copies of a long record, such as a chromosome, which Arrow would keep."""
    if size > LONG_TEXT_BYTES:
        pa.default_memory_pool().release_unused()


def _split(prober: Prober, text: SpilledRecords) -> Shuffle:
    shuffle = prober.spill(*_letters(text.read()), text.url)
    advance(1)
    return shuffle


def _render(
    prober: Prober,
    render: Render,
    codecs: list[str | None],
    chunk: list[SpilledRecords],
    answers: list[dict[str, Answers]],
) -> Counter[str]:
    """Write a chunk's share of each output to a scratch file, and give its tallies."""
    mates = [text.read() for text in chunk]
    values = [
        prober.values(*_letters(records), answered)
        for records, answered in zip(mates, answers, strict=True)
    ]
    tallies = Counter[str]()
    for text, codec, blocks in zip(chunk, codecs, render(mates, values, tallies), strict=True):
        with checksummed.writing(f"{text.url}-out") as file, compressing(file, codec) as sink:
            for block in blocks:
                sink.write(memoryview(block))
    advance(1)
    return tallies


def _screened(spec: Spec, sources: list[Source], batches: Iterator[Mates]) -> Iterator[Mates]:
    """Pass batches on, refusing proteins if the table is of DNA."""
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


class _Sizes(NamedTuple):
    chunk_bytes: int
    round_chunks: int
    block_bytes: int
    batch_records: int
    level: Level
    walk_memory: int


def _choose_sizes(spec: Spec, width: int, rows: int, text_bytes: int, runner: Runner) -> _Sizes:
    """Fit the look-up of `text_bytes` in a table of `rows` to the runner's threads and memory."""
    counting = plan.choose_sizes(spec, text_bytes, runner.threads, runner.task_memory)
    usable = runner.task_memory - plan.FIXED_MEMORY
    letter_bytes = 8 + 10 * width  # what rendering holds for each letter
    chunk_bytes = min(counting.piece_bytes, usable // letter_bytes, MOST_CHUNK_BYTES)
    least_chunks = LEAST_CHUNKS_PER_THREAD * runner.threads
    chunks = max(ROUND_BYTES_PER_ROW * rows // chunk_bytes, least_chunks)
    record_bytes = 2 * spec.record_bytes + 8 + width * spec.longest_supermer
    # Buckets no wider than row groups, so that a short sequence reads few of those.
    bucket_bits = math.ceil(math.log2(1 + rows / counting.group_rows))
    return _Sizes(
        chunk_bytes=chunk_bytes,
        round_chunks=min(chunks, MOST_ROUND_CHUNKS),
        block_bytes=min(counting.block_bytes, chunk_bytes // 4),
        batch_records=min(counting.batch_records, usable // 2 // record_bytes),
        level=Level.top(min(max(bucket_bits, LEAST_BUCKET_BITS), MOST_BUCKET_BITS)),
        walk_memory=usable // 2,
    )


class _Round(NamedTuple):
    """Some chunks, and the folder that has all their scratch files."""

    folder: str
    chunks: list[list[SpilledRecords]]


def _read_rounds(
    batches: Iterator[Mates], parent: str, sizes: _Sizes, mates: int, progress: Progress
) -> Iterator[_Round]:
    for number in count():
        folder = f"{parent}/round-{number}"
        with checksummed.using(folder):
            files.make_folder(folder)
        urls = (f"{folder}/chunk-{i}" for i in range(sizes.round_chunks))
        written = (write_chunk(batches, url, sizes.chunk_bytes, mates) for url in urls)
        with listening(progress.add):
            chunks = list(takewhile(bool, written))
        if chunks:
            yield _Round(folder, chunks)
        if len(chunks) < sizes.round_chunks:
            return


def _write_out(done: _Round, outputs: list[Output]) -> None:
    """Copy what tasks have rendered to the outputs, and free the round's scratch space."""
    for chunk in done.chunks:
        for text, output in zip(chunk, outputs, strict=True):
            for block in checksummed.blocks(f"{text.url}-out"):
                output.sink.write(block)
    files.remove_tree(done.folder)


@dataclass(frozen=True)
class Rewriter:
    """A pass over records, whose k-mers' values, of `width` bytes, go to `render`."""

    combination: Combination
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
        """Render the inputs, each with a source for each output, and give the tallies."""
        tables = self.combination.stored_tables()
        for table in tables:
            table.refuse_sketch("a look-up along sequences")
        runner, reading_threads = set_aside_for_reading(self.runner, len(outputs))
        spec = Spec(tables[0].k, tables[0].alphabet, tables[0].canonical)
        sources = list(chain(*inputs))
        mates = len(outputs)
        text_bytes = sum(source.likely_text_size for source in sources)
        sizes = _choose_sizes(spec, self.width, sum(map(len, tables)), text_bytes, runner)
        options = ReadOptions(
            overlap=spec.k - 1,
            threads=reading_threads,
            block_size=sizes.block_bytes,
            cuts_records=self.cuts_records,
        )
        batches = _batches(spec, inputs, options, min(sizes.chunk_bytes // 4, BATCH_BYTES), check)
        total = sum(source.size or 0 for source in sources) or None
        tallies = Counter[str]()
        with contextlib.ExitStack() as stack:
            parent = stack.enter_context(scratch_folder(scratch))
            stack.callback(batches.close)
            progress = Progress("Reading", total, "B", runner.progress)
            stack.callback(progress.close)
            runner = with_access_check(runner, [parent, *(table.files[0] for table in tables)])
            placed = stack.enter_context(aligned(tables, runner, parent, spec))
            walk = Walk.over(placed, sizes.walk_memory)
            codecs = [output.codec for output in outputs]
            work = functools.partial(self._work_on, spec, sizes, walk, codecs, runner)
            rounds = _read_rounds(batches, parent, sizes, mates, progress)
            overlap = 1 if runner.threads > 1 else 0
            finished = map_ahead(work, rounds, 1, overlap, runner.cancel)
            for done, own_tallies in stack.enter_context(contextlib.closing(finished)):
                _write_out(done, outputs)
                tallies += own_tallies
        return tallies

    def _work_on(
        self,
        spec: Spec,
        sizes: _Sizes,
        walk: Walk,
        codecs: list[str | None],
        runner: Runner,
        current: _Round,
    ) -> tuple[_Round, Counter[str]]:
        """Split the chunks into super-mers, answer those from the table, and render the chunks."""
        folder, chunks = current
        prober = Prober(spec, sizes.level, self.width, sizes.batch_records, folder)
        texts = list(chain(*chunks))
        graph = Graph()
        merged = graph.reduce(Shuffle.merge, [graph.add(_split, prober, text) for text in texts])
        [shuffle] = runner.run(graph, [merged], "Splitting", len(texts), " chunks")

        answers = prober.answer_all(self.combination.formula, walk, shuffle, runner)
        # Only the merged list tells which files count, as a task that runs again makes new ones.
        by_text: dict[str, dict[str, Answers]] = {text.url: {} for text in texts}
        for url, answered in answers.items():
            by_text[url.rpartition("=")[0]][url] = answered

        graph = Graph()
        results = []
        for chunk in chunks:
            own = [by_text[text.url] for text in chunk]
            results.append(graph.add(_render, prober, self.render, codecs, chunk, own))
        tallies = runner.run(graph, results, "Writing", len(chunks), " chunks")
        return current, sum(tallies, Counter())


@contextlib.contextmanager
def open_packed(output: Any, force: bool, is_ours: Callable[[BinaryIO], bool]) -> Iterator[Output]:
    """Open an output for blocks that are compressed already, as its extension asks."""
    codec = sinks.codec_for(output)
    with sinks.open_sink(output, force, is_ours) as sink:
        yield Output(sink, codec)
        with compressing(sink, codec):
            pass  # an empty last member, without which no reads would make no valid file
