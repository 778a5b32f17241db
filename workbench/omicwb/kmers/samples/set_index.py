"""Write the index of a set: which samples it should have, and which tables are already theirs."""

import logging
import os
import re
import zlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from omicwb.clusters.prefetch import map_ahead
from omicwb.errors import ConflictError, InputError, OmicwbError, some_of
from omicwb.kmers.counting.request import Request
from omicwb.kmers.samples.sheets import Entry
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.blocks import codec_of
from omicwb.lake.readers.sequences.sources import Source, file_identity, find_sources
from omicwb.lake.store import guards, sample_sets
from omicwb.lake.store.commit import Commit
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.sample_sets import TableSet
from omicwb.lake.store.table import committed

log = logging.getLogger("omicwb")

END_BYTES = 1 << 18
LONGEST_FOLDER = 100

IndexEntries = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class SampleFiles:
    """A sample's files, or the reason that they cannot be read."""

    entry: Entry
    sources: list[Source]
    marks: list[str]
    error: OmicwbError | None = None


def _mark(source: Source, whole: bool) -> str:
    """Fingerprint a file by its two ends, so that the mark follows its content and not its path.

    Any edit changes the end of a compressed file. A plain one's middle needs its stamp as well:
    the time on a disk, the ETag on S3.
    """
    if source.size is None:
        return "pipe"
    size = source.size
    ends = [(0, END_BYTES), (size - END_BYTES, END_BYTES)]
    if whole or size <= 2 * END_BYTES:
        ends = [(0, size)]
    pieces = [(source.url, at, memoryview(bytearray(length))) for at, length in ends if length]
    with files.explained(f"read {source.name}", kind=InputError):
        files.read_ranges(pieces)
        data = b"".join(piece[2] for piece in pieces)
        mark = f"{size}-{zlib.crc32(data):08x}"
        if len(data) < size and not codec_of(data[:16]):
            mark += f"-{files.stamp(source.url)[1]}".replace('"', "")
        return mark


def _find(entry: Entry) -> SampleFiles:
    """Find and fingerprint a sample's files. A failure is kept, so that it stops no other."""
    try:
        sources = find_sources(entry.inputs)
        marks = sorted(_mark(source, whole=entry.label is not None) for source in sources)
        return SampleFiles(entry, sources, marks)
    except OmicwbError as error:
        return SampleFiles(entry, [], [], error)


def _refuse_shared_files(found: list[SampleFiles]) -> None:
    """Refuse a file that two samples name. That is nearly always a slip in a copied row."""
    owners: dict[Hashable, str] = {}
    for sample in found:
        for source in sample.sources:
            owner = owners.setdefault(file_identity(source), sample.entry.name)
            if owner != sample.entry.name:
                raise InputError(
                    f"{source.name} is a file of both {owner} and {sample.entry.name}; list each"
                    " file once, and pool samples afterwards with `omicwb kmers union`"
                )


def find_all(entries: list[Entry]) -> list[SampleFiles]:
    """Find and fingerprint the files of every sample."""
    found = list(map_ahead(_find, entries, 8, 64))
    _refuse_shared_files(found)
    return found


def _folder(name: str, taken: set[str]) -> str:
    """Name a sample's folder safely for any disk, which may not tell letter cases apart."""
    safe = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII)
    stem = re.sub(r"^[\W_]+", "", safe)[:LONGEST_FOLDER] or "sample"
    while f"{stem}.kmers".lower() in taken:
        stem += f"-{zlib.crc32(name.encode()):08x}"
    taken.add(f"{stem}.kmers".lower())
    return f"{stem}.kmers"


def _open_old(url: str, name: str) -> TableSet | None:
    if zone := guards.fixed_zone_of(url):
        raise ConflictError(f"{name} is in the {zone} zone of a lake; choose a name outside it")
    if sample_sets.is_set(url):
        return TableSet.open(url, warn=False)
    with files.explained(f"write {name}"):
        entries = set(files.names_in(url)) - {sample_sets.INDEX}
        others = [entry for entry in entries if not entry.startswith("_omicwb")]
        if others or (files.exists(url) and not files.is_folder(url)):
            raise ConflictError(f"{name} exists and is not a set of samples; choose another name")
    return None


def _check_settings(old: TableSet, settings: dict[str, Any], kept: list[str], name: str) -> None:
    """Refuse to put samples beside `kept` ones that were counted in another way."""
    whole = {"scaled": 1}  # only a set of sketches records it
    earlier = whole | old.manifest.properties
    for key, value in (whole | settings).items():
        if kept and (before := earlier[key]) != value:
            raise ConflictError(
                f"{name} was counted with {key} {before}, not {value}; choose another name, or"
                f" count every sample again with --force, including {some_of(kept)}"
            )


