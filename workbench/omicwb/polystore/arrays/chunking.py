"""Choose how an array is cut into chunks."""

import itertools
import math
from collections.abc import Iterable, Sequence

import pyarrow as pa

from omicwb.clusters.resources import Resources

CHUNK_CELLS = 1 << 20
CHUNK_ATTRIBUTES = 8  # an array with more has smaller chunks
CHUNK_COPIES = 12  # how many times its size a chunk takes while it is made and written
LARGEST_UNIT = 4  # in usual chunks: a source's own chunks that are larger are not kept whole
NUMBER_BYTES = 8
TEXT_BYTES = 80  # of a short text, which is a Python object while it is encoded

Edges = tuple[list[int], ...]
"""For each axis, where its chunks begin, and where the last one ends."""


def _usual_cells(attributes: int) -> int:
    return max(CHUNK_CELLS * CHUNK_ATTRIBUTES // max(attributes, CHUNK_ATTRIBUTES), 1)


def cells_within(resources: Resources, types: Iterable[pa.DataType], attributes: int) -> int:
    """Choose the cells of a chunk with values of these `types`, so that work on it fits memory."""
    usual = _usual_cells(attributes)
    if resources.limit is None:
        return usual
    cell_bytes = sum(NUMBER_BYTES if pa.types.is_primitive(kind) else TEXT_BYTES for kind in types)
    fitting = resources.task_memory // (CHUNK_COPIES * max(cell_bytes, NUMBER_BYTES))
    return max(min(usual, fitting), 1)


def chunk_shape(
    shape: Sequence[int], attributes: int, units: Sequence[int] = (), most: int | None = None
) -> list[int]:
    """Choose a chunk of about `most` cells, filled from the last axis.

    Its sides are whole multiples of `units`, unless those are too large.
    """
    most = most or _usual_cells(attributes)
    steps = [max(min(size, unit), 1) for size, unit in zip(shape, units, strict=False)]
    if not steps or math.prod(steps) > LARGEST_UNIT * most:
        steps = [1] * len(shape)
    for axis in reversed(range(len(shape))):
        growth = max(most // math.prod(steps), 1)
        steps[axis] = max(min(steps[axis] * growth, shape[axis]), 1)
    return steps


def edges_of(shape: Sequence[int], steps: Sequence[int]) -> Edges:
    """Cut each axis into equal steps."""
    sides = zip(shape, steps, strict=True)
    return tuple([0, *range(step, size, step), size] for size, step in sides)


def spans(edges: Sequence[int]) -> list[range]:
    """List the positions of each chunk along one axis."""
    return [range(start, stop) for start, stop in itertools.pairwise(edges)]


def longest_span(edges: Sequence[int]) -> int:
    """Count the cells of the longest chunk along one axis."""
    return max(map(len, spans(edges)))
