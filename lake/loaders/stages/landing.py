"""Land a load's files: each piece becomes JSON Lines, and is spilled for the master table."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.prefetch import map_ahead
from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.lake.arrow import frames
from omicwb.lake.loaders import blocks, texts
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.loaders.loader import Loader, Options
from omicwb.lake.loaders.schemas import INTERACTIONS
from omicwb.lake.loaders.stages import block_sort, json_lines, spill, validation
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import cells, headers
from omicwb.lake.readers.tabular.headers import Layout
from omicwb.lake.readers.tabular.text import Fault
from omicwb.lake.scratch import checksummed
from omicwb.lake.scratch.spill import MemoryAllowance
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination, write_file

LEFT_OUT = "left_out"
FRAME_BYTES = 1 << 17  # up to which zstd uses smaller tables, and is a third faster
HELD_BYTES = 96 << 20  # of blocks that skip the spill, unless the files alone are larger
REJECTS = pa.schema(
    {"file": pa.string(), "line": pa.int64(), "reason": pa.string(), "text": pa.string()}
)


@dataclass(frozen=True)
class Job:
    """What every task of the landing stage needs. `folder` is in scratch."""

    loader: Loader
    options: Options
    allow_rejects: bool
    folder: str
    allowance: MemoryAllowance | None = None


@dataclass
class Landed:
    """What some pieces gave. The files of `parts` and `rejects` are still in scratch."""

    lines: int = 0
    types: dict[str, pa.DataType] = field(default_factory=dict)
    parts: list[Part] = field(default_factory=list)
    rejects: list[Part] = field(default_factory=list)
    slices: list[spill.Slice] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    distinct: dict[str, set[Any]] = field(default_factory=lambda: defaultdict(set))
    first_fault: str | None = None
    aside: list[dict[str, Any]] = field(default_factory=list)

    def add(self, other: "Landed") -> None:
        """Add what the following pieces gave."""
        self.lines += other.lines
        self.types |= other.types
        self.parts += other.parts
        self.rejects += other.rejects
        self.slices += other.slices
        self.aside += other.aside
        self.left_out += other.left_out
        self.first_fault = self.first_fault or other.first_fault
        for name, values in other.distinct.items():
            self.distinct[name] |= values


def _write_lines(job: Job, name: str, records: Sequence[Block]) -> Part:
    codec = pa.Codec("zstd", 1)
    with write_file(Destination(job.folder, "", False), f"{name}.jsonl.zst") as sink:
        for block in records:
            for text in json_lines.encode(block):
                cuts = range(0, len(text), FRAME_BYTES)
                sink.write(b"".join(codec.compress(text[at : at + FRAME_BYTES]) for at in cuts))
    return sink.part(sum(block.rows for block in records))


def _conformed(block: Block, job: Job, absent: set[str]) -> Block:
    """Put the schema's columns first, in their types. Drop the `absent` ones of the loader."""
    schema, values = job.loader.schema, {}
    for name, kind in schema.columns.items():
        value, kind = block.values.get(name), frames.sql_type(kind)
        if value is None or (isinstance(value, pa.Scalar) and not value.is_valid):
            empty: Any = [] if pa.types.is_list(kind) else None
            value = job.options.taxon if name in schema.taxa else empty
        if not isinstance(value, pa.Array):
            values[name] = pa.scalar(value.as_py() if isinstance(value, pa.Scalar) else value, kind)
        else:
            values[name] = value if texts.is_coded(value) else value.cast(kind)
    for name, value in block.values.items():
        if name not in absent:
            values.setdefault(name, value)
    return Block(values, block.rows)


def _other_species(block: Block, job: Job) -> Block:
    """Mark the records in which nothing is of the species that the user named."""
    taxon, names = job.options.taxon, job.loader.schema.taxa
    if taxon is None or not names or any(block.distinct([x]) == {(taxon,)} for x in names):
        return block
    known = [block.column(x) for x in names]
    ours = pc.is_in(pc.coalesce(*known), pa.array([taxon, None], pa.int32()))
    for column in known[1:]:
        ours = pc.or_(ours, pc.equal(column, taxon).fill_null(False))
    reason = pc.if_else(ours, None, "of another species")
    had = [block.column(LEFT_OUT)] if LEFT_OUT in block.values else []
    return block | {LEFT_OUT: pc.coalesce(*had, reason)}


def _lesser_first(block: Block) -> Block:
    """Put an undirected pair's lesser id first, whichever way its source writes it."""
    ends, swapped = INTERACTIONS.ids, dict[str, Any]()
    if all(texts.is_coded(block.values[x]) for x in ends):
        both = texts.concat([block.values[x] for x in ends])
        codes = both.indices.to_numpy().reshape(2, -1)
        ranks = block_sort.ranks(both.dictionary).astype(np.int32).take(codes)
        swap = pc.and_not(pa.array(ranks[0] > ranks[1]), block.values["directed"])
        for end, (a, b) in zip(ends, (codes, codes[::-1]), strict=True):
            swapped[end] = texts.coded(pc.if_else(swap, b, a), both.dictionary)
    else:
        swap = pc.and_not(pc.greater(*map(block.column, ends)), block.values["directed"])
    for one in [x for x in block.values if x.startswith("interactor_a_") and x not in swapped]:
        other = one.replace("_a_", "_b_")
        a, b = block.values[one], block.values[other]
        if not (isinstance(a, pa.Scalar) and isinstance(b, pa.Scalar) and a.equals(b)):
            swapped |= {one: pc.if_else(swap, b, a), other: pc.if_else(swap, a, b)}
    return block | swapped


