"""What the planner's tests share: every plan of a query, and the rows of the query as written."""

import math
from collections import Counter
from unittest import mock

import pyarrow as pa

from omicwb.polystore import language
from omicwb.polystore.execution import executor
from omicwb.polystore.islands import Context
from omicwb.polystore.planning import planner


def rows_of(scope, context):
    with executor.reading(scope, context) as (schema, batches):
        return pa.Table.from_batches(batches, schema)


def as_written(lake, text, **given):
    with Context(lake) as context:
        context.given.update(given)
        return rows_of(language.parse(text), context)


def every_plan(lake, text, **given):
    """The rows of each candidate, by its name. Scopes with a choice take their n-th together."""
    found, turn, most = {}, 0, 1

    def chosen(self, candidates, signature):
        nonlocal most
        most = max(most, len(signature.plans))
        return planner.Choice(signature, signature.plans[turn % len(signature.plans)], "")

    with mock.patch.object(planner.Plan, "_chosen", chosen):
        while turn < most:
            with Context(lake) as context:
                context.given.update(given)
                plan = planner.Plan(language.parse(text), context)
                found[plan.name] = rows_of(plan.scope, context)
            turn += 1
    return found


def listed(table):
    def plain(value):
        if isinstance(value, float):
            return "NaN" if math.isnan(value) else float(f"{value:.11g}")
        return value

    return [tuple(map(plain, row)) for row in zip(*(x.to_pylist() for x in table), strict=True)]


def check(lake, text, ordered=False, **given):
    """Returns the names of the plans, which all gave the rows of the query as written."""
    expected, arrange = as_written(lake, text, **given), list if ordered else Counter
    found = every_plan(lake, text, **given)
    for name, rows in found.items():
        assert rows.schema == expected.schema, (name, text)
        assert arrange(listed(rows)) == arrange(listed(expected)), (name, text)
    return list(found)
