"""Make the `postgres` plan: a query rewritten to read the server's halves of its SELECTs."""

import contextlib
import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from omicwb.errors import OmicwbError, UsageError
from omicwb.lake.engine import selects, syntax
from omicwb.lake.engine.syntax import Node
from omicwb.polystore.execution.constants import UnsureError
from omicwb.polystore.planning import blocks
from omicwb.polystore.planning.blocks import Block
from omicwb.polystore.planning.linked.joins import Query
from omicwb.polystore.planning.linked.sides import Request
from omicwb.polystore.planning.linked.split_select import Split
from omicwb.polystore.tree import Scope, Text


@dataclass(frozen=True)
class Rewritten(Text):
    """A rewritten query, whose errors point at the same word in the text that the user wrote."""

    original: Text = field(default=Text(""), repr=False)

    def error(self, cause: str, at: int = 0, kind: type[OmicwbError] = UsageError) -> OmicwbError:
        """Make an error that points into the original."""
        word = re.match(r"\w+", self.value[at:])
        found = word and re.search(rf"\b{word[0]}\b", self.original.value, re.I)
        return self.original.error(cause, found.start() if found else 0, kind)

    def piece(self, start: int, stop: int | None = None) -> Text:
        """Give the whole original, since places in the two texts do not match."""
        return self.original


def _split(query: Query, block: Block, name: str) -> Split | None:
    """Split a SELECT whose tables are all known, and which has no subquery outside its WITH."""
    allowed = {id(block.node), *map(id, syntax.of_type(block.node["cte_map"], "SELECT_NODE"))}
    has_subquery = any(
        id(node) not in allowed for node in syntax.of_type(block.node, "SELECT_NODE")
    )
    if not block.is_closed or not block.is_plain or has_subquery:
        return None
    # For one table that is not aggregated, the server's half would be just what `pull` asks.
    for aggregating in (True, False)[: len(block.sources)]:
        with contextlib.suppress(UnsureError, RecursionError):
            return Split(query, block, name, aggregating)
    return None


class Offloaded(NamedTuple):
    """A scope whose SELECTs are split, and the server's halves of them."""

    scope: Scope
    reduces: bool
    """Whether the server aggregates or limits the rows."""
    requests: list[Request]


def offloaded(query: Query) -> Offloaded | None:
    """Split every SELECT that can be, or give None if none can."""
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
        return splits[id(node)][1].node | {"cte_map": selects.changed(node["cte_map"], rewritten)}

    try:
        if not blocks.survives(query.tree):
            return None
        tree = selects.changed(query.tree, rewritten)
        text = blocks.unparse(tree)
    except (OmicwbError, RecursionError):
        return None
    left = {*map(blocks.name_of, syntax.of_type(tree, "BASE_TABLE"))}
    casts = [query.pulled(name, False).cast(name) for name in query.remote if name in left]
    casts += [split.request.cast(name) for name, split in splits.values()]
    scope = query.finished(casts)
    kept = tuple(cast for cast in scope.casts if cast.name.lower() in left)
    scope = replace(scope, text=Rewritten(text, original=query.scope.text), casts=kept)
    halves = [split for _, split in splits.values()]
    reduces = any(half.reduces for half in halves)
    return Offloaded(scope, reduces, [half.request for half in halves])
