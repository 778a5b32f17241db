"""Write the index of a set: which samples it should have, and which tables are already theirs."""

import logging
import os
import re
import zlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from omicwb.errors import ConflictError, InputError, OmicwbError, some_of
from omicwb.kmers.counting.count import Request
from omicwb.kmers.samples.sheets import Entry
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.blocks import codec_of
from omicwb.lake.readers.sequences.sources import Source, file_identity, find_sources
from omicwb.lake.store import guards, sample_sets
from omicwb.lake.store.commit import Commit
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.store.sample_sets import TableSet

log = logging.getLogger("omicwb")

END_BYTES = 1 << 18


@dataclass(frozen=True)
class Found:
    """A sample's files, or the reason that they cannot be read."""

    entry: Entry
    sources: list[Source]
    marks: list[str]
    error: OmicwbError | None = None


def _mark(source: Source, whole: bool) -> str:
    """Changes with a file's content, but not when it is moved. Only its two ends are read.

    Any edit changes the end of a compressed file. A plain one's middle needs its stamp as well:
    the time on a disk, the ETag on S3.
    """
    if source.size is None:
        return "pipe"
    size = source.size
    ends = (
        [(0, size)] if whole or size <= 2 * END_BYTES else [(0, END_BYTES), (-END_BYTES, END_BYTES)]
    )
    pieces = [(source.url, at % max(size, 1), memoryview(bytearray(n))) for at, n in ends if n]
    with files.explained(f"read {source.name}", kind=InputError):
        files.read_ranges(pieces)
        data = b"".join(piece[2] for piece in pieces)
        mark = f"{size}-{zlib.crc32(data):08x}"
        if len(data) < size and not codec_of(data[:16]):
            mark += f"-{files.stamp(source.url)[1]}".replace('"', "")
        return mark


def find(entry: Entry) -> Found:
    try:
        sources = find_sources(entry.inputs)
        return Found(entry, sources, sorted(_mark(x, entry.label is not None) for x in sources))
    except OmicwbError as error:
        return Found(entry, [], [], error)


def refuse_shared_files(found: list[Found]) -> None:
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


def _folder(name: str, taken: set[str]) -> str:
    """The sample's name where that is safe on any disk, which may not tell letter cases apart."""
    stem = re.sub(r"^[\W_]+", "", re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII))[:100] or "sample"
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
        others = [
            x for x in files.names_in(url) if x != sample_sets.INDEX and not x.startswith("_omicwb")
        ]
        if others or (files.exists(url) and not files.is_folder(url)):
            raise ConflictError(f"{name} exists and is not a set of samples; choose another name")
    return None


def _check_settings(old: TableSet, settings: dict[str, Any], kept: list[str], name: str) -> None:
    """Refuse to put samples beside `kept` ones that were counted in another way."""
    for key, value in settings.items():
        if kept and (before := old.manifest.properties[key]) != value:
            raise ConflictError(
                f"{name} was counted with {key} {before}, not {value}; choose another name, or"
                f" count every sample again with --force, including {some_of(kept)}"
            )


def _check_unchanged(old: TableSet, found: list[Found], name: str) -> None:
    samples = old.samples
    changed = [
        samples[x.entry.name]
        for x in found
        if x.entry.name in old.members
        # Reads may be deleted once counted.
        and (
            _names(x) != samples[x.entry.name]["inputs"]
            if x.error
            else x.marks != samples[x.entry.name]["marks"]
        )
    ]
    if changed:
        raise ConflictError(
            f"the files of {some_of([x['name'] for x in changed])} are not those that were counted;"
            f" delete {some_of([x['folder'] for x in changed])} in {name} to count them again, or"
            " name only them, with --force"
        )


def _names(found: Found) -> list[str]:
    entry = found.entry
    return [entry.label] if entry.label else [files.redact(files.resolve(x)) for x in entry.inputs]


def write_index(
    output: files.PathLike, request: Request, found: list[Found], force: bool
) -> TableSet:
    """Add `found` to the index. With `force` they are to be counted again; others stay.

    An old table is kept until its new one is committed.
    """
    url, name = files.resolve(output), files.redact(os.fspath(output))
    old, spec = _open_old(url, name), request.spec
    settings = {
        **{key: getattr(spec, key) for key in ("k", "alphabet", "canonical")},
        **{key: getattr(request, key) for key in ("min_count", "max_count", "min_quality")},
        "ordering": spec.ordering.name,
    }
    listed = {each.entry.name for each in found}
    done = [x for x in old.members if not (force and x in listed)] if old else []
    if old:
        _check_settings(old, settings, done, name)
    if old and not force:
        _check_unchanged(old, found, name)
    if old and force and (lost := [x for x in found if x.error and x.entry.name in old.members]):
        raise ConflictError(
            f"{some_of([x.entry.name for x in lost])} cannot be counted again, so {name} is left"
            f" as it is: {lost[0].error}"
        )
    before = old.samples if old else {}
    finished = set(done)
    with files.explained(f"write {name}"):
        taken = {x.lower() for x in [*files.names_in(url), *(x["folder"] for x in before.values())]}
    samples = {}
    for each in found:
        sample, earlier = each.entry.name, before.get(each.entry.name)
        # File names and dicts carry no metadata, which must not erase a sheet's.
        metadata = each.entry.metadata or (earlier["metadata"] if earlier else {})
        if earlier and sample in finished:
            samples[sample] = earlier | {"inputs": _names(each), "metadata": metadata}
            continue
        folder = earlier["folder"] if earlier else _folder(sample, taken)
        table = sample_sets.committed(f"{url}/{folder}") if earlier else None
        samples[sample] = {
            "name": sample,
            "folder": folder,
            "inputs": _names(each),
            "marks": each.marks,
            "metadata": metadata,
            "replaces": table and table.manifest.provenance["run"],
        }
    # A sample whose recount was interrupted is not finished, but still has its old table.
    unlisted = [
        sample
        for sample, earlier in before.items()
        if sample not in listed
        and (sample in finished or sample_sets.committed(f"{url}/{earlier['folder']}"))
    ]
    if unlisted:
        remedy = "To drop a sample, delete its table and run this again."
        log.warning("%s also keeps %s, counted earlier. %s", name, some_of(unlisted), remedy)
        samples |= {sample: before[sample] for sample in unlisted}
        if listed <= before.keys():
            samples = {sample: samples[sample] for sample in before if sample in samples}
    properties = {"version": sample_sets.VERSION, **settings, "samples": list(samples.values())}
    if old is None or properties != old.manifest.properties:
        with Commit(f"{url}/{sample_sets.INDEX}", "replace") as commit:
            current = sample_sets.committed(commit.url)
            if (current and current.manifest) != (old and old.manifest):
                raise ConflictError(f"another run has just changed {name}; run this again")
            provenance = {"operation": "kmers.count_samples"}
            commit.publish(Manifest(sample_sets.KIND, [], [], properties, provenance=provenance))
        for sample in before.keys() - samples.keys():
            files.remove_tree(f"{url}/{before[sample]['folder']}")
    return TableSet.open(url, warn=False)
