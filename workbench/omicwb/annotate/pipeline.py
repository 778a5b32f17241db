"""`scan`: check the request, read, look up, search what is left, and write."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from omicwb.annotate import formats
from omicwb.annotate.downloads import fetched, lake_for
from omicwb.annotate.inputs import orfs
from omicwb.annotate.inputs.proteins import Input
from omicwb.annotate.interpro import InterPro
from omicwb.annotate.libraries import KINDS, find, kind_name
from omicwb.annotate.libraries.base import Library
from omicwb.annotate.results import IncompleteError, Matches, Summary, only_sequence
from omicwb.annotate.search import lookup
from omicwb.annotate.search.distinct import Distinct
from omicwb.annotate.search.lookup import Lookup
from omicwb.clusters.progress import stage
from omicwb.errors import UsageError, whole_number
from omicwb.lake.export import plot_files
from omicwb.lake.facade import Lake
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.collections import as_sources, is_collection
from omicwb.lake.readers.sequences.sources import find_sources
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check

if TYPE_CHECKING:
    from omicwb.clusters.graphs.runner import Runner

Libraries = Mapping[str, files.PathLike | None] | Iterable[files.PathLike] | files.PathLike
_TYPES = {"p": "protein", "protein": "protein", "n": "nucleotide", "nucleotide": "nucleotide"}


def scan(
    inputs: Any,
    libraries: Libraries = "pfam",
    output: files.PathLike | Iterable[files.PathLike] | None = None,
    *,
    plot: tuple[str, files.PathLike] | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    interpro: files.PathLike | None = None,
    goterms: bool = False,
    pathways: bool = False,
    sequence_type: str | None = None,
    genetic_code: int = 1,
    min_orf: int = 20,
    lake: files.PathLike | Lake | None = None,
    use_lookup: bool = True,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
) -> Matches:
    """Find the families and domains of proteins. No sequence is searched twice.

    Searches run on the current cluster. The results are in input order, and stay on disk until
    they are asked for. If some sequences cannot be searched, the others are stored and written,
    and then `IncompleteError` is raised.

    Args:
        inputs: Paths, URLs or globs of FASTA files; or a Dask bag, a DataFrame or a lake table
            with the columns `id` and `sequence`; or a dict of sequences by id.
        libraries: Such as `{"pfam": "data/pfam", "mine": "my.hmm"}`. `"pfam"` alone is the
            one that `fetch` stored.
        output: Files to write, ending in `.tsv`, `.gff3`, `.json` or `.xml`, and perhaps `.gz`.
        plot: A protein's id or MD5, and a `.png`, `.svg` or `.pdf` file to draw it in.
        options: For each library, such as `{"pfam": {"overlap": "clan"}}`.
        interpro: The folder of InterPro's mappings. By default, those that `fetch` stored.
        goterms: Fail unless GO terms can be given. They are given whenever they can be.
        pathways: Likewise for pathways.
        sequence_type: `protein` or `nucleotide`. By default, the first records decide.
        genetic_code: NCBI's number of the code that translates nucleotides.
        min_orf: The fewest residues in an open reading frame.
        lake: Where results are kept. By default OMICWB_LAKE, or else the user's cache folder.
        use_lookup: If False, search everything, and store nothing.
        threads: By default, as many as the process may use.
        memory: A limit such as `"2GB"`; on a cluster, per worker.
        scratch: Where temporary files go. On a cluster, all workers must reach it.
        force: Replace outputs that exist.
        progress: Report on stderr when the run is long.
    """
    kind = _TYPES.get(str(sequence_type).lower())
    if sequence_type is not None and kind is None:
        raise UsageError(f"--type must be protein or nucleotide, not {sequence_type!r}")
    min_orf = whole_number("--min-orf", min_orf, 1, 100_000)
    if genetic_code != 1:
        orfs.codon_tables(genetic_code)
    paths = [output] if isinstance(output, str | os.PathLike) else list(output or ())
    if plot:
        plot_files.check(plot[1], force)
    home = lake_for(lake)
    chosen = _libraries(libraries, options or {}, home)
    if interpro is None and (found := fetched(home, "interpro")):
        interpro = found[0]
    mappings = InterPro(interpro, ["GO terms"] * goterms + ["pathways"] * pathways)

    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(formats.opened(path, force)) for path in paths]
        beside = next((files.resolve(x) for x in paths if not str(x).startswith("/dev/")), None)
        if Lake.given(lake) and (use_lookup or not beside):
            beside = f"{home.url}/annotate"
        site = _Site(stack, chosen, beside, threads, memory, scratch, progress)
        if threads is not None or memory is not None:
            site.runner  # noqa: B018  (checks them)
        source = Input(kind, genetic_code, min_orf, scratch)
        if is_collection(inputs):
            sources = as_sources(inputs, site.checked_runner(), site.folder, with_ids=True)
        else:
            sources = find_sources(inputs)
        with stage("Reading", sum(x.size or 0 for x in sources) or None, "B", progress):
            source.read(sources)
        if plot:
            only_sequence(source.chunks, plot[0])
        store = Lookup(home if use_lookup else Lake(f"{site.folder}/lake"))
        matches = _annotate(source, chosen, mappings, store, site)
        for write in writers:
            with stage("Writing", source.proteins, " proteins", progress):
                write(matches)
    if plot:
        matches.plot(*plot, force=force)
    if matches.failures:
        raise IncompleteError.of(matches, stored=use_lookup)
    return matches


@dataclass
class _Site:
    """Where searches run. A run that needs none starts nothing, and does not import Dask."""

    stack: contextlib.ExitStack
    libraries: list[Library]
    beside: str | None
    threads: int | None
    memory: int | str | None
    scratch: files.PathLike | None
    progress: bool

    @cached_property
    def runner(self) -> "Runner":
        from omicwb.clusters.graphs.runner import Runner

        return Runner.current(self.threads, self.memory, self.progress)

    @cached_property
    def folder(self) -> str:
        shared = self.beside if self.runner.client else None
        parent = default_parent(self.scratch, shared, self.runner)
        return self.stack.enter_context(scratch_folder(parent))

    def checked_runner(self) -> "Runner":
        needed = [file.url for library in self.libraries for file in library.files.values()]
        return with_access_check(self.runner, [self.folder, *needed])


def _named(text: files.PathLike) -> tuple[str, str | None]:
    """From NAME=PATH, NAME, or a path whose last part is the name."""
    name, sign, path = os.fspath(text).partition("=")
    if sign and "/" not in name:
        return name, path
    if kind_name(name) in KINDS:
        return name, None
    return os.path.basename(os.fspath(text).rstrip("/")).split(".")[0], os.fspath(text)


def _libraries(
    given: Libraries, options: Mapping[str, Mapping[str, Any]], lake: Lake
) -> list[Library]:
    listed = [given] if isinstance(given, str | os.PathLike) else given
    pairs = list(listed.items() if isinstance(listed, Mapping) else map(_named, listed))
    names = [kind_name(name) for name, _ in pairs]
    if not names or len(set(names)) < len(names):
        raise UsageError("give one library or more, each under its own name")
    options = {kind_name(name): value for name, value in options.items()}
    if unused := options.keys() - set(names):
        raise UsageError(f"there are options for {min(unused)}, which is not among the libraries")
    libraries = []
    for name, path in pairs:
        if not (place := (path, None) if path is not None else fetched(lake, kind_name(name))):
            fetch = ", or download it with `omicwb lake fetch-pfam`" * (kind_name(name) == "pfam")
            raise UsageError(f"say where {name} is, as in --library {name}=FOLDER{fetch}")
        libraries.append(find(name, place[0], options.get(kind_name(name), {}), place[1]))
    return libraries


def _annotate(
    source: Input, libraries: list[Library], mappings: InterPro, store: Lookup, site: _Site
) -> Matches:
    run, errors = uuid.uuid4().hex[:12], dict[tuple[str, str], str]()
    with stage("Sorting", source.proteins, " proteins", site.progress):
        distinct = Distinct(source.chunks, site.scratch)
    with stage("Looking up", None, " proteins", site.progress):
        missing = list(zip(libraries, distinct.missing(store, libraries), strict=True))
    searched = {library.name: count for library, (_, count, _) in missing}
    if any(searched.values()):
        from omicwb.annotate.search.job import Job

        job = Job(store, site.checked_runner(), site.folder, run)
        for library, (proteins, count, residues) in missing:
            if count:
                job.add(library, proteins, residues)
        job.run()
        errors = job.failures
    with stage("Joining", distinct.sequences, " proteins", site.progress):
        absent = distinct.answer(store, libraries)
    failures = [
        {"run": run, "library": x.name, "key": x.key, "md5": md5, "id": name, "length": length}
        | {"error": errors.get((x.key, md5), "its results left the lake during the run")}
        for x, md5, name, length in absent
    ]
    if failures:
        letters = lookup.json_lines(row | {"time": lookup.now()} for row in failures)
        store.append(lookup.DEAD_LETTERS, [letters])
    summary = Summary(
        run=run,
        records=source.records,
        empty=source.empty.count,
        repeated=distinct.repeats,
        proteins=source.proteins,
        distinct=distinct.sequences,
        matched=distinct.matched,
        final_stops=source.final_stops,
        inner_stops=source.inner_stops.count,
        nucleotide=source.kind == "nucleotide",
        cached={name: distinct.sequences - count for name, count in searched.items()},
        searched=searched,
    )
    return Matches(summary, distinct, source.contigs, libraries, mappings, failures)
