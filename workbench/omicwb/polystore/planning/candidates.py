"""The ways to run one scope, and the rule that picks among them until there are times."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from omicwb.clusters import current, resources
from omicwb.errors import OmicwbError
from omicwb.lake.engine import syntax
from omicwb.polystore.islands import Context
from omicwb.polystore.planning import blocks, pushdown
from omicwb.polystore.tree import Cast, Scope, Text


@dataclass(frozen=True)
class Candidates:
    """The first plan is the nearest to the query as written."""

    plans: Mapping[str, Scope]
    default: str
    rule: str = "it is the only plan"
    sizes: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def only(cls, scope: Scope, name: str | None = None) -> "Candidates":
        name = name or scope.engine or {"relational": "duckdb"}.get(scope.island, scope.island)
        return cls({name: scope}, name)


def tree_of(scope: Scope) -> syntax.Node | None:
    """None for SQL that is left as it is. That includes faulty SQL, which its engine reports."""
    if scope.island != "relational" or scope.engine:
        return None
    try:
        tree = blocks.parse(scope.text.value)
    except OmicwbError:
        return None
    return None if tree is None or syntax.hides_queries(tree) else tree


def narrowed(scope: Scope, tree: syntax.Node | None, context: Context) -> Scope:
    if tree:
        scope = pushdown.narrowed(scope, tree, context)
    elif scope.island == "array":
        from omicwb.polystore.planning import arrays

        scope = arrays.narrowed(scope, context)
    # A filter reaches PostgreSQL only through SQL that reads the link itself.
    casts = [
        replace(x, source=Scope("relational", Text(f"FROM {blocks.quoted(link.id)}")))
        for x in scope.casts
        if x.where and (x.schema or not tree) and (link := pushdown.link_of(x, context))
    ]
    return pushdown.with_casts(scope, casts) if casts else scope


def of(scope: Scope, tree: syntax.Node | None, outer: Cast | None, context: Context) -> Candidates:
    if scope.island == "array":
        return _array(scope, context)
    if tree and any(pushdown.link_of(x, context) for x in scope.casts):
        with scope.text.blamed():
            return _linked(scope, tree, outer, context)
    return Candidates.only(scope)


def _linked(scope: Scope, tree: syntax.Node, outer: Cast | None, context: Context) -> Candidates:
    from omicwb.polystore.planning.linked import joins, letter_case, offload

    query = joins.Query(scope, tree, outer, context)
    pulls, keyed = ({x: query.pulled(x, keys) for x in query.remote} for keys in (False, True))
    query.check_ids()
    letter_case.check(query, pulls)
    plans = {"pull": query.finished([y.cast(x) for x, y in pulls.items()])}
    if any(x.sent for x in keyed.values()):
        plans["keys"] = query.finished([y.cast(x) for x, y in keyed.items()])
    if whole := offload.offloaded(query):
        plans["postgres"] = whole.scope
    if len(plans) == 1:
        return Candidates(plans, "pull")
    remote = sum(x.estimate() for x in pulls.values())
    local = sum(len(x) for x in query.small.values() if x is not None)
    sizes = {"remote rows": remote, "local rows": local}
    if whole and not query.small:
        # The server is quick with few groups, and slow with many.
        sizes["returned rows"] = sum(x.estimate() for x in whole.requests)
        return Candidates(plans, "postgres", "the work goes to the rows", sizes)
    sizes["local keys"] = sum(len(y) for x in keyed.values() for y in x.sent.values())
    # A join can multiply rows, so they should come back joined only if they are then reduced.
    sending = "keys" if "keys" in plans and not (whole and whole.reduces) else list(plans)[-1]
    default = "pull" if remote <= local else sending
    return Candidates(plans, default, "the side with fewer rows moves", sizes)


def _array(scope: Scope, context: Context) -> Candidates:
    from omicwb.polystore.planning import arrays

    if cluster := current.client():
        means = {"cluster cores": sum(cluster.nthreads().values())}
    else:
        means = {"cores": context.threads or resources.given_cores()}
    plans = {x: replace(scope, options={**scope.options, "mode": x}) for x in ("local", "dask")}
    sizes = {"cells": arrays.cells(scope, context), **means}
    return Candidates({"auto": scope, **plans}, "auto", "each step goes by its size", sizes)