def _has_changed(sample: SampleFiles, earlier: dict[str, Any]) -> bool:
    if sample.error:  # reads may be deleted once counted
        return bool(_input_names(sample) != earlier["inputs"])
    return bool(sample.marks != earlier["marks"])


def _check_unchanged(old: TableSet, found: list[SampleFiles], name: str) -> None:
    before = old.samples
    changed = [
        sample.entry.name
        for sample in found
        if sample.entry.name in old.members and _has_changed(sample, before[sample.entry.name])
    ]
    if changed:
        folders = [before[sample]["folder"] for sample in changed]
        raise ConflictError(
            f"the files of {some_of(changed)} are not those that were counted;"
            f" delete {some_of(folders)} in {name} to count them again, or"
            " name only them, with --force"
        )


def _check_recountable(old: TableSet, found: list[SampleFiles], name: str) -> None:
    lost = [sample for sample in found if sample.error and sample.entry.name in old.members]
    if lost:
        raise ConflictError(
            f"{some_of([sample.entry.name for sample in lost])} cannot be counted again, so {name}"
            f" is left as it is: {lost[0].error}"
        )


def _input_names(sample: SampleFiles) -> list[str]:
    if sample.entry.label:
        return [sample.entry.label]
    return [files.redact(files.resolve(path)) for path in sample.entry.inputs]


def _entries(
    url: str, found: list[SampleFiles], before: IndexEntries, finished: set[str]
) -> IndexEntries:
    """Make the index's entry for each sample of this run."""
    folders = [*files.names_in(url), *(earlier["folder"] for earlier in before.values())]
    taken = {folder.lower() for folder in folders}
    entries = {}
    for sample in found:
        name = sample.entry.name
        earlier = before.get(name)
        # File names and dicts carry no metadata, which must not erase a sheet's.
        metadata = sample.entry.metadata or (earlier["metadata"] if earlier else {})
        if earlier and name in finished:
            entries[name] = earlier | {"inputs": _input_names(sample), "metadata": metadata}
            continue
        folder = earlier["folder"] if earlier else _folder(name, taken)
        table = committed(f"{url}/{folder}") if earlier else None
        entries[name] = {
            "name": name,
            "folder": folder,
            "inputs": _input_names(sample),
            "marks": sample.marks,
            "metadata": metadata,
            "replaces": table and table.manifest.provenance["run"],
        }
    return entries


def write_index(
    output: files.PathLike, request: Request, found: list[SampleFiles], force: bool
) -> TableSet:
    """Add `found` to the index. With `force` they are to be counted again; others stay.

    An old table is kept until its new one is committed.
    """
    url, name = files.resolve(output), files.redact(os.fspath(output))
    old = _open_old(url, name)
    spec = request.spec
    settings = {
        **{key: getattr(spec, key) for key in ("k", "alphabet", "canonical")},
        **{key: getattr(request, key) for key in ("min_count", "max_count", "min_quality")},
        "ordering": spec.ordering.name,
    }
    version = sample_sets.VERSION
    if spec.scaled > 1:
        settings["scaled"] = spec.scaled
        version = sample_sets.SKETCH_VERSION
    listed = {each.entry.name for each in found}
    kept: list[str] = []
    before: IndexEntries = {}
    if old:
        before = old.samples
        kept = [sample for sample in old.members if not (force and sample in listed)]
        _check_settings(old, settings, kept, name)
        if force:
            _check_recountable(old, found, name)
        else:
            _check_unchanged(old, found, name)
    finished = set(kept)
    with files.explained(f"write {name}"):
        samples = _entries(url, found, before, finished)
    # A sample whose recount was interrupted is not finished, but still has its old table.
    unlisted = [
        sample
        for sample, earlier in before.items()
        if sample not in listed and (sample in finished or committed(f"{url}/{earlier['folder']}"))
    ]
    if unlisted:
        remedy = "To drop a sample, delete its table and run this again."
        log.warning("%s also keeps %s, counted earlier. %s", name, some_of(unlisted), remedy)
        samples |= {sample: before[sample] for sample in unlisted}
        if listed <= before.keys():
            samples = {sample: samples[sample] for sample in before if sample in samples}
    properties = {"version": version, **settings, "samples": list(samples.values())}
    if old is None or properties != old.manifest.properties:
        with Commit(f"{url}/{sample_sets.INDEX}", "replace") as commit:
            current = committed(commit.url)
            if (current and current.manifest) != (old and old.manifest):
                raise ConflictError(f"another run has just changed {name}; run this again")
            provenance = {"operation": "kmers.count_samples"}
            commit.publish(Manifest(sample_sets.KIND, [], [], properties, provenance=provenance))
        for sample in before.keys() - samples.keys():
            files.remove_tree(f"{url}/{before[sample]['folder']}")
    return TableSet.open(url, warn=False)
