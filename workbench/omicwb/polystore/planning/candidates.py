"""List the ways to run one scope, and the rule that picks among them until there are times."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from omicwb.clusters import current
from omicwb.errors import OmicwbError
from omicwb.lake.engine import syntax
from omicwb.polystore.execution import executor
from omicwb.polystore.islands import Context
from omicwb.polystore.planning import blocks, pushdown
from omicwb.polystore.planning.linked import joins, letter_case, offload
from omicwb.polystore.tree import Cast, Scope, Text


@dataclass(frozen=True)
class Candidates:
    """The plans for one scope. The first is the nearest to the query as written."""

    plans: Mapping[str, Scope]
    default: str
    rule: str = "it is the only plan"
    sizes: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def only(cls, scope: Scope) -> "Candidates":
        """Offer a scope as its own only plan, named after its engine."""
        name = executor.engine_of(scope)
        return cls({name: scope}, name)


def tree_of(scope: Scope) -> syntax.Node | None:
    """Parse a scope's SQL, or give None if it is to be left as it is, as faulty SQL is."""
    if scope.island != "relational" or scope.engine:
        return None
    try:
        tree = blocks.parse(scope.text.value)
    except OmicwbError:
        return None
    return None if tree is None or syntax.hides_queries(tree) else tree


def narrowed(scope: Scope, tree: syntax.Node | None, context: Context) -> Scope:
    """Make a scope's casts carry only what it may need."""
    if tree:
        scope = pushdown.narrowed(scope, tree, context)
    elif scope.island == "array":
        from omicwb.polystore.planning import arrays

        scope = arrays.narrowed(scope, context)
    # A filter reaches PostgreSQL only through SQL that reads the link itself.
    casts = []
    for cast in scope.casts:
        if cast.where and (cast.schema or not tree) and (link := pushdown.link_of(cast, context)):
            reading = Scope("relational", Text(f"FROM {blocks.quoted(link.id)}"))
            casts.append(replace(cast, source=reading))
    return pushdown.with_casts(scope, casts) if casts else scope


def of(scope: Scope, tree: syntax.Node | None, outer: Cast | None, context: Context) -> Candidates:
    """List the plans for a scope. `outer` is the cast that takes its rows, if any."""
    if scope.island == "array":
        return _array(scope, context)
    if tree and any(pushdown.link_of(cast, context) for cast in scope.casts):
        with scope.text.blamed():
            return _linked(scope, tree, outer, context)
    return Candidates.only(scope)


def _linked(scope: Scope, tree: syntax.Node, outer: Cast | None, context: Context) -> Candidates:
    query = joins.Query(scope, tree, outer, context)
    pulls = {name: query.pulled(name, with_keys=False) for name in query.remote}
    keyed = {name: query.pulled(name, with_keys=True) for name in query.remote}
    query.check_ids()
    letter_case.check(query, pulls)
    plans = {"pull": query.finished([request.cast(name) for name, request in pulls.items()])}
    sent_keys = [keys for request in keyed.values() for keys in request.sent.values()]
    if sent_keys:
        plans["keys"] = query.finished([request.cast(name) for name, request in keyed.items()])
    if whole := offload.offloaded(query):
        plans["postgres"] = whole.scope
    if len(plans) == 1:
        return Candidates(plans, "pull")
    remote = sum(request.estimate() for request in pulls.values())
    local = sum(len(rows) for rows in query.small.values() if rows is not None)
    sizes = {"remote rows": remote, "local rows": local}
    if whole and not query.small:
        # The server is quick with few groups, and slow with many.
        sizes["returned rows"] = sum(request.estimate() for request in whole.requests)
        return Candidates(plans, "postgres", "the work goes to the rows", sizes)
    sizes["local keys"] = sum(map(len, sent_keys))
    # A join can multiply rows, so they should come back joined only if they are then reduced.
    sending = "keys" if "keys" in plans and not (whole and whole.reduces) else list(plans)[-1]
    default = "pull" if remote <= local else sending
    return Candidates(plans, default, "the side with fewer rows moves", sizes)


def _array(scope: Scope, context: Context) -> Candidates:
    from omicwb.polystore.planning import arrays

    if cluster := current.client():
        cores = {"cluster cores": sum(cluster.nthreads().values())}
    else:
        cores = {"cores": context.resources.threads}
    plans = {
        mode: replace(scope, options={**scope.options, "mode": mode}) for mode in ("local", "dask")
    }
    sizes = {"cells": arrays.cells(scope, context), **cores}
    return Candidates({"auto": scope, **plans}, "auto", "each step goes by its size", sizes)
