"""Build a database in steps: read the genomes, size the table, fill it, and write the files."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np

from omicwb.clusters import identity
from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.progress import stage
from omicwb.clusters.resources import size_in_bytes
from omicwb.errors import ConflictError, InputError, UsageError, whole_number
from omicwb.kmers.counting.resumption import Stamps
from omicwb.kmers.filtering.record_output import Mates
from omicwb.kmers.taxa.building import filling, genome_taxa, simulation, sizing
from omicwb.kmers.taxa.building.lineages import Dump
from omicwb.kmers.taxa.database import distributions, folder
from omicwb.kmers.taxa.database.folder import Database
from omicwb.kmers.taxa.database.minimizers import LONGEST_K, LONGEST_MINIMIZER, Scheme
from omicwb.kmers.taxa.database.table import NARROW, Table
from omicwb.kmers.taxa.database.taxonomy import MAGIC, ROOT, Taxonomy
from omicwb.kmers.taxa.lanes import BATCH_BYTES, read_lane
from omicwb.kmers.taxa.shuffle import steps
from omicwb.kmers.taxa.shuffle.steps import Chunk, Steps
from omicwb.lake.export.outputs import check_output, open_output, refuse_inside_table
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.ranges import share_out
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.sources import Source, find_sources
from omicwb.lake.readers.sequences.spooling import spooled
from omicwb.lake.scratch import checksummed
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check

LEAST_SIZE = 10**5  # bytes
LONGEST_READ = 100_000


def _checked_scheme(k: int, length: int | None, spaces: int | None) -> Scheme:
    k = whole_number("-k", k, 1, LONGEST_K)
    longest = min(k, LONGEST_MINIMIZER)
    length = whole_number("--minimizer-length", longest if length is None else length, 1, longest)
    most = length // 4
    spaces = whole_number("--minimizer-spaces", most if spaces is None else spaces, 0, most)
    return Scheme(k, length, int("11" * (length - 2 * spaces) + "0011" * spaces, 2))


def _is_ours(name: str) -> Callable[[BinaryIO], bool]:
    """Make the test of an old file. The table and the options have no mark, but their names."""
    start = {folder.TAXONOMY: MAGIC, folder.TABLE: b"", folder.OPTIONS: b""}
    wanted = start.get(name, distributions.HEADER)
    return lambda old: old.read(len(wanted)) == wanted


def _check_folder(output: files.PathLike, force: bool) -> list[str]:
    """Refuse a folder that cannot take the database, and list the files of an old one."""
    url, name = files.resolve(output), files.redact(os.fspath(output))
    with files.explained(f"write {name}"):
        if files.exists(url) and not files.is_folder(url):
            raise ConflictError(f"{name} is a file; name a folder for the database")
        refuse_inside_table(f"{url}/{folder.TABLE}")
        names = files.names_in(url)
    old = [file for file in folder.FILES if file in names]
    old += map(distributions.file_name, folder.read_lengths(names))
    for file in old:
        check_output(os.path.join(output, file), force, _is_ours(file))
    return old


def _spill(
    prefix: str, options: ReadOptions, size: int, sources: list[Source]
) -> tuple[list[Chunk], list[list[str]]]:
    """Write genomes to chunks, and name the sequences of each file. A long one comes in pieces."""
    names: list[list[str]] = []

    def batches() -> Iterator[Mates]:
        for source in sources:
            names.append([])
            for mates in read_lane([source], 0, options, min(size // 4, BATCH_BYTES)):
                names[-1] += mates[0].ids().to_pylist()
                yield mates
            if not names[-1]:
                raise InputError(f"{source.name} holds no sequences; leave it out")

    return steps.write_chunks(prefix, batches(), size, 1), names


def _read_genomes(
    sources: list[Source], size: int, overlap: int, run: Steps
) -> tuple[list[Chunk], list[genome_taxa.Named]]:
    """Write the genomes to chunks, and name each record of those in order."""
    shares = [[piece.source for piece in task] for task in share_out(sources, size, set(sources))]
    sizes = [sum(source.size or 0 for source in share) for share in shares]
    options = ReadOptions(overlap=overlap, cuts_records=True)
    spilled = run.run("Reading", _spill, shares, options, size, sizes=sizes)
    by_file = zip(chain(*shares), chain(*(names for _, names in spilled)), strict=True)
    named = [genome_taxa.Named(name, source.name) for source, names in by_file for name in names]
    return steps.chunks_from(chain(*(chunks for chunks, _ in spilled))), named


def _with_nodes(chunks: list[Chunk], taxa: list[int], taxonomy: Taxonomy) -> list[filling.Genomes]:
    """Give each chunk the nodes of its records, from the taxa of all records in order."""
    node_of = {taxon: node for node, taxon in enumerate(taxonomy.ids.tolist())}
    nodes = (node_of[taxon] for taxon in taxa)
    genomes = []
    for chunk in chunks:
        records = sum(batch.rows for batch in chunk[0].batches)
        genomes.append(filling.Genomes(chunk, np.fromiter(islice(nodes, records), np.uint32)))
    return genomes


def _publish(
    url: str, filled: filling.Filled, others: dict[str, bytes], old: list[str], force: bool
) -> None:
    """Write all the files aside, and only then move them into place."""
    with files.explained(f"write {url}"):
        files.make_folder(url)
    with contextlib.ExitStack() as stack:
        opened = {
            name: stack.enter_context(open_output(f"{url}/{name}", force, _is_ours(name)))
            for name in (*others, folder.TABLE)
        }
        filled.write(opened[folder.TABLE])
        for name, data in others.items():
            opened[name].write(data)
        # Without its options, which come last, a mixture of old and new files cannot be opened.
        with files.explained(f"write {url}"):
            for name in set(old) - {folder.TABLE, folder.TAXONOMY}:
                files.remove(f"{url}/{name}")


def library(
    genomes: files.PathLike | Iterable[files.PathLike],
    taxonomy: files.PathLike,
    output: files.PathLike,
    *,
    map: files.PathLike | Mapping[str, int] | None = None,
    read_length: int | Sequence[int] = (),
    mask: bool = True,
    k: int = 35,
    minimizer_length: int | None = None,
    minimizer_spaces: int | None = None,
    max_db_size: int | str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> Database:
    """Build a database that `classify` and Kraken 2 both open. It need not fit in memory.

    Args:
        genomes: Paths, URLs or globs of FASTA files. Each sequence needs a taxon: from
            `kraken:taxid|562` in its name, from `map`, or from NCBI's `accession2taxid` files.
        taxonomy: A folder with `nodes.dmp`, `names.dmp` and any such files; or `taxdump.tar.gz`.
        output: The database's folder or URL. Other files there are left as they are.
        map: A table or a dict, from the name of a sequence or of a file to its taxon's id.
        read_length: The lengths of read for which to prepare `Classification.abundance`.
        mask: Leave out stretches of low complexity, by the DUST method as in Kraken 2.
        minimizer_length: By default 31, or `k` if that is less.
        minimizer_spaces: The bases of a minimizer that are ignored. By default, a quarter.
        max_db_size: Keep the table to this size, such as `8GB`, by leaving out some minimizers.
    """
    scheme = _checked_scheme(k, minimizer_length, minimizer_spaces)
    asked: Any = read_length if isinstance(read_length, Iterable) else [read_length]
    lengths = sorted({whole_number("--read-length", x, scheme.k, LONGEST_READ) for x in asked})
    most_bytes = None if max_db_size is None else size_in_bytes(max_db_size, "--max-db-size")
    if most_bytes is not None and most_bytes < LEAST_SIZE:
        raise UsageError(f"--max-db-size {max_db_size} is too little; write it like 8GB")
    runner = Runner.current(threads, memory, progress)
    url, old = files.resolve(output), _check_folder(output, force)
    sources = find_sources(genomes)
    given_taxa = {} if map is None else genome_taxa.read_map(map)
    dump = Dump(taxonomy)
    urls = [source.url for source in sources if source.size is not None]
    stamps = Stamps([*urls, *dump.urls, *dump.listed])
    request = scheme, bool(mask), lengths, most_bytes, given_taxa, urls, stamps.values
    work = identity.software(), request, runner.threads, runner.task_memory
    parent = default_parent(scratch, url, runner)
    with scratch_folder(parent, url, work if len(urls) == len(sources) else None) as place:
        run = Steps(with_access_check(runner, [place, *urls]), place)
        sources = spooled(sources, place, runner)
        size = steps.chunk_size(scheme, sum(x.likely_text_size for x in sources), runner)
        chunks, named = _read_genomes(sources, size, simulation.overlap_for(scheme.k, lengths), run)
        stamps.refuse_changes()
        taxa = genome_taxa.find_taxa(named, given_taxa, dump)
        tree = dump.taxonomy(taxa)
        chunks, minimizers = sizing.prepare(chunks, scheme, bool(mask), run)
        if not minimizers:
            raise InputError(f"the genomes have no {scheme.k} unmasked bases in a row; lower -k")
        capacity, scheme = sizing.choose_capacity(minimizers, scheme, most_bytes)
        taxon_bits = max(len(tree) - 1, ROOT).bit_length()
        table = Table(
            f"{place}/{folder.TABLE}", capacity, 0, NARROW, taxon_bits, len(tree), scheme.least_hash
        )
        with_nodes = _with_nodes(chunks, taxa, tree)
        filled = filling.fill(table, scheme, tree.parents, with_nodes, run)
        others = {folder.OPTIONS: scheme.to_bytes(), folder.TAXONOMY: tree.to_bytes()}
        if lengths:
            with checksummed.using(table.url), files.open_write(table.url) as file:
                filled.write(file)
            reads = simulation.simulate(with_nodes, lengths, scheme, tree, filled.table, run)
            for length, own in reads.items():
                others[distributions.file_name(length)] = distributions.to_bytes(own)
        with stage("Writing", table.size, "B", progress):
            _publish(url, filled, others, old, force)
    return Database.open(url)
