"""Build a tree of samples from their distances, and write it as Newick or draw it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError, UsageError
from omicwb.lake.export import outputs, plot_files
from omicwb.lake.fs import files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NEWICK_FORMATS = "nwk", "newick", "tree", "tre"
PLOT_FORMATS = "png", "svg", "pdf"
MOST_NAMED_SAMPLES = 1000
INCHES_PER_SAMPLE = 0.2
MOST_INCHES = 60

Branches = dict[int, dict[int, float]]
"""For each node, the length of the branch to each neighbour. Samples are the first nodes."""

_is_newick = outputs.starts_as(rb"\(")


def _connect(branches: Branches, one: int, other: int, length: float) -> None:
    branches.setdefault(one, {})[other] = length
    branches.setdefault(other, {})[one] = length


def _join_neighbours(distances: NDArray[np.float64]) -> Branches:
    """Build the unrooted tree of Saitou and Nei's method. This overwrites `distances`."""
    branches: Branches = {}
    count = len(distances)
    nodes = list(range(count))  # that each row stands for
    sums = distances.sum(axis=1)
    for size in range(count, 2, -1):
        left = distances[:size, :size]
        offsets = sums[:size] / (size - 2)
        scores = left - offsets
        np.fill_diagonal(scores, np.inf)
        row = int(np.argmin(scores.min(axis=1) - offsets))
        a, b = sorted([row, int(np.argmin(scores[row]))])

        # Distances that fit no tree could make a branch negative.
        apart = float(left[a, b])
        to_a = float(np.clip((apart + offsets[a] - offsets[b]) / 2, 0, max(apart, 0)))
        parent = 2 * count - size
        _connect(branches, parent, nodes[a], to_a)
        _connect(branches, parent, nodes[b], max(apart - to_a, 0))

        # The parent takes the row of a, and the last row moves to that of b.
        to_parent = (left[a] + left[b] - apart) / 2
        sums[:size] += to_parent - left[a] - left[b]
        left[a] = left[:, a] = to_parent
        sums[a], nodes[a] = to_parent.sum(), parent
        left[b] = left[-1]
        left[:, b] = left[:, -1]
        sums[b], nodes[b] = sums[size - 1], nodes[size - 1]
    _connect(branches, nodes[0], nodes[1], max(float(distances[0, 1]), 0))
    return branches


def _walk(branches: Branches, root: int) -> Iterator[tuple[int, int, float]]:
    """Yield each node before its children, with its parent and its distance from `root`.

    A tree may be too deep for recursion. The root is given as its own parent.
    """
    waiting = [(root, root, 0.0)]
    while waiting:
        node, parent, depth = waiting.pop()
        yield node, parent, depth
        children = [child for child in branches[node] if child != parent]
        waiting += [(child, node, depth + branches[node][child]) for child in reversed(children)]


def _add_root(branches: Branches, samples: int) -> int:
    """Put a new node in the middle of the longest path between two samples, and return it."""

    def farthest_from(start: int) -> int:
        depths = {node: depth for node, _, depth in _walk(branches, start)}
        return max((node for node in range(samples) if node != start), key=depths.__getitem__)

    start = farthest_from(0)
    parents = {node: parent for node, parent, _ in _walk(branches, start)}
    depths = {node: depth for node, _, depth in _walk(branches, start)}
    beyond = farthest_from(start)
    middle = depths[beyond] / 2
    while depths[parents[beyond]] > middle:
        beyond = parents[beyond]
    before, root = parents[beyond], len(branches)
    del branches[before][beyond], branches[beyond][before]
    _connect(branches, root, before, middle - depths[before])
    _connect(branches, root, beyond, depths[beyond] - middle)
    return root


def _quoted(name: str) -> str:
    """Quote a name unless it is plain. Without quotes, Newick would read `_` as a blank."""
    if re.fullmatch(r"[A-Za-z0-9.-]+", name):
        return name
    return "'" + name.replace("'", "''") + "'"


