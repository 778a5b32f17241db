"""Draw the copy-number spectra, the assembly spectrum and the blob plot."""

import math

import numpy as np
from matplotlib.axes import Axes

from omicwb.display.figure import Figure
from omicwb.kmers.assembly.copy_numbers import MOST_COPIES, CopyNumbers, Ints
from omicwb.kmers.assembly.scaffolds import Scaffold

COLOURS = "#777777", "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00"
COPY_LABELS = "Reads only", "1 copy", "2 copies", "3 copies", "4 copies", "5 or more"
PANEL_INCHES = 5.6, 3.8
SHOWN_SHARE = 0.98  # of the solid k-mers, which sets the highest count that is drawn
LARGEST_BLOB, SMALLEST_BLOB = 900, 6  # areas, in square points


def _plain(name: str) -> str:
    """Keep Matplotlib from reading a name as a formula, or hiding it for a leading underscore."""
    return name.replace("$", r"\$").lstrip("_")


def _draw_spectra(axes: Axes, curves: list[tuple[str, Ints]], threshold: int | None) -> None:
    """Draw k-mers by their count in the reads, with a bar at 0 for those that no read has."""
    total = np.sum([curve for _, curve in curves], axis=0)[:-1]
    least = min(threshold or 1, len(total) - 1)
    solid = np.cumsum(total[least:])
    reach = least + int(np.searchsorted(solid, SHOWN_SHARE * solid[-1]))
    stop = min(math.ceil(1.3 * reach) + 5, len(total))
    for (label, curve), colour in zip(curves, COLOURS, strict=False):
        axes.plot(range(1, stop), curve[1:stop], color=colour, label=label, linewidth=1.2)
        axes.fill_between(range(1, stop), curve[1:stop], color=colour, alpha=0.25, linewidth=0)
    unsupported = np.array([curve[0] for _, curve in curves[1:]])  # the first is the reads' own
    below = np.cumsum(unsupported) - unsupported
    axes.bar(0, unsupported, stop / 60, below, color=COLOURS[1 : len(curves)])
    if threshold:
        axes.axvline(threshold, color="black", linestyle=":", label=f"Solid from {threshold}")
    height = max(curve[least:stop].max() for _, curve in curves)
    axes.set(xlim=(-stop / 40, stop), ylim=(0, 1.15 * max(height, 1)))
    axes.legend(fontsize="small", loc="upper right")


def _by_copies(by_count: Ints) -> Ints:
    """Regroup `[first, second, count]` by the copies in the two assemblies together."""
    together: Ints = np.zeros_like(by_count[0])
    for first, second in np.ndindex(by_count.shape[:2]):
        together[min(first + second, MOST_COPIES)] += by_count[first, second]
    return together


def _spectra(by_count: Ints, names: list[str]) -> list[tuple[str, list[tuple[str, Ints]]]]:
    """List the title and the labelled curves of each panel of spectra."""
    copies = [(names[0], by_count.sum(axis=1))]
    found = [("Reads only", by_count[0, 0])]
    if len(names) == 1:
        found.append((names[0], by_count[1:, 0].sum(axis=0)))
    else:
        copies += [(names[1], by_count.sum(axis=0)), ("both", _by_copies(by_count))]
        found += [
            (f"{names[0]} only", by_count[1:, 0].sum(axis=0)),
            (f"{names[1]} only", by_count[0, 1:].sum(axis=0)),
            ("Shared", by_count[1:, 1:].sum(axis=(0, 1))),
        ]
    panels = [
        (f"Copy numbers in {name}", list(zip(COPY_LABELS, curves, strict=True)))
        for name, curves in copies
    ]
    return [*panels, ("Assembly spectrum", found)]


def _draw_blobs(axes: Axes, assemblies: dict[str, list[Scaffold]]) -> None:
    """Draw each scaffold by its hap-mers of each parent, with an area that shows its length."""
    longest = max(scaffold.length for scaffolds in assemblies.values() for scaffold in scaffolds)
    for (name, scaffolds), colour in zip(assemblies.items(), COLOURS[1:], strict=False):
        maternal, paternal, lengths = np.array(
            [(scaffold.maternal, scaffold.paternal, scaffold.length) for scaffold in scaffolds]
        ).T
        areas = np.maximum(LARGEST_BLOB * lengths / longest, SMALLEST_BLOB)
        axes.scatter(maternal, paternal, areas, colour, alpha=0.4, label=_plain(name))
    top = 1.1 * max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.set(title="Hap-mers of each scaffold", xlabel="Maternal", ylabel="Paternal")
    axes.set(xlim=(-top / 12, top), ylim=(-top / 8, top))
    for handle in axes.legend(fontsize="small", loc="upper right").legend_handles:
        handle.set_sizes([LARGEST_BLOB / 20])  # type: ignore[union-attr]


def assessment_figure(
    k: int, copy_numbers: CopyNumbers, threshold: int | None, assemblies: dict[str, list[Scaffold]]
) -> Figure:
    """Draw all the panels, two to a row."""
    spectra = _spectra(copy_numbers.by_count, list(map(_plain, assemblies)))
    has_blobs = any(s.maternal or s.paternal for each in assemblies.values() for s in each)
    rows = math.ceil((len(spectra) + has_blobs) / 2)
    width, height = PANEL_INCHES
    figure = Figure(figsize=(2 * width, rows * height), layout="constrained")
    for number, (title, curves) in enumerate(spectra, 1):
        axes = figure.add_subplot(rows, 2, number)
        axes.set(title=title, xlabel="Count in the reads", ylabel=f"Distinct {k}-mers")
        _draw_spectra(axes, curves, threshold)
    if has_blobs:
        _draw_blobs(figure.add_subplot(rows, 2, len(spectra) + 1), assemblies)
    return figure
