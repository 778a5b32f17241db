"""Draw what samples are made of, as stacked bars."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import PercentFormatter

from omicwb.display.figure import Figure

if TYPE_CHECKING:
    import xarray as xr

MOST_TAXA = 18
MOST_NAMED_SAMPLES = 150
OTHERS_COLOUR = "0.8"
_GREYS = 14, 15  # of the colour map, which would look like the other taxa


def _literal(text: str) -> str:
    """Keep Matplotlib from reading a name as a formula."""
    return text.replace("$", r"\$")


def stacked_figure(fractions: "xr.DataArray", rank: str, top: int) -> Figure:
    """Draw a bar for each sample, with the taxa that are most abundant on average at its foot."""
    samples = fractions.sizes["sample"]
    order = np.argsort(-fractions.values.sum(axis=0), kind="stable")
    width = 4.5 + 0.25 * min(max(samples, 8), MOST_NAMED_SAMPLES)
    figure = Figure(figsize=(width, 4.8), layout="constrained")
    axes = figure.subplots()
    shades = [*range(0, 20, 2), *range(1, 20, 2)]  # the strong ones first
    colours = [colormaps["tab20"](shade) for shade in shades if shade not in _GREYS]
    layers = [
        (fractions.values[:, taxon], str(fractions["name"].values[taxon]), colour)
        for taxon, colour in zip(order[:top], colours, strict=False)
    ]
    if len(others := order[top:]):
        layers.append((fractions.values[:, others].sum(axis=1), "Others", OTHERS_COLOUR))
    bottom = np.zeros(samples)
    for heights, name, colour in layers:
        axes.bar(range(samples), heights, 0.85, bottom, color=colour, label=_literal(name))
        bottom = bottom + heights
    names = [_literal(str(name)) for name in fractions["sample"].values]
    if samples > MOST_NAMED_SAMPLES:
        axes.set(xticks=[], xlabel=f"{samples:,} samples")
    else:
        axes.set_xticks(range(samples), names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set(title=f"Abundance by {rank}", ylabel="Estimated share of reads", ylim=(0, 1))
    axes.set_xlim(-0.7, samples - 0.3)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if layers:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, reverse=True)
    return figure