def _for_master(records: Iterable[Block], job: Job, landed: Landed) -> Iterator[Block]:
    """Split the records that master takes by partition, and tally the rest in `landed`."""
    schema = job.loader.schema
    marks = [LEFT_OUT] if schema.columns else []  # a user's table may have any column
    for block in (part for whole in records for part in whole.split(marks)):
        if marks and (reason := block.values.get(LEFT_OUT)) is not None:
            if reason.is_valid:
                landed.left_out[reason.as_py()] += block.rows
                continue
            block = block.select([x for x in block.values if x != LEFT_OUT])
        for name, groups in schema.listed.items():
            landed.distinct[name].update(*map(block.distinct, groups))
        block = _lesser_first(block) if schema.name == INTERACTIONS.name else block
        yield from block.split(schema.partition)


def _rejects(source: Source, faults: list[Fault]) -> Block:
    lines, causes, given = zip(*sorted(faults), strict=True)
    return Block.of(pa.table([[source.name] * len(lines), lines, causes, given], schema=REJECTS))


def land(job: Job, source: Source, layout: Layout, number: int, piece: cells.Piece) -> Landed:
    """Check and convert one piece, write its records, and spill those that master takes."""
    loader, name = job.loader, f"{source.number:04d}-{number:06d}"
    piece = cells.cut(piece, layout)
    rows, faults = validation.check(piece, loader, layout)
    aside = [*(() if number else layout.aside), *piece.aside]
    landed = Landed(len(rows) + len(faults), aside=headers.report_set_aside(source.name, aside))
    if faults:
        landed.first_fault = min(faults).message(source.name)
        if not job.allow_rejects:
            raise InputError(f"{landed.first_fault}; or set such rows aside with --allow-rejects")
        landed.rejects.append(_write_lines(job, f"rejects-{name}", [_rejects(source, faults)]))
    if not len(rows):
        return landed
    if isinstance(loader.convert, str):
        converted = [Block.of(blocks.query(loader.convert, rows, **vars(job.options)))]
    else:
        converted = list(loader.convert(rows, job.options))
    absent = set(loader.columns) - set(layout.names)
    records = [_conformed(block, job, absent) for block in converted if block.rows]
    records = [_other_species(block, job) for block in records]
    if records:
        landed.types = {column: kind for block in records for column, kind in block.types.items()}
        landed.parts.append(_write_lines(job, f"part-{name}", records))
        kept = _for_master(records, job, landed)
        landed.slices = spill.write(
            f"{job.folder}/spill-{name}", kept, loader.schema.keys, job.allowance
        )
    return landed


def _pieces(job: Job, source: Source) -> Iterator[tuple[Source, Layout, int, cells.Piece]]:
    layout, pieces = job.loader.read(job.loader, source, job.options)
    for number, piece in enumerate(pieces if layout.names else ()):
        yield source, layout, number, piece


def land_here(job: Job, sources: Sequence[Source], threads: int, held_bytes: int) -> list[Landed]:
    """Land files on one machine, where pieces pass between threads in memory."""
    job = replace(job, allowance=MemoryAllowance(held_bytes))
    pieces = (piece for source in sources for piece in _pieces(job, source))
    return list(map_ahead(lambda piece: land(job, *piece), pieces, threads, threads))


def cut_source(job: Job, source: Source) -> list[str]:
    """Cut a file into pieces in scratch, for other workers to land. Return their URLs."""
    urls = []
    for number, piece in enumerate(_pieces(job, source)):
        url = f"{job.folder}/piece-{source.number}-{number}"
        urls.append(url)
        checksummed.write(url, pickle.dumps(piece))
    return urls


def land_stored(job: Job, url: str) -> Landed:
    """Land a piece that `cut_source` wrote."""
    piece = pickle.loads(checksummed.read(url))
    landed = land(job, *piece)
    advance(1)
    return landed


def land_all(job: Job, sources: Sequence[Source], runner: Runner) -> Landed:
    """Land every file, on this machine's threads or on a cluster."""
    graph, size = Graph(), sum(source.size or 0 for source in sources)
    if runner.client is None:
        held_bytes = min(HELD_BYTES, runner.task_memory // 4) if size <= HELD_BYTES else 0
        task = graph.add(land_here, job, sources, runner.threads, held_bytes)
        [results] = runner.run(graph, [task], "Reading", size, "B")
    else:
        cuts = [graph.add(cut_source, job, source) for source in sources]
        urls = list(chain.from_iterable(runner.run(graph, cuts, "Cutting", size, "B")))
        graph = Graph()
        shared = graph.share(job)
        tasks = [graph.add(land_stored, shared, url) for url in urls]
        results = runner.run(graph, tasks, "Reading", len(urls), "piece")
    total = Landed()
    for landed in results:
        total.add(landed)
    return total
