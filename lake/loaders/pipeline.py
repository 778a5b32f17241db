"""Take files through the raw, landing and master zones."""

import contextlib
import importlib
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from typing import Any

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.errors import InputError, UsageError
from omicwb.lake.catalog import Catalog, Taxon
from omicwb.lake.fs import files
from omicwb.lake.fs.download import WEB, download
from omicwb.lake.loaders import registry
from omicwb.lake.loaders.databases import mapping
from omicwb.lake.loaders.loader import Loader, Options, by_header
from omicwb.lake.loaders.stages import landing, master, releases
from omicwb.lake.loaders.stages.landing import Landed
from omicwb.lake.loaders.stages.publication import Staged, publish
from omicwb.lake.readers import tabular
from omicwb.lake.readers.sequences.sources import STDIN, Source, each_once, find_sources
from omicwb.lake.scratch import temporary
from omicwb.lake.store import names
from omicwb.lake.store.manifest import Part
from omicwb.lake.stored import LakeTable

REVISION = 1  # of what the loaders make of a file


def _find(inputs: Iterable[Any]) -> tuple[list[Source], str | None]:
    """Find the files and URLs to load, each only once, and any sheet that their names give."""
    sources: list[Source] = []
    sheet = None
    groups = (given if isinstance(given, list | tuple) else [given] for given in inputs)
    for item in chain.from_iterable(groups):
        if isinstance(item, str) and item.startswith(WEB):
            sources.append(Source(0, item, files.redact(item), None))
        elif isinstance(item, str | os.PathLike):
            path, named = tabular.split_sheet(item)
            sources += find_sources(path)
            sheet = named or sheet
        else:
            raise UsageError(f"load takes files or URLs; store a {type(item).__name__} with `save`")
    if not sources:
        raise UsageError("no file or URL was given")
    downloads = {x.url: x for x in sources if x.url.startswith(WEB)}
    sources = [*each_once(x for x in sources if x.url not in downloads), *downloads.values()]
    return [replace(x, number=i) for i, x in enumerate(sources)], sheet


def _stage(
    sources: Sequence[Source], folder: str, sha256: str | None, md5: str | None, progress: bool
) -> list[Part]:
    """Copy the inputs to scratch, so that the very bytes that raw keeps are the ones parsed.

    This machine does it, as workers may see neither its files nor the internet.
    """
    graph, sizes = Graph(), [x.size for x in sources]
    tasks = [graph.add(download, x.url, f"{folder}/raw-{x.number}", sha256, md5) for x in sources]
    total = None if None in sizes else sum(filter(None, sizes))
    with ThreadPoolExecutor(1) as idle:  # Arrow imports pandas at its first conversion
        idle.submit(importlib.import_module, "pandas")
        copies = Runner.local(progress=progress).run(graph, tasks, "Copying", total, "B")
    parts = []
    for number, copy in enumerate(copies):
        url = "stdin" if copy.url == STDIN else copy.url
        origin = {"url": url, "date": copy.date, "sha256": copy.sha256}
        parts.append(Part(f"/raw-{number}", copy.bytes, 0, copy.crc32, origin))
    return parts


def _options(loader: Loader, given: dict[str, Any]) -> Options:
    """Check the options that a user gave against those that the loader takes."""
    given = {name: value for name, value in given.items() if value not in (None, (), [])}
    allowed = {"taxon", "sheet", *loader.takes}
    if loader.read is by_header:
        allowed.add("skip")
    for name, value in given.items():
        if name not in allowed:
            raise UsageError(f"{loader.name} has no option --{name.replace('_', '-')}")
        if name.endswith("taxon"):
            given[name] = names.taxon_number(value)
        if name in ("text", "sort") and isinstance(value, str):
            given[name] = [value]
        if name == "id_type":
            given[name] = mapping.id_type(value)
    return Options(**given)


def _taxon(loader: Loader, options: Options, landed: Landed) -> int | None:
    """Find the table's species: the user's, the only one of its rows, or the loader's."""
    if "to_taxon" in loader.takes:
        return None  # it serves both species
    if options.taxon:
        return options.taxon
    taxa: set[int] = {taxon for (taxon,) in landed.distinct["taxa"] if taxon is not None}
    if len(taxa) > 1:
        return None
    return taxa.pop() if taxa else loader.taxon