def check_output(output: files.PathLike, force: bool) -> None:
    """Refuse now what `Tree.save` would refuse after long work."""
    kind = os.path.splitext(output)[1][1:].lower()
    if kind in PLOT_FORMATS:
        plot_files.check(output, force)
    elif kind in NEWICK_FORMATS:
        outputs.check_output(output, force, _is_newick)
    else:
        raise UsageError(
            f"{files.redact(os.fspath(output))}: end a tree's name in .nwk for Newick, or in .png,"
            " .svg or .pdf for a plot"
        )


@dataclass(frozen=True, repr=False, eq=False)
class Tree:
    """A neighbour-joining tree, rooted at its midpoint. `unit` says what its lengths are."""

    samples: list[str]
    unit: str
    _branches: Branches
    _root: int

    @classmethod
    def of(cls, samples: Sequence[str], distances: NDArray[Any], unit: str) -> "Tree":
        """Build the tree of a symmetric square of distances. Time grows with its side cubed."""
        if len(samples) < 2:
            raise UsageError("a tree needs two samples or more")
        square = np.array(distances, np.float64)
        np.fill_diagonal(square, 0)
        unknown = (~np.isfinite(square)).sum(axis=1)
        if unknown.any():
            name = samples[int(unknown.argmax())]
            raise InputError(f"{name} has no distance to some samples; leave it out of the tree")
        branches = _join_neighbours(square)
        return cls(list(samples), unit, branches, _add_root(branches, len(samples)))

    def _children(self) -> dict[int, list[int]]:
        """List the children of every node, with each node before its own."""
        return {
            node: [child for child in self._branches[node] if child != parent]
            for node, parent, _ in _walk(self._branches, self._root)
        }

    def newick(self) -> str:
        """Write the tree in Newick's notation."""
        texts = dict(enumerate(map(_quoted, self.samples)))
        for node, children in reversed(self._children().items()):
            if children:
                lengths = self._branches[node]
                clades = (f"{texts.pop(child)}:{lengths[child]:.8g}" for child in children)
                texts[node] = f"({','.join(clades)})"
        return f"{texts[self._root]};"

    def plot(self) -> "Figure":
        """Draw the tree, with its root on the left."""
        from matplotlib.collections import LineCollection

        from omicwb.display.figure import Figure

        depths = {node: depth for node, _, depth in _walk(self._branches, self._root)}
        leaves = [node for node in depths if node < len(self.samples)]
        rows: dict[int, float] = {leaf: row for row, leaf in enumerate(leaves)}
        lines = []
        for node, children in reversed(self._children().items()):
            if children:
                rows[node] = sum(rows[child] for child in children) / len(children)
            for child in children:
                corner = depths[node], rows[child]
                lines.append([(depths[node], rows[node]), corner, (depths[child], rows[child])])

        height = min(INCHES_PER_SAMPLE * len(leaves), MOST_INCHES)
        points = min(9, 55 * height / len(leaves))
        named = leaves if len(leaves) <= MOST_NAMED_SAMPLES else []
        margin = min(max(map(len, self.samples)), 200) * points / 100
        figure = Figure(figsize=(6 + margin, height + 1.2), layout="constrained")
        axes = figure.subplots()
        axes.add_collection(LineCollection(lines, colors="black", linewidths=0.8, clip_on=False))
        for leaf in named:
            name = f" {self.samples[leaf]}"
            axes.text(depths[leaf], rows[leaf], name, size=points, va="center", parse_math=False)
        width = max(depths.values()) or 1
        axes.set(xlabel=self.unit, xlim=(0, width), ylim=(len(leaves), -1), yticks=[])
        axes.spines[["left", "right", "top"]].set_visible(False)
        return figure

    def save(self, output: files.PathLike, *, force: bool = False) -> None:
        """Write Newick to a `.nwk` file, or a plot to a `.png`, `.svg` or `.pdf` file."""
        check_output(output, force)
        if outputs.format_of(output) in PLOT_FORMATS:
            plot_files.save(self.plot(), output, force)
            return
        with outputs.open_output(output, force, _is_newick) as file:
            file.write(f"{self.newick()}\n".encode())

    def __repr__(self) -> str:
        return f"<Tree of {len(self.samples)} samples: {self.unit}>"
