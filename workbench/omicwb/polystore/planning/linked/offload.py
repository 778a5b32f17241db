"""The `postgres` plan: a query rewritten to read the server's halves of its SELECTs."""

import contextlib
import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from omicwb.errors import OmicwbError, UsageError
from omicwb.lake.engine import syntax
from omicwb.lake.engine.syntax import Node
from omicwb.polystore.planning import blocks
from omicwb.polystore.planning.blocks import Block
from omicwb.polystore.planning.constants import UnsureError
from omicwb.polystore.planning.linked.joins import Query
from omicwb.polystore.planning.linked.sides import Request
from omicwb.polystore.planning.linked.split_select import Split, changed
from omicwb.polystore.tree import Scope, Text


@dataclass(frozen=True)
class Rewritten(Text):
    """Its errors point at the same word in the text that the user wrote."""

    original: Text = field(default=Text(""), repr=False)

    def error(self, cause: str, at: int = 0, kind: type[OmicwbError] = UsageError) -> OmicwbError:
        word = re.match(r"\w+", self.value[at:])
        found = word and re.search(rf"\b{word[0]}\b", self.original.value, re.I)
        return self.original.error(cause, found.start() if found else 0, kind)

    def piece(self, start: int, stop: int | None = None) -> Text:
        return self.original


def _split(query: Query, block: Block, name: str) -> Split | None:
    nested = [x for x in syntax.of_type(block.node, "SELECT_NODE") if x is not block.node]
    own = {*map(id, syntax.of_type(block.node["cte_map"], "SELECT_NODE"))}
    if not block.is_closed or not block.is_plain or any(id(x) not in own for x in nested):
        return None
    # For one table that is not aggregated, the server's half would be just what `pull` asks.
    for aggregating in (True, False)[: len(block.sources)]:
        with contextlib.suppress(UnsureError, RecursionError):
            return Split(query, block, name, aggregating)
    return None


class Offloaded(NamedTuple):
    scope: Scope
    reduces: bool
    """Whether the server aggregates or limits the rows."""
    requests: list[Request]


def offloaded(query: Query) -> Offloaded | None:
    """The scope with every SELECT split that can be, or None if none can."""
    splits: dict[int, tuple[str, Split]] = {}
    for block in query.blocks:
        name = f"_postgres_{len(splits) + 1}"
        if block.columns and (split := _split(query, block, name)):
            splits[id(block.node)] = name, split
    if not splits:
        return None

    def rewritten(node: Node) -> Node | None:
        if id(node) not in splits:
            return None
        return splits[id(node)][1].node | {"cte_map": changed(node["cte_map"], rewritten)}

    try:
        if not blocks.survives(query.tree):
            return None
        tree = changed(query.tree, rewritten)
        text = blocks.unparse(tree)
    except (OmicwbError, RecursionError):
        return None
    left = {*map(blocks.name_of, syntax.of_type(tree, "BASE_TABLE"))}
    casts = [query.pulled(x, False).cast(x) for x in query.remote if x in left]
    casts += [split.request.cast(name) for name, split in splits.values()]
    scope = query.finished(casts)
    kept = tuple(x for x in scope.casts if x.name.lower() in left)
    scope = replace(scope, text=Rewritten(text, original=query.scope.text), casts=kept)
    halves = [split for _, split in splits.values()]
    return Offloaded(scope, any(x.reduces for x in halves), [x.request for x in halves])
