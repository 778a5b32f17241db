"""Join rows in memory through hash tables."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError
from omicwb.kernels import rules
from omicwb.kmers.model import runs
from omicwb.kmers.model.rows import Rows, pooled
from omicwb.kmers.model.spec import Spec

LARGEST_COUNT = (1 << 63) - 1


def _tables(spec: Spec, rows: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Slots, k-mers and totals, as large as `joins.join` makes them."""
    wanted = max(min(16 * rows, rules.ROOMY_SLOTS), 2 * rows, 2)
    slots = pooled(1 << (wanted - 1).bit_length(), np.uint32)
    kmers = pooled((rows + 1) * spec.words, np.uint64)
    return slots, kmers.reshape(-1, spec.words), pooled(rows + 1, np.int64)


def _checked(rows: int) -> int:
    if rows == rules.OVERFLOW:
        raise InputError("a k-mer's counts add up to 2^63 or more, which no table can hold")
    return rows


def join(
    many: list[Rows],
    first: int,
    last: int,
    operation: int = rules.UNION,
    rule: int = rules.SUM,
    kept: tuple[int, int] = (1, LARGEST_COUNT),
) -> Rows:
    """Combine rows that lie at places `first` to `last`. By default, equal k-mers add up."""
    spec, (order, lasts) = many[0].spec, runs.run_ends(many, first, last)
    many, edges = map(list, zip(*(runs.cut(rows, lasts) for rows in many), strict=True))
    indexed = len(many) if operation == rules.UNION else 1
    sizes = np.diff(edges[:indexed]).sum(axis=0)
    bounds = np.array(edges).T + np.cumsum([0, 0, *map(len, many[1:])])[:-1]
    tables, out = _tables(spec, int(sizes.max())), Rows.blank(spec, int(sizes.sum()))
    one, rest = many[0], many[1] if len(many) == 2 else Rows.join(spec, *many[1:])
    size = spec.kernels("joins").join(
        one.stored, one.counts, rest.stored, rest.counts, bounds.ravel(), len(many), spec.k,
        operation, rule, *kept, *tables, pooled(len(tables[2]), np.int64), out.stored, out.counts,
    )  # fmt: skip
    return replace(out[: _checked(size)], order=order)


def index_of(rows: Rows) -> tuple[Any, ...]:
    """An index as kernels take it."""
    spec, tables = rows.spec, _tables(rows.spec, len(rows))
    tables[0][:] = 0
    used = spec.kernels("joins").add(rows.stored, rows.counts, spec.k, rules.SUM, *tables, 0)
    return *tables, _checked(used)


def counts_of(asked: Rows, rows: Rows) -> NDArray[np.int64]:
    """The count in `rows` of each k-mer of `asked`."""
    spec, kernels, counts = rows.spec, rows.spec.kernels("joins"), np.empty(len(asked), np.int64)
    if 2 * len(asked) < len(rows):
        marks = np.zeros(16 << max(len(asked), 255).bit_length(), np.uint8)
        picks = np.empty(len(rows), np.uint32)
        rows = rows[picks[: kernels.sift(asked.stored, rows.stored, spec.k, marks, picks)]]
    kernels.totals_of(asked.stored, spec.k, *index_of(rows), counts)
    return counts
