"""The last stage of a load: write every zone's files, and then commit them."""

import contextlib
import logging
import os
import re
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.errors import ConflictError
from omicwb.lake.catalog import pending_loads
from omicwb.lake.catalog.names import Name
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.facade import Lake
from omicwb.lake.fs import files
from omicwb.lake.loaders.schemas import Schema
from omicwb.lake.loaders.stages import master
from omicwb.lake.loaders.stages.landing import LEFT_OUT, REJECTS, Landed
from omicwb.lake.scratch import temporary
from omicwb.lake.store import leases
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination, write_file
from omicwb.lake.stored import LakeTable

log = logging.getLogger("omicwb")


@dataclass(frozen=True)
class Staged:
    """What lies in a scratch `folder`. The paths of its parts are within that."""

    folder: str
    raw: list[Part]
    landed: Landed


def place(folder: str, part: Part, destination: Destination, name: str) -> Part:
    """Bring a finished file from scratch into a table."""
    source, name = folder + part.path, re.sub(r"^\W|[^\w.=-]", "_", name[-200:], flags=re.ASCII)
    try:
        os.link(source, destination.url_of(name))
    except OSError:
        with write_file(destination, name) as sink, files.open_read(source, True) as file:
            shutil.copyfileobj(file, sink, 1 << 20)
    return replace(part, path=f"{destination.final_name}/{name}")


def _listed(values: set[tuple[Any, ...]]) -> list[Any]:
    rows = sorted((x for x in values if any(y is not None for y in x)), key=str)
    return [list(row) if len(row) > 1 else row[0] for row in rows]


def _bring(folder: str, parts: list[Part], writer: Writer, runner: Runner) -> list[Part]:
    names = [os.path.basename(x.properties.get("url", x.path).partition("?")[0]) for x in parts]
    if len({re.sub(r"\W", "", x[-100:].lower(), flags=re.ASCII) for x in names} - {""}) < len(
        names
    ):
        names = [f"{i}-{name[-100:]}" for i, name in enumerate(names, 1)]
    graph = Graph()
    tasks = [
        graph.add(place, folder, part, writer.destination, name)
        for part, name in zip(parts, names, strict=True)
    ]
    return runner.run(graph, tasks, "Storing", None, "file")


def _counts(schema: Schema, landed: Landed, parts: list[Part]) -> dict[str, Any]:
    kept = sum(x.rows for x in landed.slices)
    rows = sum(x.rows for x in parts if not x.properties["order"])
    return {
        "read": landed.lines,
        "rejected": sum(x.rows for x in landed.rejects),
        "records": sum(x.rows for x in landed.parts),
        "left_out": dict(landed.left_out),
        "mirrored": kept * schema.mirrored,
        "merged": kept + kept * schema.mirrored - rows,
        "rows": rows,
        "set_aside": len(landed.aside),
    }


def publish(
    lake: Lake,
    label: tuple[str, object, int | None],
    schema: Schema,
    format: str,
    staged: Staged,
    runner: Runner,
    notes: dict[str, Any],
) -> LakeTable:
    """`label` is the name, version and taxon that the tables share."""
    (name, version, taxon), landed = label, staged.landed
    records = pa.schema(landed.types)
    columns = pa.schema([x for x in records if x.name != LEFT_OUT or not schema.columns])
    layout = master.layout_of(schema, format)
    with contextlib.ExitStack() as stack:
        # In this order: a rival that has committed raw either still runs, or has ended for good.
        claim = stack.enter_context(lake.writer(f"raw.{name}", version, taxon, "replace"))
        with files.explained(f"read {claim.key}"):
            rival = pending_loads.hidden(lake, claim.key)
        if rival and leases.is_alive(lake.url, rival.provenance["run"], 0):
            raise ConflictError(
                f"another run is loading {name} {version}; wait until it has ended, or, if it was"
                f" killed on another machine, for {leases.EXPIRY / 60:.0f} minutes"
            )
        table = stack.enter_context(lake.writer(f"master.{name}", version, taxon))
        zones = {f"raw.{name}": staged.raw, f"landing.{name}": landed.parts}
        zones |= {f"landing.{name}_rejects": landed.rejects} if landed.rejects else {}
        others = (lake.writer(x, version, taxon, "replace") for x in list(zones)[1:])
        writers = [claim, *map(stack.enter_context, others)]
        if not files.is_remote(lake.url):
            runner = temporary.reaching(runner, [table.destination.folder])
        defaults = dict.fromkeys(schema.taxa, taxon)
        target = master.Target(schema, columns, defaults, layout, table.destination, staged.folder)
        parts = master.write_all(target, landed.slices, runner)
        pairs = zip(zones.values(), writers, strict=True)
        placed = [_bring(staged.folder, some, writer, runner) for some, writer in pairs]

        counts = _counts(schema, landed, parts)
        notes = notes | {"counts": counts, "sources": [x.properties for x in staged.raw]}
        notes |= {"set_aside": landed.aside} if landed.aside else {}
        listed = {x: _listed(values) for x, values in landed.distinct.items() if x != "taxa"}
        # Raw's commit picks the winner of a race. Master's is the last, and brings all to light.
        raw = claim.finish(placed[0], kind="files", provenance=notes)
        try:
            if not landed.rejects:  # as an earlier, killed load may have had some
                stale = Name.of(f"landing.{name}_rejects", version, taxon)
                _withdraw(lake, stale, lake.open(stale))
            landings = [
                writer.finish(
                    some, types, kind="jsonl", provenance=notes | {"inputs": [raw.reference]}
                )
                for writer, some, types in zip(
                    writers[1:], placed[1:], (records, REJECTS), strict=False
                )
            ]
            made = table.finish(
                parts,
                columns,
                layout=layout,
                role=schema.name if schema.columns else None,
                properties=listed,
                provenance=notes | {"inputs": [landings[0].reference]},
            )
        except BaseException:
            for writer in reversed(writers):
                _withdraw(lake, writer.key)
            raise
    if landed.rejects:
        message = "rejected rows: %s, kept in %s. The first is %s"
        log.warning(message, f"{counts['rejected']:,}", writers[2].key.id, landed.first_fault)
    for reason, count in Counter(landed.left_out).most_common():
        log.warning("rows that stay in %s, each being %s: %d", writers[1].key.id, reason, count)
    return made


def _withdraw(lake: Lake, key: Name, known: LakeTable | None = None) -> None:
    """Remove what an unfinished load committed. Its manifests go first."""
    with files.explained(f"remove {key}"):
        if table := known or pending_loads.hidden(lake, key):
            pending_loads.withdraw(table)
            files.remove_tree(table.url)
