"""Draw pairs of k-mers by the sum of their counts and the lesser count's share of it."""

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.ticker import EngFormatter

from omicwb.display.figure import Figure
from omicwb.kmers.smudges.pairs import Pairs
from omicwb.kmers.spectra.topologies import Floats

LEAST_COPIES_SHOWN = 5
ROWS, COLUMNS = 100, 50
SHARE_TICKS = [2, 3, 4, 5, 6, 8]  # as 1/2, 1/3...


def _grid(pairs: Pairs, top: float) -> tuple[Floats, Floats, Floats]:
    """Bin the pairs, and give the bins' edges of share and of sum, and the pairs in each.

    A sum has only a few possible shares, which would leave stripes. So the pairs of each are
    spread over the shares that round to it.
    """
    shares = np.linspace(0, 0.5, COLUMNS + 1)
    step = max(round(top / ROWS), 1)
    sums = np.arange(0, top + step, step) + 0.5
    grid = np.zeros((len(sums) - 1, COLUMNS))
    totals = pairs.minor + pairs.major
    order = np.argsort(totals)
    starts = np.searchsorted(totals, np.arange(sums[-1] + 1), sorter=order)
    for total in np.flatnonzero(np.diff(starts)):
        row = order[starts[total] : starts[total + 1]]
        by_minor = np.bincount(pairs.minor[row], pairs.pairs[row], total // 2 + 1)
        ends = np.minimum((np.arange(len(by_minor)) + 0.5) / total, 0.5)
        grid[(total - 1) // step] += np.diff(np.interp(shares, ends, np.cumsum(by_minor)))
    return shares, sums, grid


def smudge_figure(pairs: Pairs, coverage: float, smudges: dict[str, float], title: str) -> Figure:
    """Draw the smudge plot, with each smudge's name at its place, and its share at the side."""
    figure = Figure(figsize=(8.5, 5.5), layout="constrained")
    axes, bars = figure.subplots(1, 2, width_ratios=[4, 1])
    most_copies = max([LEAST_COPIES_SHOWN, *map(len, smudges)]) + 2
    shares, sums, grid = _grid(pairs, most_copies * coverage)
    scale = PowerNorm(0.5, 0, max(grid.max(), 1))
    mesh = axes.pcolormesh(shares, sums, grid, norm=scale, cmap="YlOrRd", rasterized=True)
    figure.colorbar(
        mesh, ax=axes, label="Pairs", format=EngFormatter(), location="bottom", aspect=50
    )
    for name in smudges:
        share = name.count("B") / len(name)
        side = "right" if share == 0.5 else "center"
        backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
        axes.text(share, len(name) * coverage, name, ha=side, va="center", size=9, bbox=backing)
    axes.set_xticks([1 / part for part in SHARE_TICKS], [f"1/{part}" for part in SHARE_TICKS])
    axes.set(xlabel="The lesser count's share, B / (A + B)", ylabel="Sum of the counts, A + B")
    in_copies = axes.secondary_yaxis("right")
    copies = np.arange(2, most_copies)
    in_copies.set_yticks(copies * coverage, [f"{number}n" for number in copies])
    axes.set_title(title, size=10)

    drawn = bars.barh(list(smudges), list(smudges.values()), color="#9ecae9")
    bars.bar_label(drawn, fmt="{:.0%}", padding=2, size=9)
    bars.set(xlim=(0, 1.4), ylim=(max(len(smudges), 10) - 0.5, -0.5), xticks=[])
    bars.set_yticks(range(len(smudges)), smudges)
    bars.set_title("Share of pairs", size=10)
    bars.spines[["top", "right", "bottom"]].set_visible(False)
    return figure
