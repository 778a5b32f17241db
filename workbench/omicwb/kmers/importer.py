"""Make a table from what other counters wrote."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import InputError, UsageError, whole_number
from omicwb.kernels import rules
from omicwb.kmers.formats import kff
from omicwb.kmers.formats.dumps import HEAD_BYTES, Dump
from omicwb.kmers.model.rows import Rows, read_parts
from omicwb.kmers.model.spec import MOST_SCALED, SECOND_HASHES, Spec
from omicwb.kmers.model.stored import KIND, describe
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.repartition import Producer, place_rows
from omicwb.kmers.table import KmerTable
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences import blocks
from omicwb.lake.readers.sequences.blocks import open_blocks
from omicwb.lake.readers.sequences.sources import Source, find_sources
from omicwb.lake.readers.sequences.spooling import spooled
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check
from omicwb.lake.store.commit import Commit
from omicwb.lake.store.table import PartFile, Table

log = logging.getLogger("omicwb")

ENOUGH_HASHES = 64  # which are all in the lower half of their range once in 2^64 tables


def _kff_rows(source: Source, spec: Spec) -> Iterator[Rows]:
    with open_blocks(source, report=True) as stream:
        yield from kff.Decoder(source.name, stream).rows(spec)


def _inspect(source: Source, alphabet: str) -> Dump | kff.Decoder | None:
    with open_blocks(source) as stream:
        head = blocks.take(stream, HEAD_BYTES)
        # A protein's k-mer can start with these letters too, but no control byte follows.
        if head.startswith(kff.MAGIC) and head[3:4] < b"\t":
            if alphabet != "dna":
                raise UsageError(f"{source.name} is KFF, which holds DNA; leave out --alphabet")
            return kff.Decoder(source.name, chain([head], stream))
    return Dump.of(source, head[:HEAD_BYTES], alphabet)


def _agreed(trait: str, values: dict[str, Any], remedy: str) -> Any:
    """Give the value that every input has, or refuse them if they differ."""
    (name, value), *others = values.items()
    for other, different in others:
        if different != value:
            raise InputError(f"{name} has {trait}={value}, but {other} has {different}; {remedy}")
    return value


def _spec_of(
    inputs: dict[Source, Dump | kff.Decoder], k: int | None, alphabet: str, canonical: bool | None
) -> Spec:
    """Work out what the inputs hold, and check that against what the user said."""
    lengths = {source.name: kind.k for source, kind in inputs.items()}
    if k:
        lengths["-k"] = k
    k = _agreed("k", lengths, "a table holds one k")
    stated = {
        source.name: kind.canonical
        for source, kind in inputs.items()
        if isinstance(kind, kff.Decoder)
    }
    if canonical is False and any(stated.values()):
        raise UsageError("canonical KFF cannot be parted into strands; leave out --no-canonical")
    if canonical is None and stated:
        canonical = _agreed("canonical", stated, "give --canonical")
    return Spec.checked(k, alphabet, canonical)


def _plan(
    sources: list[Source], k: int | None, alphabet: str, canonical: bool | None, runner: Runner
) -> tuple[Spec, list[Producer]]:
    """Give the table's spec, and a reader of rows for each piece of the inputs."""
    inputs = {source: kind for source in sources if (kind := _inspect(source, alphabet))}
    if not inputs and not k:
        raise InputError(f"{sources[0].name} holds no k-mers; for an empty table, give -k")
    spec = _spec_of(inputs, k, alphabet, canonical)
    strand = rules.CHECKED if spec.canonical else rules.AS_WRITTEN
    if canonical:
        strand = rules.TURNED
    text_bytes = sum(source.likely_text_size for source in inputs)
    sizes = plan.choose_sizes(spec, text_bytes, runner.threads, runner.task_memory)
    producers: list[Producer] = []
    for source, kind in inputs.items():
        if isinstance(kind, Dump):
            read = partial(kind.rows, spec, strand, sizes.block_bytes)
            producers += [partial(read, *piece) for piece in kind.ranges(sizes.piece_bytes)]
        else:
            producers.append(partial(_kff_rows, source, spec))
    return spec, producers


def _thinned(producer: Producer, spec: Spec) -> Iterator[Rows]:
    return (rows.thinned(spec) for rows in producer())


def _refuse_hidden_sketch(name: str, spec: Spec, many: Iterable[Rows]) -> None:
    """Refuse the dump of a sketch, which would pass for a table that lacks most k-mers."""
    seen = highest = 0
    for rows in many:
        seen += len(rows)
        highest = max(highest, int((rows.places() % SECOND_HASHES).max(initial=0)))
        if 2 * highest >= spec.hash_limit:
            return
    if seen >= ENOUGH_HASHES:
        raise InputError(
            f"{name} is a sketch of about one k-mer in {SECOND_HASHES // (highest + 1):,}; give"
            " the --scaled that it was made with"
        )


def load(
    inputs: files.PathLike | Iterable[files.PathLike],
    output: files.PathLike,
    *,
    k: int | None = None,
    alphabet: str = "dna",
    canonical: bool | None = None,
    scaled: int = 1,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> KmerTable:
    """Make a table from KFF files, or from text dumps of KMC, Jellyfish or omicwb.

    The format is read from the content. A k-mer that is listed more than once gets the sum.

    Args:
        inputs: Paths, URLs or globs, compressed or not. `-` is standard input.
        output: The table's folder or URL.
        k: Read from the inputs. Only one with no k-mers needs it.
        alphabet: `dna` or `protein`.
        canonical: True adds up the two strands, and False keeps k-mers as written. By default,
            KFF says which, and a DNA dump must hold only canonical k-mers.
        scaled: Make a sketch, as `count` does. The dump of a sketch needs its own value or more.
    """
    alphabet = Spec.checked(1 if k is None else k, alphabet, canonical).alphabet
    scaled = whole_number("--scaled", scaled, 1, MOST_SCALED)
    runner = Runner.current(threads, memory, progress)
    sources = find_sources(inputs)
    with (
        Commit(output, "replace" if force else "create", KIND) as commit,
        scratch_folder(default_parent(scratch, commit.url, runner)) as folder,
    ):
        sources = spooled(sources, folder, runner)
        spec, producers = _plan(sources, k, alphabet, canonical, runner)
        spec = replace(spec, scaled=scaled)
        producers = [partial(_thinned, producer, spec) for producer in producers]
        pending = [] if files.is_remote(commit.url) else [commit.destination.folder]
        runner = with_access_check(runner, [folder, *pending, *(source.url for source in sources)])
        total = sum(source.size or 0 for source in sources)
        least_row_bytes = spec.k // 4 + 2  # as in KFF
        rows = sum(source.likely_text_size for source in sources) // least_row_bytes
        written = place_rows(
            spec, producers, runner, folder, commit.destination, rows, total=total, unit="B"
        )
        parts = [
            PartFile(commit.destination.url_of(os.path.basename(part.path)), part)
            for part in written.parts
        ]
        _refuse_hidden_sketch(sources[0].name, spec, read_parts(spec, parts))
        provenance = {
            "operation": "kmers.load",
            "inputs": [{"name": source.name, "bytes": source.size} for source in sources],
        }
        manifest = commit.publish(describe(spec, written.parts, written.histogram, provenance))
    if not written.histogram:
        log.warning("The input has no k-mers, so the table is empty.")
    return KmerTable(Table(commit.url, manifest))
