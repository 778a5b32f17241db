"""Publish a load: write every zone's files, and then commit them."""

import contextlib
import logging
import os
import re
import shutil
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.errors import ConflictError
from omicwb.lake.catalog import Catalog, pending_loads
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.fs import files
from omicwb.lake.loaders.schemas import Schema
from omicwb.lake.loaders.stages import master
from omicwb.lake.loaders.stages.landing import LEFT_OUT, REJECTS, Landed
from omicwb.lake.loaders.stages.releases import Label
from omicwb.lake.scratch import temporary
from omicwb.lake.store import leases
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.names import Name
from omicwb.lake.store.parts import Destination, write_file
from omicwb.lake.stored import LakeTable

log = logging.getLogger("omicwb")

_NAME_END = 100  # letters at the end of a file's name, which must tell it from the others
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Staged:
    """What lies in a scratch `folder`. The paths of its parts are within that."""

    folder: str
    raw: list[Part]
    landed: Landed


def place(folder: str, part: Part, destination: Destination, name: str) -> Part:
    """Bring a finished file from scratch into a table."""
    source = folder + part.path
    name = re.sub(r"^\W|[^\w.=-]", "_", name[-_LONGEST_NAME:], flags=re.ASCII)
    try:
        os.link(source, destination.url_of(name))
    except OSError:
        with write_file(destination, name) as sink, files.open_read(source, True) as file:
            shutil.copyfileobj(file, sink, 1 << 20)
    return replace(part, path=f"{destination.final_name}/{name}")


def _listed(combinations: set[tuple[Any, ...]]) -> list[Any]:
    """List a table's few distinct values, or combinations of them, as its manifest keeps them."""
    rows = sorted((row for row in combinations if set(row) != {None}), key=str)
    return [list(row) if len(row) > 1 else row[0] for row in rows]


def _file_names(parts: list[Part]) -> list[str]:
    """Name files as they were named, with numbers in front if any two could clash."""
    urls = [part.properties.get("url", part.path) for part in parts]
    names = [os.path.basename(url.partition("?")[0]) for url in urls]
    plain = {re.sub(r"\W", "", name[-_NAME_END:].lower(), flags=re.ASCII) for name in names}
    if len(plain - {""}) == len(names):
        return names
    return [f"{number}-{name[-_NAME_END:]}" for number, name in enumerate(names, 1)]


def _place_all(folder: str, parts: list[Part], writer: Writer, runner: Runner) -> list[Part]:
    graph = Graph()
    tasks = [
        graph.add(place, folder, part, writer.destination, name)
        for part, name in zip(parts, _file_names(parts), strict=True)
    ]
    return runner.run(graph, tasks, "Storing", None, "file")


def _counts(schema: Schema, landed: Landed, parts: list[Part]) -> dict[str, Any]:
    """Account for every row that was read."""
    kept = sum(x.rows for x in landed.slices)
    rows = sum(x.rows for x in parts if not x.properties["order"])
    mirrored = kept if schema.mirrored else 0
    return {
        "read": landed.lines,
        "rejected": sum(x.rows for x in landed.rejects),
        "records": sum(x.rows for x in landed.parts),
        "left_out": dict(landed.left_out),
        "mirrored": mirrored,
        "merged": kept + mirrored - rows,
        "rows": rows,
        "set_aside": len(landed.aside),
    }


def _refuse_if_running(lake: Catalog, raw: Name, label: Label) -> None:
    """Refuse a load that another run, which has committed its raw table, is still making."""
    with files.explained(f"read {raw}"):
        rival = pending_loads.hidden(lake.url, raw)
    if rival and leases.is_alive(lake.url, rival.provenance["run"], 0):
        raise ConflictError(
            f"another run is loading {label.name} {label.version}; wait until it has ended, or, if"
            f" it was killed on another machine, for {leases.EXPIRY / 60:.0f} minutes"
        )


def publish(
    lake: Catalog,
    label: Label,
    schema: Schema,
    format: str,
    staged: Staged,
    runner: Runner,
    notes: dict[str, Any],
) -> LakeTable:
    """Write a load's master table, and commit it with its raw and landing tables."""
    name, version, taxon = label
    landed = staged.landed
    records = pa.schema(landed.types)
    columns = pa.schema([x for x in records if x.name != LEFT_OUT or not schema.columns])
    layout = master.layout_of(schema, format)
    with contextlib.ExitStack() as stack:
        # In this order: a rival that has committed raw either still runs, or has ended for good.
        claim = stack.enter_context(lake.writer(f"raw.{name}", version, taxon, "replace"))
        _refuse_if_running(lake, claim.key, label)
        table = stack.enter_context(lake.writer(f"master.{name}", version, taxon))
        landing = stack.enter_context(lake.writer(f"landing.{name}", version, taxon, "replace"))
        rejects_name, rejects = f"landing.{name}_rejects", None
        if landed.rejects:
            rejects = stack.enter_context(lake.writer(rejects_name, version, taxon, "replace"))
        if not files.is_remote(lake.url):
            runner = temporary.with_access_check(runner, [table.destination.folder])
        defaults = dict.fromkeys(schema.taxa, taxon)
        target = master.Target(schema, columns, defaults, layout, table.destination, staged.folder)
        parts = master.write_all(target, landed.slices, runner)
        raw_parts = _place_all(staged.folder, staged.raw, claim, runner)
        landing_parts = _place_all(staged.folder, landed.parts, landing, runner)
        reject_parts = _place_all(staged.folder, landed.rejects, rejects, runner) if rejects else []

        counts = _counts(schema, landed, parts)
        notes = notes | {"counts": counts, "sources": [part.properties for part in staged.raw]}
        if landed.aside:
            notes["set_aside"] = landed.aside
        listed = {key: _listed(values) for key, values in landed.distinct.items() if key != "taxa"}
        # Raw's commit picks the winner of a race. Master's is the last, and brings all to light.
        raw = claim.finish(raw_parts, kind="files", provenance=notes)
        try:
            if not rejects:  # as an earlier, killed load may have had some
                stale = Name.of(rejects_name, version, taxon)
                _withdraw(lake, stale, lake.open(stale))
            from_raw = notes | {"inputs": [raw.reference]}
            lines = landing.finish(landing_parts, records, kind="jsonl", provenance=from_raw)
            if rejects:
                rejects.finish(reject_parts, REJECTS, kind="jsonl", provenance=from_raw)
            published = table.finish(
                parts,
                columns,
                layout=layout,
                role=schema.name if schema.columns else None,
                properties=listed,
                provenance=notes | {"inputs": [lines.reference]},
            )
        except BaseException:
            for writer in filter(None, [rejects, landing, claim]):
                _withdraw(lake, writer.key)
            raise
    if rejects:
        message = "rejected rows: %s, kept in %s. The first is %s"
        log.warning(message, f"{counts['rejected']:,}", rejects.key.id, landed.first_fault)
    for reason, count in landed.left_out.most_common():
        log.warning("rows that stay in %s, each being %s: %d", landing.key.id, reason, count)
    return published


def _withdraw(lake: Catalog, key: Name, known: LakeTable | None = None) -> None:
    """Remove what an unfinished load committed. Its manifests go first."""
    with files.explained(f"remove {key}"):
        if table := known or pending_loads.hidden(lake.url, key):
            pending_loads.withdraw(table)
            files.remove_tree(table.url)