def _notes(
    loader: Loader, options: Options, licence: str | None, md5: str | None
) -> dict[str, Any]:
    """Say how a table was loaded, for its provenance."""
    defaults = vars(Options())
    chosen = {name: value for name, value in vars(options).items() if value != defaults[name]}
    notes = {"loader": loader.name, "loader_revision": REVISION, "options": chosen}
    if licence:
        notes["licence"] = licence
    if md5:
        notes["md5"] = md5
    return notes


def _refuse_too_little(
    landed: Landed, sources: Sequence[Source], loader: Loader, most_rejects: float
) -> None:
    if not landed.slices:
        reasons = ", or ".join(landed.left_out)
        cause = f"every row is {reasons}" if reasons else landed.first_fault or "it has no rows"
        raise InputError(f"{sources[0].name} gave {loader.name} nothing to load: {cause}")
    if (rejected := sum(x.rows for x in landed.rejects)) > most_rejects * landed.lines:
        raise InputError(
            f"{rejected:,} of {landed.lines:,} rows are malformed, which is over"
            f" {100 * most_rejects:g}%. The first is {landed.first_fault}. To take the rest, use"
            f" `omicwb lake load {loader.name}` with --allow-rejects"
        )


def load(
    lake: Catalog,
    source: str,
    *inputs: Any,
    version: object = None,
    name: str | None = None,
    taxon: Taxon = None,
    format: str = "parquet",
    allow_rejects: bool = False,
    most_rejects: float = 1,
    sha256: str | None = None,
    md5: str | None = None,
    licence: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    progress: bool = True,
    **more: Any,
) -> LakeTable:
    """Load files or URLs with the loader named `source`, as `master.NAME_VERSION`.

    `more` are the loader's own options. `provenance["counts"]` of the result says what became
    of every row. `most_rejects` is the share of the rows that `allow_rejects` may keep aside.
    """
    loader = registry.find(source)
    sources, sheet = _find(inputs)
    options = _options(loader, {"taxon": taxon, "sheet": sheet} | more)
    master.layout_of(loader.schema, format)
    if version is None:
        raise UsageError("name the release with --version, such as 12.0 or 2020-10-04")
    if (sha256 or md5) and len(sources) > 1:
        raise UsageError("a checksum is that of one file, and several were given")
    name = name and name.lower().removeprefix("master.")
    if name and name.endswith("_rejects"):
        raise UsageError(f"{name} is a name for rejected rows; choose another --name")
    if name or not loader.adapt:  # refuse a name that is taken or unfit before any work
        known = None if "to_taxon" in loader.takes else options.taxon
        key = names.Name.of(f"master.{name or registry.table_name(loader)}", version, known)
        if lake.open(key):
            lake.writer(f"master.{key.name}", version, known)
    runner = Runner.current(threads, memory, progress)
    with files.explained(f"make the lake {lake.url}"):
        is_new = not files.is_remote(lake.url) and not files.exists(lake.url)
        files.make_folder(lake.url)
    parent = temporary.default_parent(scratch, f"{lake.url}/master", runner)
    with contextlib.ExitStack() as stack:
        if is_new:
            stack.callback(_remove_if_empty, lake.url)
        folder = stack.enter_context(temporary.scratch_folder(parent))
        raw = _stage(sources, folder, sha256, md5, progress)
        runner = temporary.with_access_check(runner, [folder + raw[0].path])
        copies = [
            replace(original, url=folder + part.path, size=part.bytes)
            for original, part in zip(sources, raw, strict=True)
        ]
        if loader.adapt:
            loader = loader.adapt(loader, copies, options)
        job = landing.Job(loader, options, allow_rejects, folder)
        landed = landing.land_all(job, copies, runner)
        _refuse_too_little(landed, sources, loader, most_rejects)
        species = _taxon(loader, options, landed)
        label = releases.Label(name or registry.table_name(loader), version, species)
        if name is None:
            urls = [part.properties["url"] for part in raw]
            releases.check_same_data(lake, loader.name, label, urls)
        staged = Staged(folder, raw, landed)
        notes = _notes(loader, options, licence, md5)
        return publish(lake, label, loader.schema, format, staged, runner, notes)


def _remove_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)
