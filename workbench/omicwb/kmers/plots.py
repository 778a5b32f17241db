"""Draw k-mer spectra, distances between samples, and the balance of bins."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import LogLocator, NullFormatter

from omicwb.display.figure import Figure
from omicwb.lake.export.plot_files import save
from omicwb.lake.fs import files

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


LONGEST_NAMED_KMER = 32
MOST_NAMED_SAMPLES = 400
MOST_REORDERED_SAMPLES = 500  # the best order of a tree's leaves takes cubic time


def spectrum_figure(k: int, spectrum: dict[int, int]) -> Figure:
    """Draw a spectrum on log scales, so that errors, the coverage peak and repeats all show."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.set(title=f"{k}-mer spectrum", xlabel="Count", ylabel=f"Distinct {k}-mers with that count")
    if spectrum:
        axes.loglog(list(spectrum), list(spectrum.values()), ".", markersize=5)
        if max(spectrum) < 10_000:  # so that a peak's coverage can be read off
            axes.xaxis.set(
                major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter()
            )
            axes.xaxis.set_major_formatter("{x:,g}")
    axes.grid(alpha=0.3)
    return figure


def rank_figure(k: int, spectrum: dict[int, int], top: "pd.DataFrame") -> Figure:
    """Draw the `top` k-mers on plain scales, a few named, beside all k-mers on log scales."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    head, whole = figure.subplots(1, 2)
    head.plot(range(1, len(top) + 1), top["count"], ".-", markersize=4, linewidth=0.8)
    if len(top) and k <= LONGEST_NAMED_KMER:
        lines = "\n".join(f"{kmer} {count:>9,}" for kmer, count in top[:10].to_numpy())
        flat = top["count"].iloc[len(top) // 3] > top["count"].iloc[0] / 2  # the room is below
        style = {"ha": "right", "va": "bottom" if flat else "top", "family": "monospace", "size": 8}
        head.text(0.97, 0.04 if flat else 0.96, lines, style, transform=head.transAxes)
    head.set(title=f"The {len(top)} most frequent {k}-mers", ylim=(0, None))
    counts = sorted(spectrum, reverse=True)
    last = np.cumsum([spectrum[count] for count in counts], dtype=np.int64)
    if counts:
        whole.loglog([1, *last], [counts[0], *counts], drawstyle="steps-pre")
    whole.set(title=f"All {sum(spectrum.values()):,}")
    for axes in head, whole:
        axes.set(xlabel="Rank", ylabel="Count")
        axes.grid(alpha=0.3)
    return figure


def _draw_tree(axes: "Axes", links: np.ndarray, order: np.ndarray) -> None:
    """Draw a dendrogram. SciPy's recurses once for each level, which a long chain overflows."""
    places = np.argsort(order).tolist()
    heights = [0.0] * len(order)
    for left, right, height, _ in links:
        a, b = int(left), int(right)
        corners = [places[a]] * 2 + [places[b]] * 2, [heights[a], height, height, heights[b]]
        axes.plot(*corners, color="black", linewidth=0.8)
        places.append((places[a] + places[b]) / 2)
        heights.append(height)
    axes.set_axis_off()


def distance_figure(samples: list[str], distances: np.ndarray, label: str) -> Figure:
    """Draw a heat map in the order of an average-linkage tree, with the tree above it."""
    from scipy.cluster import hierarchy

    count = len(distances)
    values = np.nan_to_num(distances, nan=1)
    side = min(max(0.22 * count, 4), 30)  # inches
    points = min(9, 55 * side / count)
    is_named = count <= MOST_NAMED_SAMPLES
    margin = min(max(map(len, samples)), 200) * points / 120 if is_named else 0
    figure = Figure(figsize=(side + margin + 1.5, 1.15 * side + margin), layout="constrained")
    tree, axes = figure.subplots(2, height_ratios=[1, 6], sharex=True)
    pairs = values[np.triu_indices(count, 1)]
    links = hierarchy.linkage(pairs, "average", optimal_ordering=count <= MOST_REORDERED_SAMPLES)
    order = hierarchy.leaves_list(links)
    # Unrelated samples are 1 apart, which would leave all other Mash distances one colour.
    related = values[values < 1].max(initial=0)
    capped = 0 < related < 0.5 and values.max() == 1
    links[:, 2] = np.minimum(links[:, 2], 1.5 * related if capped else 1)
    _draw_tree(tree, links, order)
    shown = distances[np.ix_(order, order)]
    colours = colormaps["viridis_r"].with_extremes(bad="lightgrey", over="black")
    top = related if capped else values.max() or 1
    image = axes.imshow(shown, colours, vmin=0, vmax=top, aspect="auto")
    names = [samples[at] for at in order] if is_named else []
    style = {"size": points, "parse_math": False}
    axes.set_xticks(range(len(names)), names, rotation=90, **style)
    axes.set_yticks(range(len(names)), names, **style)
    figure.colorbar(image, ax=axes, label=label, shrink=0.6, extend="max" if capped else "neither")
    return figure


def balance_figure(k: int, bins: dict[str, np.ndarray]) -> Figure:
    """Draw each ordering's bins from the largest down, as multiples of their mean."""
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, sizes in bins.items():
        ranks = np.unique(np.geomspace(1, len(sizes), 1000).astype(int))
        axes.loglog(ranks, sizes[ranks - 1] / sizes.mean(), label=name)
    axes.set(title=f"Bins of {k}-mers", xlabel="Bin, from the largest", ylabel="K-mers / mean")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def saved(figure: Figure, output: files.PathLike | None, force: bool) -> Figure:
    """Save a figure as `output`, if that is given, and return it."""
    if output is not None:
        save(figure, output, force)
    return figure
